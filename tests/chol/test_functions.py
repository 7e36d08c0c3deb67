"""Triangular solves, log-determinants, log-densities and jitter, as a user calls them."""

import itertools

import numpy as np
import pytest
import scipy.linalg

import chol

DTYPES = ["float32", "float64", "complex64", "complex128"]


@pytest.fixture(params=["numpy", pytest.param("cupy", marks=pytest.mark.gpu)])
def call(request):
    """Calls a function on one library's arrays, and gives its results as NumPy's."""
    if request.param == "numpy":
        return lambda function, *arrays, **options: function(*arrays, **options)
    cupy = request.getfixturevalue("cupy")

    def on_gpu(function, *arrays, **options):
        result = function(*map(cupy.asarray, arrays), **options)
        return result._make(each.get() for each in result) if isinstance(result, tuple) else result.get()

    return on_gpu


def normal(dtype, *shape):
    rng = np.random.default_rng(shape)
    values = rng.standard_normal(shape) + 1j * rng.standard_normal(shape)
    return np.array(values if "complex" in dtype else values.real, dtype)


def assert_close(result, expected, dtype):
    assert (result.shape, result.dtype) == (np.shape(expected), dtype)
    np.testing.assert_allclose(result, expected, atol=300 * np.finfo(dtype).eps * np.abs(expected).max())


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(
    ("batch", "sides"), [((), ()), ((), (4,)), ((2, 1), (3,)), ((300,), (300,)), ((90,), (2, 1))]
)
def test_a_qr_factor_is_solved_with_in_every_way(call, dtype, batch, sides):
    r = np.linalg.qr(normal(dtype, *batch, 40, 5), mode="r") / 6
    for upper, left, adjoint, unit in itertools.product((False, True), repeat=4):
        t, named = (r, ~np.tri(5, k=-1, dtype=bool)) if upper else (r.mT, np.tri(5, dtype=bool))
        meant = np.where(np.eye(5) * unit, 1, t)
        inverse = np.linalg.inv(meant.mT.conj() if adjoint else meant)
        given = np.where(named & ~np.eye(5, dtype=bool) if unit else named, t, np.nan)
        for b in (normal(dtype, *sides, *((5, 3) if left else (3, 5))), normal(dtype, 5)):
            x = call(
                chol.solve_triangular, given, b, upper=upper, left=left, adjoint=adjoint, unit_diagonal=unit
            )
            assert_close(x, inverse @ b if left else b @ inverse, dtype)


@pytest.mark.parametrize("count", [3, 300])
def test_a_zero_on_the_diagonal_spoils_its_own_member_alone(call, count):
    t = np.tile(np.tri(3), (count, 1, 1))
    t[1, 1, 1] = 0
    x = call(chol.solve_triangular, t, np.arange(1, 4))
    assert not np.isfinite(x[1]).all()
    assert (np.delete(x, 1, axis=0) == 1).all()


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("upper", [False, True])
def test_logdet_neither_overflows_nor_hides_a_failure(call, wishart, dtype, upper):
    a = wishart(40, (3,), dtype) * 2.0**100
    expected = np.linalg.slogdet(a.astype("complex128"))[1]
    a[1, 20, 20] *= -1
    result = call(chol.logdet, chol.cholesky_ex(a, upper=upper).factor)
    assert np.isnan(result[1])
    assert_close(result[::2], expected[::2], a.real.dtype)
    assert np.isnan(call(chol.logdet, np.diag([1, 0, 1])))


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(("batch", "points"), [((), ()), ((), (7,)), ((3,), (3,)), ((3,), (2, 1))])
def test_the_log_density_is_that_of_a_real_or_circular_normal(call, wishart, dtype, batch, points):
    a, x = wishart(6, batch, dtype), normal(dtype, *points, 6)
    real_a, real_x = a.astype(complex).real, x.real.astype(float)
    if "complex" in dtype:  # as a real normal in twice as many dimensions
        real_a = np.block([[real_a, -a.imag], [a.imag, real_a]]) / 2
        real_x = np.concatenate([real_x, x.imag], axis=-1)
    squares = (real_x * np.linalg.solve(real_a, real_x[..., None])[..., 0]).sum(axis=-1)
    expected = -(squares + np.linalg.slogdet(2 * np.pi * real_a)[1]) / 2
    given = np.where(np.tri(6, dtype=bool), a, np.nan)
    assert_close(call(chol.gaussian_log_density, given, x), expected, a.real.dtype)


def test_a_covariance_that_is_not_positive_definite_gives_nan_alone(call):
    density = call(chol.gaussian_log_density, np.array([[[1]], [[0]], [[-1]]]), np.zeros(1, "float32"))
    np.testing.assert_allclose(density, [-np.log(2 * np.pi) / 2, np.nan, np.nan], rtol=1e-15)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("upper", [False, True])
def test_each_member_gets_the_least_default_jitter_that_works(call, dtype, upper):
    least = 1e-6 if dtype in ("float32", "complex64") else 1e-8
    a = np.array([np.diag([1, last]) for last in (1, 0, -2 * least, -20 * least, -1, np.nan)], dtype)
    factor, info, jitter = result = call(chol.cholesky_with_jitter, a, upper=upper)
    assert result._fields == ("factor", "info", "jitter")
    assert info.tolist() == [0, 0, 0, 0, 2, 2]
    assert_close(jitter, least * np.array([0, 1, 10, 100, 100, 100]), a.real.dtype)
    shifted = a + jitter[:, None, None] * np.eye(2, dtype=dtype)
    np.testing.assert_array_equal(factor, call(chol.cholesky_ex, shifted, upper=upper).factor)


@pytest.mark.parametrize(
    ("jitters", "used"),
    [(2, 2), (np.float32(2), 2), ([0.5, 2, 4], 2), (np.array([0.5, 3]), 3), ((), 0)],
    ids=str,
)
def test_jitters_are_one_number_or_several(call, jitters, used):
    result = call(chol.cholesky_with_jitter, np.array([[-1]]), jitters=jitters)
    assert (result.jitter, result.info, result.jitter.shape) == (used, not used, ())


def test_empty_arrays_give_empty_results_and_empty_sums(call):
    assert call(chol.solve_triangular, np.ones((0, 3, 3)), np.ones((3, 2))).shape == (0, 3, 2)
    assert call(chol.logdet, np.ones((2, 0, 0))).tolist() == [0, 0]
    assert call(chol.gaussian_log_density, np.ones((0, 0)), np.ones((2, 0))).tolist() == [0, 0]
    assert call(chol.cholesky_with_jitter, np.ones((2, 0, 0))).jitter.tolist() == [0, 0]


def test_lists_and_swapped_bytes_are_taken_and_no_input_changes():
    t, b = np.array([[2, 9], [1, -4]], ">f4"), np.array([2, 5], ">f4")
    t.flags.writeable = b.flags.writeable = False
    expected = scipy.linalg.solve_triangular(t.tolist(), b.tolist(), lower=True)
    assert_close(chol.solve_triangular(t, b), expected, "float32")
    assert_close(chol.solve_triangular(t.tolist(), [2, 5]), expected, "float64")
    assert chol.cholesky_with_jitter(t, 5).jitter == 5
    assert chol.logdet([[2, 0], [7, 3]]) == pytest.approx(np.log(36))


EYE = np.eye(3, dtype="float32")


@pytest.mark.parametrize(
    ("function", "arguments", "options", "error", "words"),
    [
        (chol.solve_triangular, (EYE[:2], EYE), {}, ValueError, "`factor` has shape"),
        (chol.solve_triangular, (EYE, EYE[:2]), {}, ValueError, r"\(\.\.\., 3, k\)"),
        (chol.solve_triangular, (EYE, EYE[:, :2]), {"left": False}, ValueError, r"\(\.\.\., k, 3\)"),
        (chol.solve_triangular, ([EYE] * 2, [EYE] * 3), {}, ValueError, "do not broadcast"),
        (chol.solve_triangular, (EYE, None), {}, TypeError, "`b` is None"),
        (chol.solve_triangular, (EYE, EYE), {"adjoint": "N"}, TypeError, "`adjoint` is 'N'"),
        (chol.solve_triangular, (EYE, EYE), {"left": "R"}, TypeError, "`left` is 'R'"),
        (chol.solve_triangular, (EYE, EYE), {"unit_diagonal": EYE}, TypeError, "`unit_diagonal` is of type"),
        (chol.solve_triangular, (EYE, EYE.astype("float16")), {}, TypeError, "`b` has dtype float16"),
        (chol.logdet, (EYE[0],), {}, ValueError, "`factor` has shape"),
        (chol.logdet, (np.ma.masked_equal(EYE, 0),), {}, TypeError, "masked"),
        (chol.logdet, (chol.cholesky_ex(EYE),), {}, ValueError, "`factor`"),
        (chol.gaussian_log_density, (EYE, EYE[:, :1]), {}, ValueError, r"points of shape \(\.\.\., 3\)"),
        (chol.gaussian_log_density, (EYE, 1.0), {}, ValueError, "`x` has shape"),
        (chol.gaussian_log_density, (EYE, None), {}, TypeError, "`x` is None"),
        (chol.gaussian_log_density, ([EYE] * 2, EYE), {}, ValueError, "`covariance`.*do not broadcast"),
        (chol.cholesky_with_jitter, (EYE, True), {}, TypeError, "`jitters` holds a bool"),
        (chol.cholesky_with_jitter, (EYE, "1e-6"), {}, TypeError, "`jitters` holds a str"),
        (chol.cholesky_with_jitter, (EYE, [1j]), {}, TypeError, "`jitters` holds a complex"),
        (chol.cholesky_with_jitter, (EYE, range(1, 99)), {}, ValueError, "at most 64"),
        *(
            (
                chol.cholesky_with_jitter,
                (EYE, jitters),
                {},
                ValueError,
                "positive numbers that float32 can hold",
            )
            for jitters in (0, -1e-6, np.nan, np.inf, 1e-50, 1e39, 10**400, [1e-4, 1e-6])
        ),
    ],
)
def test_bad_input_is_named(function, arguments, options, error, words):
    with pytest.raises(error, match=words) as caught:
        function(*arguments, **options)
    assert isinstance(caught.value, chol.CholError)


def test_a_batch_may_have_as_many_axes_as_numpy_allows():
    factor = np.full((2, *[1] * 50), 2.0)
    assert chol.solve(factor, factor[0]).ravel().tolist() == [0.5, 0.5]
    assert chol.solve_triangular(factor, factor[0]).ravel().tolist() == [1, 1]
