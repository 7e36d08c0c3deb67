"""Our own factorization for any order, in one launch. It uses nothing of cuSOLVER's."""

from __future__ import annotations

from typing import NamedTuple

from chol._gpu.layout import View
from chol._gpu.methods import triangles
from chol._gpu.plans import Builder, Card, launch
from chol._kernels.mappings import blocked_mapping
from chol._kernels.sources import Source, source
from chol._tuning.architectures import covering

_PANEL = 16  # as in strip.cuh


class Kernel(NamedTuple):
    code: Source
    side: int
    threads: int
    shared: int


def factor(plan: Builder, a: View, out: View, info: View) -> None:
    count, n = a.members, a.n
    code, side, threads, shared = kernel(plan.card, a)
    across = -(-n // side)
    counters = plan.zeros(4 * (1 + count * across))
    shape = (count * across * (across + 1) // 2,), (threads,)
    with triangles.completing(plan, out, info, reported=False) as work:
        plan.add(launch(code, "blocked", *shape, a, a.layout(), work, count, n, counters, shared=shared))


def kernel(card: Card, a: View) -> Kernel:
    if a.dtype.char == "d" and card.settings.blocked_cores:
        row = covering(card.settings.blocked_cores, a.n, a.size)
        side, stages = row["side"], row["stages"]
        code = source(
            "blocked_cores.cu", a.dtype, SIDE=side, DEPTH=_PANEL, STAGES=stages, BLOCKS=row["blocks"]
        )
        panels = max(2 * stages, side // _PANEL + 1)
        return Kernel(code, side, 2 * side, panels * _PANEL * (side + 4) * a.dtype.itemsize)
    mapping = blocked_mapping(a.members, a.n, a.dtype, card.settings)
    code = source("blocked.cu", a.dtype, **mapping.constants())
    return Kernel(code, mapping.n, mapping.threads, mapping.n * mapping.line_bytes)
