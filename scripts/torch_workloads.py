"""Time six PyTorch programs on an idle GPU, without and with `chol.torch.install()`. It needs GPyTorch.

torch_workloads.py [NAME...]

The two take turns, and each keeps its median step. The device times are the profiler's: all that the four
operators and Cholesky's backward queue.
"""

import os
import statistics
import sys
import time
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import gpytorch
import torch
from torch.distributions import MultivariateNormal

import chol.torch

Step = Callable[[], torch.Tensor]

OPERATORS = (
    "aten::linalg_cholesky_ex",
    "aten::linalg_solve_triangular",
    "aten::cholesky_solve",
    "aten::cholesky_inverse",
    "LinalgCholeskyExBackward0",
    "CholFactorBackward",
)


class Prior:
    """A constant mean and a scaled RBF kernel."""

    def add_prior(self, batch: tuple[int, ...] = ()) -> None:
        shape = torch.Size(batch)
        self.mean = gpytorch.means.ConstantMean(batch_shape=shape)
        self.kernel = gpytorch.kernels.ScaleKernel(
            gpytorch.kernels.RBFKernel(batch_shape=shape), batch_shape=shape
        )

    def forward(self, x: torch.Tensor) -> Any:
        return gpytorch.distributions.MultivariateNormal(self.mean(x), self.kernel(x))


class Exact(Prior, gpytorch.models.ExactGP):
    pass


class Variational(Prior, gpytorch.models.ApproximateGP):
    def __init__(self, inducing: torch.Tensor) -> None:
        posterior = gpytorch.variational.CholeskyVariationalDistribution(len(inducing))
        super().__init__(gpytorch.variational.VariationalStrategy(self, inducing, posterior))


def adam(module: torch.nn.Module, loss_of: Step) -> Step:
    optimizer = torch.optim.Adam(module.parameters(), lr=0.01)

    def step() -> torch.Tensor:
        optimizer.zero_grad()
        with gpytorch.settings.max_cholesky_size(1 << 20):
            (loss := loss_of()).backward()
        optimizer.step()
        return loss.detach()

    return step


def observations(device: str, *shape: int, dtype: Any = torch.float32) -> tuple[torch.Tensor, torch.Tensor]:
    x = torch.randn(shape, dtype=dtype, device=device)
    return x, x.sum(-1).sin() + 0.1 * torch.randn_like(x[..., 0])


def exact(device: str, batch: tuple[int, ...], n: int, dtype: Any) -> Step:
    x, y = observations(device, *batch, n, 4, dtype=dtype)
    model = Exact(x, y, gpytorch.likelihoods.GaussianLikelihood(batch_shape=torch.Size(batch)))
    model.add_prior(batch)
    evidence = gpytorch.mlls.ExactMarginalLogLikelihood(model.likelihood, model).to(x)
    return adam(evidence, lambda: -evidence(model(x), y).mean())


def exact_gp(device: str, shrink: int = 1) -> Step:
    """n = 4096, in float64."""
    return exact(device, (), 4096 // shrink, torch.float64)


def batch_of_gps(device: str, shrink: int = 1) -> Step:
    """1024 of n = 128."""
    return exact(device, (1024 // shrink,), 128, torch.float32)


def variational_gp(device: str, shrink: int = 1) -> Step:
    """1024 inducing points, and a minibatch of 4096."""
    x, y = observations(device, 4096 // shrink, 8)
    model = Variational(x[: 1024 // shrink].clone())
    model.add_prior()
    bound = gpytorch.mlls.VariationalELBO(gpytorch.likelihoods.GaussianLikelihood(), model, len(y)).to(x)
    return adam(bound, lambda: -bound(model(x), y))


def covariance_layer(device: str, shrink: int = 1) -> Step:
    """A linear layer predicts 16384 Gaussians of n = 16."""
    n, x = 16, torch.randn(16384 // shrink, 64, device=device)
    y, layer, identity = x[:, :n].sin(), torch.nn.Linear(64, n + n * n).to(x), torch.eye(n).to(x)

    def loss() -> torch.Tensor:
        mean, w = layer(x).split([n, n * n], -1)
        w = w.unflatten(-1, (n, n))
        return -MultivariateNormal(mean, w.mT @ w / n + identity).log_prob(y).mean()

    return adam(layer, loss)


def kalman_filters(device: str, shrink: int = 1) -> Step:
    """65536 filters of 12 states and 6 measurements predict, update and give their log-likelihood."""
    count, identity = 65536 // shrink, torch.eye(12, device=device)
    dynamics, sensor = 0.9 * identity + 0.02 * torch.randn_like(identity), torch.randn_like(identity[:6])
    measured = torch.randn(count, 6, 1, device=device)
    mean, covariance = measured.new_zeros(count, 12, 1), identity.repeat(count, 1, 1)

    def step() -> torch.Tensor:
        nonlocal mean, covariance
        mean, covariance = dynamics @ mean, dynamics @ covariance @ dynamics.T + 0.1 * identity
        innovation, seen = measured - sensor @ mean, sensor @ covariance
        factor = torch.linalg.cholesky(seen @ sensor.T + identity[:6, :6])
        gain = torch.cholesky_solve(seen, factor).mT
        mean, covariance = mean + gain @ innovation, covariance - gain @ seen
        covariance = (covariance + covariance.mT) / 2
        whitened = torch.linalg.solve_triangular(factor, innovation, upper=False)
        return -(whitened.square().sum((-2, -1)) / 2 + factor.diagonal(0, -2, -1).log().sum(-1)).mean()

    return step


def gptq(device: str, shrink: int = 1) -> Step:
    """Factor, invert and factor a Hessian of n = 4096."""
    n = 4096 // shrink
    x = torch.randn(2 * n, n, device=device)
    hessian = x.T @ x / n + 0.01 * torch.eye(n, device=device)
    return lambda: torch.linalg.cholesky(torch.cholesky_inverse(torch.linalg.cholesky(hessian)), upper=True)


WORKLOADS = {
    each.__name__: each
    for each in (exact_gp, batch_of_gps, variational_gp, covariance_layer, kalman_filters, gptq)
}


def seeded(make: Callable[..., Step], device: str, shrink: int = 1) -> Step:
    torch.manual_seed(0)
    return make(device, shrink)


def seconds(step: Step, count: int) -> float:
    torch.cuda.synchronize()
    start = time.perf_counter()
    for _ in range(count):
        step()
    torch.cuda.synchronize()
    return (time.perf_counter() - start) / count


def seconds_in_operators(step: Step, count: int = 3) -> float:
    def within(event: Any) -> float:
        return event.device_time_total if event.name in OPERATORS else sum(map(within, event.cpu_children))

    with torch.profiler.profile() as profile:
        seconds(step, count)
    roots = [each for each in profile.events() if each.cpu_parent is None and each.device_type.name == "CPU"]
    return sum(map(within, roots)) / count / 1e6


def compare(steps: list[Step], rounds: int = 9) -> tuple[list[float], list[float]]:
    """Seconds for a whole step and in the operators, each for stock PyTorch and for chol."""
    sides = list(zip((nullcontext, chol.torch.installed), steps, strict=True))
    times: list[list[float]] = [[], []]
    for _ in range(1 + rounds):  # the first compiles and allocates
        for (context, step), taken in zip(sides, times, strict=True):
            with context():
                taken.append(seconds(step, 4))
    on_device = []
    for context, step in sides:
        with context():
            on_device.append(seconds_in_operators(step))
    return [statistics.median(each[1:]) for each in times], on_device


def main(names: list[str]) -> None:
    print(f"PyTorch {torch.__version__}, GPyTorch {gpytorch.__version__}, {torch.cuda.get_device_name()}")
    print("workload | step, ms: stock | chol | gain | in the operators, ms: stock | chol | gain")
    gains = []
    for name in names or WORKLOADS:
        pairs = compare([seeded(WORKLOADS[name], "cuda") for _ in range(2)])
        gains.append(pairs[1][0] / pairs[1][1])
        print(name, *(f"| {1e3 * stock:.2f} | {1e3 * own:.2f} | {stock / own:.2f}x" for stock, own in pairs))
    print(f"in the operators, geometric mean: {statistics.geometric_mean(gains):.2f}x")


if __name__ == "__main__":
    os.environ.setdefault("CHOL_SPECIALIZE", "always")
    main(sys.argv[1:])
