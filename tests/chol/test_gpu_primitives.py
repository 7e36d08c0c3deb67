"""The primitives' kernels, each way forced in turn, against the CPU in double precision."""

import itertools

import numpy as np
import pytest

from chol import _primitives as primitives
from chol._gpu import primitives as plans
from chol._gpu.methods import backward, triangular

pytestmark = [pytest.mark.gpu, pytest.mark.parametrize("dtype", "fdFD")]


def on_gpu(primitive, operands, options, row_major=False):
    """Its results for copies of the operands that have their strides, planned afresh."""
    from chol._bridges.cupy import bridge_on, cupy
    from chol._gpu.replay import Replay

    def copied(array):
        start, end = np.lib.array_utils.byte_bounds(array)
        memory = cupy.cuda.alloc(max(end - start, 1))
        memory.copy_from_host(start, (end - start) * bool(array.size))
        first = memory + (array.ctypes.data - start)
        return bridge.take(cupy.ndarray(array.shape, array.dtype, first, array.strides), "operand")

    bridge = bridge_on(0)
    taken = [copied(operand) for operand in operands]
    plan = primitive.plan(bridge.gpu, *(operand.form for operand in taken), *options, row_major)
    return [result.get() for result in bridge.execute(Replay(bridge.gpu, plan), *taken)]


def normal(dtype, *shape):
    rng = np.random.default_rng(shape)
    values = rng.standard_normal(shape) + 1j * rng.standard_normal(shape)
    return np.array(values if dtype in "FD" else values.real, dtype)


def stored(lower, upper, by_columns):
    """In the named triangle and memory order, with NaN in the other triangle."""
    array = np.where(np.tri(lower.shape[-1], dtype=bool), lower, np.nan)
    array = array.mT if upper else array
    return array.mT.copy().mT if by_columns else array.copy()


def assert_agrees(primitive, operands, options=(), row_major=False):
    """Member by member, to a multiple of the precision, with NaN in the same places."""
    results = on_gpu(primitive, operands, options, row_major)
    wide = [each.astype(np.promote_types(each.dtype, float)) for each in operands]
    tolerance = 200 * np.finfo(operands[0].dtype).eps
    expected = primitive.on_cpu(*wide, *options)
    for name, rank, result, truth in zip(
        primitive.results, primitive.result_ranks, results, expected, strict=True
    ):
        assert result.shape == truth.shape
        np.testing.assert_array_equal(np.isnan(result), np.isnan(truth), err_msg=name)
        axes = tuple(range(max(-rank, -truth.ndim), 0))
        scale = np.abs(np.nan_to_num(truth)).max(axes, initial=0, keepdims=True) + (
            name in ("density", "logdet")
        )
        assert (np.abs(np.nan_to_num(result - truth)) <= tolerance * scale).all(), (name, options)
    return results


@pytest.mark.parametrize(
    ("way", "n", "columns"),
    [
        ("resident", 1, 1), ("resident", 7, 5), ("resident", 32, 37), ("relay", 5, 2), ("relay", 70, 5),
        ("flow", 9, 3), ("flow", 75, 40), ("cublas", 40, 9),
    ],
)  # fmt: skip
def test_every_way_solves_with_any_triangle(monkeypatch, dtype, way, n, columns):
    def choose(_, system):
        return triangular.relay if way == "cublas" and not triangular.suits_cublas(system) else chosen

    chosen = getattr(triangular, way)
    monkeypatch.setattr(triangular, "choose", choose)
    lower = normal(dtype, 2, 1, n, n) / (2 * n)
    phases = normal(dtype, 2, 1, 1, n)
    lower += np.eye(n, dtype=dtype) * phases / abs(phases)
    for turn, flags in enumerate(itertools.product((False, True), repeat=4)):
        upper, left, _, unit = flags
        t = stored(np.where(np.eye(n) * unit, np.nan, lower), upper, turn % 3 == 0)
        b = normal(dtype, *[(2, 1), (2,), ()][turn % 3], *((n, columns) if left else (columns, n)))
        b = b[..., ::-1, :] if turn % 5 == 0 else b
        assert_agrees(primitives.SOLVE_TRIANGULAR, (t[0, 0] if turn % 7 == 1 else t, b), flags, turn % 5 > 2)


@pytest.mark.parametrize("left", [False, True])
def test_one_triangle_serves_a_vector_or_a_batch_of_them(dtype, left):
    t = normal(dtype, 40, 40) / 80 - np.eye(40, dtype=dtype)
    for b in (normal(dtype, 40), normal(dtype, 6, 40, 1) if left else normal(dtype, 6, 1, 40)):
        assert_agrees(primitives.SOLVE_TRIANGULAR, (t, b), (True, left, True, False))


@pytest.mark.parametrize(
    ("way", "n"),
    [("fused", 1), ("fused", 6), ("fused", 32), ("auto", 50), ("flow", 5), ("flow", 64), ("flow", 150)],
)
def test_the_backward_is_hermitian_and_keeps_a_failure_to_itself(monkeypatch, wishart, dtype, way, n):
    if way != "auto":
        monkeypatch.setattr(backward, "choose", lambda *_: getattr(backward, way))
    lower = np.linalg.cholesky(wishart(n, (3,), dtype))
    lower[1, n // 2, n // 2] = -1
    for upper, by_columns in ((False, True), (True, True), (False, False)):
        operands = stored(lower, upper, by_columns), stored(normal(dtype, 3, n, n), upper, upper)
        (gradient,) = assert_agrees(primitives.FACTOR_BACKWARD, operands, (upper,))
        np.testing.assert_array_equal(gradient, gradient.mT.conj())


@pytest.mark.parametrize(
    ("method", "n"), [("fused", 1), ("fused", 13), ("fused", 70), ("blocked", 6), ("blocked", 140)]
)
def test_the_density_and_its_gradient(monkeypatch, wishart, dtype, method, n):
    monkeypatch.setattr(plans, "_fastest", lambda *_: method)
    a = wishart(n, (3,), dtype)
    a[1, n // 2, n // 2] = -1
    a = stored(a, False, False)
    for covariance, x in ((a[0], normal(dtype, 2, 2, n)), (a, normal(dtype, 2, 1, n)), (a, normal(dtype, n))):
        assert_agrees(primitives.GAUSSIAN_LOG_DENSITY, (covariance, x))
    _, factor, z = assert_agrees(primitives.GAUSSIAN_LOG_DENSITY, (a, normal(dtype, n, 3).T))
    assert_agrees(primitives.LOGDET, (factor,))
    for weight in (normal(dtype.lower(), 3), np.broadcast_to(normal(dtype.lower()), 3)):
        (gradient,) = assert_agrees(primitives.GAUSSIAN_BACKWARD, (factor, z, weight))
        np.testing.assert_array_equal(gradient, gradient.mT.conj())
    assert_agrees(primitives.GAUSSIAN_BACKWARD, (factor[0], z[0], normal(dtype.lower())))


@pytest.mark.parametrize(
    ("method", "n"), [("fused", 2), ("fused", 13), ("fused", 70), ("blocked", 6), ("blocked", 70)]
)
def test_each_member_takes_the_first_jitter_that_works(monkeypatch, wishart, dtype, method, n):
    monkeypatch.setattr(plans, "_fastest", lambda *_: method)
    a = wishart(n, (6,), dtype)
    a[:, -1, :-1] = 0
    a[:, -1, -1] = [1, -0.25, -9, 1, -1, -3]
    for upper in (False, True):
        options = upper, (0.5, 2.0, 4.0)
        _, info, jitter = assert_agrees(primitives.FACTOR_WITH_JITTER, (stored(a, upper, False),), options)
        assert (info.tolist(), jitter.tolist()) == ([0, 0, n, 0, 0, 0], [0, 0.5, 4, 0, 2, 4])
    assert_agrees(primitives.FACTOR_WITH_JITTER, (a,), (False, ()))


@pytest.mark.parametrize(("count", "n"), [(0, 3), (2, 0)])
def test_empty_arrays(dtype, count, n):
    a, x = np.ones((count, n, n), dtype), np.ones((count, n), dtype)
    assert_agrees(primitives.SOLVE_TRIANGULAR, (a, a), (False, True, False, False))
    assert_agrees(primitives.FACTOR_BACKWARD, (a, a), (False,))
    assert_agrees(primitives.LOGDET, (a,))
    assert_agrees(primitives.GAUSSIAN_LOG_DENSITY, (a, x))
    assert_agrees(primitives.GAUSSIAN_BACKWARD, (a, x, np.ones(count, dtype.lower())))
    assert_agrees(primitives.FACTOR_WITH_JITTER, (a,), (False, (1.0,)))
