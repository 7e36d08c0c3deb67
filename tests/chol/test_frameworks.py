"""PyTorch and JAX arrays go in as they are and come back as their own kind."""

import os
import runpy
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest

import chol

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.fixture
def jax():
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    return pytest.importorskip("jax")


def jax_device(jax, name):
    try:
        return jax.devices(name)[0]
    except RuntimeError:
        pytest.skip(f"this JAX has no {name} back end")


@pytest.mark.parametrize("device", DEVICES)
def test_tensors_come_back_as_tensors(torch, wishart, assert_factors, device):
    host = wishart(4, (3,), "complex64")
    a = torch.tensor(host, device=device).mH
    factor, info = chol.cholesky_ex(a)
    results = [factor, info, chol.solve(factor, a), chol.inverse(factor), chol.cholesky_ex(a[0])[1]]
    assert all(type(result) is torch.Tensor and result.device == a.device for result in results)
    assert_factors(factor.cpu().numpy(), host)
    identity = torch.eye(4, dtype=a.dtype, device=device).expand(3, 4, 4)
    torch.testing.assert_close(results[2], identity)
    torch.testing.assert_close(results[3] @ a, identity)


@pytest.mark.parametrize("device", DEVICES)
def test_a_tensor_is_factored_in_its_own_memory(torch, device):
    a = torch.tensor([[4.0, 2.0], [2.0, 5.0]], device=device)
    version = a._version
    assert chol.cholesky(a, out=a) is a
    assert a.tolist() == [[2, 0], [1, 2]]
    assert a._version > version


def test_tensors_that_cannot_be_taken_say_why(torch):
    a = torch.eye(2)
    with pytest.raises(chol.InputError, match=r"requires a gradient.*leave `out` out") as caught:
        chol.cholesky(a.clone().requires_grad_(), out=a)
    assert "detach" not in str(caught.value)
    for dtype in (torch.float16, torch.bfloat16):
        with pytest.raises(TypeError, match="float32"):
            chol.cholesky(a.to(dtype))
    with pytest.raises(TypeError, match="to_dense"):
        chol.cholesky(a.to_sparse())
    with pytest.raises(chol.InputError, match="meta"):
        chol.cholesky(a.to("meta"))
    with pytest.raises(TypeError, match=r"PyTorch.*NumPy"):
        chol.solve(a, np.ones(2))


@pytest.mark.gpu
def test_tensors_on_two_devices_are_refused(torch):
    with pytest.raises(chol.InputError, match="moves nothing"):
        chol.solve(torch.eye(2, device="cuda"), torch.ones(2))


@pytest.mark.gpu
@pytest.mark.parametrize("method", chol.METHODS["cuda"])
def test_work_follows_pytorchs_stream_and_graph(torch, wishart, method):
    a, late = (torch.tensor(wishart(64, (3,), "float32", seed), device="cuda") for seed in range(2))
    first = a.clone()

    def chain(a):
        return chol.inverse(chol.cholesky_ex(a, method=method)[0]) + 1

    expected, expected_first = chain(late), chain(first)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(10**8)
        assert torch.equal(chain(a.copy_(late)), expected)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = chain(a)
    a.copy_(first)
    graph.replay()
    assert torch.equal(result, expected_first)


@pytest.mark.parametrize("device", DEVICES)
def test_jax_arrays_come_back_as_jax_arrays(jax, wishart, assert_factors, device):
    host = wishart(4, (3,), "float32")
    a = jax.device_put(host, jax_device(jax, device))
    factor, info = chol.cholesky_ex(a)
    results = [factor, info, chol.solve(factor, a), chol.inverse(factor), chol.cholesky_ex(a[0])[1]]
    assert all(isinstance(result, jax.Array) and result.devices() == a.devices() for result in results)
    assert_factors(np.asarray(factor + 0), host)
    for product in (results[2], np.asarray(results[3]) @ host):
        np.testing.assert_allclose(product, np.broadcast_to(np.eye(4), a.shape), atol=1e-5)
    assert results[4].shape == ()


@pytest.mark.gpu
def test_work_is_ordered_with_jaxs_stream(jax):
    device = jax_device(jax, "cuda")
    busy = jax.device_put(np.eye(4096, dtype=np.float32), device)
    identity = jax.device_put(np.eye(64, dtype=np.float32), device)

    @jax.jit
    def slowly(x, busy):
        for _ in range(20):
            busy = busy @ busy
        return x * busy[0, 0]

    # Each factor is dropped while JAX has yet to read it, so the next call is offered its memory.
    results = [slowly(chol.cholesky_ex(slowly(identity * 4.0**k, busy))[0], busy) for k in range(5)]
    results += [slowly(chol.cholesky_ex(a)[0], busy) for a in [identity * 4.0**k for k in range(5, 10)]]
    assert [float(result[63, 63]) for result in results] == [2.0**k for k in range(10)]


def test_jax_arrays_that_cannot_be_taken_say_why(jax):
    a = jax.device_put(np.eye(2, dtype=np.float32), jax_device(jax, "cpu"))
    with pytest.raises(TypeError, match="cannot be written"):
        chol.cholesky(a, out=a)
    with pytest.raises(TypeError, match="jax_enable_x64"):
        chol.cholesky(a.astype("int32"))
    with pytest.raises(TypeError, match="bfloat16"):
        chol.cholesky(a.astype("bfloat16"))


@pytest.mark.gpu
@pytest.mark.parametrize("chosen_by", ["use", "with", "use inside with"])
@pytest.mark.parametrize("library", ["torch", "torch on its own stream", "jax"])
def test_cupys_current_stream_survives_a_call(request, cupy, library, chosen_by):
    host = np.array([[4, 2], [2, 5]], np.float32)
    outer, mine = cupy.cuda.Stream(non_blocking=True), cupy.cuda.Stream(non_blocking=True)
    before = cupy.cuda.get_current_stream()
    with ExitStack() as stack:
        stack.callback(before.use)
        if library == "jax":
            jax = request.getfixturevalue("jax")
            a = jax.device_put(host, jax_device(jax, "cuda"))
        else:
            torch = request.getfixturevalue("torch")
            if library != "torch":
                stack.enter_context(torch.cuda.stream(torch.cuda.Stream()))
            a = torch.tensor(host, device="cuda")
        with ExitStack() as block:
            if chosen_by != "use":
                block.enter_context(mine if chosen_by == "with" else outer)
            if chosen_by != "with":
                mine.use()
            factor = chol.cholesky(a)
            assert cupy.cuda.get_current_stream() is mine
            for call in (chol.cholesky_ex, chol.inverse, chol.plan, lambda x: chol.solve(x, a)):
                call(factor)
                assert cupy.cuda.get_current_stream() is mine
            with pytest.raises(chol.NotPositiveDefiniteError):
                chol.cholesky(-a)
            assert cupy.cuda.get_current_stream() is mine
        assert cupy.cuda.get_current_stream() == (mine if chosen_by == "use" else before)
        assert factor.tolist() == [[2, 0], [1, 2]]


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.filterwarnings("error:.*no current CUDA context")
def test_the_gaussian_process_example_finds_the_noise(torch, device):
    example = runpy.run_path(str(Path(__file__).parents[2] / "docs" / "examples" / "gaussian_process.py"))
    assert example["fit"](device) == pytest.approx(0.1, rel=0.15)


def test_a_pytorch_too_old_for_derivatives_is_named_as_the_cause(torch, monkeypatch):
    from chol._bridges import pytorch

    monkeypatch.setattr(pytorch, "is_recent", lambda _: False)
    monkeypatch.setattr(pytorch, "_chooser", pytorch._chooser.__wrapped__)
    with pytest.raises(chol.InputError, match=r"requires a gradient.* need PyTorch 2\.9"):
        chol.cholesky(torch.eye(3, requires_grad=True))
