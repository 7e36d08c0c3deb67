"""The public functions on tensors, outside Dynamo."""

from __future__ import annotations

from typing import Any

import torch

from chol import _arguments as arguments
from chol import _cpu, _eager, _traced
from chol._bridges.pytorch_cuda import bridge_on
from chol._bridges.shortcut import plan_factor, plan_inverse, plan_solve, plan_solve_triangular
from chol._primitives import FACTOR
from chol._results import Factorization
from chol.errors import InputError
from chol.torch._operators import FACTOR_OR_RAISE, RECORDERS, TORCH, Torch, compute_or_raise
from chol.torch._plain import COMPUTED, is_direct, untraced

_named = tuple.__new__  # a third of the time that a named tuple's own constructor takes


class Functions(_traced.Functions):
    """For any tensors. Writing to `out` is left to the bridges, which refuse it where it would be missed."""

    xp: Torch

    @untraced
    def cholesky(self, a: Any, *, upper: bool = False, out: Any = None, method: str = "auto") -> Any:
        if out is not None:
            return _eager.cholesky(a, upper=upper, out=out, method=method)
        a, options = self._checked(a, upper, method)
        if not (self.xp.may_skip and is_direct(a)):
            return FACTOR_OR_RAISE(a, *options)[0]
        if a.requires_grad and torch.is_grad_enabled():
            return RECORDERS[FACTOR](compute_or_raise, options, a)[0]
        return compute_or_raise(FACTOR, (a,), options)[0]

    @untraced
    def cholesky_ex(
        self, a: Any, *, upper: bool = False, out: Any = None, method: str = "auto"
    ) -> Factorization:
        if out is not None:
            return _eager.cholesky_ex(a, upper=upper, out=out, method=method)
        a, options = self._checked(a, upper, method)
        return Factorization(*self.xp.call(FACTOR, a, *options))

    def _checked(self, a: Any, upper: bool, method: str) -> tuple[Any, tuple[bool, str]]:
        a = self._matrices(a, "a", upper)
        arguments.check_method(method, "cuda" if a.is_cuda else "cpu")
        return a, (bool(upper), method)


class _Shortcuts(Functions):
    """For plain tensors of one type that need no gradient, where checking takes longer than a small kernel.

    On a GPU the checks are part of planning, and so are cached. What is unusual goes the long way.
    """

    @untraced
    def cholesky(self, a: Any, *, upper: bool = False, out: Any = None, method: str = "auto") -> Any:
        if out is None and type(method) is str and method == "auto" and a.is_cpu and a.data_ptr():
            a = a.numpy()
            factor, info = _cpu.factor(a, arguments.check_matrices(a, "a", upper), upper=upper)
            _eager.raise_on_failure(info)
            return torch.from_numpy(factor)
        return super().cholesky(a, upper=upper, out=out, method=method)

    @untraced
    def cholesky_ex(
        self, a: Any, *, upper: bool = False, out: Any = None, method: str = "auto"
    ) -> Factorization:
        if out is None and type(upper) is bool and type(method) is str:
            if (index := a.get_device()) >= 0:
                if results := bridge_on(index).run_plain(plan_factor, (upper, method), a):
                    return _named(Factorization, results)
            elif method == "auto" and a.data_ptr():
                a = a.numpy()
                factor, info = _cpu.factor(a, arguments.check_matrices(a, "a", upper), upper=upper)
                return _named(Factorization, (torch.from_numpy(factor), torch.from_numpy(info)))
        return super().cholesky_ex(a, upper=upper, out=out, method=method)

    @untraced
    def solve(self, factor: Any, b: Any, *, upper: bool = False) -> Any:
        if b is not None and type(upper) is bool:
            if (index := factor.get_device()) >= 0:
                if results := bridge_on(index).run_plain(plan_solve, (upper,), factor, b):
                    return results[0]
            elif factor.data_ptr() and b.data_ptr():
                factor, b = factor.numpy(), b.numpy()
                dtype = arguments.check_system(factor, arguments.check_matrices(factor, "factor", upper), b)
                return torch.from_numpy(_cpu.solve(factor, b, dtype, upper=upper))
        return super().solve(factor, b, upper=upper)

    @untraced
    def solve_triangular(
        self, factor: Any, b: Any, *,
        upper: bool = False, left: bool = True, adjoint: bool = False, unit_diagonal: bool = False,
    ) -> Any:  # fmt: skip
        if b is not None and (index := factor.get_device()) >= 0:
            flags = upper, left, adjoint, unit_diagonal
            are_flags = type(upper) is type(left) is type(adjoint) is type(unit_diagonal) is bool
            if are_flags and (results := bridge_on(index).run_plain(plan_solve_triangular, flags, factor, b)):
                return results[0]
        return super().solve_triangular(
            factor, b, upper=upper, left=left, adjoint=adjoint, unit_diagonal=unit_diagonal
        )

    @untraced
    def inverse(self, factor: Any, *, upper: bool = False) -> Any:
        if type(upper) is bool:
            if (index := factor.get_device()) >= 0:
                if results := bridge_on(index).run_plain(plan_inverse, (upper,), factor):
                    return results[0]
            elif factor.data_ptr():
                factor = factor.numpy()
                dtype = arguments.check_matrices(factor, "factor", upper)
                return torch.from_numpy(_cpu.inverse(factor, dtype, upper=upper))
        return super().inverse(factor, upper=upper)


FUNCTIONS, _SHORTCUTS = Functions(TORCH), _Shortcuts(TORCH)


@untraced
def functions_for(first: Any, second: Any) -> Functions | None:
    """`second` is a tensor too, or None."""
    is_plain = type(first) is torch.Tensor and first.dtype in COMPUTED
    needs_gradient = first.requires_grad
    if second is not None:
        if first.device != second.device:
            raise InputError(
                f"one argument is on {first.device} and the other on {second.device}. "
                "chol moves nothing between devices: move one of them first."
            )
        is_plain = is_plain and type(second) is torch.Tensor and second.dtype is first.dtype
        needs_gradient = needs_gradient or second.requires_grad
    if is_plain and not (needs_gradient and torch.is_grad_enabled()) and is_direct(first, second):
        return _SHORTCUTS
    return None if torch.jit.is_tracing() else FUNCTIONS
