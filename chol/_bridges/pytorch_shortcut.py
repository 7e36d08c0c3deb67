"""The short way for plain PyTorch tensors, on which checking and choosing take longer than a small kernel.

Each operation returns None where the call has to go the long way, which converts, or says what is wrong.
"""

from __future__ import annotations

import functools
import operator
import sys
from typing import Any

import torch
from torch.autograd import forward_ad

from chol import _arguments as arguments
from chol import _cpu
from chol._bridges.native import SHORTCUTS
from chol._bridges.pytorch_cuda import bridge_on
from chol._bridges.shortcut import plan_factor, plan_inverse, plan_solve, plan_solve_triangular

COMPUTED = frozenset({torch.float32, torch.float64, torch.complex64, torch.complex128})


def _all_but(*names: str) -> int:
    sets = (torch._C.DispatchKeySet(getattr(torch._C.DispatchKey, name)) for name in names)
    return ~functools.reduce(operator.or_, (each.raw_repr() for each in sets), 0)


# A tensor's dispatch keys tell its device, layout, lazy conjugation and wrappers. The thread's tell whether
# a mode, a transform or a tracer is at work.
_UNUSUAL = _all_but(
    "CPU", "CUDA", "AutogradCPU", "AutogradCUDA", "AutocastCPU", "AutocastCUDA", "ADInplaceOrView"
)
_WATCHING = _all_but("BackendSelect", "ADInplaceOrView")
_keys_of, _keys_in_force = torch._C._dispatch_keys, torch._C._dispatch_tls_local_include_set


def is_plain(tensor: Any) -> bool:
    """Whether its memory is its values, of a type that chol computes in, and it needs no gradient."""
    return (
        tensor.dtype in COMPUTED
        and not (tensor.requires_grad and torch.is_grad_enabled())
        and not _keys_of(tensor).raw_repr() & _UNUSUAL
    )


def is_watched() -> bool:
    """Whether PyTorch would have to learn of a call, even one on plain tensors."""
    return bool(forward_ad._current_level >= 0 or _keys_in_force().raw_repr() & _WATCHING)


def factor(a: Any, upper: object, method: object) -> Any:
    if type(upper) is not bool or type(method) is not str or is_watched() or not is_plain(a):
        return None
    if a.is_cuda:
        results = bridge_on(a.get_device()).run_plain(plan_factor, (upper, method), a)
        return results and tuple(results)
    if not a.data_ptr():
        return None
    a = a.numpy()
    dtype = arguments.check_matrices(a, "a", upper)
    arguments.check_method(method, "cpu")
    result, info = _cpu.factor(a, dtype, upper=upper, method=method)
    return torch.from_numpy(result), torch.from_numpy(info)


def solve(factor: Any, b: Any, upper: object) -> Any:
    if type(upper) is not bool or type(b) is not type(factor) or is_watched():
        return None
    if not (is_plain(factor) and is_plain(b)) or factor.dtype is not b.dtype:
        return None
    if (index := factor.get_device()) != b.get_device():
        return None
    if index >= 0:
        results = bridge_on(index).run_plain(plan_solve, (upper,), factor, b)
        return results and results[0]
    if not (factor.data_ptr() and b.data_ptr()):
        return None
    factor, b = factor.numpy(), b.numpy()
    dtype = arguments.check_system(factor, arguments.check_matrices(factor, "factor", upper), b)
    return torch.from_numpy(_cpu.solve(factor, b, dtype, upper=upper))


def solve_triangular(factor: Any, b: Any, flags: tuple[bool, ...]) -> Any:
    if type(b) is not type(factor) or is_watched() or not (is_plain(factor) and is_plain(b)):
        return None
    if factor.dtype is not b.dtype or (index := factor.get_device()) != b.get_device() or index < 0:
        return None
    results = bridge_on(index).run_plain(plan_solve_triangular, flags, factor, b)
    return results and results[0]


def inverse(factor: Any, upper: object) -> Any:
    if type(upper) is not bool or is_watched() or not is_plain(factor):
        return None
    if factor.is_cuda:
        results = bridge_on(factor.get_device()).run_plain(plan_inverse, (upper,), factor)
        return results and results[0]
    if not factor.data_ptr():
        return None
    factor = factor.numpy()
    dtype = arguments.check_matrices(factor, "factor", upper)
    return torch.from_numpy(_cpu.inverse(factor, dtype, upper=upper))


SHORTCUTS[torch.Tensor] = sys.modules[__name__]
