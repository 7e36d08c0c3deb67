"""The relay solve, whose blocks wait for one another."""

import numpy as np
import pytest

import chol
from chol._gpu.methods import substitution

pytestmark = pytest.mark.gpu


DTYPES = ["float32", "float64", "complex64", "complex128"]


def ratio(factor, b, x):
    """LAPACK's |b - A x|_1 / (u |A|_1 |x|_1), of the worst column. Its tests allow 30."""
    wide = factor.astype(np.complex128)
    residual = np.abs(b - wide @ (wide.conj().mT @ x)).sum(axis=-2)
    norm = np.abs(wide @ wide.conj().mT).sum(axis=-2).max(axis=-1, keepdims=True)
    return float((residual / norm / np.abs(x).sum(axis=-2)).max()) / (np.finfo(x.dtype).eps / 2)


@pytest.fixture
def relay(replan):
    replan(substitution.relay)
    return chol.solve


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(("batch", "n", "columns"), [((), 1025, 1), ((2, 3), 193, 3), ((8,), 577, 570)])
def test_its_bits_depend_on_neither_timing_nor_memory_order(cupy, wishart, relay, dtype, batch, n, columns):
    """The last shape has far more blocks than a card runs at once."""
    factor = chol.cholesky(cupy.asarray(wishart(n, batch, dtype)))
    b = cupy.asarray(wishart(n, batch, dtype, seed=1))[..., :columns]
    first = relay(factor, b).get()
    assert ratio(factor.get(), b.get(), first) < 30
    for either_order in (factor, factor.copy()) * 3:
        assert relay(either_order, b).get().tobytes() == first.tobytes()


@pytest.mark.parametrize(
    ("batch", "n", "columns"), [((), 1024, 1), ((), 2048, 4), ((4,), 1024, 16), ((64,), 256, 64)]
)
def test_the_error_of_a_solve_does_not_grow_with_n_when_its_terms_are_alike(cupy, batch, n, columns):
    a = np.full((n, n), 1 / n, np.float32)
    np.fill_diagonal(a, 2)
    factor, b = chol.cholesky(a), np.ones((n, columns), np.float32)
    x = chol.solve(cupy.tile(cupy.asarray(factor), (*batch, 1, 1)), cupy.asarray(b))
    assert ratio(factor, b, x.get()) < 10


@pytest.mark.parametrize("dtype", DTYPES)
def test_a_nan_with_every_bit_set_is_not_taken_for_a_vacant_word(cupy, wishart, relay, dtype):
    factor = chol.cholesky(cupy.asarray(wishart(300, (), dtype)))
    b = np.ones((300, 3), dtype)
    b[0, 1:2].view(np.uint8)[:] = 0xFF
    x = relay(factor, cupy.asarray(b)).get()
    assert np.isnan(x[:, 1]).all()
    assert np.isfinite(x[:, ::2]).all()
