"""`chol factor`: what it writes, and what it says of a matrix that fails."""

import subprocess
import sys

import numpy as np
import pytest

from chol import cuda
from chol.__main__ import main

every_device = pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])


@pytest.fixture
def factor(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(a, *arguments):
        np.save("a.npy", a)
        return main(["factor", "a.npy", *arguments]), *capsys.readouterr()

    return run


@every_device
def test_the_factor_is_written_in_the_precision_of_the_file(factor, device):
    code, _, errors = factor(np.complex64([[4, -2j], [2j, 5]]), "--upper", "-o", "u.npy", "--device", device)
    assert (code, errors) == (0, "")
    np.testing.assert_array_equal(np.load("u.npy"), np.complex64([[2, -1j], [0, 2]]), strict=True)


def test_asymmetry_is_a_warning_and_the_named_triangle_is_used(factor, tmp_path):
    code, _, errors = factor([[4, 2.001], [2, 5]], "-o", "l.csv")
    assert code == 0
    assert "differ by up to 0.001" in errors
    assert "Only the lower triangle is used" in errors
    assert (tmp_path / "l.csv").read_text() == "2.0,0.0\n1.0,2.0\n"


@every_device
@pytest.mark.parametrize(
    ("a", "phrases"),
    [
        (
            np.float32([[1, 2], [2, 1.5]]),
            ["pivot 2 of 2", "float64: fails too", "jitter: 1e0,", "negative eig"],
        ),
        (np.diag([1e20, -0.05]), ["jitter: 1e-1,", "negative eigenvalue"]),
        (np.ones((3, 3)), ["pivot 2 of 3", "jitter: 1e-15,", "singular to within the rounding of float64"]),
        (np.float32([[1, 0], [0, -3e38]]), ["jitter: none", "negative eigenvalue"]),
        (
            [[1, np.inf], [np.nan, 1]],
            ["entries: 1; the first is nan at row 2, column 1", "matrix is at fault"],
        ),
        ([np.eye(2), -np.eye(2), -np.eye(2)], ["2 of 3 matrices fail. In [1], the first, pivot 1", "1e1,"]),
        # 1/9 rounds up, so the matrix is definite; the square of a rounded 1/3 is larger still.
        (
            np.float32([[9, 1], [1, 1 / 9]]),
            ["float64: succeeds", "The precision is at fault"],
        ),
    ],
)
def test_a_failure_is_explained_and_replaces_nothing(factor, tmp_path, device, a, phrases):
    (tmp_path / "out.npy").write_text("precious")
    code, output, _ = factor(a, "-o", "out.npy", "--device", device)
    assert code == 1
    assert [phrase for phrase in phrases if phrase not in output] == [], output
    assert (tmp_path / "out.npy").read_text() == "precious"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("-o a.npy", "is the input"),
        ("-o out.xlsx", "does not give a format"),
        ("-o out.csv", "this is a batch"),
        ("-o nowhere/out.npy", "does not exist"),
        ("--memory-limit 10", "over the memory limit of 10 B"),
        ("--key k", "this is not one"),
    ],
)
def test_bad_usage_changes_nothing(factor, tmp_path, arguments, message):
    code, _, errors = factor([4 * np.eye(2)], *arguments.split())
    assert code == 2
    assert message in errors
    assert [path.name for path in tmp_path.iterdir()] == ["a.npy"]
    assert np.load("a.npy").max() == 4


def test_a_missing_gpu_is_not_replaced_by_the_cpu(factor):
    if cuda.why_unavailable() is None:
        pytest.skip("there is a GPU")
    code, output, errors = factor(np.eye(2), "--device", "cuda")
    assert (code, output) == (3, "")
    assert "--device cuda cannot be used" in errors


@pytest.mark.skipif(sys.platform == "win32", reason="needs /dev/stdin")
def test_a_pipe_is_read_and_its_text_cannot_steer_the_terminal():
    command = [sys.executable, "-m", "chol", "factor", "/dev/stdin"]
    done = subprocess.run(command, input="4,2\n2,\x1b[2J", capture_output=True, text=True, check=False)
    assert done.returncode == 2
    assert r"line 2, column 2: '\x1b[2J' is not a number" in done.stderr
