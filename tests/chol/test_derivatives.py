"""The derivative formulas, on NumPy: against finite differences, and each VJP against its JVP."""

import itertools

import numpy as np
import pytest

from chol import _primitives as primitives
from chol._cpu.namespace import NUMPY
from chol._derivatives import RULES

N = 4
BOTH = [(False,), (True,)]
OPTIONS = {
    "factor": [(False, "auto"), (True, "auto")],
    "factor_with_jitter": [(False, (1e-3,)), (True, (1e-3,))],
    "solve": BOTH,
    "inverse": BOTH,
    "factor_backward": BOTH,
    "solve_triangular": list(itertools.product((False, True), repeat=4)),
}
BROADCASTS = [((), (3,)), ((3,), ()), ((2, 1), (3,)), ((1,), (2, 0))]
CALLS = [
    pytest.param(primitive, options, batches, id=f"{primitive}-{options}-{batches}")
    for primitive in primitives.PRIMITIVES
    for options in OPTIONS.get(primitive.name, [()])
    for batches in [((),) * 3, ((3,),) * 3, *BROADCASTS * primitive.broadcasts]
]
pytestmark = pytest.mark.parametrize("dtype", ["float64", "complex128"])


def normal(rng, shape, dtype):
    values = rng.standard_normal(shape) + 1j * rng.standard_normal(shape)
    return np.asarray(values if np.dtype(dtype).kind == "c" else values.real)


def operands_for(primitive, options, batches, dtype, rng):
    """Factors have junk in their other triangle, and an imaginary part on their diagonal."""
    named = dict(zip(primitive.options, options, strict=True))
    cores = {"b": (N, 2) if named.get("left", True) else (2, N), "x": (N,), "z": (N,), "weight": ()}
    operands = []
    for name, batch in zip(primitive.operands, batches, strict=False):
        array = normal(rng, batch + cores.get(name, (N, N)), "float64" if name == "weight" else dtype)
        if name in ("a", "covariance"):
            array = array @ array.mT.conj() + np.eye(N)
        operands.append(array / 3 + 2 * np.eye(N) if name == "factor" else array)
    return operands


def saved(primitive, operands, results):
    names = RULES[primitive].saved
    return [
        tuple(array if name in names else None for name, array in zip(*pair, strict=True))
        for pair in ((primitive.operands, operands), (primitive.results, results))
    ]


def choices(arrays):
    """Each alone among Nones, then all together."""
    alone = [[a if i == kept else None for i, a in enumerate(arrays)] for kept in range(len(arrays))]
    return [choice for choice in (*alone, arrays) if any(array is not None for array in choice)]


def inner(first, second):
    return sum(
        np.vdot(u, v).real for u, v in zip(first, second, strict=True) if u is not None and v is not None
    )


@pytest.mark.parametrize(("primitive", "options", "batches"), CALLS)
def test_a_jvp_is_the_slope_and_a_vjp_is_its_adjoint(primitive, options, batches, dtype):
    rng, rule = np.random.default_rng(0), RULES[primitive]
    operands = operands_for(primitive, options, batches, dtype, rng)
    results = primitive.on_cpu(*operands, *options)
    outputs = primitive.outputs(np.dtype(dtype), [operand.shape for operand in operands], options)
    assert [(result.shape, result.dtype) for result in results] == [output[:2] for output in outputs]
    moving = [name not in ("info", "jitter") for name in primitive.results]
    cotangents = [normal(rng, r.shape, r.dtype) if m else None for r, m in zip(results, moving, strict=True)]
    known = saved(primitive, operands, results)

    def moved(tangents, step):
        for name, operand, tangent in zip(primitive.operands, operands, tangents, strict=True):
            if tangent is not None and name in ("a", "covariance"):
                tangent = (tangent + tangent.mT.conj()) / 2
            yield operand if tangent is None else np.asarray(operand + step * tangent)

    for tangents in choices([normal(rng, operand.shape, operand.dtype) for operand in operands]):
        slopes = rule.jvp(NUMPY, *known, tangents, *options)
        ends = [primitive.on_cpu(*moved(tangents, step), *options) for step in (1e-6, -1e-6)]
        for slope, after, before in zip(slopes, *ends, strict=True):
            slope = np.zeros_like(after) if slope is None else slope
            assert slope.shape == after.shape
            np.testing.assert_allclose(slope, (after - before) / 2e-6, atol=2e-6, rtol=1e-6)
        wanted = [None if tangent is None else tangent.shape for tangent in tangents]
        for given in choices(cotangents):
            gradients = rule.vjp(NUMPY, *known, given, wanted, *options)
            for gradient, operand in zip(gradients, operands, strict=True):
                assert gradient is None or (gradient.shape, gradient.dtype) == (operand.shape, operand.dtype)
            assert inner(gradients, tangents) == pytest.approx(inner(given, slopes), rel=1e-10, abs=1e-12)


@pytest.mark.parametrize("primitive", primitives.PRIMITIVES, ids=str)
def test_nan_stays_in_its_own_member_and_in_the_unread_triangle(primitive, dtype):
    rng, rule, options = np.random.default_rng(1), RULES[primitive], OPTIONS.get(primitive.name, [()])[0]
    operands = operands_for(primitive, options, ((3,),) * 3, dtype, rng)
    operands[0][:, 0, 1:] = operands[0][1, 2, 2] = np.nan
    results = primitive.on_cpu(*operands, *options)
    cotangents = [np.ones_like(results[0]), *[None] * (len(results) - 1)]
    with np.errstate(invalid="ignore"):
        gradient = rule.vjp(NUMPY, operands, results, cotangents, [o.shape for o in operands], *options)[0]
        slope = rule.jvp(NUMPY, operands, results, [np.ones_like(o) for o in operands], *options)[0]
    for derivative in (gradient, slope):
        assert np.isnan(derivative.reshape(3, -1)).any(axis=1).tolist() == [False, True, False]


@pytest.mark.parametrize("upper", [False, True])
def test_the_blocked_backward_is_the_formula(wishart, dtype, upper):
    factor = np.linalg.cholesky(wishart(200, (2,), dtype)) + np.triu(np.full((200, 200), np.nan), 1)
    factor[1, 3, 3] = 0
    operands = factor.mT if upper else factor, normal(np.random.default_rng(2), factor.shape, dtype)
    (blocked,) = primitives.FACTOR_BACKWARD.on_cpu(*operands, upper)
    with np.errstate(invalid="ignore"):
        np.testing.assert_allclose(
            blocked, *primitives.FACTOR_BACKWARD.composed(NUMPY, *operands, upper), atol=1e-12
        )
    np.testing.assert_array_equal(blocked[0], blocked[0].mT.conj())
