"""The CUDA axis: a cuSOLVER with the libraries it needs, and the proof that a run really used them."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from chol.cuda import provenance, toolkit_release
from chol.cuda.search import VARIABLE, Search
from chol.errors import UnavailableError
from chol_conformance.environments import cache
from chol_conformance.environments.installer import Installer
from chol_conformance.records.record import Environment
from chol_wheels import releases


@dataclass(frozen=True, slots=True)
class CudaLibraries:
    """A release to install, or else a place on disk."""

    label: str
    release: str | None = None
    place: Path | None = None

    @classmethod
    def of_release(cls, name: str) -> CudaLibraries:
        release = releases.resolve(name)
        return cls(f"CUDA {release}", release=release)

    @classmethod
    def at(cls, place: Path) -> CudaLibraries:
        """Named for its CUDA release only if it holds that release's cuBLAS too."""
        try:
            versions = versions_at(place)
        except UnavailableError:
            versions = {}
        cusolver, cublas = versions.get("cusolver"), versions.get("cublas")
        label = f"cuSOLVER {cusolver}" if cusolver else place.absolute().name
        if cusolver and cublas and (release := toolkit_release(cusolver, cublas)):
            shipped = releases.components(release).get("cublas", "")
            label = f"CUDA {release}" if f"{shipped}.".startswith(f"{cublas}.") else label
        return cls(label, place=place.absolute())

    def provide(self, installer: Installer) -> Path:
        if self.place:
            return self.place
        assert self.release
        return cache.provide(self.label, releases.requirements(self.release), installer.unpack)


def files_at(place: Path) -> dict[str, Path]:
    """The libraries that a worker will take from `place`, by name."""
    selection, _ = Search({VARIABLE: str(place)}).select()
    files = selection.files if selection else ()
    return {found.wanted.name: found.path for found in files if found.path and found.source == VARIABLE}


def versions_at(place: Path) -> dict[str, str | None]:
    return {name: provenance.file_version(path) for name, path in files_at(place).items()}


def mismatch(asked: dict[str, str | None], environment: Environment) -> str | None:
    """How the libraries that a worker mapped depart from those asked for, if they do.

    A second cuBLAS is no harm, since CuPy may be of the other CUDA major. A second cuSOLVER is:
    nobody can tell which of the two answered.
    """
    for name, version in sorted(asked.items(), key=lambda item: item[0] != "cusolver"):
        mapped = {library.version for library in environment.libraries if library.name == name}
        found = bool(mapped) if version is None else version in mapped
        if not found or (name == "cusolver" and len(mapped) > 1):
            seen = " and ".join(sorted(each or "an unknown version" for each in mapped)) or "none"
            return f"{' '.join(filter(None, [name, version]))} was asked for, but the worker mapped {seen}"
    return None
