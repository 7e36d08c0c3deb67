"""Text that stays text in GitHub's Markdown."""

from __future__ import annotations

import html
import re

from chol.text import printable

_MARKUP = re.compile(r"[\\`*_\[\]|~$!]")
_LINKED = re.compile(r"[@#:](?=[\w/+-])|(?<=www)\.")  # GitHub makes mentions, links and emoji of these
_WORD_JOINER = "&#8288;"


def text(words: str) -> str:
    return _escaped(words.strip())


def with_code(words: str) -> str:
    """What stands between backticks is code."""
    return "".join((code if index % 2 else _escaped)(piece) for index, piece in enumerate(words.split("`")))


def _escaped(words: str) -> str:
    escaped = _MARKUP.sub(r"\\\g<0>", html.escape(printable(words), quote=False))
    return _LINKED.sub(rf"\g<0>{_WORD_JOINER}", escaped)


def fence(content: str, least: int = 3) -> str:
    """More backticks than `content` has in a row."""
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", content))])


def code(words: str) -> str:
    ticks, space = fence(words, 1), " " * ("`" in words)
    return f"{ticks}{space}{printable(words)}{space}{ticks}"
