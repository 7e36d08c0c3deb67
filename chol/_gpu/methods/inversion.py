"""A large inverse as two flows of squares. It uses nothing of cuBLAS's."""

from __future__ import annotations

from chol._gpu.layout import View
from chol._gpu.methods import triangles
from chol._gpu.plans import Builder, launch
from chol._kernels.mappings import flow_mapping
from chol._kernels.sources import source


def flow(plan: Builder, factors: View, x: View) -> None:
    """`x` is dense, in either order."""
    count, n = x.members, x.n
    mapping = flow_mapping(n, x.size, x.dtype, plan.card.settings)
    across = -(-n // mapping.n)
    size = count * across * mapping.n * n * x.dtype.itemsize
    v = plan.zeros(size) if n % mapping.n else plan.reserve(size)
    counters = plan.zeros(4 * (1 + count * across * across))
    kernels = source("inverse_flow.cu", x.dtype, **mapping.flow_constants())
    shape, shared = ((count * across * (across + 1) // 2,), (mapping.threads,)), mapping.flow_bytes
    arguments = factors, factors.layout(), v, count, n, counters
    plan.add(launch(kernels, "invert_factor", *shape, *arguments, shared=shared))
    plan.add(launch(kernels, "multiply_inverses", *shape, v, x, x.layout(), count, n, shared=shared))
    triangles.void_failures(plan, factors, x)
