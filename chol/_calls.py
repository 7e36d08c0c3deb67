"""What `calls()` of `chol.torch` and `chol.jax` list."""

from __future__ import annotations

from typing import NamedTuple


class Call(NamedTuple):
    """A call of one of a framework's own operators, and who served it.

    Attributes:
        operation: "factor", "factor_backward", "solve", "solve_triangular" or "inverse".
        device: As the framework names it.
        shapes: Of the operands, the matrices first, and with any axes of `vmap`.
        reason: Why the framework's own code ran, or None where chol's did.
    """

    operation: str
    device: str
    dtype: str
    shapes: tuple[tuple[int, ...], ...]
    reason: str | None

    @property
    def taken(self) -> bool:
        return self.reason is None

    def __str__(self) -> str:
        operands = ", ".join(f"{self.dtype}{list(shape)}" for shape in self.shapes)
        server = "chol" if self.taken else f"stock, as {self.reason}"
        return f"{self.operation}({operands}) on {self.device}: {server}"
