"""One call to time."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from chol_conformance.model.case import Operation, Triangle

RANK_ONE = "rank-one"  # I + x x^H, whose answers are known


@dataclass(frozen=True, slots=True)
class Workload:
    """C-ordered input. A batch of 1 is a single matrix, with no batch axis."""

    batch: int
    n: int
    dtype: str = "float32"
    triangle: Triangle = Triangle.LOWER
    operation: Operation = Operation.FACTOR
    columns: int = 1  # right-hand sides of a solve
    input: str = RANK_ONE  # or, to factor, one of `COVARIANCES`

    @property
    def upper(self) -> bool:
        return self.triangle is Triangle.UPPER

    @property
    def shape(self) -> str:
        return f"{self.batch} x {self.n}"

    @property
    def call(self) -> str:
        """The operation as case ids spell it, such as `solve4`."""
        return f"solve{self.columns}" if self.operation is Operation.SOLVE else self.operation.value

    @property
    def kind(self) -> str:
        """All but the shape. Workloads of one kind share a table."""
        kind = f"{self.call}, {self.dtype}, {self.triangle}"
        return kind if self.input == RANK_ONE else f"{kind}, {self.input}"

    @property
    def input_bytes(self) -> int:
        width = self.n + (self.columns if self.operation is Operation.SOLVE else 0)
        return self.batch * self.n * width * np.dtype(self.dtype).itemsize

    @property
    def output_bytes(self) -> int:
        width = self.columns if self.operation is Operation.SOLVE else self.n
        return self.batch * self.n * width * np.dtype(self.dtype).itemsize

    @property
    def flops(self) -> float:
        """Multiplications and additions in the workload's own type, real or complex."""
        per_entry = {
            Operation.FACTOR: self.n / 3,
            Operation.SOLVE: 2 * self.columns,
            Operation.INVERSE: 2 * self.n / 3,
        }
        return self.batch * self.n**2 * per_entry[self.operation]
