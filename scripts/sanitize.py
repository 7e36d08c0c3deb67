"""Builds the C++ extension with the address and undefined-behaviour sanitizers, and tests that build.

It needs Linux, g++, setuptools and the tests' own packages, but no network. Arguments go to pytest.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

PROJECT = Path(__file__).resolve().parents[1]
SANITIZERS = "-fsanitize=address,undefined -fno-sanitize-recover=all"
TESTS = [PROJECT / f"tests/chol/test_{name}.py" for name in ("cpu", "extension", "properties", "xla")]
PROBE = "from chol._native import extension; print(extension.__file__)"


def main() -> int:
    with tempfile.TemporaryDirectory(prefix="chol-sanitize-") as folder:
        library = Path(folder, "lib")
        flags = {"CXXFLAGS": f"{SANITIZERS} -Og -g1", "LDFLAGS": SANITIZERS, "CC": "gcc", "CXX": "g++"}
        # Nothing is written in the checkout, where the other tests may be running.
        build = ["setup.py", "--quiet", "egg_info", "--egg-base", folder]
        build += ["build", "--build-base", folder, "--build-lib", library]
        strict = {**os.environ, **flags, "CHOL_STRICT_BUILD": "1"}
        built = subprocess.run(
            [sys.executable, *build], cwd=PROJECT, env=strict, capture_output=True, text=True
        )
        if built.returncode:
            sys.exit(built.stdout + built.stderr)
        # Python itself is not instrumented, so the runtime is preloaded, and Python's own leaks are ignored.
        runtimes = [
            subprocess.check_output(["g++", f"-print-file-name={name}"], text=True).strip()
            for name in ("libasan.so", "libstdc++.so")
        ]
        environment = os.environ | {
            "LD_PRELOAD": " ".join(runtimes),
            "ASAN_OPTIONS": "detect_leaks=0",
            "PYTHONMALLOC": "malloc",
            "PYTHONPATH": str(library),
            "OPENBLAS_NUM_THREADS": "1",
        }
        loaded = subprocess.check_output(
            [sys.executable, "-c", PROBE], cwd=folder, env=environment, text=True
        )
        if not Path(loaded.strip()).is_relative_to(library):
            sys.exit(f"the tests would load {loaded.strip()}, which is not the sanitized build.")
        # A sanitizer's report would be lost if pytest captured the file descriptors.
        pytest = ["-m", "pytest", "--capture=sys", "--quiet", "-m", "not gpu", *TESTS, *sys.argv[1:]]
        return subprocess.call([sys.executable, *pytest], cwd=folder, env=environment)


if __name__ == "__main__":
    sys.exit(main())
