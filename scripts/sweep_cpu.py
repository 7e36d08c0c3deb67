"""Times the CPU path on one thread. Both commands pin the process to one core.

    sweep_cpu.py peers [--dtype D]... [--shape BATCHxN]... [--columns K]    the best peer's time over chol's
    sweep_cpu.py tune [ARCHITECTURE]                                        a table for chol/_cpu/tuning.toml

Contenders take turns, and each keeps its least CPU time, so a busy machine changes the ratios little.
"""

import argparse
import functools
import math
import os
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import threadpoolctl

import chol
from chol._cpu import engines, interpreted

Call = Callable[[], object]

DTYPES = ("float32", "float64", "complex64", "complex128")
SAMPLE_SECONDS = 0.002
MARGIN_SECONDS = 4e-7  # what LAPACK must save on a call to be worth importing SciPy for
SHAPES = [
    *((1000, n) for n in (*range(1, 33), 33, 40, 48, 56, 63, 64)),
    *((100_000, 4), (50_000, 8), (20_000, 16), (10_000, 32), (4000, 64)),
    *((1, n) for n in (3, 10, 20, 50, 100, 300, 1000)),
    *((4, 16), (4, 64), (16, 8), (100, 100), (16, 256)),
]
SIZES = (1, 2, 3, 4, 6, 8, 10, 12, 16, 20, 24, 32, 40, 48, 64, 80, 96, 128, 160, 192)
COLUMNS = {"factor": 1, "solve": 1, "solve_many": 32, "inverse": 1}


def least_times(calls: dict[str, Call], rounds: int) -> dict[str, float]:
    def sample(call: Call, repeats: int) -> float:
        start = time.process_time()
        for _ in range(repeats):
            call()
        return (time.process_time() - start) / repeats

    for call in calls.values():
        call()
    least = {name: sample(call, 1) for name, call in calls.items()}
    for _ in range(rounds):
        for name, call in calls.items():
            if least[name] < 3 * min(least.values()) or least[name] < 3 * sorted(least.values())[1]:
                least[name] = min(least[name], sample(call, math.ceil(SAMPLE_SECONDS / least[name])))
    return least


def system(count: int, n: int, columns: int, dtype: str) -> tuple[Any, Any, Any]:
    """C-ordered matrices, their factors, and right-hand sides. One matrix has no batch axis."""
    rng = np.random.default_rng(n)
    g = rng.standard_normal((min(count, 16), n, n + 2))
    a = (g @ g.mT / n + np.eye(n)).astype(dtype)
    arrays = (a, np.linalg.cholesky(a), rng.standard_normal((len(a), n, columns)).astype(dtype))
    a, factor, b = (each[np.arange(count) % len(a) if count > 1 else 0] for each in arrays)
    return a, factor, b


def contenders(a: Any, factor: Any, b: Any) -> dict[str, dict[str, Call]]:
    """NumPy cannot use a factor, so it solves with and inverts the matrix."""
    import jax
    import jax.scipy.linalg
    import scipy.linalg
    import torch

    jax.config.update("jax_enable_x64", True)
    jax.config.update("jax_cpu_enable_async_dispatch", False)

    def jitted(function: Callable[..., Any], *arrays: Any) -> Call:
        compiled, placed = jax.jit(function), jax.device_put(arrays)
        return lambda: compiled(*placed).block_until_ready()

    def jax_solve(factor: Any, b: Any) -> Any:
        return jax.scipy.linalg.cho_solve((factor, True), b)

    def jax_inverse(factor: Any) -> Any:
        return jax_solve(factor, jax.numpy.broadcast_to(np.eye(a.shape[-1], dtype=a.dtype), a.shape))

    def scipy_inverse() -> Any:
        if a.ndim > 2:
            return scipy.linalg.inv(a, check_finite=False, assume_a="pos")
        lower = potri(factor, 1)[0]
        whole = lower + lower.T.conj()
        np.fill_diagonal(whole, lower.diagonal())
        return whole

    potri = scipy.linalg.get_lapack_funcs("potri", dtype=a.dtype)
    ta, tfactor, tb = map(torch.from_numpy, (a, factor, b))
    return {
        "factor": {
            "chol": lambda: chol.cholesky(a),
            "NumPy": lambda: np.linalg.cholesky(a),
            "SciPy": lambda: scipy.linalg.cholesky(a, lower=True, check_finite=False),
            "PyTorch": lambda: torch.linalg.cholesky_ex(ta),
            "JAX": jitted(functools.partial(jax.lax.linalg.cholesky, symmetrize_input=False), a),
        },
        "solve": {
            "chol": lambda: chol.solve(factor, b),
            "NumPy": lambda: np.linalg.solve(a, b),
            "SciPy": lambda: scipy.linalg.cho_solve((factor, True), b, check_finite=False),
            "PyTorch": lambda: torch.cholesky_solve(tb, tfactor),
            "JAX": jitted(jax_solve, factor, b),
        },
        "inverse": {
            "chol": lambda: chol.inverse(factor),
            "NumPy": lambda: np.linalg.inv(a),
            "SciPy": scipy_inverse,
            "PyTorch": lambda: torch.cholesky_inverse(tfactor),
            "JAX": jitted(jax_inverse, factor),
        },
    }


def peers(shapes: list[tuple[int, int]], dtypes: list[str], columns: int) -> None:
    for dtype in dtypes:
        for count, n in shapes:
            cells = []
            for operation, calls in contenders(*system(count, n, columns, dtype)).items():
                times = least_times(calls, rounds=7)
                own, best = times.pop("chol"), min(times, key=times.__getitem__)
                cells.append(f"{operation} {own * 1e6:9.1f} us {times[best] / own:5.2f}x {best:<7}")
            print(f"{dtype} {count:>6} x {n:<4}", *cells, flush=True)


def rivals(architecture: str, operation: str, a: Any, factor: Any, b: Any) -> dict[str, Call]:
    """The method that works across the batch, and then LAPACK."""
    name = operation.removesuffix("_many")
    if architecture == "python":
        inputs = {"factor": (a,), "solve": (factor, b), "inverse": (factor,)}[name]
        run = getattr(interpreted, name)
        return {
            each: functools.partial(run, each, *inputs, a.dtype, False) for each in ("vectorized", "lapack")
        }
    from chol._native import extension

    def call(engine: str | None) -> Call:
        result = np.empty_like(b if name == "solve" else a)
        if engine == "lapack" and name != "inverse":
            result = result.mT.copy().mT
        info = np.empty(a.shape[:-2], np.int32)
        arrays = {"factor": (a, result, info), "solve": (factor, result, b), "inverse": (factor, result)}[
            name
        ]
        return functools.partial(getattr(extension, name), engine, 0, a.dtype.char, False, *arrays)

    return {"simd": call(architecture), "lapack": call(engines.engine_for("lapack"))}


def largest_n(architecture: str, operation: str, dtype: str, count: int) -> int:
    """The last size at which the batch method wins before it loses twice in a row."""
    largest = losses = 0
    for n in SIZES:
        calls = rivals(architecture, operation, *system(count, n, COLUMNS[operation], dtype))
        own, lapack = least_times(calls, rounds=3).values()
        largest, losses = (n, 0) if own < lapack + MARGIN_SECONDS else (largest, losses + 1)
        if losses == 2:
            break
    return largest


def tune(architecture: str) -> Iterator[str]:
    counts = [1, 32, 64, 128, 256, 512] if architecture == "python" else [1, 2, 3, 4, 8, 32]
    yield f"[largest_n.{architecture}]\ncounts = {counts}"
    for operation in COLUMNS:
        for dtype in DTYPES:
            sizes = [largest_n(architecture, operation, dtype, count) for count in counts]
            yield f"{operation}.{dtype} = {sizes}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    commands = parser.add_subparsers(dest="command", required=True)
    comparing, tuning = commands.add_parser("peers"), commands.add_parser("tune")
    comparing.add_argument("--dtype", choices=DTYPES, action="append")
    comparing.add_argument("--shape", type=lambda text: tuple(map(int, text.split("x"))), action="append")
    comparing.add_argument("--columns", type=int, default=1)
    tuning.add_argument("architecture", nargs="?", default=engines.instruction_set() or "python")
    args = parser.parse_args()
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1", JAX_PLATFORMS="cpu")
    threadpoolctl.threadpool_limits(1)  # for what is loaded already
    if args.command == "peers":
        peers(args.shape or SHAPES, args.dtype or list(DTYPES[:2]), args.columns)
    else:
        for line in tune(args.architecture):
            print(line, flush=True)


if __name__ == "__main__":
    main()
