"""Putting the shards of a run back together."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import combinations

from chol.errors import InputError
from chol_conformance.records.record import Environment, Record


def merge(shards: Sequence[Record]) -> Record:
    """The record that one whole run would have written.

    A shard that is absent, or whose target never started, is named in `missing_shards`, and the record is
    then not `complete`. Raises `InputError` for shards that are not parts of one run.
    """
    if not shards or any(shard.shard is None for shard in shards):
        raise InputError("only records written with --shard can be merged")
    for one, other in combinations(shards, 2):
        if problem := _mismatch(one, other):
            raise InputError(f"{_name(one)} and {_name(other)} are not parts of one run: {problem}.")
    ran = sorted((shard for shard in shards if shard.unavailable is None), key=_position)
    if not ran:
        return replace(shards[0], shard=None)
    results = sorted((result for shard in ran for result in shard.results), key=lambda result: result.case.id)
    if len({result.case for result in results}) < len(results):
        raise InputError(
            f"the shards of {ran[0].target} overlap, so they were not cut from one selection of cases. "
            "Give every shard the same --suite, -k and --matrix."
        )
    missing = set(range(1, _position(ran[0])[1] + 1)) - {_position(shard)[0] for shard in ran}
    return replace(
        ran[0],
        environment=_union([shard.environment for shard in ran if shard.environment]),
        results=tuple(results),
        timings=tuple(timing for shard in ran for timing in shard.timings),
        shard=None,
        complete=not missing and all(shard.complete for shard in ran),
        missing_shards=tuple(sorted(missing)),
    )


def merge_all(records: Iterable[Record]) -> list[Record]:
    """`records` in their order, with each run's shards merged at the place of its first."""
    piles: list[list[Record]] = []
    for record in records:
        fitting = [pile for pile in piles if record.shard and not any(_mismatch(record, r) for r in pile)]
        if fitting:
            # Two runs in one environment can be told apart only by the folders that their shards lie in.
            max(reversed(fitting), key=lambda pile: _shared_folders(record, pile[-1])).append(record)
        else:
            piles.append([record])
    return [merge(pile) if pile[0].shard else pile[0] for pile in piles]


def _shared_folders(one: Record, other: Record) -> int:
    return len(set(one.source.parents) & set(other.source.parents)) if one.source and other.source else 0


def _position(shard: Record) -> tuple[int, int]:
    return shard.shard or (0, 0)


def _name(shard: Record) -> str:
    return str(shard.source or "shard {} of {}".format(*_position(shard)))


def _facts(shard: Record) -> dict[str, object]:
    """What must agree. The platform may not: a CI service runs each shard on a machine of its own."""
    facts: dict[str, object] = {
        "target": shard.target,
        "label": shard.label,
        "suite": shard.suite,
        "chol version": shard.chol_version,
        "number of shards": _position(shard)[1],
    }
    if environment := shard.environment:
        facts |= {"GPU": environment.gpu, "environment variables": environment.variables}
        for library in environment.libraries:  # NumPy and SciPy each bring an OpenBLAS
            origin = f" in {library.distribution}" if library.distribution else ""
            facts[f"{library.name} version{origin}"] = library.version
    return facts


def _mismatch(one: Record, other: Record) -> str | None:
    ours, theirs = _facts(one), _facts(other)
    for name, value in ours.items():
        if theirs.get(name, value) != value:
            return f"they differ in {name} ({value} and {theirs[name]})"
    return "they are the same shard" if one.shard == other.shard else None


def _union(environments: Sequence[Environment]) -> Environment | None:
    """A library that is loaded on first use may be mapped in only some shards."""
    if not environments:
        return None
    fullest = max(environments, key=lambda environment: len(environment.libraries))
    libraries = (library for environment in (fullest, *environments) for library in environment.libraries)
    return replace(fullest, libraries=tuple(dict.fromkeys(libraries)))
