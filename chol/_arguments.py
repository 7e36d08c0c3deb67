"""The checks on arguments, which are the same for NumPy and CuPy arrays."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from chol import _native
from chol._plan import METHODS
from chol.errors import InputError, InputTypeError

_COMPUTED_AS = {code: np.dtype(code) for code in "fdFD"} | dict.fromkeys(
    np.typecodes["AllInteger"] + "?", np.dtype(np.float64)
)


def check_matrices(array: Any, name: str, upper: object) -> np.dtype[Any]:
    """The type that these square matrices are computed in."""
    dtype = computed_dtype(array, name)
    shape = array.shape
    if len(shape) < 2 or shape[-1] != shape[-2]:
        raise InputError(
            f"`{name}` has shape {shape}. Pass a square matrix, or a batch of them with shape (..., n, n)."
        )
    if upper is not False:
        check_upper(upper)
    return dtype


def check_system(factor: Any, dtype: np.dtype[Any], b: Any) -> np.dtype[Any]:
    """The type that the solution is computed in, given the factor's."""
    if b.dtype is not dtype:
        dtype = np.promote_types(dtype, computed_dtype(b, "b"))
    _check_right_hand_sides(factor.shape, b.shape)
    return dtype


def computed_dtype(array: Any, name: str) -> np.dtype[Any]:
    """The native type that `array` is computed in."""
    dtype = _COMPUTED_AS.get(array.dtype.char)
    if dtype is None:
        raise unsupported_dtype(name, array.dtype)
    return dtype


def unsupported_dtype(name: str, dtype: object) -> InputTypeError:
    return InputTypeError(
        f"`{name}` has dtype {dtype}, which chol does not compute in. "
        "Convert it to a dense array of float32, float64, complex64 or complex128."
    )


def check_upper(upper: object) -> None:
    # Any non-empty string is true, so LAPACK's habit of passing "L" would choose the upper triangle.
    try:
        if upper in (False, True):
            return
        shown = repr(upper)
    except (TypeError, ValueError, RuntimeError):  # an array or a tracer, which has no one truth value
        shown = f"of type {type(upper).__name__}"
    raise InputTypeError(f"`upper` is {shown}. Pass True or False, for the whole batch.")


def check_method(method: object, device: str) -> None:
    if not isinstance(method, str) or (method != "auto" and method not in METHODS[device]):
        if device == "cpu" and isinstance(method, str) and method == "simd":
            raise _native.MissingExtensionError(f"there is no method 'simd': {_native.WHY_MISSING}")
        choices = ", ".join(map(repr, ("auto", *METHODS[device])))
        raise InputError(f"there is no method {method!r} for {device} arrays. Choose one of {choices}.")


def check_out(out: Any, shape: tuple[int, ...], dtype: np.dtype[Any]) -> None:
    if out.shape != shape:
        raise InputError(f"`out` has shape {out.shape}. Pass an array of the factor's shape, {shape}.")
    if out.dtype.char != dtype.char:
        raise InputTypeError(f"`out` has dtype {out.dtype}. Pass an array of the factor's dtype, {dtype}.")
    if isinstance(out, np.ndarray) and not out.flags.writeable:
        raise InputError("`out` is read-only. Pass a writeable array, or leave `out` out.")
    if out.size and _may_overlap_itself(out):
        raise InputError(
            f"with strides {out.strides}, elements of `out` may share memory. Pass an array that is not "
            "broadcast or windowed."
        )


@functools.lru_cache(maxsize=1024)
def _check_right_hand_sides(factor: tuple[int, ...], b: tuple[int, ...]) -> None:
    n = factor[-1]
    if not b or b[-min(len(b), 2)] != n:
        raise InputError(
            f"`b` has shape {b}, but the factor is {n} x {n}. Pass one vector of shape ({n},) or "
            f"matrices of shape (..., {n}, k); for a batch of vectors, pass b[..., None]."
        )
    if any(f != r and 1 not in (f, r) for f, r in zip(factor[-3::-1], b[-3::-1], strict=False)):
        raise InputError(
            f"the batch shapes of `factor`, {factor[:-2]}, and `b`, {b[:-2]}, do not broadcast. "
            "Give each axis the same length in both, or length 1 in one."
        )


def _may_overlap_itself(array: Any) -> bool:
    span = array.itemsize
    for stride, length in sorted(zip(map(abs, array.strides), array.shape, strict=True)):
        if length > 1 and stride < span:
            return True
        span += stride * (length - 1)
    return False
