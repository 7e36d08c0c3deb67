"""Time each way and mapping of the triangular solve, the inverse and Cholesky's backward, to choose the
limits and the tables in chol/_tuning/architectures.toml.

It needs an idle GPU. Each line is JSON: the operation, the batch, n, the right-hand sides, and microseconds
for each way. The factors are column-major, as chol and PyTorch leave them.
"""

import json
from collections.abc import Iterator
from unittest.mock import patch

import numpy as np
from side_by_side import BATCHES, SINGLE, parser, shape

from chol._gpu import operations, primitives, survey
from chol._gpu.device import Gpu, gpu_at
from chol._gpu.layout import Form, dense_strides
from chol._gpu.methods import backward, inversion, substitution, triangular, trsm
from chol._gpu.plans import LaunchPlan

SHAPES = (*BATCHES, SINGLE, (4096, 64), (8, 256), (1, 256), (1, 1024), (1, 2048))
SQUARES = ((64, 16, 8), (32, 16, 8), (32, 8, 8))  # side, p, q
LONGEST_LOOP = 8

Plans = Iterator[tuple[str, LaunchPlan]]


def factors(dtype: np.dtype, batch: int, n: int) -> Form:
    return dtype, (batch, n, n), dense_strides((batch, n, n), column_major=True), True


def each_square(gpu: Gpu, dtype: np.dtype) -> Iterator[str]:
    rows = {f"{side} {p}x{q}": {"side": side, "p": p, "q": q} for side, p, q in SQUARES}
    if dtype.kind == "f" and gpu.device.compute_capability == (9, 0):
        rows |= {
            f"cores {depth}": rows["64 16x8"] | {"tensor_cores": True, "depth": depth} for depth in (16, 32)
        }
    for name, row in rows.items():
        if row["side"] * dtype.itemsize <= 512:
            with patch.dict(gpu.settings.flow, {dtype.name: [row]}):
                yield f"flow {name}"


def solves(gpu: Gpu, dtype: np.dtype, batch: int, n: int, columns: int) -> Plans:
    def plan(way: triangular.Way | None) -> LaunchPlan:
        forms = factors(dtype, batch, n), survey.dense((batch, n, columns), dtype)
        with patch.object(triangular, "choose", (lambda *_: way) if way else triangular.choose):
            return primitives.solve_triangular(gpu, *forms, False, True, False, False, False)

    yield "auto", plan(None)
    for name, fits in {
        "resident": n <= 128,
        "relay": columns <= 1024,
        "cublas": batch <= LONGEST_LOOP,
    }.items():
        if fits:
            yield name, plan(getattr(triangular, name))
    yield from ((name, plan(triangular.flow)) for name in each_square(gpu, dtype))


def backwards(gpu: Gpu, dtype: np.dtype, batch: int, n: int) -> Plans:
    forms = factors(dtype, batch, n), survey.dense((batch, n, n), dtype)
    yield "auto", primitives.factor_backward(gpu, *forms, False, False)
    with patch.object(backward, "choose", lambda *_: backward.flow):
        for name in each_square(gpu, dtype):
            yield name, primitives.factor_backward(gpu, *forms, False, False)


def inverses(gpu: Gpu, dtype: np.dtype, batch: int, n: int) -> Plans:
    form = factors(dtype, batch, n)
    yield "auto", operations.inverse(gpu, form, False)
    yield "cublas", operations.inverse(gpu, form, False, trsm.inverse)
    if n <= 2048:
        yield "streaming", operations.inverse(gpu, form, False, substitution.inverse)
    yield from (
        (name, operations.inverse(gpu, form, False, inversion.flow)) for name in each_square(gpu, dtype)
    )


def sweep(gpu: Gpu, dtype: np.dtype, batch: int, n: int) -> None:
    rows = [("solve", k, solves(gpu, dtype, batch, n, k)) for k in sorted({1, 16, 128, n}) if k <= n]
    rows += [("inverse", n, inverses(gpu, dtype, batch, n)), ("backward", n, backwards(gpu, dtype, batch, n))]
    with survey.positive_definite(batch, n, dtype) as matrices:  # their lower triangles serve as factors
        for operation, columns, plans in rows:
            operands = [matrices] * (1 if operation == "inverse" else 2)
            times = {way: round(1e6 * survey.seconds_per_run(gpu, plan, *operands)) for way, plan in plans}
            print(json.dumps([operation, batch, n, columns, times]), flush=True)


if __name__ == "__main__":
    options = parser(__doc__)
    options.add_argument("dtype", choices=("float32", "float64", "complex64", "complex128"))
    options.add_argument("shapes", nargs="*", type=shape, default=SHAPES, metavar="BATCHxN")
    given = options.parse_args()
    with gpu_at(0).current():
        for each in given.shapes:
            sweep(gpu_at(0), np.dtype(given.dtype), *each)
