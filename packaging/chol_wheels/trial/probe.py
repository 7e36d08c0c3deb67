"""Imports a family's packages and loads its binaries. Run as a script in the environment under trial.

It has only the standard library, of any Python from 3.8. Every step runs in a fork of its own, so that
none is helped by what another loaded, and a crash costs one step. Usage: probe.py PLAN RESULTS, both JSON.
"""

from __future__ import annotations

import contextlib
import ctypes
import importlib
import json
import os
import signal
import subprocess
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

_SEARCH_PATH, _SEARCH_PATH_SIZE = 4, 5  # RTLD_DI_SERINFO and RTLD_DI_SERINFOSIZE
_FINISHED = 73  # a status that the wheels' code is unlikely to exit with


def record(step: str, subject: str, error: BaseException | str | None = None, **more: Any) -> None:
    maps = [line.split(None, 5) for line in Path("/proc/self/maps").read_text(errors="replace").splitlines()]
    row = {
        "step": step,
        "subject": subject,
        "error": error if error is None or isinstance(error, str) else describe(error),
        "mapped": sorted({each[5] for each in maps if len(each) > 5 and ".so" in each[5]}),
        "executable_stack": any(each[-1] == "[stack]" and "x" in each[1] for each in maps),
    }
    with Path(sys.argv[2]).open("a", encoding="utf-8") as results:
        results.write(json.dumps({**row, **more}) + "\n")


def describe(error: BaseException) -> str:
    """The first cause, since packages wrap the loader's words in advice of their own."""
    chain = [error]
    while (cause := chain[-1].__cause__ or chain[-1].__context__) and cause not in chain:
        chain.append(cause)
    first = next((each for each in reversed(chain) if ".so" in str(each)), error)
    return f"{type(first).__name__}: {first}"


def forked(step: str, subject: str, action: Callable[..., None], *arguments: object) -> None:
    child = os.fork()
    if not child:
        try:
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.alarm(PLAN["seconds"])
            action(*arguments)
        except BaseException as error:
            record(step, subject, error)
        finally:
            os._exit(_FINISHED)
    left = signal.alarm(0)
    status = os.waitpid(child, 0)[1]
    signal.alarm(left)
    if os.WIFSIGNALED(status) and os.WTERMSIG(status) == signal.SIGALRM:
        record(step, subject, f"it had not finished after {PLAN['seconds']} seconds", timed_out=True)
    elif os.WIFSIGNALED(status):
        record(step, subject, f"the process was killed by {signal.Signals(os.WTERMSIG(status)).name}")
    elif os.WEXITSTATUS(status) != _FINISHED:
        record(step, subject, f"the process exited with status {os.WEXITSTATUS(status)}")


def set_up() -> None:
    try:
        exec(PLAN["setup"], {})
    except Exception as error:
        record("setup", PLAN["setup"], error)


def start(package: str) -> None:
    module = importlib.import_module(package)
    if package.startswith("jax_plugins."):  # as JAX does, which also goes on if there is no GPU
        with contextlib.suppress(Exception):
            module.initialize()


def try_package(package: str) -> None:
    start(package)
    set_up()
    record("import", package)
    for binary in PLAN["binaries"]:
        if binary["package"] == package:
            forked("load", binary["path"], try_module, binary)


def try_module(binary: dict[str, Any]) -> None:
    """Import it as `from package import module` does; failing that, through the modules that import it."""
    parent, _, name = binary["module"].rpartition(".")
    try:
        __import__(parent or name, fromlist=[name] if parent else [])
        importlib.import_module(binary["module"])
    except Exception as error:
        for importer in binary["importers"]:
            with contextlib.suppress(Exception):
                importlib.import_module(importer)
        if not is_loaded(binary["file"]):
            if ".so" in describe(error):
                raise
            ctypes.CDLL(binary["file"])  # what stopped the import came before the loader's turn
    finish(binary)


def try_library(binary: dict[str, Any]) -> None:
    ctypes.CDLL(binary["file"])
    finish(binary)


def finish(binary: dict[str, Any]) -> None:
    record("load", binary["path"])
    try_openings(binary)


def try_the_rest() -> None:
    """Libraries, plug-ins and programs, with every package imported; then those that need each other."""
    for package in PLAN["packages"]:
        if package in imported():
            start(package)
    set_up()
    rest = [each for each in PLAN["binaries"] if each["package"] is None and not each["program"]]
    for binary in rest:
        forked("load", binary["path"], try_library, binary)
    for script in PLAN["scripts"]:
        try_openings(script)
    failed = {row["subject"] for row in rows() if row["step"] == "load" and row["error"]}
    if failed & {each["path"] for each in rest}:
        for _ in range(2):
            for binary in (each for each in PLAN["binaries"] if not each["program"]):
                with contextlib.suppress(OSError):
                    ctypes.CDLL(binary["file"])
        for binary in (each for each in rest if each["path"] in failed and is_loaded(each["file"])):
            record("load together", binary["path"])
            try_openings(binary)


def try_program(binary: dict[str, Any]) -> None:
    """Have the loader list what a program needs, which does not start it."""
    done = subprocess.run(
        [*PLAN["loader"], "--list", binary["file"]], capture_output=True, text=True, check=False
    )
    record(
        "load", binary["path"], done.stderr.strip() or "the loader refused it" if done.returncode else None
    )


def try_openings(binary: dict[str, Any]) -> None:
    for name, short in binary["opens"].items():
        more = {"library": name}
        try:
            record("open", binary["path"], found=open_library(binary, name, short), **more)
        except Exception as error:
            record("open", binary["path"], error, **more)


def open_library(binary: dict[str, Any], name: str, short: str) -> str | None:
    """Open a library as `binary` would, and return the path; None if it is not found."""
    if loaded := is_loaded(name):
        return loaded
    installed = [str(each) for each in Path(PLAN["site"]).rglob(name)]
    # A path that Python code works out is taken to lead to what is installed.
    folders = (
        [str(Path(each).parent) for each in installed]
        if name in binary["told"]
        else search_path(binary["file"])
    )
    for path in (Path(folder, name) for folder in folders):
        if path.is_file():
            ctypes.CDLL(str(path))
            return str(path)
    if installed and PLAN["pathfinder"]:
        return str(importlib.import_module("cuda.pathfinder").load_nvidia_dynamic_lib(short).abs_path)
    return None


def is_loaded(name: str) -> str | None:
    try:
        handle = ctypes.CDLL(name, mode=os.RTLD_NOLOAD)._handle
    except OSError:
        return None
    # glibc's handle is a `struct link_map`, which opens with the load address and then the path.
    return os.fsdecode(ctypes.cast(handle, ctypes.POINTER(ctypes.c_char_p))[1])


def search_path(file: str) -> Iterator[str]:
    """The folders that the loader searches on behalf of a loaded binary, in its own account."""
    try:
        dlinfo = ctypes.CDLL(None).dlinfo
    except AttributeError:  # before glibc 2.34
        dlinfo = ctypes.CDLL("libdl.so.2").dlinfo
    handle = ctypes.c_void_p(ctypes.CDLL(file)._handle)
    # A `Dl_serinfo` is its size and a count, then for each folder a name and flags: all a word wide.
    header = (ctypes.c_size_t * 4)()
    dlinfo(handle, _SEARCH_PATH_SIZE, header)
    table = (ctypes.c_size_t * (header[0] // 8 + 1))(header[0], header[1])
    dlinfo(handle, _SEARCH_PATH, table)
    for position in range(header[1]):
        yield os.fsdecode(ctypes.string_at(table[2 + 2 * position]))


def rows() -> list[dict[str, Any]]:
    return [json.loads(line) for line in Path(sys.argv[2]).read_text(encoding="utf-8").splitlines()]


def imported() -> set[str]:
    return {row["subject"] for row in rows() if row["step"] == "import" and not row["error"]}


if __name__ == "__main__":
    PLAN: dict[str, Any] = json.loads(Path(sys.argv[1]).read_text(encoding="utf-8"))
    record("start", "python")
    for each in PLAN["packages"]:
        forked("import", each, try_package, each)
    forked("import", "the packages together", try_the_rest)
    for each in PLAN["binaries"]:
        if each["program"]:
            try_program(each)
