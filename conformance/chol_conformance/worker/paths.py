"""Keeping this machine's paths out of what a worker reports, since records are made to be shared."""

from __future__ import annotations

import re
from pathlib import Path

_NAME = r"""[^\s/'"`:,;()\[\]<>|]+"""
_ABSOLUTE = re.compile(rf"(?:file://|(?<![\w.~/)\]*|]))/{_NAME}(?:/+{_NAME})+/?")
_QUOTED = re.compile(r"""(?<=['"`])/[^'"`\n:]*/[^'"`\n:]*(?=['"`])""")  # may hold spaces


def relative(path: str) -> str:
    """The part below site-packages, or else the last name alone."""
    _, found, below = path.replace("/dist-packages/", "/site-packages/").rpartition("/site-packages/")
    return below if found else Path(path).name


def without_absolute_paths(text: str) -> str:
    if "/" not in text:
        return text
    for folder in map(str, (Path.cwd(), Path.home())):  # a space would end the match halfway through them
        text = text.replace(f"{folder}/", f"{folder.replace(' ', '_')}/")
    for pattern in (_QUOTED, _ABSOLUTE):
        text = pattern.sub(lambda match: relative(match[0]), text)
    return text
