"""Time whole calls on PyTorch tensors beside PyTorch's own, on an idle GPU.

time_calls.py DTYPE BATCHxN...    microseconds for chol and PyTorch: factor, solve one column, invert
time_calls.py DTYPE growing       seconds to factor and solve one matrix of each order from 1 to 300
"""

import os
import sys
import time
from functools import partial

import torch

import chol


def compare(dtype: torch.dtype, batch: int, n: int) -> None:
    from chol._gpu.survey import seconds_per_call

    noise = torch.rand(batch, n, n, dtype=dtype, device="cuda").squeeze(0) / n
    a = (noise + noise.mT) / 2 + 2 * torch.eye(n, dtype=dtype, device="cuda")
    factor, b = torch.linalg.cholesky(a), a[..., :1].clone()
    pairs = [
        (partial(chol.cholesky_ex, a), partial(torch.linalg.cholesky_ex, a)),
        (partial(chol.solve, factor, b), partial(torch.cholesky_solve, b, factor)),
        (partial(chol.inverse, factor), partial(torch.cholesky_inverse, factor)),
    ]
    times = [[1e6 * seconds_per_call(call) for call in pair] for pair in pairs]
    print(f"{batch}x{n}", *(f"| {own:.1f} {other:.1f} {other / own:.2f}x" for own, other in times))


def growing(dtype: torch.dtype) -> None:
    matrices = [torch.eye(n, dtype=dtype, device="cuda") + 1 for n in range(1, 301)]
    systems = [(a, a[:, :1].clone()) for a in matrices]
    torch.cuda.synchronize()
    start = time.perf_counter()
    for a, b in systems:
        chol.solve(chol.cholesky(a), b)
    torch.cuda.synchronize()
    print(f"{time.perf_counter() - start:.2f} s")


if __name__ == "__main__":
    if sys.argv[2:] == ["growing"]:
        growing(getattr(torch, sys.argv[1]))
    else:
        os.environ.setdefault("CHOL_SPECIALIZE", "always")
        for shape in sys.argv[2:]:
            compare(getattr(torch, sys.argv[1]), *map(int, shape.split("x")))
