"""On a GPU, the caller's library owns the memory and the stream, and no other library is needed."""

import ctypes
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest

import chol
from chol._gpu import calls
from chol._gpu.methods import trsm
from chol.cuda import driver

pytestmark = pytest.mark.gpu

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


ALONE = """
import sys
sys.modules["cupy"] = None
import numpy as np, chol
host = np.array([[4, 2], [2, 5]], np.float32)
{make}
for method in chol.METHODS["cuda"]:
    assert chol.cholesky(a, method=method).tolist() == [[2, 0], [1, 2]]
    if method == "blocked":
        factor = chol.cholesky(a)
        assert chol.solve(factor, a).tolist() == [[1, 0], [0, 1]]
        assert chol.inverse(factor)[1, 1] == 0.25
        assert not chol.cuda.loader._load.cache_info().misses
"""


@pytest.mark.parametrize(
    ("library", "make"), [("torch", "torch.tensor(host, device='cuda')"), ("jax", "jax.numpy.asarray(host)")]
)
def test_a_framework_needs_no_cupy_and_our_kernels_no_cusolver(library, make):
    pytest.importorskip(library)
    script = ALONE.format(make=f"import {library}, chol.cuda; a = {make}")
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("method", chol.METHODS["cuda"])
def test_pytorch_accounts_for_all_memory(torch, method):
    a = torch.eye(128, device="cuda").repeat(8, 1, 1)
    before = torch.cuda.memory_allocated()
    factor, info = chol.cholesky_ex(a, method=method)
    assert torch.cuda.memory_allocated() - before == a.nbytes + 512
    del factor, info
    assert torch.cuda.memory_allocated() == before


def test_record_stream_protects_a_result(torch):
    a, side = 4 * torch.eye(64, device="cuda"), torch.cuda.Stream()
    other = 9 * a
    factor = chol.cholesky(a)
    with torch.cuda.stream(side):
        factor.clone()
        torch.cuda._sleep(10**9)
        late = factor.clone()
    factor.record_stream(side)
    del factor
    others = [chol.cholesky_ex(other) for _ in range(4)]
    torch.cuda.synchronize()
    assert (late[0, 0], others[0][0][0, 0]) == (2, 6)


def test_pytorch_running_out_of_memory_is_our_error(torch):
    a = torch.eye(64, device="cuda")
    with pytest.raises(chol.OutOfMemoryError, match="split the batch"):
        chol.cholesky_ex(a.expand(1 << 26, 64, 64))
    assert torch.equal(chol.cholesky(a), a)


def test_tensors_of_other_types_and_lazy_views_are_converted(torch):
    factor = chol.cholesky(torch.tensor([[4, 2], [2, 5]], device="cuda"))
    assert (factor.dtype, factor.tolist()) == (torch.float64, [[2, 0], [1, 2]])
    b = torch.tensor([4j, 2j], device="cuda").conj()
    assert chol.solve(factor, b).tolist() == [-1j, 0]
    assert chol.solve(factor, b.imag).tolist() == [-1, 0]


@pytest.mark.parametrize("name", ["grad", "functionalize"])
def test_a_tensor_from_outside_a_transform_is_a_constant(torch, name):
    a, transform = 4 * torch.eye(2, device="cuda"), getattr(torch.func, name)
    result = transform(lambda x: (x * chol.cholesky_ex(a)[0]).sum())(torch.ones_like(a))
    assert result.sum() == 4
    integers = a.int()
    assert torch.func.grad(lambda x: (x * chol.cholesky_ex(integers)[0]).sum())(a).sum() == 4


def test_results_made_in_inference_mode_are_inference_tensors(torch):
    with torch.inference_mode():
        assert chol.cholesky(torch.eye(2, device="cuda")).is_inference()
    assert not chol.cholesky(torch.eye(2, device="cuda")).is_inference()


def test_a_call_that_has_been_planned_is_still_recorded_or_refused_when_it_must_be(torch):
    a = torch.tensor([[4, 2j], [-2j, 5]], device="cuda")
    for _ in range(2):
        factor, _ = chol.cholesky_ex(a)
        assert torch.equal(chol.cholesky_ex(a.conj())[0], factor.conj())
    assert chol.cholesky_ex(a.clone().requires_grad_()).factor.requires_grad
    with (forward_ad := torch.autograd.forward_ad).dual_level():
        moved = forward_ad.unpack_dual(chol.cholesky_ex(forward_ad.make_dual(a, a)).factor).tangent
    torch.testing.assert_close(moved, factor / 2)
    from torch.fx.experimental.proxy_tensor import make_fx

    torch.testing.assert_close(make_fx(lambda x: chol.cholesky_ex(x)[0])(a)(4 * a), 2 * factor)
    with pytest.raises(chol.InputTypeError, match="being traced"):
        torch.jit.trace(lambda x: chol.inverse(x), a)
    for bad, cause in [(a[:1], "square"), (a.to_sparse(), "to_dense"), (a.real.half(), "float16")]:
        with pytest.raises(chol.CholError, match=cause):
            chol.cholesky_ex(bad)
    with pytest.raises(chol.InputError, match="no method"):
        chol.cholesky_ex(a, method="lapack")
    with pytest.raises(chol.InputError, match="`b` has shape"):
        chol.solve(a, a[:1])


@pytest.mark.parametrize("method", chol.METHODS["cuda"])
@pytest.mark.parametrize("library", ["cupy", "torch"])
def test_another_context_that_is_current_stays_so(request, library, method):
    """It stands for the context of another GPU."""
    a = request.getfixturevalue("cupy").eye(3) * 4
    a = request.getfixturevalue("torch").from_dlpack(a) if library == "torch" else a
    chol.cholesky(a, method=method)
    cuda, other = ctypes.CDLL(driver.LIBRARY), ctypes.c_void_p()

    def call():
        assert cuda.cuCtxCreate_v2(ctypes.byref(other), 0, 0) == 0
        try:
            return chol.cholesky_ex(a, method=method)[0], calls.create("cuCtxGetCurrent")
        finally:
            cuda.cuCtxDestroy_v2(other)

    with ThreadPoolExecutor(1) as thread:
        factor, context = thread.submit(call).result()
    assert (factor[2, 2], context) == (2, other.value)


SECOND_GPU = """
import ctypes, torch, chol
a = torch.eye(3, device="cuda:1")
for method in chol.METHODS["cuda"]:
    assert chol.cholesky(a, method=method).device == a.device
flags, active = ctypes.c_uint(), ctypes.c_int()
ctypes.CDLL("libcuda.so.1").cuDevicePrimaryCtxGetState(0, ctypes.byref(flags), ctypes.byref(active))
assert (torch.cuda.current_device(), active.value) == (0, 0)
"""


def test_a_call_on_the_second_gpu_makes_no_context_on_the_first(torch):
    if torch.cuda.device_count() < 2:
        pytest.skip("needs two GPUs")
    subprocess.run([sys.executable, "-c", SECOND_GPU], check=True)


@pytest.fixture
def jax():
    jax = pytest.importorskip("jax")
    return jax if jax.default_backend() == "gpu" else pytest.skip("this JAX has no GPU")


@pytest.mark.parametrize("method", chol.METHODS["cuda"])
@pytest.mark.parametrize(("dtype", "upper"), [("float32", False), ("complex64", True)])
def test_jax_gets_the_bits_that_cupy_gets(jax, cupy, wishart, replan, method, dtype, upper):
    if method in ("batched", "streams"):
        replan(trsm.solve, trsm.inverse)
    host = wishart(40, (11,), dtype)
    host[3, 5, 5] = -1

    def chain(a):
        factor, info = chol.cholesky_ex(a, upper=upper, method=method)
        solve = partial(chol.solve, factor, upper=upper)
        return factor, info, solve(a[..., :3]), solve(a[0, 0]), chol.inverse(factor, upper=upper)

    for own, expected in zip(chain(jax.numpy.asarray(host)), chain(cupy.asarray(host)), strict=True):
        np.testing.assert_array_equal(np.asarray(own), expected.get())


def test_jax_goes_on_through_the_change_to_an_exact_kernel(jax, wishart):
    a = jax.numpy.asarray(wishart(13, (8000,), "float32"))
    first = chol.cholesky(a)
    assert all((chol.cholesky(a) == first).all() for _ in range(3000))


@pytest.mark.parametrize("shape", [(0, 0), (3, 0, 0), (0, 4, 4)])
def test_empty_jax_arrays_give_empty_results(jax, shape):
    factor, info = chol.cholesky_ex(jax.numpy.zeros(shape))
    assert (factor.shape, info.tolist()) == (shape, np.zeros(shape[:-2]).tolist())
    assert chol.inverse(factor).shape == chol.solve(factor, factor).shape == shape
