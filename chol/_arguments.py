"""The checks on arguments, which are the same for NumPy and CuPy arrays."""

from __future__ import annotations

from typing import Any

import numpy as np

from chol import _native
from chol._namespace import Shape
from chol._plan import METHODS
from chol.errors import InputError, InputTypeError

MOST_JITTERS = 64  # they travel as an argument of a kernel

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
        check_flag(upper, "upper")
    return dtype


def check_system(factor: Any, dtype: np.dtype[Any], b: Any, left: bool = True) -> np.dtype[Any]:
    """The type that the solution is computed in, given the factor's."""
    if b.dtype is not dtype:
        dtype = np.promote_types(dtype, computed_dtype(b, "b"))
    if factor.shape[:-1] != b.shape[:-1] or not left:
        _check_right_hand_sides(factor.shape, b.shape, left)
    return dtype


def check_gaussian(covariance: Any, x: Any) -> np.dtype[Any]:
    """The type that the density is computed in."""
    dtype = np.promote_types(check_matrices(covariance, "covariance", False), computed_dtype(x, "x"))
    n = covariance.shape[-1]
    if not x.shape or x.shape[-1] != n:
        raise InputError(
            f"`x` has shape {x.shape}, but the covariance is {n} x {n}. Pass points of shape (..., {n})."
        )
    _check_batches("covariance", covariance.shape[:-2], "x", x.shape[:-1])
    return dtype


def check_given(array: object, name: str) -> None:
    if array is None:
        what = "the right-hand sides" if name == "b" else "an array"
        raise InputTypeError(f"`{name}` is None. Pass {what}.")


def checked_jitters(jitters: Any, dtype: np.dtype[Any]) -> tuple[float, ...]:
    """The jitters to try in turn on matrices of `dtype`."""
    is_single = dtype.char in "fF"
    if jitters is None:
        return (1e-6, 1e-5, 1e-4) if is_single else (1e-8, 1e-7, 1e-6)
    if isinstance(jitters, np.ndarray):
        jitters = jitters.tolist()
    values = jitters if isinstance(jitters, list | tuple | range) else [jitters]
    values = [value.item() if isinstance(value, np.generic) else value for value in values]
    for value in values:
        if isinstance(value, bool) or not isinstance(value, int | float):
            raise InputTypeError(
                f"`jitters` holds a {type(value).__name__}. Pass plain numbers, such as [1e-6, 1e-4]. "
                "They serve the whole batch."
            )
    if len(values) > MOST_JITTERS:
        raise InputError(
            f"`jitters` has {len(values)} values. Pass at most {MOST_JITTERS}, for the whole batch."
        )
    least, most = (2.0**-149, 3.4e38) if is_single else (5e-324, 1.79e308)
    for before, value in zip([0, *values], values, strict=False):
        if not (before < value and least <= value <= most):
            raise InputError(
                f"`jitters` is {jitters}. Pass positive numbers that {dtype} can hold, in increasing order. "
                "The first try is always with none."
            )
    return tuple([float(value) for value in values])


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


def checked_flags(**flags: object) -> tuple[bool, ...]:
    for name, flag in flags.items():
        if type(flag) is not bool:
            check_flag(flag, name)
    return tuple([bool(flag) for flag in flags.values()])


def check_flag(flag: object, name: str) -> None:
    # Any non-empty string is true, so LAPACK's habit of passing "L" would choose the upper triangle.
    try:
        if flag in (False, True):
            return
        shown = repr(flag)
    except (TypeError, ValueError, RuntimeError):  # an array or a tracer, which has no one truth value
        shown = f"of type {type(flag).__name__}"
    raise InputTypeError(f"`{name}` is {shown}. Pass True or False, for the whole batch.")


def check_method(method: object, device: str | None) -> None:
    """`device` is None for an array that may end up on either."""
    methods = METHODS[device] if device else METHODS["cpu"] + METHODS["cuda"]
    if not isinstance(method, str) or (method != "auto" and method not in methods):
        if device != "cuda" and isinstance(method, str) and method == "simd":
            raise _native.MissingExtensionError(f"there is no method 'simd': {_native.WHY_MISSING}")
        choices = ", ".join(map(repr, ("auto", *methods)))
        raise InputError(
            f"there is no method {method!r} for {device or 'any'} arrays. Choose one of {choices}."
        )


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


def _check_right_hand_sides(factor: Shape, b: Shape, left: bool) -> None:
    n = factor[-1]
    if not b or b[-2 if left and len(b) > 1 else -1] != n:
        matrices, batch = (f"{n}, k", "None") if left else (f"k, {n}", "None, :")
        raise InputError(
            f"`b` has shape {b}, but the factor is {n} x {n}. Pass one vector of shape ({n},) or "
            f"matrices of shape (..., {matrices}); for a batch of vectors, pass b[..., {batch}]."
        )
    if len(factor) > 2 and len(b) > 2:
        _check_batches("factor", factor[:-2], "b", b[:-2])


def _check_batches(name: str, batch: Shape, other_name: str, other: Shape) -> None:
    for one, another in zip(batch[::-1], other[::-1], strict=False):
        if one != another and one != 1 and another != 1:
            raise InputError(
                f"the batch shapes of `{name}`, {batch}, and `{other_name}`, {other}, do not broadcast. "
                "Give each axis the same length in both, or length 1 in one."
            )


def _may_overlap_itself(array: Any) -> bool:
    span = array.itemsize
    for stride, length in sorted(zip(map(abs, array.strides), array.shape, strict=True)):
        if length > 1 and stride < span:
            return True
        span += stride * (length - 1)
    return False
