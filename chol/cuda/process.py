"""The CUDA and BLAS libraries that are really mapped into this process."""

from __future__ import annotations

import ctypes
import os
import re
import sys
from dataclasses import dataclass
from pathlib import Path

from chol.cuda import pins, provenance

_BLAS = re.compile(r"lib(?:scipy_)?(openblas|mkl_rt|blis|flexiblas|blas|lapack)(?![a-z])")
_DRIVER = "libcuda.so."
_VERSION_QUERIES = {
    "cusolver": "cusolverGetProperty",
    "cublas": "cublasGetProperty",
    "cublasLt": "cublasLtGetProperty",
    "cusparse": "cusparseGetProperty",
}


@dataclass(frozen=True, slots=True)
class MappedLibrary:
    """A shared library in this process.

    Attributes:
        name: Such as `cusolver`, `cublasLt`, `openblas`, or `cuda` for the driver.
        path: The file, absolute.
        version: The library's own version, where it can be told.
        distribution: The wheel that the file belongs to, if any.
    """

    name: str
    path: Path
    version: str | None
    distribution: str | None

    @property
    def relative_path(self) -> str:
        """The path within its wheel, or else the bare file name: safe to publish."""
        wheel = provenance.owner(self.path)
        return self.path.relative_to(wheel.root).as_posix() if wheel else self.path.name


def short_name(soname: str) -> str:
    """`cublasLt` for `libcublasLt.so.13`."""
    return pins.stem(soname).removeprefix("lib")


def loaded_as(file_name: str) -> Path | None:
    """The file that the system's loader would hand to anything that asks for this SONAME or DLL now."""
    if sys.platform == "win32":
        kernel32 = ctypes.WinDLL("kernel32")
        kernel32.GetModuleHandleW.restype = ctypes.c_void_p
        module = kernel32.GetModuleHandleW(file_name)
        buffer = ctypes.create_unicode_buffer(32768)
        if module and kernel32.GetModuleFileNameW(ctypes.c_void_p(module), buffer, len(buffer)):
            return Path(buffer.value)
        return None
    if sys.platform != "linux":
        return None
    try:
        library = ctypes.CDLL(file_name, mode=os.RTLD_NOLOAD)
    except OSError:
        return None
    # glibc's handle is a `struct link_map`, which opens with the load address and then the path.
    path = ctypes.cast(library._handle, ctypes.POINTER(ctypes.c_char_p))[1]
    return Path(os.path.abspath(os.fsdecode(path)))  # noqa: PTH100 (resolving links would leave the wheel)


def describe(name: str, path: Path) -> MappedLibrary:
    """Identify an NVIDIA library that is already loaded. Its own word on its version outranks its wheel's."""
    version = provenance.file_version(path)
    reported = _reported_version(name, path)
    if reported and not (version and pins.is_version(version, reported)):
        version = reported
    return MappedLibrary(name, path, version, _distribution(path))


def mapped() -> tuple[MappedLibrary, ...]:
    """The CUDA and BLAS libraries in this process now, by name. Loads none.

    A second copy of a library is left out when the first serves every request for their SONAME.
    PyTorch maps such idle copies of its own on import.
    """
    found = []
    blas = _blas_versions()
    files = {*_mapped_files(), *blas}
    for path in files:
        if name := _nvidia_name(path.name):
            if not _is_idle_copy(path, files):
                found.append(describe(name, path))
        elif match := _BLAS.match(path.name):
            found.append(MappedLibrary(match[1], path, blas.get(path), _distribution(path)))
    return tuple(sorted(found, key=lambda library: (library.name, library.path)))


def mapped_release() -> str | None:
    """The CUDA release of the cuSOLVER in this process; None unless there is exactly one, and it is known."""
    libraries = mapped()
    solvers = {each.version for each in libraries if each.name == "cusolver" and each.version}
    if len(solvers) != 1:
        return None
    cublas = (each.version for each in libraries if each.name == "cublas" and each.version)
    return pins.toolkit_release(solvers.pop(), *cublas)


def _is_idle_copy(path: Path, files: set[Path]) -> bool:
    soname = re.match(r".*\.so\.\d+", path.name)
    serving = loaded_as(soname[0]) if soname else None
    return serving is not None and serving.resolve() in files - {path}


def _distribution(path: Path) -> str | None:
    wheel = provenance.owner(path)
    return wheel.distribution if wheel else None


def _dll_names() -> dict[str, str]:
    return {
        dll.lower(): short_name(soname)
        for entry in pins.table().values()
        for component in entry.components.values()
        for soname, dll in zip(component.sonames, component.dlls, strict=False)
    }


def _nvidia_name(file_name: str) -> str | None:
    if file_name.startswith(_DRIVER) or any(entry.owner(file_name) for entry in pins.table().values()):
        return short_name(file_name)
    return _dll_names().get(file_name.lower()) if file_name.lower().endswith(".dll") else None


def _mapped_files() -> set[Path]:
    if sys.platform == "win32":
        return set(filter(None, map(loaded_as, _dll_names())))
    try:
        rows = [line.split(maxsplit=5) for line in Path("/proc/self/maps").read_bytes().splitlines()]
    except OSError:
        return set()
    code = (row[5] for row in rows if len(row) == 6 and b"x" in row[1] and row[5].startswith(b"/"))
    return {Path(os.fsdecode(name.removesuffix(b" (deleted)"))) for name in code}


def _blas_versions() -> dict[Path, str | None]:
    try:
        import threadpoolctl
    except ImportError:  # a worker's interpreter need have nothing but NumPy
        return {}
    pools = threadpoolctl.threadpool_info()
    return {Path(pool["filepath"]): pool["version"] for pool in pools if pool["user_api"] == "blas"}


def _reported_version(name: str, path: Path) -> str | None:
    if name not in _VERSION_QUERIES:
        return None
    try:
        query = ctypes.CDLL(str(path), mode=getattr(os, "RTLD_NOLOAD", 0))[_VERSION_QUERIES[name]]
    except (OSError, AttributeError):
        return None
    parts = [ctypes.c_int() for _ in ("major", "minor", "patch")]
    if any(query(index, ctypes.byref(part)) for index, part in enumerate(parts)):
        return None
    return ".".join(str(part.value) for part in parts)
