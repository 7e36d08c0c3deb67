"""The kernels' source text."""

from __future__ import annotations

import functools
import re
from importlib.resources import files
from typing import Any, NamedTuple

import numpy as np

_INCLUDE = re.compile(r'^#include "(.+)"$', re.MULTILINE)


class Source(NamedTuple):
    """A file of kernels, specialised for an element type and compile-time constants.

    With `own_instructions`, it is compiled for the card's own architecture alone, such as sm_90a.
    """

    file: str
    dtype: np.dtype[Any]
    constants: tuple[tuple[str, int], ...]
    own_instructions: bool = False

    def text(self) -> str:
        """With its headers pasted in, so that the text alone decides what is compiled."""
        lines = [
            f"#define REAL {'float' if self.dtype.char in 'fF' else 'double'}",
            f"#define COMPLEX {int(self.dtype.kind == 'c')}",
            *(f"constexpr int {name} = {value};" for name, value in self.constants),
        ]
        return "\n".join([*lines, _with_headers(self.file)])


def source(file: str, dtype: np.dtype[Any], **constants: int) -> Source:
    return Source(file, dtype, tuple(constants.items()))


@functools.cache
def _with_headers(file: str) -> str:
    seen: set[str] = set()

    def expand(name: str) -> str:
        if name in seen:
            return ""
        seen.add(name)
        text = (files("chol._kernels") / name).read_text(encoding="utf-8")
        return _INCLUDE.sub(lambda match: expand(match[1]), text.replace("#pragma once", ""))

    return expand(file)
