"""The reasons, other than an absent library, for which glibc's loader turns a file down."""

from __future__ import annotations

import ctypes
import functools
import posixpath
import re
import sys
from collections.abc import Iterator
from typing import Any

from chol_wheels import archive, elf
from chol_wheels.family import Family, shown
from chol_wheels.findings import Finding, Kind, Severity, some
from chol_wheels.loading import libraries
from chol_wheels.loading.sources import Preload
from chol_wheels.loading.trace import How, Role, Root, Trace

_EXECUTABLE = 1  # PF_X
_NO_DLOPEN = 0x40  # DF_1_NOOPEN
_STATIC_TLS = 0x10  # DF_STATIC_TLS
_SPARE_TLS_BYTES = 2048  # glibc sets aside about 1,700 bytes for all that is loaded after start-up
_PAGE = 4096
_LEGACY_GLIBC = {"manylinux1": (2, 5), "manylinux2010": (2, 12), "manylinux2014": (2, 17)}
_CUDA_FUNCTION = re.compile(r"(__)?(cu(da|blas|solver|sparse|fft|rand|dnn)?|nccl|nvrtc|nvJitLink)[A-Z]")


TORCH_SYMBOL = re.compile(r"aoti_torch_|torch_|_Z[A-Z]+(2at|3c10|5torch)")


def findings(trace: Trace) -> Iterator[Finding]:
    family = trace.family
    yield from _not_binaries(trace)
    if family.windows:
        yield from _foreign_modules(family)
        return
    roles: dict[str, set[Role]] = {root.path: {root.role} for root in trace.roots}
    for use in trace.uses:
        if use.path in family.binaries:
            roles.setdefault(use.path, set()).add(use.root.role)
    linked = {use.path for use in trace.uses}
    for path in roles:
        binary, wheel = family.binaries[path], family.owners[path]
        with elf.opened(binary.file) as file:
            faults = [*_glibc_faults(file, wheel)]
            if not binary.is_program or binary.is_extension or path in linked:
                faults += _file_faults(file, binary, family.machine)
            doubts = [] if binary.is_program else list(_tls_doubts(file))
        for reason, fix in faults:
            yield Finding(Kind.UNLOADABLE, wheel.name, f"{shown(path)} {reason}.", fix)
        for reason, fix in doubts:
            yield Finding(
                Kind.UNLOADABLE, wheel.name, f"{shown(path)} {reason}.", fix, Severity.WARNING, uncertain=True
            )
    yield from _missing_versions(trace)
    for root in trace.roots:
        yield from _undefined_symbols(trace, root)


def impostors(family: Family) -> dict[str, str]:
    """Files that are named as libraries are and are none, by their names."""
    named = (path for path in family.files if re.search(r"\.so(\.\d+)*$", path))
    return {posixpath.basename(path): path for path in named if path not in family.binaries}


def _not_binaries(trace: Trace) -> Iterator[Finding]:
    needed = {use.name for use in trace.uses if not use.path}
    for name, path in impostors(trace.supply.family).items():
        if name in needed or re.search(r"\.(cpython-[^.]+|abi3)\.so$", name):
            message = (
                f"{shown(path)} is not a shared library: perhaps a link or a linker script, stored as text."
            )
            fix = "Put the library's own bytes there: a wheel cannot hold a symbolic link."
            yield Finding(Kind.UNLOADABLE, trace.family.owner(path).name, message, fix)


def _foreign_modules(family: Family) -> Iterator[Finding]:
    for path, binary in family.binaries.items():
        if binary.is_foreign(family.machine):
            message = f"{shown(path)} is not built for {family.machine}."
            yield Finding(
                Kind.UNLOADABLE, family.owners[path].name, message, f"Build it for {family.machine}."
            )


def _file_faults(file: Any, binary: elf.Binary, machine: str) -> Iterator[tuple[str, str]]:
    segments = [each.header for each in file.iter_segments()]
    loaded = [each for each in segments if each.p_type == "PT_LOAD"]
    stack = next((each for each in segments if each.p_type == "PT_GNU_STACK"), None)
    again = "Link it again. If a tool such as strip or patchelf changed it, update that tool."
    if binary.is_foreign(machine):
        yield f"is not built for {machine}", f"Build it for {machine}."
    # On x86_64, a file that does not say gets an executable stack.
    elif stack.p_flags & _EXECUTABLE if stack else machine == "x86_64":
        yield (
            "asks for an executable stack, which glibc 2.41 and later refuse to a library that Python loads",
            "Link it with -Wl,-z,noexecstack, or run `patchelf --clear-execstack` on it.",
        )
    if binary.is_program:
        yield "is a program, and the loader takes only shared libraries", "Link it with -shared."
    if _flags(file, "DT_FLAGS_1") & _NO_DLOPEN:
        yield "is marked as not to be opened at run time", "Link it without -z nodlopen."
    if file["e_ident"]["EI_OSABI"] not in ("ELFOSABI_SYSV", "ELFOSABI_LINUX"):
        yield "is built for another operating system", "Build it on Linux."
    if any(each.p_offset + each.p_filesz > file.stream_len for each in loaded):
        yield "is cut short", again
    if any((each.p_vaddr - each.p_offset) % _PAGE for each in loaded):
        yield "has a segment that is not aligned to a page", again


def _tls_doubts(file: Any) -> Iterator[tuple[str, str]]:
    size = sum(each["p_memsz"] for each in file.iter_segments("PT_TLS"))
    if size > _SPARE_TLS_BYTES and _flags(file, "DT_FLAGS") & _STATIC_TLS:
        yield (
            f"has {size:,} bytes of thread-local storage: too many if, as it seems, they are static",
            "Compile it with -fPIC and -ftls-model=global-dynamic.",
        )


def _flags(file: Any, tag: str) -> int:
    return sum(each["d_val"] for each in next(file.iter_segments("PT_DYNAMIC")).iter_tags(tag))


def _needed_versions(file: Any) -> Iterator[tuple[str, str]]:
    for section in file.iter_sections("SHT_GNU_verneed"):
        for library, versions in section.iter_versions():
            yield from (
                (library.name, each.name) for each in versions if not each["vna_flags"] & 2
            )  # not weak


def _glibc_faults(file: Any, wheel: archive.Wheel) -> Iterator[tuple[str, str]]:
    promised = [
        _LEGACY_GLIBC.get(tag.platform.partition("_")[0]) or _numbers(r"manylinux_(\d+)_(\d+)_", tag.platform)
        for tag in wheel.tags
    ]
    needed = max((_numbers(r"GLIBC_(\d+)\.(\d+)", name) for _, name in _needed_versions(file)), default=())
    if all(promised) and needed > min(promised):
        oldest = ".".join(map(str, min(promised)))
        yield (
            f"needs glibc {needed[0]}.{needed[1]}, and the wheel's tag lets it install on {oldest}",
            f"Build it on that older glibc, or tag the wheel manylinux_{needed[0]}_{needed[1]}.",
        )


def _numbers(pattern: str, text: str) -> tuple[int, ...]:
    return tuple(map(int, match.groups())) if (match := re.match(pattern, text)) else ()


def _missing_versions(trace: Trace) -> Iterator[Finding]:
    binaries = trace.family.binaries

    @functools.cache
    def versions(path: str) -> tuple[set[tuple[str, str]], set[str]]:
        with elf.opened(binaries[path].file) as file:
            sections = file.iter_sections("SHT_GNU_verdef")
            defined = {next(names).name for each in sections for _, names in each.iter_versions()}
            return set(_needed_versions(file)), defined

    for requester, name, path in {(use.requester, use.name, use.path): None for use in trace.uses}:
        if path in binaries and requester in binaries and (defined := versions(path)[1]):
            wanted = {each for library, each in versions(requester)[0] if library == name}
            if absent := sorted(wanted - defined):
                message = f"{shown(requester)} needs version {some(absent)} of {shown(path)}, which lacks it."
                fix = "Ship the build of that library that it was linked against."
                yield Finding(Kind.UNLOADABLE, trace.family.owners[requester].name, message, fix)


def _undefined_symbols(trace: Trace, root: Root) -> Iterator[Finding]:
    """Python binds every symbol as it loads, so one that nothing defines is fatal even if never called."""
    binaries = trace.family.binaries
    uses = [use for use in trace.uses if use.root is root and use.how is How.LINKED]
    if any(not use.path and not libraries.is_system(use.name) for use in uses):
        return
    loaded = [path for path in dict.fromkeys([root.path, *(use.path for use in uses)]) if path in binaries]
    unread = {use.name for use in uses if use.path not in binaries}
    for path in loaded:
        absent = [
            symbol
            for symbol, library in binaries[path].symbols.undefined.items()
            if library not in unread
            and not any(symbol in binaries[each].symbols.exported for each in loaded)
            and not _may_be_elsewhere(symbol, frozenset(unread))
            and not any(symbol in each.symbols.exported for each in binaries.values())
        ]
        package = trace.family.owners[path].name
        if absent and all(map(TORCH_SYMBOL.match, absent)) and is_torch_bridge(trace, root):
            message = f"{shown(path)} takes symbols from PyTorch. That is taken for an optional feature."
            fix = "If every user needs it, require torch and link its libraries."
            yield Finding(Kind.MISSING_SYMBOL, package, message, fix, Severity.WARNING, tuple(sorted(absent)))
        elif absent:
            message = f"{shown(path)} needs {some(sorted(absent))}, which nothing that it links defines."
            fix = "Link the library that defines them, and ship the version that you link."
            # A library that was loaded globally may define them, and a plug-in's host may bind lazily.
            helped = any(isinstance(each, Preload) for each in root.events) or bool(trace.supply.outside)
            unsure = helped or (root.role is Role.OPTIONAL and not binaries[root.path].is_extension)
            severity = Severity.WARNING if unsure else Severity.ERROR
            yield Finding(Kind.MISSING_SYMBOL, package, message, fix, severity, tuple(sorted(absent)), unsure)


def is_torch_bridge(trace: Trace, root: Root) -> bool:
    """Whether a binary may be meant only for users who bring PyTorch, which its package does without."""
    return root.role is not Role.ESSENTIAL and not trace.supply.requires("torch") and len(trace.roots) > 1


def _may_be_elsewhere(symbol: str, unread: frozenset[str]) -> bool:
    """Whether Python, the system, or one of the libraries that we have not read, may define a symbol."""
    if _CUDA_FUNCTION.match(symbol):
        return any(libraries.is_nvidia(name) or libraries.is_driver(name) for name in unread)
    known = re.compile(r"lib(c|m|dl|rt|pthread|util|gcc_s|stdc\+\+)\.so|ld-linux")
    others = (name for name in unread if not known.match(name) and not libraries.component(name))
    return symbol.startswith(("Py", "_Py")) or any(others) or _in_python(symbol)


def _in_python(symbol: str) -> bool:
    """Whether Python's own C libraries define a symbol, which a binary can use without linking them."""
    return sys.platform != "linux" or hasattr(ctypes.CDLL(None), symbol)
