"""Streams, graphs and threads: where GPU code breaks without a sound."""

import gc
import time
from concurrent.futures import ThreadPoolExecutor
from threading import Thread

import numpy as np
import pytest

import chol
from chol._gpu.methods import trsm

pytestmark = pytest.mark.gpu

PATHS = [
    *((method, 64) for method in chol.METHODS["cuda"]),
    ("blocked", 300),
    ("batched", 300),
    ("streams", 600),
]


def chain(a, method):
    factor, info = chol.cholesky_ex(a, method=method)
    return factor, info, chol.solve(factor, a[..., :3]), chol.inverse(factor)


@pytest.fixture(autouse=True)
def _cublas_after_cusolver(request, replan):
    """At these sizes our own kernels would solve and invert. The cuSOLVER paths exercise cuBLAS instead."""
    if "method" in request.fixturenames and request.getfixturevalue("method") in ("batched", "streams"):
        replan(trsm.solve, trsm.inverse)


def bits(arrays):
    return [array.get().tobytes() for array in arrays]


@pytest.fixture
def inputs(cupy, wishart):
    def make(n, count=2):
        arrays = [cupy.asarray(wishart(n, (3,), "float32", seed)) for seed in range(count)]
        cupy.cuda.Device().synchronize()
        return arrays

    return make


@pytest.mark.parametrize(("method", "n"), PATHS)
def test_calls_queue_behind_late_input_without_waiting(cupy, inputs, delay, method, n):
    a, late = inputs(n)
    with cupy.cuda.Stream(non_blocking=True) as stream:
        expected = bits(chain(late, method))
        delay()
        still_delayed = stream.record()
        a[...] = late
        results = chain(a, method)
        assert not still_delayed.done
        assert bits(results) == expected


@pytest.mark.parametrize(("method", "n"), PATHS)
def test_a_captured_chain_replays_on_new_data_and_keeps_its_memory(cupy, inputs, method, n):
    a, new = inputs(n)
    with cupy.cuda.Stream(non_blocking=True) as stream:
        expected = bits(chain(new, method))
        graphs = []
        for _ in range(2):
            stream.begin_capture(cupy.cuda.runtime.streamCaptureModeGlobal)
            results = chain(a, method)[2:]
            graphs.append((stream.end_capture(), results))
        cupy.get_default_memory_pool().free_all_blocks()
        bystanders = [cupy.full(size, 7, np.int32) for size in (3, 6, a.size) for _ in range(8)]
        a[...] = new
        for graph, results in graphs:
            graph.launch()
            assert bits(results) == expected[2:]
        assert all((bystander == 7).all() for bystander in bystanders)


def test_what_a_graph_kept_is_released_with_it(cupy, inputs):
    (a,) = inputs(300, 1)
    pool = cupy.get_default_memory_pool()
    with cupy.cuda.Stream(non_blocking=True) as stream:
        bits(chain(a, "batched"))
        gc.collect()
        time.sleep(0.2)
        chol.cholesky_ex(a)
        before = pool.used_bytes()
        stream.begin_capture()
        chain(a, "batched")
        graph = stream.end_capture()
        chol.cholesky_ex(a)
        assert pool.used_bytes() > before
        del graph
        time.sleep(0.2)
        chol.cholesky_ex(a)
        assert pool.used_bytes() <= before


def test_cholesky_says_why_it_cannot_be_captured(cupy, inputs):
    (a,) = inputs(64, 1)
    with cupy.cuda.Stream(non_blocking=True) as stream:
        stream.begin_capture()
        with pytest.raises(chol.InputError, match="cholesky_ex"):
            chol.cholesky(a)
        stream.end_capture()


@pytest.mark.parametrize(("method", "n"), PATHS)
def test_threads_capturing_or_not_give_the_bits_of_one_thread(cupy, inputs, method, n):
    arrays = inputs(n, 4)
    expected = [bits(chain(a, method)) for a in arrays]

    def work(index):
        with cupy.cuda.Stream(non_blocking=True) as stream:
            for _ in range(5):
                if index % 2:
                    stream.begin_capture(cupy.cuda.runtime.streamCaptureModeThreadLocal)
                results = chain(arrays[index], method)
                if index % 2:
                    stream.end_capture().launch()
                assert bits(results) == expected[index]

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(work, range(4)))


def test_short_lived_threads_leak_no_handles(cupy, inputs):
    from chol.cuda.cusolver import Handle

    def handles():
        return sum(type(thing) is Handle for thing in gc.get_objects())

    (a,) = inputs(300, 1)
    expected, before, seen = bits(chain(a, "looped")), handles(), []
    for _ in range(50):
        thread = Thread(target=lambda: seen.append(bits(chain(a, "looped")) == expected))
        thread.start()
        thread.join()
    assert seen == [True] * 50
    assert handles() == before


def test_work_runs_on_the_arrays_device(cupy):
    if cupy.cuda.runtime.getDeviceCount() < 2:
        pytest.skip("needs two GPUs")
    with cupy.cuda.Device(1):
        a = 4 * cupy.eye(3)
    for method in chol.METHODS["cuda"]:
        factor = chol.cholesky(a, method=method)
        assert (factor.device.id, cupy.cuda.Device().id) == (1, 0)
        assert factor.get().diagonal().tolist() == [2, 2, 2]
