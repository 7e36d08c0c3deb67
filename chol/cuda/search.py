"""Finding cuSOLVER and the libraries it needs on disk. Nothing here loads anything."""

from __future__ import annotations

import importlib.metadata
import os
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from chol.cuda import pins
from chol.cuda.process import short_name
from chol.errors import UnavailableError

VARIABLE = "CHOL_CUSOLVER"
LINK_LIBRARY = "libchol_cusolver.so"
WHEELS = "NVIDIA wheels"

# Under a folder that the user names: where libraries lie flat, and where wheels may have been unpacked.
_FLAT = ("", "lib64", "lib", "bin", "bin/x64")
_SITES = ("", "*", "lib/python*/site-packages", "Lib/site-packages")


@dataclass(frozen=True, slots=True)
class Wanted:
    """A library to load, as one platform names it and places it in a wheel."""

    name: str
    file_name: str
    folder: str


@dataclass(frozen=True, slots=True)
class Found:
    """A library and its file. With no path, it is left to the system's own search."""

    wanted: Wanted
    path: Path | None
    source: str


@dataclass(frozen=True, slots=True)
class Selection:
    """The files to load, in order, ending with cuSOLVER; and a binary distribution's link to them."""

    major: int
    files: tuple[Found, ...]
    link: Path | None = None


def _cupy_major() -> int | None:
    for major, entry in pins.table().items():
        if next(iter(importlib.metadata.distributions(name=entry.cupy_distribution)), None):
            return major
    return None


@dataclass(frozen=True, slots=True)
class Search:
    """Where to look. The defaults describe this process."""

    environ: Mapping[str, str] = field(default_factory=lambda: os.environ)
    sites: Sequence[Path] = field(default_factory=lambda: [Path(entry).absolute() for entry in sys.path])
    windows: bool = sys.platform == "win32"
    cupy_major: int | None = field(default_factory=_cupy_major)

    def select(self) -> tuple[Selection | None, list[str]]:
        """The first place that has cuSOLVER, and what was missing from those before it."""
        tried: list[str] = []
        for step in (self._named_by_user, self._binary_distribution, self._nvidia_wheels):
            outcome = step()
            if isinstance(outcome, Selection):
                return outcome, tried
            tried.append(outcome)
        return None, tried

    def wanted(self, major: int, component: str = "cusolver") -> tuple[Wanted, ...]:
        """A component's libraries and those they need, in the order in which to load them."""
        return tuple(
            Wanted(short_name(soname), dll, each.dll_folder)
            if self.windows and each.dll_folder
            else Wanted(short_name(soname), soname, each.folder)
            for each in pins.for_major(major).closure([component])
            for soname, dll in zip(each.sonames, each.dlls, strict=True)
        )

    def in_wheels(self, wanted: Wanted, first: Iterable[Path] = ()) -> Path | None:
        """A library's file among the installed NVIDIA wheels."""
        paths = (site / wanted.folder / wanted.file_name for site in (*first, *self.sites))
        return next(filter(os.path.isfile, paths), None)

    def dll_folders(self, selection: Selection) -> list[Path]:
        """The folders that Windows must search for what the selected libraries themselves open."""
        paths = [found.path for found in selection.files if found.path]
        # Newer cuBLAS opens NVRTC as it runs. In wheels for CUDA 12, that has a folder of its own.
        (nvrtc,) = self.wanted(selection.major, "nvrtc")
        beside = self.in_wheels(nvrtc, first=paths[-1].parents[: nvrtc.folder.count("/") + 2])
        return list(dict.fromkeys(path.parent for path in (*paths, beside) if path))

    def _majors(self) -> list[int]:
        return sorted(pins.table(), key=lambda major: (major != self.cupy_major, -major))

    def _named_by_user(self) -> Selection | str:
        if not (value := self.environ.get(VARIABLE)):
            return f"{VARIABLE}: not set"
        place = Path(os.path.abspath(os.path.expanduser(value)))  # noqa: PTH100, PTH111
        major, cusolver = self._cusolver_at(place)
        *needed, last = self.wanted(major)
        nearby = [cusolver.parent, *([place] if place.is_dir() else [])]
        if cusolver.parent.match(last.folder):
            nearby.append(cusolver.parents[last.folder.count("/") + 1])
        files = []
        for wanted in needed:
            path = next((path for folder in nearby for path in _within(folder, wanted)), None)
            files.append(Found(wanted, path, VARIABLE) if path else self._installed(wanted))
        return Selection(major, (*files, Found(last, cusolver, VARIABLE)))

    def _cusolver_at(self, place: Path) -> tuple[int, Path]:
        choices = {major: self.wanted(major)[-1] for major in self._majors()}
        names = " or ".join(wanted.file_name for wanted in choices.values())
        if place.is_dir():
            found = {
                path.resolve(): (major, path)
                for major, wanted in choices.items()
                for path in _within(place, wanted)
            }
            if len(found) == 1:
                return found.popitem()[1]
            listed = ", ".join(sorted(str(path) for _, path in found.values()))
            problem = f"holds more than one cuSOLVER ({listed})" if found else f"holds no {names}"
        elif place.is_file():
            for major, wanted in choices.items():
                if any(
                    pins.is_version(name, wanted.file_name) for name in (place.name, place.resolve().name)
                ):
                    return major, place
            problem = f"is not named {names}"
        else:
            problem = "does not exist"
        raise UnavailableError(
            f"{VARIABLE} is {place}, which {problem}. Point it at one cuSOLVER library, "
            "or at a folder with one release's libraries or unpacked wheels; or unset it."
        )

    def _binary_distribution(self) -> Selection | str:
        for major in self._majors():
            for site in self.sites:
                if os.path.isfile(link := site / f"chol_cu{major}" / LINK_LIBRARY):  # noqa: PTH113
                    source = f"chol-cu{major}"
                    files = tuple(self._installed(wanted, source, site) for wanted in self.wanted(major))
                    if absent := [found.wanted.file_name for found in files if found.path is None]:
                        raise UnavailableError(
                            f"{source} is installed without the NVIDIA wheels that hold "
                            f"{', '.join(absent)}. Run: {install_command(major)}"
                        )
                    return Selection(major, files, link)
        return f"{' or '.join(f'chol-cu{major}' for major in pins.table())}: not installed"

    def _nvidia_wheels(self) -> Selection | str:
        majors = [self.cupy_major] if self.cupy_major else self._majors()
        for major in majors:
            files = tuple(map(self._installed, self.wanted(major)))
            if files[-1].path:
                return Selection(major, files)
        names = (pins.for_major(major).components["cusolver"].distribution for major in majors)
        return f"{WHEELS}: {' or '.join(names)} is not installed"

    def _installed(self, wanted: Wanted, source: str = WHEELS, *first: Path) -> Found:
        path = self.in_wheels(wanted, first)
        return Found(wanted, path, source if path else "system search")


def _within(folder: Path, wanted: Wanted) -> Iterator[Path]:
    in_wheel = [f"{site}/{wanted.folder}" for site in _SITES]
    for below in (*_FLAT, *in_wheel, wanted.folder.removeprefix("nvidia/")):
        pattern = f"{below}/{wanted.file_name}".lstrip("/")
        # The fully versioned name counts only where the link that bears the SONAME is missing.
        yield from filter(
            Path.is_file, sorted(folder.glob(pattern)) or sorted(folder.glob(f"{pattern}.[0-9]*"))
        )


def pip_command(requirements: Iterable[str]) -> str:
    """The command that installs `requirements`, quoted for any shell."""
    command = "python -m pip install " + " ".join(f'"{requirement}"' for requirement in requirements)
    if pins.TOOLKIT in command and sys.platform == "linux":  # PyTorch's wheels for Windows require none
        command += f"  # PyTorch pins {pins.TOOLKIT} too; `chol-wheels pins --beside torch` says what fits"
    return command


def install_command(major: int) -> str:
    """The command that installs all that the GPU path needs."""
    return pip_command(pins.for_major(major).solver_requirements())
