"""Binaries that are builds of one library for different back ends, of which a program loads one."""

from __future__ import annotations

import re

from chol_wheels.family import Family
from chol_wheels.loading import libraries

_BACK_END = re.compile(
    r"(?<![a-z])(cuda|cu(?=\d)|gpu|rocm|hip|xpu|sycl|cpu|vulkan|opencl)[-_.]?[\d_]*x?(?![a-z])"
    r"|(?<![\d.])1[1-3]\d?(?!\d)",
    re.IGNORECASE,
)


def alternatives(family: Family) -> list[list[str]]:
    """Groups of binaries whose paths differ only in naming a back end, and that no link tells apart."""
    linked = {name.lower() for binary in family.binaries.values() for name in binary.needed}
    groups: dict[tuple[str, frozenset[str]], list[str]] = {}
    for path, binary in family.binaries.items():
        known_as = frozenset({binary.file.name.lower(), (binary.soname or "").lower()} & linked)
        groups.setdefault((_BACK_END.sub("*", path), known_as), []).append(path)
    return [group for group in groups.values() if len(group) > 1]


def majors(family: Family, path: str) -> set[int]:
    """The CUDA major versions that a binary links."""
    return {major for name in family.binaries[path].needed if (major := libraries.major(name))}


def platform(family: Family, path: str) -> str | None:
    """The other vendor's platform that a binary is built on, if it is not built on NVIDIA's."""
    needed = family.binaries[path].needed
    if any(libraries.is_nvidia(name) or libraries.is_driver(name) for name in needed):
        return None
    return next(filter(None, map(libraries.platform, needed)), None)
