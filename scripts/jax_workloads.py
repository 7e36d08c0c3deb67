"""Time a vectorized NumPyro GP on an idle GPU, without and with `chol.jax.install()`.

A step is one of Adam, jitted, on the marginal likelihoods of 1024 GPs of n = 128 in float32. The device times
are the profiler's: of the whole step, and of what XLA attributes to Cholesky, triangular solves and their
derivatives. With no GPU it runs on the CPU, where no goal applies.
"""

import re
import sys
import tempfile
from collections import Counter
from functools import partial
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
from numpyro import distributions, infer
from side_by_side import medians, parser, report, shape
from time_jax import machine, seconds

import chol.jax

OPERATORS = re.compile(r"cholesky|solve_triangular|triangular_solve")
INSTRUCTION = re.compile(r'([\w.-]+) = .*op_name="([^"]*)"')
SHAPE = (1024, 128)


def model(x: Any, y: Any) -> None:
    """A constant mean, a scaled RBF kernel and Gaussian noise, for each series."""
    batch, n = y.shape
    mean = numpyro.param("mean", jnp.zeros((batch, 1)))
    scale, length, noise = (
        numpyro.param(name, jnp.full((batch, 1, 1), 0.7), constraint=distributions.constraints.positive)
        for name in ("scale", "length", "noise")
    )
    squares = jnp.square(x[:, :, None] - x[:, None]).sum(-1)
    covariance = scale * jnp.exp(-squares / (2 * length**2)) + noise * jnp.eye(n)
    with numpyro.plate("series", batch):
        numpyro.sample("y", distributions.MultivariateNormal(mean, covariance), obs=y)


def steps(batch: int, n: int) -> list[tuple[partial[Any], partial[Any]]]:
    """For stock JAX and for chol: the step, and the same with no CUDA graph, to tell its kernels apart."""
    rng = np.random.default_rng(0)
    x = rng.standard_normal((batch, n, 4), np.float32)
    data = jax.device_put((x, np.sin(x.sum(-1)) + 0.1 * rng.standard_normal((batch, n), np.float32)))
    svi = infer.SVI(model, lambda x, y: None, numpyro.optim.Adam(0.01), infer.Trace_ELBO())
    state = jax.jit(svi.init)(jax.random.key(0), *data)

    def both() -> Any:
        lowered = jax.jit(svi.update).lower(state, *data)
        options = (None, {"xla_gpu_enable_command_buffer": ""})
        return tuple(partial(lowered.compile(each), state, *data) for each in options)

    stock = both()
    with chol.jax.installed():
        return [stock, both()]


def on_device(step: partial[Any], count: int = 3) -> Counter[str]:
    """Seconds of a step, for each operation of the program that XLA attributes any to."""
    seconds(step, 1)
    with tempfile.TemporaryDirectory() as folder:
        with jax.profiler.trace(folder):
            seconds(step, count)
        profile = jax.profiler.ProfileData.from_file(str(next(Path(folder).rglob("*.xplane.pb"))))
    is_gpu = jax.default_backend() == "gpu"
    planes = [each for each in profile.planes if each.name.startswith("/device:") == is_gpu]
    # A GPU's other lines repeat what its streams ran.
    lines = [line for plane in planes for line in plane.lines if "Stream" in line.name or not is_gpu]
    operations, times = dict(INSTRUCTION.findall(step.func.as_text())), Counter[str]()
    for event in (each for line in lines for each in line.events):
        stats = dict(event.stats)
        if is_gpu or "hlo_op" in stats:
            operation = operations.get(stats.get("hlo_op")) or stats.get("name") or event.name
            times[operation] += event.duration_ns / 1e9 / count
    return times


def main() -> None:
    options = parser(__doc__)
    options.add_argument("shape", nargs="?", type=shape, default=SHAPE, metavar="BATCHxN")
    given = options.parse_args()
    print(f"{machine()}, NumPyro {numpyro.__version__}")
    timed, profiled = zip(*steps(*given.shape), strict=True)
    print("the losses: stock {:.7g}, chol {:.7g}".format(*(step()[1] for step in timed)))
    goal = 0.97 if jax.default_backend() == "gpu" and given.shape == SHAPE else None
    report("numpyro_gps, whole step", *medians([partial(seconds, step) for step in timed]), goal)
    sides = list(map(on_device, profiled))
    for side, times in zip(("stock", "chol"), sides, strict=True):
        for operation, time in times.most_common(8):
            where = "in " if OPERATORS.search(operation) else "out"
            print(f"  {side} {1e6 * time:7.0f} us, {where} {operation}")
    within = [
        sum(time for operation, time in times.items() if OPERATORS.search(operation)) for times in sides
    ]
    if not all(within):
        sys.exit(
            "the profiler attributed no time to the operators. Check that this machine lets CUPTI trace."
        )
    report("numpyro_gps, device time", *(times.total() for times in sides))
    report("numpyro_gps, device time in the operators", *within)


if __name__ == "__main__":
    main()
