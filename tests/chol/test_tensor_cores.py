"""The kernels that use tensor cores. Each test runs on the emulator, and again on a GPU."""

import copy
import dataclasses
import functools
import math
import re
import runpy
from pathlib import Path

import numpy as np
import pytest

import chol
from chol._gpu import operations, primitives
from chol._gpu.layout import View
from chol._gpu.methods import blocked, inversion, split
from chol._gpu.plans import Launch
from chol._kernels.mappings import flow_mapping
from chol._kernels.sources import source
from chol._primitives import FACTOR_BACKWARD

emulator = runpy.run_path(str(Path(__file__).with_name("emulator") / "emulator.py"))
card, form = emulator["card"], emulator["form"]
CARDS = {"sm_90a": card(90, 227), "sm_80": card(80, 163), "sm_120": card(120, 99), "sm_75": card(75, 64)}
U = 2.0**-24


@pytest.fixture(
    params=[
        "sm_90a",
        "sm_80",
        *(pytest.param(name, marks=pytest.mark.slow) for name in ("sm_120", "sm_75")),
        *(pytest.param(name, marks=pytest.mark.gpu) for name in ("gpu", "gpu-portable")),
    ]
)
def factor(request):
    """A function of (a, upper=False, in_place=False) that gives the factor and `info`, as NumPy arrays."""
    if request.param in CARDS:
        planned = CARDS[request.param]
        run = functools.partial(emulator["run"], planned)
    else:
        planned, run = on_the_gpu(request.getfixturevalue("cupy"), portable=request.param != "gpu")

    def factor(a, upper=False, in_place=False):
        if in_place:
            plan = operations.factor_into(planned, form(a), upper, "split", form(a), False)
            return a, *run(plan, a, a)
        return run(operations.factor(planned, form(a), upper, "split"), a)

    return factor


def on_the_gpu(cupy, portable):
    from chol._gpu.device import gpu_at
    from chol._gpu.replay import Replay
    from chol._tuning.architectures import DEFAULT

    planned = copy.copy(gpu_at(0))
    planned.settings = DEFAULT if portable else planned.settings

    def run(plan, *operands):
        wholes = [each if each.base is None else each.base for each in operands]
        memory = {id(whole): cupy.asarray(whole.ravel("K")) for whole in wholes}
        pointers = [
            memory[id(whole)].data.ptr + each.ctypes.data - whole.ctypes.data
            for each, whole in zip(operands, wholes, strict=True)
        ]
        results = [cupy.empty(math.prod(each.shape), each.dtype) for each in plan.results]
        workspace = cupy.full(plan.workspace, 0xFF, np.uint8)
        replay = Replay(gpu_at(0), plan)
        replay.warm(for_good=True)
        replay.run([0, *pointers, *(each.data.ptr for each in (*results, workspace))])
        memory[id(wholes[0])].get(out=wholes[0].ravel("K"))
        return [
            emulator["laid_out"](each, flat.get()) for each, flat in zip(plan.results, results, strict=True)
        ]

    return planned, run


def error(lower, a):
    """The largest entry of L L^T - A, in units of u sqrt(a_ii a_jj)."""
    lower, roots = lower.astype(float), np.sqrt(a.diagonal(0, -2, -1).astype(float))
    return (np.abs(lower @ lower.mT - a) / roots[..., None] / roots[..., None, :]).max(initial=0) / U


def gaussian_kernel(n):
    points = np.random.default_rng(n).random((n, 3))
    return (np.exp(-((points[:, None] - points) ** 2).sum(-1) / 0.1) + 1e-3 * np.eye(n)).astype("float32")


@pytest.mark.parametrize("n", [1, 9, 16, 17, 127, 128, 129, 145, 256, 321])
def test_it_factors_orders_beside_each_edge(factor, wishart, assert_factors, n):
    a = wishart(n, (2,), "float32")
    lower, info = factor(a)
    assert info.tolist() == [0, 0]
    assert_factors(lower, a)


@pytest.mark.parametrize("make", [gaussian_kernel, lambda n: (0.9 + 0.1 * np.eye(n)).astype("float32")])
def test_the_error_stays_under_32_u_where_all_terms_have_one_sign(factor, make):
    a = make(650)
    assert error(factor(a)[0], a) <= 32


def test_scaling_rows_by_powers_of_two_scales_the_factor_exactly(factor, wishart):
    a = wishart(200, (), "float32")
    powers = np.random.default_rng(0).integers(-50, 63, 200)
    scaled, _ = factor(np.ldexp(a, powers[:, None] + powers))
    np.testing.assert_array_equal(scaled, np.ldexp(factor(a)[0], powers[:, None]))


def test_pivots_at_both_ends_of_the_range_are_positive(factor):
    limits = np.finfo("float32")
    diagonal = np.resize(np.float32([limits.smallest_subnormal, limits.max, limits.tiny / 3, 1]), 140)
    lower, info = factor(np.diag(diagonal))
    assert info == 0
    np.testing.assert_array_equal(lower, np.diag(np.sqrt(diagonal)))


def test_a_failure_is_reported_where_it_is_and_harms_nothing_else(factor, wishart):
    n = 150
    defects = [
        (0, 0, -1),
        (15, 15, 0),
        (16, 16, np.inf),
        (127, 127, np.nan),
        (128, 128, -1),
        (149, 149, np.inf),
    ]
    defects += [(20, 3, np.nan), (131, 0, np.inf), (140, 130, 1e30), (77, 76, 3), (135, 100, -1e3)]
    good = wishart(n, (), "float32")
    a = np.tile(good, (len(defects) + 1, 1, 1))
    for member, (i, j, value) in enumerate(defects):
        a[member, i, j] = value
    lower, info = factor(a)
    assert info.tolist() == [i + 1 for i, _, _ in defects] + [0]
    expected, _ = factor(good)
    for found, rows in zip(lower, [i for i, _, _ in defects] + [n], strict=True):
        failed = np.tri(n, dtype=bool) & (np.arange(n)[:, None] >= rows)
        np.testing.assert_array_equal(found, np.where(failed, np.float32("nan"), expected))


@pytest.mark.parametrize("upper", [False, True])
def test_any_layout_gives_the_same_bits_from_one_triangle(factor, wishart, upper):
    n = 140
    a = wishart(n, (2, 2), "float32")
    expected = factor(a)[0].mT if upper else factor(a)[0]
    a[..., ~(np.tri(n, dtype=bool).T if upper else np.tri(n, dtype=bool))] = np.nan
    room = np.zeros((2, 2 * n, 3, n + 1), a.dtype)
    view = room[::-1, ::-2, 1:, 1:].transpose(2, 0, 3, 1)
    view[...] = a
    before = room.tobytes()
    np.testing.assert_array_equal(factor(view, upper)[0], expected)
    assert room.tobytes() == before
    for layout in (a, view):
        np.testing.assert_array_equal(factor(layout, upper, in_place=True)[0], expected)


def test_the_workspace_is_no_larger_than_the_input():
    for n in (*range(20, 700), 32768):
        plan = operations.factor(CARDS["sm_90a"], (np.dtype("float32"), (n, n), (n, 1), True), False, "split")
        assert plan.workspace <= 4 * n * n


def test_other_types_get_blocked():
    split_plan, blocked_plan = (
        operations.factor(CARDS["sm_80"], form(np.eye(3)), False, method) for method in ("split", "blocked")
    )
    assert split_plan == blocked_plan


@pytest.mark.parametrize("name", CARDS)
def test_it_compiles_for_the_tensor_cores_of_each_card_and_fits(nvrtc, name):
    planned = CARDS[name]
    code, shared = split.kernel(planned, View(*form(np.eye(3, dtype="float32")), "a"))
    compiler = nvrtc.compiler_for(divmod(planned.architecture, 10))
    compiler = compiler.with_own_instructions() if code.own_instructions else compiler
    _, ptx, log = compiler.compile(code.text(), code.file, "--ptxas-options=-v")
    assert ("wgmma" in ptx) == (name == "sm_90a")
    assert not re.findall(r"\S*\.(?:ftz|approx|tf32)\S*", ptx)
    assert not re.findall(r"warning|serialized|[1-9]\d* bytes spill", log)
    assert shared <= planned.shared_limit


@pytest.fixture(params=["emulator", pytest.param("gpu", marks=pytest.mark.gpu)])
def hopper(request):
    """A function of (planner, *arrays, options, **settings) that gives the results and the kernels' files."""
    planned, run = CARDS["sm_90a"], functools.partial(emulator["run"], CARDS["sm_90a"])
    if request.param == "gpu":
        planned, run = on_the_gpu(request.getfixturevalue("cupy"), portable=False)
        if planned.device.compute_capability != (9, 0):
            pytest.skip("these kernels are for sm_90")

    def call(planner, *arrays, options, **settings):
        own = copy.copy(planned)
        own.settings = dataclasses.replace(planned.settings, **settings)
        plan = planner(own, *map(form, arrays), *options)
        return *run(plan, *arrays), {step.source.file for step in plan.steps if isinstance(step, Launch)}

    return call


@pytest.mark.parametrize(
    ("dtype", "n"), [("float32", 29), ("float32", 100), ("float64", 70), ("float64", 200)]
)
def test_a_row_major_factor_has_the_bits_of_a_column_major_one(hopper, wishart, dtype, n):
    a, method = wishart(n, (5,), dtype), "fused" if n < 200 else "blocked"
    a[1, n // 2, n // 2] = -1
    plain, by_rows = (
        hopper(operations.factor, a, options=(False, method, row_major)) for row_major in (False, True)
    )
    assert by_rows[0].flags.c_contiguous
    assert [each.tobytes() for each in by_rows[:2]] == [each.tobytes() for each in plain[:2]]
    assert ("factor_by_rows.cu" in by_rows[2]) == (method == "fused")


@pytest.mark.parametrize(("side", "stages"), [(64, 3), (32, 2), pytest.param(128, 5, marks=pytest.mark.slow)])
@pytest.mark.parametrize("beyond", [0, 21])
def test_float64_tensor_cores_give_the_bits_of_blocked(hopper, wishart, side, stages, beyond):
    a = wishart(3 * side + beyond, (3,))
    a[1, side + 5, side + 5] = -1
    a[2] = np.ldexp(a[2], -1020)  # the products are subnormal

    def bits(*rows):
        lower, info, files = hopper(operations.factor, a, options=(False, "blocked"), blocked_cores=rows)
        assert ("blocked_cores.cu" in files) == bool(rows)
        assert info.tolist() == [0, side + 6, 0]
        return lower.tobytes()

    assert bits({"side": side, "stages": stages, "blocks": 1}) == bits()


def flow_results(hopper, lower, b, *, cores):
    """A triangular solve, a backward and an inverse, each as flows of squares of 64."""
    rows = [{"side": 64, "p": 16, "q": 8, "tensor_cores": cores, "depth": 128 // lower.itemsize}]
    run = functools.partial(hopper, flow={lower.dtype.name: rows}, triangular_flow_elements=0)
    solved, first = run(primitives.solve_triangular, lower, b, options=(False, True, False, False, False))
    gradient, second = run(primitives.factor_backward, lower, b, options=(False, False))
    inverse, third = run(operations.inverse, lower, options=(False, inversion.flow))
    assert first | second | third >= {"triangular_flow.cu", "backward_flow.cu", "inverse_flow.cu"}
    return solved, gradient, inverse


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_flows_on_tensor_cores_keep_float64s_bits_and_float32s_accuracy(hopper, wishart, dtype):
    lower, b = np.linalg.cholesky(wishart(150, (2,), dtype)), wishart(150, (2,), dtype, seed=1)
    wide = lower.astype(float), b.astype(float)
    truths = chol.solve_triangular(*wide), FACTOR_BACKWARD.on_cpu(*wide, False)[0], chol.inverse(wide[0])
    lower[..., ~np.tri(150, dtype=bool)] = np.nan
    results = [flow_results(hopper, lower, b, cores=cores) for cores in (True, False)]
    for own, plain, truth in zip(*results, truths, strict=True):
        assert abs(own - truth).max() <= 20 * np.finfo(dtype).eps * abs(truth).max()
        assert (own.tobytes() == plain.tobytes()) == (dtype == "float64")


@pytest.mark.parametrize(("power", "largest"), [(-118, 1), (100, np.finfo("float32").max)])
def test_float32_flows_take_entries_at_both_ends_of_the_range(hopper, wishart, power, largest):
    lower, x = np.linalg.cholesky(wishart(130, (), "float32")), wishart(130, (), "float32", seed=1)
    lower[129, 0], x[0] = np.ldexp(np.float32(largest), -max(power, 0)), x[0] * 2.0**-30
    b = np.ldexp(lower.astype(float) @ x, power).astype("float32")
    lower = np.ldexp(lower, power)
    rows = [{"side": 64, "p": 16, "q": 8, "tensor_cores": True}]
    settings = {"flow": {"float32": rows}, "triangular_flow_elements": 0}
    options = False, True, False, False, False
    solved, _ = hopper(primitives.solve_triangular, lower, b, options=options, **settings)
    truth = chol.solve_triangular(lower.astype(float), b.astype(float))
    assert abs(solved - truth).max() <= 40 * U * abs(truth).max()


@pytest.mark.parametrize("dtype", [np.dtype("float32"), np.dtype("float64")], ids=str)
def test_hoppers_kernels_compile_for_tensor_cores_and_stay_in_registers(nvrtc, dtype):
    planned, large = CARDS["sm_90a"], View(dtype, (4096, 4096), (4096, 1), True, "a")
    mapping = flow_mapping(large.n, large.size, dtype, planned.settings)
    codes = [source("inverse_flow.cu", dtype, **mapping.flow_constants())]
    for code in codes + [blocked.kernel(planned, large).code] * (dtype == "float64"):
        _, ptx, log = nvrtc.compiler_for((9, 0)).compile(code.text(), code.file, "--ptxas-options=-v")
        assert "mma.sync" in ptx
        assert max(map(int, re.findall(r"(\d+) bytes stack frame", log))) <= 64
