"""Our own factorization for any order, in one launch. It uses nothing of cuSOLVER's."""

from __future__ import annotations

from chol._gpu.layout import View
from chol._gpu.methods import triangles
from chol._gpu.plans import Builder, launch
from chol._kernels.mappings import blocked_mapping
from chol._kernels.sources import source


def factor(plan: Builder, a: View, out: View, info: View) -> None:
    count, n = a.members, a.n
    mapping = blocked_mapping(count, n, a.dtype, plan.card.settings)
    across = -(-n // mapping.n)
    counters = plan.zeros(4 * (1 + count * across))
    kernel = (
        source("blocked_cores.cu" if mapping.tensor_cores else "blocked.cu", a.dtype, **mapping.constants()),
        "blocked",
    )
    shape = (count * across * (across + 1) // 2,), (mapping.threads,)
    with triangles.completing(plan, out, info, reported=False) as work:
        arguments = (a, a.layout(), work, count, n, counters)
        plan.add(launch(*kernel, *shape, *arguments, shared=mapping.n * mapping.line_bytes))
