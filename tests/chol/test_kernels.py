"""The kernels compile for other cards too, within their limits. This needs no GPU."""

import ctypes
import re

import numpy as np
import pytest

from chol._kernels.mappings import blocked_mapping, fused_mapping, largest, substitution_constants
from chol._kernels.sources import source

DTYPES = [np.dtype(code) for code in "fdFD"]
SHARED_BYTES = {"sm_75": 64 * 1024, "sm_80": 163 * 1024, "sm_120": 99 * 1024}
MOST_SPILLED = 64  # bytes a thread: a few addresses, and no real part of the matrix


@pytest.fixture(scope="module")
def compile_for():
    pathfinder = pytest.importorskip("cuda.pathfinder")
    try:
        nvrtc = ctypes.CDLL(pathfinder.load_nvidia_dynamic_lib("nvrtc").abs_path)
    except pathfinder.DynamicLibNotFoundError:
        pytest.skip("NVRTC is not installed")

    def output(program, kind):
        size = ctypes.c_size_t()
        nvrtc[f"nvrtcGet{kind}Size"](program, ctypes.byref(size))
        text = ctypes.create_string_buffer(size.value)
        nvrtc[f"nvrtcGet{kind}"](program, text)
        return text.value.decode()

    def compile_for(card, text):
        program = ctypes.c_void_p()
        nvrtc.nvrtcCreateProgram(ctypes.byref(program), text.encode(), b"kernel.cu", 0, None, None)
        # CuPy adds -ftz=true to whatever it is given.
        options = [b"-std=c++17", b"-ftz=true", b"--ptxas-options=-v", f"-arch={card}".encode()]
        status = nvrtc.nvrtcCompileProgram(program, len(options), (ctypes.c_char_p * 4)(*options))
        log = output(program, "ProgramLog")
        assert status == 0, log
        ptx = output(program, "PTX")
        nvrtc.nvrtcDestroyProgram(ctypes.byref(program))
        return ptx, log

    return compile_for


def specialisations(dtype):
    """Each family, with its constants and the dynamic shared memory that does not adapt to the card."""
    blocked = blocked_mapping(1, 10**4, dtype)
    return [
        ("factor.cu", fused_mapping(largest(dtype), dtype).constants(), 0),
        ("invert.cu", fused_mapping(7, dtype).constants(), 0),
        ("blocked.cu", blocked.constants(), blocked.n * blocked.line_bytes),
        ("substitute.cu", substitution_constants(12, 4), 0),
        ("stream_solve.cu", {"WIDTH": 1}, 0),
        ("relay.cu", {"WIDTH": 4}, 0),
        ("triangle.cu", {}, 0),
        ("gram.cu", {}, 0),
    ]


@pytest.mark.parametrize("card", SHARED_BYTES)
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_kernel_compiles_to_ieee_arithmetic_that_fits_the_card(compile_for, card, dtype):
    for file, constants, dynamic in specialisations(dtype):
        ptx, log = compile_for(card, source(file, dtype, **constants))
        assert "fma.rn" in ptx or file == "triangle.cu"
        assert not re.findall(r"\S*\.(?:ftz|approx|tf32)\S*", ptx), file
        assert max(map(int, re.findall(r"(\d+) bytes smem", log)), default=0) + dynamic <= SHARED_BYTES[card]


def usage(compile_for, dtype, constants):
    """What ptxas reports for a thread of the fused kernel on Hopper: registers, and bytes of local memory."""
    _, log = compile_for("sm_90", source("factor.cu", dtype, **constants))
    return int(re.search(r"Used (\d+) registers", log)[1]), int(re.search(r"(\d+) bytes stack frame", log)[1])


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_the_fullest_mappings_keep_the_matrix_in_registers(compile_for, dtype):
    mappings = [fused_mapping(n, dtype) for n in range(1, largest(dtype) + 1)]
    assert len(mappings) >= 128
    assert all(mapping.threads % 32 == 0 for mapping in mappings)
    last_of_each = {(mapping.p, mapping.q): mapping for mapping in mappings}
    for mapping in list(last_of_each.values())[-3:]:
        registers, local_bytes = usage(compile_for, dtype, mapping.constants())
        assert local_bytes <= MOST_SPILLED, mapping
        assert mapping.registers == pytest.approx(registers, rel=0.2), mapping


def test_a_mapping_with_too_few_registers_is_seen_to_spill(compile_for):
    dtype = np.dtype("float32")
    assert usage(compile_for, dtype, fused_mapping(64, dtype).constants() | {"BLOCKS": 8})[1] > MOST_SPILLED
