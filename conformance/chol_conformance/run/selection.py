"""Choosing among cases: by operation, by pattern, then by shard."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase

from chol.errors import InputError, NothingRanError
from chol_conformance.model.case import Case, Operation
from chol_conformance.model.contract import Contract
from chol_conformance.operations import DEFAULT, DEFINITIONS, with_companions
from chol_conformance.targets import Target


def operations_for(contract: Contract, asked: Sequence[Operation]) -> tuple[Operation, ...]:
    """What a target is judged on. If nothing is asked for, that is Cholesky, or else whatever it has."""
    own = with_companions(contract.operations)
    return tuple(name for name in asked or DEFAULT if name in own) or tuple(asked) or own


def possible_operations(targets: Iterable[Target], asked: Sequence[Operation]) -> tuple[Operation, ...]:
    """Those that may be due. What a user's function declares is not known until a worker has imported it."""
    if asked:
        return tuple(asked)
    each = (DEFINITIONS if x.library == "function" else operations_for(x.contract, ()) for x in targets)
    return with_companions(name for names in each for name in names)


def takes_part(target: Target, asked: Sequence[Operation]) -> bool:
    """Whether a run that names no target includes this one."""
    return target.library == "function" or not set(asked or DEFAULT).isdisjoint(target.contract.operations)


def select(
    cases: Sequence[Case], patterns: Sequence[str] = (), shard: tuple[int, int] | None = None
) -> tuple[Case, ...]:
    """The cases that match any of `patterns`, or one shard of them. Raises if there are none."""
    alternatives = [_terms(part, text) for text in patterns for part in re.split(r"\s+or\s+", text.strip())]
    chosen = [case for case in cases if not patterns or any(_holds(terms, case.id) for terms in alternatives)]
    if not chosen:
        example = (
            f" Case ids look like {cases[len(cases) // 2].id}; `run --list` shows them." if cases else ""
        )
        raise NothingRanError(f"no case matches -k {' or '.join(map(repr, patterns))}.{example}")
    if shard is None:
        return tuple(chosen)
    index, count = shard
    if index > len(chosen):
        raise NothingRanError(f"shard {index}/{count} is empty: only {len(chosen)} cases are selected.")
    # Dealt like cards, so that every shard gets its share of the large cases.
    return tuple(chosen[index - 1 :: count])


def _terms(conjunction: str, pattern: str) -> list[tuple[str, bool]]:
    """Pairs of a glob and whether it must match."""
    terms = [re.fullmatch(r"(not\s+)?([^\s()]+)", term) for term in re.split(r"\s+and\s+", conjunction)]
    if not all(terms):
        raise InputError(
            f"cannot read -k {pattern!r}. Give a part of a case id, with * for any text, "
            "or several joined by `and`, `or` and `not`, without parentheses."
        )
    return [(f"*{term[2]}*", not term[1]) for term in terms if term]


def _holds(terms: Sequence[tuple[str, bool]], case_id: str) -> bool:
    return all(fnmatchcase(case_id, glob) == wanted for glob, wanted in terms)
