"""What a family's Python code loads, and in which order, read from its syntax trees.

An import runs a module's statements in turn. A statement *preloads* if it can reach a call such as
`ctypes.CDLL` through the names that it uses; the strings within its reach say which libraries.
"""

from __future__ import annotations

import fnmatch
import functools
import posixpath
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass

from chol_wheels import archive
from chol_wheels.family import Family, shown
from chol_wheels.loading import libraries
from chol_wheels.loading.syntax import Code, Module, ancestors

_PATHFINDER = "load_nvidia_dynamic_lib"
_ADD_FOLDER = "add_dll_directory"
_LOADERS = frozenset({"CDLL", "PyDLL", "WinDLL", "LoadLibrary", "LoadLibraryExW", "dlopen", _PATHFINDER})
_CALLS = _LOADERS | {_ADD_FOLDER, "load_library"}  # the last is PyTorch's, NumPy's and RAPIDS'
_MAX_SOURCE_BYTES = 2**21
_MAX_REACH = 60  # definitions followed, nearest first; in a large package, everything reaches everything


@dataclass(frozen=True, eq=False)
class Preload:
    """Code in `where` that loads libraries, with the `strings` and `identifiers` within its reach.

    `nearby` are the strings of that file alone, which are the likeliest to be meant for the loader.
    """

    where: str
    strings: frozenset[str]
    identifiers: frozenset[str]
    nearby: frozenset[str] = frozenset()

    @property
    def by_pathfinder(self) -> bool:
        return _PATHFINDER in self.identifiers

    @property
    def adds_folders(self) -> bool:
        return _ADD_FOLDER in self.identifiers

    @property
    def loads(self) -> bool:
        return bool(self.identifiers & _CALLS - {_ADD_FOLDER})

    @property
    def names_a_file(self) -> bool:
        """Whether it spells some library's file name out, and so is unlikely to compute another."""
        return any(re.fullmatch(r"[\w+-]+\.(so(\.\d+)*|dll)|kernel32", leaf) for leaf in self._leaves)

    @property
    def is_open_ended(self) -> bool:
        """Whether the folders that it adds depend on more than where it lies."""
        return bool(self._words & {"environ", "getenv", "glob", "rglob", "walk", "find_spec", "nvidia"})

    @functools.cached_property
    def _leaves(self) -> set[str]:
        return {re.split(r"[/\\]", each)[-1].lower() for each in self.strings}

    @functools.cached_property
    def _words(self) -> set[str]:
        return {
            word for each in self.strings | self.identifiers for word in re.split(r"[/\\.]", each.lower())
        }

    def names(self, library: str) -> bool:
        """Whether it holds this library's name: whole, short, as a glob, or up to its version."""
        library, short = library.lower(), libraries.short(library)
        # A short name is also a folder's, so it counts only where a file's name is made from it.
        assembles = self.by_pathfinder or any(
            each.startswith((".so", ".dll", "64_")) for each in self._leaves
        )
        if self._leaves & {library, f"lib{short}"} or (assembles and short in self._leaves):
            return True
        partial = (leaf for leaf in self._leaves if "*" in leaf or leaf.endswith((".so", ".so.", "64_")))
        return any(leaf.strip("*") and fnmatch.fnmatchcase(library, f"{leaf}*") for leaf in partial)

    def finds(self, folder: str, distribution: str = "") -> bool:
        """Whether it holds what it takes to find a folder of site-packages."""
        if self.by_pathfinder or distribution in self.strings:
            return True
        if shown(folder) == posixpath.dirname(self.where) and "__file__" in self.identifiers:
            return True
        first, *rest = shown(folder).lower().split("/")
        # A word may be cut short by a field of an f-string, as in f"cu{major}", or be left to a glob.
        searches = bool(self._words & {"*", "**", "rglob", "walk"})
        named = (searches or self._words & {word, word.rstrip("0123456789")} for word in rest[:1])
        at_home = first == self.where.lower().partition("/")[0]
        return (at_home or first in self._words | self._leaves) and all(named)


@dataclass(frozen=True, slots=True)
class Extension:
    """The import of one of the family's extension modules. `guarded` if its failure is caught."""

    path: str
    guarded: bool


@dataclass(frozen=True, slots=True)
class Outsider:
    """The import of a package that is neither the family's nor Python's."""

    name: str


Event = Preload | Extension | Outsider


class Sources:
    """The family's modules by their dotted names. Each is parsed when first needed."""

    def __init__(self, family: Family) -> None:
        self.family = family
        self.scripts = {module_name(path): path for path in family.files if path.endswith(".py")}
        self.extensions = {
            module_name(path): path for path, each in family.binaries.items() if each.is_extension
        }
        self._tops = {name.partition(".")[0] for name in (*self.scripts, *self.extensions)}
        self._parsed = functools.cache(self._parse)
        self._steps = functools.cache(self._read_steps)
        self._text = functools.cache(self._read_text)
        self._used = functools.cache(self._find_used)
        self._on_access = functools.cache(self._read_access)
        self._definition = functools.cache(self._find_definition)

    @functools.cached_property
    def packages(self) -> list[str]:
        """What a user imports: the outermost packages and modules, looking inside namespace packages."""
        names = {
            name for name in (*self.scripts, *self.extensions) if all(map(str.isidentifier, name.split(".")))
        }
        outermost = (name for name in names if not names & set(ancestors(name)[:-1]))
        # A loose script in a namespace package is a helper, often with needs of its own.
        loose = {
            name for name, path in self.scripts.items() if "." in name and not path.endswith("/__init__.py")
        }
        unused = r"(tests?|docs?|examples?|benchmarks?|scripts|setup|conftest|__main__)(\.|$)"
        return sorted(name for name in outermost if name not in loose and not re.match(unused, name))

    def importing(self, *names: str) -> list[Event]:
        """What happens, in order, as a fresh process imports these modules."""
        events: list[Event] = []
        seen: set[str] = set()
        # A stack, since chains of imports can run deeper than Python lets this recurse.
        stack: list[tuple[str | Preload, bool]] = [(name, False) for name in reversed(names)]
        while stack:
            step, guarded = stack.pop()
            if isinstance(step, Preload):
                events.append(step)
            elif parent := next((each for each in ancestors(step)[:-1] if each not in seen), None):
                stack += [(step, guarded), (parent, guarded)]
            elif step not in seen:
                seen.add(step)
                events += self._arrival(step, guarded)
                if step in self.scripts and step not in self.extensions:
                    stack += [(each, guarded or inner) for each, inner in reversed(self._steps(step))]
        return events

    def importers(self, name: str) -> list[str]:
        """The modules that import `name` as they are imported."""
        word = name.rpartition(".")[2]
        likely = (each for each, path in self.scripts.items() if word in self._text(path))
        return [
            each for each in likely if any(f"{step}.".startswith(f"{name}.") for step, _ in self._steps(each))
        ]

    @functools.cached_property
    def preloads(self) -> list[Preload]:
        """All the code that loads libraries, whether or not an import runs it."""
        found = []
        for name in self._loading_modules:
            module, leading = self._parsed(name), self._leading(name, _CALLS)
            codes = [
                *module.statements,
                *(code for each in module.names for code in module.definitions(each)),
            ]
            starts = (code for code in dict.fromkeys(codes) if code.calls and code.words & leading)
            found += [each for code in starts if (each := self._preload(name, code))]
        return found

    def locating(self, library: str, folder: str) -> str | None:
        """A file with a function that works out where a library lies, to tell a binary its path."""
        for name, path in self.scripts.items():
            if library.partition(".so")[0] in self._text(path):
                module = self._parsed(name)
                for code in (code for each in module.names for code in module.definitions(each)):
                    held = Preload(
                        shown(path), frozenset(code.strings), frozenset({*code.words, *code.imports})
                    )
                    if held.names(library) and held.finds(folder):
                        return held.where
        return None

    @functools.cached_property
    def _loading_modules(self) -> list[str]:
        return [
            name for name, path in self.scripts.items() if any(call in self._text(path) for call in _CALLS)
        ]

    @functools.cached_property
    def _loaders(self) -> frozenset[str]:
        """The functions, of any module, that may load a library. Only their callers are followed."""
        return _CALLS.union(*(self._leading(name, _CALLS) for name in self._loading_modules))

    def _leading(self, name: str, known: frozenset[str]) -> set[str]:
        """`known`, and the names in a module whose definitions lead to any of them."""
        module, leading = self._parsed(name), set(known)
        if known.isdisjoint(re.findall(r"\w+", self._text(self.scripts[name]))):
            return leading
        words = {
            each: set().union(*(code.words for code in module.definitions(each))) for each in module.names
        }
        words |= {alias: {each.rpartition(".")[2] for each in full} for alias, full in module.aliases.items()}
        while more := {each for each in words.keys() - leading if words[each] & leading}:
            leading |= more
        return leading

    def _arrival(self, name: str, guarded: bool) -> Iterator[Event]:
        parent, _, attribute = name.rpartition(".")
        # `from package import name` asks the package's __getattr__ first, where lazy packages preload.
        if name in self.extensions:
            if parent in self.scripts and (preload := self._on_access(parent, attribute)):
                yield preload
            yield Extension(self.extensions[name], guarded)
        elif name not in self._tops and not parent and name not in sys.stdlib_module_names:
            yield Outsider(name)

    def _read_access(self, package: str, attribute: str) -> Preload | None:
        for code in self._parsed(package).arms("__getattr__"):
            if (preload := self._preload(package, code)) and attribute in preload.strings:
                # What it loads for the package's other modules, it does not load for this one.
                others = {
                    each.rpartition(".")[2] for each in self.extensions if each.startswith(f"{package}.")
                }
                return Preload(preload.where, preload.strings - (others - {attribute}), preload.identifiers)
        return None

    def _read_steps(self, name: str) -> list[tuple[str | Preload, bool]]:
        module, path = self._parsed(name), self.scripts[name]
        if (
            not module.readable
        ):  # of a newer Python than ours, perhaps: we can tell only that it loads something
            calls = frozenset(each for each in _CALLS if each in self._text(path))
            return [(Preload(shown(path), frozenset(), calls), True)] if calls else []
        leading = self._leading(name, self._loaders)
        steps: list[tuple[str | Preload, bool]] = []
        # JAX calls each plug-in's initialize() before it loads the plug-in.
        called = module.definitions("initialize") if name.startswith("jax_plugins.") else []
        for code in (*module.statements, *called):
            steps += [(each, code.guarded) for each in code.imports]
            if code.calls and code.words & leading and (preload := self._preload(name, code)):
                steps.append((preload, code.guarded))
        return steps

    def _preload(self, name: str, start: Code) -> Preload | None:
        reached, queue = {start}, [(name, start)]
        for owner, code in queue:
            for other, each in self._used(owner, code):
                if each not in reached and len(queue) < _MAX_REACH:
                    reached.add(each)
                    queue.append((other, each))
        callers = [owner for owner, code in queue if code.words & _LOADERS]
        callers += [owner for owner, code in queue if code.words & _CALLS]
        if not callers:
            return None
        strings: set[str] = set()
        identifiers: set[str] = set()
        for owner, code in queue:
            aliases = self._parsed(owner).aliases
            strings.update(code.strings, self._configured(owner, code))
            identifiers.update(code.words, code.imports, *(aliases.get(word, ()) for word in code.words))
        nearby = frozenset(each for owner, code in queue if owner == callers[0] for each in code.strings)
        return Preload(shown(self.scripts[callers[0]]), frozenset(strings), frozenset(identifiers), nearby)

    def _find_used(self, name: str, code: Code) -> list[tuple[str, Code]]:
        return [pair for each in sorted(code.identifiers) for pair in self._definition(name, each)]

    def _find_definition(self, name: str, dotted: str, depth: int = 0) -> list[tuple[str, Code]]:
        """The code that a dotted name stands for in a module, following imports."""
        module = self._parsed(name)
        head, _, tail = dotted.partition(".")
        found = [(name, code) for code in module.definitions(head)]
        for target in module.aliases.get(head, ()) if depth < 4 else ():
            full = f"{target}.{tail}".rstrip(".")
            owner = next((each for each in reversed(ancestors(full)[:-1]) if each in self.scripts), None)
            if owner:
                found += self._definition(owner, full.removeprefix(f"{owner}."), depth + 1)
        return found

    def _configured(self, name: str, code: Code) -> Iterator[str]:
        """The words of the data files, beside a module, that its code names."""
        for each in code.strings:
            path = posixpath.join(posixpath.dirname(self.scripts[name]), each)
            if each.endswith((".json", ".toml", ".txt", ".yaml")) and path in self.family.files:
                yield from re.findall(r"[\w./*+-]+", self._text(path))

    def _read_text(self, path: str) -> str:
        with self.family.files[path].open(encoding="utf-8-sig", errors="replace") as stream:
            return stream.read(_MAX_SOURCE_BYTES)

    def _parse(self, name: str) -> Module:
        path = self.scripts[name]
        package = name if path.endswith("/__init__.py") else name.rpartition(".")[0]
        return Module(self._text(path), package, windows=self.family.windows)


def module_name(path: str) -> str:
    """The dotted name under which an installed file is imported; empty outside site-packages."""
    if not archive.in_site(path):
        return ""
    folder, name = posixpath.split(shown(path))
    return f"{folder}/{name.partition('.')[0]}".removesuffix("/__init__").strip("/").replace("/", ".")
