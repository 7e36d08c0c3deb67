"""JAX's own functions keep their behaviour with chol under them."""

import itertools
import os
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pytest

from chol import _native

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
jax = pytest.importorskip("jax")
pytestmark = pytest.mark.skipif(bool(_native.WHY_MISSING), reason=str(_native.WHY_MISSING))

import jax.numpy as jnp  # noqa: E402
from jax.scipy import linalg  # noqa: E402
from jax.test_util import check_grads  # noqa: E402

import chol.jax  # noqa: E402


@pytest.fixture(autouse=True, params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def platform(request):
    try:
        device = jax.devices(request.param)[0]
    except RuntimeError:
        pytest.skip(f"this JAX has no {request.param} back end")
    with jax.default_device(device), jax.enable_x64():
        yield request.param


def taken():
    return {call.operation for call in chol.jax.calls() if call.taken}


def assert_as_stock(function, *arguments, tolerance=1e-10):
    function = jax.jit(function)
    stock = function(*arguments)
    with chol.jax.installed(always=True):
        own = function(*arguments)
    jax.tree.map(partial(np.testing.assert_allclose, rtol=tolerance, atol=tolerance, strict=True), own, stock)


@pytest.mark.parametrize("dtype", [pytest.param("float64", marks=pytest.mark.slow), "complex128"])
def test_values_and_derivatives_are_stock_for_input_that_is_not_hermitian(wishart, dtype):
    step = wishart(5, (8,), dtype, seed=1) * np.arange(5) / 100

    def everything(a):
        factors = (jnp.linalg.cholesky, partial(jnp.linalg.cholesky, upper=True), linalg.cholesky)
        return [(jax.jvp(each, (a,), (step,)), jax.vjp(each, a)[1](step)) for each in factors]

    assert_as_stock(everything, wishart(5, (8,), dtype) + step)
    assert "factor" in taken()


@pytest.mark.parametrize(("dtype", "count"), [("complex128", 4), ("complex128", 1), ("float32", 1)])
def test_every_kind_of_triangular_solve_is_stock(wishart, dtype, count):
    a, b = wishart(6, (8,), dtype), wishart(6, (8,), dtype, seed=1)[..., :count]
    a[:, range(6), range(6)] += 1 + b[..., 0]
    names = "left_side", "lower", "transpose_a", "conjugate_a", "unit_diagonal"
    kinds = [dict(zip(names, flags, strict=True)) for flags in itertools.product((False, True), repeat=5)]

    def solutions(a, b):
        return [
            jax.lax.linalg.triangular_solve(a, b if kind["left_side"] else b.mT, **kind) for kind in kinds
        ]

    assert_as_stock(solutions, a, b, tolerance=1000 * np.finfo(dtype).eps)
    assert taken() == {"solve_triangular"}


@pytest.mark.slow
def test_check_grads_passes_to_second_order(wishart, platform):
    @jax.jit
    def function(a, b):
        factor = jnp.linalg.cholesky(a)
        return factor, linalg.cho_solve((factor, True), b)

    with chol.jax.installed(always=True):
        check_grads(
            function, (wishart(3, (8,), "complex128") + np.eye(3), wishart(3, (8,), "complex128", 1)), order=2
        )
    assert taken() >= ({"factor", "factor_backward"} if platform == "cuda" else {"factor"})


@pytest.mark.parametrize(("n", "batch"), [(4, 8), (200, 1)])
def test_a_failure_fills_its_triangle_with_nan_whoever_factors(wishart, n, batch):
    with chol.jax.installed():
        for bad in (-1, np.nan, np.inf):
            a = wishart(n, (batch,))
            a[0, -1, -1] = bad
            factor = np.asarray(jnp.linalg.cholesky(a))
            np.testing.assert_array_equal(factor[0], np.tril(np.full((n, n), np.nan)))
            assert np.isfinite(factor[1:]).all()


def test_errors_and_what_chol_cannot_serve_are_left_to_jax(monkeypatch, platform):
    a = jnp.tile(4 * jnp.eye(2), (8, 1, 1))
    with chol.jax.installed(always=True):
        with pytest.raises(ValueError, match=r"The input to .*cholesky must"):
            linalg.cholesky(a[:, :1])
        assert jnp.linalg.cholesky(a[:0]).shape == (0, 2, 2)
        half = jax.ShapeDtypeStruct((2, 2), "float16")
        assert "stablehlo.triangular_solve" in jax.jit(linalg.solve_triangular).lower(half, half).as_text()
        assert jax.export.export(jax.jit(jnp.linalg.cholesky), platforms=[platform])(a).call(a).sum() == 32
        monkeypatch.setattr(_native, "WHY_MISSING", "there is no extension")
        np.testing.assert_allclose(jax.grad(lambda a: jnp.linalg.cholesky(a).sum())(a)[0], 0.25)
    assert chol.jax.calls()[-1].reason == "there is no extension"
    assert not any(call.taken for call in chol.jax.calls() if call.shapes[0][0])


def test_a_program_can_be_lowered_for_a_gpu_that_is_not_there():
    if jax.default_backend() == "gpu":
        pytest.skip("this JAX has a GPU")
    with chol.jax.installed(always=True):
        for cholesky in (jnp.linalg.cholesky, chol.cholesky):
            lowered = jax.jit(cholesky).trace(jnp.eye(3)).lower(lowering_platforms=("cuda",))
            assert "@chol_batch" not in lowered.as_text()
    assert [call.taken for call in chol.jax.calls()] == [False]


def test_the_derivatives_of_a_weakly_typed_matrix_have_the_stock_types():
    def types(a):
        factor, backward = jax.vjp(jnp.linalg.cholesky, a)
        return jax.tree.map(jax.typeof, (backward(factor), jax.jvp(jax.lax.linalg.cholesky, (a,), (a,))))

    a = jnp.full((8, 1, 1), 4.0)
    stock = types(a)
    with chol.jax.installed(always=True):
        assert types(a) == stock


def test_it_reaches_functions_jitted_earlier_nests_and_is_undone(wishart, platform):
    a, function, stock = wishart(4, (8,)), jax.jit(lambda a: jnp.linalg.cholesky(a)), jax.lax.linalg.cholesky
    before = function.lower(a).as_text()
    chol.jax.install()
    try:
        with chol.jax.installed(always=True):
            chol.jax.install(always=True)
        assert "@chol_batch" in function.lower(a).as_text()
        assert list(map(str, chol.jax.calls(clear=True))) == [f"factor(float64[8, 4, 4]) on {platform}: chol"]
    finally:
        chol.jax.uninstall()
    chol.jax.uninstall()
    assert function.lower(a).as_text() == before
    assert jax.lax.linalg.cholesky is stock
    assert not chol.jax.calls()


@pytest.mark.slow
def test_a_numpyro_gaussian_process_reaches_the_stock_result():
    numpyro = pytest.importorskip("numpyro")
    from numpyro import distributions, infer

    rng = np.random.default_rng(0)
    x = rng.uniform(-2, 2, (8, 20))
    y = np.sin(2 * x) + 0.2 * rng.standard_normal(x.shape)

    def model():
        length, noise = (numpyro.sample(name, distributions.LogNormal()) for name in ("length", "noise"))
        covariance = jnp.exp(-(((x[..., None] - x[:, None]) / length) ** 2)) + noise**2 * jnp.eye(20)
        with numpyro.plate("series", 8):
            numpyro.sample("y", distributions.MultivariateNormal(0, covariance), obs=y)

    @jax.jit
    def fit():
        svi = infer.SVI(model, infer.autoguide.AutoDelta(model), numpyro.optim.Adam(0.05), infer.Trace_ELBO())
        result = svi.run(jax.random.key(0), 200, progress_bar=False)
        return result.losses, result.params["noise_auto_loc"]

    stock = fit()
    with chol.jax.installed():
        losses, noise = fit()
    assert "factor" in taken()
    np.testing.assert_allclose(losses, stock[0], rtol=1e-8)
    assert float(noise) == pytest.approx(float(stock[1]), rel=1e-8)
    assert float(noise) == pytest.approx(0.2, rel=0.3)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("command", "gains"), [("time_jax.py float32 8x8", 4), ("jax_workloads.py 16x16", 3)]
)
def test_the_benchmarks_run_to_their_end(platform, command, gains):
    pytest.importorskip("numpyro")
    scripts, environment = Path(__file__).parents[2] / "scripts", os.environ | {"JAX_PLATFORMS": platform}
    ran = subprocess.run(
        [sys.executable, *command.split()], cwd=scripts, env=environment, capture_output=True, text=True
    )
    assert ran.returncode == 0, ran.stderr
    assert sum(" us: " in line for line in ran.stdout.splitlines()) == gains
    assert "DIFFER" not in ran.stdout
