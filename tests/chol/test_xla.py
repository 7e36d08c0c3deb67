"""The XLA handlers under the real `jax.jit`. On the CPU, a program calls the C library in CUDA's place."""

import ctypes

import numpy as np
import pytest

from chol import _native
from chol._xla import callback, programs
from chol._xla.programs import FIRST_BUFFER, Program, Relative, Where

jax = pytest.importorskip("jax")
needs_extension = pytest.mark.skipif(bool(_native.WHY_MISSING), reason=str(_native.WHY_MISSING))


def address(function):
    return ctypes.cast(function, ctypes.c_void_p).value


def run(handler, key, x):
    target = f"chol_test_{address(handler)}"
    jax.ffi.register_ffi_target(target, jax.ffi.pycapsule(handler), platform="cpu")
    call = jax.ffi.ffi_call(target, jax.ShapeDtypeStruct(x.shape, x.dtype))
    on_cpu = jax.device_put(x, jax.devices("cpu")[0])
    return np.asarray(jax.jit(lambda x: call(x + 1, plan=np.int64(key)))(on_cpu))


@ctypes.CFUNCTYPE(ctypes.c_int, *[ctypes.c_int64] * 13)
def copy(target, source, *rest):
    """It takes as many arguments as Xpotrf, and the last is the size."""
    ctypes.memmove(target, source, rest[-1])
    return 0 if rest[:-1] == tuple(range(-5, 5)) else 7


@needs_extension
def test_a_program_gets_its_buffers_constants_and_integers():
    program, padding = Program(), range(-5, 5)
    x, y = FIRST_BUFFER, FIRST_BUFFER + 1
    program.call("copy", address(copy), [Relative(y), Relative(x, 4), *padding, 8])
    program.call("copy", address(copy), [Relative(y, 8), np.int32(9).tobytes(), *padding, 4])
    program.register(1, buffers=2, lock=1)
    assert run(programs.handler(), 1, np.int32([10, 20, 30])).tolist() == [21, 31, 9]


@needs_extension
def test_the_newest_program_for_a_key_runs_and_its_failure_is_raised():
    Program().register(2, buffers=2)
    program = Program()
    program.call("the copy", address(copy), [0] * 13)
    program.register(2, buffers=2, lock=1)
    for _ in range(2):  # the lock was released
        with pytest.raises(jax.errors.JaxRuntimeError, match="the copy returned status 7"):
            run(programs.handler(), 2, np.int32([0]))


@ctypes.CFUNCTYPE(ctypes.c_int, ctypes.POINTER(ctypes.c_uint64))
def current_context(found):
    found[0] = 77
    return 0


@needs_extension
def test_a_key_has_a_program_for_each_size_of_shard_and_each_device():
    for elements, context in [(1, 77), (2, 77), (1, 78), (2, 78)]:
        program, mark = Program(), np.int32(100 * elements + context).tobytes()
        program.call("copy", address(copy), [Relative(FIRST_BUFFER + 1), mark, *range(-5, 5), 4])
        program.register(4, buffers=2, where=Where(elements, address(current_context), context))
    assert [run(programs.handler(), 4, np.zeros((1, size), np.int32))[0, 0] for size in (1, 2)] == [177, 277]


@pytest.mark.parametrize("kind", [pytest.param("C++", marks=needs_extension), "Python"])
def test_a_plan_that_this_process_never_made_is_an_error(kind):
    with pytest.raises(jax.errors.JaxRuntimeError, match="made by another process"):
        run(programs.handler() if kind == "C++" else callback.handler, 3, np.int32([0]))
