"""The second half of a large inverse: `W^H W`, where `W` is the inverse of the factor.

Mirroring half of the solution of `A X = I` would have a larger residual.
"""

from __future__ import annotations

import math

from chol._gpu import triangles
from chol._gpu.compiler import kernel
from chol._gpu.layout import DeviceArray

_SIDE = 64


def complete_inverse(factors: DeviceArray, w: DeviceArray, x: DeviceArray) -> None:
    """`w` and `x` are dense and column-major. Only the lower triangle of `w` is read."""
    count, n = math.prod(x.shape[:-2]), x.shape[-1]
    across = -(-n // _SIDE)
    grid = (across, across, min(count, triangles.MOST_BLOCKS))
    kernel("gram.cu", "gram", x.dtype)(grid, (256,), w, x, count, n)
    triangles.void_failures(factors, x)
