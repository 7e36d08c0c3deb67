"""The CPU's choices, read from tuning.toml."""

from __future__ import annotations

import functools
import tomllib
from bisect import bisect_right
from pathlib import Path
from typing import Any

import numpy as np

from chol._cpu import engines


def batch_method(operation: str, count: int, dtype: np.dtype[Any]) -> tuple[str, int]:
    """Our own method, and the largest n at which it beats LAPACK."""
    by_rows = _table().get(f"{operation}_by_rows", {}).get(dtype.name, 0)
    method = "simd" if engines.instruction_set() else "vectorized"
    return method, max(by_rows, _largest_across_batch(operation, count, dtype))


def fastest(operation: str, count: int, n: int, columns: int, dtype: np.dtype[Any]) -> str:
    if operation == "solve" and columns > _shipped()["few_columns"]:
        operation = "solve_many"
    method, largest = batch_method(operation, count, dtype)
    return method if n <= largest else "lapack"


def engine(operation: str, method: str, count: int, n: int, dtype: np.dtype[Any]) -> str | None:
    """The method's engine. AVX2 gives the bits of AVX-512, and takes its place where it is the faster."""
    widest = engines.engine_for(method)
    if method != "simd":
        return widest
    if operation != "solve" and n > _largest_across_batch(operation, count, dtype):
        return f"{'avx2' if widest == 'avx512' and n < _shipped()['avx512_rows_from_n'] else widest}-rows"
    if widest != "avx512":
        return widest
    fits_avx2 = count * np.finfo(dtype).bits <= 256
    return "avx2" if fits_avx2 or n >= _shipped()["avx2_from_n"].get(operation, n + 1) else widest


def useful_threads(count: int, n: int, columns: int, dtype: np.dtype[Any]) -> int:
    """How many threads the batch has work for, or 0 if it is not worth asking for a second."""
    threads: int = count * n * max(n, columns) * dtype.itemsize // _shipped()["bytes_per_thread"]
    return threads if threads > 1 else 0


def _largest_across_batch(operation: str, count: int, dtype: np.dtype[Any]) -> int:
    table = _table()
    largest: int = table[operation][dtype.name][bisect_right(table["counts"], max(count, 1)) - 1]
    return largest


def _table() -> Any:
    architecture, tables = engines.instruction_set() or "python", _shipped()["largest_n"]
    return tables.get(architecture) or tables[_shipped()["stand_in"].get(architecture, "portable")]


@functools.cache
def _shipped() -> dict[str, Any]:
    return tomllib.loads(Path(__file__).with_name("tuning.toml").read_text(encoding="utf-8"))
