"""`chol-conformance replay`, with real workers and the scripts that it writes."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from chol_conformance.__main__ import main

SPECIMENS = Path(__file__).with_name("specimens.py")


@pytest.fixture
def replay(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(case, target, *options):
        name = target if target in ("numpy", "chol") else f"{SPECIMENS}:{target}"
        code = main(["replay", case, "--target", name, *options])
        captured = capsys.readouterr()
        return code, captured.out + captured.err

    return run


def test_a_passing_case_shows_the_answer_beside_the_reference(replay):
    code, text = replay("integer-factor/n2/single/float32/lower/c", "chol", "--shrink")
    assert code == 0
    assert all(part in text for part in ("verdict   pass", "\ninput\n", "\nobserved\n", "\nCPU reference\n"))
    assert not Path("chol-results").exists()


def test_a_librarys_fault_shrinks_to_a_script_that_needs_nothing_of_ours(replay):
    if not np.isnan(cholesky_or_zero([[np.nan]])).any():
        pytest.skip("this NumPy reports a NaN pivot")
    code, text = replay("nan-pivot@33/n65/b2x3/complex64/upper/padded-rows", "numpy", "--shrink")
    assert code == 1
    assert "Shrunk to\n\ncase      nan-pivot@1/n1/single/float64/lower/c" in text
    script = Path("chol-results/reproduce.py")
    assert "import chol" not in script.read_text()
    run = subprocess.run([sys.executable, script], capture_output=True, text=True, check=False)
    assert run.returncode == 1
    assert "no failure is signalled" in run.stderr


def test_the_matrices_shown_are_those_of_the_call_that_went_wrong(replay):
    _, text = replay("integer-factor/n2/b1/float64/upper/c", "wrong_half_in_batches")
    assert "-16.25" in text.partition("\ninput")[2].partition("\nobserved with garbage in the unread half")[0]
    assert "\nobserved with garbage in the unread half" in text


def cholesky_or_zero(a):
    try:
        return np.linalg.cholesky(a)
    except np.linalg.LinAlgError:
        return 0


@pytest.mark.parametrize(
    ("target", "case", "smallest"),
    [
        (
            "blocked_update_not_conjugated",
            "wishart/n65/b3/complex128/upper/fortran",
            "integer-factor/n17/single/complex128/lower/c",
        ),
        (
            "wrong_half_in_batches",
            "wishart/n9/b2x3/float32/upper/byte-swapped",
            "integer-factor/n2/b1/float64/upper/c",
        ),
        (
            "index_wraps_at_16_bits",
            "diagonal/n16/b300/float64/lower/c",
            "diagonal/n16/b257/float64/lower/c",
        ),
        (
            "misses_the_end_of_a_block",
            "negative-pivot@64/n64/b2/complex64/upper/c",
            "negative-diagonal@64/n64/single/float64/lower/c",
        ),
        (
            "reads_past_the_end",
            "diagonal/n1/b2/float64/lower/flush",
            "diagonal/n1/single/float64/lower/flush",
        ),
    ],
)
def test_shrinking_keeps_only_what_the_fault_needs(replay, target, case, smallest):
    code, text = replay(case, target, "--shrink")
    assert code == 1
    assert f"Shrunk to\n\ncase      {smallest}\n" in text
    assert "it reproduces the failure" in text


def test_a_hang_becomes_a_script_that_ends(replay):
    code, text = replay("wishart/n1/single/float64/lower/c", "hangs", "--timeout", "0.5", "-o", "hang.py")
    assert code == 1
    assert "verdict   timeout" in text
    assert "Wrote hang.py and ran it: it reproduces" in text


def test_a_users_matrix_shrinks_to_a_leading_block(replay):
    a = np.eye(12)
    a[4, 4] = np.nan
    np.save("k.npy", a)
    case = "file-k.npy/n12/single/float64/upper/c"
    code, text = replay(case, "nan_pivot_passes", "--matrix", "k.npy", "--shrink")
    assert code == 1
    assert "case      file-k.npy/n5/single/float64/upper/c" in text
    assert "it reproduces the failure" in text


def test_a_race_between_threads_gets_a_script(replay):
    case = "wishart/n1/single/float64/lower/c/threads"
    code, text = replay(case, "workspace_shared_between_threads", "--repeat", "3", "-o", "race.py")
    assert code == 1
    assert "Wrote race.py and ran it: it reproduces" in text


def test_overlapping_arrays_get_no_script(replay):
    code, text = replay("wishart/n2/single/float64/lower/c/overlap", "output_clobbers_input", "-o", "none.py")
    assert code == 1
    assert "No short script" in text
    assert not Path("none.py").exists()


@pytest.mark.parametrize(
    ("case", "expected", "message"),
    [
        ("wishart", 2, "not a case id"),
        ("wishard/n2/single/float64/lower/c", 2, "did you mean wishart"),
        ("wishart/n2/single/float64/lower/c/graph", 5, "has no graph scenario"),
    ],
)
def test_a_case_that_cannot_run_is_explained(replay, case, expected, message):
    code, text = replay(case, "numpy")
    assert code == expected
    assert message in text
    assert "Traceback" not in text


def test_the_script_of_a_crash_makes_the_repeated_call_too(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("twice.py").write_text(
        "import os\n"
        "seen = set()\n"
        "def factor(a, upper):\n"
        "    if a.tobytes() in seen: os._exit(9)\n"
        "    seen.add(a.tobytes())\n"
        "    return a**0.5\n"
    )
    case = "wishart/n1/single/float64/lower/c"
    assert main(["replay", case, "--target", "twice.py:factor", "-o", "r.py"]) == 1
    assert "verdict   crash" in capsys.readouterr().out
    assert subprocess.run([sys.executable, "r.py"], check=False).returncode == 9


def test_a_call_that_ends_the_process_with_status_0_gets_a_script_that_fails(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("stops.py").write_text("import os\ndef factor(a, upper): os._exit(0)")
    assert (
        main(["replay", "wishart/n1/single/float64/lower/c", "--target", "stops.py:factor", "-o", "r.py"])
        == 1
    )
    assert "it reproduces the failure" in capsys.readouterr().out
    Path("stops.py").write_text("def factor(a, upper): return a**0.5")
    assert subprocess.run([sys.executable, "r.py"], check=False).returncode == 0
