"""The custom call that hands a primitive to the extension, and that XLA may divide along the batch."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jax.extend.core import Primitive as JaxPrimitive
from jax.interpreters import mlir

from chol._primitives import Output
from chol._xla import programs
from chol._xla.shards import CustomCall

_TARGET = "chol_batch"
_ROW_BYTES = 16  # the workspace is in rows, since an axis may not be longer than a 32-bit integer


def call(prepared: CustomCall, outputs: Sequence[Output], axes: int, *operands: Any) -> list[Any]:
    """The operands and the results all begin with the same batch, of this many axes."""
    _register()
    rows = max(1, -(-prepared.workspace // _ROW_BYTES))
    workspace = jax.core.ShapedArray((*operands[0].shape[:axes], rows, _ROW_BYTES), np.uint8)
    types = (*(jax.core.ShapedArray(each.shape, each.dtype) for each in outputs), workspace)
    return list(_CALL.bind(*operands, prepared=prepared, types=types, axes=axes))[:-1]


@functools.cache
def _register() -> None:
    for platform in ("cpu", "CUDA"):
        jax.ffi.register_ffi_target(_TARGET, jax.ffi.pycapsule(programs.handler()), platform=platform)
    jax.ffi.register_ffi_target_as_batch_partitionable(_TARGET)


def _lower(context: Any, *operands: Any, prepared: CustomCall, types: Sequence[Any], axes: int) -> Any:
    """`jax.ffi.ffi_call` has no way to set the attributes that the partitioners read."""
    attributes = {"mhlo.frontend_attributes": mlir.ir_attribute({"num_batch_dims": str(axes)})}
    if jax.config.jax_use_shardy_partitioner:
        attributes["sdy.sharding_rule"] = mlir.ir.Attribute.parse(
            _sharding_rule(axes, context.avals_in, types)
        )
    orders = zip(types, (*prepared.column_major, False), strict=True)
    given = [_fastest_first(each.ndim, column_major) for each, column_major in orders]
    taken = [
        _fastest_first(each.ndim, prepared.first_column_major and not i)
        for i, each in enumerate(context.avals_in)
    ]
    rule = jax.ffi.ffi_lowering(
        _TARGET, operand_layouts=taken, result_layouts=given, extra_attributes=attributes
    )
    return rule(context, *operands, plan=np.int64(prepared.key))


def _fastest_first(rank: int, column_major: bool) -> tuple[int, ...]:
    order = tuple(reversed(range(rank)))
    return (order[1], order[0], *order[2:]) if column_major else order


def _sharding_rule(axes: int, operands: Sequence[Any], results: Sequence[Any]) -> str:
    """For Shardy: the batch axes correspond, and no others do. It names factors i to z, and then z_1 on."""
    names = itertools.chain("ijklmnopqrstuvwxyz", (f"z_{number}" for number in itertools.count(1)))
    sizes = {next(names): length for length in operands[0].shape[:axes]}
    batch = list(sizes)

    def mapping(array: Any) -> str:
        own = {next(names): length for length in array.shape[axes:]}
        sizes.update(own)
        return f"[{', '.join([*batch, *own])}]"

    taken, given = (", ".join(map(mapping, arrays)) for arrays in (operands, results))
    factors = ", ".join(f"{name}={length}" for name, length in sizes.items())
    return f"#sdy.op_sharding_rule<({taken})->({given}) {{{factors}}}, custom>"


_CALL = JaxPrimitive("chol_ffi")
_CALL.multiple_results = True
_CALL.def_abstract_eval(lambda *_, types, **__: types)
mlir.register_lowering(_CALL, _lower)
