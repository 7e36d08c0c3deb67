"""Time the factorization under `jax.jit` on an idle device: JAX's, JAX's after `install()`, and chol's.

time_jax.py DTYPE [BATCHxN...]

The three take turns, and each keeps its median. A cell has their microseconds for a call, and the gains.
"""

import os
import statistics
import sys
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import chol.jax

SHAPES = ("16384x32", "1024x128", "64x512", "16x8", "1x100", "1x1024", "1x4096")
ROUND_SECONDS = 0.01


def compiled(function: Callable[..., Any], *arguments: Any) -> Callable[[], Any]:
    """It keeps the code that it has now, whatever is installed later."""
    return partial(jax.jit(lambda *each: function(*each)).lower(*arguments).compile(), *arguments)


def seconds(call: Callable[[], Any], count: int) -> float:
    start = time.perf_counter()
    for _ in range(count):
        result = call()
    jax.block_until_ready(result)
    return (time.perf_counter() - start) / count


def medians(calls: Sequence[Callable[[], Any]], rounds: int = 9) -> list[float]:
    counts = [1 + int(ROUND_SECONDS / min(seconds(call, 1), seconds(call, 2))) for call in calls]
    times = [list(map(seconds, calls, counts)) for _ in range(rounds)]
    return list(map(statistics.median, zip(*times, strict=True)))


def with_gradient(cholesky: Callable[[Any], Any], a: Any, cotangent: Any) -> Any:
    factor, backward = jax.vjp(cholesky, a)
    return factor, backward(cotangent)


def three_ways(function: Callable[..., Any], *arguments: Any) -> list[Callable[[], Any]]:
    stock = compiled(partial(function, jnp.linalg.cholesky), *arguments)
    with chol.jax.installed():
        installed = compiled(partial(function, jnp.linalg.cholesky), *arguments)
    return [stock, installed, compiled(partial(function, chol.cholesky), *arguments)]


def problem(dtype: str, batch: int, n: int) -> tuple[Any, Any]:
    noise = np.random.default_rng(0).random((batch, n, n)[batch == 1 :], np.float32).astype(dtype) / n
    return jax.device_put(((noise + noise.mT) / 2 + 2 * np.eye(n, dtype=dtype), noise))


def cell(times: Sequence[float]) -> str:
    gains = ", ".join(f"{times[0] / each:.2f}x" for each in times[1:])
    return ", ".join(f"{1e6 * each:.0f}" for each in times) + f": {gains}"


def row(dtype: str, shape: str) -> str:
    a, cotangent = problem(dtype, *map(int, shape.split("x")))
    cells = map(
        medians, (three_ways(lambda cholesky, a: cholesky(a), a), three_ways(with_gradient, a, cotangent))
    )
    return " | ".join([shape, *map(cell, cells)])


if __name__ == "__main__":
    os.environ.setdefault("CHOL_SPECIALIZE", "always")
    jax.config.update("jax_enable_x64", True)
    print(f"JAX {jax.__version__}, {jax.devices()[0].device_kind}")
    print("batch x n | factor | factor with its gradient")
    for each in sys.argv[2:] or SHAPES:
        print(row(sys.argv[1], each))
