"""What a wheel's binaries ask of the libraries in the table of symbols."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping

from chol.cuda import pins
from chol_wheels import needs, nvidia
from chol_wheels.elf import Binary
from chol_wheels.family import Family, shown
from chol_wheels.loading import libraries
from chol_wheels.symbols import gaps, reading, table
from chol_wheels.symbols.bounds import Demand
from chol_wheels.symbols.gaps import Use


def of(
    family: Family, entry: pins.Pins | None = None, names: Iterable[str] = (), *, opened: bool = True
) -> Demand:
    """The demand of a family, or of it and of further components by `names`."""
    entry = entry or pins.for_major(needs.likely_major(family))
    binaries = {
        p: b for p, b in family.binaries.items() if not nvidia.is_library_wheel(family.owners[p].name)
    }
    uses = [*linked(binaries, entry), *gaps.plain_uses(entry.closure(names))]
    if opened:
        late = (each for each in needs.of(family) if not each.linked and each.part.major == entry.major)
        uses += [Use(shown(each.requester), each.part.component.distribution, each.library) for each in late]
    return Demand(entry, tuple(uses), family.machine)


def linked(binaries: Mapping[str, Binary], entry: pins.Pins) -> Iterator[Use]:
    """What these binaries, by their installed paths, link of one CUDA major version."""
    for path, binary in binaries.items():
        for soname, symbols in reading.imports(binary).items():
            if part := next((each for each in nvidia.providers(soname) if each.major == entry.major), None):
                name = part.component.distribution
                yield Use(
                    shown(path), name, soname, symbols - _from_elsewhere(binary, symbols, name, binaries)
                )


def _from_elsewhere(
    binary: Binary, symbols: frozenset[str], distribution: str, binaries: Mapping[str, Binary]
) -> set[str]:
    """Those of `symbols` that only their names tie to a distribution, and that another library may supply."""
    loose = {symbol for symbol in symbols if not binary.symbols.undefined[symbol]}
    if not loose:
        return loose
    own = {symbol for symbol in loose for each in binaries.values() if symbol in each.symbols.exported}
    seen = {path.rpartition("/")[2] for path in binaries} | libraries.manylinux()
    if all(name in seen or name.startswith("ld-") or nvidia.component_name(name) for name in binary.needed):
        return own
    releases = table.shipped()[distribution].values()
    return own | loose.difference(*(each.exports for r in releases for each in r.libraries.values()))
