"""The benchmark: its inputs and check, its arithmetic, and the command with real workers."""

import subprocess
import sys
import time

import numpy as np
import pytest

from chol_conformance import records, targets
from chol_conformance.bench import goals, residual, stopwatch, tables, threshold
from chol_conformance.bench.ceilings import Ceilings
from chol_conformance.bench.contest import Verdict, contests
from chol_conformance.bench.covariances import COVARIANCES, covariances
from chol_conformance.bench.inputs import Workbench, problem
from chol_conformance.bench.measurement import Measurement, measure
from chol_conformance.bench.session import Column, Session
from chol_conformance.bench.sets import SETS
from chol_conformance.bench.workload import Workload
from chol_conformance.model.case import DTYPES, Operation, Triangle
from chol_conformance.targets import Device
from chol_conformance.targets.arrays.numpy import NumpyArrays
from chol_conformance.targets.libraries import adapter_for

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

def rough(a, upper):
    return np.linalg.cholesky(a, upper=upper) * np.float32(1 + 2**-19)

def rough_member_1(a, upper):
    factor = np.linalg.cholesky(a, upper=upper)
    factor[1] *= np.float32(1 + 2**-19)
    return factor

def nan_in_member_1(a, upper):
    factor = np.linalg.cholesky(a, upper=upper)
    factor[1, -1, 0] = np.nan
    return factor

def gives_up(a, upper):
    return np.linalg.cholesky(a, upper=upper), np.ones(a.shape[:-2], int)

def logged(name, a, upper):
    line = f"{name} {os.getpid()}"
    with open("calls", "a+") as log:
        log.seek(0)
        lines = log.read().splitlines()
        if line not in lines:
            lines.append(line)
            print(line, file=log)
    return np.linalg.cholesky(a, upper=upper), sum(each.startswith(name) for each in lines)

def slow_but_in_round_2(a, upper):
    factor, place = logged("slow", a, upper)
    time.sleep(0 if place == 2 else 0.05)
    return factor

def wrong_in_round_2(a, upper):
    factor, place = logged("wrong", a, upper)
    return 2 * factor if place == 2 else factor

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
    lines = tables.report(session, list(contests([ours, numpy], [fast, slow])))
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
    (contest,) = contests(columns, shapes)
    assert [contest.speedup(shape) for shape in shapes] == [2, 4]
    assert contest.verdicts() == [Verdict(3, False), Verdict(3, True)]
    assert contest.yardstick == "the fastest of numpy, torch"


def test_the_summary_spans_each_group_of_shapes_and_counts_its_misses():
    shapes = Workload(1000, 4), Workload(1000, 5), Workload(1000, 6), Workload(1, 3)
    columns = [
        Column(name, {shape: Measurement((each,)) for shape, each in zip(shapes, seconds, strict=True)})
        for name, seconds in {"chol": (1, 1, 1, 1), "numpy": (8, 2.5, 4, 2)}.items()
    ]
    assert tables.summary(list(contests(columns, shapes)), goals.CPU_SWEEP).rows == (
        ("1000 x 1 to 32, every n", "3x", "2.5x to 8x, 1 MISSED"),
        ("1 x 3", "0.9x", "2x"),
    )


def contest_of(name, workloads, **measured):
    """Each keyword is a target on the GPU, with a measurement or None for each workload."""
    columns = [Column.of(targets.resolve(f"{target.replace('_', '-')}-cuda")) for target in measured]
    for column, measurements in zip(columns, measured.values(), strict=True):
        column.measurements = {w: each for w, each in zip(workloads, measurements, strict=True) if each}
    (contest,) = contests(columns, workloads, SETS[name])
    return contest


def took(*seconds):
    return [each and Measurement((each,)) for each in seconds]


@pytest.mark.parametrize(
    ("last", "words"),
    [
        (2**15, "over 15 of 15 shapes: 8.00x. Goal for all: 5x met."),
        (1, "over 15 of 15 shapes: 4.00x. Goal for all: 5x MISSED."),
        (None, "over 14 of 15 shapes: 4.00x. Goal for all: 5x not measured."),
    ],
)
def test_the_geometric_mean_is_over_pytorch_and_is_judged_only_on_every_shape(last, words):
    workloads = [Workload(*shape) for shape in SETS["gpu-mode"].shapes["float32"]]
    theirs = took(*[4] * 14, last and 4 * last)
    contest = contest_of("gpu-mode", workloads, chol_torch=took(*[1] * 15), jax=took(*[1] * 15), torch=theirs)
    assert words in "\n".join(tables.report(Session(Device.CUDA, None, 1), [contest]))


@pytest.mark.parametrize(
    ("chol", "torch", "jax", "mlx", "met"),
    [
        (1, 4, 3, 1, True),
        (1, 4, 2, 1, False),
        (1, 4, None, 9, None),
        (1, 2, None, 9, False),
        (1, None, None, 1, None),
        (None, 1, 9, 9, None),
    ],
)
def test_a_large_matrix_meets_its_goal_only_beside_both_pytorch_and_jax(chol, torch, jax, mlx, met):
    times = {"chol_torch": took(chol), "torch": took(torch), "jax": took(jax), "mlx": took(mlx)}
    assert contest_of("large", [Workload(1, 16384)], **times).verdicts() == [Verdict(3, met)]


@pytest.mark.parametrize(
    ("ours", "theirs", "verdict"),
    [
        (32, 1, (32, True)),
        (33, 1, (32, False)),
        (200, 100, (200, True)),
        (201, 100, (200, False)),
        (30, None, (32, True)),
        (33, None, (32, None)),
        (None, 1, (32, None)),
    ],
)
def test_the_error_may_be_twice_pytorchs_or_32_u(ours, theirs, verdict):
    chol, torch = ([error and Measurement((1,), error=error)] for error in (ours, theirs))
    workloads = [Workload(1, 256, input="wishart")]
    assert contest_of("accuracy", workloads, chol_torch=chol, torch=torch).verdicts() == [verdict]


def test_the_covariances_are_what_the_docs_say():
    workloads = (Workload(2, 300, "float64", input=name) for name in COVARIANCES)
    wishart, kernel, equicorrelated, brownian = (covariances(NumpyArrays(), w, 1)[0] for w in workloads)
    assert wishart.diagonal(0, 1, 2).mean() == pytest.approx(364 / 300, rel=0.02)
    # Each of three coordinates adds 1 / 6 to the mean square distance.
    assert -0.1 * np.log(kernel).mean() == pytest.approx(0.5, rel=0.05)
    assert np.linalg.eigvalsh(kernel).min() == pytest.approx(0.001, rel=0.05)
    np.testing.assert_allclose(equicorrelated[1], 0.9 + 0.1 * np.eye(300))
    times = np.arange(1, 301) / 300
    np.testing.assert_allclose(brownian[1], np.minimum.outer(times, times) + 0.01 * np.eye(300))


@pytest.mark.parametrize("triangle", Triangle)
@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(("batch", "most_rows"), [(1, 40), (3, 40), (3, 7)])
def test_the_error_is_that_of_the_sampled_rows_in_the_named_triangle(
    monkeypatch, batch, most_rows, dtype, triangle
):
    monkeypatch.setattr(residual, "MOST_ROWS", most_rows)
    workload = Workload(batch, 40, dtype, triangle)
    (a,) = Workbench(NumpyArrays(), workload).build(problem(workload)[0][0], 1)
    u, named = np.finfo(dtype).eps / 2, np.tri(40, dtype=bool).T if workload.upper else np.tri(40, dtype=bool)
    factor = np.where(named, np.linalg.cholesky(a, upper=workload.upper), np.nan)
    assert 0 < residual.sampled_error(NumpyArrays(), workload, a, factor) < 10
    a.flat[-1] *= 1 + 1000 * u
    assert residual.sampled_error(NumpyArrays(), workload, a, factor) == pytest.approx(1000, abs=10)


@pytest.mark.parametrize("triangle", Triangle)
@pytest.mark.parametrize("entry", [(0, 0), (16, 15), (39, 2), (39, 39)])
def test_the_whole_error_misses_no_entry_of_the_named_triangle(monkeypatch, entry, triangle):
    monkeypatch.setattr(residual, "_STRIP", 16)
    workload = Workload(3, 40, triangle=triangle, input="brownian")
    (a,) = covariances(NumpyArrays(), workload, 1)
    junk, (i, j) = np.triu(np.ones_like(a), 1), entry
    factor = np.linalg.cholesky(a) + junk
    a += junk
    a[1, i, j] += 1000 * 2.0**-24 * np.sqrt(a[1, i, i] * a[1, j, j])
    operands = [each.swapaxes(1, 2) if workload.upper else each for each in (a, factor)]
    assert residual.whole_error(NumpyArrays(), workload, *operands) == pytest.approx(1000, abs=5)


def test_an_error_with_a_goal_is_not_sampled(tmp_path):
    (tmp_path / "own.py").write_text(OWN_TARGETS)
    adapter = adapter_for(targets.resolve(f"{tmp_path / 'own.py'}:rough_member_1"))
    errors = [measure(adapter, Workload(3, 400, input=name), 0).error for name in ("rank-one", "wishart")]
    assert errors[0] < 5 < 60 < errors[1]


@pytest.mark.parametrize("n", [1025, 2048, 32768])
def test_a_sample_is_small_and_reaches_the_last_row_and_every_place_in_a_tile(n):
    members, rows = residual.sample(Workload(60, n))
    assert (list(members), rows[-1]) == ([59], n - 1)
    assert len(rows) <= 1024
    assert {row % 128 for row in rows} == set(range(128))


SAME_AS_NUMPY = """
import sys
import numpy as np
from chol_conformance import targets
from chol_conformance.bench import residual
from chol_conformance.bench.covariances import COVARIANCES, covariances
from chol_conformance.bench.workload import Triangle, Workload
from chol_conformance.targets.arrays import arrays_of

residual.MOST_ROWS, residual.MOST_ENTRIES = 7, 3200
numpy, other = (arrays_of(targets.resolve(name)) for name in ("numpy", sys.argv[1]))
for name in COVARIANCES:
    w = Workload(5, 40, triangle=Triangle.UPPER, input=name)
    (expected,), (a,) = covariances(numpy, w, 1), covariances(other, w, 1)
    host = other.download(a)
    assert host.flags.c_contiguous
    np.testing.assert_allclose(host, expected, 1e-5 if name == "gaussian-kernel" else 0, strict=True)
    factor = np.ascontiguousarray(np.linalg.cholesky(host, upper=True))
    for error in (residual.sampled_error, residual.whole_error):
        expected = error(numpy, w, host, factor)
        assert abs(error(other, w, a, other.upload(factor)) - expected) < 1e-5 * expected
"""


@pytest.mark.parametrize(
    "name",
    [
        "torch",
        *(pytest.param(name, marks=pytest.mark.slow) for name in ("jax", "mlx")),
        *(pytest.param(name, marks=pytest.mark.gpu) for name in ("cupy", "torch-cuda")),
    ],
)
def test_each_librarys_arrays_give_the_inputs_and_errors_that_numpys_do(name):
    pytest.importorskip(name.removesuffix("-cuda"))
    subprocess.run([sys.executable, "-c", SAME_AS_NUMPY, name], check=True)


@pytest.mark.parametrize(
    ("name", "n", "fault"),
    [
        ("rough", 64, ""),
        ("rough", 8, "its result is wrong"),
        ("nan_in_member_1", 400, "its result is wrong"),
        ("gives_up", 8, "it reports that the matrix is not positive definite"),
    ],
)
def test_a_covariances_factor_must_be_finite_and_within_the_classical_bound(tmp_path, name, n, fault):
    (tmp_path / "own.py").write_text(OWN_TARGETS)
    adapter = adapter_for(targets.resolve(f"{tmp_path / 'own.py'}:{name}"))
    found = measure(adapter, Workload(3, n, input="wishart"), patience=0)
    assert (found.fault, found.error) == (fault, None if fault else pytest.approx(64, abs=5))


def test_a_set_shows_error_beside_time_and_does_not_pass_in_part(bench, tmp_path):
    done = bench(
        "--set accuracy --input brownian --input rank-one --max-n 256 --target chol --target own.py:rough "
        "--require-goals"
    )
    assert done.returncode == 5
    assert "could not judge a whole set" in done.stderr
    header, _, first, second = (
        [cell.strip() for cell in line.split("|")[1:-1]]
        for line in done.stdout.partition("lower, brownian:")[2].splitlines()[2:6]
    )
    assert header[1:7] == ["chol", "error", "own.py:rough", "error", "speed-up", "error goal"]
    assert float(first[2].removesuffix(" u")) < 32 < float(first[4].removesuffix(" u"))
    assert (first[6], second[6]) == ("32 u met", "32 u not measured")
    assert "is sampled" in done.stdout
    assert [len(record.timings) for record in records.read_all([tmp_path / "chol-bench"])] == [1, 1]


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


def test_rounds_alternate_the_targets_and_keep_the_least_time_and_any_fault(bench, tmp_path):
    done = bench(
        "--target own.py:slow_but_in_round_2 --target own.py:wrong_in_round_2 --shape 2x3 --rounds 3"
    )
    assert (tmp_path / "calls").read_text().split()[::2] == ["slow", "wrong"] * 3
    assert done.returncode == 1
    assert "best of 3 rounds" in done.stdout
    assert "own.py:wrong_in_round_2 FAILED on 2 x 3" in done.stdout
    (record,) = records.read_all([tmp_path / "chol-bench"])
    assert record.target == "own.py:slow_but_in_round_2"
    assert min(record.timings[0].seconds) < 0.05


def test_a_poisoned_process_costs_only_its_own_shape(bench, tmp_path):
    assert bench("--target own.py:poisons_at_3 --batch 9 --n 2 --n 3 --n 4").returncode == 1
    (record,) = records.read_all([tmp_path / "chol-bench"])
    assert ([timing.n for timing in record.timings], record.complete) == ([2, 4], True)


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        ("--shape 0x4", 2, "such as 4096x64"),
        ("--columns 2", 2, "--operation solve"),
        ("--input wishart --operation solve", 2, "--operation factor"),
        ("--set large --n 9 --all-goals", 2, "Leave out --n, --all-goals"),
        ("--set large --target numpy --max-n 9", 5, "nothing was timed"),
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
