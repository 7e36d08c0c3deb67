"""Prints a table for chol/_cpu/tuning.toml: where each of our forms is the fastest, on one thread.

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

from chol._cpu import engines, interpreted

Call = Callable[[], object]

DTYPES = ("float32", "float64", "complex64", "complex128")
SAMPLE_SECONDS = 0.002
MARGIN_SECONDS = 4e-7  # what LAPACK must save on a call to be worth importing SciPy for
ROW_SIZES = (8, 16, 24, 32, 48, 64, 96, 128, 192, 256, 384, 512)  # beyond, LAPACK has work for threads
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


def rivals(architecture: str, operation: str, a: Any, factor: Any, b: Any) -> dict[str, Call]:
    """The calls across the batch, by rows if there is that form, and of LAPACK."""
    name = operation.removesuffix("_many")
    if architecture == "python":
        inputs = {"factor": (a,), "solve": (factor, b), "inverse": (factor,)}[name]
        run = getattr(interpreted, name)
        methods = {"batch": "vectorized", "lapack": "lapack"}
        return {form: functools.partial(run, each, *inputs, a.dtype, False) for form, each in methods.items()}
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

    by_rows = {} if name == "solve" else {"rows": call(f"{architecture}-rows")}
    return {"batch": call(architecture), **by_rows, "lapack": call(engines.engine_for("lapack"))}


def largest_n(architecture: str, operation: str, dtype: str, count: int, form: str) -> int:
    """The last size at which the form wins before it loses twice in a row."""
    largest = losses = 0
    for n in ROW_SIZES if form == "rows" else SIZES:
        calls = rivals(architecture, operation, *system(count, n, COLUMNS[operation], dtype))
        times = least_times(
            {name: calls[name] for name in calls if form == "batch" or name != "batch"}, rounds=3
        )
        times["lapack"] += MARGIN_SECONDS
        largest, losses = (n, 0) if times[form] == min(times.values()) else (largest, losses + 1)
        if losses == 2:
            break
    return largest


def tune(architecture: str) -> Iterator[str]:
    counts = [1, 32, 64, 128, 256, 512] if architecture == "python" else [1, 2, 3, 4, 8, 32]
    yield f"[largest_n.{architecture}]\ncounts = {counts}"
    for operation in COLUMNS:
        for dtype in DTYPES:
            sizes = [largest_n(architecture, operation, dtype, count, "batch") for count in counts]
            yield f"{operation}.{dtype} = {sizes}"
    for operation in () if architecture == "python" else ("factor", "inverse"):
        for dtype in DTYPES:
            yield f"{operation}_by_rows.{dtype} = {largest_n(architecture, operation, dtype, 1, 'rows')}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("architecture", nargs="?", default=engines.instruction_set() or "python")
    args = parser.parse_args()
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1")
    threadpoolctl.threadpool_limits(1)  # for what is loaded already
    for line in tune(args.architecture):
        print(line, flush=True)


if __name__ == "__main__":
    main()
