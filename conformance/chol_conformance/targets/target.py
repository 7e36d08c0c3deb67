"""A target as the parent knows it: a description, from which a worker builds the adapter."""

from __future__ import annotations

from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Any

from chol_conformance.cases.case import Case
from chol_conformance.contract import Contract

_SAMPLED_SIZES = (0, 1, 3, 8, 64, 129)
_SAMPLED_BATCHES = ((), (2,), (3,), (5,))


class Device(StrEnum):
    CPU = "cpu"
    CUDA = "cuda"
    METAL = "metal"


@dataclass(frozen=True, slots=True)
class Target:
    """A user's code is imported only in a worker, so only `Worker.target` shows what it declares."""

    name: str
    description: str
    library: str  # the module of `targets.libraries` that adapts it
    contract: Contract
    device: Device = Device.CPU
    needs: tuple[str, ...] = ()  # modules that must be importable, beside NumPy
    option: str = ""  # selects among the library's routines; for a function, says where it is
    declared_arrays: str | None = None

    @property
    def arrays(self) -> str:
        """The library whose arrays it takes."""
        if self.library in ("torch", "jax", "mlx"):
            return self.library
        return self.declared_arrays or ("cupy" if self.device is Device.CUDA else "numpy")

    def why_not_quick(self, case: Case) -> str | None:
        """Why the quick suite leaves `case` to the full one."""
        from chol_conformance.cases.support import is_users

        sampled = case.n in _SAMPLED_SIZES and (case.batch in _SAMPLED_BATCHES or 0 in case.batch)
        if self.arrays != "jax" or sampled or is_users(case):
            return None
        return "JAX compiles for every shape, so `quick` takes a sample of them; use --suite full"

    def promising(self, **changes: Any) -> Target:
        """The same target, with these fields of its contract changed."""
        return replace(self, contract=replace(self.contract, **changes))

    def snippet(self, case: Case) -> str | None:
        """Standalone source that defines `call(*operands) -> (output, info)`, from and to NumPy arrays.

        None for a scenario that no short script reproduces.
        """
        from chol_conformance.targets.snippets import snippet

        return snippet(self, case)
