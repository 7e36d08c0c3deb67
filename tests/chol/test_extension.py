"""What is particular to the C++ extension: its instruction sets, threads, memory and choices."""

import ctypes
import mmap
import sys
import threading
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import threadpoolctl

import chol
from chol import _cpu, _native
from chol._cpu import engines, tuning

extension = pytest.importorskip(
    "chol._native.extension", reason="it is not built; run `python setup.py build_ext --inplace`"
)

SETS = extension.instruction_sets()
ENGINES = [name + form for name in SETS for form in ("", "-rows")]
every_dtype = pytest.mark.parametrize("dtype", ["float32", "float64", "complex64", "complex128"])


def results(engine, a, b, threads=0, upper=False):
    """The factor, `info`, the solution and the inverse."""
    factor, inverse, x = np.empty_like(a, order="C"), np.empty_like(a, order="C"), np.empty_like(b, order="C")
    info = np.empty(a.shape[:-2], np.int32)
    extension.factor(engine, threads, a.dtype.char, upper, a, factor, info)
    extension.solve(engine, threads, a.dtype.char, upper, factor, x, b)
    extension.inverse(engine, threads, a.dtype.char, upper, factor, inverse)
    return [each.tobytes() for each in (factor, info, x, inverse)]


@every_dtype
@pytest.mark.skipif("avx512" not in SETS, reason="this processor has no AVX-512")
def test_avx512_gives_the_bits_of_avx2(wishart, dtype):
    for n in (*range(1, 20), 70):
        a = wishart(n, (37,), dtype)
        assert results("avx512", a, a[..., :5]) == results("avx2", a, a[..., :5])


@every_dtype
@pytest.mark.parametrize("engine", SETS)
def test_a_factor_has_the_same_bits_by_rows_and_the_inverse_is_right(wishart, engine, dtype):
    for n in (*range(1, 35), 47, 49, 65, 97, 133, 203):  # beside the ends of bands, sums and blocks
        a = wishart(n, (2,), dtype)
        a[1, n // 2, n // 2] = -1
        for upper in (False, True):
            *by_rows, inverse = results(f"{engine}-rows", a, a[..., :1], upper=upper)
            assert by_rows == results(engine, a, a[..., :1], upper=upper)[:3]
            inverse, failed = np.frombuffer(inverse, dtype).reshape(a.shape)
            assert np.array_equal(inverse, inverse.conj().T)
            assert (
                np.abs(inverse @ a[0] - np.eye(n)).max() <= 4 * np.linalg.cond(a[0], 1) * np.finfo(dtype).eps
            )
            assert np.isnan(failed).all()


@every_dtype
@pytest.mark.parametrize("engine", ENGINES)
def test_any_number_of_threads_gives_the_same_bits(wishart, engine, dtype):
    a = wishart(9, (1003,), dtype)
    a[::97, 4, 4] = -1
    alone = results(engine, a, a[..., :2])
    for threads in (2, 7, 1000):
        assert results(engine, a, a[..., :2], threads) == alone


@pytest.mark.parametrize("limit", [1, 3])
def test_it_takes_the_threads_that_blas_is_allowed(wishart, monkeypatch, limit):
    if not threadpoolctl.ThreadpoolController().select(user_api="blas").lib_controllers:
        pytest.skip("threadpoolctl does not know this BLAS")
    asked, factor = [], extension.factor
    monkeypatch.setattr(extension, "factor", lambda *given: (asked.append(given[1]), factor(*given)))
    with threadpoolctl.threadpool_limits(limit, "blas"):
        for count in (20_000, 20):
            chol.cholesky(np.broadcast_to(wishart(8), (count, 8, 8)), method="simd")
    assert asked == [limit, 0]


@pytest.mark.parametrize("method", ["simd", "lapack"])
def test_other_threads_run_during_a_call(wishart, method):
    a = np.broadcast_to(wishart(48), (500, 48, 48))
    chol.cholesky_ex(a, method=method)
    engine, out, info = engines.engine_for(method), np.zeros(a.shape), np.zeros(len(a), np.int32)
    seen, interval = threading.Event(), sys.getswitchinterval()

    def work():
        for _ in range(200):
            if not seen.is_set():
                extension.factor(engine, 0, "d", False, a, out, info)

    # With this interval a thread that keeps the GIL is never interrupted, and so finishes first.
    sys.setswitchinterval(1000)
    try:
        worker = threading.Thread(target=work)
        worker.start()
        time.sleep(0.001)
        alive = worker.is_alive()
        seen.set()
        worker.join()
    finally:
        sys.setswitchinterval(interval)
    assert alive


def test_concurrent_calls_give_the_bits_of_lone_ones(wishart):
    def use(a):
        factor = chol.cholesky(a)
        return [each.tobytes() for each in (factor, chol.solve(factor, a[..., :1]), chol.inverse(factor))]

    inputs = [wishart(n, batch) for n in (3, 17, 90) for batch in ((), (40,))] * 4
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(use, inputs)) == list(map(use, inputs))


@every_dtype
@pytest.mark.parametrize("engine", ENGINES)
def test_nothing_is_read_beyond_either_end_of_an_array(wishart, engine, dtype):
    page = mmap.PAGESIZE
    memory = np.frombuffer(mmap.mmap(-1, 6 * page), np.uint8)
    for guard in (memory[:page], memory[-page:]):
        assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(guard.ctypes.data), ctypes.c_size_t(page), 0) == 0
    for n in range(1, 10):
        a = wishart(n, (3,), dtype)
        for window in (memory[page:][: a.nbytes], memory[:-page][-a.nbytes :]):
            placed = window.view(dtype).reshape(a.shape)
            placed[...] = a
            for upper in (False, True):
                assert results(engine, placed, placed, upper=upper) == results(engine, a, a, upper=upper)


def peak_bytes(call):
    call()
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(("batch", "n"), [((), 300), ((1400,), 8)])
def test_no_array_is_made_but_the_result(wishart, batch, n):
    a = wishart(n, batch)
    factor, b = np.linalg.cholesky(a), a[..., :1]
    spare = a.nbytes // 20
    assert peak_bytes(lambda: chol.cholesky(a)) < a.nbytes + spare
    assert peak_bytes(lambda: chol.inverse(factor)) < a.nbytes + spare
    assert peak_bytes(lambda: chol.solve(factor, b)) < b.nbytes + spare
    assert peak_bytes(lambda: chol.cholesky_ex(a, out=a)) < spare


def test_results_are_whole_matrices_one_after_another(wishart):
    a = np.asfortranarray(wishart(5, (300,)))
    factor = chol.cholesky(a, method="simd")
    assert all(each.flags.c_contiguous for each in (factor, chol.solve(factor, a), chol.inverse(factor)))


def test_quotients_that_are_exact_stay_exact():
    roots = np.arange(1.0, 200)[:, None, None]
    factor, info = chol.cholesky_ex(roots**2 * np.ones((2, 2)), method="simd")
    assert (info == 2).all()
    assert np.array_equal(factor[:, :1, :1], roots)


EYE, INFO = np.eye(3), np.zeros((), np.int32)


@pytest.mark.parametrize(
    "arguments",
    [
        ("sse9", 0, "d", False, EYE, EYE.copy(), INFO),
        ("portable-columns", 0, "d", False, EYE, EYE.copy(), INFO),
        ("portable", 0, "f", False, EYE, EYE.copy(), INFO),
        ("portable", 0, "d", False, EYE.astype("f"), EYE.copy(), INFO),
        ("portable", 0, "d", False, EYE[:2, :2], EYE.copy(), INFO),
        ("portable", 0, "d", False, EYE, np.empty((2, 3, 3)), INFO),
        ("portable", 0, "d", False, EYE, np.empty((3, 6))[:, ::2], INFO),
        ("portable", 0, "d", False, EYE, np.empty((0, 3, 3)), INFO),
        ("portable", 0, "d", False, EYE, np.broadcast_to(EYE, (3, 3)), INFO),
        ("portable", 0, "d", False, EYE),
    ],
)
def test_arrays_that_do_not_fit_are_refused(arguments):
    with pytest.raises(ValueError, match=r"engine|dtype|gaps|empty|read-only|arguments"):
        extension.factor(*arguments)


def test_a_lapack_of_another_kind_is_not_bound():
    assert not extension.bind_lapack({"spotrf": None})


@pytest.mark.parametrize("architecture", ["avx2", "avx512", "portable", "not yet measured", None])
def test_every_architecture_has_a_choice_for_every_call(monkeypatch, architecture):
    monkeypatch.setattr(engines, "instruction_set", lambda: architecture)
    for operation, columns in [("factor", 2), ("solve", 1), ("solve", 9), ("inverse", 2)]:
        for dtype in map(np.dtype, "fdFD"):
            assert tuning.fastest(operation, 10**6, 2, columns, dtype) == (
                "simd" if architecture else "vectorized"
            )
            for count in (0, 1, 10**6):
                assert tuning.fastest(operation, count, 1000, columns, dtype) == "lapack"


def test_an_interpreter_without_the_stable_abi_does_not_load_it(monkeypatch):
    monkeypatch.setattr(sys, "abiflags", "t")
    assert "needs CPython with the GIL" in _native._why_missing()


def test_the_plan_and_the_call_agree_at_the_threshold(wishart):
    dtype = np.dtype(float)
    largest = tuning.batch_method("factor", 1, dtype)[1]
    for n, method in [(largest, "simd"), (largest + 1, "lapack")]:
        assert chol.plan(wishart(n)).method == method == _cpu._route("factor", "auto", (n, n), dtype)[0]


@pytest.mark.parametrize(
    ("operation", "count", "n", "dtype", "engine"),
    [
        ("factor", 1000, 15, "float32", "avx512"),
        ("factor", 1000, 16, "float32", "avx2"),
        ("factor", 1, 50, "float32", "avx2-rows"),
        ("inverse", 1000, 300, "float64", "avx512-rows"),
        ("solve", 1000, 16, "float32", "avx512"),
        ("solve", 8, 3, "complex64", "avx2"),
        ("solve", 8, 3, "float64", "avx512"),
    ],
)
def test_avx512_gives_way_where_avx2_is_faster(monkeypatch, operation, count, n, dtype, engine):
    monkeypatch.setattr(engines, "instruction_set", lambda: "avx512")
    assert tuning.engine(operation, "simd", count, n, np.dtype(dtype)) == engine
