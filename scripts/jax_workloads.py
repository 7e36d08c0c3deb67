"""Time a vectorized NumPyro GP on an idle GPU, without and with `chol.jax.install()`.

jax_workloads.py [BATCH N]

A step is one of Adam, jitted, on the marginal likelihoods of 1024 GPs of n = 128 in float32. The device times
are the profiler's: the kernels that XLA attributes to Cholesky, triangular solves and their derivatives.
"""

import os
import re
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
from numpyro import distributions, infer
from time_jax import medians, seconds

import chol.jax

OPERATORS = re.compile(r"cholesky|solve_triangular|triangular_solve")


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


def steps(batch: int = 1024, n: int = 128) -> list[tuple[Callable[[], Any], Callable[[], Any]]]:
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


def kernels(step: Callable[[], Any], count: int = 3) -> list[tuple[str, str, float]]:
    """Each kernel's name, the operation that it is attributed to, and its share of a step in seconds."""
    seconds(step, 1)
    with tempfile.TemporaryDirectory() as folder:
        with jax.profiler.trace(folder):
            seconds(step, count)
        profile = jax.profiler.ProfileData.from_file(str(next(Path(folder).rglob("*.xplane.pb"))))
    devices = [plane for plane in profile.planes if plane.name.startswith("/device:")]
    events = [
        each for plane in devices for line in plane.lines if "Stream" in line.name for each in line.events
    ]
    return [(each.name, dict(each.stats).get("name", ""), each.duration_ns / 1e9 / count) for each in events]


def main(*shape: int) -> None:
    if jax.default_backend() != "gpu":
        sys.exit("this benchmark needs a GPU, and JAX has none. Install jax[cuda13] on a machine with one.")
    print(f"JAX {jax.__version__}, NumPyro {numpyro.__version__}, {jax.devices()[0].device_kind}")
    timed, profiled = zip(*steps(*shape), strict=True)
    np.testing.assert_allclose(*(step()[1] for step in timed), rtol=1e-5)
    in_operators = [
        sum(time for _, scope, time in kernels(step) if OPERATORS.search(scope)) for step in profiled
    ]
    for name, (stock, own) in {"step": medians(timed), "in the operators": in_operators}.items():
        print(f"{name}, ms: stock {1e3 * stock:.3f} | chol {1e3 * own:.3f} | {stock / own:.2f}x")


if __name__ == "__main__":
    os.environ.setdefault("CHOL_SPECIALIZE", "always")
    main(*map(int, sys.argv[1:]))
