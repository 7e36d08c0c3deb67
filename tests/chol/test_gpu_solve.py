"""Solve and inverse on the GPU, by each way that they can take."""

from functools import partial

import numpy as np
import pytest

import chol
from chol._gpu.methods import inversion, substitution, trsm

pytestmark = [pytest.mark.gpu, pytest.mark.usefixtures("_each_way")]

DTYPES = ["float32", "float64", "complex64", "complex128"]


def norm(x):
    return np.abs(x).sum(axis=-2).max(axis=-1)


def poisoned_factor(cupy, a, upper):
    """Row-major, so that the lower triangle and the upper one reach the solves in opposite orders."""
    factor = chol.cholesky(a, upper=upper).copy()
    named = np.tri(a.shape[-1], dtype=bool)
    factor[..., ~(named.T if upper else named)] = np.nan
    return cupy.asarray(factor)


@pytest.fixture(params=["auto", "streaming", "relay", "cublas"])
def _each_way(request, replan):
    """Which way is taken depends on the shape, so each that takes any shape is also forced."""
    ways = {
        "streaming": (substitution.streaming, substitution.inverse),
        "relay": (substitution.relay, inversion.flow),
        "cublas": (trsm.solve, trsm.inverse),
    }
    replan(*ways.get(request.param, ()))


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("n", [1, 4, 33, 128, 300])
@pytest.mark.parametrize("upper", [False, True])
def test_solve_broadcasts_and_has_a_small_residual(cupy, wishart, dtype, n, upper):
    batches = [((), ()), ((5,), (5,)), ((2,), (2,)), ((), (3,)), ((2, 1), (3,)), ((2,), ())]
    for (own, other), columns in zip(batches, [70, 1, 5, 2, 3, 1], strict=True):
        a = wishart(n, own, dtype)
        b = wishart(max(n, columns), other, dtype, seed=1)[..., :n, :columns]
        factor, sides = poisoned_factor(cupy, a, upper), cupy.asarray(b[..., ::-1, :].copy())[..., ::-1, :]
        before = factor.get().tobytes()
        x = chol.solve(factor, sides, upper=upper).get()
        assert (x.dtype, x.shape) == (dtype, (*np.broadcast_shapes(own, other), n, columns))
        residual = b - a.astype(np.complex128) @ x
        assert (norm(residual) / (norm(a) * norm(x))).max() < 15 * np.finfo(dtype).eps
        assert factor.get().tobytes() == before
        np.testing.assert_array_equal(sides.get(), b)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("batch", [(), (2,), (2, 3)])
@pytest.mark.parametrize("upper", [False, True])
@pytest.mark.parametrize("n", [1, 33, 301])
def test_an_inverse_is_hermitian_and_has_a_small_residual(cupy, wishart, dtype, batch, upper, n):
    a = wishart(n, batch, dtype)
    x = chol.inverse(poisoned_factor(cupy, a, upper), upper=upper).get()
    np.testing.assert_array_equal(x, x.conj().mT)
    residual = np.eye(n) - a.astype(np.complex128) @ x
    assert (norm(residual) / (norm(a) * norm(x))).max() < 15 * np.finfo(dtype).eps


@pytest.mark.parametrize("dtype", ["float32", "complex128"])
@pytest.mark.parametrize("n", [4, 128, 300])
@pytest.mark.parametrize("bad", [np.nan, 0, -1, np.inf])
@pytest.mark.parametrize("upper", [False, True])
def test_a_failed_factor_gives_nan_for_that_member_alone(cupy, wishart, dtype, n, bad, upper):
    good = poisoned_factor(cupy, wishart(n, (3,), dtype), upper)
    factor = good.copy()
    factor[1, 2, 2] = bad
    for operation in (chol.inverse, partial(chol.solve, b=cupy.ones(n, dtype))):
        result, expected = operation(factor, upper=upper).get(), operation(good, upper=upper).get()
        assert np.isnan(result[1]).all()
        np.testing.assert_array_equal(result[::2], expected[::2])
        assert np.isfinite(expected).all()
