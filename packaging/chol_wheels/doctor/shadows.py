"""Files that LD_LIBRARY_PATH and LD_PRELOAD put before the environment's own."""

from __future__ import annotations

import posixpath
from collections.abc import Callable, Iterator
from pathlib import Path

from chol.cuda import provenance
from chol_wheels import elf
from chol_wheels.doctor.environment import Environment
from chol_wheels.findings import Finding, Kind, Severity
from chol_wheels.linker import Route

VARIABLES = (Route.LIBRARY_PATH, Route.PRELOAD)


def check(environment: Environment) -> Iterator[Finding]:
    for path in environment.own:
        yield from _other_release(environment, path)
        yield from _damaged(environment, path)


def removal(environment: Environment, name: str, is_sound: Callable[[str], bool]) -> str:
    """Advice on all the entries to take out, so that no other copy steps in where the first was."""
    library_path, preload = list(environment.library_path), list(environment.preload)
    while True:
        linker = environment.linker_under(library_path, preload)
        link = linker.find(name)
        if link.path is None or link.route not in VARIABLES or is_sound(link.path):
            break
        if link.route is Route.PRELOAD:
            preload = [
                each for each in preload if environment.preloaded_by(each, linker).get(name) != link.path
            ]
        else:
            library_path = [each for each in library_path if Path(each, name).absolute() != Path(link.path)]
    taken = {
        Route.PRELOAD: [each for each in environment.preload if each not in preload],
        Route.LIBRARY_PATH: [
            each or "the empty entry" for each in environment.library_path if each not in library_path
        ],
    }
    steps = (f"{' and '.join(dict.fromkeys(each))} out of {route}" for route, each in taken.items() if each)
    return f"Take {', and '.join(steps)}."


def _other_release(environment: Environment, path: str) -> Iterator[Finding]:
    def is_sound(other: str) -> bool:
        return provenance.same_release(Path(other), Path(path))

    name, owners, wheel = (
        posixpath.basename(path),
        environment.owners,
        environment.wheels[environment.own[path]],
    )
    shadow = environment.linker.find(name)
    if shadow.path is None or shadow.route not in VARIABLES or is_sound(shadow.path):
        return
    diverted = [link for link in environment.links if link.path == shadow.path and link.requester in owners]
    victims = sorted({owners[link.requester].name for link in diverted})
    gaps = environment.linker.gaps(diverted)
    version = provenance.file_version(Path(shadow.path)) or "version unknown"
    message = f"{shadow.route} puts {shadow.path} ({version}) before the {name} of {wheel}"
    message += f", for {', '.join(victims)}." if victims else ", for whatever opens it by name."
    message += f" It lacks {gaps[0]}." if gaps else ""
    severity = Severity.ERROR if victims else Severity.WARNING
    symbols = tuple(dict.fromkeys(symbol for gap in gaps for symbol in gap.symbols))
    yield Finding(Kind.SHADOWED, wheel.name, message, removal(environment, name, is_sound), severity, symbols)


def _damaged(environment: Environment, path: str) -> Iterator[Finding]:
    """Files on LD_LIBRARY_PATH that have a library's name and are none: the linker stops at those."""
    wheel = environment.wheels[environment.own[path]]
    for folder in environment.linker.library_path:
        file = Path(folder, posixpath.basename(path))
        if environment.read(str(file)):
            break
        if environment.read(path) and _is_unloadable(file):
            message = f"LD_LIBRARY_PATH puts {file}, which is damaged, before that of {wheel}."
            yield Finding(Kind.SHADOWED, wheel.name, message, f"Take {folder} out of LD_LIBRARY_PATH.")


def _is_unloadable(file: Path) -> bool:
    try:
        return elf.read(file) is None
    except elf.DamagedBinaryError:
        return True
    except OSError:
        return False
