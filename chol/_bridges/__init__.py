"""Bridges between a caller's arrays and the back ends, which know only NumPy and CuPy."""

from __future__ import annotations

import functools
from typing import Any

from chol._bridges import jax, pytorch
from chol._bridges.native import Bridge, Cuda, Host, cuda_device
from chol.errors import InputError, InputTypeError

__all__ = ["Bridge", "bridge_for"]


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
    packages = _packages(array.__class__)
    if "numpy" in packages:
        return Host()
    if "cupy" in packages:
        return Cuda(array.data.device_id)
    if "torch" in packages:
        return pytorch.bridge(array, name)
    if "jax" in packages or "jaxlib" in packages:
        return jax.bridge(array, name)
    index = cuda_device(array)
    return Host() if index is None else Cuda(index)


@functools.lru_cache(maxsize=64)
def _packages(kind: type) -> frozenset[str]:
    """Where a type and its bases are defined. Asking this way imports no framework."""
    return frozenset(base.__module__.partition(".")[0] for base in kind.__mro__)
