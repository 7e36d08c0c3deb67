"""The solver's contract, on inputs that Hypothesis draws, for every method. The draws are seeded."""

from dataclasses import dataclass

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, mutually_broadcastable_shapes

import chol
import chol.cuda

MARKS = {"cpu": (), "cuda": pytest.mark.gpu}
every_device = pytest.mark.parametrize("device", [pytest.param(d, marks=MARKS[d]) for d in chol.METHODS])
every_method = pytest.mark.parametrize(
    ("device", "method"),
    [pytest.param(d, method, marks=MARKS[d]) for d, own in chol.METHODS.items() for method in ("auto", *own)],
)
seeded = settings(max_examples=40, derandomize=True, database=None, deadline=None)

DTYPES = st.sampled_from([np.dtype(code) for code in "fdFD"])
# Few sizes, since a GPU compiles kernels for each. Batches reach where the CPU vectorizes.
SIZES = st.sampled_from([3, 0, 1, 8, 33])
BATCHES = array_shapes(min_dims=0, max_dims=2, min_side=0, max_side=3) | st.just((150,))


@dataclass(frozen=True)
class Layout:
    """Axes in any order in memory, each with any step, forwards or backwards."""

    order: tuple[int, ...]
    steps: tuple[int, ...]

    def place(self, a, device):
        """A copy of `a` in this layout, and the memory that it is a view of."""
        xp = np if device == "cpu" else cupy()
        memory = np.full([a.shape[axis] * abs(self.steps[axis]) for axis in self.order], np.nan, a.dtype)
        self.view(memory)[...] = a
        memory = xp.asarray(memory)
        return self.view(memory), memory

    def view(self, memory):
        unpermuted = memory.transpose(np.argsort(self.order).tolist())
        return unpermuted[tuple(slice(None, None, step) for step in self.steps)]


def layouts(ndim):
    steps = st.tuples(*[st.sampled_from([1, -1, 2, -2])] * ndim)
    return st.builds(Layout, st.permutations(range(ndim)), steps)


def cupy():
    chol.cuda.load()
    import cupy

    return cupy


def host(array):
    return array if isinstance(array, np.ndarray) else array.get()


def bits(array):
    return host(array).tobytes()


def gaussian(data, shape, dtype):
    values = np.random.default_rng(data.draw(st.integers(0, 99), label="seed")).standard_normal((2, *shape))
    return values[0] + 1j * values[1] if dtype.kind == "c" else values[0]


def definite(data, batch, n, dtype, spread=0):
    """Condition about 30, before rows and columns are scaled by up to 2**±spread."""
    g = gaussian(data, (*batch, n, n + 2), dtype)
    scale = 2.0 ** np.random.default_rng(n).integers(-spread, spread + 1, n)
    a = (g @ g.conj().mT / (n + 2) + np.eye(n) / 8) * np.outer(scale, scale)
    return ((a + a.conj().mT) / 2).astype(dtype)


def poisoned(data, a, upper):
    """`a` with garbage wherever it must not be read."""
    n, garbage = a.shape[-1], data.draw(st.sampled_from([np.nan, np.inf, -3e38]), label="garbage")
    a = a.copy()
    (a.mT if upper else a)[..., ~np.tri(n, dtype=bool)] = garbage
    if a.dtype.kind == "c":
        a.imag[..., np.eye(n, dtype=bool)] = garbage
    return a


def put(data, a, device):
    return data.draw(layouts(a.ndim), label="layout").place(a, device)


def cholesky_ex(a, **options):
    try:
        return chol.cholesky_ex(a, **options)
    except chol.UnsupportedMethodError:
        assume(False)


@every_method
@seeded
@given(st.data(), BATCHES, SIZES, DTYPES, st.booleans())
def test_a_definite_matrix_factors_the_same_every_time(
    assert_factors, device, method, data, batch, n, dtype, upper
):
    a = definite(data, batch, n, dtype, spread=20)
    placed, memory = put(data, poisoned(data, a, upper), device)
    before = bits(memory)
    factor, info = cholesky_ex(placed, upper=upper, method=method)
    assert_factors(host(factor), a, upper)
    np.testing.assert_array_equal(host(info), np.zeros(batch, np.int32), strict=True)
    assert bits(memory) == before
    assert bits(chol.cholesky(placed, upper=upper, method=method)) == bits(factor)


@every_method
@seeded
@given(st.data(), st.sampled_from([1, 4, 150]), SIZES.filter(bool), DTYPES, st.booleans())
def test_a_bad_member_is_reported_and_harms_nothing_else(
    assert_factors, device, method, data, count, n, dtype, upper
):
    a = definite(data, (count,), n, dtype)
    layout = data.draw(layouts(3))
    sound = host(cholesky_ex(layout.place(a, device)[0], upper=upper, method=method)[0])
    member, row = data.draw(st.integers(0, count - 1)), data.draw(st.integers(0, n - 1))
    column = data.draw(st.just(row) | st.integers(0, row))
    defects = [np.nan, np.inf, -np.inf] + [0, -1] * (row == column)
    (a.mT if upper else a)[member, row, column] = data.draw(st.sampled_from(defects))

    placed, _ = layout.place(a, device)
    factor, info = map(host, cholesky_ex(placed, upper=upper, method=method))
    assert info.tolist() == [(row + 1) * (each == member) for each in range(count)]
    assert bits(np.delete(factor, member, 0)) == bits(np.delete(sound, member, 0))
    assert_factors(factor[member, :row, :row], a[member, :row, :row], upper)
    lower, triangle = factor[member].T if upper else factor[member], np.tri(n, dtype=bool)
    assert np.isnan(lower[row:][triangle[row:]]).all()
    assert not lower[~triangle].any()
    with pytest.raises(np.linalg.LinAlgError) as raised:
        chol.cholesky(placed, upper=upper, method=method)
    assert (raised.value.index, raised.value.pivot) == ((member,), row + 1)


@every_method
@seeded
@given(st.data(), BATCHES, SIZES, DTYPES, st.booleans())
def test_any_overlap_of_out_gives_the_factor_and_writes_nowhere_else(
    assert_factors, device, method, data, batch, n, dtype, upper
):
    a = definite(data, batch, n, dtype)
    memory = np.full(3 * a.size, 7, dtype)
    memory[a.size : 2 * a.size] = a.ravel()
    shift = data.draw(st.just(0) | st.integers(-a.size, a.size), label="shift")
    window = slice(a.size + shift, 2 * a.size + shift)
    shared = memory.copy() if device == "cpu" else cupy().asarray(memory)
    out = shared[window].reshape(a.shape)
    out = out.swapaxes(-1, -2) if data.draw(st.booleans(), label="transposed") else out
    factor, _ = cholesky_ex(shared[a.size : 2 * a.size].reshape(a.shape), upper=upper, out=out, method=method)
    assert factor is out
    assert_factors(host(out), a, upper)
    assert bits(np.delete(host(shared), window)) == bits(np.delete(memory, window))


def norm(a):
    return np.abs(a).sum(axis=-2).max(axis=-1, initial=0)


def factors_with_failures(data, a, upper):
    """NumPy's factors, one of them perhaps spoilt, and which."""
    factor, failed = np.linalg.cholesky(a, upper=upper), np.zeros(a.shape[:-2], bool)
    if a.size and data.draw(st.booleans(), label="one fails"):
        *member, pivot = (data.draw(st.integers(0, size - 1)) for size in a.shape[:-1])
        factor[*member, pivot, pivot] = data.draw(st.sampled_from([np.nan, np.inf, 0, -1]))
        failed[*member] = True
    return poisoned(data, factor, upper), failed


@every_device
@seeded
@given(
    st.data(),
    mutually_broadcastable_shapes(num_shapes=2, max_dims=3, min_side=0, max_side=3).map(
        lambda s: s.input_shapes
    )
    | st.sampled_from([((150,), (150,)), ((150,), (2, 1)), ((), (150,))]),
    SIZES,
    st.sampled_from([1, 0, 2, 5]),
    st.tuples(DTYPES, DTYPES),
    st.booleans(),
)
def test_solve_has_a_small_residual_or_is_nan(device, data, batches, n, k, dtypes, upper):
    a = definite(data, batches[0], n, dtypes[0])
    b = gaussian(data, (*batches[1], n, k), dtypes[1]).astype(dtypes[1])
    factor, failed = factors_with_failures(data, a, upper)
    arrays, memories = zip(put(data, factor, device), put(data, b, device), strict=True)
    before = list(map(bits, memories))
    x = host(chol.solve(*arrays, upper=upper))
    assert (x.shape, x.dtype) == ((*np.broadcast_shapes(*batches), n, k), np.promote_types(*dtypes))
    failed = np.broadcast_to(failed, x.shape[:-2])
    assert np.isnan(x[failed]).all()
    within = norm(b - a @ x.astype(complex)) <= 15 * np.finfo(a.dtype).eps * norm(a) * norm(x)
    assert (within | failed).all()
    assert list(map(bits, memories)) == before


@every_device
@seeded
@given(st.data(), BATCHES, SIZES, DTYPES, st.booleans())
def test_the_inverse_is_hermitian_with_a_small_residual_or_is_nan(device, data, batch, n, dtype, upper):
    a = definite(data, batch, n, dtype)
    factor, failed = factors_with_failures(data, a, upper)
    placed, memory = put(data, factor, device)
    before = bits(memory)
    x = host(chol.inverse(placed, upper=upper))
    assert (x.shape, x.dtype) == (a.shape, dtype)
    assert np.isnan(x[failed]).all()
    np.testing.assert_array_equal(x, x.conj().mT)
    within = norm(np.eye(n) - a @ x.astype(complex)) <= 15 * n * np.finfo(dtype).eps * norm(a) * norm(x)
    assert (within | failed).all()
    assert bits(memory) == before


@seeded
@given(st.data(), BATCHES, SIZES, st.sampled_from(["?", "u1", "<i4", ">i8", ">f4", ">c16"]), st.booleans())
def test_other_types_and_byte_orders_give_the_bits_of_the_type_they_become(data, batch, n, code, upper):
    a = np.abs(4 * definite(data, batch, n, np.dtype(float))).astype(code)
    converted = a.astype(a.dtype.name if a.dtype.kind in "fc" else np.float64)
    method = data.draw(st.sampled_from(chol.METHODS["cpu"]))
    results = (chol.cholesky_ex(each, upper=upper, method=method) for each in (a, converted))
    for observed, expected in zip(*results, strict=True):
        np.testing.assert_array_equal(observed, expected, strict=True)
    np.testing.assert_array_equal(chol.solve(a, a), chol.solve(converted, converted), strict=True)
