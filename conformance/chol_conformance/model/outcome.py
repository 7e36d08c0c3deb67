"""What crosses between the parent and a worker: calls go out, replies come back."""

from __future__ import annotations

from dataclasses import dataclass
from enum import StrEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


@dataclass(frozen=True, slots=True)
class Operand:
    """An array as a window on a flat buffer, so that a target can rebuild the layout in its own array type.

    The buffer also holds the gaps between the elements and a guard zone at each end. Its dtype carries the
    byte order. `offset` and `strides` count elements.
    """

    buffer: Array
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    writeable: bool = True

    def view(self) -> Array:
        """The operand as a NumPy array that shares the buffer's memory."""
        size = self.buffer.itemsize
        strides = tuple(stride * size for stride in self.strides)
        array: Array = np.ndarray(self.shape, self.buffer.dtype, self.buffer, self.offset * size, strides)
        array.flags.writeable = self.writeable
        return array


class Variant(StrEnum):
    """One case is several calls, which differ only in what a correct target ignores."""

    PLAIN = "plain"  # the full matrix; if it is triangular, with its zeros
    REPEAT = "repeat"
    GARBAGE = "garbage"  # finite garbage in the unread half
    NAN = "nan"  # NaN in the unread half
    IMAGINARY = "imaginary"  # garbage in the imaginary part of the diagonal


@dataclass(frozen=True, slots=True)
class Call:
    """`operands` are those of the case's operation, in order."""

    variant: Variant
    operands: tuple[Operand, ...]
    before: tuple[tuple[Operand, ...], ...] = ()  # the operands of calls to make first, and not to judge
    probes_state: bool = False  # to be made once more, between calls on other matrices


@dataclass(frozen=True, slots=True)
class Raised:
    """An exception out of the implementation."""

    kind: str  # the name of its class
    message: str
    not_positive_definite: bool  # it is the target's way to say that the matrix has no answer


@dataclass(frozen=True, slots=True)
class Reply:
    """What one call did, unjudged. Arrays are on the host, in the shape and dtype that the target gave."""

    variant: Variant
    output: Array | None = None  # the first result
    info: Array | None = None
    raised: Raised | None = None
    input_changed: bool = False  # an element of an operand has other bits than before
    surroundings_changed: bool = False  # so has a gap, or a guard around an operand, output or workspace
    rest: tuple[Array, ...] = ()  # the results after the first
    aliased: bool = False  # a result lies in the memory of an operand
    admitted: Array | None = None  # for each member, the error that the target itself reports

    @property
    def outputs(self) -> tuple[Array, ...]:
        return () if self.output is None else (self.output, *self.rest)


class Mishap(StrEnum):
    """Why a case has no replies to judge."""

    UNSUPPORTED = "unsupported"
    ERROR = "error"
    CRASH = "crash"
    TIMEOUT = "timeout"


@dataclass(frozen=True, slots=True)
class Outcome:
    """All that a target did with one case: a reply for each call, in order, or a mishap.

    A scenario in which one call has several results, as with threads, adds them as `REPEAT` replies.
    """

    replies: tuple[Reply, ...] = ()
    mishap: Mishap | None = None
    detail: str = ""
