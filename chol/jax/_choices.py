"""Which of JAX's calls `install()` takes."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from chol import _cpu
from chol._gpu import dispatch
from chol._primitives import FACTOR, Primitive
from chol.jax._lowering import local_gpus

_COMPUTED = tuple(np.dtype(code) for code in "fdFD")

# Earlier releases take an unsymmetrized tangent as it is, and no Hermitian gradient gives their result.
_MIRRORS_TANGENT = (0, 11, 2)


def takes_derivative(a: Any, symmetrize: bool, always: bool) -> bool:
    """A derivative is traced before its device is known. Only a GPU gains, but the choice is right on any."""
    if not symmetrize and jax.__version_info__ < _MIRRORS_TANGENT:
        return False
    is_square = isinstance(a, jax.Array) and a.ndim > 1 and a.shape[-1] == a.shape[-2]
    if not is_square or a.dtype not in _COMPUTED:
        return False
    if jax.typeof(a).weak_type:  # which of its derivatives are weak too follows from JAX's own formula
        return False
    return always or jax.default_backend() == "gpu"


def why_stock(
    primitive: Primitive, platform: str, operands: Sequence[Any], options: Any, always: bool
) -> str | None:
    """None if chol takes the call."""
    if operands[0].dtype not in _COMPUTED:
        return f"chol does not compute in {operands[0].dtype}"
    return None if always or _is_faster(primitive, platform, operands, options) else "chol is not faster"


def _is_faster(primitive: Primitive, platform: str, operands: Sequence[Any], options: Any) -> bool:
    first = operands[0]
    count, n = math.prod(first.shape[:-2]), first.shape[-1]
    if platform == "cpu":
        return primitive is FACTOR and _cpu.choose(count, n, first.dtype).method == "simd"
    if primitive is FACTOR:  # unless chol would make the same call of cuSOLVER
        return dispatch.choose(local_gpus()[0], count, n, first.dtype).method != (
            "batched" if count > 1 else "looped"
        )
    return True
