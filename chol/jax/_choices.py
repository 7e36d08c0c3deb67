"""Which of JAX's calls `install()` takes."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from chol import _cpu
from chol._primitives import FACTOR, Primitive

NO_CPU_KERNEL = "chol has no CPU kernel for it"

_COMPUTED = tuple(np.dtype(code) for code in "fdFD")


def is_computed(dtype: Any) -> bool:
    return dtype in _COMPUTED


def why_stock(
    primitive: Primitive, platform: str, operands: Sequence[Any], options: Any, always: bool
) -> str | None:
    """None if chol takes the call."""
    if not is_computed(operands[0].dtype):
        return f"chol does not compute in {operands[0].dtype}"
    if platform == "cpu" and primitive is not FACTOR:
        return NO_CPU_KERNEL
    return None if always or _is_faster(primitive, platform, operands, options) else "chol is not faster"


def _is_faster(primitive: Primitive, platform: str, operands: Sequence[Any], options: Any) -> bool:
    first = operands[0]
    count, n = math.prod(first.shape[:-2]), first.shape[-1]
    if platform == "cpu":
        return _cpu.choose(count, n, first.dtype).method == "simd"
    return True
