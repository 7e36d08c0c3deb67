"""What is prepared for a traced call, whose batch XLA may yet divide among devices."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

Shape = tuple[int, ...]


class Request(NamedTuple):
    """A primitive's operands and options.

    Attributes:
        shapes: Of one member of each operand.
        counts: The numbers of members that a device may get.
    """

    dtypes: tuple[np.dtype[Any], ...]
    shapes: tuple[Shape, ...]
    options: tuple[Any, ...]
    counts: tuple[int, ...]

    def elements(self, count: int) -> int:
        """In a shard of the first operand, by which the handler tells shards apart."""
        return count * math.prod(self.shapes[0])


class CustomCall(NamedTuple):
    """What a computation must say to have the handler serve a request.

    Attributes:
        column_major: For each result.
        first_column_major: Whether the first operand must be. All others are row-major.
        workspace: Bytes for each member.
    """

    key: int
    column_major: tuple[bool, ...]
    first_column_major: bool = False
    workspace: int = 0


def counts(batch: Shape, devices: int) -> tuple[int, ...]:
    """The members in a shard, for each way to divide the axes among all or some of the devices, most first.

    XLA pads an axis that does not divide evenly, so all shards are alike.
    """
    ways = {(1, devices)}  # members so far, and devices left over
    for length in batch:
        ways = {
            (members * -(-length // parts), left // parts)
            for members, left in ways
            for parts in range(1, left + 1)
            if not left % parts
        }
    return tuple(sorted({members for members, _ in ways}, reverse=True))
