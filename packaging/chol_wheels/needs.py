"""Which of the pins table's libraries a family's binaries link or open, and so which CUDA it is for."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from chol.cuda import pins
from chol_wheels import linker, nvidia
from chol_wheels.family import Family
from chol_wheels.loading import libraries, opened


@dataclass(frozen=True, slots=True)
class Need:
    """A binary's need of a library. Only one that is `linked` has `symbols`, which it must find."""

    requester: str
    library: str
    part: nvidia.Part
    linked: bool
    symbols: frozenset[str] = frozenset()


def of(family: Family) -> tuple[Need, ...]:
    """All that the binaries link, and of what they open, that which the requirements install."""
    return tuple(_needs(family))


def linked_majors(family: Family) -> dict[int, str]:
    """The table's CUDA major versions that the binaries link, each with a library that shows it."""
    needed = sorted({name for binary in family.binaries.values() for name in binary.needed})
    return {parts[0].major: name for name in needed if len(parts := libraries.parts(name)) == 1}


def likely_major(family: Family, opening: Iterable[str] = ()) -> int:
    """The CUDA that a family links, or else requires, or else is `opening`."""
    required = {part.major for part in nvidia.declared(family.requirements)}
    named = {parts[0].major for name in opening if len(parts := libraries.parts(name)) == 1}
    return max(linked_majors(family) or required or named or pins.table())


def _needs(family: Family) -> Iterator[Need]:
    declared, major = nvidia.declared(family.requirements), likely_major(family)

    def part_of(name: str) -> nvidia.Part | None:
        return max(
            libraries.parts(name), key=lambda part: (part in declared, part.major == major), default=None
        )

    for path, binary in family.binaries.items():
        for name in binary.needed:
            if part := part_of(name):
                yield Need(path, name, part, True, frozenset(linker.taken_from(name, binary)))
        for opening in opened.openings(binary):
            for name in opening.names:
                if (part := part_of(name)) and part in declared:
                    yield Need(path, name, part, False)
