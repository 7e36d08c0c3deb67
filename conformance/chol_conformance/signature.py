"""A last line with a checksum, by which a report or a reproducer shows anywhere that nobody has edited it."""

from __future__ import annotations

import hashlib

MARKUP = "<!-- {} -->"
PYTHON = "# {}"
_WORDS = "chol-conformance replaces this file only while it is unchanged: "


def signed(text: str, comment: str) -> bytes:
    """`comment` is the form of a comment in the text's language."""
    return _signed(text.encode(), comment)


def verify(content: bytes, comment: str) -> bool | None:
    """Whether `content` is as it was signed; None if it never was."""
    body, found, _ = content.rpartition(f"\n{comment.partition('{')[0]}{_WORDS}".encode())
    return content == _signed(body, comment) if found else None


def _signed(body: bytes, comment: str) -> bytes:
    return body + f"\n{comment.format(_WORDS + hashlib.sha256(body).hexdigest()[:8])}\n".encode()
