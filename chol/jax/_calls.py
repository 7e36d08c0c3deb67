"""The record of which calls chol took."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from chol._calls import Call

_calls: dict[Call, None] = {}


def calls(*, clear: bool = False) -> list[Call]:
    """The distinct calls compiled since `install()` or the last `clear`, in order.

    The choice is made when JAX compiles, so running a computation again adds nothing.
    """
    listed = list(_calls)
    if clear:
        _calls.clear()
    return listed


def record(operation: str, device: str, operands: Sequence[Any], reason: str | None = None) -> None:
    _calls[Call(operation, device, str(operands[0].dtype), tuple(x.shape for x in operands), reason)] = None
