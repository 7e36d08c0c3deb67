"""The second half of a large inverse: `W^H W`, where `W` is the inverse of the factor.

Mirroring half of the solution of `A X = I` would have a larger residual.
"""

from __future__ import annotations

from chol._gpu.layout import View
from chol._gpu.methods import triangles
from chol._gpu.plans import Builder, launch
from chol._kernels.sources import source

_SIDE = 64


def complete_inverse(plan: Builder, factors: View, w: View, x: View) -> None:
    """`w` and `x` are dense and column-major. Only the lower triangle of `w` is read."""
    across = -(-x.n // _SIDE)
    grid = (across, across, min(x.members, triangles.MOST_BLOCKS))
    plan.add(launch(source("gram.cu", x.dtype), "gram", grid, (256,), w, x, x.members, x.n))
    triangles.void_failures(plan, factors, x)
