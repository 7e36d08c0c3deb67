"""A target as the parent knows it: a description, from which a worker builds the adapter."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Any

from chol_conformance.cases.users import is_users
from chol_conformance.model.case import Case
from chol_conformance.model.contract import Contract

_MOST_LOOPED_SIDES = 2000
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
    binding: dict[str, Any] = field(
        default_factory=dict, compare=False
    )  # for bare routines, their descriptions

    @property
    def arrays(self) -> str:
        """The library whose arrays it takes."""
        if self.library in ("torch", "jax", "mlx"):
            return self.library
        return self.declared_arrays or ("cupy" if self.device is Device.CUDA else "numpy")

    @property
    def module(self) -> str:
        """The module that holds its calls."""
        return f"chol_conformance.targets.libraries.{self.library}"

    @property
    def setting(self) -> Any:
        """What that module's `connect` is given."""
        return self.binding or self.option

    def why_not_quick(self, case: Case) -> str | None:
        """Why the quick suite leaves `case` to the full one."""
        if self.library == "cupy" and case.batch and (case.columns or 0) > _MOST_LOOPED_SIDES:
            return "CuPy solves a batch one right-hand side at a time; use --suite full"
        sized = case.rows in _SAMPLED_SIZES and case.n in _SAMPLED_SIZES
        sampled = sized and (case.batch in _SAMPLED_BATCHES or 0 in case.batch)
        if self.arrays != "jax" or sampled or is_users(case):
            return None
        return "JAX compiles for every shape, so `quick` takes a sample of them; use --suite full"

    def promising(self, *operations: str, **changes: Any) -> Target:
        """The same target, with these fields of its contract changed for these operations, or for all."""
        if operations:
            return replace(self, contract=self.contract.including(*operations, **changes))
        departures = tuple((name, replace(each, **changes)) for name, each in self.contract.departures)
        return replace(self, contract=replace(self.contract, departures=departures, **changes))
