"""Our own factorization for any order, in one launch. It uses nothing of cuSOLVER's."""

from __future__ import annotations

import cupy
import numpy as np

from chol._gpu import triangles
from chol._gpu.compiler import kernel
from chol._gpu.layout import DeviceArray, layout
from chol._kernels.mappings import Mapping, blocked_mapping


def factor(a: DeviceArray, out: DeviceArray, info: DeviceArray, mapping: Mapping | None = None) -> None:
    count, n = info.size, a.shape[-1]
    mapping = mapping or blocked_mapping(count, n, a.dtype)
    across = -(-n // mapping.n)
    counters = cupy.zeros(1 + count * across, np.int32)
    launch = kernel("blocked.cu", "blocked", a.dtype, **mapping.constants())
    with triangles.completing(out, info) as work:
        grid, arguments = (count * across * (across + 1) // 2,), (a, layout(a), work, count, n, counters)
        launch(grid, (mapping.threads,), *arguments, shared=mapping.n * mapping.line_bytes)
