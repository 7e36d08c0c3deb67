"""Time gradients and triangular solves on PyTorch tensors beside PyTorch's own, on an idle GPU.

The two take turns, and each keeps its median for a whole call. The backward alone is in device time, as the
profiler sums it. The last lines of each shape are PyTorch's own operators, without and with `install()`.
With no GPU it runs on the CPU, where no goal applies.
"""

import statistics
import sys
import time
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from typing import Any

import torch
from side_by_side import BATCHES, SINGLE, judged, medians, parser, report, shape
from torch.distributions import MultivariateNormal

import chol.torch

Call = Callable[[], Any]

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
SHAPES = (*BATCHES, SINGLE, (16, 8), (1, 100), (1, 1024))
# For the backward, the log-density and each triangular solve.
GOALS = dict.fromkeys(BATCHES, (4, 5, 0.95)) | {SINGLE: (2.5, 3, 0.95)} if DEVICE == "cuda" else {}


def machine() -> str:
    return f"PyTorch {torch.__version__}, {torch.cuda.get_device_name() if DEVICE == 'cuda' else 'CPU'}"


def seconds(call: Call, count: int, context: Callable[[], Any] = nullcontext) -> float:
    wait = torch.get_device_module(DEVICE).synchronize
    with context():
        wait()
        start = time.perf_counter()
        for _ in range(count):
            call()
        wait()
        return (time.perf_counter() - start) / count


def profiled(call: Call, count: int) -> list[Any]:
    with torch.profiler.profile() as profile:
        seconds(call, count)
    return list(profile.events())


def device_seconds(events: list[Any]) -> float:
    """Of all kernels and copies, or on the CPU of all operators. An annotation only spans others."""
    if DEVICE == "cpu":
        return sum(each.self_cpu_time_total for each in events) / 1e6
    work = [each for each in events if each.device_type.name == "CUDA" and not each.is_user_annotation]
    if not work:
        sys.exit("the profiler saw no work on the GPU. Check that this machine lets CUPTI trace it.")
    return sum(each.time_range.elapsed_us() for each in work) / 1e6


def compare(dtype: torch.dtype, batch: int, n: int) -> list[float]:
    """Print one shape's lines, and return the gains of its triangular solves."""
    name, (for_backward, for_density, for_solves) = f"{batch}x{n}", GOALS.get((batch, n), (None,) * 3)
    noise = torch.rand(batch, n, n, dtype=dtype, device=DEVICE).squeeze(0) / n
    a = ((noise + noise.mT) / 2 + 2 * torch.eye(n).to(noise)).requires_grad_()
    x, factors = noise[..., 0].clone(), [torch.linalg.cholesky(a), chol.cholesky(a)]
    factor, mean, sides = (
        factors[0].detach(),
        torch.zeros_like(x),
        {"1 column": x[..., None], "n columns": noise},
    )

    def whole(label: str, stock: Call, own: Call, goal: float | None, context: Any = nullcontext) -> float:
        with context():
            got = own()
        check(label, got, stock())
        times = medians([partial(seconds, stock), partial(seconds, own, context=context)])
        return report(f"{name} {label}", *times, goal)

    def check(label: str, got: Any, expected: Any) -> None:
        if not (error := (got - expected).abs().max() / expected.abs().max()) < 1e-3:
            print(f"{name} {label}: THE RESULTS DIFFER, by {error:.1e} of the largest entry")

    def gradient(result: Any, cotangent: Any = None) -> Any:
        return torch.autograd.grad(result, a, cotangent, retain_graph=True)[0]

    backward = [partial(gradient, each, noise) for each in factors]
    check("backward", backward[1](), backward[0]())
    on_device = [device_seconds(profiled(each, 5)) / 5 for each in backward]
    report(f"{name} backward alone, in device time", *on_device, for_backward)
    whole(
        "log-density with its gradient",
        lambda: gradient(MultivariateNormal(mean, a, validate_args=False).log_prob(x).sum()),
        lambda: gradient(chol.gaussian_log_density(a, x).sum()),
        for_density,
    )
    gains, operators = [], {}
    for label, b in sides.items():
        stock = operators[f"solve_triangular, {label}"] = partial(
            torch.linalg.solve_triangular, factor, b, upper=False
        )
        gains.append(
            whole(f"triangular solve, {label}", stock, partial(chol.solve_triangular, factor, b), for_solves)
        )
    operators |= {
        "cholesky_ex": lambda: torch.linalg.cholesky_ex(a.detach()).L,
        "cholesky_ex with its gradient": lambda: gradient(torch.linalg.cholesky_ex(a).L, noise),
        "cholesky_solve, 1 column": partial(torch.cholesky_solve, x[..., None], factor),
        "cholesky_inverse": partial(torch.cholesky_inverse, factor),
    }
    for label, call in operators.items():
        whole(f"install(): {label}", call, call, None, chol.torch.installed)
    return gains


def main() -> None:
    options = parser(__doc__)
    options.add_argument("dtype", choices=("float32", "float64"))
    options.add_argument("shapes", nargs="*", type=shape, default=SHAPES, metavar="BATCHxN")
    given = options.parse_args()
    print(f"{machine()}, {given.dtype}")
    gains = {each: compare(getattr(torch, given.dtype), *each) for each in given.shapes}
    if GOALS and GOALS.keys() <= gains.keys():
        mean = statistics.geometric_mean(gain for each in GOALS for gain in gains[each])
        print(f"triangular solves that have a goal, geometric mean: {judged(mean, 2)}")


if __name__ == "__main__":
    main()
