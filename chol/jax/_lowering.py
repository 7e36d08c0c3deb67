"""What a primitive compiles to: a kernel, a formula over other primitives, or JAX's own operations."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.interpreters import mlir

from chol import _arguments as arguments
from chol import _native
from chol._cpu import engines
from chol._gpu.device import Gpu, gpu_at
from chol._primitives import FACTOR, SOLVE_TRIANGULAR, Primitive
from chol._xla import cpu, gpu, shards
from chol.errors import UnavailableError
from chol.jax import _calls, _ffi
from chol.jax._primitives import BOUND, SOLVES, XP, batches, numpy_promotion
from chol.jax._stock import FORMULAS

_NO_MESH = jax.sharding.AbstractMesh((), ())


class Site(NamedTuple):
    """Where a call is compiled for.

    Attributes:
        devices: How many XLA may divide it among.
        obstacle: Why no kernel of chol's can run there, if none can.
    """

    platform: str
    devices: int
    obstacle: str | None


def site_of(context: Any, platform: str | None) -> Site:
    module = context.module_context
    axes, platform = module.axis_context, platform or module.platforms[0]
    if isinstance(axes, mlir.SPMDAxisContext):
        devices = math.prod(size for name, size in axes.mesh.shape.items() if name not in axes.manual_axes)
    else:
        devices = getattr(axes, "num_devices", 1)
    exported = (
        "an exported computation must run without chol" if module.lowering_parameters.for_export else None
    )
    return Site(platform, devices, exported or _obstacle(platform))


def lower_untyped(context: Any, function: Callable[..., Sequence[Any]], *operands: Any) -> Any:
    """Trace `function` with no sharding in its arrays' types. XLA propagates that as on an automatic mesh."""
    plain = [jax.core.ShapedArray(each.shape, each.dtype) for each in context.avals_in]
    with jax.sharding.use_abstract_mesh(_NO_MESH), numpy_promotion():
        return mlir.lower_fun(function)(context.replace(avals_in=plain), *operands)


def compute(primitive: Primitive, site: Site, options: tuple[Any, ...], *operands: Any) -> Sequence[Any]:
    outputs = primitive.outputs(operands[0].dtype, [x.shape for x in operands], options)
    if primitive is FACTOR and options[1] != "auto":
        if site.obstacle:
            raise UnavailableError(f'there is no method {options[1]!r} here. Use "auto": {site.obstacle}')
        arguments.check_method(options[1], site.platform)
    own = batches(primitive, operands)
    if any(length == 0 for x in operands for length in x.shape):
        return [jnp.zeros(output.shape, output.dtype) for output in outputs]
    if own[0] != own[-1]:
        return _solve_shared(primitive, site, options, *operands)
    if site.obstacle or (site.platform == "cpu" and primitive.name not in cpu.OPERATIONS):
        if primitive.composed:
            return primitive.composed(XP, *operands, *options)
        _calls.record(primitive.name, site.platform, operands, site.obstacle)
        return FORMULAS[primitive](*operands, *options)
    axes = len(own[0])
    dtypes, shapes = tuple(x.dtype for x in operands), tuple(x.shape[axes:] for x in operands)
    request = shards.Request(dtypes, shapes, options, shards.counts(own[0], site.devices))
    on_cpu = site.platform == "cpu"
    prepared = (
        cpu.prepare(primitive.name, request) if on_cpu else gpu.prepare(primitive, request, local_gpus())
    )
    _calls.record(primitive.name, site.platform, operands)
    return _ffi.call(prepared, outputs, axes, *operands)


def _solve_shared(
    primitive: Primitive, site: Site, options: tuple[Any, ...], factor: Any, b: Any
) -> list[Any]:
    """Right-hand sides that share a factor become more columns of one system.

    XLA divides only batches, so each shared axis keeps a part for each device, with a copy of the factor.
    """
    assert primitive in SOLVES
    axes = b.ndim - 2
    kept = [
        length if own == length else math.gcd(length, site.devices) if isinstance(length, int) else 1
        for own, length in zip(factor.shape[:axes], b.shape, strict=False)
    ]
    split = [part for length, parts in zip(b.shape, kept, strict=False) for part in (parts, length // parts)]
    outer, inner, rows = range(0, 2 * axes, 2), range(1, 2 * axes, 2), 2 * axes
    left = primitive is not SOLVE_TRIANGULAR or options[1]
    order = (*outer, rows, *inner, rows + 1) if left else (*outer, *inner, rows, rows + 1)
    moved = b.reshape(*split, *b.shape[-2:]).transpose(order)
    folded = moved.reshape(*kept, *((b.shape[-2], -1) if left else (-1, b.shape[-1])))
    (x,) = compute(primitive, site, options, jnp.broadcast_to(factor, (*kept, *factor.shape[-2:])), folded)
    return [
        x.reshape(moved.shape).transpose([order.index(axis) for axis in range(len(order))]).reshape(b.shape)
    ]


def _obstacle(platform: str) -> str | None:
    if platform not in ("cpu", "cuda"):
        return f"chol has no kernels for {platform}"
    if _native.WHY_MISSING:
        return _native.WHY_MISSING
    if platform == "cpu":
        return None if engines.engine_for("lapack") else "chol cannot call this SciPy's LAPACK"
    try:
        local_gpus()
    except RuntimeError as error:  # chol's, or JAX's if it is lowering ahead of time for a GPU that it lacks
        return str(error)
    return None


def local_gpus() -> tuple[Gpu, ...]:
    """A computation is lowered before it is given its devices, so this is all that JAX has in the process."""
    return tuple(gpu_at(device.local_hardware_id) for device in jax.local_devices(backend="cuda"))


def _lower(primitive: Primitive, platform: str | None, context: Any, *operands: Any, options: Any) -> Any:
    return lower_untyped(
        context, functools.partial(compute, primitive, site_of(context, platform), options), *operands
    )


for _primitive, _bound in BOUND.items():
    for _platform in (None, "cpu", "cuda"):
        mlir.register_lowering(_bound, functools.partial(_lower, _primitive, _platform), platform=_platform)
