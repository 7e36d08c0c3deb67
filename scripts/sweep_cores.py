"""Time the factorizations on tensor cores, to choose their rows of chol/_tuning/architectures.toml.

It needs an idle GPU. Each line gives microseconds for `looped` or `batched`, for `blocked` without tensor
cores, and for each row that could be chosen: of `split` in float32, and of `blocked_cores` in float64.
"""

import copy
import dataclasses
from collections.abc import Iterator
from typing import Any

import numpy as np
from side_by_side import parser, shape

from chol._gpu import operations, survey
from chol._gpu.device import Gpu, gpu_at

STREAMS = [(64, 3, 1), (32, 6, 1), (32, 3, 2), (16, 4, 2)]  # depth, stages, blocks
SQUARES = [(32, 3, 8), (64, 2, 4), (64, 3, 2), (64, 3, 3), (64, 4, 3), (64, 5, 2), (128, 5, 1)]  # side, ...


def choices(gpu: Gpu, dtype: np.dtype, count: int) -> Iterator[tuple[str, str, dict[str, Any]]]:
    """The name, the method and the settings of each."""
    rival = "looped" if count == 1 else "batched"
    yield rival, rival, {}
    yield "blocked", "blocked", {"blocked_cores": []}
    is_hopper = gpu.device.compute_capability == (9, 0)
    for depth, stages, blocks in STREAMS if dtype.char == "f" else ():
        row = {"wgmma": is_hopper, "depth": depth, "stages": stages, "blocks": blocks}
        yield f"{depth}x{stages}x{blocks}", "split", {"split": [row]}
    for side, stages, blocks in SQUARES if dtype.char == "d" and is_hopper else ():
        row = {"side": side, "stages": stages, "blocks": blocks}
        yield f"{side}x{stages}x{blocks}", "blocked", {"blocked_cores": [row]}


def sweep(gpu: Gpu, dtype: np.dtype, count: int, n: int) -> None:
    form, cells = survey.dense((count, n, n), dtype), []
    with survey.positive_definite(count, n, dtype) as matrices:
        for name, method, settings in choices(gpu, dtype, count):
            card = copy.copy(gpu)
            card.settings = dataclasses.replace(gpu.settings, **settings)
            seconds = survey.seconds_per_run(gpu, operations.factor(card, form, False, method), matrices)
            cells.append(f"{name}={1e6 * seconds:.0f}")
    print(f"{count}x{n}", *cells, flush=True)


if __name__ == "__main__":
    options = parser(__doc__)
    options.add_argument("dtype", choices=("float32", "float64"))
    options.add_argument("shapes", nargs="+", type=shape, metavar="BATCHxN")
    given = options.parse_args()
    with gpu_at(0).current():
        for each in given.shapes:
            sweep(gpu_at(0), np.dtype(given.dtype), *each)
