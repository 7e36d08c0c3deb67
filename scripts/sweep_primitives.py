"""Time each way and mapping of the triangular solve and of Cholesky's backward, to choose the limits and the
tables in chol/_tuning/architectures.toml.

On an idle GPU: python scripts/sweep_primitives.py DTYPE [BATCHxN...]
Each line is JSON: the operation, the batch, n, the right-hand sides, and microseconds for each way.
"""

import json
import os
import sys
from collections.abc import Iterator
from unittest.mock import patch

import numpy as np

from chol._gpu import primitives, survey
from chol._gpu.device import Gpu, gpu_at
from chol._gpu.methods import backward, triangular
from chol._gpu.plans import LaunchPlan
from chol._gpu.replay import SPECIALIZE

SHAPES = ("16384x32", "4096x64", "1024x128", "64x512", "8x256", "1x256", "1x1024", "1x2048", "1x4096")
SQUARES = ((64, 16, 8), (64, 16, 16), (32, 16, 8), (32, 8, 8), (32, 8, 4))  # side, p, q
LONGEST_LOOP = 8

Plans = Iterator[tuple[str, LaunchPlan]]


def each_square(table: dict[str, list[dict[str, float]]], dtype: np.dtype) -> Iterator[str]:
    for side, p, q in SQUARES:
        if side * dtype.itemsize <= 512:
            with patch.dict(table, {dtype.name: [{"elements": np.inf, "side": side, "p": p, "q": q}]}):
                yield f"flow {side} {p}x{q}"


def solves(gpu: Gpu, dtype: np.dtype, batch: int, n: int, columns: int) -> Plans:
    def plan(way: triangular.Way | None) -> LaunchPlan:
        forms = survey.dense((batch, n, n), dtype), survey.dense((batch, n, columns), dtype)
        with patch.object(triangular, "choose", (lambda *_: way) if way else triangular.choose):
            return primitives.solve_triangular(gpu, *forms, False, True, False, False, False)

    yield "auto", plan(None)
    for name, fits in {
        "resident": n <= 128,
        "relay": columns <= 256,
        "cublas": batch <= LONGEST_LOOP,
    }.items():
        if fits:
            yield name, plan(getattr(triangular, name))
    yield from ((name, plan(triangular.flow)) for name in each_square(gpu.settings.solve_flow, dtype))


def backwards(gpu: Gpu, dtype: np.dtype, batch: int, n: int) -> Plans:
    form = survey.dense((batch, n, n), dtype)
    yield "auto", primitives.factor_backward(gpu, form, form, False, False)
    with patch.object(backward, "choose", lambda *_: backward.flow):
        for name in each_square(gpu.settings.backward_flow, dtype):
            yield name, primitives.factor_backward(gpu, form, form, False, False)


def sweep(gpu: Gpu, dtype: np.dtype, batch: int, n: int) -> None:
    rows = [("solve", k, solves(gpu, dtype, batch, n, k)) for k in sorted({1, 8, 16, 32, n}) if k <= n]
    with survey.positive_definite(batch, n, dtype) as matrices:  # their lower triangles serve as factors
        for operation, columns, plans in (*rows, ("backward", n, backwards(gpu, dtype, batch, n))):
            times = {
                way: round(1e6 * survey.seconds_per_run(gpu, plan, matrices, matrices)) for way, plan in plans
            }
            print(json.dumps([operation, batch, n, columns, times]), flush=True)


if __name__ == "__main__":
    os.environ[SPECIALIZE] = "always"
    with gpu_at(0).current():
        for shape in sys.argv[2:] or SHAPES:
            sweep(gpu_at(0), np.dtype(sys.argv[1]), *map(int, shape.split("x")))
