"""Time the ways in which `split` can stream its slabs, to choose its rows of chol/_tuning/architectures.toml.

On an idle GPU: python scripts/sweep_split.py BATCHxN...
Each line gives microseconds for what `auto` takes, and then for instruction:depth x stages x blocks.
"""

import copy
import dataclasses
import math
import sys

import numpy as np

from chol._gpu import dispatch, operations, survey
from chol._gpu.device import Gpu, gpu_at

STREAMS = [(64, 3, 1), (64, 2, 1), (32, 6, 1), (32, 3, 1), (32, 3, 2), (16, 4, 2)]
DTYPE = np.dtype("float32")


def cards(gpu: Gpu) -> dict[str, Gpu]:
    """For planning, each with one row in its table."""
    found = {}
    for wgmma in (True, False) if gpu.device.compute_capability == (9, 0) else (False,):
        for depth, stages, blocks in STREAMS:
            row = {"up_to": math.inf, "wgmma": wgmma, "depth": depth, "stages": stages, "blocks": blocks}
            card = found[f"{'wgmma' if wgmma else 'mma'}:{depth}x{stages}x{blocks}"] = copy.copy(gpu)
            card.settings = dataclasses.replace(gpu.settings, split=[row])
    return found


def sweep(gpu: Gpu, count: int, n: int) -> None:
    form, rival = survey.dense((count, n, n), DTYPE), dispatch.choose(gpu, count, n, DTYPE).method
    plans = {name: operations.factor(card, form, False, "split") for name, card in cards(gpu).items()}
    with survey.positive_definite(count, n, DTYPE) as matrices:
        today = 1e6 * survey.seconds_per_run(gpu, operations.factor(gpu, form, False, rival), matrices)
        times = {name: 1e6 * survey.seconds_per_run(gpu, plan, matrices) for name, plan in plans.items()}
    cells = [f"{name}={times[name]:.0f}" for name in sorted(times, key=times.get)]
    print(f"{count}x{n}", f"{rival}={today:.0f}", *cells, flush=True)


if __name__ == "__main__":
    with gpu_at(0).current():
        for shape in sys.argv[1:]:
            sweep(gpu_at(0), *map(int, shape.split("x")))
