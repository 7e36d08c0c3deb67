"""Sizes past 32-bit indices, running out of memory, and long runs."""

import resource
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import chol

pytestmark = pytest.mark.gpu


@pytest.fixture
def needs(cupy):
    def skip_unless_free(gibibytes):
        cupy.get_default_memory_pool().free_all_blocks()
        if cupy.cuda.Device().mem_info[0] < gibibytes << 30:
            pytest.skip(f"needs {gibibytes} GiB of free GPU memory")

    yield skip_unless_free
    cupy.get_default_memory_pool().free_all_blocks()


def test_a_matrix_of_more_than_2_to_the_31_elements(cupy, needs):
    needs(48)
    n = 47_000
    # Twice the lower triangle of ones is the factor of 4 min(i, j), and every step on the way is exact.
    index = cupy.arange(1, n + 1, dtype=np.float32)
    a = cupy.minimum(4 * index[:, None], 4 * index)
    factor = chol.cholesky(a)
    for rows in cupy.array_split(cupy.arange(n), 20):
        assert (factor[rows] == 2 * (rows[:, None] >= cupy.arange(n))).all()
    assert chol.solve(factor, a[:, -1]).get().tolist() == [0] * (n - 1) + [1]
    assert chol.inverse(factor)[-2:, -3:].tolist() == [[-0.25, 0.5, -0.25], [0, -0.25, 0.25]]
    a[-1, -1] = -1
    assert chol.cholesky_ex(a, out=a)[1] == n


@pytest.mark.parametrize(("method", "n"), [("fused", 4), ("fused", 128), ("batched", 16), ("auto", 300)])
def test_a_batch_of_more_than_2_to_the_31_elements(cupy, needs, wishart, assert_factors, method, n):
    needs(48)
    count = 2**31 // n**2 + 100
    host = wishart(n, dtype="float32")
    a = cupy.empty((count, n, n), np.float32)
    a[...] = cupy.asarray(host)
    a[-2, -1, -1] = -1
    factor, info = chol.cholesky_ex(a, method=method)
    assert cupy.flatnonzero(info).tolist() == [count - 2]
    assert_factors(factor[-1].get(), host)
    assert (factor[:-2, :, 0] == factor[0, :, 0]).all()
    np.testing.assert_allclose(chol.solve(factor, a[..., :1])[-1].get(), np.eye(n, 1), atol=1e-4)
    del a
    np.testing.assert_allclose(chol.inverse(factor)[-1].get() @ host, np.eye(n), atol=1e-4)


@pytest.mark.parametrize("method", chol.METHODS["cuda"])
def test_the_call_after_running_out_of_memory_works(cupy, method):
    a = 4 * cupy.eye(64)
    with pytest.raises(chol.OutOfMemoryError, match="split the batch"):
        chol.cholesky_ex(cupy.broadcast_to(a, (1 << 25, 64, 64)), method=method)
    assert (chol.cholesky(a, method=method) == 2 * cupy.eye(64)).all()


@pytest.mark.parametrize(("batch", "n"), [(65536, 4), (1024, 128), (64, 512), (4, 2048), (1, 4096)])
@pytest.mark.parametrize(("room", "most"), [(None, 1), (1.1, 0.1)], ids=["plenty", "short"])
def test_a_call_takes_at_most_its_size_again_and_less_when_memory_is_short(cupy, batch, n, room, most):
    a = cupy.tile(4 * cupy.eye(n, dtype=np.float32), (batch, 1, 1))
    pool = cupy.cuda.MemoryPool()
    pool.set_limit(int(room * a.nbytes) + 4 * batch if room else 0)
    with cupy.cuda.using_allocator(pool.malloc):
        factor, info = chol.cholesky_ex(a)
    assert pool.total_bytes() - factor.nbytes - info.nbytes < most * a.nbytes
    assert (2 * factor == a).all()


def test_when_memory_is_short_an_inverse_takes_no_more_than_its_size_again(cupy):
    factor = cupy.tile(2 * cupy.eye(257, dtype=np.float32), (100, 1, 1))
    pool = cupy.cuda.MemoryPool()
    pool.set_limit(int(2.1 * factor.nbytes))
    with cupy.cuda.using_allocator(pool.malloc):
        inverse = chol.inverse(factor)
    assert (8 * inverse == factor).all()


def test_when_pytorchs_memory_is_short_auto_fits_and_split_says_so():
    torch = pytest.importorskip("torch")
    a = 4 * torch.eye(8192, device="cuda")
    torch.cuda.empty_cache()
    torch.cuda.set_per_process_memory_fraction(
        (torch.cuda.memory_reserved() + 1.2 * a.nbytes) / torch.cuda.mem_get_info()[1]
    )
    try:
        assert chol.cholesky(a)[-1, -1] == 2
        assert chol.cholesky(a, out=torch.empty_like(a))[-1, -1] == 2
        with pytest.raises(chol.OutOfMemoryError):
            chol.cholesky(a, method="split")
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)


@pytest.mark.parametrize("library", ["cupy", "torch"])
def test_100_000_calls_over_1000_shapes_from_four_threads_leave_memory_flat(cupy, library):
    shapes = [(batch, n) for batch in range(1, 21) for n in range(1, 51)]
    inputs = [cupy.tile(cupy.eye(n, dtype=np.float32), (batch, 1, 1)) for batch, n in shapes]
    pool = cupy.get_default_memory_pool().total_bytes
    if library == "torch":
        torch = pytest.importorskip("torch")
        inputs, pool = list(map(torch.from_dlpack, inputs)), torch.cuda.memory_reserved
    methods = ("auto", "fused", "blocked", "batched", "auto", "looped", "streams", "split")

    def work(share):
        for index in range(share, len(inputs), 4):
            a = inputs[index]
            factor, _ = chol.cholesky_ex(a, method=methods[index % len(methods)])
            chol.cholesky_ex(a)
            chol.solve(factor, a)
            chol.inverse(factor)

    def memory_after(rounds):
        for _ in range(rounds):
            list(threads.map(work, range(4)))
        cupy.cuda.Device().synchronize()
        host_kibibytes = int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize() >> 10
        return host_kibibytes, pool(), cupy.cuda.Device().mem_info[0]

    with ThreadPoolExecutor(4) as threads:
        host, pooled, free = memory_after(4)
        host_after, pooled_after, free_after = memory_after(25)
    print(library, "grew by", host_after - host, "KiB on the host,", free - free_after, "bytes on the GPU")
    # A pool may still grow by a block when the threads meet in a new order. 42 bytes a call would show.
    assert host_after - host < 4096
    assert pooled_after - pooled <= 2 << 20
    assert free - free_after <= 2 << 20
