"""JAX arrays on a GPU. Each plan runs as a jitted computation, on XLA's stream and in XLA's memory."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from chol._bridges.gpu import GpuBridge
from chol._bridges.jax import immutable
from chol._gpu.backend import Operand
from chol._gpu.layout import dense_strides
from chol._gpu.plans import LaunchPlan
from chol._gpu.replay import Replay
from chol._xla.plans import Registration, handler

_TARGET = "chol_plan"

jax.ffi.register_ffi_target(_TARGET, jax.ffi.pycapsule(handler()), platform="CUDA")


class JaxCuda(GpuBridge):
    library = "JAX"
    device_errors = (jax.errors.JaxRuntimeError,)
    row_major = True  # JAX's own order, into which XLA would otherwise copy

    def take(self, array: Any, name: str) -> Operand:
        """XLA hands the handler row-major, aligned buffers, and only then are their addresses known."""
        return Operand(array, 0, array.dtype, array.shape, dense_strides(array.shape))

    def take_out(self, out: Any) -> Any:
        raise immutable()

    def convert(self, operand: Operand, dtype: np.dtype[Any]) -> Operand:
        with jax.core.eval_context():
            return self.take(operand.array.astype(dtype), "the converted array")

    def execute(self, replay: Replay, *operands: Operand) -> Sequence[Any]:
        registration, computation = _computation(replay, *operands[0].array.devices())
        registration.refresh()
        with jax.core.eval_context():  # concrete arrays give concrete results, even while JAX traces
            results: Sequence[Any] = computation(*[operand.array for operand in operands])
        return results

    def is_out_of_memory(self, error: BaseException) -> bool:
        return isinstance(error, self.device_errors) and "RESOURCE_EXHAUSTED" in str(error)


def _call(plan: LaunchPlan, key: int, *operands: Any) -> Sequence[Any]:
    shapes = [jax.ShapeDtypeStruct(result.shape, result.dtype) for result in plan.results]
    layouts = [_axes(len(result.shape), result.column_major) for result in plan.results]
    # In rows, since an axis may not be longer than a 32-bit integer.
    workspace = jax.ShapeDtypeStruct((plan.workspace // 256 + 1, 256), np.uint8)
    run = jax.ffi.ffi_call(_TARGET, [*shapes, workspace], output_layouts=[*layouts, None])
    return list(run(*operands, plan=np.int64(key)))[:-1]


@functools.lru_cache(maxsize=8192)
def _computation(replay: Replay, device: Any) -> tuple[Registration, Any]:
    registration, here = Registration(replay), jax.sharding.SingleDeviceSharding(device)
    return registration, jax.jit(functools.partial(_call, replay.plan, registration.key), out_shardings=here)


def _axes(rank: int, column_major: bool) -> tuple[int, ...]:
    """From the slowest in memory to the fastest."""
    return (*range(rank - 2), rank - 1, rank - 2) if column_major else tuple(range(rank))
