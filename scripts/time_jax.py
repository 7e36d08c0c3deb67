"""Time the factorization under `jax.jit` on an idle device: JAX's, JAX's after `install()`, and chol's.

The three take turns, and each keeps its median for a whole call. On the CPU no goal applies.
"""

import time
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from side_by_side import BATCHES, SINGLE, medians, parser, report, shape

import chol.jax

GOALS = dict.fromkeys(BATCHES, 3.0) | dict.fromkeys(((16, 8), (1, 100), (1, 1024), SINGLE), 0.95)


def machine() -> str:
    return f"JAX {jax.__version__}, {jax.devices()[0].device_kind}"


def compiled(function: Callable[..., Any], *arguments: Any) -> Callable[[], Any]:
    """It keeps the code that it has now, whatever is installed later."""
    return partial(jax.jit(lambda *each: function(*each)).lower(*arguments).compile(), *arguments)


def seconds(call: Callable[[], Any], count: int) -> float:
    start = time.perf_counter()
    for _ in range(count):
        result = call()
    jax.block_until_ready(result)
    return (time.perf_counter() - start) / count


def alone(cholesky: Callable[[Any], Any], a: Any, _: Any) -> Any:
    return (cholesky(a),)


def with_gradient(cholesky: Callable[[Any], Any], a: Any, cotangent: Any) -> Any:
    factor, backward = jax.vjp(cholesky, a)
    return factor, *backward(cotangent)


def three_ways(function: Callable[..., Any], *arguments: Any) -> list[Callable[[], Any]]:
    stock = compiled(partial(function, jnp.linalg.cholesky), *arguments)
    with chol.jax.installed():
        installed = compiled(partial(function, jnp.linalg.cholesky), *arguments)
    return [stock, installed, compiled(partial(function, chol.cholesky), *arguments)]


def problem(dtype: str, batch: int, n: int) -> tuple[Any, Any]:
    noise = np.random.default_rng(0).random((batch, n, n)[batch == 1 :], np.float32).astype(dtype) / n
    return jax.device_put(((noise + noise.mT) / 2 + 2 * np.eye(n, dtype=dtype), noise))


def compare(dtype: str, batch: int, n: int) -> None:
    arguments, goal = (
        problem(dtype, batch, n),
        GOALS.get((batch, n)) if jax.default_backend() == "gpu" else None,
    )
    for label, function in {"factor": alone, "factor with its gradient": with_gradient}.items():
        calls = three_ways(function, *arguments)
        expected = np.asarray(calls[0]()[-1])
        stock, *times = medians([partial(seconds, call) for call in calls])
        for way, call, own in zip(("install()", "chol.cholesky"), calls[1:], times, strict=True):
            report(name := f"{batch}x{n} {label}, {way}", stock, own, goal)
            if not (error := abs(np.asarray(call()[-1]) - expected).max() / abs(expected).max()) < 1e-3:
                print(f"{name}: THE RESULTS DIFFER, by {error:.1e} of the largest entry")


def main() -> None:
    options = parser(__doc__)
    options.add_argument("dtype", choices=("float32", "float64"))
    options.add_argument("shapes", nargs="*", type=shape, default=list(GOALS), metavar="BATCHxN")
    given = options.parse_args()
    jax.config.update("jax_enable_x64", given.dtype == "float64")
    print(f"{machine()}, {given.dtype}")
    for each in given.shapes:
        compare(given.dtype, *each)


if __name__ == "__main__":
    main()
