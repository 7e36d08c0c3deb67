"""How the kernels spread a matrix over threads. The measured choices are in architectures.toml."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from chol._tuning.architectures import DEFAULT, Settings, covering

_REGISTERS = 64 * 1024  # of a multiprocessor
_BLOCK_THREADS = 128
_SPARE_REGISTERS = 24  # for addresses, counters and the pivot
_PRODUCT_REGISTERS = 168  # in products.cuh


@dataclass(frozen=True, slots=True)
class Mapping:
    """`p` x `q` threads hold a triangle of order `n`, or all of the `square`; see tile.cuh."""

    n: int
    itemsize: int
    p: int
    q: int
    square: bool = False
    backward: bool = False  # Cholesky's, which holds three triangles
    tensor_cores: bool = False  # for a flow's products; see products.cuh
    depth: int = 0  # the columns in a flow's slab, if more than a quarter of its square's

    @property
    def matrices(self) -> int:
        """In one block."""
        group = self.p * self.q
        return _BLOCK_THREADS // group if group <= 32 and not self.square else 1

    @property
    def threads(self) -> int:
        return self.p * self.q * self.matrices

    @property
    def registers(self) -> int:
        """About how many each thread needs."""
        rows, columns = -(-self.n // self.p), -(-self.n // self.q)
        triangle = sum(rows - self.q * b // self.p for b in range(columns))
        if self.backward:
            return (3 * triangle + 2 * rows + columns) * self.itemsize // 4 + 2 * _SPARE_REGISTERS
        entries = rows * columns if self.square else triangle
        return (entries + rows + columns) * self.itemsize // 4 + _SPARE_REGISTERS * (1 + self.square)

    @property
    def line_bytes(self) -> int:
        """`sizeof(Line)`."""
        rows = -(-self.n // self.p)
        return self.p * 16 * (-(-rows * self.itemsize // 16) | 1)

    @property
    def slab_columns(self) -> int:
        return max(self.n // 4, self.depth)

    @property
    def flow_bytes(self) -> int:
        """The dynamic shared memory of flow.cuh."""
        return 4 * self.slab_columns * (self.line_bytes + 16)

    def constants(self, *, exact: bool = True) -> dict[str, int]:
        """Unless `exact`, the kernel takes any order up to `n`."""
        # Left to itself, the compiler spends every register on hoisted loads and leaves room for few blocks.
        registers = max(self.registers, _PRODUCT_REGISTERS if self.tensor_cores else 64)
        blocks = max(1, min(_REGISTERS // registers // self.threads, 16))
        tile = {"N": self.n, "EXACT": int(exact), "P": self.p, "Q": self.q}
        return tile | {"MATRICES": self.matrices, "BLOCKS": blocks}

    def flow_constants(self) -> dict[str, int]:
        slabs = {"DEPTH": self.slab_columns, "TENSOR_CORES": int(self.tensor_cores)}
        return self.constants(exact=False) | slabs


def largest(dtype: np.dtype[Any], settings: Settings = DEFAULT) -> int:
    """The largest order that the fused kernels take."""
    return int(settings.fused[dtype.name][-1]["up_to"])


def fused_mapping(n: int, dtype: np.dtype[Any], settings: Settings = DEFAULT) -> Mapping:
    row = covering(settings.fused[dtype.name], n)
    return Mapping(n, dtype.itemsize, row["p"], row["q"])


def blocked_mapping(count: int, n: int, dtype: np.dtype[Any], settings: Settings = DEFAULT) -> Mapping:
    """Small squares for little work, which is bound by latency, and large ones for much."""
    row = covering(settings.blocked[dtype.name], n, count * n * n)
    return Mapping(row["side"], dtype.itemsize, row["p"], row["q"], square=True)


def largest_backward(dtype: np.dtype[Any], settings: Settings = DEFAULT) -> int:
    """The largest order that the fused backward takes."""
    return int(settings.backward[dtype.name][-1]["up_to"])


def backward_mapping(n: int, dtype: np.dtype[Any], settings: Settings = DEFAULT) -> Mapping:
    row = covering(settings.backward[dtype.name], n)
    return Mapping(n, dtype.itemsize, row["p"], row["q"], backward=True)


def flow_mapping(
    n: int, elements: int, dtype: np.dtype[Any], settings: Settings = DEFAULT, *, backward: bool = False
) -> Mapping:
    """For a triangle of order `n`, and a result of this many elements."""
    row = covering(settings.flow[dtype.name], n, elements)
    # The backward has no registers to spare for deeper slabs.
    products = row.get("tensor_cores", False), 0 if backward else row.get("depth", 0)
    return Mapping(row["side"], dtype.itemsize, row["p"], row["q"], True, backward, *products)


def substitution_constants(n: int, columns: int) -> dict[str, int]:
    """For substitute.cu: about four rows to a lane, but lanes enough to write whole sectors."""
    lanes = min(power_of_two(n), max(8, power_of_two(n) // 4), 32)
    return {"P": lanes, "ROWS": -(-n // lanes), "WIDTH": run_width(columns)}


def run_width(columns: int) -> int:
    """How many right-hand sides the solves take through the factor together."""
    return 1 if columns <= 2 else 4


def power_of_two(at_least: int) -> int:
    return 1 << (at_least - 1).bit_length()
