"""Runs a GPU plan on the CPU, from the kernels' own source.

It checks indexing, barriers and the order of the arithmetic, where there is no GPU. It cannot show that a
card behaves as instructions.h assumes, nor anything about speed or the ordering of global memory.
"""

import ctypes
import functools
import re
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from chol._gpu import operations
from chol._gpu.plans import WORKSPACE, Launch, Slot
from chol._tuning.architectures import Settings, settings_for

POISON, GUARD = 0xFF, 4096
ASM = re.compile(r'\basm(?: volatile)?\s*\(((?:\s*"[^"]*")+)([^;]*)\);')
OPERAND = re.compile(r'"\s*\(((?:[^()]|\((?:[^()]|\([^()]*\))*\))*)\)')
DYNAMIC_SHARED = re.compile(r"extern __shared__ (?:__align__\(\d+\) )?(\w+) (\w+)\[\];")


@dataclass
class Card:
    architecture: int
    shared_limit: int
    settings: Settings


def card(architecture, shared_kib):
    return Card(architecture, (shared_kib - 8) * 1024, settings_for(f"sm_{architecture}"))


def as_call(statement):
    template, operands = statement[1].replace('" "', ""), OPERAND.findall(statement[2])
    opcode = max(re.findall(r"[a-z][\w:]*(?:\.[\w:]+)+", template), key=len)
    passed = ", ".join(operands[int(number)] for number in re.findall(r"%(\d+)", template))
    return f"ptx::{re.sub(r'[.:]+', '_', opcode)}({passed});"


@functools.cache
def compiled(source, architecture):
    macros = [f"-D__CUDA_ARCH__={architecture}0", *["-D__CUDA_ARCH_FEAT_SM90_ALL"] * source.own_instructions]
    expand = ["g++", "-E", "-P", "-xc++", *macros, "-"]
    text = subprocess.run(expand, input=source.text(), text=True, stdout=subprocess.PIPE, check=True).stdout
    text = DYNAMIC_SHARED.sub(
        r"\1* const \2 = reinterpret_cast<\1*>(emulator::shared);", ASM.sub(as_call, text)
    )
    for name in re.findall(r"__global__ void (?:__launch_bounds__\(.*?\)\s*)?(\w+)\(", text):
        text += f'extern "C" void run_{name}(unsigned* s, void** a) {{ emulator::launch({name}, s, a); }}\n'
    flags = "-std=c++20 -O2 -ffp-contract=off -fno-strict-aliasing -fno-gnu-unique -U_FORTIFY_SOURCE -w"
    header = Path(__file__).with_name("instructions.h")
    with tempfile.NamedTemporaryFile(suffix=".so") as library:
        build = [
            "g++",
            *flags.split(),
            "-shared",
            "-fPIC",
            "-include",
            header,
            "-xc++",
            "-",
            "-o",
            library.name,
        ]
        subprocess.run(build, input=text, text=True, check=True)
        return ctypes.CDLL(library.name)


def run(card, plan, *operands):
    """The plan's results. They and the workspace start as poison, between guards."""
    sizes = [np.prod(result.shape, dtype=int) * result.dtype.itemsize for result in plan.results]
    guarded = [np.full(size + 2 * GUARD, POISON, np.uint8) for size in (*sizes, plan.workspace)]
    buffers = [each[GUARD:-GUARD] for each in guarded]
    names = plan.slots[1 : plan.slots.index(WORKSPACE) + 1]
    bases = {name: array.ctypes.data for name, array in zip(names, (*operands, *buffers), strict=True)}
    for step in plan.steps:
        values = [bases.get(x.base, 0) + x.offset if isinstance(x, Slot) else x for x in step.arguments]
        if isinstance(step, Launch):
            packed = [x if isinstance(x, bytes) else bytes(ctypes.c_int64(x)) for x in values]
            shape = (ctypes.c_uint * 7)(*step.grid, *step.block, step.shared)
            compiled(step.source, card.architecture)[f"run_{step.name}"](
                shape, (ctypes.c_char_p * len(packed))(*packed)
            )
        else:
            assert step.name == "cuMemsetD8Async"
            ctypes.memset(*values[:3])
    assert all((each[:GUARD] == POISON).all() and (each[-GUARD:] == POISON).all() for each in guarded)
    return list(map(laid_out, plan.results, buffers))


def laid_out(result, buffer):
    strides = [result.dtype.itemsize * stride for stride in result.strides]
    return np.ndarray(result.shape, result.dtype, buffer, strides=strides)


def form(array):
    return array.dtype, array.shape, tuple(stride // array.itemsize for stride in array.strides), False


def cholesky_ex(card, a, *, method, upper=False):
    return run(card, operations.factor(card, form(a), upper, method), a)
