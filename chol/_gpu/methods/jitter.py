"""Trying again, with a jitter on the diagonal, each member that failed. Only the device learns which did."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from chol._arguments import MOST_JITTERS
from chol._gpu.layout import View
from chol._gpu.methods import fused, triangles
from chol._gpu.plans import Builder, Slot, launch
from chol._kernels.mappings import blocked_mapping
from chol._kernels.sources import source


def factor_fused(plan: Builder, a: View, out: View, info: View, used: View, jitters: Sequence[float]) -> None:
    fused.add(plan, "jitter", a, out, info, used, _packed(jitters, used))


def retry(plan: Builder, a: View, out: View, info: View, used: View, jitters: Sequence[float]) -> None:
    """After a first try has left `info`, and the factors in `out`, which is dense and column-major."""
    count, n, packed = a.members, a.n, _packed(jitters, used)
    mapping = blocked_mapping(count, n, a.dtype, plan.card.settings)
    across = -(-n // mapping.n)
    kernels, shape = source("retry.cu", a.dtype, **mapping.constants()), (mapping.threads,)
    counter_bytes, squares = 4 * (1 + count * across), count * across * (across + 1) // 2
    start = plan.zeros(len(jitters) * counter_bytes)
    for turn in range(1, len(jitters) + 1):
        counters = Slot(start.base, start.offset + (turn - 1) * counter_bytes)
        arguments = a, a.layout(), out, count, n, counters, info, packed, turn
        plan.add(
            launch(kernels, "retry", (squares,), shape, *arguments, shared=mapping.n * mapping.line_bytes)
        )
        plan.add(
            launch(
                kernels, "conclude", *triangles.diagonals(count, n), out, count, n, info, used, packed, turn
            )
        )


def _packed(jitters: Sequence[float], used: View) -> bytes:
    """`struct Jitters` in jitters.cuh."""
    values = np.zeros(MOST_JITTERS + 2, used.dtype)
    values[1 : len(jitters) + 1] = jitters
    return np.int64(len(jitters)).tobytes() + values.tobytes()
