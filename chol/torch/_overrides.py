"""The kernels that `install()` registers. What chol leaves, invalid calls too, goes to the stock ones."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch

from chol._calls import Call
from chol._namespace import broadcast
from chol._primitives import FACTOR
from chol.errors import CholError
from chol.torch import _substitutes as substitutes
from chol.torch._choices import choose, note
from chol.torch._operators import RECORDERS
from chol.torch._plain import is_direct, untraced


class Overrides:
    """For one kind of device. Each kernel takes the dispatch keys and then its operator's arguments."""

    def __init__(self, device: str, always: bool) -> None:
        self._always = always
        self.kernels: dict[tuple[str, str], Callable[..., Any]] = {
            ("linalg_cholesky_ex", device): self.cholesky_ex,
            ("linalg_cholesky_ex.L", device): self.cholesky_ex_out,
            ("cholesky_solve", device): self.cholesky_solve,  # which its `out` overload calls
            ("cholesky_inverse", device): self.cholesky_inverse,
            ("cholesky_inverse.out", device): self.cholesky_inverse_out,
        }
        if hasattr(torch.ops.aten, "cholesky"):  # PyTorch 2.14 removed it
            self.kernels["cholesky", device] = self.deprecated_cholesky
        if always or device == "CUDA":  # on the CPU, chol is not faster at these
            self.kernels |= {
                ("linalg_cholesky_ex", f"Autograd{device}"): self.recorded_cholesky_ex,
                ("linalg_solve_triangular", device): self.solve_triangular,
                ("linalg_solve_triangular.out", device): self.solve_triangular_out,
            }
        self._stock = {
            name if key == device else "autograd": torch.library.get_kernel(f"aten::{name}", key).call_boxed
            for name, key in self.kernels
        }

    @untraced
    def recorded_cholesky_ex(
        self, keys: Any, a: Any, *, upper: bool = False, check_errors: bool = False
    ) -> Any:
        """Tracers, torch.func and forward mode get the stock formulas, whose triangular solves come here."""
        if is_direct(a) and torch._unpack_dual(a, 0)[1] is None:  # a compiled graph may have made it dual
            if not (a.requires_grad and torch.is_grad_enabled()):
                return self.cholesky_ex(keys, a, upper=upper, check_errors=check_errors)
            note(call := choose("factor_backward", self._always, a))
            if call.reason is None:
                return RECORDERS[FACTOR](
                    lambda *_: self.cholesky_ex(keys, a, upper=upper, check_errors=check_errors),
                    (upper, "auto"),
                    a,
                )
        return self._stock["autograd"](keys, a, upper=upper, check_errors=check_errors)

    @untraced
    def cholesky_ex(self, keys: Any, a: Any, *, upper: bool = False, check_errors: bool = False) -> Any:
        results = _attempt(choose("factor", self._always, a), substitutes.factor, a, upper)
        if results is None:
            _correct(*(results := self._stock["linalg_cholesky_ex"](keys, a, upper=upper)))
        return _checked(results, check_errors)

    @untraced
    def cholesky_ex_out(
        self, keys: Any, a: Any, *, upper: bool = False, check_errors: bool = False, L: Any, info: Any
    ) -> Any:
        call = choose("factor", self._always, a)
        call = _given_out(_given_out(call, L, a, a.shape), info, a, a.shape[:-2], torch.int32)
        if (results := _attempt(call, substitutes.factor, a, upper)) is None:
            self._stock["linalg_cholesky_ex.L"](keys, a, upper=upper, L=L, info=info)
            _correct(L, info)
        else:
            _write(L, results[0])
            _write(info, results[1])
        return _checked((L, info), check_errors)

    @untraced
    def deprecated_cholesky(self, keys: Any, a: Any, upper: bool = False) -> Any:
        note(choose("factor", self._always, a), "torch.cholesky is deprecated")
        factor = self._stock["cholesky"](keys, a, upper)
        _correct(factor, info := factor.new_zeros(factor.shape[:-2], dtype=torch.int32))
        torch.ops.aten._linalg_check_errors(info, "cholesky", is_matrix=a.ndim == 2)
        return factor

    @untraced
    def cholesky_solve(self, keys: Any, b: Any, factor: Any, upper: bool = False) -> Any:
        x = _attempt(choose("solve", self._always, factor, b), substitutes.solve, factor, b, upper)
        return self._stock["cholesky_solve"](keys, b, factor, upper) if x is None else x

    @untraced
    def cholesky_inverse(self, keys: Any, factor: Any, upper: bool = False) -> Any:
        x = _attempt(choose("inverse", self._always, factor), substitutes.inverse, factor, upper)
        return self._stock["cholesky_inverse"](keys, factor, upper) if x is None else x

    @untraced
    def cholesky_inverse_out(self, keys: Any, factor: Any, upper: bool = False, *, out: Any) -> Any:
        call = _given_out(choose("inverse", self._always, factor), out, factor, factor.shape)
        x = _attempt(call, substitutes.inverse, factor, upper)
        return (
            self._stock["cholesky_inverse.out"](keys, factor, upper, out=out) if x is None else _write(out, x)
        )

    @untraced
    def solve_triangular(
        self, keys: Any, a: Any, b: Any, *, upper: bool, left: bool = True, unitriangular: bool = False
    ) -> Any:
        call = choose("solve_triangular", self._always, a, b, left)
        if (x := _attempt(call, substitutes.solve_triangular, a, b, upper, left, unitriangular)) is not None:
            return x
        stock = self._stock["linalg_solve_triangular"]
        return stock(keys, a, b, upper=upper, left=left, unitriangular=unitriangular)

    @untraced
    def solve_triangular_out(
        self,
        keys: Any,
        a: Any,
        b: Any,
        *,
        upper: bool,
        left: bool = True,
        unitriangular: bool = False,
        out: Any,
    ) -> Any:
        call = choose("solve_triangular", self._always, a, b, left)
        call = _given_out(call, out, a, (*broadcast(a.shape[:-2], b.shape[:-2]), *b.shape[-2:]))
        if (x := _attempt(call, substitutes.solve_triangular, a, b, upper, left, unitriangular)) is not None:
            return _write(out, x)
        stock = self._stock["linalg_solve_triangular.out"]
        return stock(keys, a, b, upper=upper, left=left, unitriangular=unitriangular, out=out)


def _attempt(call: Call, substitute: Callable[..., Any], *arguments: Any) -> Any:
    """The results, or None if the stock kernel must run, which also raises PyTorch's out-of-memory error."""
    results, obstacle = None, None
    if call.reason is None:
        try:
            results = substitute(*arguments)
        except CholError as error:
            obstacle = str(error)
    note(call, obstacle)
    return results


def _given_out(call: Call, out: Any, like: Any, shape: Sequence[int], dtype: Any = None) -> Call:
    """The stock kernel knows what to cast, to warn of and to refuse."""
    fits = out.dtype is (dtype or like.dtype) and out.device == like.device
    if call.reason or (fits and (out.shape == shape or not out.numel())):
        return call
    return call._replace(reason="`out` has another shape, type or device")


def _write(out: Any, result: Any) -> Any:
    if out.shape != result.shape:
        out.resize_(result.shape).as_strided_(result.shape, result.stride())
    return out.copy_(result)


def _correct(factor: Any, info: Any) -> None:
    """Make `info` name the first bad pivot, which cuSOLVER and OpenBLAS can miss. A GPU is not waited for."""
    pivots = factor.detach().diagonal(0, -2, -1)
    pivots = pivots.real if pivots.is_complex() else pivots
    if not pivots.numel() or (pivots.is_cpu and math.isfinite(pivots.sum())):
        return
    is_bad, position = (~((pivots > 0) & (pivots < math.inf))).max(-1)
    info.copy_(torch.where(is_bad & ((info == 0) | (position < info)), position + 1, info))


def _checked(results: Sequence[Any], check_errors: bool) -> tuple[Any, Any]:
    factor, info = results
    if check_errors:
        torch.ops.aten._linalg_check_errors(info, "linalg.cholesky_ex", is_matrix=factor.ndim == 2)
    return factor, info
