"""NumPy arrays, and whatever NumPy can make one of.

`numpy.asarray` keeps the numbers and drops what is attached to them, such as a mask or a derivative. So
whatever it is given is looked at first, down to the members of nested sequences.
"""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from chol._bridges import jax, pytorch
from chol._bridges.native import Host, packages_of
from chol.errors import CholError, InputError, InputTypeError

_MOST_AXES = 64  # NumPy's limit, which also ends the descent into a list that holds itself
_PLAIN = frozenset({np.ndarray, bool, int, float, complex, str, bytes, *np.sctypeDict.values()})


class ArrayLikeHost(Host):
    def take(self, array: Any, name: str) -> Any:
        if type(array) is np.ndarray:
            return array
        try:
            return np.asarray(_unwrapped(array, name, 0))
        except (CholError, MemoryError):
            raise
        except Exception as error:  # each library's `__array__` raises what it likes
            raise InputError(
                f"`{name}` is not an array ({error}). Pass a rectangular array of numbers."
            ) from None

    def take_out(self, out: Any) -> Any:
        if not isinstance(out, np.ndarray):
            raise InputTypeError(f"`out` is a {type(out).__name__}. Pass a NumPy array.")
        if np.ma.is_masked(out):
            raise InputTypeError("`out` has masked entries, which would hide the factor's. Pass out.data.")
        return np.asarray(out)


def _unwrapped(value: Any, name: str, depth: int) -> Any:
    """`value` as nested lists of NumPy arrays and numbers."""
    if type(value) in _PLAIN:
        return value
    if isinstance(value, Sequence) and not isinstance(value, memoryview) and not hasattr(value, "__array__"):
        if _PLAIN.issuperset(map(type, value)):
            return value
        if depth == _MOST_AXES:
            raise InputError(f"`{name[: name.index('[')]}` is nested too deeply. Pass a rectangular array.")
        return [_unwrapped(member, f"{name}[{i}]", depth + 1) for i, member in enumerate(value)]
    packages = packages_of(value.__class__)
    if "torch" in packages:
        if (bridge := pytorch.bridge(value, name)).index is not None:
            raise InputError(f"`{name}` is on {bridge.place}. Join the tensors with torch.stack.")
        return bridge.take(value, name)
    if "jax" in packages and "numpy" not in packages:
        jax.check_concrete(value, name)
    array = np.asanyarray(value)
    if np.ma.is_masked(array):
        raise InputTypeError(f"`{name}` has masked entries. Give them values first, with .filled().")
    if "pandas" in packages and array.dtype == object:
        return _numbers_of_frame(sys.modules["pandas"].DataFrame(value), name).reshape(array.shape)
    return array


def _numbers_of_frame(frame: Any, name: str) -> Any:
    """pandas gives objects for nullable columns, and for columns of unlike types."""
    if frame.isna().to_numpy().any():
        raise InputTypeError(f"`{name}` has missing values. Give them values first, with .fillna().")
    return np.stack([np.asarray(column) for _, column in frame.infer_objects().items()], axis=-1)
