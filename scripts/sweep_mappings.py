"""Time every plausible thread mapping, to choose the rows of mappings.toml.

On an idle GPU: python scripts/sweep_mappings.py fused|blocked DTYPE BATCHxN...
Each line lists the best as side:PxQ=microseconds, for the slower triangle of a C-ordered batch.
"""

import sys
from functools import partial

import cupy
import numpy as np

from chol._gpu import blocked
from chol._gpu.compiler import kernel, shared_limit
from chol._gpu.layout import column_major, layout
from chol._kernels.mappings import Mapping

GROUPS = [(2, 1), (2, 2), (4, 2), (4, 4), (8, 4), (8, 8), (16, 4), (16, 8), (16, 16), (32, 8), (32, 16)]
REPEATS = 5


def plausible(family: str, n: int, dtype: np.dtype) -> list[Mapping]:
    if family == "fused":
        mappings = [Mapping(n, dtype.itemsize, p, q) for p, q in GROUPS if p <= n and 8 * p * q > n]
        mappings = [m for m in mappings if m.registers >= 40 or m.p * m.q <= 2 * n]
    else:
        mappings = [Mapping(side, dtype.itemsize, *group, True) for side in (32, 64, 128) for group in GROUPS]
        mappings = [
            m for m in mappings if m.n <= m.threads <= m.n**2 // 4 and m.n * m.line_bytes <= shared_limit()
        ]
    return [m for m in mappings if m.registers <= 1.15 * min(255, 65536 // m.threads)]


def fused(a: cupy.ndarray, out: cupy.ndarray, info: cupy.ndarray, mapping: Mapping) -> None:
    launch = kernel("factor.cu", "factor", a.dtype, **mapping.constants())
    launch(
        (-(-len(a) // mapping.matrices),), (mapping.threads,), a, layout(a), out, layout(out), len(a), info
    )


def microseconds(factor: partial, inputs: list[cupy.ndarray]) -> float:
    out, info = column_major(inputs[0].shape, inputs[0].dtype), cupy.ones(len(inputs[0]), np.int32)
    times = []
    for views in (inputs, [a.swapaxes(1, 2) for a in inputs]):
        marks = []
        for a in views * REPEATS:
            factor(a, out, info)
            marks.append(cupy.cuda.get_current_stream().record())
        assert not info.any()
        times.append(1e3 * cupy.cuda.get_elapsed_time(marks[1], marks[-1]) / (len(marks) - 2))
    return max(times)


def sweep(family: str, dtype: np.dtype, count: int, n: int) -> None:
    matrix = cupy.asarray(np.random.default_rng(0).random((n, n)) / n + 2 * np.eye(n), dtype)
    inputs = [cupy.tile(matrix, (count, 1, 1)) for _ in range(2)]
    factor = fused if family == "fused" else blocked.factor
    times = {m: microseconds(partial(factor, mapping=m), inputs) for m in plausible(family, n, dtype)}
    best = sorted(times, key=times.get)[:8]
    print(dtype, f"{count}x{n}", *(f"{m.n}:{m.p}x{m.q}={times[m]:.0f}" for m in best), flush=True)


if __name__ == "__main__":
    for shape in sys.argv[3:]:
        sweep(sys.argv[1], np.dtype(sys.argv[2]), *map(int, shape.split("x")))
