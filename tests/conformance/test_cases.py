"""The cases: what the suites cover, what the inputs are, and that they are the same bits everywhere."""

import hashlib
import itertools
import math
import os
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from chol.errors import InputError
from chol_conformance import cases
from chol_conformance.cases.validity import why_invalid
from chol_conformance.inputs.covering import cover
from chol_conformance.inputs.layouts import LAYOUTS
from chol_conformance.model.case import DTYPES, Case, Operation, Scenario, Triangle, Truth
from chol_conformance.model.contract import Contract, NonFinite, Reads
from chol_conformance.model.outcome import Variant
from chol_conformance.operations import DEFINITIONS
from chol_conformance.operations.cholesky.families import CORE, FAMILIES

# Stored records are compared by case id and input digest. Changing either means recording the baselines anew.
# These are of the cases that the baselines hold, with which each suite begins.
IDS = {
    "quick": (2429, "962edd7817f06995"),
    "full": (6934, "cb11e2c105892e6e"),
    "huge": (3, "90855072944db5c2"),
}
INPUTS = "8ae005b447614b3f"

DIGEST_INPUTS = """
import hashlib
from chol_conformance import cases
from chol_conformance.model.contract import Contract, Reads

contract = Contract(reads=Reads.BOTH, factor_reads=Reads.BOTH)
suite = cases.suite("quick", "all")
digests = [cases.make_trial(case, contract).digest for case in suite[:2429]]
print(hashlib.sha256("".join(digests).encode()).hexdigest()[:16])
for case in {(case.operation, case.family, case.dtype): case for case in suite[2429:]}.values():
    print(case.id, cases.make_trial(case, contract).digest)
"""

BOUNDARIES = sorted({2**power + step for power in range(1, 9) for step in (-1, 0, 1)})


def seen(*features, suite="quick", **fixed):
    """The combinations of `features` among plain factorizations that have the `fixed` values."""
    fixed = {"operation": Operation.FACTOR, "scenario": Scenario.PLAIN, **fixed}

    def feature(case, name):
        return bool(case.batch) if name == "batched" else getattr(case, name)

    return {
        tuple(feature(case, name) for name in features)
        for case in cases.suite(suite)
        if all(feature(case, name) == value for name, value in fixed.items())
    }


def every(*values):
    return set(itertools.product(*values))


def members(case_id):
    return cases.make_trial(Case.parse(case_id), Contract()).members()


@pytest.mark.parametrize("name", cases.SUITES)
def test_ids_are_stable_distinct_and_valid(name):
    count, digest = IDS[name]
    ids = " ".join(case.id for case in cases.suite(name)[:count])
    assert hashlib.sha256(ids.encode()).hexdigest()[:16] == digest
    suite = cases.suite(name, "all")
    assert [Case.parse(case.id) for case in suite] == list(suite)
    assert len(set(suite)) == len(suite)
    assert not any(map(why_invalid, suite))


def test_inputs_are_the_same_bits_whatever_the_instruction_set():
    own = input_digests(plain_cpu=False)
    assert own[0] == INPUTS
    assert len(own) > 500
    assert input_digests(plain_cpu=True) == own


def input_digests(plain_cpu):
    variables = {"OPENBLAS_NUM_THREADS": "1"}
    if plain_cpu:
        variables["NPY_DISABLE_CPU_FEATURES"] = " ".join(np._core._multiarray_umath.__cpu_dispatch__)
        variables["OPENBLAS_CORETYPE"] = "Nehalem"
    command = [sys.executable, "-c", DIGEST_INPUTS]
    return subprocess.check_output(command, env=os.environ | variables, text=True).splitlines()


def test_quick_covers_what_the_docs_say():
    both = (False, True)
    assert every(BOUNDARIES[:-3], DTYPES, Triangle, both) <= seen("n", "dtype", "triangle", "batched")
    assert every(BOUNDARIES, DTYPES, Triangle) <= seen("n", "dtype", "triangle", family="wishart")
    assert every(BOUNDARIES[1:-9], LAYOUTS, Triangle) <= seen("n", "layout", "triangle", family="wishart")
    for batch in ((), (1,), (3,), (2, 3)):
        fitting = [name for name, layout in LAYOUTS.items() if layout.batch_axes <= len(batch)]
        assert every(fitting, DTYPES, Triangle) <= seen("layout", "dtype", "triangle", batch=batch)
    for n in (63, 64, 65, 128, 129):
        assert every(LAYOUTS) <= seen("layout", n=n)
    ordinary = [name for name, family in CORE.items() if not family.sizes]
    assert every(ordinary, DTYPES, Triangle) <= seen("family", "dtype", "triangle")
    for name, definition in DEFINITIONS.items():
        unused = set(definition.families) - {case.family for case in cases.suite("quick", name)}
        # A steep factor is for solving with. "inf-below" hangs LAPACK, so only `full` has it.
        # "long-sums" shows nothing at the sizes of `quick`.
        left_out = {Operation.INVERSE: "steep-factor", Operation.FACTOR: "long-sums"}
        assert unused <= {left_out.get(name, "inf-below")}, name
    assert {case.scenario for case in cases.suite("quick")} == set(Scenario)
    assert {((0,),), ((2, 0),), ((1031,),)} <= seen("batch")


def test_quick_puts_defects_where_cusolver_has_missed_them():
    ways = every(Triangle, (False, True))
    for family, n in itertools.product(("negative-pivot", "negative-diagonal", "nan-pivot"), (64, 128)):
        assert seen("triangle", "batched", family=family, n=n, pivot=n, layout="c") == ways
    assert seen("triangle", "batched", family="inf-pivot", n=129, layout="c") == ways
    assert seen("dtype", "triangle", family="inf-pivot", n=129) == every(DTYPES, Triangle)
    assert seen("triangle", "batched", family="rank-2-gram", dtype="float32") == ways


def test_full_goes_further():
    full = cases.suite("full")
    assert set(cases.suite("quick")) < set(full)
    features = ("n", "layout", "dtype", "triangle")
    assert every(BOUNDARIES[1:-6], LAYOUTS, DTYPES, Triangle) <= seen(*features, suite="full")
    assert every(range(131), Triangle) <= seen("n", "triangle", suite="full")
    assert 10 <= sum(case.n >= 1024 for case in full) <= 25
    assert max(case.n for case in full) == 2049
    assert max(math.prod(case.batch) for case in full) > 524_280


def test_huge_overflows_a_32_bit_index():
    sizes = [math.prod(case.batch) * case.n**2 for case in cases.suite("huge", "factor")[:3]]
    assert min(sizes) > 2**31


def test_a_covering_design_is_complete_small_and_within_its_constraints():
    factors = dict.fromkeys("abcd", range(4))
    pairs = [" ".join(pair) for pair in itertools.combinations(factors, 2)]
    rows = list(cover(factors, pairs, lambda row: (row.get("a"), row.get("b")) != (0, 0)))
    for x, y in itertools.combinations(factors, 2):
        forbidden = {(0, 0)} if (x, y) == ("a", "b") else set()
        assert {(row[x], row[y]) for row in rows} == every(range(4), range(4)) - forbidden
    assert len(rows) < 30


def first_bad_pivot(a):
    """By the eigenvalues of leading blocks, which owe nothing to any Cholesky."""
    for k in range(1, len(a) + 1):
        block = a[:k, :k].astype(complex)
        if not np.isfinite(block).all() or (block.diagonal().real <= 0).any():
            return k
        roots = np.sqrt(block.diagonal().real)
        with np.errstate(all="ignore"):
            scaled = block / roots[:, None] / roots
        if not np.isfinite(scaled).all() or np.linalg.eigvalsh(scaled)[0] <= 0:
            return k
    return 0


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("name", [name for name, f in FAMILIES.items() if f.truth is not Truth.BORDERLINE])
def test_a_family_is_what_it_claims(name, dtype):
    pivot = 9 if FAMILIES[name].first_pivot else None
    trial = cases.make_trial(Case(name, 17, (4,), dtype, pivot=pivot), Contract())
    a = trial.members()
    np.testing.assert_array_equal(a, a.conj().swapaxes(1, 2))
    assert [first_bad_pivot(member) for member in a] == trial.pivots.tolist()
    assert np.count_nonzero(trial.pivots) == {"several-bad": 3, "all-bad": 4}.get(name, bool(pivot))


@pytest.mark.parametrize("dtype", ["float32", "complex64"])
def test_condition_numbers_are_lapacks(dtype):
    limit = 0.1 / float(np.finfo(dtype).eps)
    for name, condition in (("2", 2), ("sqrt", math.sqrt(limit)), ("max", limit)):
        a = members(f"condition-{name}/n33/single/{dtype}/lower/c")[0]
        assert np.linalg.cond(a.astype(complex)) == pytest.approx(condition, rel=0.05)
        assert np.count_nonzero(a) == a.size


def test_the_rank_2_matrix_is_the_one_that_was_reported():
    q = np.arange(1, 10, dtype=np.float32).reshape(3, 3)
    np.testing.assert_array_equal(members("rank-2-gram/n3/single/float32/lower/c")[0], q.T @ q / 81)


@pytest.mark.parametrize("name", LAYOUTS)
def test_a_layout_holds_the_values_and_nothing_else(name):
    case = Case("wishart", 4, (2, 3), "complex64", layout=name)
    operand = cases.make_trial(case, Contract()).calls[0].operands[0]
    expected = members(replace(case, layout="c").id).reshape(2, 3, 4, 4)
    shape = {"broadcast": (1, 3), "broadcast-inner": (2, 1)}.get(name, (2, 3))
    distinct = expected.reshape(6, 4, 4)[: math.prod(shape)].reshape(*shape, 4, 4)
    np.testing.assert_array_equal(operand.view(), np.broadcast_to(distinct, expected.shape))
    assert np.isfinite(operand.buffer).sum() == distinct.size


def test_no_two_layouts_are_alike():
    operands = [layout.place(np.ones((2, 3, 4, 4)), 0) for layout in LAYOUTS.values()]
    shapes = {(o.strides, o.offset, o.buffer.size, o.buffer.dtype, o.writeable) for o in operands}
    assert len(shapes) == len(LAYOUTS)


@pytest.mark.parametrize(
    ("promises", "variants", "kept"),
    [
        ({}, ["garbage", "nan"], np.triu),
        ({"reads": Reads.LOWER}, ["garbage", "nan"], np.tril),
        ({"non_finite": NonFinite.REJECTS}, ["garbage"], np.triu),
        ({"reads": Reads.BOTH}, [], None),
        ({"reads": Reads.BOTH, "ignores_imaginary_diagonal": True}, ["imaginary"], np.real),
    ],
)
def test_junk_goes_only_where_the_contract_allows(promises, variants, kept):
    case = Case("wishart", 3, dtype="complex128", triangle=Triangle.UPPER)
    trial = cases.make_trial(case, Contract(**promises))
    assert [call.variant for call in trial.calls] == [Variant.PLAIN, Variant.REPEAT, *variants]
    assert trial.digest == cases.make_trial(case, Contract()).digest
    for call in trial.calls[2:]:
        plain, spoiled = trial.members()[0], call.operands[0].view()
        np.testing.assert_array_equal(kept(spoiled), kept(plain))
        assert (spoiled != plain).sum() == 3


@pytest.mark.parametrize(
    ("case", "promises", "reason"),
    [
        (Case("wishart", 2), {"dtypes": ("float32",)}, "float64"),
        (Case("wishart", 2), {"triangles": (Triangle.UPPER,)}, "lower"),
        (Case("wishart", 2, (1,)), {"batches": False}, "batches"),
        (Case("wishart", 2, (2, 0)), {"empty_batches": False}, "empty"),
        (Case("wishart", 3), {"max_n": 2}, "n = 2"),
        (Case("wishart", 2, scenario=Scenario.GRAPH), {}, "graph"),
        (Case("dense-factor", 2, operation=Operation.INVERSE), {}, "inverse"),
        (Case("wishart", 2, m=3), {"aspects": ("square",)}, "tall"),
        (Case("wishart", 0), {"empty_matrices": False}, "empty"),
        (Case("wishart", 10**7), {}, "GiB"),
    ],
)
def test_a_case_outside_the_contract_is_unsupported(case, promises, reason):
    assert reason in cases.why_unsupported(case, Contract(**promises))
    assert cases.why_unsupported(Case("wishart", 2), Contract()) is None


@pytest.mark.parametrize(
    ("case_id", "message"),
    [
        ("wishard/n2/single/float32/lower/c", "did you mean wishart"),
        ("wishart/n2/single/float32/lower/fortan", "did you mean fortran"),
        ("wishart/n2/single/float32/lower/broadcast", "needs a batch"),
        ("wishart@1/n2/single/float32/lower/c", "takes no @pivot"),
        ("zero-row@3/n2/single/float32/lower/c", "from 1 to n"),
        ("solve2:wishart/n2/single/float32/lower/c", "not for the operation"),
        ("solve:dense-factor/n2/single/float32/lower/c", "right-hand sides"),
        ("lv:general/n2/single/float32/full/c", "there is no operation"),
        ("lu:general/n2/single/float32/lower/c", "has no triangle"),
        ("eigh:general/n2/single/float32/full/c", "needs a triangle"),
        ("eigh:general/n3x2/single/float32/lower/c", "only square"),
        ("qr+unit:general/n2/single/float32/full/c", "takes no flags"),
        ("file-k.npy/n2/single/float32/lower/c", "--matrix"),
    ],
)
def test_an_impossible_case_is_explained(case_id, message):
    with pytest.raises(InputError, match=message):
        members(case_id)


def test_a_users_matrix_is_mirrored_from_the_named_triangle():
    given = np.array([[4, 1], [2, 5]])
    (lower, upper, other, _), matrices = cases.user_cases({"a/my k@1.csv": given, "b/my k@1.csv": given * 2})
    assert lower.id == "file-my_k_1.csv/n2/single/float64/lower/c"
    trials = [cases.make_trial(case, Contract(), matrices) for case in (lower, upper, other)]
    assert [trial.members()[0, 0, 1] for trial in trials] == [2, 1, 4]


@pytest.mark.parametrize(
    ("matrix", "pivots"),
    [
        (np.eye(600, dtype=np.float32), [0]),
        (np.diag([1e-200, 1e200]), [0]),
        (np.array([[2, 1j], [-1j, 2]], np.complex64), [0]),
        (np.array([[1, 1 - 2**-22], [1 - 2**-22, 1]]), [0]),
        (np.array([[1, 1 - 2**-22], [1 - 2**-22, 1]], np.float32), [1]),
        (np.diag([1, 1e-40]).astype(np.float32), [1]),
        (np.array([[1e-280, 1e300], [1e300, 1e-280]]), [1]),
        (np.array([np.eye(2), np.ones((2, 2)), -np.eye(2), np.diag([1, np.nan])]), [0, 1, 1, 1]),
    ],
)
def test_a_users_matrix_must_factor_only_if_rounding_cannot_stop_it(matrix, pivots):
    (case, _), matrices = cases.user_cases({"k.npy": matrix})
    trial = cases.make_trial(case, Contract(), matrices)
    assert trial.pivots.tolist() == pivots
    assert trial.truth is (Truth.BORDERLINE if any(pivots) else Truth.FACTORS)
