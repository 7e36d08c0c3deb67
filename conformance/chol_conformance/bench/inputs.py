"""Inputs that are built on the device from vectors, and answers that are known in closed form.

Each member is a multiple of `A = I + x x^H`, which is dense and has condition number 5. With
`t_j = 1 + |x_1|^2 + ... + |x_j|^2`:

    L_jj = sqrt(t_j / t_(j-1)),   L_ij = x_i conj(x_j) / sqrt(t_j t_(j-1)),   A^-1 = I - x x^H / t_n

So every entry of every member of a result can be checked where it lies, with no library trusted.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from chol_conformance.bench.covariances import covariances
from chol_conformance.bench.workload import RANK_ONE, Workload
from chol_conformance.model.case import Operation
from chol_conformance.model.outcome import Array
from chol_conformance.targets.arrays.interface import Arrays, Native

_WHOLE, _LOWER = 0, 1


@dataclass(frozen=True, slots=True)
class Form:
    """`scale[member] * (left right^T + diag(diagonal))`, whole or cut to a triangle."""

    scale: Array
    left: Array
    right: Array
    diagonal: Array
    half: int = _WHOLE  # entry (i, j) is kept if half * i >= half * j

    def transposed(self) -> Form:
        return replace(self, left=self.right, right=self.left, half=-self.half)

    def adjoint(self) -> Form:
        return replace(self, left=self.left.conj(), right=self.right.conj()).transposed()


def problem(workload: Workload, *, factored: bool = True) -> tuple[tuple[Form, ...], Form]:
    """The operands of the call, and its answer. Unless `factored`, the matrix stands for its factor."""
    random = np.random.default_rng(workload.n)

    def draw(size: int) -> Array:
        turns = random.random(size)
        signs = np.exp(2j * np.pi * turns) if workload.dtype.startswith("complex") else np.sign(turns - 0.5)
        values: Array = random.uniform(0.5, 1, size) * signs
        return values

    x, scale = draw(workload.n), random.uniform(2, 4, workload.batch)
    x *= 2 / np.linalg.norm(x)
    squares, ones = np.abs(x) ** 2, np.ones(workload.n)
    t = 1 + np.cumsum(squares)
    root = np.sqrt(t * (t - squares))
    factor = Form(np.sqrt(scale), x, x.conj() / root, (t - squares) / root, _LOWER)
    if workload.upper:
        factor = factor.adjoint()
    matrix = Form(scale, x, x.conj(), ones)
    if workload.operation is Operation.FACTOR:
        return (matrix,), factor
    given = factor if factored else matrix
    if workload.operation is Operation.INVERSE:
        return (given,), Form(1 / scale, x, -x.conj() / t[-1], ones)
    b = Form(np.ones(workload.batch), draw(workload.n), draw(workload.columns), 0 * ones)
    return (given, b), replace(b, scale=1 / scale, left=b.left - x * np.vdot(x, b.left) / t[-1])


class Workbench:
    """Builds and checks forms in one library's arrays, using only the operators that all of them have."""

    def __init__(
        self, arrays: Arrays, workload: Workload, compile: Callable[[Any], Any] | None = None
    ) -> None:
        self._arrays = arrays
        self._workload = workload
        self._dense, self._agrees = (compile(each) if compile else each for each in (_dense, _agrees))

    def build(self, form: Form, copies: int) -> list[Native]:
        parts = self._upload(form)
        built = [self._dense(*parts) for _ in range(copies)]
        for array in built:
            self._arrays.wait(array)
        return built

    def operand(self, form: Form, copies: int) -> list[Native]:
        """`form`, or the covariance that the workload names in its place."""
        if self._workload.input == RANK_ONE:
            return self.build(form, copies)
        return covariances(self._arrays, self._workload, copies)

    def agrees(self, result: Native, answer: Form) -> bool:
        """Within the classical bound, a small multiple of n u. A covariance's factor need only be finite."""
        parts = self._upload(answer)
        shape = (*parts[0].shape[:-2], len(answer.left), len(answer.right))
        if tuple(result.shape) != shape or result.dtype != parts[0].dtype:
            return False
        if self._workload.input != RANK_ONE:
            return bool(self._arrays.download((abs(result) < math.inf).all()))
        # Entries off the diagonal shrink as 1 / n, so one tolerance for all would pass a diagonal matrix.
        floor = answer.scale.max() * np.abs(answer.left).max() * np.abs(answer.right).max()
        relative = 2 * (self._workload.n + 32) * np.finfo(self._workload.dtype).eps
        return bool(self._arrays.download(self._agrees(result, float(relative), float(floor), *parts)))

    def _upload(self, form: Form) -> list[Native]:
        scale = form.scale.reshape(-1, 1, 1) if len(form.scale) > 1 else form.scale.reshape(1, 1)
        values = (scale, form.left[:, None], form.right[None], form.diagonal[:, None])
        rows, columns = np.ogrid[: len(form.left), : len(form.right)]
        indices = (rows, columns, form.half * rows, form.half * columns)
        hosts = [np.array(v, self._workload.dtype) for v in values] + [np.array(i, np.int32) for i in indices]
        return [self._arrays.upload(host) for host in hosts]


def _dense(*parts: Native) -> Native:
    scale, left, right, diagonal, rows, columns, row_ranks, column_ranks = parts
    return scale * (left * right * (row_ranks >= column_ranks) + diagonal * (rows == columns))


def _agrees(result: Native, relative: float, floor: float, *parts: Native) -> Native:
    exact, (row_ranks, column_ranks) = _dense(*parts), parts[-2:]
    return ((abs(result - exact) <= relative * (abs(exact) + floor)) | (row_ranks < column_ranks)).all()
