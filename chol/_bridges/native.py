"""What a bridge is, and the one for host memory, on which the frameworks' bridges build."""

from __future__ import annotations

import functools
import importlib
from collections.abc import Sequence
from types import TracebackType
from typing import TYPE_CHECKING, Any, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from chol._plan import Plan
from chol._primitives import Primitive

if TYPE_CHECKING:
    from chol._bridges.shortcut import Shortcut

# By the exact type of array. A library's module adds its own, when a first call imports it.
SHORTCUTS: dict[type, Shortcut] = {}

_DLPACK_CUDA = (2, 13)  # kDLCUDA and kDLCUDAManaged


class Backend(Protocol):
    """`chol._cpu` or a `GpuBackend`. Arguments have been checked, and `dtype` is the type to compute in."""

    def choose(self, count: int, n: int, dtype: np.dtype[Any]) -> Plan: ...

    def factor(
        self, a: Any, dtype: np.dtype[Any], *, upper: bool, method: str, out: Any
    ) -> tuple[Any, Any]: ...

    def solve(self, factor: Any, b: Any, dtype: np.dtype[Any], *, upper: bool) -> Any: ...

    def inverse(self, factor: Any, dtype: np.dtype[Any], *, upper: bool) -> Any: ...

    def convert(self, operand: Any, dtype: np.dtype[Any], /) -> Any: ...

    def run(self, primitive: Primitive, operands: Sequence[Any], options: Sequence[Any]) -> Sequence[Any]:
        """For operands that already have the type to compute in."""


class Bridge:
    """Carries the arrays of one call in and its results out. The call runs inside its `with` block."""

    library: str
    device: str
    backend: Backend
    index: int | None = None  # the GPU's number

    @property
    def place(self) -> str:
        return "the CPU" if self.index is None else f"GPU {self.index}"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: TracebackType | None) -> None:
        pass

    def take(self, array: Any, name: str) -> Any:
        """The back end's view of `array`."""
        raise NotImplementedError

    def take_out(self, out: Any) -> Any:
        """Like `take`, for an array that will be written, which therefore must not be copied."""
        return self.take(out, "out")

    def give(self, result: Any) -> Any:
        """A result of the back end as the caller's kind of array."""
        return result

    def check_can_wait(self) -> None:
        """Raise if `to_host` cannot be used now."""

    def to_host(self, result: Any) -> NDArray[Any]:
        return np.asarray(result)


class Host(Bridge):
    """Arrays in the host's memory."""

    library = "NumPy"
    device = "cpu"

    def __enter__(self) -> Self:
        self.backend = _cpu_backend()
        return self

    def take(self, array: Any, name: str) -> Any:
        return np.asarray(array)


@functools.lru_cache(maxsize=64)
def packages_of(kind: type) -> frozenset[str]:
    """Where a type and its bases are defined. Asking this way imports no framework."""
    return frozenset(base.__module__.partition(".")[0] for base in kind.__mro__)


def cuda_device(array: Any) -> int | None:
    """The GPU that an array of an unknown library is on, if any."""
    if not hasattr(array, "__dlpack_device__"):
        return None
    kind, index = array.__dlpack_device__()
    return int(index) if kind in _DLPACK_CUDA else None


@functools.cache
def _cpu_backend() -> Any:
    return importlib.import_module("chol._cpu")
