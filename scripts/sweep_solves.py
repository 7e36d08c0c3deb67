"""Time every way to solve and invert beside PyTorch, to choose the limits in chol/_tuning/architectures.toml.

On an idle GPU: python scripts/sweep_solves.py solve|inverse DTYPE...
Each line is JSON: the dtype, n, the batch, the right-hand sides, and microseconds for each way. "chol" and
"torch" are whole calls; the others leave out the checking of arguments and the allocation.
"""

import itertools
import json
import os
import sys
from functools import partial
from unittest.mock import patch

import numpy as np
import torch

import chol
from chol._gpu import operations, survey
from chol._gpu.device import gpu_at
from chol._gpu.layout import View
from chol._gpu.methods import fused, substitution, trsm
from chol._gpu.replay import SPECIALIZE
from chol._kernels.mappings import largest

ORDERS = (8, 32, 64, 128, 256, 512, 1024, 2048, 4096, 8192)
BATCHES = (1, 4, 16, 64, 256, 4096)
COLUMNS = (1, 4, 16, 64, 256, 1024)
MOST_ELEMENTS = 1 << 26
LONGEST_LOOP = 16


def seconds(operation: str, factors: torch.Tensor, columns: int, dtype: np.dtype) -> dict[str, float]:
    gpu, (batch, n, _) = gpu_at(0), factors.shape
    x = View(*survey.dense((batch, n, columns), dtype), "x")
    if operation == "solve":
        operands = factors, factors.new_ones(x.shape)
        whole = partial(chol.solve, *operands), partial(torch.cholesky_solve, *operands[::-1])
        ways = {"relay": substitution.relay}
        ways |= {"resident": substitution.resident} if substitution.fits_resident(gpu, x) else {}
        ways |= {"streaming": substitution.streaming} if substitution.fits_streaming(gpu, x) else {}
    else:
        operands = (factors,)
        whole = partial(chol.inverse, factors), partial(torch.cholesky_inverse, factors)
        ways = {"fused": fused.inverse} if n <= largest(dtype) else {}
        ways |= {"streaming": substitution.inverse} if substitution.fits_streaming(gpu, x) else {}
    forms = [survey.dense(tuple(operand.shape), dtype) for operand in operands]
    plan = partial(getattr(operations, operation), gpu, *forms, False)
    plans = {name: plan(way) for name, way in ways.items()}
    for name, wanted in {"loop": batch <= LONGEST_LOOP, "batched": batch > 1}.items():
        if wanted:
            with patch.object(trsm, "_loop_is_faster", lambda *_, name=name: name == "loop"):
                plans[name] = plan(getattr(trsm, operation))
    pointers = [operand.data_ptr() for operand in operands]
    times = dict(zip(("chol", "torch"), map(survey.seconds_per_call, whole), strict=True))
    return times | {name: survey.seconds_per_run(gpu, each, *pointers) for name, each in plans.items()}


if __name__ == "__main__":
    os.environ[SPECIALIZE] = "always"
    operation = sys.argv[1]
    for name, n, batch in itertools.product(sys.argv[2:], ORDERS, BATCHES):
        if batch * n * n <= MOST_ELEMENTS:
            noise = torch.rand(batch, n, n, dtype=getattr(torch, name), device="cuda") / n
            factors = noise.tril(-1) + 2 * torch.eye(n, device="cuda")
            for columns in COLUMNS if operation == "solve" else [n]:
                if batch * n * columns <= MOST_ELEMENTS:
                    times = seconds(operation, factors, columns, np.dtype(name))
                    rounded = {way: round(1e6 * each) for way, each in times.items()}
                    print(json.dumps([name, n, batch, columns, rounded]), flush=True)
