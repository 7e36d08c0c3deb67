"""From a case to the calls that a target is given, and what is known about their right answers."""

from __future__ import annotations

import hashlib
import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from chol.errors import InputError
from chol_conformance.cases.case import Case, Operation, Truth
from chol_conformance.cases.definiteness import safely_positive_definite
from chol_conformance.cases.draws import Draws
from chol_conformance.cases.families import FAMILIES, Family, Order
from chol_conformance.cases.layouts import LAYOUTS, Layout
from chol_conformance.cases.matrices import adjoint, diagonal_of, mirrored, rough_product
from chol_conformance.cases.support import VERY_LARGE, check_case, is_users, truth_of
from chol_conformance.contract import Contract, NonFinite, Reads
from chol_conformance.exchange import Array, Call, Operand, Variant

_COSTLY = 16_000  # elements; from here on a case gets one kind of junk, and not each in turn
_PERIOD = 1021  # a very large batch repeats this many members: a prime, so that no wrapped index finds a twin


@dataclass(frozen=True, slots=True)
class Trial:
    """A case made real."""

    case: Case
    truth: Truth
    calls: tuple[Call, ...]
    digest: str  # of the values, whatever the layout and the contract
    pivots: Array  # for each member in C order: the first pivot that may fail, or 0 if none may
    sharp: bool

    def members(self, operand: int = 0) -> Array:
        """An operand of the plain call, with its batch flattened."""
        view = self.calls[0].operands[operand].view()
        return view.reshape(len(self.pivots), *view.shape[-2:])


def make_trial(case: Case, contract: Contract, matrices: Mapping[str, Array] | None = None) -> Trial:
    """Make the input of `case`. `matrices` holds users' own, as `user_cases` names them."""
    check_case(case)
    layout = LAYOUTS[case.layout]
    draws = Draws(f"{case.family}/{case.n}/{case.pivot}/{case.dtype}", is_complex="complex" in case.dtype)
    if is_users(case):
        members = _users_members(case, matrices or {})
        pivots, sharp = np.where(safely_positive_definite(members), 0, 1), False
        truth = Truth.BORDERLINE if pivots.any() else Truth.FACTORS
    else:
        family = FAMILIES[case.family]
        members, pivots = _family_members(case, family, layout, draws)
        sharp, truth = family.sharp, truth_of(case)
    others: tuple[Operand, ...] = ()
    digest = hashlib.sha256(members.data if members.size else b"")
    if case.operation is Operation.SOLVE:
        b = _right_hand_sides(case, members, draws)
        digest.update(b.tobytes())
        others = (_layout_of_b(case).place(b, math.nan),)
    if case.operation is not Operation.FACTOR and case.upper:
        members = adjoint(members)
    values = members.reshape(*case.batch, case.n, case.n)
    plain = layout.place(values, math.nan)
    calls = [Call(Variant.PLAIN, (plain, *others))]
    if values.size < VERY_LARGE:
        calls.append(Call(Variant.REPEAT, calls[0].operands))
        for variant in _junk_variants(case, contract, values, digest.hexdigest()):
            calls.append(Call(variant, (_with_junk(variant, case, contract, values), *others)))
    return Trial(case, truth, tuple(calls), digest.hexdigest()[:12], pivots, sharp)


def _users_members(case: Case, matrices: Mapping[str, Array]) -> Array:
    """A smaller n than the file's, as shrinking gives, means its leading block."""
    given = matrices.get(case.family)
    if given is None:
        raise InputError(f"{case.id} was made from a matrix file. Name that file with --matrix.")
    if given.shape[:-2] != case.batch or given.shape[-1] < case.n or not np.can_cast(given.dtype, case.dtype):
        raise InputError(
            f"{case.id} does not fit its file, which holds {given.dtype} of shape {given.shape}."
        )
    members = given[..., : case.n, : case.n].astype(case.dtype).reshape(math.prod(case.batch), case.n, case.n)
    return np.ascontiguousarray(mirrored(adjoint(members) if case.upper else members))


def _family_members(case: Case, family: Family, layout: Layout, draws: Draws) -> tuple[Array, Array]:
    count = math.prod(case.batch)
    shape = layout.distinct_batch(case.batch)
    distinct = math.prod(shape)
    if count * case.n**2 >= VERY_LARGE:
        distinct = min(distinct, _PERIOD)
    pivots = _pivots(case, family, distinct)
    members = family.make(Order(draws, distinct, case.n, case.dtype, pivots))
    members = np.ascontiguousarray(members, case.dtype)
    if members.size < VERY_LARGE:
        members += 0  # the sign of a zero sum depends on the order of its terms
    if distinct < count:
        chosen = np.broadcast_to(np.arange(math.prod(shape)).reshape(shape) % distinct, case.batch).ravel()
        return members[chosen], pivots[chosen]
    return members, pivots


def _pivots(case: Case, family: Family, count: int) -> Array:
    """One member alone has the defect, so that a target that raises cannot hide a miss behind a hit."""
    pivots = np.zeros(count, np.int64)
    if family.truth is Truth.FACTORS or not count * case.n:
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


def _right_hand_sides(case: Case, factors: Array, draws: Draws) -> Array:
    """b = L L^H x for a modest x. A random b would make x so large that any residual looked small."""
    columns = case.columns or 1
    factors = np.nan_to_num(factors).astype(np.promote_types(case.dtype, float))
    x = draws.entries(len(factors), case.n, columns)
    b: Array = rough_product(factors, rough_product(adjoint(factors), x)).astype(case.dtype) + 0
    if FAMILIES[case.family].sparse_sides:
        # The first column starts halfway down, the second is empty, and any others keep one entry in three.
        b[:, : case.n // 2, 0] = b[:, :, 1:2] = 0
        b[:, :, 2:] = np.where(draws.below(3, *b[:, :, 2:].shape), 0, b[:, :, 2:])
    return b.reshape(*case.batch, case.n, columns)


def _layout_of_b(case: Case) -> Layout:
    """An odd number of right-hand sides share the factor's layout. An even number get another."""
    if (case.columns or 1) % 2 and LAYOUTS[case.layout].broadcast is None:
        return LAYOUTS[case.layout]
    return LAYOUTS["transposed" if case.layout == "c" else "c"]


def _junk_variants(case: Case, contract: Contract, values: Array, digest: str) -> list[Variant]:
    """The variants that put junk where the contract says that the target does not look."""
    variants = []
    if _reads(case, contract) is not Reads.BOTH and case.n > 1:
        variants.append(Variant.GARBAGE)
        if contract.non_finite is not NonFinite.REJECTS:
            variants.append(Variant.NAN)
    if case.operation is Operation.FACTOR and contract.ignores_imaginary_diagonal and "complex" in case.dtype:
        variants.append(Variant.IMAGINARY)
    if values.size >= _COSTLY and variants:
        return [variants[int(digest, 16) % len(variants)]]
    return variants if values.size else []


def _reads(case: Case, contract: Contract) -> Reads:
    return contract.reads if case.operation is Operation.FACTOR else contract.factor_reads


def _with_junk(variant: Variant, case: Case, contract: Contract, values: Array) -> Operand:
    layout, n, is_complex = LAYOUTS[case.layout], case.n, "complex" in case.dtype
    if variant is Variant.IMAGINARY:
        tilted = values.copy()
        diagonal_of(tilted.imag)[...] = np.arange(n) % 5 * 3 - 7.5
        return layout.place(tilted, math.nan)
    read = np.tri(n, dtype=bool)
    read = read.T if case.upper and _reads(case, contract) is Reads.NAMED else read
    # Gaps that hold NaN expose a stray read; those that hold a number expose a stray update.
    junk = np.full(n, math.nan) if variant is Variant.NAN else np.arange(n) % 13 * 2.5 - 16.25
    spoiled = np.where(read, values, (junk * (1 + 2j if is_complex else 1)).astype(case.dtype))
    return layout.place(spoiled, junk[0])
