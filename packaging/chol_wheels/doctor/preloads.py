"""Which of an installed package's links its own Python code meets, by loading the library first."""

from __future__ import annotations

import platform
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from chol_wheels import archive, needs
from chol_wheels.elf import Binary
from chol_wheels.family import Family
from chol_wheels.installation import Package
from chol_wheels.linker import Link
from chol_wheels.loading import libraries
from chol_wheels.loading.sources import Extension, Preload, Sources, module_name


def unmet(package: Package, links: Iterable[Link], read: Callable[[str], Binary | None]) -> Iterator[Link]:
    """Those of `links` whose library is not seen to be loaded before the binary that needs it."""
    root = Path(package.root)
    files = {f"{archive.SITE}/{member}": root / member for member in package.members}
    files = {path: file for path, file in files.items() if file.is_file()}
    binaries = {
        path: binary
        for path, file in files.items()
        if str(file) in package.libraries and (binary := read(str(file)))
    }
    family = Family((), platform.machine(), binaries, {}, (), (), files=files)
    sources = Sources(family)
    paths = {str(file): path for path, file in files.items()}

    def is_met(link: Link, *modules: str) -> bool:
        for event in sources.importing(*modules):
            if isinstance(event, Extension) and event.path == paths[link.requester]:
                break
            if isinstance(event, Preload):
                loaded = [name for name in wanted if event.loads and event.names(name)]
            else:
                loaded = list(binaries[event.path].needed) if isinstance(event, Extension) else []
            if any(link.name in (name, *libraries.brought_by(name, major)) for name in loaded):
                return True
        return False

    major = needs.likely_major(family)
    wanted = {name for binary in binaries.values() for name in binary.needed if libraries.is_nvidia(name)}
    for link in links:
        module = module_name(paths[link.requester])
        if module not in sources.extensions:
            met = is_met(link, *sources.packages)
        elif not (met := is_met(link, module)):
            importers = sources.importers(module)
            met = bool(importers) and all(is_met(link, each) for each in importers)
        if not met:
            yield link
