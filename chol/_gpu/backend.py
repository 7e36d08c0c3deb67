"""The GPU back end of the solver: it finds the cached plan for a call, and has a library execute it."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from chol._gpu import dispatch, operations
from chol._gpu.device import Gpu, gpu_at
from chol._gpu.layout import ALIGNMENT, Form, Shape
from chol._gpu.plans import LaunchPlan
from chol._gpu.replay import Replay
from chol._plan import Plan
from chol._primitives import Primitive


class Operand:
    """A caller's array, with what the checks on arguments and the plans need to know of it."""

    __slots__ = ("array", "dtype", "form", "pointer", "shape")

    def __init__(self, array: Any, pointer: int, dtype: np.dtype[Any], shape: Shape, steps: Shape) -> None:
        """`steps` are the strides in elements."""
        self.array = array
        self.pointer = pointer
        self.dtype = dtype
        self.shape = shape
        self.form: Form = (dtype, shape, steps, not pointer % ALIGNMENT)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    @property
    def strides(self) -> Shape:
        return tuple(step * self.itemsize for step in self.form[2])

    def overlaps(self, other: Operand) -> bool:
        """Whether they may share memory in any way but being the same view."""
        if not self.size or (self.pointer, self.strides) == (other.pointer, other.strides):
            return False
        (start, end), (other_start, other_end) = self._extent(), other._extent()
        return start < other_end and other_start < end

    def _extent(self) -> tuple[int, int]:
        reaches = [stride * (length - 1) for stride, length in zip(self.strides, self.shape, strict=True)]
        below, above = sum(min(r, 0) for r in reaches), sum(max(r, 0) for r in reaches)
        return self.pointer + below, self.pointer + above + self.itemsize


class GpuBackend:
    """A library supplies `convert` and `execute`, and so owns all memory and chooses the stream."""

    row_major = False  # whether the library's factors must be

    def __init__(self, index: int) -> None:
        self._index = index

    @functools.cached_property
    def gpu(self) -> Gpu:
        return gpu_at(self._index)

    def convert(self, operand: Operand, dtype: np.dtype[Any]) -> Operand:
        raise NotImplementedError

    def execute(self, replay: Replay, *operands: Operand) -> Sequence[Any]:
        """Allocate the plan's results and workspace, queue its work, and return the results."""
        raise NotImplementedError

    def choose(self, count: int, n: int, dtype: np.dtype[Any]) -> Plan:
        return dispatch.choose(self.gpu, count, n, dtype)

    def factor(
        self, a: Operand, dtype: np.dtype[Any], *, upper: bool, method: str, out: Operand | None = None
    ) -> tuple[Any, Any]:
        if a.dtype != dtype:
            a = self.convert(a, dtype)
        if out is None:
            factor, info = self.execute(
                replay_of(operations.factor, self.gpu, a.form, bool(upper), method, self.row_major), a
            )
            return factor, info
        key = (a.form, bool(upper), method, out.form, a.overlaps(out))
        return out.array, self.execute(replay_of(operations.factor_into, self.gpu, *key), a, out)[0]

    def solve(self, factor: Operand, b: Operand, dtype: np.dtype[Any], *, upper: bool) -> Any:
        if factor.dtype != dtype:
            factor = self.convert(factor, dtype)
        if b.dtype != dtype:
            b = self.convert(b, dtype)
        replay = replay_of(operations.solve, self.gpu, factor.form, b.form, bool(upper))
        return self.execute(replay, factor, b)[0]

    def inverse(self, factor: Operand, dtype: np.dtype[Any], *, upper: bool) -> Any:
        if factor.dtype != dtype:
            factor = self.convert(factor, dtype)
        return self.execute(replay_of(operations.inverse, self.gpu, factor.form, bool(upper)), factor)[0]

    def run(self, primitive: Primitive, operands: Sequence[Operand], options: Sequence[Any]) -> Sequence[Any]:
        forms = [operand.form for operand in operands]
        return self.execute(replay_of(primitive.plan, self.gpu, *forms, *options, self.row_major), *operands)


@functools.lru_cache(maxsize=8192)
def replay_of(operation: Callable[..., LaunchPlan], gpu: Gpu, *key: Any) -> Replay:
    return Replay(gpu, operation(gpu, *key), functools.partial(replay_of, _frugally, gpu, operation, *key))


def _frugally(gpu: Gpu, operation: Callable[..., LaunchPlan], *key: Any) -> LaunchPlan:
    return operation(gpu.frugal, *key)
