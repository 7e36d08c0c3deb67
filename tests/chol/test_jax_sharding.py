"""A batch that is sharded over devices, here virtual ones on the CPU, stays sharded."""

import functools
import re
from contextlib import suppress

import numpy as np
import pytest

import chol
from chol import _native
from chol._xla import shards

jax = pytest.importorskip("jax")
pytestmark = pytest.mark.skipif(bool(_native.WHY_MISSING), reason=str(_native.WHY_MISSING))

with suppress(RuntimeError):  # too late if JAX has started, and then `mesh` fails
    jax.config.update("jax_num_cpu_devices", 4)

import jax.numpy as jnp  # noqa: E402
from jax.sharding import AxisType, NamedSharding  # noqa: E402
from jax.sharding import PartitionSpec as P  # noqa: E402

import chol.jax  # noqa: E402

GATHERS = re.compile("all-gather|all-to-all|collective-permute")


def mesh(kind=AxisType.Auto):
    return jax.make_mesh((2, 2), ("x", "y"), (kind, kind), devices=jax.devices("cpu")[:4])


def losses(a, b):
    factor = chol.cholesky(a)
    solved = chol.solve(factor, b) + chol.solve_triangular(factor, b)
    matrices = chol.inverse(factor) + chol.cholesky_with_jitter(a, [1.0]).factor
    scalars = chol.logdet(factor) + chol.gaussian_log_density(a, b[..., 0])
    return solved.sum((-2, -1)) + matrices.sum((-2, -1)) + scalars


def with_gradients(function):
    def both(a, b):
        values, backward = jax.vjp(function, a, b)
        return values, *backward(jnp.ones_like(values))

    return jax.jit(both)


@pytest.fixture(scope="module")
def problem(wishart):
    return wishart(5, (4, 6), "float32") + np.eye(5, dtype="f"), wishart(5, (4, 6), "float32", 1)[..., :2]


@pytest.fixture(scope="module")
def expected(problem):
    a, b = jax.device_put(problem, jax.devices("cpu")[0])
    return functools.cache(lambda shared: with_gradients(losses)(a[0, 0] if shared else a, b))


@pytest.mark.parametrize(
    "shared", [False, pytest.param(True, marks=pytest.mark.slow)], ids=["a matrix each", "one matrix"]
)
@pytest.mark.parametrize("way", ["automatic", "explicit", "shard_map"])
def test_values_and_gradients_stay_sharded(problem, expected, way, shared):
    grid, spec = mesh(AxisType.Auto if way == "automatic" else AxisType.Explicit), P("x", "y")
    specs = (P() if shared else spec, spec)
    a, b = problem
    arrays = jax.device_put((a[0, 0] if shared else a, b), tuple(NamedSharding(grid, each) for each in specs))
    function = (
        jax.shard_map(losses, mesh=grid, in_specs=specs, out_specs=spec) if way == "shard_map" else losses
    )
    with jax.set_mesh(grid):
        compiled = with_gradients(function).lower(*arrays).compile()
        results = compiled(*arrays)
    assert "chol_batch" in compiled.as_text()
    assert not GATHERS.search(compiled.as_text())
    assert shared or "all-reduce" not in compiled.as_text()
    for result, value, each in zip(results, expected(shared), (spec, *specs), strict=True):
        assert result.sharding.is_equivalent_to(NamedSharding(grid, each), result.ndim)
        np.testing.assert_allclose(result, value, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("spec", [P("y"), P(None, ("x", "y")), P(None, None, "x", "y")], ids=str)
def test_partial_and_uneven_shards_and_divided_matrices_are_right(wishart, assert_factors, spec):
    a, grid = wishart(4, (2, 7), "float32"), mesh()
    factor = jax.jit(lambda a: chol.cholesky(jax.lax.with_sharding_constraint(a, NamedSharding(grid, spec))))
    assert_factors(np.asarray(factor(jax.device_put(a, NamedSharding(grid, P())))), a)


@pytest.mark.parametrize("kind", [AxisType.Auto, AxisType.Explicit])
def test_a_concrete_sharded_array_stays_sharded_and_cholesky_raises(problem, assert_factors, kind):
    host, sharding = problem[0].copy(), NamedSharding(mesh(kind), P(("x", "y")))
    factor = chol.cholesky(jax.device_put(host, sharding))
    assert factor.sharding.is_equivalent_to(sharding, 4)
    assert_factors(np.asarray(factor), host)
    host[3, 1, 2, 2] = 0
    with pytest.raises(chol.NotPositiveDefiniteError, match=r"\[3, 1\].*pivot 3"):
        chol.cholesky(jax.device_put(host, sharding))


@pytest.mark.parametrize("manual", [(), ("x",), ("x", "y")], ids=["automatic", "half manual", "manual"])
def test_jaxs_own_cholesky_stays_sharded_with_install(problem, manual):
    grid, cholesky = mesh(), jax.vmap(jnp.linalg.cholesky)
    if manual:
        specs = {"in_specs": P(*manual), "out_specs": P(*manual)}
        cholesky = jax.shard_map(cholesky, mesh=grid, axis_names=set(manual), **specs)
    a = jax.device_put(problem[0], NamedSharding(grid, P("x", "y")))
    gradient = jax.jit(jax.grad(lambda a: cholesky(a).sum()))
    with jax.set_mesh(grid):
        stock = gradient(a)
        with chol.jax.installed(always=True):
            compiled = gradient.lower(a).compile()
    assert "chol_batch" in compiled.as_text()
    assert not GATHERS.search(compiled.as_text())
    np.testing.assert_allclose(compiled(a), stock, atol=1e-5)


def test_every_size_of_shard_is_foreseen():
    assert shards.counts((), 8) == shards.counts((1, 1), 8) == (1,)
    assert shards.counts((12,), 1) == (12,)
    assert shards.counts((3, 5), 4) == (15, 10, 9, 6, 5)
