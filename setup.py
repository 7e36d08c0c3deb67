"""Builds the C++ extension. Everything else about the distribution is in pyproject.toml.

Where the extension does not compile, chol is installed without it. With CHOL_STRICT_BUILD=1 that is an error,
and so is any warning. In a source tree, `python setup.py build_ext --inplace` needs no network.
"""

import os
import shlex
import sys
import sysconfig
from pathlib import Path

from setuptools import Extension, setup

NATIVE = Path("chol/_native")
STRICT = os.environ.get("CHOL_STRICT_BUILD") == "1"
HAS_STABLE_ABI = sys.implementation.name == "cpython" and not sysconfig.get_config_var("Py_GIL_DISABLED")

FLAGS = [
    *("-O2", "-g0", "-fno-wrapv"),  # in place of Python's own, which are slower to compile
    *shlex.split(os.environ.get("CXXFLAGS", "")),
    # Last, so that a -ffast-math in the environment cannot remove the tests for NaN.
    *("-std=c++17", "-fno-fast-math", "-fno-math-errno", "-ffp-contract=fast", "-fvisibility=hidden"),
    *(("-Wall", "-Wextra", "-Werror") if STRICT else ()),
]

extension = Extension(
    "chol._native.extension",
    sources=sorted(path.as_posix() for path in NATIVE.glob("*.cpp")),
    depends=sorted(path.as_posix() for path in NATIVE.glob("*.h")),
    language="c++",
    define_macros=[("Py_LIMITED_API", "0x030B0000")],
    py_limited_api=True,
    extra_compile_args=FLAGS,
    optional=not STRICT,
)

if HAS_STABLE_ABI:
    setup(ext_modules=[extension], options={"bdist_wheel": {"py_limited_api": "cp311"}})
else:
    setup()
