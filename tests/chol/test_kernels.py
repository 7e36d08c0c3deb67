"""The kernels compile for other cards too, within their limits. This needs no GPU."""

import re

import numpy as np
import pytest

from chol._kernels.mappings import (
    backward_mapping,
    blocked_mapping,
    flow_mapping,
    fused_mapping,
    largest,
    substitution_constants,
)
from chol._kernels.sources import source

DTYPES = [np.dtype(code) for code in "fdFD"]
SHARED_BYTES = {(7, 5): 64 * 1024, (8, 0): 163 * 1024, (12, 0): 99 * 1024}
MOST_SPILLED = 64  # bytes a thread: a few addresses, and no real part of the matrix


def specialisations(dtype):
    """Each family, with its constants and the dynamic shared memory that does not adapt to the card."""
    blocked = blocked_mapping(1, 10**4, dtype)
    return [
        (source("factor.cu", dtype, **fused_mapping(largest(dtype), dtype).constants(exact=False)), 0),
        *[(source("factor_by_rows.cu", dtype, **fused_mapping(128, dtype).constants()), 0)] * (dtype == "f"),
        (source("invert.cu", dtype, **fused_mapping(7, dtype).constants()), 0),
        (source("blocked.cu", dtype, **blocked.constants()), blocked.n * blocked.line_bytes),
        (source("substitute.cu", dtype, **substitution_constants(12, 4)), 0),
        (source("stream_solve.cu", dtype, WIDTH=1), 0),
        (source("relay.cu", dtype, WIDTH=4), 0),
        *((source(file, dtype), 0) for file in ("triangle.cu", "dense.cu", "gram.cu")),
    ]


@pytest.mark.parametrize("card", SHARED_BYTES, ids=str)
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_kernel_compiles_to_ieee_arithmetic_that_fits_the_card(nvrtc, card, dtype):
    for kernel, dynamic in specialisations(dtype):
        _, ptx, log = nvrtc.compiler_for(card).compile(kernel.text(), kernel.file, "--ptxas-options=-v")
        assert "fma.rn" in ptx or kernel.file in ("triangle.cu", "dense.cu")
        assert not re.findall(r"\S*\.(?:ftz|approx|tf32)\S*", ptx), kernel.file
        assert max(map(int, re.findall(r"(\d+) bytes smem", log)), default=0) + dynamic <= SHARED_BYTES[card]


@pytest.mark.parametrize(("card", "dtype"), [((7, 5), DTYPES[3]), ((12, 0), DTYPES[0])], ids=str)
def test_the_kernels_of_the_other_primitives_compile_and_fit_the_card(nvrtc, card, dtype):
    """Only the logarithm, which is CUDA's, starts from an approximation."""
    fused, blocked = fused_mapping(7, dtype).constants(), blocked_mapping(1, 10, dtype)
    back, solve = flow_mapping(10, 10, dtype, backward=True), flow_mapping(10, 10, dtype)
    for kernel, dynamic in [
        *((source(file, dtype, **fused), 0) for file in ("density.cu", "density_gradient.cu", "jitter.cu")),
        (source("backward.cu", dtype, **backward_mapping(7, dtype).constants(exact=False)), 0),
        (source("backward_flow.cu", dtype, **back.flow_constants()), back.flow_bytes),
        (source("triangular_flow.cu", dtype, **solve.flow_constants(), CONJUGATED=0), solve.flow_bytes),
        (source("inverse_flow.cu", dtype, **solve.flow_constants()), solve.flow_bytes),
        (source("triangular_resident.cu", dtype, **substitution_constants(12, 1)), 0),
        (source("triangular_relay.cu", dtype, WIDTH=1), 0),
        (source("retry.cu", dtype, **blocked.constants()), blocked.n * blocked.line_bytes),
        (source("terms.cu", dtype), 0),
    ]:
        _, ptx, log = nvrtc.compiler_for(card).compile(kernel.text(), kernel.file, "--ptxas-options=-v")
        allowed = {"rcp.approx.ftz.f64"} if "log(" in kernel.text() else set()
        assert set(re.findall(r"\S*\.(?:ftz|approx|tf32)\S*", ptx)) <= allowed, kernel.file
        assert max(map(int, re.findall(r"(\d+) bytes smem", log)), default=0) + dynamic <= SHARED_BYTES[card]


def usage(nvrtc, dtype, constants):
    """What ptxas reports for a thread of the fused kernel on Hopper: registers, and bytes of local memory."""
    text = source("factor.cu", dtype, **constants).text()
    log = nvrtc.compiler_for((9, 0)).compile(text, "factor.cu", "--ptxas-options=-v").log
    return int(re.search(r"Used (\d+) registers", log)[1]), int(re.search(r"(\d+) bytes stack frame", log)[1])


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_the_fullest_mappings_keep_the_matrix_in_registers(nvrtc, dtype):
    mappings = [fused_mapping(n, dtype) for n in range(1, largest(dtype) + 1)]
    assert len(mappings) >= 128
    assert all(mapping.threads % 32 == 0 for mapping in mappings)
    last_of_each = {(mapping.p, mapping.q): mapping for mapping in mappings}
    for mapping in list(last_of_each.values())[-3:]:
        registers, local_bytes = usage(nvrtc, dtype, mapping.constants())
        assert local_bytes <= MOST_SPILLED, mapping
        assert mapping.registers == pytest.approx(registers, rel=0.2), mapping


def test_a_mapping_with_too_few_registers_is_seen_to_spill(nvrtc):
    dtype = np.dtype("float32")
    assert usage(nvrtc, dtype, fused_mapping(64, dtype).constants() | {"BLOCKS": 8})[1] > MOST_SPILLED
