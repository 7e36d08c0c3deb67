"""Finding NVRTC, and compiling with it. It takes no GPU and no driver."""

from __future__ import annotations

import contextlib
import ctypes
import os
from collections.abc import Iterable, Iterator
from ctypes import byref, c_char_p, c_int, c_size_t, c_void_p
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from chol.cuda import process, provenance
from chol.cuda.search import Search
from chol.errors import DeviceError, UnavailableError

VARIABLE = "CHOL_NVRTC"


class Output(NamedTuple):
    code: bytes
    ptx: str
    log: str


class Nvrtc:
    """A loaded NVRTC.

    Attributes:
        version: Such as (13, 0).
        architectures: Those that it compiles for, such as 90.
    """

    def __init__(self, file: Path | str) -> None:
        self.library = ctypes.CDLL(str(file))
        self.path = process.loaded_as(str(file)) or Path(file)
        major, minor, count = c_int(), c_int(), c_int()
        self.library.nvrtcVersion(byref(major), byref(minor))
        self.version = major.value, minor.value
        self.library.nvrtcGetNumSupportedArchs(byref(count))
        architectures = (c_int * count.value)()
        self.library.nvrtcGetSupportedArchs(architectures)
        self.architectures: tuple[int, ...] = tuple(architectures)

    def compiler_for(self, capability: tuple[int, int]) -> Compiler | None:
        """Code for a compute capability runs on later ones of the same major version."""
        major, minor = capability
        fitting = [each for each in self.architectures if 10 * major <= each <= 10 * major + minor]
        if not fitting:
            return None
        # NVRTC opens its built-ins by name, and in a wheel they are on no search path.
        for builtins in self.path.parent.glob("*nvrtc-builtins*{}?{}".format(*self.version)):
            with contextlib.suppress(OSError):  # compiling says so, if they are not found another way
                ctypes.CDLL(str(builtins))
        release = provenance.file_version(self.path) or "{}.{}".format(*self.version)
        options = ("-std=c++17", f"-arch=sm_{max(fitting)}")
        return Compiler(self, options, " ".join(["NVRTC", release, *options]))


@dataclass(frozen=True, slots=True)
class Compiler:
    """NVRTC with the options for one architecture. With the source, `identity` decides the code."""

    nvrtc: Nvrtc
    options: tuple[str, ...]
    identity: str

    def with_own_instructions(self) -> Compiler:
        """For sm_90a in place of sm_90: code that may use what later architectures lack."""
        return Compiler(self.nvrtc, (*self.options[:-1], self.options[-1] + "a"), self.identity + "a")

    def compile(self, text: str, name: str, *more: str) -> Output:
        library, program = self.nvrtc.library, c_void_p()
        options = [option.encode() for option in (*self.options, *more)]
        status = library.nvrtcCreateProgram(byref(program), text.encode(), name.encode(), 0, None, None)
        try:
            passed = (c_char_p * len(options))(*options)
            status = status or library.nvrtcCompileProgram(program, len(options), passed)
            log = self._output(program, "ProgramLog").rstrip(b"\0").decode(errors="replace")
            if status:
                raise DeviceError(
                    f"{self.identity} ({self.nvrtc.path}) could not compile {name}: "
                    f"{log.strip() or f'status {status}'}. Reinstall NVRTC, or name another in {VARIABLE}."
                )
            return Output(self._output(program, "CUBIN"), self._output(program, "PTX").decode(), log)
        finally:
            library.nvrtcDestroyProgram(byref(program))

    def _output(self, program: c_void_p, kind: str) -> bytes:
        size = c_size_t()
        self.nvrtc.library[f"nvrtcGet{kind}Size"](program, byref(size))
        content = ctypes.create_string_buffer(size.value)
        self.nvrtc.library[f"nvrtcGet{kind}"](program, content)
        return content.raw


def installed(majors: Iterable[int]) -> Iterator[Nvrtc]:
    """The one that the user names, or else each that can be found for these CUDA major versions.

    First comes one that a framework has loaded, then those of NVIDIA's wheels, then the system's.
    """
    if named := os.environ.get(VARIABLE):
        try:
            yield Nvrtc(Path(named).expanduser().absolute())
        except (OSError, AttributeError) as error:
            raise UnavailableError(
                f"{VARIABLE} is {named}, which will not load as NVRTC ({error}). "
                "Point it at the library's file, or unset it."
            ) from None
        return
    search = Search(cupy_major=None)
    wanted = [search.wanted(major, "nvrtc")[0] for major in majors]
    files: list[Path | str | None] = [process.loaded_as(each.file_name) for each in wanted]
    for file in filter(None, [*files, *map(search.in_wheels, wanted), *(each.file_name for each in wanted)]):
        with contextlib.suppress(OSError):
            yield Nvrtc(file)
    with contextlib.suppress(ImportError, RuntimeError, OSError):  # it covers conda and CUDA_HOME
        from cuda.pathfinder import load_nvidia_dynamic_lib

        yield Nvrtc(load_nvidia_dynamic_lib("nvrtc").abs_path)
