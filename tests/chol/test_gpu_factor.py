"""The contract on the GPU, for every method."""

import numpy as np
import pytest

import chol
from chol._kernels.mappings import fused_mapping, largest

pytestmark = pytest.mark.gpu

DTYPES = ["float32", "float64", "complex64", "complex128"]
METHODS = chol.METHODS["cuda"]


def edges(dtype):
    """Both sides of every change of thread mapping."""
    dtype = np.dtype(dtype)
    shapes = [(m.p, m.q) for m in (fused_mapping(n, dtype) for n in range(1, largest(dtype) + 1))]
    changes = [n for n in range(1, len(shapes)) if shapes[n] != shapes[n - 1]]
    return sorted({1, largest(dtype), *changes, *(n + 1 for n in changes)})


@pytest.mark.parametrize(("dtype", "n"), [(dtype, n) for dtype in DTYPES for n in edges(dtype)])
def test_every_thread_mapping_factors_and_inverts(cupy, wishart, assert_factors, replan, dtype, n):
    replan(specialize="always")
    a = wishart(n, (259 if n <= 16 else 9 if n <= 64 else 2,), dtype)
    for upper in (False, True):
        factor = chol.cholesky(cupy.asarray(a), upper=upper, method="fused")
        assert_factors(factor.get(), a, upper)
        x = chol.inverse(factor, upper=upper).get()
        np.testing.assert_array_equal(x, x.conj().mT)
        assert np.abs(a @ x - np.eye(n)).max() < 100 * n * np.finfo(dtype).eps


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(("count", "n"), [(1, 1), (3, 65), (2, 128), (1, 700), (300, 130), (1100, 130)])
def test_blocked_factors_any_order(cupy, wishart, assert_factors, dtype, count, n):
    a = wishart(n, (min(count, 3),), dtype)
    members = cupy.arange(count) % 3
    factor = chol.cholesky(cupy.asarray(a)[members], method="blocked")
    assert_factors(factor[:3].get(), a)
    assert (factor == factor[members]).all()


@pytest.mark.parametrize("dtype", DTYPES)
def test_our_own_kernels_agree_to_the_bit(cupy, wishart, dtype):
    a = cupy.asarray(wishart(128, (3,), dtype))
    assert (chol.cholesky(a, method="blocked") == chol.cholesky(a, method="fused")).all()


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("n", [4, 64, 128])
def test_bad_pivots_are_reported_where_they_are(cupy, wishart, assert_factors, method, dtype, n):
    defects = [(k, bad) for k in (1, n // 2, n // 2 + 1, n) for bad in (-1, np.nan, np.inf)]
    good = wishart(n, (len(defects) + 1,), dtype)
    a = good.copy()
    for member, (k, bad) in enumerate(defects):
        a[member, k - 1, k - 1] = bad
    factor, info = (x.get() for x in chol.cholesky_ex(cupy.asarray(a), method=method))
    assert info.tolist() == [k for k, _ in defects] + [0]
    assert_factors(factor[-1], good[-1])
    for member, (k, _) in enumerate(defects):
        assert_factors(factor[member, : k - 1, : k - 1], good[member, : k - 1, : k - 1])
        expected = np.tri(n, dtype=bool) & (np.arange(n)[:, None] >= k - 1)
        np.testing.assert_array_equal(np.isnan(factor[member]), expected)
        assert not np.triu(factor[member], 1).any()


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("dtype", DTYPES)
def test_a_subnormal_pivot_is_positive(cupy, method, dtype):
    tiny = np.finfo(dtype).tiny / 64
    factor, info = chol.cholesky_ex(cupy.asarray(np.diag([1, tiny, 1, 1]).astype(dtype)), method=method)
    assert info.get() == 0
    np.testing.assert_allclose(factor.get()[1, 1], np.sqrt(tiny), rtol=2 * np.finfo(dtype).eps)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("n", [4, 64])
@pytest.mark.parametrize("upper", [False, True])
def test_only_the_named_triangle_is_read_through_any_strides(cupy, wishart, method, n, upper):
    a = wishart(n, (2, 3, 2), "complex64")
    expected = chol.cholesky(cupy.asarray(a), upper=upper, method=method).get()
    a[..., ~(np.tri(n, dtype=bool).T if upper else np.tri(n, dtype=bool))] = np.nan
    a.imag[..., range(n), range(n)] = np.nan
    room = cupy.zeros((2, 2 * n, 3, 3, n + 1), a.dtype)
    view = room[::-1, ::-2, :, 1:, 1:].transpose(3, 2, 0, 4, 1)
    view[...] = cupy.asarray(a)
    before = room.get().tobytes()
    np.testing.assert_array_equal(chol.cholesky(view, upper=upper, method=method).get(), expected)
    assert room.get().tobytes() == before


OUTS = {
    "itself": lambda room, a: a,
    "transposed": lambda room, a: a.swapaxes(-1, -2),
    "reversed": lambda room, a: a[::-1],
    "shifted": lambda room, a: room[1 : 1 + a.size].reshape(a.shape),
    "half": lambda room, a: room[a.size // 2 :][: a.size].reshape(a.shape),
    "apart": lambda room, a: room[a.size :: 2].reshape(a.shape),
}


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("n", [4, 33, 128])
@pytest.mark.parametrize("upper", [False, True])
@pytest.mark.parametrize("overlap", OUTS)
def test_any_overlap_gives_the_same_bits_as_none(cupy, wishart, method, n, upper, overlap):
    host = wishart(n, (5,), "float32")
    host[3, 2, 2] = -1
    room = cupy.zeros(3 * host.size, host.dtype)
    a = room[: host.size].reshape(host.shape)
    a.set(host)
    expected, expected_info = chol.cholesky_ex(a, upper=upper, method=method)
    out = OUTS[overlap](room, a)
    factor, info = chol.cholesky_ex(a, upper=upper, out=out, method=method)
    assert factor is out
    np.testing.assert_array_equal(out.get(), expected.get())
    assert info.tolist() == expected_info.tolist() == [0, 0, 0, 3, 0]


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("shape", [(0, 0), (3, 0, 0), (0, 4, 4)])
def test_empty_input_gives_empty_output(cupy, method, shape):
    factor, info = chol.cholesky_ex(cupy.zeros(shape, "float32"), method=method)
    assert (factor.shape, info.shape, info.dtype) == (shape, shape[:-2], np.int32)
    assert not info.any()


def test_integers_become_float64(cupy):
    factor = chol.cholesky(cupy.asarray([[4, 2], [2, 5]]))
    assert (factor.dtype, factor.tolist()) == (np.float64, [[2, 0], [1, 2]])


def test_the_error_names_the_matrix_and_the_pivot(cupy):
    a = cupy.tile(cupy.eye(4), (2, 3, 1, 1))
    a[1, 2, 3, 3] = 0
    with pytest.raises(chol.NotPositiveDefiniteError, match=r"matrix \[1, 2\].*pivot 4"):
        chol.cholesky(a)


def test_fused_refuses_what_does_not_fit_and_auto_does_not_take_it(cupy):
    a = cupy.eye(largest(np.dtype("float64")) + 1)
    with pytest.raises(chol.UnsupportedMethodError, match="up to n"):
        chol.cholesky(a, method="fused")
    assert chol.plan(a).method != "fused"
    assert chol.plan(a).table is not None


def test_nothing_moves_between_devices(cupy):
    with pytest.raises(chol.InputError, match=r"GPU 0 .* the CPU"):
        chol.cholesky(cupy.eye(2), out=np.eye(2))
