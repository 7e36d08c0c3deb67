"""What a worker drives: an adapter calls one implementation, on the arrays of one library."""

from __future__ import annotations

import importlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from chol.errors import UnavailableError
from chol_conformance.model.case import Case, Operation
from chol_conformance.model.outcome import Array, Operand
from chol_conformance.operations import DEFINITIONS
from chol_conformance.targets.arrays import arrays_of
from chol_conformance.targets.arrays.interface import Native, UnsupportedError
from chol_conformance.targets.target import Target

Function = Callable[..., Any]


@dataclass(frozen=True, slots=True)
class Answer:
    """What a call returned, perhaps before the device has computed it."""

    outputs: tuple[Native, ...]
    info: Native | None = None
    guards: tuple[Native, ...] = ()  # byte arrays that must still hold `GUARD_BYTE`
    admitted: Array | None = None  # for each member, the error that the implementation itself reports


def unpacked(returned: Any, count: int) -> tuple[tuple[Any, ...], Any]:
    """The `count` results in what a function returned, and its `info` or None."""
    several = isinstance(returned, tuple) or (isinstance(returned, list) and count > 1)
    if several and len(returned) == count + 1:
        return tuple(returned[:count]), returned[count]
    return (tuple(returned) if several and count > 1 else (returned,)), None


class Adapter:
    """Calls the functions of the target's module. It is asked only for what its contract lists."""

    REFUSALS: tuple[str, ...] = ()  # words by which an exception says that the case is not supported

    def __init__(self, target: Target) -> None:
        self.target = target  # with the contract that holds for the version that is installed
        self.arrays = arrays_of(target)
        self._module = importlib.import_module(target.module)
        try:
            self.via: Any = self._module.connect(target.setting) if hasattr(self._module, "connect") else None
        except UnsupportedError as error:
            raise UnavailableError(str(error)) from None
        self._functions = {operation: self.function(operation) for operation in target.contract.operations}

    def function(self, operation: Operation) -> Function:
        function: Function = getattr(self._module, function_name(operation))
        return function if self.via is None else partial(function, via=self.via)

    def call(self, operation: Operation, operands: Sequence[Native], options: Mapping[str, Any]) -> Answer:
        try:
            returned = self._functions[operation](*operands, **options)
        except Exception as error:
            if self.refuses(error):
                raise UnsupportedError(str(error)) from error
            raise
        return Answer(*unpacked(returned, len(DEFINITIONS[operation].results)))

    def refuses(self, error: Exception) -> bool:
        return any(words in str(error) for words in self.REFUSALS)

    def imports(self) -> list[str]:
        """The top-level modules that a user's code has imported so far, for the record."""
        return []

    def accept(self, case: Case, operands: tuple[Operand, ...]) -> tuple[Operand, ...]:
        """The operands as this target takes them, or `UnsupportedError` for what no contract can state."""
        return operands

    def overwrites_input(self, case: Case) -> bool:
        """Whether the implementation works in place by design."""
        return False

    def says_not_positive_definite(self, error: Exception) -> bool:
        # PyTorch's LinAlgError is no subclass of NumPy's.
        return isinstance(error, np.linalg.LinAlgError) or type(error).__name__.endswith("LinAlgError")


def function_name(operation: Operation) -> str:
    return operation.replace("-", "_")
