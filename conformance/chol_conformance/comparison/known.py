"""Naming the known faults in a history, which stores what happened and not what was expected."""

from __future__ import annotations

from dataclasses import replace

from chol_conformance.advice import declarations
from chol_conformance.records import Known, Record


def named(record: Record) -> Record:
    """Without its name, one fault's cases would be grouped with those of any other that fails that check."""
    marked = {}
    for result in record.faults:
        if not result.known and (found := declarations.covering(record.target, record.environment, result)):
            marked[id(result)] = replace(
                result, known=Known(found[0].summary, next(iter(found[0].links), None))
            )
    if not marked:
        return record
    return replace(record, results=tuple(marked.get(id(result), result) for result in record.results))
