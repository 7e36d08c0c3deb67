"""Time every way to solve and invert beside PyTorch, to choose the limits in chol/_gpu/crossovers.py.

On an idle GPU: python scripts/sweep_solves.py solve|inverse DTYPE...
Each line is JSON: the dtype, n, the batch, the right-hand sides, and microseconds for each way. "chol" and
"torch" are whole calls; the others leave out the checking of arguments.
"""

import itertools
import json
import sys
from collections.abc import Callable
from functools import partial
from unittest.mock import patch

import cupy
import numpy as np
import torch

import chol
from chol._gpu import fused, substitution, survey, trsm
from chol._gpu.layout import column_major
from chol._kernels.mappings import largest

ORDERS = (8, 32, 64, 128, 256, 512, 1024, 2048, 4096, 8192)
BATCHES = (1, 4, 16, 64, 256, 4096)
COLUMNS = (1, 4, 16, 64, 256, 1024)
MOST_ELEMENTS = 1 << 26
LONGEST_LOOP = 16

Calls = dict[str, Callable[[], object]]


def solves(factors: cupy.ndarray, columns: int) -> Calls:
    n, dtype = factors.shape[-1], factors.dtype
    b = cupy.ones((len(factors), n, columns), dtype)
    ways = {"trsm": trsm.solve, "relay": substitution.relay}
    if substitution.fits_resident(n, dtype):
        ways["resident"] = substitution.resident
    if substitution.fits_streaming(n, columns, dtype):
        ways["streaming"] = substitution.streaming
    x = column_major(b.shape, dtype)
    return {
        "chol": partial(chol.solve, factors, b),
        "torch": partial(torch.cholesky_solve, torch.from_dlpack(b), torch.from_dlpack(factors)),
    } | {name: partial(way, factors, b, x, conjugate=False) for name, way in ways.items()}


def inverses(factors: cupy.ndarray, columns: int) -> Calls:
    n, dtype = factors.shape[-1], factors.dtype
    ways = {"trsm": trsm.inverse}
    if n <= largest(dtype):
        ways["fused"] = fused.inverse
    if substitution.fits_streaming(n, columns, dtype):
        ways["streaming"] = substitution.inverse
    x = column_major(factors.shape, dtype)
    return {
        "chol": partial(chol.inverse, factors),
        "torch": partial(torch.cholesky_inverse, torch.from_dlpack(factors)),
    } | {name: partial(way, factors, x) for name, way in ways.items()}


def microseconds(calls: Calls, batch: int) -> dict[str, float]:
    through_cublas = calls.pop("trsm")
    seconds = {name: survey.seconds_per_call(call) for name, call in calls.items()}
    for name, wanted in {"loop": batch <= LONGEST_LOOP, "batched": batch > 1}.items():
        if wanted:
            with patch.object(trsm, "_loop_is_faster", lambda *_, name=name: name == "loop"):
                seconds[name] = survey.seconds_per_call(through_cublas)
    return {name: round(1e6 * each) for name, each in seconds.items()}


if __name__ == "__main__":
    ways = {"solve": solves, "inverse": inverses}[sys.argv[1]]
    for dtype, n, batch in itertools.product(sys.argv[2:], ORDERS, BATCHES):
        if batch * n * n <= MOST_ELEMENTS:
            factors = cupy.tril(survey.positive_definite(batch, n, np.dtype(dtype)))
            for columns in COLUMNS if ways is solves else [n]:
                if batch * n * columns <= MOST_ELEMENTS:
                    times = microseconds(ways(factors, columns), batch)
                    print(json.dumps([dtype, n, batch, columns, times]), flush=True)
