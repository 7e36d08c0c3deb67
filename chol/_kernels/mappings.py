"""How the fused kernels spread a matrix over threads. The measured choices are in mappings.toml."""

from __future__ import annotations

import functools
import tomllib
from dataclasses import dataclass
from importlib.resources import files
from typing import Any

import numpy as np

# What every card from compute capability 7.5 on gives a block, with no opt-in.
_SHARED_BYTES = 48 * 1024
_REGISTERS = 64 * 1024
_BLOCK_THREADS = 128
_SPARE_REGISTERS = 24  # for addresses, counters and the pivot


@dataclass(frozen=True, slots=True)
class Mapping:
    """`p` x `q` threads hold each matrix of order `n`; see tile.cuh."""

    n: int
    itemsize: int
    p: int
    q: int
    staged: bool

    @property
    def matrices(self) -> int:
        """In one block: as many as shared memory has room for, down to one warp."""
        group = self.p * self.q
        matrices = _BLOCK_THREADS // group if group <= 32 else 1
        while matrices * group > max(group, 32) and matrices * self._shared_bytes_each > _SHARED_BYTES // 2:
            matrices //= 2
        return matrices

    @property
    def threads(self) -> int:
        return self.p * self.q * self.matrices

    @property
    def registers(self) -> int:
        """About how many each thread needs."""
        rows, columns = -(-self.n // self.p), -(-self.n // self.q)
        entries = sum(rows - self.q * b // self.p for b in range(columns))
        return (entries + rows + columns) * self.itemsize // 4 + _SPARE_REGISTERS

    @property
    def _shared_bytes_each(self) -> int:
        lines = 2 * self.p * (-(-self.n // self.p) * self.itemsize + 32)
        return lines + self.staged * (self.n * (self.n | 1) + 1) * self.itemsize

    def constants(self) -> dict[str, int]:
        # Left to itself, the compiler spends every register on hoisted loads and starves the SM of blocks.
        blocks = max(1, min(_REGISTERS // max(self.registers, 64) // self.threads, 16))
        shape = {"N": self.n, "P": self.p, "Q": self.q}
        return shape | {"MATRICES": self.matrices, "STAGED": self.staged, "BLOCKS": blocks}


def largest(dtype: np.dtype[Any]) -> int:
    """The largest order that the fused kernels take."""
    return int(_table()[dtype.name][-1]["up_to"])


def mapping(n: int, dtype: np.dtype[Any]) -> Mapping:
    row = next(row for row in _table()[dtype.name] if n <= row["up_to"])
    return Mapping(n, dtype.itemsize, row["p"], row["q"], row["staged"])


def substitution_constants(n: int, columns: int) -> dict[str, int]:
    """For substitute.cu: about four rows to a lane, but lanes enough to write whole sectors."""
    lanes = min(power_of_two(n), max(8, power_of_two(n) // 4), 32)
    return {"P": lanes, "ROWS": -(-n // lanes), "WIDTH": 1 if columns <= 2 else 4}


def power_of_two(at_least: int) -> int:
    return 1 << (at_least - 1).bit_length()


@functools.cache
def _table() -> dict[str, Any]:
    return tomllib.loads((files("chol._kernels") / "mappings.toml").read_text(encoding="utf-8"))
