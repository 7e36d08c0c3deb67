"""Bridges between a caller's arrays and the back ends, which know only NumPy arrays and device pointers."""

from __future__ import annotations

import functools
import sys
from typing import TYPE_CHECKING, Any

import numpy as np

from chol._bridges import jax, pytorch
from chol._bridges.array_like import ArrayLikeHost
from chol._bridges.native import SHORTCUTS, Bridge, cuda_device, packages_of
from chol.errors import InputError, InputTypeError, UnavailableError

if TYPE_CHECKING:
    from chol._traced import Functions

__all__ = ["SHORTCUTS", "Bridge", "bridge_for", "functions_for"]


def functions_for(first: Any, second: Any = None) -> Functions | None:
    """The public functions of the framework that is differentiating or tracing either argument, if one is."""
    if type(first) is np.ndarray and (second is None or type(second) is np.ndarray):
        return None
    found: Functions | None = pytorch.functions_for(first, second) if "torch" in sys.modules else None
    if found is None and "jax" in sys.modules:
        found = jax.functions_for(first, second)
    return found


def bridge_for(array: Any, name: str, other: Any = None, other_name: str = "") -> Bridge:
    """The bridge for `array`, after checking that `other`, if given, can cross it too."""
    bridge = _bridge(array, name)
    if other is None:
        return bridge
    second = _bridge(other, other_name)
    if second.index != bridge.index:
        raise InputError(
            f"`{name}` is on {bridge.place} and `{other_name}` on {second.place}. "
            "chol moves nothing between devices: move one of them first."
        )
    if type(second) is not type(bridge):
        raise InputTypeError(
            f"`{name}` is a {bridge.library} array and `{other_name}` a {second.library} one. "
            "Convert one of them, with from_dlpack for instance."
        )
    return bridge


def _bridge(array: Any, name: str) -> Bridge:
    packages = packages_of(array.__class__)
    if "numpy" in packages:
        return ArrayLikeHost()
    if "cupy" in packages:
        return _cupy_bridge(array.data.device_id)
    if "torch" in packages:
        return pytorch.bridge(array, name)
    if "jax" in packages or "jaxlib" in packages:
        return jax.bridge(array, name)
    index = cuda_device(array)
    return ArrayLikeHost() if index is None else _cupy_bridge(index)


@functools.cache
def _cupy_bridge(index: int) -> Bridge:
    from chol import cuda

    # For an array of another library, this finds CuPy missing, or loads cuSOLVER before CuPy is imported.
    if "cupy" not in sys.modules and (reason := cuda.why_unavailable(index, needs_cusolver=False)):
        raise UnavailableError(f"there is no GPU path: {reason}")
    from chol._bridges.cupy import bridge_on

    return bridge_on(index)
