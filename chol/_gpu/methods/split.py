"""Our factorization with its updates on tensor cores, for float32. Other types get `blocked`.

The sizes here are those of split.cu.
"""

from __future__ import annotations

from chol._gpu.layout import View
from chol._gpu.methods import blocked
from chol._gpu.plans import Builder, Card, launch
from chol._kernels.sources import Source, source
from chol._tuning.architectures import covering

_SIDE, _PANEL, _THREADS = 128, 16, 256
_CORE_ENTRIES, _CORE_BYTES = 64, 256
_DIAGONAL_BYTES = 37_376


def factor(plan: Builder, a: View, out: View, info: View) -> None:
    if a.dtype.char != "f":
        blocked.factor(plan, a, out, info)
        return
    count, n = a.members, a.n
    across = -(-n // _SIDE)
    # Each row of squares is kept as far as its diagonal square, and of the last only the strips that it has.
    last_height = -(-n // _PANEL) * _PANEL - (across - 1) * _SIDE
    stride = (across - 1) * _SIDE * ((across - 2) * _SIDE // 2 + last_height) // _CORE_ENTRIES
    cores = plan.reserve(count * stride * _CORE_BYTES)
    diagonals = plan.reserve(count * (across - 1) * _DIAGONAL_BYTES)
    scales, counters = plan.reserve(4 * count * across * _SIDE), plan.reserve(4 * (1 + count * across))
    code, shared = kernel(plan.card, a)
    plan.add(launch(code, "prepare_split", (count * across,), (_SIDE,), a, a.layout(), n, scales, counters))
    arguments = (a, a.layout(), out, out.layout(), count, n, scales, counters, diagonals, cores, stride)
    blocks = count * across * (across + 1) // 2
    plan.add(launch(code, "split", (blocks,), (_THREADS,), *arguments, shared=shared))
    plan.add(launch(code, "conclude_split", (count * across,), (_THREADS,), out, out.layout(), n, info))


def kernel(card: Card, a: View) -> tuple[Source, int]:
    """The source that suits the card, and its dynamic shared memory."""
    row = covering(card.settings.split, a.n, a.size)
    stage = 2 * _SIDE * row["depth"] // _CORE_ENTRIES * _CORE_BYTES
    stages = min(row["stages"], card.shared_limit // stage)
    code = source("split.cu", a.dtype, SIDE=_SIDE, DEPTH=row["depth"], STAGES=stages, BLOCKS=row["blocks"])
    return code._replace(own_instructions=row["wgmma"]), max(stages * stage, _DIAGONAL_BYTES)
