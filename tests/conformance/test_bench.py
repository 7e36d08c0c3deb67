"""The benchmark: its inputs and check, its arithmetic, and the command with real workers."""

import subprocess
import sys
import time

import numpy as np
import pytest

from chol_conformance import records
from chol_conformance.bench import goals, stopwatch, tables, threshold
from chol_conformance.bench.ceilings import Ceilings
from chol_conformance.bench.inputs import Workbench, problem
from chol_conformance.bench.measurement import Measurement
from chol_conformance.bench.session import Column, Session
from chol_conformance.bench.workload import Workload
from chol_conformance.model.case import DTYPES, Operation, Triangle
from chol_conformance.targets import Device
from chol_conformance.targets.arrays.numpy import NumpyArrays

OWN_TARGETS = """
import os, time
import numpy as np

def slow(a, upper):
    time.sleep(0.02)
    return np.linalg.cholesky(a, upper=upper)

def wrong_member(a, upper):
    factor = np.linalg.cholesky(a, upper=upper)
    factor[7, -1, 0] *= 1.01
    return factor

def crashes_at_3(a, upper):
    if a.shape[-1] == 3:
        os.abort()
    return np.linalg.cholesky(a, upper=upper)

def poisons_at_3(a, upper):
    def refuse(*_):
        raise RuntimeError("an illegal memory access was encountered")
    if a.shape[-1] == 3:
        from chol_conformance.targets.arrays.numpy import NumpyArrays
        NumpyArrays.upload = refuse
    return np.linalg.cholesky(a, upper=upper)
"""


@pytest.fixture
def bench(tmp_path):
    (tmp_path / "own.py").write_text(OWN_TARGETS)

    def run(arguments):
        command = [sys.executable, "-m", "chol_conformance", "bench", *arguments.split()]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)

    return run


@pytest.mark.parametrize("operation", Operation)
@pytest.mark.parametrize("triangle", Triangle)
@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(("batch", "n"), [(1, 1), (5, 6), (1, 70)])
def test_the_closed_forms_agree_with_numpy_and_expose_a_wrong_entry(batch, n, dtype, triangle, operation):
    workload = Workload(batch, n, dtype, triangle, operation, columns=3)
    bench = Workbench(NumpyArrays(), workload)
    forms, answer = problem(workload)
    first, *rest = (bench.build(form, 1)[0] for form in forms)
    assert (first.dtype, first.flags.c_contiguous) == (dtype, True)
    if operation is Operation.FACTOR:
        result = np.linalg.cholesky(first, upper=workload.upper)
    else:
        a = first.mT.conj() @ first if workload.upper else first @ first.mT.conj()
        result = np.linalg.solve(a, *rest) if rest else np.linalg.inv(a)
    assert bench.agrees(result, answer)
    assert not bench.agrees(result[None], answer)
    for wrong in (np.nan, result.flat[-1] + 0.001):
        result.flat[-1] = wrong
        assert not bench.agrees(result, answer)


@pytest.mark.parametrize("operation", [Operation.FACTOR, Operation.INVERSE])
def test_a_large_result_needs_its_small_entries(operation):
    workload = Workload(1, 2500, operation=operation)
    bench = Workbench(NumpyArrays(), workload)
    _, answer = problem(workload)
    (result,) = bench.build(answer, 1)
    assert bench.agrees(result, answer)
    result[-1, 0] = 0
    assert not bench.agrees(result, answer)


def test_a_sample_includes_the_wait_and_takes_the_inputs_in_turn():
    seen = []
    seconds, _ = stopwatch.time_calls(seen.append, "abc", lambda _: time.sleep(0.004))
    assert len(seconds) == 11
    assert min(seconds) >= 0.004
    assert "".join(seen[:7]) == "abcabca"


def test_a_call_that_overwrites_its_input_never_meets_a_used_one():
    fresh = set()
    seconds, _ = stopwatch.time_calls(fresh.remove, range(4), lambda _: None, lambda: fresh.update(range(4)))
    assert len(seconds) == 11


@pytest.mark.parametrize(
    ("ratios", "rule"),
    [
        ({(1, 512): 0.2, (2, 512): 0.9, (4, 512): 1.5, (8, 512): 3}, (256, 1)),
        ({(1, 512): 2, (2, 512): 3}, (1024, 1)),
        ({(1, 512): 0.5, (2, 512): 0.9}, (256, 1)),
        # No constant separates two shapes with the same n / batch; the smaller loss is taken.
        ({(1, 256): 1.25, (8, 2048): 0.5, (8, 256): 4}, (256, 1.25)),
    ],
)
def test_the_best_constant_has_the_least_worst_miss(ratios, rule):
    found = threshold.best_rule(ratios)
    assert (found.constant, found.worst_miss) == rule


def test_the_grid_is_shown_for_each_fill_mode():
    session = Session(Device.CUDA, None, 1)
    workloads = [w for fill in Triangle for w in threshold.grid("float32", fill)]
    looped = {w: Measurement((w.batch * (700 if w.upper else 100),)) for w in workloads}
    session.columns[threshold.LOOPED] = Column(threshold.LOOPED, looped)
    session.columns[threshold.BATCHED] = Column(
        threshold.BATCHED, {w: Measurement((w.n,)) for w in workloads}
    )
    lower, upper = "\n".join(tables.report(session, [])).split("fill mode UPPER")
    assert "batch x 128 > n. It takes the faster routine everywhere" in lower
    assert "batch x 1024 > n" in upper


@pytest.mark.parametrize(
    ("workload", "pair", "least"),
    [
        (Workload(65536, 16), "chol-cuda torch-cuda", 6),
        (Workload(65536, 16, "float64"), "chol-cuda torch-cuda", 4),
        (Workload(256, 256, triangle=Triangle.UPPER), "chol-cuda torch-cuda", 0.95),
        (Workload(7, 7, operation=Operation.SOLVE), "chol-cuda torch-cuda", 1),
        (Workload(65536, 16), "cupy torch-cuda", None),
        (Workload(16, 8, operation=Operation.INVERSE), "chol-torch-cuda torch-cuda", 2),
        (Workload(1024, 64, "float64", operation=Operation.SOLVE), "chol-torch-cuda torch-cuda", 5),
        (Workload(65536, 16), "chol-torch-cuda torch-cuda", 6),
        (Workload(1, 77), "chol-torch-cuda torch-cuda", 0.95),
        (Workload(1000, 32, "float64", operation=Operation.SOLVE), "chol scipy", 3),
        (Workload(1000, 33), "chol numpy", 1.5),
        (Workload(999, 4), "chol numpy", 0.9),
        (Workload(1000, 4), "chol mlx", None),
    ],
)
def test_goals(workload, pair, least):
    assert goals.goal(workload, *pair.split()) == least


def test_a_table_shows_the_speed_up_the_goal_and_the_ceiling():
    fast, slow = Workload(500, 4), Workload(500, 8)
    ours = Column("chol", {fast: Measurement((0.9e-3, 1e-3, 1.1e-3)), slow: Measurement((4e-3,))})
    numpy = Column("numpy", dict.fromkeys((fast, slow), Measurement((2e-3,))))
    session = Session(Device.CPU, None, 1, ceilings=Ceilings(128e6, {"float32": 1e12}))
    lines = tables.report(session, list(tables.contests([ours, numpy], [fast, slow])))
    rows = [[cell.strip() for cell in line.split("|")[1:-1]] for line in lines if "500 x" in line]
    assert rows == [
        ["500 x 4", "1.00 ±5%", "2.00 ±0%", "2.00x", "0.9x met", "50% copy"],
        ["500 x 8", "4.00 ±0%", "2.00 ±0%", "0.500x", "0.9x MISSED", "50% copy"],
    ]


def test_on_the_cpu_chol_is_held_to_the_fastest_peer_on_each_shape():
    shapes = Workload(1000, 4), Workload(1000, 8)
    times = {"chol": (1, 1), "numpy": (8, 4), "mlx": (1, 1), "torch": (2, 8)}
    columns = [
        Column(name, {shape: Measurement((each,)) for shape, each in zip(shapes, seconds, strict=True)})
        for name, seconds in times.items()
    ]
    (contest,) = tables.contests(columns, shapes)
    assert [(contest.speedup(shape), contest.is_met(shape)) for shape in shapes] == [(2, False), (4, True)]
    assert contest.yardstick == "the fastest of numpy, torch"


def test_the_summary_spans_each_group_of_shapes_and_counts_its_misses():
    shapes = Workload(1000, 4), Workload(1000, 5), Workload(1000, 6), Workload(1, 3)
    columns = [
        Column(name, {shape: Measurement((each,)) for shape, each in zip(shapes, seconds, strict=True)})
        for name, seconds in {"chol": (1, 1, 1, 1), "numpy": (8, 2.5, 4, 2)}.items()
    ]
    assert tables.summary(list(tables.contests(columns, shapes)), goals.CPU_SWEEP).rows == (
        ("1000 x 1 to 32, every n", "3x", "2.5x to 8x, 1 MISSED"),
        ("1 x 3", "0.9x", "2x"),
    )


def test_all_goals_times_each_operation_of_every_peer_on_one_thread(bench, tmp_path):
    pytest.importorskip("jax"), pytest.importorskip("torch"), pytest.importorskip("scipy", "1.17")
    done = bench("--all-goals --device cpu --shape 1x3 --shape 4x16 --dtype float64 --triangle upper")
    assert done.returncode == 0, done.stdout + done.stderr
    assert "| 4 x 16 to 16 x 256 | 0.9x |" in done.stdout
    found = records.read_all([tmp_path / "chol-bench"])
    assert {each.target: (len(each.timings), each.environment.threads) for each in found} == dict.fromkeys(
        goals.CPU_SWEEP.targets, (6, 1)
    )


def test_timings_reach_records_tables_and_a_plot(bench, tmp_path):
    done = bench(
        "--target chol --target own.py:slow --shape 600x3 --shape 9999x99999 --operation factor "
        "--operation solve --columns 2 --label mine"
    )
    assert done.returncode == 0, done.stderr
    assert "chol skipped 9999 x 99999" in done.stdout
    assert "the target has no solve" in done.stdout
    folder = tmp_path / "chol-bench"
    found = {record.target: record for record in records.read_all([folder])}
    assert [(t.operation, t.batch, t.n) for t in found["chol"].timings] == [
        ("factor", 600, 3),
        ("solve2", 600, 3),
    ]
    assert min(found["own.py:slow"].timings[0].seconds) >= 0.02
    assert (found["chol"].label, found["chol"].gap) == ("mine", None)
    assert (folder / "bench.txt").read_text() in done.stdout
    assert (folder / "bench.png").read_bytes().startswith(b"\x89PNG")


def test_a_wrong_result_or_a_crash_is_a_finding_and_gets_no_time(bench, tmp_path):
    done = bench("--target own.py:wrong_member --target own.py:crashes_at_3 --batch 9 --n 3 --n 4")
    assert done.returncode == 1
    assert "own.py:wrong_member FAILED on 9 x 3 (factor, float32, lower) and 1 more" in done.stdout
    assert "own.py:crashes_at_3 FAILED on 9 x 3 (factor, float32, lower): crash" in done.stdout
    (record,) = records.read_all([tmp_path / "chol-bench"])
    assert [timing.n for timing in record.timings] == [4]


def test_a_poisoned_process_costs_only_its_own_shape(bench, tmp_path):
    assert bench("--target own.py:poisons_at_3 --batch 9 --n 2 --n 3 --n 4").returncode == 1
    (record,) = records.read_all([tmp_path / "chol-bench"])
    assert ([timing.n for timing in record.timings], record.complete) == ([2, 4], True)


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        ("--shape 0x4", 2, "such as 4096x64"),
        ("--columns 2", 2, "--operation solve"),
        ("--target nunpy", 2, "Did you mean 'numpy'"),
        ("--target numpy -o own.py", 2, "cannot use own.py"),
        ("--target own.py:slow --operation inverse", 5, "nothing was timed"),
        ("--target numpy --shape 2x2 --require-goals", 5, "judged nothing"),
        ("--target mlx-metal" if sys.platform != "darwin" else "--target cupy", 3, "could not time"),
    ],
)
def test_a_request_that_cannot_be_met_says_why(bench, arguments, code, message):
    done = bench(arguments)
    assert done.returncode == code
    assert message in done.stderr
    assert "Traceback" not in done.stderr


@pytest.mark.gpu
def test_chol_and_bare_cusolver_are_timed_on_a_gpu(bench, tmp_path):
    names = ["chol-cuda", "cusolver-batched", "cusolver-potrf", "cusolver-xpotrf"]
    done = bench(
        " ".join(f"--target {name}" for name in names)
        + " --shape 5x40 --shape 1x200 --dtype complex64 --triangle lower --triangle upper"
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert "of ceiling" in done.stdout
    counts = {record.target: len(record.timings) for record in records.read_all([tmp_path / "chol-bench"])}
    assert counts == dict.fromkeys(names, 4)
