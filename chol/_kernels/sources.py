"""The kernels' source text."""

from __future__ import annotations

import re
from importlib.resources import files
from typing import Any

import numpy as np

_INCLUDE = re.compile(r'^#include "(.+)"$', re.MULTILINE)


def source(file: str, dtype: np.dtype[Any], **constants: int) -> str:
    """`file` as one text, specialised for an element type and compile-time constants.

    Headers are pasted in, because CuPy's disk cache would not notice a change to an included file.
    """
    seen: set[str] = set()

    def expand(name: str) -> str:
        if name in seen:
            return ""
        seen.add(name)
        text = (files("chol._kernels") / name).read_text(encoding="utf-8")
        return _INCLUDE.sub(lambda match: expand(match[1]), text.replace("#pragma once", ""))

    lines = [
        f"#define REAL {'float' if dtype.char in 'fF' else 'double'}",
        f"#define COMPLEX {int(dtype.kind == 'c')}",
        *(f"constexpr int {name} = {int(value)};" for name, value in constants.items()),
    ]
    return "\n".join([*lines, expand(file)])
