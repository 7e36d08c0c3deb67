"""Compiled kernels on disk, with the real NVRTC and no GPU."""

import subprocess
import sys

import numpy as np
import pytest

from chol._gpu import cache, kernels
from chol._kernels.sources import source
from chol.cuda.nvrtc import Compiler

SOURCE = source("dense.cu", np.dtype("float32"))


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv(cache.VARIABLE, str(tmp_path / "kernels"))
    return tmp_path / "kernels"


@pytest.fixture
def compilations(monkeypatch):
    seen, compile = [], Compiler.compile
    monkeypatch.setattr(Compiler, "compile", lambda *arguments: seen.append(1) or compile(*arguments))
    return seen


def test_a_kernel_is_compiled_once_for_each_architecture(nvrtc, compilations):
    codes = [kernels.compiled(nvrtc.compiler_for(card), SOURCE) for card in [(9, 0), (8, 0)] * 2]
    assert len(compilations) == 2
    assert codes[:2] == codes[2:]
    assert codes[0] != codes[1]
    assert codes[0].startswith(b"\x7fELF")


DAMAGE = {
    "emptied": lambda content: b"",
    "cut short": lambda content: content[:-1],
    "one bit flipped": lambda content: content[:500] + bytes([content[500] ^ 1]) + content[501:],
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_file_is_replaced(nvrtc, folder, damage):
    code = kernels.compiled(nvrtc.compiler_for((9, 0)), SOURCE)
    (file,) = folder.iterdir()
    whole = file.read_bytes()
    file.write_bytes(DAMAGE[damage](whole))
    assert kernels.compiled(nvrtc.compiler_for((9, 0)), SOURCE) == code
    assert file.read_bytes() == whole


def test_one_entry_is_not_taken_for_another(folder):
    cache.write("first", b"code")
    (folder / "first").rename(folder / "second")
    assert cache.read("second") is None


def test_a_home_that_cannot_be_written_only_costs_time(nvrtc, tmp_path, monkeypatch, compilations):
    (tmp_path / "file").touch()  # nothing can be made below it, even by root
    monkeypatch.delenv(cache.VARIABLE)
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    monkeypatch.setenv("HOME", str(tmp_path / "file"))
    first, second = (kernels.compiled(nvrtc.compiler_for((9, 0)), SOURCE) for _ in range(2))
    assert (first, len(compilations)) == (second, 2)


RACE = """
import sys
from chol._gpu import cache

for _ in range(40):
    cache.write("entry", sys.argv[1].encode() * 100_000)
    assert cache.read("entry") in (b"a" * 100_000, b"b" * 100_000, b"c" * 100_000)
"""


def test_processes_that_write_one_entry_always_read_a_whole_one(folder):
    racers = [subprocess.Popen([sys.executable, "-c", RACE, letter]) for letter in "abc"]
    assert [racer.wait() for racer in racers] == [0, 0, 0]
    assert [file.name for file in folder.iterdir()] == ["entry"]
