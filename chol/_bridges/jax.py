"""JAX arrays: which can be taken, and those on the CPU."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from chol._arguments import computed_dtype, unsupported_dtype
from chol._bridges.native import Bridge, Host, cuda_device, packages_of
from chol.errors import InputError, InputTypeError


def functions_for(first: Any, second: Any) -> Any:
    """Tracers, and arrays on several devices, go to JAX's primitives and cross no bridge."""
    if _is_traced_or_spread(first) or (second is not None and _is_traced_or_spread(second)):
        from chol.jax._functions import FUNCTIONS

        return FUNCTIONS
    return None


def _is_traced_or_spread(array: Any) -> bool:
    if packages_of(array.__class__).isdisjoint(("jax", "jaxlib")):
        return False
    import jax

    return isinstance(array, jax.core.Tracer) or (
        isinstance(array, jax.Array) and array.sharding.num_devices > 1
    )


def bridge(array: Any, name: str) -> Bridge:
    if _is_traced_or_spread(array):  # only `plan` gets here with one
        raise InputError(
            f"`{name}` is traced or sharded, so XLA has yet to choose. Pass an array on one device."
        )
    check_concrete(array, name)
    check_dtype(array, name)
    (device,) = array.devices()
    if device.platform == "cpu":
        return JaxHost(device)
    if device.platform != "gpu" or (index := cuda_device(array)) is None:
        raise InputError(f"`{name}` is on {device}. Move it to the CPU or to a CUDA GPU.")
    return _cuda_bridge(index)


def check_dtype(array: Any, name: str) -> None:
    import jax

    if not isinstance(array.dtype, np.dtype):  # a random key
        raise unsupported_dtype(name, array.dtype)
    computed = computed_dtype(array, name)
    if jax.dtypes.canonicalize_dtype(computed) != computed:
        raise InputTypeError(
            f"`{name}` has dtype {array.dtype}, so the result is {computed}, which JAX has switched off. "
            "Convert it to single precision, or set jax_enable_x64."
        )


def check_concrete(array: Any, name: str) -> None:
    import jax

    if isinstance(array, jax.core.Tracer):
        raise InputTypeError(
            f"`{name}` is being traced. Make the whole argument one array, with jax.numpy.asarray."
        )
    if not isinstance(array, jax.Array) or not hasattr(array, "is_deleted"):
        raise InputTypeError(f"`{name}` is a {type(array).__name__}. Pass a dense jax.Array.")
    if array.is_deleted():
        raise InputError(f"`{name}` has been deleted, or donated to a computation. Pass a live array.")


def immutable() -> InputTypeError:
    return InputTypeError("JAX arrays cannot be written. Leave `out` out, and use the factor returned.")


class JaxHost(Host):
    library = "JAX"

    def __init__(self, device: Any) -> None:
        self._device = device

    def take_out(self, out: Any) -> Any:
        raise immutable()

    def give(self, result: Any) -> Any:
        import jax

        return jax.device_put(np.asarray(result, order="C"), self._device, may_alias=True)


@functools.cache
def _cuda_bridge(index: int) -> Bridge:
    from chol._bridges.jax_cuda import JaxCuda

    return JaxCuda(index)
