"""Matrices from public collections factor, or fail, as LAPACK found."""

import csv

import numpy as np
import pytest
import scipy.io

import chol
import chol.cuda
from chol.files import read_matrix


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("upper", [False, True], ids=["lower", "upper"])
@pytest.mark.parametrize("bits", [32, 64])
def test_info_is_as_listed_and_the_factor_is_accurate(public_matrices, bits, upper, device):
    with (public_matrices / "SOURCES.tsv").open(newline="") as file:
        sources = list(csv.DictReader(file, delimiter="\t"))
    assert sources
    for source in sources:
        exact = read_matrix(public_matrices / source["file"])
        a = exact.astype(f"complex{2 * bits}" if exact.dtype.kind == "c" else f"float{bits}")
        if device == "cuda":
            chol.cuda.load()
            import cupy

            factor, info = (each.get() for each in chol.cholesky_ex(cupy.asarray(a), upper=upper))
        else:
            factor, info = chol.cholesky_ex(a, upper=upper)
        assert (len(a), info) == (int(source["n"]), int(source[f"potrf_info_f{bits}"])), source["file"]
        k = info - 1 if info else len(a)
        lower = (factor.conj().T if upper else factor)[:k, :k].astype(exact.dtype)
        scale = np.sqrt(a.diagonal().real[:k])
        error = np.abs(lower @ lower.conj().T - a[:k, :k]) / np.outer(scale, scale)
        assert error.max() <= (k + 1) * np.finfo(a.dtype).eps, source["file"]


def test_the_files_are_read_as_scipy_reads_them(public_matrices):
    paths = sorted(public_matrices.glob("*.mtx"))
    assert paths
    for path in paths:
        expected = scipy.io.mmread(path)
        expected = expected if isinstance(expected, np.ndarray) else expected.toarray()
        np.testing.assert_array_equal(read_matrix(path), expected, err_msg=path.name)
