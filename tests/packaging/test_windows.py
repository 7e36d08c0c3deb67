"""`audit` on Windows wheels, whose PE files are written here, and both readers on damaged binaries."""

import os
import random
import re
import struct

import pytest

from chol.errors import InputError
from chol_wheels import elf, pe

PIN = "nvidia-cublas==13.*; sys_platform == 'win32'"
BLAS = "cublas64_13.dll"
IMPORT = "from . import core\n"
ADD = "import os\nos.add_dll_directory(os.path.join(os.path.dirname(__file__), '..', {!r}))\n"
PRELOAD = "import ctypes, os\nctypes.WinDLL(os.path.join(os.path.dirname(__file__), '..', {!r}))\n"
FOLDER = "nvidia/cu13/bin/x86_64"


def image(imports=(), delayed=(), strings=(), machine=0x8664):
    """A PE32+ DLL with one section, which imports one function from each DLL named."""
    body = bytearray(16)

    def put(data):
        body.extend(data + bytes(8 - len(data) % 8))
        return 0x1000 + len(body) - len(data) - (8 - len(data) % 8)

    thunks = put(struct.pack("<QQ", put(b"\0\0function"), 0))
    rows = [struct.pack("<5I", thunks, 0, 0, put(name.encode()), thunks) for name in imports]
    late = [struct.pack("<8I", 1, put(name.encode()), 0x1000, thunks, thunks, 0, 0, 0) for name in delayed]
    directories = bytearray(128)
    for entry, table in ((1, rows), (13, late)):
        if table:
            data = b"".join(table) + bytes(len(table[0]))
            struct.pack_into("<II", directories, 8 * entry, put(data), len(data))
    for text in strings:
        put(text.encode())
    body.extend(bytes(-len(body) % 512))
    optional = struct.pack(
        "<HBB5IQ2I6H4I2H4Q2I", 0x20B, 14, 0, 0, len(body), 0, 0, 0x1000, 0x180000000, 0x1000, 512,
        6, 0, 0, 0, 6, 0, 0, 0x2000, 512, 0, 2, 0, 0, 0, 0, 0, 0, 16,
    )  # fmt: skip
    header = b"MZ" + bytes(58) + struct.pack("<I4sHH3IHH", 64, b"PE\0\0", machine, 1, 0, 0, 0, 240, 0x2022)
    section = struct.pack("<8s6I2HI", b".rdata", len(body), 0x1000, len(body), 512, 0, 0, 0, 0, 0x40000040)
    return (header + optional + directories + section).ljust(512, b"\0") + body


@pytest.fixture
def audit(chol_wheels, workshop):
    def call(*options, init=IMPORT, core=None, requires=(PIN,), more=None):
        core = image(["KERNEL32.dll", "python311.dll", "nvcuda.dll", BLAS]) if core is None else core
        files = {"demo/__init__.py": init.encode(), "demo/core.pyd": core, **(more or {})}
        return chol_wheels(
            "audit", workshop.wheel(files, requires=requires, tag="cp311-cp311-win_amd64"), *options
        )

    return call


LATE = image(delayed=[BLAS])
OWN = image(["OWN.dll"])


@pytest.mark.parametrize(
    ("how", "verdict"),
    [
        ({"init": ADD.format(FOLDER) + IMPORT}, "passed"),
        ({"init": PRELOAD.format(f"{FOLDER}/{BLAS}") + IMPORT}, "passed"),
        ({}, "failed"),
        ({"init": IMPORT + ADD.format(FOLDER)}, "failed"),
        ({"init": ADD.format("nvidia/cublas/bin") + IMPORT}, "cannot tell"),
        ({"init": ADD.format(FOLDER) + IMPORT, "requires": ["nvidia-cublas; os_name == 'posix'"]}, "failed"),
        (
            {"init": f"import os\nos.add_dll_directory(os.environ['CUDA_PATH'])\n{IMPORT}", "requires": []},
            "cannot tell",
        ),
        ({"core": OWN, "more": {"demo/own.dll": image()}}, "passed"),
        ({"core": OWN, "more": {"demo.libs/own.dll": image()}}, "failed"),
        (
            {"core": OWN, "more": {"demo.libs/own.dll": image()}, "init": ADD.format("demo.libs") + IMPORT},
            "passed",
        ),
        ({"core": OWN, "more": {"demo/own.dll": image(machine=0x14C)}}, "failed"),
        ({"core": OWN}, "failed"),
        ({"core": LATE, "init": PRELOAD.format(f"{FOLDER}/{BLAS}") + IMPORT}, "passed"),
        ({"core": LATE, "init": ADD.format(FOLDER) + IMPORT}, "cannot tell"),
        ({"core": LATE, "requires": []}, "cannot tell"),
        ({"core": image(strings=[BLAS]), "requires": []}, "cannot tell"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_imports_are_held_to_requirements_and_dll_folders(audit, how, verdict):
    report = audit("--json", **how).json
    assert (report["platform"], report["verdict"]) == ("windows", verdict), report["findings"]


def test_advice_on_windows_works_and_says_that_nothing_has_run(audit):
    text = audit(requires=[]).out
    assert "Nothing has run on Windows" in text
    assert "repair" not in text
    requirement, folder = re.search(r"Require (\S+)\. .*add_dll_directory with (\S+)", text).groups()
    assert audit("--strict", requires=[requirement], init=ADD.format(folder) + IMPORT).code == 0


@pytest.mark.parametrize(("option", "code"), [("--load", 3), ("--range", 2), ("--beside=torch", 2)])
def test_what_needs_linux_is_refused(audit, option, code):
    answer = audit(option)
    assert (answer.code, answer.out) == (code, "")
    assert "Linux" in answer.err


def patched(offset, layout, value):
    content = bytearray(OWN)
    struct.pack_into(layout, content, offset, value)
    return bytes(content)


@pytest.mark.parametrize(
    ("core", "said"),
    [
        (b"", "does not start as one"),
        (OWN[:100], ""),
        (OWN[:600], "cut short"),
        (patched(70, "<H", 0xFFFF), "claims 65535 sections"),
        (patched(344, "<I", 2**32 - 1), "cut short"),
        (patched(208, "<I", 0x7FFFFFF0), ""),
    ],
    ids=["empty", "header", "truncated", "sections", "oversized section", "imports nowhere"],
)
def test_a_damaged_pe_file_is_refused(audit, core, said):
    answer = audit(core=core)
    assert (answer.code, answer.out) == (2, "")
    assert re.search(f"core.pyd is a damaged PE file .*{said}", answer.err)


def test_a_pe_file_too_large_for_windows_is_refused_unread(tmp_path):
    (tmp_path / "big.dll").write_bytes(OWN)
    os.truncate(tmp_path / "big.dll", pe.MAX_BYTES + 1)
    with pytest.raises(InputError, match="larger than Windows can load"):
        pe.read(tmp_path / "big.dll")


def test_an_elf_table_that_does_not_end_is_refused(workshop):
    file = workshop.library("a.so", code='#include <stdio.h>\nvoid f(void) { puts(""); }')
    with elf.opened(file) as parsed:
        position = parsed["e_shoff"] + parsed["e_shentsize"] * parsed.get_section_index(".gnu.version_r")
    content = bytearray(file.read_bytes())
    struct.pack_into("<I", content, position + 44, 2**31)  # sh_info, the count of entries
    file.write_bytes(content)
    with pytest.raises(InputError, match="its tables do not end"):
        _ = elf.read(file).symbols


@pytest.mark.parametrize("reader", [pe, elf], ids=["PE", "ELF"])
def test_a_mutated_binary_is_read_or_refused(workshop, tmp_path, reader):
    """Set CHOL_FUZZ_ROUNDS for a longer run."""
    if reader is pe:
        sound = image(["a.dll", BLAS], ["b.dll"], ["c"])
    else:
        sound = workshop.library(
            "a.so", defines=["f"], calls=["g"], flags=["-s", "-Wl,-z,noseparate-code"]
        ).read_bytes()
    chance, file, outcomes = random.Random(0), tmp_path / "mutant.dll", set()
    for _ in range(int(os.environ.get("CHOL_FUZZ_ROUNDS", 150))):
        content = bytearray(sound)
        for _ in range(chance.randint(1, 12)):
            content[chance.randrange(len(content))] = chance.choice([0, 0x7F, 0xFF, chance.randrange(256)])
        file.write_bytes(content)
        try:
            if binary := reader.read(file):
                outcomes.add((type(binary.constants()), type(binary.symbols)))
        except elf.DamagedBinaryError:
            outcomes.add("refused")
    assert outcomes == {(bytes, elf.Symbols), "refused"}
