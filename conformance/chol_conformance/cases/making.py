"""From a case to the calls that a target is given, and what is known about their right answers."""

from __future__ import annotations

import hashlib
import math
from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from chol_conformance.cases.users import is_users, users_members
from chol_conformance.cases.validity import check_case, truth_of
from chol_conformance.inputs.draws import Draws
from chol_conformance.inputs.family import Family, Order
from chol_conformance.inputs.layouts import LAYOUTS, Layout
from chol_conformance.inputs.matrices import diagonal_of
from chol_conformance.inputs.trial import VERY_LARGE, Trial
from chol_conformance.model.case import Case, Scenario, Truth
from chol_conformance.model.contract import Contract, NonFinite
from chol_conformance.model.outcome import Array, Call, Operand, Variant
from chol_conformance.operations import DEFINITIONS

_COSTLY = 16_000  # elements; from here on a case gets one kind of junk, and not each in turn
_PERIOD = 1021  # a very large batch repeats this many members: a prime, so that no wrapped index finds a twin
_LARGEST_PROBED = 65


def make_trial(case: Case, contract: Contract, matrices: Mapping[str, Array] | None = None) -> Trial:
    """Make the input of `case`. `matrices` holds users' own, as `user_cases` names them."""
    check_case(case)
    definition = DEFINITIONS[case.operation]
    size = case.n if case.m is None else f"{case.m}x{case.n}"
    draws = Draws(f"{case.family}/{size}/{case.pivot}/{case.dtype}", is_complex="complex" in case.dtype)
    if is_users(case):
        family, members = None, users_members(case, matrices or {})
        truth, pivots = (
            definition.foresee(members) if members.size else (Truth.FACTORS, np.zeros(len(members), int))
        )
    else:
        family, truth = definition.families[case.family], truth_of(case)
        members, pivots = _family_members(case, family, draws)
    sides = definition.sides(case, members, pivots, draws)
    digest = hashlib.sha256(members.data if members.size else b"")
    for side in sides:
        digest.update(side.tobytes())
    stacks = (definition.oriented(case, members), *sides)
    calls = _calls(
        case, contract.of(case.operation), family, definition.shaped(case, stacks), digest.hexdigest()
    )
    if members.size >= VERY_LARGE:  # keep no second copy
        stacks = (calls[0].operands[0].view().reshape(members.shape), *sides)
    return Trial(case, truth, calls, digest.hexdigest()[:12], pivots, family, stacks)


def without_bad_members(trial: Trial, contract: Contract) -> Trial:
    """A control: the plain call alone, with a good member in the place of each bad one."""
    good = trial.pivots == 0
    stacks = tuple(stack[np.where(good, np.arange(len(good)), good.argmax())] for stack in trial.stacks)
    return _plain_call_on(stacks, replace(trial, truth=Truth.FACTORS, pivots=trial.pivots * 0), contract)


def with_repeats(trial: Trial, contract: Contract) -> Trial | None:
    """The plain call alone, with a long run of good members or right-hand sides made of its first few."""
    long = max(len(trial.pivots), trial.case.columns or 0)
    if long <= max(_PERIOD, trial.case.rows, trial.case.n) or trial.pivots.any():
        return None
    stacks = tuple(
        stack.take(np.arange(long) % 7, stack.shape.index(long)) if long in stack.shape else stack
        for stack in trial.stacks
    )
    return _plain_call_on(stacks, trial, contract)


def _plain_call_on(stacks: tuple[Array, ...], trial: Trial, contract: Contract) -> Trial:
    case = trial.case
    values = DEFINITIONS[case.operation].shaped(case, stacks)
    calls = _calls(case, contract.of(case.operation), trial.family, values, trial.digest)
    return replace(trial, calls=calls[:1], stacks=stacks)


def _family_members(case: Case, family: Family, draws: Draws) -> tuple[Array, Array]:
    count = math.prod(case.batch)
    shape = LAYOUTS[case.layout].distinct_batch(case.batch)
    distinct = math.prod(shape)
    if count * case.rows * case.n >= VERY_LARGE:
        distinct = min(distinct, _PERIOD)
    pivots = _pivots(case, family, distinct)
    hermitian = DEFINITIONS[case.operation].hermitian
    members = family.make(Order(draws, distinct, case.rows, case.n, case.dtype, pivots, hermitian))
    members = np.ascontiguousarray(members, case.dtype)
    if members.size < VERY_LARGE and not family.signed_zeros:
        members += 0  # the sign of a zero sum depends on the order of its terms
    if distinct < count:
        chosen = np.broadcast_to(np.arange(math.prod(shape)).reshape(shape) % distinct, case.batch).ravel()
        return members[chosen], pivots[chosen]
    return members, pivots


def _pivots(case: Case, family: Family, count: int) -> Array:
    """One member alone has the defect, so that a target that raises cannot hide a miss behind a hit."""
    pivots = np.zeros(count, np.int64)
    if (family.truth is Truth.FACTORS and case.pivot is None) or not count * case.rows * case.n:
        return pivots
    draws = Draws(f"{case.family}/{case.n}/{case.pivot}/{case.batch}/{case.dtype}/{case.triangle}")
    if family.several:
        pivots[:] = 1 + draws.below(case.n, count)
        if family.spares:
            pivots[1::3] = 0
    elif case.pivot is None:
        pivots[:] = 1
    else:
        places = (0, count - 1, count - 1, int(draws.below(count)))
        pivots[places[int(draws.below(len(places)))]] = case.pivot
    return pivots


def _calls(
    case: Case, contract: Contract, family: Family | None, values: tuple[Array, ...], digest: str
) -> tuple[Call, ...]:
    layouts = (LAYOUTS[case.layout], *[_layout_of_sides(case, family)] * (len(values) - 1))
    operands = tuple(layout.place(each, math.nan) for layout, each in zip(layouts, values, strict=True))
    plain = Call(Variant.PLAIN, operands)
    if values[0].size >= VERY_LARGE or (family and family.once):
        return (plain,)
    before = tuple(_preludes(family, layouts, values, operands))
    small = max(case.rows, case.n) <= _LARGEST_PROBED and math.prod(case.batch) <= 8
    probed = (
        bool(family and family.probes_state)
        and small
        and (case.scenario, case.layout) == (Scenario.PLAIN, "c")
    )
    spoiled = (
        Call(variant, (_with_junk(variant, case, contract, values[0]), *operands[1:]))
        for variant in _junk_variants(case, contract, values[0], digest)
    )
    return replace(plain, before=before, probes_state=probed), Call(Variant.REPEAT, operands), *spoiled


def _layout_of_sides(case: Case, family: Family | None) -> Layout:
    """An odd number of right-hand sides share the first operand's layout. An even number get another."""
    if family and family.sides_layout and case.batch:
        return LAYOUTS[family.sides_layout]
    if (case.columns or 1) % 2 and LAYOUTS[case.layout].broadcast is None:
        return LAYOUTS[case.layout]
    return LAYOUTS["transposed" if case.layout == "c" else "c"]


def _preludes(
    family: Family | None,
    layouts: tuple[Layout, ...],
    values: tuple[Array, ...],
    operands: tuple[Operand, ...],
) -> Iterator[tuple[Operand, ...]]:
    """Calls that leave state which a careless target would use again."""
    if not operands[0].buffer.dtype.isnative:  # code that was compiled for the shape may skip its conversions
        yield tuple(replace(each, buffer=each.buffer.astype(each.buffer.dtype.name)) for each in operands)
    if family and family.twin and values[0].size:
        for index in reversed(range(len(values))):
            twin = layouts[index].place(family.twin(values[index]), math.nan)
            yield *operands[:index], twin, *operands[index + 1 :]


def _junk_variants(case: Case, contract: Contract, values: Array, digest: str) -> list[Variant]:
    """The variants that put junk where the contract says that the target does not look."""
    definition = DEFINITIONS[case.operation]
    variants = []
    if (read := definition.read(case, contract)) is not None and not read.all():
        variants.append(Variant.GARBAGE)
        if contract.non_finite is not NonFinite.REJECTS:
            variants.append(Variant.NAN)
    if definition.hermitian and contract.ignores_imaginary_diagonal and "complex" in case.dtype:
        variants.append(Variant.IMAGINARY)
    if values.size >= _COSTLY and variants:
        return [variants[int(digest, 16) % len(variants)]]
    return variants if values.size else []


def _with_junk(variant: Variant, case: Case, contract: Contract, values: Array) -> Operand:
    layout, n, is_complex = LAYOUTS[case.layout], case.n, "complex" in case.dtype
    if variant is Variant.IMAGINARY:
        tilted = values.copy()
        diagonal_of(tilted.imag)[...] = np.arange(n) % 5 * 3 - 7.5
        return layout.place(tilted, math.nan)
    read = DEFINITIONS[case.operation].read(case, contract)
    assert read is not None
    # Gaps that hold NaN expose a stray read; those that hold a number expose a stray update.
    junk = np.full(n, math.nan) if variant is Variant.NAN else np.arange(n) % 13 * 2.5 - 16.25
    spoiled = np.where(read, values, (junk * (1 + 2j if is_complex else 1)).astype(case.dtype))
    if variant is Variant.NAN and not read.diagonal().any():
        diagonal_of(spoiled)[..., 1::2] = math.inf
    return layout.place(spoiled, junk[0])
