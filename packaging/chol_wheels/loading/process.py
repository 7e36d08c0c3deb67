"""A model of the Python process: what is loaded once its imports and preloads have run."""

from __future__ import annotations

import functools
import posixpath
import re
from dataclasses import dataclass, field
from pathlib import Path

from chol_wheels import archive, nvidia
from chol_wheels.elf import Binary
from chol_wheels.family import Family
from chol_wheels.linker import Link, Linker, WindowsLinker
from chol_wheels.loading import libraries
from chol_wheels.loading.sources import Event, Extension, Outsider, Preload, module_name
from chol_wheels.loading.supply import Supply

PATHFINDER = "cuda-pathfinder"

# What `import torch` loads: its own libraries, and those of NVIDIA's that it requires and links.
TORCH_LIBRARY = re.compile(r"(lib)?(torch(_cpu|_cuda|_python)?|c10(_cuda)?|shm)\.(so|dll)")
_TORCH_LOADS = ("cublas", "cudart", "cudnn", "cufft", "curand", "cusparse", "nccl", "nvjitlink")


@dataclass(slots=True)
class Process:
    """What is loaded so far: for each name its path, and who loaded it.

    With `anywhere`, a library counts as installed if the oldest or the newest install has it.
    """

    anywhere: bool
    paths: dict[str, str] = field(default_factory=dict)
    loaders: dict[str, str] = field(default_factory=dict)
    dll_folders: list[str] = field(default_factory=list)

    def add(self, name: str, path: str, loader: str) -> None:
        self.paths.setdefault(key(name), path)
        self.loaders.setdefault(key(name), loader)


class Site:
    """The family and what its requirements install, as a process would find them."""

    def __init__(self, family: Family, supply: Supply) -> None:
        self.family, self.supply = family, supply
        self.paths = {
            key(path): path
            for path, each in family.binaries.items()
            if not each.is_foreign(family.machine) or each.is_extension
        }
        names = {name for each in family.binaries.values() for name in (*each.needed, *each.delayed)}
        tabled = (
            name for part in nvidia.parts() for name in libraries.names_of(part, windows=family.windows)
        )
        self.needed = sorted(name for name in names if not libraries.is_system(name))
        self.nvidia_names = sorted({*filter(libraries.is_nvidia, names), *tabled})
        self.after = functools.cache(self._after)

    def links(self, path: str, process: Process) -> list[Link]:
        def spelled(each: str) -> str:
            return self.paths.get(key(each), each)

        links = self.linker(process).load(path)
        return [
            Link(spelled(each.requester), each.name, each.path and spelled(each.path), each.route)
            for each in links
        ]

    def linker(self, process: Process) -> Linker:
        def read(path: str) -> Binary | None:
            if own := self.paths.get(key(path)):
                return self.family.binaries[own]
            folder, name = posixpath.split(path)
            source = self.supply.source(name, anywhere=process.anywhere) if archive.in_site(path) else None
            promised = path in process.paths.values() or (source and source.folder == folder)
            return Binary(Path(path), name) if promised else None

        kind = WindowsLinker if self.family.windows else Linker
        return kind(read, library_path=process.dll_folders, preloaded=process.paths)

    def _after(self, events: tuple[Event, ...], anywhere: bool) -> Process:
        process = Process(anywhere)
        for event in events:
            if isinstance(event, Preload):
                self._preload(event, process)
            elif isinstance(event, Extension) and key(event.path) in self.paths:
                self._keep(event.path, process, f"the import of {module_name(event.path)}")
            elif event == Outsider("torch") and self.supply.requires("torch"):
                self._import_torch(process)
        return process

    def _preload(self, preload: Preload, process: Process) -> None:
        loader = PATHFINDER if preload.by_pathfinder else f"a preload in {preload.where}"
        for name in self.nvidia_names:
            wanted = preload.loads and preload.names(name)
            if not (wanted or preload.adds_folders):
                continue
            source = (
                self.supply.source(name, anywhere=process.anywhere)
                if name in self.needed
                else self.supply.direct(name)
            )
            if source and preload.finds(source.folder, source.distribution):
                if preload.adds_folders and self.family.windows:
                    process.dll_folders.append(source.folder)
                for each in (name, *self.supply.brought_by(name)) if wanted else ():
                    if found := self.supply.source(each, anywhere=process.anywhere):
                        process.add(each, f"{found.folder}/{each}", loader)
        own = [path for path in self.paths.values() if preload.finds(posixpath.dirname(path))]
        if preload.adds_folders and self.family.windows:
            process.dll_folders += dict.fromkeys(map(posixpath.dirname, own))
        libraries_named = (path for path in own if preload.loads and preload.names(posixpath.basename(path)))
        for path in [each for each in libraries_named if not self.family.binaries[each].is_extension]:
            self._keep(path, process, loader)

    def _keep(self, path: str, process: Process, loader: str) -> None:
        """Load one of the family's binaries into the process."""
        for link in self.links(path, process):
            if link.path:
                for name in self.supply.brought_by(link.name):
                    if found := self.supply.direct(name):
                        process.add(name, f"{found.folder}/{name}", loader)
                process.add(link.name, link.path, loader)
        # Only its SONAME makes a loaded library answer for a name.
        if soname := self.family.binaries[path].soname:
            process.add(soname, path, loader)

    def _import_torch(self, process: Process) -> None:
        for name in self.needed:
            if TORCH_LIBRARY.fullmatch(name):
                process.add(name, f"{archive.SITE}/torch/lib/{name}", "the import of torch")
            elif libraries.component(name) in _TORCH_LOADS and (
                source := self.supply.indirect(name, anywhere=process.anywhere)
            ):
                process.add(name, f"{source.folder}/{name}", "the import of torch")


def key(name: str) -> str:
    """Windows does not tell upper from lower case."""
    return name.lower() if libraries.is_dll(name) else name
