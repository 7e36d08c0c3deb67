"""Builds the C++ extension. Everything else about the distribution is in pyproject.toml.

Where the extension does not compile, chol is installed without it. With CHOL_STRICT_BUILD=1 that is an error,
and so is any warning. In a source tree, `python setup.py build_ext --inplace` needs no network.
"""

import os
import shlex
import sys
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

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


class ParallelBuild(build_ext):
    """Compiles the files of one extension side by side. setuptools does that only for whole extensions."""

    def build_extension(self, ext: Extension) -> None:
        compile_in_turn = self.compiler.compile

        def compile_at_once(sources: list[str], **options: object) -> list[str]:
            # Three files take nearly all the time. On two cores, a queue would leave the third to run alone.
            with ThreadPoolExecutor(self.parallel or len(sources)) as pool:
                return list(pool.map(lambda source: compile_in_turn([source], **options)[0], sources))

        self.compiler.compile = compile_at_once
        super().build_extension(ext)


if HAS_STABLE_ABI:
    setup(
        ext_modules=[extension],
        cmdclass={"build_ext": ParallelBuild},
        options={"bdist_wheel": {"py_limited_api": "cp311"}},
    )
else:
    setup()
