"""Plans are data, so what a call would do on a GPU can be checked without one."""

import functools
import itertools
import math
import re
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest

import chol
from chol._gpu import operations, primitives
from chol._gpu.layout import View, dense_strides
from chol._gpu.methods import inversion, substitution, trsm
from chol._gpu.plans import STREAM, WORKSPACE, Call, Launch, Repeat, Slot
from chol._primitives import PRIMITIVES
from chol._tuning.architectures import DEFAULT
from chol.cuda import cublas, cusolver, driver

PROTOTYPES = driver.PROTOTYPES | cusolver.PROTOTYPES | cublas.PROTOTYPES
KINDS = {"LAYOUT": bytes, "JITTERS": bytes, "Index": int}


class Card:
    settings = DEFAULT
    device = SimpleNamespace(name="a card that has not been tuned")

    def __init__(self, shared=227, libraries=True):
        self.shared_limit, self.has_libraries = (shared - 8) * 1024, lambda: libraries

    def potrf_workspace(self, n, dtype):
        return 1000, 24


def form(*shape, dtype="float32"):
    return np.dtype(dtype), shape, dense_strides(shape), True


def many_plans(card):
    for dtype, count, n in itertools.product("fD", (1, 3, 20, 300_000), (1, 5, 31, 128, 191, 700, 4100)):
        if count * n * n > 10**10:
            continue
        a = form(count, n, n, dtype=dtype)
        for method in chol.METHODS["cuda"][n > 128 :]:
            yield operations.factor(card, a, False, method)
            yield operations.factor_into(card, a, True, method, a, True)
        for b in (form(n, dtype=dtype), form(count, n, 70, dtype=dtype)):
            for way in (None, substitution.relay, trsm.solve):
                yield operations.solve(card, a, b, True, way)
        for way in (None, trsm.inverse, inversion.flow):
            yield operations.inverse(card, a, False, way)
        z = form(count, n, dtype=dtype)
        for b, row_major in ((form(n, dtype=dtype), False), (a, False), (a, True)):
            yield primitives.solve_triangular(card, a, b, True, True, row_major, False, row_major)
        yield primitives.factor_backward(card, a, a, False, False)
        yield primitives.logdet(card, a, False)
        yield primitives.gaussian_log_density(card, a, z, False)
        yield primitives.gaussian_log_density(card, form(n, n, dtype=dtype), z, False)
        yield primitives.gaussian_backward(card, a, z, form(count, dtype=dtype.lower()), False)
        yield primitives.factor_with_jitter(card, a, True, (1.0, 2.0), False)


def launches(plan):
    own = [step for step in plan.steps if isinstance(step, Launch)]
    return own + [launch.stand_in for launch in own if launch.stand_in]


def library_calls(plan):
    """Each call in turn, with its slots as (base, offset)."""
    for step in plan.steps:
        if not isinstance(step, Launch):
            repeat = step if isinstance(step, Repeat) else Repeat(1, (step,))
            for turn, call in itertools.product(range(repeat.times), repeat.calls):
                placed = [
                    (x.base, x.offset + turn * x.advance) if type(x) is Slot else x for x in call.arguments
                ]
                yield call.name, placed


@functools.cache
def parameters(source, name):
    """For each parameter of a kernel, what must be passed."""
    declared = re.search(rf"__global__[^{{]*?\b{name}\(([^)]*)\)", source.text())[1].split(",")
    return [Slot if "*" in each else KINDS[each.split()[0]] for each in declared]


@pytest.mark.parametrize("shared", [64, 99, 227])
def test_every_step_matches_its_function_and_fits_the_card(shared):
    card = Card(shared)
    for plan in many_plans(card):
        for launch in launches(plan):
            wanted = parameters(launch.source, launch.name)
            assert all(itertools.starmap(isinstance, zip(launch.arguments, wanted, strict=True))), launch.name
            assert all(
                0 < size <= most for size, most in zip(launch.grid, (2**31 - 1, 65535, 65535), strict=True)
            )
            assert 0 < math.prod(launch.block) <= 1024
            assert launch.shared <= card.shared_limit
        for step in plan.steps:
            for call in step.calls if isinstance(step, Repeat) else [step]:
                assert not isinstance(call, Call) or len(call.arguments) == len(PROTOTYPES[call.name])
                for slot in (each for each in call.arguments if isinstance(each, Slot)):
                    assert slot.base in plan.slots
                    assert slot.base != WORKSPACE or slot.offset < plan.workspace


@pytest.mark.parametrize(("method", "count"), [("looped", 1), ("looped", 5), ("streams", 3), ("streams", 19)])
def test_a_loop_factors_each_member_once_and_streams_share_no_scratch(method, count):
    plan = operations.factor(Card(), form(count, 10, 10), False, method)
    each = [arguments for name, arguments in library_calls(plan) if name == "cusolverDnXpotrf"]
    assert [(call[5], call[12]) for call in each] == [
        (("factor", 400 * i), ("info", 4 * i)) for i in range(count)
    ]
    scratch = {(call[0], call[8]) for call in each}
    assert (
        len(scratch) == len({start for _, start in scratch}) == (min(count, 8) if method == "streams" else 1)
    )


def test_a_long_batch_is_split_into_calls_that_cover_it():
    plan = operations.factor(Card(), form(600_000, 2, 2), False, "batched")
    each = [arguments for name, arguments in library_calls(plan) if name.endswith("potrfBatched")]
    starts = [0, 2**18, 2**19]
    assert [(call[3][1], call[5][1]) for call in each] == [(8 * i, 4 * i) for i in starts]
    assert [call[6] for call in each] == np.diff([*starts, 600_000]).tolist()


def test_side_streams_start_after_the_callers_and_are_joined_to_it():
    plan = operations.factor(Card(), form(3, 10, 10), False, "streams")
    caller, recorded, waits = (STREAM.base, 0), None, []
    for name, arguments in library_calls(plan):
        if name == "cuEventRecord":
            recorded = arguments[1]
        elif name in ("cuStreamWaitEvent", "cusolverDnXpotrf"):
            waits.append((arguments[0], recorded) if name == "cuStreamWaitEvent" else "work")
    sides = [(resource, 0) for resource in plan.resources if resource.kind == "stream"]
    assert waits == [(side, caller) for side in sides] + ["work"] * 3 + [(caller, side) for side in sides]


@pytest.mark.parametrize(("count", "most"), [(1, 8), (100_000, 32)])
def test_every_order_up_to_300_is_first_served_by_a_few_kernels(count, most):
    first = set()
    for n in range(1, 301):
        a, method = form(count, n, n), "fused" if n <= 256 else "blocked"
        for plan in (
            operations.factor(Card(), a, False, method),
            operations.solve(Card(), a, form(n), False),
        ):
            first |= {(step.stand_in or step).source for step in plan.steps if isinstance(step, Launch)}
    assert len(first) <= most


def test_without_the_libraries_large_solves_and_inverses_use_our_own_kernels():
    a = form(4096, 4096, dtype="F")
    for card in (Card(), Card(libraries=False)):
        for plan in (operations.solve(card, a, a, False), operations.inverse(card, a, False)):
            assert bool(plan.resources) == card.has_libraries()


@pytest.mark.parametrize("method", chol.METHODS["cuda"])
def test_factoring_in_place_needs_no_temporary_matrix(method):
    a = form(100, 128, 128)
    scales = 4 * 100 * 128 if method == "split" else 0
    assert operations.factor_into(Card(), a, False, method, a, False).workspace - scales < 128 * 128


@pytest.mark.parametrize("primitive", PRIMITIVES, ids=str)
@pytest.mark.parametrize("n", [0, 5, 300])
def test_a_primitives_results_lie_as_it_declares(primitive, n):
    forms = [form(3, *[n] * rank, dtype="F" if rank else "f") for rank in primitive.operand_ranks]
    for flag in (False, True):
        options = [{"method": "auto", "jitters": (1.0,)}.get(name, flag) for name in primitive.options]
        outputs = primitive.outputs(np.dtype("F"), [each[1] for each in forms], options)
        assert [result[:3] for result in primitive.plan(Card(), *forms, *options, False).results] == list(
            outputs
        )


def test_points_that_share_a_triangle_become_columns_of_one_system():
    flags = False, True, False, False, False
    many = primitives.solve_triangular(Card(), form(500, 500), form(20, 500, 500, 1), *flags)
    assert [(each.name, each.arguments[6:9]) for each in launches(many)] == [
        ("triangular_flow", (1, 500, 10000))
    ]


def test_a_layout_addresses_what_numpy_does():
    whole = np.arange(2 * 3 * 4 * 5 * 6).reshape(2, 3, 4, 5, 6)
    for array in (whole, whole[::-1, :, ::2], whole.transpose(2, 0, 1, 4, 3), whole[:, :1], whole[0, 0, 0]):
        view = View(array.dtype, array.shape, tuple(s // array.itemsize for s in array.strides), True, "a")
        wide = np.broadcast_to(
            array, (7, *(3 if length == 1 else length for length in view.batch), *array.shape[-2:])
        )
        row, column, rank, *axes = np.frombuffer(view.layout(wide.shape[:-2]), np.int64)
        index = np.unravel_index(np.arange(math.prod(wide.shape[:-2])), axes[:rank][::-1])
        corners = array.flat[0] + np.array(axes[32 : 32 + rank][::-1]) @ index + row + 2 * column
        np.testing.assert_array_equal(corners, wide[..., 1, 2].ravel())


def test_planning_imports_no_array_library():
    script = "import sys, chol._gpu.backend; print({'cupy', 'torch', 'jax'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"
