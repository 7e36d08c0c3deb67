"""Which calls of PyTorch's own operators chol takes, and the list of what was chosen."""

from __future__ import annotations

import functools
import math
from typing import Any

import torch

from chol._bridges import pytorch
from chol._calls import Call
from chol._cpu import tuning
from chol._gpu.device import gpu_at
from chol._namespace import Shape, broadcast
from chol.errors import UnavailableError
from chol.torch._plain import COMPUTED

# On the CPU only `simd` gains, and it needs this many matrices and elements to pay for the detour.
_FEWEST_MATRICES = 16
_FEWEST_ELEMENTS = {"factor": 1 << 15, "solve": 1 << 17, "inverse": 1 << 15}
_FEWEST_UNKNOWNS = 1 << 13  # of a solve

_calls: dict[Call, None] = {}


def calls(*, clear: bool = False) -> list[Call]:
    """The distinct calls of PyTorch's operators since `install()` or the last `clear`, in order."""
    listed = list(_calls)
    if clear:
        _calls.clear()
    return listed


def note(call: Call, reason: str | None = None) -> None:
    """`reason` is for a call that was chosen, and then could not be served."""
    _calls[call._replace(reason=reason) if reason else call] = None


def choose(operation: str, always: bool, a: Any, b: Any = None, left: bool = True) -> Call:
    if b is None:
        return _choose(operation, always, a.device, a.dtype, (a.shape,), True, True)
    is_alike = a.dtype is b.dtype and a.device == b.device
    return _choose(operation, always, a.device, a.dtype, (a.shape, b.shape), is_alike, left)


@functools.lru_cache(maxsize=4096)
def _choose(
    operation: str, always: bool, device: Any, dtype: Any, sizes: tuple[Any, ...], is_alike: bool, left: bool
) -> Call:
    shapes = tuple(map(tuple, sizes))
    if not (is_alike and dtype in COMPUTED and _fit(shapes, left)):
        reason: str | None = "chol does not take these arguments"
    elif any(0 in shape for shape in shapes):
        reason = "there is nothing to compute"
    elif operation == "factor_backward" and dtype.is_complex:
        reason = "its complex gradient has an anti-Hermitian part, which chol's has not"
    else:
        reason = _why_no_gpu(device.index) if device.type == "cuda" else None
        if not (reason or always or _is_faster(operation, device, dtype, shapes, left)):
            reason = "chol is not faster"
    return Call(operation, str(device), str(dtype).removeprefix("torch."), shapes, reason)


def _fit(shapes: tuple[Shape, ...], left: bool) -> bool:
    a, b = shapes[0], shapes[-1]
    if len(a) < 2 or len(b) < 2 or not a[-2] == a[-1] == b[-2 if left else -1]:
        return False
    return broadcast(a[:-2], b[:-2]) == broadcast(b[:-2], a[:-2])


def _is_faster(operation: str, device: Any, dtype: Any, shapes: tuple[Shape, ...], left: bool) -> bool:
    a, b = shapes[0], shapes[-1]
    count, n, columns = math.prod(broadcast(a[:-2], b[:-2])), a[-1], b[-1 if left else -2]
    own = pytorch.dtypes()[dtype]
    if device.type == "cuda":
        # For one large triangular system chol calls the routine of cuBLAS that PyTorch does.
        least = gpu_at(device.index).settings.triangular_cublas_products[own.name]
        return operation != "solve_triangular" or count > 1 or n * n * columns < least
    if count < _FEWEST_MATRICES or count * n * max(n, columns) < _FEWEST_ELEMENTS.get(operation, math.inf):
        return False
    if operation == "solve" and count * n * columns < _FEWEST_UNKNOWNS:
        return False
    return tuning.fastest(operation, count, n, columns, own) == "simd"


@functools.cache
def _why_no_gpu(index: int) -> str | None:
    if torch.version.hip:
        return "chol has no kernels for AMD's GPUs"
    try:
        gpu_at(index)
    except UnavailableError as error:
        return str(error)
    return None
