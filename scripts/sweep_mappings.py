"""Time every plausible thread mapping of the fused factorization, to choose the rows of mappings.toml.

Usage, on an idle GPU: python scripts/sweep_mappings.py DTYPE N...
"""

import sys
from concurrent.futures import ThreadPoolExecutor

import cupy
import numpy as np

from chol._gpu.compiler import kernel
from chol._gpu.layout import column_major, layout
from chol._kernels.mappings import Mapping

GROUPS = [(1, 1), (2, 1), (2, 2), (4, 1), (4, 2), (4, 4), (8, 1), (8, 2), (8, 4), (8, 8), (16, 2), (16, 4)]
GROUPS += [(16, 8), (16, 16), (32, 8), (32, 16)]
INPUT_BYTES = 64 << 20
REPEATS = 10


def compiled(mapping: Mapping, dtype: np.dtype) -> cupy.RawKernel | None:
    launch = kernel("factor.cu", "factor", dtype, **mapping.constants())
    try:
        launch.compile()
    except cupy.cuda.compiler.CompileException:  # it needs too much shared memory
        return None
    return launch


def plausible(n: int, dtype: np.dtype) -> list[Mapping]:
    stagings = (True, False) if n * n * dtype.itemsize < 44_000 else (False,)
    mappings = [Mapping(n, dtype.itemsize, p, q, staged) for p, q in GROUPS for staged in stagings]
    fitting = [m for m in mappings if m.registers <= 1.15 * min(255, 65536 // m.threads)]
    return [m for m in fitting if m.p <= n and (m.registers >= 44 or (n <= 8 and m.p * m.q <= n))]


def microseconds(mapping: Mapping, launch: cupy.RawKernel, dtype: np.dtype) -> float:
    """The slower of the two triangles of a C-ordered batch."""
    n = mapping.n
    count = INPUT_BYTES // (n * n * dtype.itemsize)
    matrix = (np.random.default_rng(0).random((n, n)) / n + 2 * np.eye(n)).astype(dtype)
    inputs = [cupy.tile(cupy.asarray(matrix), (count, 1, 1)) for _ in range(2)]
    out, info = column_major((count, n, n), dtype), cupy.ones(count, np.int32)
    times = []
    for views in (inputs, [a.swapaxes(1, 2) for a in inputs]):
        marks = []
        for a in views * REPEATS:
            arguments = (a, layout(a), out, layout(out), count, info)
            launch((-(-count // mapping.matrices),), (mapping.threads,), arguments)
            marks.append(cupy.cuda.get_current_stream().record())
        assert not info.any()
        times.append(1e3 * cupy.cuda.get_elapsed_time(marks[1], marks[-1]) / (len(marks) - 2))
    return max(times)


def main(dtype: np.dtype, orders: list[int]) -> None:
    mappings = [mapping for n in orders for mapping in plausible(n, dtype)]
    with ThreadPoolExecutor(16) as threads:
        launches = dict(zip(mappings, threads.map(lambda m: compiled(m, dtype), mappings), strict=True))
    for n in orders:
        times = {m: microseconds(m, k, dtype) for m, k in launches.items() if k and m.n == n}
        ranked = sorted(times, key=times.get)[:8]
        print(dtype, n, *(f"{m.p}x{m.q}{'s' * m.staged}:{times[m]:.0f}" for m in ranked), flush=True)


if __name__ == "__main__":
    main(np.dtype(sys.argv[1]), [int(n) for n in sys.argv[2:]])
