"""compute-sanitizer finds nothing in our kernels. Run as a script, this file exercises them all."""

import itertools
import os
import shutil
import subprocess
import sys
from unittest.mock import patch

import numpy as np
import pytest

import chol


@pytest.mark.gpu
@pytest.mark.parametrize("tool", ["memcheck", "racecheck"])
@pytest.mark.parametrize(
    ("part", "dtype"),
    [
        *itertools.product(["cholesky", "primitives"], ["float32", "float64", "complex64", "complex128"]),
        *itertools.product(["tensor_cores"], ["float32", "float64"]),
    ],
)
def test_our_kernels_are_clean(part, tool, dtype):
    if not (sanitizer := shutil.which("compute-sanitizer")):
        pytest.skip("compute-sanitizer is not on PATH")
    kernels = (
        "factor|invert|blocked|substitute|stream_|relay_|gram|copy_|complete|correct_|void_|point_|unit_"
        "|triangular_|backward|density|logdet|finish_|jitter|retry|conclude|split|prepare_|multiply_"
    )
    command = [sanitizer, f"--tool={tool}", "--error-exitcode=1", f"--kernel-name=regex=^({kernels})"]
    run = subprocess.run(
        [*command, sys.executable, __file__, dtype, part], capture_output=True, text=True, check=False
    )
    print(run.stdout[-4000:], run.stderr[-4000:])
    assert run.returncode == 0
    assert "exercised" in run.stdout
    assert "SUMMARY: 0 " in run.stdout


def exercise():
    import cupy

    from chol._gpu.backend import replay_of
    from chol._gpu.device import gpu_at
    from chol._gpu.methods import crossovers, substitution, trsm
    from chol._kernels.mappings import largest

    def forcing(choice, way):
        replay_of.cache_clear()
        return patch.object(crossovers, choice, lambda *_, **__: way)

    cupy.cuda.set_allocator(None)  # a pool would hide reads and writes just past an array
    dtype, gpu = np.dtype(sys.argv[1]), gpu_at(0)
    for n, policy in itertools.product((1, 3, 7, 17, 33, 65, largest(dtype)), ("never", "always")):
        os.environ["CHOL_SPECIALIZE"] = policy
        replay_of.cache_clear()
        host = np.tile(n * np.eye(n, dtype=dtype) + 1, (3 if n <= 65 else 2, 1, 1))
        host[1, n // 2, n // 2] = -1
        a = cupy.asarray(host)
        factor, info = chol.cholesky_ex(a, method="fused")
        assert info.tolist()[:2] == [0, n // 2 + 1]
        chol.inverse(factor)
        if n not in (3, 33, 65):
            continue
        others = (substitution.streaming, substitution.relay, trsm.solve) if policy == "never" else ()
        for columns, way in itertools.product((1, 5), (substitution.resident, *others)):
            with forcing("solver", way):
                for upper in (False, True):
                    chol.solve(factor, cupy.asarray(np.ones((n, columns), dtype)), upper=upper)
        if others:
            for way in (substitution.inverse, trsm.inverse):
                with forcing("inverter", way):
                    chol.inverse(factor)
            chol.cholesky_ex(a, upper=True, method="batched")
            chol.cholesky_ex(a, out=a[::-1], method="blocked")
            chol.cholesky_ex(a, out=a, method="blocked")
    a = cupy.asarray(np.eye(150, dtype=dtype) + 1)
    for row in gpu.settings.blocked[dtype.name]:
        replay_of.cache_clear()
        with patch.dict(gpu.settings.blocked, {dtype.name: [row]}):
            chol.cholesky_ex(a, method="blocked")
    cupy.cuda.Device().synchronize()
    print("exercised")


def exercise_tensor_cores():
    import cupy

    from chol._bridges.cupy import bridge_on
    from chol._gpu import operations
    from chol._gpu.backend import replay_of
    from chol._gpu.methods import inversion, triangular
    from chol._primitives import FACTOR_BACKWARD

    cupy.cuda.set_allocator(None)
    os.environ["CHOL_SPECIALIZE"] = "always"
    dtype, bridge = np.dtype(sys.argv[1]), bridge_on(0)
    for n in (45, 129, 300):
        host = np.tile(n * np.eye(n, dtype=dtype) + 1, (2, 1, 1))
        host[1, n // 2, n // 2] = -1
        a = cupy.asarray(host)
        for method in ("split", "fused" if n < 200 else "blocked"):
            _, info = chol.cholesky_ex(a, method=method, out=cupy.empty_like(a))
            assert info.tolist() == [0, n // 2 + 1]
    rows = bridge.gpu.settings.split if dtype.char == "f" else bridge.gpu.settings.blocked_cores
    for row in rows[1:]:
        replay_of.cache_clear()
        with patch.dict(rows[0], row | {"up_to": np.inf}):
            chol.cholesky_ex(a[:1], method="split")
    a, flows = a[:1, :150, :150], bridge.gpu.settings.flow
    with patch.dict(flows, {dtype.name: flows[dtype.name][-1:]}):
        with patch.object(triangular, "choose", lambda *_: triangular.flow):
            chol.solve_triangular(a, a)
        taken = bridge.take(a, "")
        bridge.run(FACTOR_BACKWARD, [taken, taken], (False,))
        bridge.execute(replay_of(operations.inverse, bridge.gpu, taken.form, False, inversion.flow), taken)
    cupy.cuda.Device().synchronize()
    print("exercised")


def exercise_primitives():
    import cupy

    from chol._bridges.cupy import bridge_on
    from chol._gpu import primitives
    from chol._gpu.methods import triangular
    from chol._primitives import FACTOR_BACKWARD, GAUSSIAN_BACKWARD

    def run(primitive, *arrays, options=()):
        bridge_on(0).run(primitive, [bridge_on(0).take(array, "") for array in arrays], options)

    cupy.cuda.set_allocator(None)
    dtype = np.dtype(sys.argv[1])
    for n, method in ((6, "fused"), (50, "fused"), (140, "blocked")):
        host = np.tile(n * np.eye(n, dtype=dtype) + 1, (3, 1, 1))
        host[1, n // 2, n // 2] = -1
        a = cupy.asarray(host)
        with patch.object(primitives, "_fastest", lambda *_, method=method: method):
            factor = chol.cholesky_with_jitter(a, [0.5, 2]).factor
            density = chol.gaussian_log_density(a, a[:, 0])
        chol.logdet(factor)
        run(GAUSSIAN_BACKWARD, factor, a[:, 0], density)
        for upper in (False, True):
            run(FACTOR_BACKWARD, factor, a, options=(upper,))
            for columns, way in (
                (5, triangular.resident if n < 32 else triangular.relay),
                (n, triangular.flow),
            ):
                with patch.object(triangular, "choose", lambda *_, way=way: way):
                    chol.solve_triangular(a, a[..., :columns], upper=upper)
    cupy.cuda.Device().synchronize()
    print("exercised")


if __name__ == "__main__":
    {"cholesky": exercise, "primitives": exercise_primitives, "tensor_cores": exercise_tensor_cores}[
        sys.argv[2]
    ]()
