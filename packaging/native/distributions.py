"""Builds the project's distributions. chol, with its `wheels` extra, must be installed.

distributions.py build [-o DIR] [--cuda MAJOR]...    the sdist, the chol wheel and the binary wheels
distributions.py stage MAJOR DIR                     only the source of one binary distribution
"""

import argparse
import ctypes
import json
import os
import platform
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import zipfile
from collections.abc import Iterator
from enum import IntEnum
from pathlib import Path
from types import ModuleType

import chol
from chol.cuda import cublas, cusolver, driver, pins
from chol.cuda.search import LINK_LIBRARY

NATIVE = Path(__file__).resolve().parent
PROJECT = NATIVE.parents[1]
PLATFORM = f"manylinux_2_28_{platform.machine()}"
EXTENSION = "chol/_native/extension.abi3.so"

CONSTANTS = {
    cusolver.Fill: "CUBLAS_FILL_MODE_{}",
    cusolver.DataType: "CUDA_{}",
    cusolver.MathMode: "CUSOLVER_{}_MATH",
    cusolver.Status: "CUSOLVER_STATUS_{}",
    cublas.Op: "CUBLAS_OP_{}",
    cublas.Side: "CUBLAS_SIDE_{}",
    cublas.Diagonal: "CUBLAS_DIAG_{}",
    cublas.Status: "CUBLAS_STATUS_{}",
    driver.Status: "CUDA_ERROR_{}",
    driver.Constant: "CU_{}",
}
# The CUDA major version that introduced each of these.
SINCE = {"cusolverDnSetMathMode": 13, cusolver.MathMode: 13}
C_TYPES = {
    ctypes.c_void_p: "void *",
    ctypes.c_int: "int",
    ctypes.c_uint: "unsigned",
    ctypes.c_ubyte: "unsigned char",
    ctypes.c_int64: "int64_t",
    ctypes.c_size_t: "size_t",
    ctypes.POINTER(ctypes.c_void_p): "void *",  # to a handle, which the headers give a type of its own
    ctypes.POINTER(ctypes.c_int): "int *",
    ctypes.POINTER(ctypes.c_size_t): "size_t *",
    ctypes.POINTER(ctypes.c_uint64): "uint64_t *",
}


def assumptions(binding: ModuleType, major: int) -> Iterator[str]:
    """A line of link.c's macros for each enum value and prototype in a ctypes binding."""
    for kind in vars(binding).values():
        defined_here = isinstance(kind, type) and kind.__module__ == binding.__name__
        if defined_here and issubclass(kind, IntEnum) and major >= SINCE.get(kind, 0):
            for name, member in kind.__members__.items():
                yield f"CONSTANT({CONSTANTS[kind].format(name)}, {member.value})"
    macro = "PROTOTYPE" if binding is driver else "FUNCTION"
    for name, argument_types in binding.PROTOTYPES.items():
        if major >= SINCE.get(name, 0):
            types = [C_TYPES[each] for each in argument_types]
            yield f"{macro}({name}, ({', '.join(types)}), ({', '.join(f'({each})0' for each in types)}))"


def stage(major: int, folder: Path) -> None:
    """Make `folder` the complete source of chol-cu12 or chol-cu13."""
    entry = pins.for_major(major)
    folder.mkdir(parents=True, exist_ok=True)
    for source in (NATIVE.parent / f"cu{major}" / "pyproject.toml", NATIVE / "setup.py", NATIVE / "link.c"):
        (folder / source.name).write_bytes(source.read_bytes())
    lines = [line for binding in (cusolver, cublas, driver) for line in assumptions(binding, major)]
    (folder / "binding.inc").write_text("\n".join(lines) + "\n", encoding="utf-8")
    staged = {
        "version": chol.__version__,
        "requirements": [f"chol=={chol.__version__}", *entry.solver_requirements()],
        "library": f"chol_cu{major}.{LINK_LIBRARY.removesuffix('.so')}",
        "sonames": [soname for component in entry.closure(["cusolver"]) for soname in component.sonames],
    }
    (folder / "staged.json").write_text(json.dumps(staged, indent=2), encoding="utf-8")


def build(majors: list[int], output: Path) -> None:
    """Build everything, and put it in `output` only once the binary wheels have passed the audit."""
    with tempfile.TemporaryDirectory(prefix="chol-build-") as name:
        finished = Path(name, "finished")
        uv_build = ("uv", "build", "--no-create-gitignore", "--python", sys.executable)
        run(*uv_build, "--out-dir", finished, PROJECT)
        tag_manylinux(next(finished.glob("*.whl")))
        for major in majors:
            source = Path(name, f"cu{major}")
            stage(major, source)
            run(*uv_build, "--wheel", "--out-dir", source / "built", source)
            options = (f"--cuda={major}", f"--plat={PLATFORM}", "--only-plat", "--wheel-dir", finished)
            run("chol_wheels", "repair", *source.glob("built/*.whl"), *options)
            run("chol_wheels", "audit", "--strict", *finished.glob(f"chol_cu{major}-*.whl"))
        shutil.copytree(finished, output, dirs_exist_ok=True)
        print(f"In {output}:", *sorted(path.name for path in finished.iterdir()), sep="\n  ")


def tag_manylinux(wheel: Path) -> None:
    """Replace the chol wheel by one tagged with the oldest glibc that its extension loads on."""
    with zipfile.ZipFile(wheel) as archive:
        if EXTENSION not in archive.namelist():
            sys.exit(
                "chol's C++ extension did not compile. It needs g++ or clang++ and Python's headers; "
                "with CHOL_STRICT_BUILD=1 the compiler's messages are shown."
            )
    run("auditwheel", "repair", "--wheel-dir", wheel.parent, wheel)
    wheel.unlink()


def run(module: str, *arguments: str | Path) -> None:
    """Run a step. A build's log is long, so it is shown only if the build fails."""
    log = subprocess.PIPE if module in ("uv", "auditwheel") else None
    done = subprocess.run(
        [sys.executable, "-m", module, *arguments],
        stdout=log,
        stderr=subprocess.STDOUT,
        text=True,
        # auditwheel looks for patchelf, which is installed beside this interpreter.
        env={**os.environ, "PATH": os.pathsep.join([sysconfig.get_path("scripts"), *os.get_exec_path()])},
        check=False,
    )
    if done.returncode:
        print(done.stdout or "", end="", file=sys.stderr)
        sys.exit(done.returncode)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    commands = parser.add_subparsers(dest="command", required=True)
    building, staging = commands.add_parser("build"), commands.add_parser("stage")
    building.add_argument("-o", "--output", type=Path, default=Path("dist"))
    building.add_argument("--cuda", type=int, choices=list(pins.table()), action="append")
    staging.add_argument("major", type=int, choices=list(pins.table()))
    staging.add_argument("folder", type=Path)
    args = parser.parse_args()
    if args.command == "stage":
        stage(args.major, args.folder)
    elif sys.platform == "linux":
        build(args.cuda or list(pins.table()), args.output)
    else:
        parser.error("the binary distributions are built on Linux; `uv build` makes the other two anywhere")


if __name__ == "__main__":
    main()
