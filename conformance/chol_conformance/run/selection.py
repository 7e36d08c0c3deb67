"""Choosing among cases: by pattern, then by shard."""

from __future__ import annotations

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase

from chol.errors import InputError, NothingRanError
from chol_conformance.cases.case import Case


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
