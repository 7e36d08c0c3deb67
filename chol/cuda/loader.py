"""Loading the cuSOLVER that the search selects, after the libraries that it needs."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import os
import sys
import threading
from dataclasses import dataclass
from pathlib import Path

from chol.cuda import driver, pins, process, provenance
from chol.cuda.search import VARIABLE, Found, Search, Selection, install_command
from chol.errors import UnavailableError

ALREADY_LOADED = "already loaded"

_lock = threading.Lock()


@dataclass(frozen=True, slots=True)
class LoadedLibrary(process.MappedLibrary):
    """A library that cuSOLVER runs on, and in `source` how it was found."""

    source: str


@dataclass(frozen=True, slots=True)
class Libraries:
    """A loaded cuSOLVER.

    Attributes:
        cusolver: The handle to look cuSOLVER's symbols up in.
        major: The CUDA major version that it was built for.
        loaded: nvJitLink, cuBLASLt, cuBLAS, cuSPARSE and cuSOLVER, in that order.
        link: The library of `chol-cu12` or `chol-cu13`, when `cusolver` is its handle.
    """

    cusolver: ctypes.CDLL
    major: int
    loaded: tuple[LoadedLibrary, ...]
    link: Path | None = None

    def __getitem__(self, name: str) -> LoadedLibrary:
        return {library.name: library for library in self.loaded}[name]

    @property
    def version(self) -> str:
        """cuSOLVER's own version, such as "12.0.4.66"; with no build number where nothing records it."""
        return self["cusolver"].version or "unknown"

    @property
    def release(self) -> str | None:
        """The CUDA release that shipped this cuSOLVER, such as "13.0.2"."""
        return pins.toolkit_release(
            self.version, *(lib.version or "" for lib in self.loaded if lib.name == "cublas")
        )


def load() -> Libraries:
    """Find and load cuSOLVER, once for the process. It takes no GPU and no driver.

    To choose a release with `CHOL_CUSOLVER`, call this before importing CuPy or a framework: they map
    cuBLAS on import, and the first library loaded under a name serves everything that asks for that name.

    Raises:
        UnavailableError: With the places tried, or the library that will not load and the cause.
    """
    with _lock:
        return _load()


@functools.cache
def _load() -> Libraries:
    search = Search()
    selection, tried = search.select()
    if selection is None:
        selection = _ask_pathfinder(search, tried)
    for found in selection.files:
        _refuse_other_release(found)
    if sys.platform == "win32":
        for folder in search.dll_folders(selection):
            os.add_dll_directory(str(folder))
    loaded: list[LoadedLibrary] = []
    for found in selection.files:
        loaded.append(_load_file(found, selection, loaded))
    if search.cupy_major not in (None, selection.major):
        _load_cublas_for_cupy(search)
    handle = _open(selection.link or loaded[-1].path, selection, loaded)
    return Libraries(handle, selection.major, tuple(loaded), selection.link)


def _ask_pathfinder(search: Search, tried: list[str]) -> Selection:
    """The last step of the search, which covers conda and system toolkits. It loads what it finds."""
    try:
        from cuda.pathfinder import load_nvidia_dynamic_lib

        result = load_nvidia_dynamic_lib("cusolver")
    except ImportError:
        outcome = "not installed"
    except (RuntimeError, OSError) as error:
        outcome = str(error).partition("\n")[0].partition(": No such file")[0]
    else:
        path = Path(result.abs_path)
        source = f"cuda-pathfinder ({result.found_via})"
        for major in pins.table():
            wanted = search.wanted(major)
            if (present := process.loaded_as(wanted[-1].file_name)) and present.samefile(path):
                paths = {each: process.loaded_as(each.file_name) for each in wanted}
                return Selection(major, tuple(Found(each, at, source) for each, at in paths.items() if at))
        outcome = f"found {path}, which is not of CUDA {' or '.join(map(str, pins.table()))}"
    places = "; ".join([*tried, f"cuda-pathfinder: {outcome}"])
    command = install_command(search.cupy_major or driver.best_major())
    raise UnavailableError(f"cuSOLVER was not found ({places}). Run: {command}")


def _refuse_other_release(found: Found) -> None:
    """A release chosen by name must be the one that runs, or results would be put down to the wrong one."""
    if found.source != VARIABLE or found.path is None:
        return
    present = process.loaded_as(found.wanted.file_name)
    if present and not provenance.same_release(present, found.path):
        raise UnavailableError(
            f"{VARIABLE} asks for {_with_version(found.path)}, but this process has already loaded "
            f"{_with_version(present)}, which would be used in its place. "
            "Call chol.cuda.load() before importing CuPy, PyTorch or JAX."
        )


def _with_version(path: Path) -> str:
    version = provenance.file_version(path)
    return f"{path} ({version})" if version else str(path)


def _load_file(found: Found, selection: Selection, before: list[LoadedLibrary]) -> LoadedLibrary:
    name = found.wanted.file_name
    source = found.source
    path = process.loaded_as(name)
    if path is None:
        _open(found.path or name, selection, before)
        path = found.path or process.loaded_as(name) or Path(name)
    elif not (found.path and provenance.same_release(path, found.path)):
        source = ALREADY_LOADED
    library = process.describe(found.wanted.name, path)
    return LoadedLibrary(library.name, library.path, library.version, library.distribution, source)


def _open(file: Path | str, selection: Selection, before: list[LoadedLibrary]) -> ctypes.CDLL:
    try:
        return ctypes.CDLL(str(file))
    except OSError as error:
        problem = f"{file} will not load: {str(error).removeprefix(f'{file}: ')}."
        if earlier := [_with_version(each.path) for each in before if each.source == ALREADY_LOADED]:
            advice = (
                f"It conflicts with what this process had already loaded: {', '.join(earlier)}. "
                "Call chol.cuda.load() before importing CuPy, PyTorch or JAX."
            )
        else:
            versions = ", ".join(f"{each.name} {each.version or each.path}" for each in before)
            advice = f"It was loaded over {versions}. " if versions else ""
            if selection.files[-1].source == VARIABLE:
                advice += f"{VARIABLE} must hold cuSOLVER, cuBLAS, cuSPARSE and nvJitLink of one release."
            else:
                advice += f"`chol-wheels doctor` tells more. Run: {install_command(selection.major)}"
        raise UnavailableError(f"{problem} {advice}") from None


def _load_cublas_for_cupy(search: Search) -> None:
    """CuPy would take the other major's cuBLAS, now loaded, for its own, and then fail to link to it."""
    assert search.cupy_major is not None
    for wanted in search.wanted(search.cupy_major, "cublas"):
        if process.loaded_as(wanted.file_name) is None and (path := search.in_wheels(wanted)):
            with contextlib.suppress(OSError):  # cuSOLVER does not need it; CuPy reports it if it does
                ctypes.CDLL(str(path))
