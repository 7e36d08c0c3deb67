"""Time gradients and triangular solves on PyTorch tensors beside PyTorch's own, on an idle GPU.

time_torch.py DTYPE [BATCHxN...]

Each cell has the microseconds for PyTorch and for chol, and their ratio. The backward is in device time, as
the profiler sums it, and the others are whole calls.
"""

import os
import sys
from collections.abc import Callable
from functools import partial

import torch
from torch.distributions import MultivariateNormal

import chol
from chol._gpu.survey import seconds_per_call

SHAPES = ("16384x32", "1024x128", "64x512", "1x4096")


def device_seconds(call: Callable[[], object], count: int = 5) -> float:
    call()
    torch.cuda.synchronize()
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        for _ in range(count):
            call()
        torch.cuda.synchronize()
    return sum(each.device_time for each in profile.events() if each.device_type.name == "CUDA") / count / 1e6


def compare(dtype: torch.dtype, batch: int, n: int) -> list[list[float]]:
    noise = torch.rand(batch, n, n, dtype=dtype, device="cuda").squeeze(0) / n
    a = ((noise + noise.mT) / 2 + 2 * torch.eye(n, dtype=dtype, device="cuda")).requires_grad_()
    x, factors = noise[..., 0].clone(), [torch.linalg.cholesky(a), chol.cholesky(a)]
    backward = [partial(torch.autograd.grad, each, a, noise, retain_graph=True) for each in factors]
    mean = torch.zeros_like(x)
    densities = [
        lambda: torch.autograd.grad(MultivariateNormal(mean, a, validate_args=False).log_prob(x).sum(), a),
        lambda: torch.autograd.grad(chol.gaussian_log_density(a, x).sum(), a),
    ]
    solvers = partial(torch.linalg.solve_triangular, upper=False), chol.solve_triangular
    solves = [[partial(solver, factors[0].detach(), b) for solver in solvers] for b in (x[..., None], noise)]
    whole = [list(map(seconds_per_call, pair)) for pair in (densities, *solves)]
    return [list(map(device_seconds, backward)), *whole]


if __name__ == "__main__":
    os.environ.setdefault("CHOL_SPECIALIZE", "always")
    print("batch x n | backward | log-density with its gradient | triangular solve, 1 column | n columns")
    for shape in sys.argv[2:] or SHAPES:
        times = compare(getattr(torch, sys.argv[1]), *map(int, shape.split("x")))
        print(shape, *(f"| {1e6 * other:.0f}, {1e6 * own:.0f}: {other / own:.2f}x" for other, own in times))
