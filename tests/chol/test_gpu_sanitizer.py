"""compute-sanitizer finds nothing in our kernels. Run as a script, this file exercises them all."""

import shutil
import subprocess
import sys

import numpy as np
import pytest

import chol


@pytest.mark.gpu
@pytest.mark.parametrize("tool", ["memcheck", "racecheck"])
def test_our_kernels_are_clean(tool):
    if not (sanitizer := shutil.which("compute-sanitizer")):
        pytest.skip("compute-sanitizer is not on PATH")
    kernels = "factor|invert|blocked|substitute|stream_|relay_|gram|copy_l|complete|correct_|void_|point_at"
    command = [sanitizer, f"--tool={tool}", "--error-exitcode=1", f"--kernel-name=regex=^({kernels})"]
    run = subprocess.run([*command, sys.executable, __file__], capture_output=True, text=True, check=False)
    print(run.stdout[-4000:], run.stderr[-4000:])
    assert run.returncode == 0
    assert "exercised" in run.stdout
    assert "SUMMARY: 0 " in run.stdout


def exercise():
    import cupy

    from chol._gpu import blocked, substitution, trsm
    from chol._gpu.layout import column_major
    from chol._kernels.mappings import blocked_mapping, largest

    cupy.cuda.set_allocator(None)  # a pool would hide reads and writes just past an array
    for dtype in map(np.dtype, "fdFD"):
        for n in (1, 3, 7, 17, 33, 65, largest(dtype)):
            host = np.tile(n * np.eye(n, dtype=dtype) + 1, (3 if n <= 65 else 2, 1, 1))
            host[1, n // 2, n // 2] = -1
            a = cupy.asarray(host)
            factor, info = chol.cholesky_ex(a, method="fused")
            assert info.tolist()[:2] == [0, n // 2 + 1]
            chol.inverse(factor)
            if n in (3, 33, 65):
                for columns in (1, 5):
                    b, x = cupy.asarray(np.ones((n, columns), dtype)), column_major((3, n, columns), dtype)
                    for solve in (
                        substitution.resident,
                        substitution.streaming,
                        substitution.relay,
                        trsm.solve,
                    ):
                        solve(factor, b, x, conjugate=True)
                        solve(factor.copy(), b, x, conjugate=False)
                for invert in (substitution.inverse, trsm.inverse):
                    invert(factor, column_major(factor.shape, dtype))
                chol.cholesky_ex(a, upper=True, method="batched")
                chol.cholesky_ex(a, out=a, method="blocked")
        a = cupy.asarray(np.eye(150, dtype=dtype) + 1)
        for mapping in {blocked_mapping(count, 150, dtype) for count in (1, 10**6)}:
            blocked.factor(a, column_major(a.shape, dtype), cupy.empty((), np.int32), mapping)
    cupy.cuda.Device().synchronize()
    print("exercised")


if __name__ == "__main__":
    exercise()
