"""Every way of computing on the CPU, at the sizes where its groups, tiles and blocks change."""

import numpy as np
import pytest

import chol
from chol import _cpu, _eager, _native
from chol._cpu import engines, tuning

pytestmark = [
    pytest.mark.filterwarnings("error"),
    pytest.mark.parametrize("dtype", [np.dtype(code) for code in "fdFD"], ids=str),
    pytest.mark.parametrize("upper", [False, True], ids=["lower", "upper"]),
]
# A method, and the extension's engine for it or None for Python.
WAYS = [("lapack", None), ("vectorized", None)]
if not _native.WHY_MISSING:
    WAYS += [("lapack", "lapack")]
    WAYS += [("simd", name + form) for name in _native.extension.instruction_sets() for form in ("", "-rows")]


@pytest.fixture(autouse=True, params=WAYS, ids=lambda way: f"{way[0]}-{way[1] or 'python'}")
def way(request, monkeypatch):
    """Makes "auto" take one way for every operation and shape."""
    method, engine = request.param
    if engine == "lapack":
        assert engines.engine_for("lapack") == "lapack"
    monkeypatch.setattr(tuning, "fastest", lambda *_: method)
    monkeypatch.setattr(_cpu, "choose", lambda *_: chol.Plan("cpu", method, "the test says so"))
    monkeypatch.setattr(tuning, "engine", lambda *_: engine)
    for name in ("_route", "_solve_route"):
        monkeypatch.setattr(_cpu, name, getattr(_cpu, name).__wrapped__)
    monkeypatch.setattr(_eager, "_checked_factoring", _eager._checked_factoring.__wrapped__)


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


@pytest.mark.parametrize(("batch", "n"), [((), 1), ((2, 3), 5), ((5001,), 4), ((3,), 33), ((), 270)])
def test_factor_matches_numpy_and_reads_one_triangle(batch, n, dtype, upper):
    a = definite(batch, n, dtype)
    factor, info = chol.cholesky_ex(poisoned(a, upper), upper=upper)
    assert_close(factor, np.linalg.cholesky(a.astype(complex), upper=upper), dtype)
    assert np.array_equal(factor, np.triu(factor) if upper else np.tril(factor))
    assert (info.shape, info.dtype, info.any()) == (batch, np.int32, False)


@pytest.mark.parametrize("bad", [-1, 0, np.nan, np.inf, -np.inf])
def test_a_bad_pivot_leaves_the_leading_block_and_nan(bad, dtype, upper):
    n, pivots = 70, [1, 0, 32, 33, 65, 70]
    a = definite((len(pivots),), n, dtype)
    good, _ = chol.cholesky_ex(a, upper=upper)
    for member, pivot in enumerate(pivots):
        if pivot:
            a[member, pivot - 1, pivot - 1] = bad
    factor, info = chol.cholesky_ex(a, upper=upper)
    assert info.tolist() == pivots
    for observed, expected, pivot in zip(factor, good, pivots, strict=True):
        if pivot:
            (expected.T if upper else expected)[pivot - 1 :][np.tri(n, dtype=bool)[pivot - 1 :]] = np.nan
        assert np.array_equal(observed, expected, equal_nan=True)


@pytest.mark.parametrize("n", [2, 3, 8, 21])
def test_a_member_has_the_same_bits_alone_as_in_a_batch(n, dtype, upper):
    a = definite((3001,), n, dtype)
    together, _ = chol.cholesky_ex(a, upper=upper)
    for member in (0, 1, 1499, 2999, 3000):
        alone, _ = chol.cholesky_ex(a[member], upper=upper)
        assert alone.tobytes() == together[member].tobytes()
    for count in (2, 3, 17):
        few, _ = chol.cholesky_ex(a[:count], upper=upper)
        assert few.tobytes() == together[:count].tobytes()


@pytest.mark.parametrize(
    ("batch", "b_batch", "n", "k"),
    [
        ((), (), 1, 1),
        ((), (4, 2), 140, 3),
        ((3000,), (), 5, 2),
        ((300, 1), (1, 3), 4, 2),
        ((1, 2), (3, 2, 1), 6, 1),
        ((17,), (17,), 7, 53),
        ((2, 1, 3), (4, 1), 5, 4),
    ],
)
def test_solve_broadcasts(batch, b_batch, n, k, dtype, upper):
    a, b = definite(batch, n, dtype), random((*b_batch, n, k), dtype)
    factor = poisoned(np.linalg.cholesky(a, upper=upper), upper)
    assert_close(chol.solve(factor, b, upper=upper), np.linalg.solve(a.astype(complex), b), dtype)


@pytest.mark.parametrize(("batch", "n"), [((), 1), ((), 140), ((2, 3), 7), ((3000,), 5)])
def test_the_inverse_is_whole_and_exactly_hermitian(batch, n, dtype, upper):
    a = definite(batch, n, dtype)
    inverse = chol.inverse(poisoned(np.linalg.cholesky(a, upper=upper), upper), upper=upper)
    assert_close(inverse, np.linalg.inv(a.astype(complex)), dtype)
    assert np.array_equal(inverse, inverse.mT.conj())


@pytest.mark.parametrize("count", [6, 600])
def test_a_failed_factor_gives_nan_for_that_member_alone(count, dtype, upper):
    factor = np.linalg.cholesky(definite((count,), 3, dtype), upper=upper)
    factor[1:5, 1, 1] = [0, -1, np.nan, np.inf]
    for result in (
        chol.solve(factor, random((3, 2), dtype), upper=upper),
        chol.inverse(factor, upper=upper),
    ):
        assert np.isnan(result[1:5]).all()
        assert np.isfinite(np.delete(result, range(1, 5), axis=0)).all()


def unaligned(a):
    moved = np.empty(a.nbytes + 1, np.uint8)[1:].view(a.dtype).reshape(a.shape)
    moved[...] = a
    return moved


LAYOUTS = {
    "row-major": np.ascontiguousarray,
    "column-major": lambda a: a.mT.copy().mT,
    "batch axis fastest": np.asfortranarray,
    "padded": lambda a: np.pad(a, [(0, 0), (1, 2), (2, 1)], constant_values=np.nan)[:, 1:-2, 2:-1],
    "reversed": lambda a: np.flip(np.flip(a).copy()),
    "unaligned": unaligned,
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_remainder_of_a_tile_is_right_in_every_layout(layout, dtype, upper):
    place = LAYOUTS[layout]
    for n in range(1, 14):
        a, b = definite((17 + n,), n, dtype), random((17 + n, n, 1 + n % 6), dtype)
        factor = chol.cholesky(place(poisoned(a, upper)), upper=upper)
        assert factor.tobytes() == chol.cholesky(a, upper=upper).tobytes()
        assert_close(factor, np.linalg.cholesky(a.astype(complex), upper=upper), dtype)
        # With a real diagonal LAPACK reads the factor where it lies, and otherwise a copy.
        for given in (factor, poisoned(factor, upper)):
            x, inverse = (
                chol.solve(place(given), place(b), upper=upper),
                chol.inverse(place(given), upper=upper),
            )
            assert_close(x, np.linalg.solve(a.astype(complex), b), dtype)
            assert_close(inverse, np.linalg.inv(a.astype(complex)), dtype)


@pytest.mark.parametrize(
    "view", [lambda a: a, lambda a: a.mT, np.flipud], ids=["same", "transposed", "flipped"]
)
def test_out_over_the_input_gives_the_same_bits(view, dtype, upper):
    for n, layout in [
        (1, "row-major"),
        (6, "row-major"),
        (37, "row-major"),
        (37, "column-major"),
        (5, "unaligned"),
    ]:
        a = LAYOUTS[layout](definite((19,), n, dtype))
        a[7, n // 2, n // 2] = -1
        expected, expected_info = chol.cholesky_ex(a, upper=upper)
        factor, info = chol.cholesky_ex(a, upper=upper, out=view(a))
        assert (factor.tobytes(), info.tolist()) == (expected.tobytes(), expected_info.tolist())


def test_numpy_settings_are_left_as_they_were(dtype, upper):
    before = np.geterr(), np.getbufsize()
    chol.cholesky_ex(-np.eye(3, dtype=dtype), upper=upper)
    assert (np.geterr(), np.getbufsize()) == before


@pytest.mark.parametrize("unit", [False, True])
def test_a_triangular_solve_takes_any_diagonal_and_keeps_a_singular_member_to_itself(unit, dtype, upper):
    for n, (layout, place) in zip((1, 3, 4, 7, 13, 70), LAYOUTS.items(), strict=True):
        named, on_diagonal = (
            np.tri(n, dtype=bool).T if upper else np.tri(n, dtype=bool),
            np.eye(n, dtype=bool),
        )
        t = random((19, n, n), dtype) / n
        t[:, on_diagonal] = 1 if unit else np.resize([2, -1, 3], n)
        b = random((19, n, 1 + 5 * (n % 7)), dtype)
        expected = np.linalg.solve(np.where(named, t, 0).astype(complex), b)
        t[:, ~named | (on_diagonal & unit)] = np.nan
        t[5, n // 2, n // 2] = 0
        x = chol.solve_triangular(place(t), place(b), upper=upper, unit_diagonal=unit)
        assert np.isfinite(x[5]).all() == unit, layout
        assert_close(np.delete(x, 5, 0), np.delete(expected, 5, 0), dtype)
