"""Following the loader through a family: what each binary needs, and where it gets it."""

from __future__ import annotations

import dataclasses
import functools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, StrEnum, auto

from chol_wheels import archive, linker, nvidia
from chol_wheels.family import Family
from chol_wheels.linker import Link, Route
from chol_wheels.loading import backends, libraries, opened
from chol_wheels.loading.process import PATHFINDER, Process, Site, key
from chol_wheels.loading.sources import Event, Extension, Preload, Sources, module_name
from chol_wheels.loading.supply import Supply

TOLD_BY = "a path worked out in"


class How(StrEnum):
    LINKED = "linked"
    DELAYED = "delay-loaded"
    OPENED = "opened at run time"


class Role(Enum):
    """How much depends on a binary."""

    ESSENTIAL = auto()  # importing its package loads it, or the family has nothing else
    MODULE = auto()  # an extension module that is imported on request
    OPTIONAL = auto()  # a plug-in, one of several back ends, or a module whose failure to import is caught


@dataclass(frozen=True, slots=True)
class Root:
    """A file that Python loads itself, with the `events` that come before."""

    path: str
    role: Role
    events: tuple[Event, ...] = ()
    is_back_end: bool = False


@dataclass(frozen=True, slots=True)
class Use:
    """One need, as it arises when `root` is loaded. `path` and `via` are None if nothing meets it."""

    root: Root
    requester: str
    name: str
    how: How
    path: str | None = None
    via: str | None = None


@dataclass(frozen=True, slots=True)
class Trace:
    """Attributes:
    family: The family, less the binaries in `skipped`.
    skipped: The binaries that are for other machines or back ends, each with the reason.
    roots: The binaries that nothing in the family links, and the extension modules.
    uses: Every need of theirs, and of what they link.
    """

    family: Family
    skipped: dict[str, str]
    roots: tuple[Root, ...]
    uses: tuple[Use, ...]
    supply: Supply
    sources: Sources


def trace(family: Family, supply: Supply) -> Trace:
    sources = Sources(family)
    skipped = dict(_skipped(family, supply, sources))
    kept = {path: binary for path, binary in family.binaries.items() if path not in skipped}
    family = dataclasses.replace(family, binaries=kept, owners={path: family.owners[path] for path in kept})
    tracer = _Tracer(family, supply, sources)
    loads = tracer.loads()
    uses = [use for each in loads.values() for use in each]
    uses += tracer.late_uses(loads)
    uses += tracer.python_uses(uses)
    return Trace(family, skipped, tuple(loads), tuple(uses), supply, sources)


def _skipped(family: Family, supply: Supply, sources: Sources) -> Iterator[tuple[str, str]]:
    wanted = {name for binary in family.binaries.values() for name in binary.needed}
    platforms = {path: backends.platform(family, path) for path in family.binaries}
    for path, binary in family.binaries.items():
        if binary.is_foreign(family.machine) and not binary.is_extension and binary.file.name not in wanted:
            yield path, "for another architecture"
        elif (
            platforms[path]
            and not all(platforms.values())
            and Extension(path, guarded=False) not in sources.importing(*sources.packages)
        ):
            yield path, f"for {platforms[path]}"
    for group in backends.alternatives(family):
        majors = {path: max(found) for path in group if (found := backends.majors(family, path))}
        supplied = {
            major
            for path, major in majors.items()
            for name in family.binaries[path].needed
            if libraries.major(name) and supply.source(name, anywhere=True)
        }
        for path, major in majors.items():
            if major not in (supplied or {max(majors.values())}):
                yield path, f"for CUDA {major}, which the requirements do not install"


class _Tracer:
    def __init__(self, family: Family, supply: Supply, sources: Sources) -> None:
        self.family, self.supply, self.sources = family, supply, sources
        self.site = Site(family, supply)
        self.back_ends = {path for group in backends.alternatives(supply.family) for path in group}
        self.importing = functools.cache(lambda *modules: tuple(sources.importing(*modules)))

    def loads(self) -> dict[Root, list[Use]]:
        """A library that another loads is judged only as loaded by that other; a module, also alone."""
        binaries = self.family.binaries
        # Of NVIDIA's own wheels, only what the others load is judged.
        paths = [
            path for path in binaries if not libraries.is_nvidias(self.family.owners[path].name)
        ] or list(binaries)
        loads = dict(self._best(path) for path in paths if key(path) in self.site.paths)
        judged: dict[Root, list[Use]] = {}
        reached: set[str | None] = set()
        for root in sorted(
            loads, key=lambda root: -len({use.path for use in loads[root]} - {None, root.path})
        ):
            if root.path not in reached or binaries[root.path].is_extension:
                judged[root] = loads[root]
                reached.update(use.path for use in loads[root])
        return judged

    def late_uses(self, loads: dict[Root, list[Use]]) -> list[Use]:
        """What the loaded binaries delay-load or open by name, by which time their package is imported."""
        uses, seen = [], set()
        for root, links in loads.items():
            events = (
                *self.importing(*self._entries(root.path)),
                *root.events,
                Extension(root.path, guarded=False),
            )
            later = dataclasses.replace(root, events=events)
            for path in dict.fromkeys([root.path, *(use.path for use in links)]):
                if path in self.family.binaries and path not in seen and not self._is_nvidias_own(path):
                    seen.add(path)
                    uses += [
                        self._late(later, path, name, How.DELAYED)
                        for name in self.family.binaries[path].delayed
                    ]
                    uses += self._opened(later, path)
        return uses

    def python_uses(self, others: Sequence[Use]) -> list[Use]:
        """The libraries of the pins table that Python code opens, and that no binary has a use for."""
        known = {libraries.component(use.name) for use in others}
        uses: dict[str, Use] = {}
        for preload in (each for each in self.sources.preloads if each.loads):
            root = Root(f"{archive.SITE}/{preload.where}", Role.OPTIONAL, (preload,))
            named = [
                name
                for name in self.site.nvidia_names
                if libraries.component(name) not in known
                and (
                    name in preload.nearby
                    or (preload.by_pathfinder and libraries.short(name) in preload.nearby)
                )
            ]
            for short in dict.fromkeys(map(libraries.short, named)):
                name = self._choose([each for each in named if libraries.short(each) == short])
                if short not in uses or not uses[short].path:
                    uses[short] = self._late(root, root.path, name, How.OPENED)
        return list(uses.values())

    def _best(self, path: str) -> tuple[Root, list[Use]]:
        """A binary's load as its package has it or, if that falls short, as the modules that import it do."""
        first = self._load(self._root(path, self.importing(*self._entries(path))))
        if _met(first[1]) or first[0].role is Role.ESSENTIAL or not self.family.binaries[path].is_extension:
            return first
        importers = self.sources.importers(module_name(path))
        ways = [self._load(self._root(path, self.importing(each))) for each in importers]
        return ways[0] if ways and all(_met(uses) for _, uses in ways) else first

    def _entries(self, path: str) -> list[str]:
        """The packages through which a binary is reached."""
        name = module_name(path)
        own = [each for each in self.sources.packages if f"{name}.".startswith(f"{each}.")]
        # A module that lies in a namespace package is nobody's way in to other files.
        return own or [each for each in self.sources.packages if each in self.sources.scripts]

    def _root(self, path: str, events: tuple[Event, ...]) -> Root:
        binary, back_end = self.family.binaries[path], path in self.back_ends
        at_start = self.importing(*self._entries(path))
        if not binary.is_extension:
            named = [each for each in at_start if isinstance(each, Preload) and each.names(binary.file.name)]
            events = at_start[: at_start.index(named[0]) + 1] if named else events
            alone = not (self._has_main or binary.is_program) or len(self.family.binaries) == 1
            role = Role.ESSENTIAL if (named or alone) and not back_end else Role.OPTIONAL
            return Root(path, role, () if binary.is_program else events, back_end)
        arrivals = [each for each in events if isinstance(each, Extension) and each.path == path]
        if not arrivals:
            events = self.importing(*self._entries(path), module_name(path))
            arrivals = [each for each in events if isinstance(each, Extension) and each.path == path]
        if back_end or any(each.guarded for each in arrivals):
            role = Role.OPTIONAL
        else:
            role = Role.ESSENTIAL if Extension(path, guarded=False) in at_start else Role.MODULE
        return Root(path, role, events[: events.index(arrivals[0])] if arrivals else events, back_end)

    @functools.cached_property
    def _has_main(self) -> bool:
        """Whether Python is seen to load some binary itself, so that others may be mere plug-ins."""
        names = [binary.file.name for binary in self.family.binaries.values()]
        preloads = (each for each in self.importing(*self.sources.packages) if isinstance(each, Preload))
        return bool(self.sources.extensions) or any(each.names(name) for each in preloads for name in names)

    def _load(self, root: Root) -> tuple[Root, list[Use]]:
        # Most binaries need no help, and what Python does first can only help.
        process = Process(root.is_back_end)
        links = self.site.links(root.path, process)
        if not _met(links):
            process = self.site.after(root.events, root.is_back_end)
            links = self.site.links(root.path, process)
        return root, [self._use(root, link, How.LINKED, process) for link in links]

    @staticmethod
    def _use(root: Root, link: Link, how: How, process: Process) -> Use:
        via = process.loaders[key(link.name)] if link.route is Route.PRELOAD else link.route
        return Use(root, link.requester, link.name, how, link.path, via)

    def _opened(self, root: Root, path: str) -> Iterator[Use]:
        binary = self.family.binaries[path]
        for opening in opened.openings(binary):
            name = self._choose(opening.names)
            if opening.spelled or self._is_supported(path, opening.names):
                use = self._late(root, path, name, How.OPENED)
                source = self.supply.direct(name)
                if (
                    source
                    and not use.path
                    and not opening.spelled
                    and (via := self._teller(name, source.folder))
                ):
                    use = dataclasses.replace(use, path=f"{source.folder}/{name}", via=via)
                yield use

    def _teller(self, name: str, folder: str) -> str | None:
        """What gives a library's path to a binary that does not hold its name."""
        if self.supply.requires(PATHFINDER):
            return PATHFINDER
        where = self.sources.locating(name, folder)
        return where and f"{TOLD_BY} {where}"

    def _late(self, root: Root, path: str, name: str, how: How) -> Use:
        if libraries.is_system(name):
            return Use(root, path, name, how)
        process = self.site.after(root.events, root.is_back_end)
        # A plain LoadLibrary, which delay-loading also uses, looks in none of Python's DLL folders.
        if self.family.windows or path not in self.family.binaries:
            found = process.paths.get(key(name))
            return Use(root, path, name, how, found, found and process.loaders[key(name)])
        link = self.site.linker(process).find(name, list(dict.fromkeys([path, root.path])))
        return self._use(root, link, how, process)

    def _choose(self, names: Sequence[str]) -> str:
        """Of several versions of a library, the one that will be there, or else the likeliest."""
        majors = {part.major for part in nvidia.declared(self.family.requirements)} or self._hinted_majors
        return max(
            names,
            key=lambda name: (
                bool(self.supply.direct(name)),
                any(part.major in majors for part in libraries.parts(name)),
                bool(self.supply.extra_for(name)),
                name,
            ),
        )

    @functools.cached_property
    def _hinted_majors(self) -> set[int]:
        named = re.findall(r"cu(?:da)?-?(1\d)", " ".join(wheel.name for wheel in self.family.wheels))
        return {*map(int, named), *filter(None, map(libraries.major, self.site.needed))}

    def _is_supported(self, path: str, names: Sequence[str]) -> bool:
        """Whether anything but a function's name says that a binary opens one of these libraries."""
        binary = self.family.binaries[path]
        folders = {linker.expand(entry, path) for entry in (*binary.rpath, *binary.runpath)}
        return any(
            self.supply.direct(name)
            or self.supply.extra_for(name)
            or any(f"{archive.SITE}/{part.component.folder}" in folders for part in libraries.parts(name))
            for name in names
        )

    def _is_nvidias_own(self, path: str) -> bool:
        return libraries.is_nvidias(self.family.owners[path].name) or libraries.is_copy(
            self.family.binaries[path]
        )


def _met(links: Sequence[Link | Use]) -> bool:
    return all(each.path or libraries.is_system(each.name) for each in links)
