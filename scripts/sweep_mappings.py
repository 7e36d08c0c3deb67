"""Time every plausible thread mapping, to choose the rows of chol/_tuning/architectures.toml.

On an idle GPU: python scripts/sweep_mappings.py fused|blocked DTYPE BATCHxN...
Each line lists the best as side:PxQ=microseconds, for the slower triangle of a C-ordered batch.
"""

import copy
import dataclasses
import sys

import numpy as np
from side_by_side import shape

from chol._gpu import operations, survey
from chol._gpu.device import Gpu, gpu_at
from chol._kernels.mappings import Mapping

GROUPS = [(2, 1), (2, 2), (4, 2), (4, 4), (8, 4), (8, 8), (16, 4), (16, 8), (16, 16), (32, 8), (32, 16)]


def plausible(gpu: Gpu, family: str, n: int, dtype: np.dtype) -> list[Mapping]:
    if family == "fused":
        mappings = [Mapping(n, dtype.itemsize, p, q) for p, q in GROUPS if p <= n and 8 * p * q > n]
        mappings = [m for m in mappings if m.registers >= 40 or m.p * m.q <= 2 * n]
    else:
        mappings = [Mapping(side, dtype.itemsize, *group, True) for side in (32, 64, 128) for group in GROUPS]
        mappings = [
            m for m in mappings if m.n <= m.threads <= m.n**2 // 4 and m.n * m.line_bytes <= gpu.shared_limit
        ]
    return [m for m in mappings if m.registers <= 1.15 * min(255, 65536 // m.threads)]


def with_mapping(gpu: Gpu, family: str, dtype: np.dtype, mapping: Mapping) -> Gpu:
    """A card for planning, whose table has this one row."""
    row = {"up_to": mapping.n, "side": mapping.n, "p": mapping.p, "q": mapping.q}
    card = copy.copy(gpu)
    card.settings = dataclasses.replace(gpu.settings, blocked_cores=[], **{family: {dtype.name: [row]}})
    return card


def sweep(gpu: Gpu, family: str, dtype: np.dtype, count: int, n: int) -> None:
    form, times = survey.dense((count, n, n), dtype), {}
    with survey.positive_definite(count, n, dtype) as matrices:
        for mapping in plausible(gpu, family, n, dtype):
            card = with_mapping(gpu, family, dtype, mapping)
            plans = [operations.factor(card, form, upper, family) for upper in (False, True)]
            times[mapping] = 1e6 * max(survey.seconds_per_run(gpu, plan, matrices) for plan in plans)
    best = sorted(times, key=times.get)[:8]
    cells = [f"{m.n}:{m.p}x{m.q}={times[m]:.0f}" for m in best]
    print(dtype, f"{count}x{n}", *cells, flush=True)


if __name__ == "__main__":
    with gpu_at(0).current():
        for each in sys.argv[3:]:
            sweep(gpu_at(0), sys.argv[1], np.dtype(sys.argv[2]), *shape(each))
