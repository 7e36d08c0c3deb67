"""JAX arrays.

JAX does not expose its compute stream, and it lets go of a buffer as soon as the last use is queued there.
DLPack orders reads after writes, but not reuse after reads. So the work goes on a stream of its own, whose
memory CuPy reuses for nothing else, with a fence on either side: before it, so that memory which JAX has
given back is no longer being read, and after it, so that JAX does not reuse an input too early.
"""

from __future__ import annotations

import functools
from types import TracebackType
from typing import Any, Self

import numpy as np

from chol._arguments import computed_dtype, unsupported_dtype
from chol._bridges.native import Bridge, Cuda, Host, cuda_device, gpu_backend
from chol.errors import InputError, InputTypeError


def bridge(array: Any, name: str) -> Bridge:
    import jax

    check_concrete(array, name)
    if len(array.devices()) > 1:
        raise InputError(f"`{name}` is spread over several devices. Gather it with jax.device_put.")
    if not isinstance(array.dtype, np.dtype):  # a random key
        raise unsupported_dtype(name, array.dtype)
    computed = computed_dtype(array, name)
    if jax.dtypes.canonicalize_dtype(computed) != computed:
        raise InputTypeError(
            f"`{name}` has dtype {array.dtype}, so the result is {computed}, which JAX has switched off. "
            "Convert it to single precision, or set jax_enable_x64."
        )
    (device,) = array.devices()
    if device.platform == "cpu":
        return JaxHost(device)
    if device.platform != "gpu" or (index := cuda_device(array)) is None:
        raise InputError(f"`{name}` is on {device}. Move it to the CPU or to a CUDA GPU.")
    return JaxCuda(index)


def check_concrete(array: Any, name: str) -> None:
    import jax

    if isinstance(array, jax.core.Tracer):
        raise InputTypeError(
            f"`{name}` is being traced by jit, grad or vmap. Call chol outside them, on a concrete array, "
            "or use jax.scipy.linalg inside them."
        )
    if not isinstance(array, jax.Array) or not hasattr(array, "is_deleted"):
        raise InputTypeError(f"`{name}` is a {type(array).__name__}. Pass a dense jax.Array.")
    if array.is_deleted():
        raise InputError(f"`{name}` has been deleted, or donated to a computation. Pass a live array.")


def _immutable() -> InputTypeError:
    return InputTypeError("JAX arrays cannot be written. Leave `out` out, and use the factor returned.")


class JaxHost(Host):
    library = "JAX"

    def __init__(self, device: Any) -> None:
        self._device = device

    def take_out(self, out: Any) -> Any:
        raise _immutable()

    def give(self, result: Any) -> Any:
        import jax

        return jax.device_put(np.asarray(result, order="C"), self._device, may_alias=True)


class JaxCuda(Cuda):
    library = "JAX"

    def stream(self) -> Any:
        return _fence(self.index).stream

    def __enter__(self) -> Self:
        _fence(self.index).wait_for_jax()
        return super().__enter__()

    def __exit__(self, kind: object, error: BaseException | None, trace: TracebackType | None) -> None:
        super().__exit__(kind, error, trace)
        _fence(self.index).make_jax_wait()

    def take_out(self, out: Any) -> Any:
        raise _immutable()

    def give(self, result: Any) -> Any:
        import cupy
        import jax

        # JAX's own operations expect row-major buffers.
        return jax.dlpack.from_dlpack(cupy.asarray(result, order="C"))


class _Fence:
    """Orders one stream against JAX's compute stream, by passing a token through a trivial computation."""

    def __init__(self, index: int) -> None:
        import cupy
        import jax

        self._compute = jax.jit(lambda token: token + 1)
        self._index = index
        with cupy.cuda.Device(index):
            self.stream = cupy.cuda.Stream(non_blocking=True)
        with self._on_stream():
            self._ours = cupy.zeros(1, np.int32)
            self._theirs = jax.dlpack.from_dlpack(self._ours)

    def _on_stream(self) -> Any:
        return gpu_backend(self._index).Call(self._index, self.stream)

    def wait_for_jax(self) -> None:
        import cupy

        with self._on_stream():
            cupy.from_dlpack(self._compute(self._theirs))

    def make_jax_wait(self) -> None:
        import jax

        with self._on_stream():
            self._compute(jax.dlpack.from_dlpack(self._ours))


@functools.cache
def _fence(index: int) -> _Fence:
    gpu_backend(index)
    return _Fence(index)
