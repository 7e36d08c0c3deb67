"""Signs that a library is loaded in some way that we could not follow. With one, its absence is no error."""

from __future__ import annotations

import functools
import posixpath
import re

from packaging.utils import canonicalize_name

from chol_wheels.family import shown
from chol_wheels.loading import libraries, opened
from chol_wheels.loading.process import TORCH_LIBRARY
from chol_wheels.loading.sources import Extension, Outsider, Preload
from chol_wheels.loading.supply import INERT
from chol_wheels.loading.trace import Role, Trace, Use

_MAY_LOAD_CUDA = re.compile(r"torch|tensorflow|jax|paddle|triton|gpu|^(cu|nv|lib)")


class Doubts:
    def __init__(self, trace: Trace) -> None:
        self.trace, self.family, self.supply = trace, trace.family, trace.supply
        self.known = {each.name for each in trace.uses if not libraries.is_system(each.name)}
        self.known |= {each.file.name for each in self.family.binaries.values() if not each.is_extension}

    def unseen_load(self, use: Use) -> str | None:
        """A sentence on what may load the library before it is needed."""
        binary, optional = self.family.binaries.get(use.root.path), use.root.role is Role.OPTIONAL
        if binary and binary.is_program:
            return "The package may start it with a search path of its own." if optional else None
        if preload := self.loader_of(use):
            return f"Code in {preload.where} may load it first."
        if module := self._imported_first(use):
            return f"Importing {module} may load it first."
        return self._other_binary(use) if optional and not (binary and binary.is_extension) else None

    def loader_of(self, use: Use) -> Preload | None:
        """Code that names the library, or that runs before the use and names nothing that we know."""
        bringing = [name for name in self.known if use.name in (name, *self.supply.brought_by(name))]

        def names_it(preload: Preload) -> bool:
            return any(map(preload.names, bringing))

        def is_opaque(preload: Preload) -> bool:
            unnamed = preload.loads and not preload.names_a_file and not any(map(preload.names, self.known))
            return unnamed or (self.family.windows and preload.adds_folders and preload.is_open_ended)

        earlier = [each for each in use.root.events if isinstance(each, Preload)]
        if found := next(filter(names_it, earlier), None) or next(filter(is_opaque, earlier), None):
            return found
        # Code that we did not see called may be called all the same, but not if we saw it called too late.
        too_late = Extension(use.root.path, guarded=False) in self._start and any(
            isinstance(each, Preload) and names_it(each) for each in self._start
        )
        return None if too_late else next(filter(names_it, self.trace.sources.preloads), None)

    def windows_toolkit(self, use: Use) -> str | None:
        """A sentence on why a Windows wheel may count on a CUDA that it does not require."""
        if self.supply.requires("torch"):
            return "PyTorch's CUDA builds for Windows, which are not on PyPI, hold it."
        for preload in (each for each in use.root.events if isinstance(each, Preload)):
            if preload.by_pathfinder or any(each.startswith(("CUDA_", "PATH")) for each in preload.strings):
                return f"Code in {preload.where} looks for the user's CUDA Toolkit."
        return None

    @functools.cached_property
    def _start(self) -> list[Preload | Extension | Outsider]:
        return self.trace.sources.importing(*self.trace.sources.packages)

    def _imported_first(self, use: Use) -> str | None:
        requester = self.family.binaries.get(use.requester)
        if (
            requester
            and libraries.is_nvidia(use.name)
            and any(map(TORCH_LIBRARY.fullmatch, requester.needed))
        ):
            return "torch"
        for event in use.root.events:
            if isinstance(event, Outsider) and self._may_load(event.name, use.name):
                return event.name
            if (
                isinstance(event, Extension)
                and event.path != use.requester
                and event.path in self.family.binaries
            ):
                openings = opened.openings(self.family.binaries[event.path])
                if any(each.spelled and use.name in each.names for each in openings):
                    return shown(event.path)
        return None

    def _may_load(self, package: str, library: str) -> bool:
        name = canonicalize_name(package)
        if name in INERT or name in ("nvidia", "cuda") or not package[:1].isalpha():
            return False
        if not libraries.is_nvidia(library):
            return bool(self.supply.outside)
        required = any(canonicalize_name(each.name).startswith(name) for each in self.supply.outside)
        return required or _MAY_LOAD_CUDA.search(name) is not None

    def _other_binary(self, use: Use) -> str | None:
        """A plug-in's host may load them in an order that works."""
        for each in self.trace.uses:
            if each.path and use.name in (each.name, *self.supply.brought_by(each.name)):
                return f"It loads if {shown(each.root.path)} is loaded first."
        if any(posixpath.basename(each.path) == use.name for each in self.trace.roots):
            return "It loads if that library is loaded first."
        return None
