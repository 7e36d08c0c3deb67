"""A new order is served at once by a kernel that takes many, and a hot one gets its own."""

import subprocess
import sys

import numpy as np
import pytest

import chol
from chol._gpu.methods import fused, substitution
from chol._kernels.mappings import largest

pytestmark = pytest.mark.gpu


@pytest.mark.parametrize("dtype", ["float32", "float64", "complex64", "complex128"])
@pytest.mark.parametrize(("count", "n"), [(70, 1), (70, 7), (3, 17), (4000, 17), (3, 33), (120, 96), (2, 0)])
def test_a_stand_in_gives_the_bits_of_the_exact_kernel(cupy, wishart, replan, dtype, count, n):
    n = n or min(largest(np.dtype(dtype)), 161)
    host = wishart(n, (count,), dtype)
    host[1, n // 2, n // 2] = -1
    a, results = cupy.asarray(host), []
    for policy in ("never", "always"):
        replan(substitution.resident, fused.inverse, specialize=policy)
        factor, info = chol.cholesky_ex(a, method="fused")
        arrays = factor, info, chol.inverse(factor)[::2], chol.solve(factor, a[..., :3])[::2]
        results.append([array.get().tobytes() for array in arrays])
        assert np.flatnonzero(info.get()).tolist() == [1]
    assert results[0] == results[1]


PRELUDE = """
import threading, time
import cupy, numpy as np, chol
from chol.cuda.nvrtc import Compiler

compiled, compile = [], Compiler.compile
def counting(self, text, name):
    compiled.append((threading.current_thread() is threading.main_thread(), "EXACT = 1" in text))
    return compile(self, text, name)
Compiler.compile = counting

def matrix(n):
    return cupy.asarray(np.eye(n, dtype=np.float32) + 1)
"""


@pytest.fixture
def child(tmp_path, monkeypatch):
    """Runs a script with a kernel cache that starts empty. `compiled` holds (in the caller's time, exact)."""
    monkeypatch.setenv("CHOL_KERNEL_CACHE", str(tmp_path))
    monkeypatch.delenv("CHOL_SPECIALIZE", raising=False)
    return lambda script: subprocess.check_output([sys.executable, "-c", PRELUDE + script], text=True).strip()


def test_a_growing_order_compiles_once_and_the_next_process_not_at_all(child):
    script = "for n in range(9, 33): chol.cholesky(matrix(n))\nprint(compiled)"
    assert child(script) == "[(True, False)]"
    assert child(script) == "[]"


HOT = """
a = matrix(11)
first = chol.cholesky(a).get()
for _ in range(2):
    assert all((chol.cholesky(a).get() == first).all() for _ in range(300))
    for thread in threading.enumerate()[1:]:
        thread.join()
print(compiled)
"""


def test_a_hot_shape_is_specialised_off_the_callers_thread(child):
    assert child(HOT) == "[(True, False), (False, True)]"
    assert child(HOT) == "[]"


def test_a_process_exits_cleanly_while_kernels_are_compiling(child):
    script = "for a in map(matrix, range(100, 110)): [chol.cholesky_ex(a) for _ in range(300)]\nprint('done')"
    assert child(script) == "done"


CAPTURE = """
a = matrix(11)
with cupy.cuda.Stream(non_blocking=True) as stream:
    cupy.cuda.Device().synchronize()
    expected = chol.cholesky(a).get()
    stream.begin_capture(cupy.cuda.runtime.streamCaptureModeGlobal)
    factor, _ = chol.cholesky_ex(a)
    stream.end_capture().launch()
    print(compiled, (factor.get() == expected).all())
"""


def test_a_graph_gets_the_exact_kernel(child):
    assert child(CAPTURE) == "[(True, False), (True, True)] True"


def test_an_unknown_policy_is_refused(cupy, replan):
    replan(specialize="yes")
    with pytest.raises(chol.InputError, match="hot, always or never"):
        chol.cholesky(cupy.eye(2))
