"""The errors that all three packages raise, and the exit codes that their commands share."""

from __future__ import annotations

from enum import IntEnum

import numpy as np


class ExitCode(IntEnum):
    """What a command's exit status means."""

    OK = 0
    FINDING = 1
    USAGE = 2
    ENVIRONMENT = 3
    NOTHING_RAN = 5
    INTERRUPTED = 130


class CholError(Exception):
    """An error whose message names the cause and the fix, so a command shows it with no traceback."""

    exit_code = ExitCode.ENVIRONMENT


class InputError(CholError, ValueError):
    """An argument or a file cannot be used as given."""

    exit_code = ExitCode.USAGE


class UnsupportedMethodError(InputError):
    """The method asked for by name cannot take this input."""


class InputTypeError(CholError, TypeError):
    """An argument has a type or dtype that cannot be used."""

    exit_code = ExitCode.USAGE


class UnavailableError(CholError, RuntimeError):
    """A library, tool or device that the request needs is missing or will not load."""


class DeviceError(CholError, RuntimeError):
    """A CUDA or cuSOLVER call failed."""


class OutOfMemoryError(CholError, MemoryError):
    """The GPU has too little free memory for the call. Later calls are unaffected."""


class NothingRanError(CholError):
    """The selection was empty, so there is no verdict."""

    exit_code = ExitCode.NOTHING_RAN


class NotPositiveDefiniteError(CholError, np.linalg.LinAlgError):
    """A matrix has a pivot that is not finite and positive.

    Attributes:
        index: Batch index of the first matrix that failed; `()` for a single matrix.
        pivot: 1-based position of that matrix's first bad pivot.
        count: How many matrices of the batch failed.
    """

    exit_code = ExitCode.FINDING

    def __init__(self, index: tuple[int, ...], pivot: int, count: int = 1) -> None:
        super().__init__(index, pivot, count)
        self.index = index
        self.pivot = pivot
        self.count = count

    def __str__(self) -> str:
        which = f"matrix {list(self.index)} of the batch" if self.index else "the matrix"
        others = f" ({self.count} matrices failed in all)" if self.count > 1 else ""
        return (
            f"{which} is not positive definite: pivot {self.pivot} is not finite and positive{others}. "
            "Check the input for NaN and Inf, add a small multiple of the identity, "
            "or call cholesky_ex to get `info` instead of this error."
        )
