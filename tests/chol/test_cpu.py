"""The CPU methods, at the sizes where their blocks, tiles and choices change."""

import numpy as np
import pytest

from chol import _cpu

pytestmark = [
    pytest.mark.filterwarnings("error"),
    pytest.mark.parametrize("dtype", [np.dtype(code) for code in "fdFD"], ids=str),
    pytest.mark.parametrize("upper", [False, True], ids=["lower", "upper"]),
]
every_method = pytest.mark.parametrize("method", ["lapack", "vectorized"])


def random(shape, dtype):
    values = np.random.default_rng(shape).standard_normal((2, *shape))
    return (values[0] + 1j * values[1] if dtype.kind == "c" else values[0]).astype(dtype)


def definite(batch, n, dtype):
    g = random((*batch, n, n + 3), dtype)
    return g @ g.mT.conj() + np.eye(n, dtype=dtype)


def poisoned(a, upper):
    """`a` with NaN everywhere that must not be read."""
    n = a.shape[-1]
    a = np.where(np.tri(n, dtype=bool).T if upper else np.tri(n, dtype=bool), a, np.nan)
    if a.dtype.kind == "c":
        a.imag[..., range(n), range(n)] = np.nan
    return a


def assert_close(observed, expected, dtype):
    assert observed.dtype == dtype
    assert observed.shape == expected.shape
    assert np.abs(observed - expected).max() <= 500 * np.finfo(dtype).eps * np.abs(expected).max()


@every_method
@pytest.mark.parametrize(("batch", "n"), [((), 1), ((2, 3), 5), ((20_001,), 4), ((3,), 33), ((), 270)])
def test_factor_matches_numpy_and_reads_one_triangle(batch, n, dtype, upper, method):
    a = definite(batch, n, dtype)
    factor, info = _cpu.factor(poisoned(a, upper), dtype, upper=upper, method=method)
    assert_close(factor, np.linalg.cholesky(a.astype(complex), upper=upper), dtype)
    assert np.array_equal(factor, np.triu(factor) if upper else np.tril(factor))
    assert (info.shape, info.dtype, info.any()) == (batch, np.int32, False)


@every_method
@pytest.mark.parametrize("bad", [-1, 0, np.nan, np.inf, -np.inf])
def test_a_bad_pivot_leaves_the_leading_block_and_nan(bad, dtype, upper, method):
    n, pivots = 70, [1, 0, 32, 33, 65, 70]
    a = definite((len(pivots),), n, dtype)
    good, _ = _cpu.factor(a, dtype, upper=upper, method=method)
    for member, pivot in enumerate(pivots):
        if pivot:
            a[member, pivot - 1, pivot - 1] = bad
    factor, info = _cpu.factor(a, dtype, upper=upper, method=method)
    assert info.tolist() == pivots
    for observed, expected, pivot in zip(factor, good, pivots, strict=True):
        if pivot:
            (expected.T if upper else expected)[pivot - 1 :][np.tri(n, dtype=bool)[pivot - 1 :]] = np.nan
        assert np.array_equal(observed, expected, equal_nan=True)


@every_method
@pytest.mark.parametrize("n", [2, 3, 8, 21])
def test_a_member_has_the_same_bits_alone_as_in_a_batch(n, dtype, upper, method):
    a = definite((3001,), n, dtype)
    together, _ = _cpu.factor(a, dtype, upper=upper, method=method)
    for member in (0, 1, 1499, 2999, 3000):
        alone, _ = _cpu.factor(a[member], dtype, upper=upper, method=method)
        assert alone.tobytes() == together[member].tobytes()
    for count in (2, 3, 17):
        few, _ = _cpu.factor(a[:count], dtype, upper=upper, method=method)
        assert few.tobytes() == together[:count].tobytes()


@pytest.mark.parametrize(
    ("batch", "b_batch", "n", "k"),
    [
        ((), (), 1, 1),
        ((), (4, 2), 140, 3),
        ((9000,), (), 5, 2),
        ((300, 1), (1, 3), 4, 2),
        ((1, 2), (3, 2, 1), 6, 1),
    ],
)
def test_solve_broadcasts(batch, b_batch, n, k, dtype, upper):
    a, b = definite(batch, n, dtype), random((*b_batch, n, k), dtype)
    factor = poisoned(np.linalg.cholesky(a, upper=upper), upper)
    assert_close(_cpu.solve(factor, b, dtype, upper=upper), np.linalg.solve(a.astype(complex), b), dtype)


@pytest.mark.parametrize(("batch", "n"), [((), 1), ((), 140), ((2, 3), 7), ((9000,), 5)])
def test_the_inverse_is_whole_and_exactly_hermitian(batch, n, dtype, upper):
    a = definite(batch, n, dtype)
    inverse = _cpu.inverse(poisoned(np.linalg.cholesky(a, upper=upper), upper), dtype, upper=upper)
    assert_close(inverse, np.linalg.inv(a.astype(complex)), dtype)
    assert np.array_equal(inverse, inverse.mT.conj())


@pytest.mark.parametrize("count", [6, 600])
def test_a_failed_factor_gives_nan_for_that_member_alone(count, dtype, upper):
    factor = np.linalg.cholesky(definite((count,), 3, dtype), upper=upper)
    factor[1:5, 1, 1] = [0, -1, np.nan, np.inf]
    for result in (
        _cpu.solve(factor, random((3, 2), dtype), dtype, upper=upper),
        _cpu.inverse(factor, dtype, upper=upper),
    ):
        assert np.isnan(result[1:5]).all()
        assert np.isfinite(np.delete(result, range(1, 5), axis=0)).all()


def test_numpy_settings_are_left_as_they_were(dtype, upper):
    before = np.geterr(), np.getbufsize()
    _cpu.factor(-np.eye(3), dtype, upper=upper, method="vectorized")
    assert (np.geterr(), np.getbufsize()) == before
