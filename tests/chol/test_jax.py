"""chol's functions under JAX's transformations."""

import os
import subprocess
import sys
import threading
from functools import partial

import numpy as np
import pytest

import chol
from chol import _native
from chol._xla import plans, shards

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
jax = pytest.importorskip("jax")

import jax.numpy as jnp  # noqa: E402
from jax.test_util import check_grads  # noqa: E402

import chol.jax  # noqa: E402

needs_extension = pytest.mark.skipif(bool(_native.WHY_MISSING), reason=str(_native.WHY_MISSING))


@pytest.fixture(autouse=True, params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def platform(request):
    try:
        device = jax.devices(request.param)[0]
    except RuntimeError:
        pytest.skip(f"this JAX has no {request.param} back end")
    with jax.default_device(device), jax.enable_x64():
        chol.jax.calls(clear=True)
        yield request.param


def hermitian(a):
    return (a + a.mT.conj()) / 2


def everything(a, b, upper=False):
    """Every function once. It takes NumPy's arrays too."""
    factor, info = chol.cholesky_ex(a, upper=upper)
    return {
        "factor": factor,
        "info": info,
        "solve": chol.solve(factor, b, upper=upper),
        "inverse": chol.inverse(factor, upper=upper),
        "left": chol.solve_triangular(factor, b, upper=upper, adjoint=True),
        "right": chol.solve_triangular(factor, b.mT, upper=upper, left=False, unit_diagonal=True),
        "logdet": chol.logdet(factor),
        "density": chol.gaussian_log_density(a, b[..., 0]),
        **{f"jitter {i}": x for i, x in enumerate(chol.cholesky_with_jitter(a, (0.5, 50), upper=upper))},
    }


def assert_same(actual, expected, tolerance=1e-9):
    for name, value in expected.items():
        assert (actual[name].shape, actual[name].dtype) == (value.shape, value.dtype), name
        scale = np.abs(np.nan_to_num(np.asarray(value))).max(initial=0)
        np.testing.assert_allclose(actual[name], value, rtol=0, atol=tolerance * scale, err_msg=name)


def with_failure(a):
    a[..., 1, 2, 2] = -1
    return a


def assert_contract_is_kept(wishart, n, batch, dtype, upper, transform=jax.jit):
    a = with_failure(wishart(n, batch, dtype))
    b = wishart(n, batch, dtype, seed=1)[..., :3]
    function = partial(everything, upper=upper)
    actual, expected = transform(function)(a, b), function(a, b)
    assert expected["info"][..., 1].all()
    for results in (actual, expected):  # where a failed factor's NaN spreads is the BLAS's affair
        results.update({side: results[side][..., 0, :, :] for side in ("left", "right")})
    assert_same(actual, expected, 2000 * np.finfo(dtype).eps)


@pytest.mark.parametrize(
    ("n", "batch", "dtype", "upper"),
    [
        (5, (2, 3), "float32", False),
        (6, (9,), "complex128", True),
        (200, (2,), "float64", True),
        (200, (2,), "complex64", False),
    ],
)
def test_jitted_functions_give_what_they_give_for_numpy(wishart, n, batch, dtype, upper):
    assert_contract_is_kept(wishart, n, batch, dtype, upper)


def test_concrete_arrays_give_what_numpys_give(wishart):
    assert_contract_is_kept(
        wishart, 5, (2, 3), "float32", True, lambda f: lambda *xs: f(*map(jnp.asarray, xs))
    )


@pytest.mark.parametrize(
    ("dtype", "upper"), [pytest.param("float32", False, marks=pytest.mark.slow), ("complex128", True)]
)
def test_without_the_extension_jaxs_own_operations_keep_the_contract(wishart, monkeypatch, dtype, upper):
    monkeypatch.setattr("chol.jax._lowering._obstacle", lambda _: "there is no extension")
    assert_contract_is_kept(wishart, 7, (3,), dtype, upper)
    assert {call.reason for call in chol.jax.calls()} == {"there is no extension"}


def test_an_exported_computation_runs_without_chol(wishart, platform):
    a = with_failure(wishart(4, (3,)))
    any_batch = jax.ShapeDtypeStruct(jax.export.symbolic_shape("b, 4, 4"), a.dtype)
    exported = jax.export.export(jax.jit(chol.cholesky), platforms=[platform])(any_batch)
    assert "@chol_batch" not in exported.mlir_module()
    np.testing.assert_allclose(exported.call(a), chol.cholesky_ex(a).factor)


@needs_extension
def test_kernels_are_reached_with_no_host_callback(wishart, platform):
    def loss(a, b):
        return sum(x.sum() for x in everything(a, b).values())

    text = jax.jit(jax.grad(loss, (0, 1))).lower(wishart(4, (3,)), np.ones((3, 4, 2))).as_text()
    assert "@chol_batch" in text
    assert "callback" not in text
    assert "lapack_" not in text  # JAX's batched solves can deadlock on few cores
    taken = {call.operation for call in chol.jax.calls() if call.taken}
    on_gpu = {"factor_backward", "gaussian_log_density", "gaussian_backward"}
    assert taken >= {"factor", "solve", "inverse", "solve_triangular"} | (
        on_gpu if platform == "cuda" else set()
    )


def test_traced_cholesky_gives_nan_from_the_pivot_on_and_reads_one_triangle():
    a = np.array([[4, np.nan, np.nan], [2, -1, np.nan], [2, 1, 9]])
    expected = [[2, 0, 0], [np.nan, np.nan, 0], [np.nan] * 3]
    np.testing.assert_array_equal(jax.jit(chol.cholesky)(a), expected)
    np.testing.assert_array_equal(jax.vmap(partial(chol.cholesky, upper=True))(a.T[None])[0].T, expected)


@pytest.mark.parametrize("axes", [(1, None), (None, 2), (0, 0)])
def test_vmap_is_a_loop(wishart, axes):
    a, b = wishart(4, (3, 3)), wishart(4, (3, 3), seed=1)[..., :3, :].mT
    b = np.moveaxis(b, 0, 2) if axes[1] == 2 else b
    pairs = [
        [x if axis is None else x.take(i, axis) for x, axis in zip((a, b), axes, strict=True)]
        for i in range(3)
    ]
    looped = jax.tree.map(lambda *each: np.stack(each), *(everything(*pair) for pair in pairs))
    assert_same(jax.jit(jax.vmap(everything, axes))(a, b), looped)


@needs_extension
def test_a_shared_matrix_is_factored_and_read_once(wishart):
    a, xs = wishart(6), wishart(6, (50,))[:, 0]
    densities = jax.jit(jax.vmap(chol.gaussian_log_density, (None, 0)))(a, xs)
    np.testing.assert_allclose(densities, chol.gaussian_log_density(a, xs))
    assert {call.shapes[0] for call in chol.jax.calls()} == {(1, 6, 6)}


@pytest.mark.parametrize(
    ("dtype", "upper", "order"),
    [
        ("complex128", True, 1),
        pytest.param("complex128", False, 2, marks=pytest.mark.slow),
        pytest.param("float64", True, 2, marks=pytest.mark.slow),
    ],
)
def test_check_grads_passes(wishart, dtype, upper, order):
    @jax.jit
    def functions(a, b):
        return (
            chol.cholesky(hermitian(a), upper=upper),
            chol.cholesky_with_jitter(
                hermitian(a) - 20 * np.eye(3, dtype=dtype)[None], [25], upper=upper
            ).factor,
            chol.solve(a, b, upper=upper),
            chol.inverse(a, upper=upper),
            chol.solve_triangular(a, b, upper=upper, left=upper, adjoint=upper),
            chol.solve_triangular(a[0], b, upper=upper, unit_diagonal=upper),
            chol.logdet(a),
            chol.gaussian_log_density(hermitian(a), b[:, 0]),
        )

    a, b = wishart(3, (2,), dtype) + np.eye(3), wishart(3, (2,), dtype, seed=1)
    with jax.numpy_rank_promotion("raise"), jax.numpy_dtype_promotion("strict"):
        check_grads(functions, (a, b), order)


def test_gradients_are_jaxs_own_and_a_failure_stays_in_its_member(wishart):
    a, x = with_failure(wishart(4, (3,), "complex128")), wishart(4, (3,), seed=1)[:, 0]

    def gradients(cholesky, density):
        of_factor = jax.grad(lambda a: (cholesky(a) * x[..., None] * (1 + 2j)).real.sum())(a)
        return of_factor, *jax.vmap(jax.grad(density, (0, 1)))(a.real, x)

    def stock_density(a, x):
        return jax.scipy.stats.multivariate_normal.logpdf(x, jnp.zeros(4), a)

    actual = jax.jit(lambda: gradients(lambda a: chol.cholesky(a), chol.gaussian_log_density))()
    expected = jax.jit(lambda: gradients(jnp.linalg.cholesky, stock_density))()
    for own, stock in zip(actual, expected, strict=True):
        np.testing.assert_allclose(own[::2], stock[::2], atol=1e-10)
        assert np.isnan(own[1]).all()


@pytest.mark.slow
@pytest.mark.parametrize(("batch", "n"), [((), 1100), ((8,), 200), ((96,), 40)])
def test_larger_gradients_are_jaxs_own_with_programs_for_eight_devices(wishart, monkeypatch, batch, n):
    """Only the whole batch runs here, so its program must be the one found, and have its workspace."""
    monkeypatch.setattr(shards, "counts", lambda batch, _, counts=shards.counts: counts(batch, 8))
    a, x = wishart(n, batch), wishart(n, batch, seed=1)[..., :3]

    def gradients(cholesky, solve, density):
        # One after the other, since JAX's batched solves on the CPU can deadlock side by side.
        losses = (lambda a, x: solve(cholesky(a), x).sum(), lambda a, x: density(a, x[..., 0]).sum())
        each = [jax.block_until_ready(jax.jit(jax.grad(loss, (0, 1)))(a, x)) for loss in losses]
        return dict(enumerate(jax.tree.leaves(each)))

    stock = gradients(
        jnp.linalg.cholesky,
        partial(jax.scipy.linalg.solve_triangular, lower=True),
        lambda a, x: jax.scipy.stats.multivariate_normal.logpdf(x, jnp.zeros(n), a),
    )
    assert_same(gradients(chol.cholesky, chol.solve_triangular, chol.gaussian_log_density), stock)


def test_a_hessian_through_scan_and_checkpoint_is_jaxs_own(wishart):
    stack, y = wishart(3, (4,)), np.arange(3.0)

    def hessian(cholesky, solve):
        def loss(noise):
            @jax.checkpoint
            def step(x, a):
                return solve(cholesky(a + jnp.diag(noise)), x), None

            return jax.lax.scan(step, y, stack)[0].sum()

        return jax.jit(jax.hessian(loss))(np.ones(3))

    stock = hessian(jnp.linalg.cholesky, lambda factor, b: jax.scipy.linalg.cho_solve((factor, True), b))
    np.testing.assert_allclose(hessian(chol.cholesky, chol.solve), stock, atol=1e-12)


def test_transformations_need_no_jit(wishart):
    a = wishart(3)
    with jax.disable_jit():
        gradient = jax.grad(lambda a: chol.logdet(chol.cholesky(a)))(a)
        (x,) = jax.linear_transpose(partial(chol.solve, chol.cholesky(a)), a[0])(a[0])
    np.testing.assert_allclose(gradient, np.linalg.inv(a))
    np.testing.assert_allclose(x, [1, 0, 0], atol=1e-14)
    assert np.isnan(jax.vjp(chol.cholesky, -a)[0][0, 0])


def test_subnormals_are_not_flushed():
    assert np.asarray(jax.jit(chol.cholesky)(np.float32([[2.0**-140]]))) == 2.0**-70


@pytest.mark.parametrize(("shape", "columns"), [((0, 3, 3), 2), ((2, 0, 0), 2), ((2, 1, 1), 1)])
def test_empty_and_tiny_arrays(shape, columns):
    a, b = np.ones(shape), np.ones((*shape[:-1], columns))
    assert_same(jax.jit(everything)(a, b), everything(a, b))


def test_traced_arguments_that_cannot_be_taken_say_why(platform):
    a = np.eye(2, dtype=np.float32)
    other = "fused" if platform == "cpu" else "lapack"
    for error, message, function in [
        (chol.InputError, "square", lambda a: chol.cholesky(a[:1])),
        (chol.InputError, "Leave `out` out", lambda a: chol.cholesky(a, out=a)),
        (chol.InputError, "on one device", chol.plan),
        (TypeError, "bfloat16", lambda a: chol.inverse(a.astype("bfloat16"))),
        (TypeError, r"`b\[0\]` is being traced", lambda a: chol.solve(a, [a[0, 0], 1.0])),
        (TypeError, "masked", lambda a: chol.solve(a, np.ma.array([1, 2], mask=[0, 1]))),
        (chol.CholError, f"no method '{other}'", lambda a: chol.cholesky(a, method=other)),
    ]:
        with pytest.raises(error, match=message):
            jax.jit(function)(a)
    with jax.enable_x64(False):
        assert jax.jit(lambda a: chol.solve(a, [1, 2]))(a).dtype == np.float32
        with pytest.raises(TypeError, match="jax_enable_x64"):
            jax.jit(chol.cholesky)(a.astype(np.int32))


@needs_extension
@pytest.mark.gpu
def test_a_computation_moves_to_the_exact_kernel_as_it_runs(wishart, replan, monkeypatch, platform):
    if platform == "cpu":
        pytest.skip("only a GPU compiles kernels")
    exact, register = [], plans.register

    def watched(key, replay, steps, where):
        register(key, replay, steps, where)
        exact.append(steps is replay.plan.steps)

    monkeypatch.setattr(plans, "register", watched)
    monkeypatch.setattr("chol._gpu.kernels.is_compiled", lambda *_: False)
    replan(specialize="hot")
    a, factor = jnp.asarray(wishart(11, (500,), "float32")), jax.jit(lambda a: chol.cholesky(a))
    first = factor(a)
    while any(each.name == "chol kernel compiler" for each in threading.enumerate()):
        assert (factor(a) == first).all()
    assert (factor(a) == first).all()
    assert (exact[0], exact[-1]) == (False, True)


@pytest.mark.gpu
@pytest.mark.parametrize("method", chol.METHODS["cuda"])
def test_each_gpu_method_runs_inside_scan(wishart, assert_factors, platform, method):
    if platform == "cpu":
        pytest.skip("the method is a GPU's")
    a = wishart(24, (3, 5), "float32")

    def step(failures, a):
        factor, info = chol.cholesky_ex(4 * a, method=method)
        return failures + info.sum(), factor / 2

    failures, factors = jax.lax.scan(step, 0, a)
    assert_factors(np.asarray(factors), a)
    assert failures == 0


@pytest.mark.slow
def test_a_computation_from_jaxs_disk_cache_runs_in_another_process(tmp_path, platform):
    program = "import chol, jax; print(jax.jit(chol.cholesky)(4 * jax.numpy.eye(2)[None]).sum())"
    settings = {
        "JAX_PLATFORMS": platform,
        "JAX_COMPILATION_CACHE_DIR": str(tmp_path),
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
    }
    for _ in range(2):
        assert subprocess.check_output([sys.executable, "-c", program], env=os.environ | settings) == b"4.0\n"
    assert len(list(tmp_path.glob("jit_cholesky-*-cache"))) == 1
