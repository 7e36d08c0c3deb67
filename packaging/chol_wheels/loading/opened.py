"""The NVIDIA libraries that a binary opens at run time, going by the strings in it."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterator
from dataclasses import dataclass

from chol_wheels import nvidia
from chol_wheels.elf import Binary
from chol_wheels.loading import libraries
from chol_wheels.pe import Dll

_SONAME = re.compile(rb"lib(?:cu|nv|nccl|npp)[\w-]{0,24}\.so(?:\.\d+)*(?:\.(?:%[a-z]|\{\})?)?(?=\0)")
_DLL = re.compile(rb"(?:cu|nv)[\w-]{2,32}\.dll(?=\0)", re.IGNORECASE)

# Code that builds a library's name as it runs still holds the names of the functions that it looks up.
_ENTRY_POINTS = {
    "cublas": (b"cublasCreate_v2", b"cublasLtCreate"),
    "cudart": (b"cudaRuntimeGetVersion",),
    "cudnn": (b"cudnnCreate", b"cudnnGetVersion"),
    "cufft": (b"cufftCreate", b"cufftPlanMany"),
    "curand": (b"curandCreateGenerator",),
    "cusolver": (b"cusolverDnCreate", b"cusolverSpCreate"),
    "cusparse": (b"cusparseCreate",),
    "nccl": (b"ncclCommInitRank",),
    "nvjitlink": (b"nvJitLinkCreate",),
    "nvrtc": (b"nvrtcCompileProgram",),
}
_STATIC_RUNTIME = b"CUDA driver version is insufficient for CUDA runtime version"


@dataclass(frozen=True, slots=True)
class Opening:
    """A library that a binary opens: any one of `names` will do. Unless `spelled`, we inferred the names."""

    names: tuple[str, ...]
    spelled: bool


@functools.lru_cache(maxsize=4096)
def openings(binary: Binary) -> tuple[Opening, ...]:
    """What a binary may open. A copy linked in statically leaves function names too: those are hints."""
    return tuple(_openings(binary, windows=isinstance(binary, Dll)))


def _openings(binary: Binary, *, windows: bool) -> Iterator[Opening]:
    if not windows and not {"dlopen", "dlmopen", "dlsym"} & binary.symbols.undefined.keys():
        return
    data = binary.constants()
    linked = [*binary.needed, *binary.delayed, binary.file.name]
    spelled: dict[str, set[str]] = {}
    for match in (_DLL if windows else _SONAME).findall(data):
        name = re.sub(r"\.(%[a-z]|\{\})?$", "", match.decode())
        if libraries.is_driver(name) or libraries.is_nvidia(name):
            spelled.setdefault(libraries.short(name), set()).add(name)
    for short in sorted(spelled.keys() - {libraries.short(libraries.unhashed(name)) for name in linked}):
        versioned = sorted(name for name in spelled[short] if not name.endswith(".so"))
        if names := versioned or _known_names(short, windows=windows):
            yield Opening(tuple(names), spelled=True)
    known = {libraries.component(name) for name in (*linked, *(min(names) for names in spelled.values()))}
    if _STATIC_RUNTIME in data:
        known.add("cudart")
    for component, functions in _ENTRY_POINTS.items():
        names = [] if component in known else _known_names(component, windows=windows)
        if names and any(function + b"\0" in data for function in functions):
            yield Opening(tuple(names), spelled=False)


def _known_names(short: str, *, windows: bool) -> list[str]:
    every = (name for part in nvidia.parts() for name in libraries.names_of(part, windows=windows))
    return sorted({name for name in every if libraries.short(name) == short})
