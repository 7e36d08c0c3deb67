"""What the words in a report mean, from words.toml."""

from __future__ import annotations

import functools
import re
import tomllib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from chol_conformance.model.case import Case, Scenario


class Advice(NamedTuple):
    meaning: str = ""
    remedy: str = ""


@functools.cache
def table() -> dict[str, dict[str, Any]]:
    with Path(__file__).with_suffix(".toml").open("rb") as file:
        return tomllib.load(file)


def on_fault(cause: str) -> Advice:
    return Advice(*table()["faults"].get(cause, ()))


def input_of(case: Case) -> str:
    """Such as "a random positive definite matrix (wishart/n3/single/float32/lower/c)"."""
    meaning = table()["families"].get(case.family)
    return f"{meaning} ({case.id})" if meaning else case.id


def names_in(conditions: Iterable[str], example: Case) -> tuple[tuple[str, str], ...]:
    """The families, layouts and scenarios that a finding names."""
    named = [example.family, *[example.layout] * (example.layout != "c")]
    named += [example.scenario.value] * (example.scenario is not Scenario.PLAIN)
    named += [name for condition in conditions for name in _names(condition)]
    meanings = table()["families"] | table()["layouts"] | table()["scenarios"]
    return tuple((name, meanings[name]) for name in dict.fromkeys(named) if name in meanings)


def _names(condition: str) -> Iterator[str]:
    yield from re.split(", | or ", re.sub("^not | (layout|call)$", "", condition))


def terms_in(text: str) -> dict[str, str]:
    """The terms of the trade that `text` uses."""
    lowered = text.lower()
    return {term: meaning for term, meaning in table()["terms"].items() if re.search(rf"\b{term}", lowered)}
