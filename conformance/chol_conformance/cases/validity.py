"""Which cases can be made at all, and what is known of them before they are."""

from __future__ import annotations

import difflib
import math
from collections.abc import Collection

from chol.errors import InputError
from chol_conformance.cases.users import is_users
from chol_conformance.inputs.layouts import LAYOUTS
from chol_conformance.model.case import ALIASING, Case, Truth
from chol_conformance.operations import DEFINITIONS
from chol_conformance.operations.definition import Definition

_MOST_AXES = 30


def truth_of(case: Case) -> Truth:
    """What the construction proves about the worst member. For a user's matrix, its trial may know more."""
    if not case.rows * case.n * math.prod(case.batch):
        return Truth.FACTORS
    return Truth.BORDERLINE if is_users(case) else DEFINITIONS[case.operation].families[case.family].truth


def check_case(case: Case) -> None:
    if reason := why_invalid(case):
        raise InputError(f"{case.id} is not a case: {reason}")


def why_invalid(case: Case) -> str | None:
    """Why no input can be made for `case`, as when its id was typed by hand."""
    if case.operation not in DEFINITIONS:
        return _unknown("operation", case.operation, DEFINITIONS)
    if case.layout not in LAYOUTS:
        return _unknown("layout", case.layout, LAYOUTS)
    if len(case.batch) < (axes := LAYOUTS[case.layout].batch_axes):
        return f"the layout {case.layout} needs a batch such as b{'x'.join('32'[:axes])}"
    if len(case.batch) > _MOST_AXES:
        return f"a batch has at most {_MOST_AXES} axes"
    definition = DEFINITIONS[case.operation]
    return (
        _why_not_of_operation(case, definition)
        or _why_not_of_family(case, definition)
        or definition.why_invalid(case)
    )


def _why_not_of_operation(case: Case, definition: Definition) -> str | None:
    name, flags = case.operation, "".join(f"+{flag}" for flag in definition.flags)
    reasons = (
        (definition.has_sides and not case.columns, f"needs a number of right-hand sides, as in {name}3:"),
        (not definition.has_sides and case.columns is not None, "has no right-hand sides"),
        (case.scenario in ALIASING and not definition.takes_output, f"has no {case.scenario} scenario"),
        (case.m is not None and not definition.rectangular, "takes only square matrices"),
        (definition.has_triangle and not case.triangle, "needs a triangle: lower or upper"),
        (not definition.has_triangle and case.triangle, "has no triangle: write full in its place"),
        (
            case.flags != tuple(flag for flag in definition.flags if flag in case.flags),
            f"takes only the flags {flags}, in that order" if flags else "takes no flags",
        ),
    )
    return next((f"{name} {text}" for applies, text in reasons if applies), None)


def _why_not_of_family(case: Case, definition: Definition) -> str | None:
    if is_users(case):
        if not definition.takes_files:
            return f"{case.operation} takes no matrix from a file"
        return None if LAYOUTS[case.layout].broadcast is None else "a matrix from a file is never broadcast"
    family = definition.families.get(case.family)
    if family is None:
        if any(case.family in other.families for other in DEFINITIONS.values()):
            return f"the family {case.family} is not for the operation {case.operation}"
        return _unknown("family", case.family, definition.families)
    if family.sizes and case.n not in family.sizes:
        return f"the family {case.family} has no size {case.n}"
    if family.first_pivot is None:
        return None if case.pivot is None else f"the family {case.family} takes no @pivot"
    if case.pivot not in family.pivots(min(case.rows, case.n)):
        last = f"n - {family.rows_after}" if family.rows_after else "n"
        return f"the family {case.family} needs @pivot, from {family.first_pivot} to {last}"
    return None


def _unknown(kind: str, name: str, names: Collection[str]) -> str:
    close = difflib.get_close_matches(name, names, n=1)
    return f"there is no {kind} {str(name)!r}; " + (
        f"did you mean {close[0]}?" if close else ", ".join(names)
    )
