"""Time six PyTorch programs on an idle GPU, without and with `chol.torch.install()`. It needs GPyTorch.

The two take turns, and each keeps its median step. The device times are the profiler's: of the whole step,
and of all that the four operators and Cholesky's backward queue. With no GPU it runs on the CPU, where no
goal applies.
"""

import statistics
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from typing import Any

import gpytorch
import torch
from side_by_side import judged, medians, parser, report
from time_torch import DEVICE, device_seconds, machine, profiled, seconds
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
GOALS = {"exact_gp": 1.4, "gptq": 2.5}  # for the whole step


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


def in_operators(event: Any, is_inside: bool = False) -> float:
    """The profiler's notes, such as "Command Buffer Full", can claim an operator's kernels a second time."""
    is_inside = is_inside or event.name in OPERATORS
    own = event.self_device_time_total if DEVICE == "cuda" else event.self_cpu_time_total
    below = sum(in_operators(each, is_inside) for each in event.cpu_children)
    return below + (own / 1e6 if is_inside and " " not in event.name else 0)


def on_device(step: Step, context: Callable[[], Any], count: int = 3) -> tuple[float, float]:
    """Seconds of a step: in all, and in the operators."""
    with context():
        events = profiled(step, count)
    roots = [each for each in events if each.cpu_parent is None and each.device_type.name == "CPU"]
    return device_seconds(events) / count, sum(map(in_operators, roots)) / count


def compare(name: str, shrink: int, has_goals: bool) -> float:
    """Print one workload's lines, and return its gain in the operators."""
    sides = []
    for context in (nullcontext, chol.torch.installed):
        sides.append((step := seeded(WORKLOADS[name], DEVICE, shrink), context))
        seconds(step, 1, context)  # a variational GP draws its initial values in its first step
    whole = medians([partial(seconds, step, context=context) for step, context in sides], count=4)
    report(f"{name}, whole step", *whole, GOALS.get(name, 0.97) if has_goals else None)
    total, within = zip(*(on_device(*side) for side in sides), strict=True)
    report(f"{name}, device time", *total)
    results = []
    for step, context in sides:  # which have now taken the same number of steps
        with context():
            results.append(step())
    error = (results[1] - results[0]).abs().max() / results[0].abs().max()
    print(f"{name}: the last results differ by {error:.1e} of the largest entry")
    return report(f"{name}, device time in the operators", *within)


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--only", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    options.add_argument("--shrink", type=int, default=1, help="divide the sizes by this")
    options.add_argument("--numpyro", type=float, metavar="GAIN", help="the last gain of jax_workloads.py")
    given = options.parse_args()
    print(f"{machine()}, GPyTorch {gpytorch.__version__}")
    has_goals = DEVICE == "cuda" and given.shrink == 1
    gains = [compare(name, given.shrink, has_goals) for name in given.only]
    gains += [given.numpyro] if given.numpyro else []
    goal = 2.5 if has_goals and len(gains) > len(WORKLOADS) else None
    print(
        f"in the operators, geometric mean of {len(gains)}: {judged(statistics.geometric_mean(gains), goal)}"
    )
    if has_goals and not goal:
        print("The goal of 2.5x is for all six with the NumPyro GP, whose gain --numpyro takes.")


if __name__ == "__main__":
    main()
