"""Programs that call the extension's CPU engines, through chol/_native/xla_cpu.cpp."""

from __future__ import annotations

import functools
import math
import struct

from chol._cpu import engines, tuning
from chol._xla import programs
from chol._xla.programs import FIRST_BUFFER, Field, Program, Relative, Where
from chol._xla.shards import CustomCall, Request
from chol.errors import InputError, UnsupportedMethodError

_OF_ENGINES = ("factor", "solve", "inverse")  # in the order of job.h
OPERATIONS = (*_OF_ENGINES, "solve_triangular")

_MOST_UNTHREADED = 128 * 128  # elements, beyond which BLAS is left to share one matrix among threads
_LONGEST_AXIS = 2**31 - 1

# Which of the call's buffers are `a`, `result` and `third`, and how many it has with the workspace.
_BUFFERS = {"factor": ((0, 1, 2), 4), "solve": ((0, 2, 1), 4), "inverse": ((0, 1, 1), 3)}

_Route = tuple[str, int]  # an engine and its threads


def prepare(operation: str, request: Request) -> CustomCall:
    """The extension must have bound LAPACK."""
    if operation == "solve_triangular":
        return _register_triangular(request)
    return _register(operation, request, tuple(_route(operation, request, count) for count in request.counts))


def _route(operation: str, request: Request, count: int) -> _Route:
    dtype, (n, columns) = request.dtypes[0], request.shapes[-1]
    method = request.options[1] if operation == "factor" else "auto"
    if method == "vectorized":
        raise UnsupportedMethodError('method "vectorized" is NumPy code, which JAX cannot trace. Use "auto".')
    if method == "auto":
        method = tuning.fastest(operation, count, n, columns, dtype)
    useful = tuning.useful_threads(count, n, columns, dtype) if method == "simd" else 0
    return tuning.engine(operation, method, count, n, dtype) or "lapack", useful and engines.threads(useful)


@functools.cache
def _register(operation: str, request: Request, routes: tuple[_Route, ...]) -> CustomCall:
    dtype, (n, columns), upper = request.dtypes[0], request.shapes[-1], request.options[0]
    # The order that LAPACK works in. `simd` writes either.
    suits_lapack = {"factor": not upper, "solve": True, "inverse": False}[operation]
    column_major = suits_lapack and any(engine == "lapack" for engine, _ in routes)
    key = programs.key_for(operation, request, column_major)
    positions, buffers = _BUFFERS[operation]
    kind = _OF_ENGINES.index(operation), "fdFD".index(dtype.char), dtype.itemsize
    for count, (engine, threads) in zip(request.counts, routes, strict=True):
        task = struct.pack("9n", *kind, threads, count, n, columns, upper, column_major)
        arguments: list[Field] = [
            engine.encode() + b"\0",
            task,
            *(Relative(FIRST_BUFFER + each) for each in positions),
        ]
        program = Program()
        program.call("the request for scratch memory", programs.address("chol_xla_on_cpu"), arguments)
        program.register(key, buffers, where=Where(request.elements(count)))
    return CustomCall(key, (column_major, False) if operation == "factor" else (column_major,))


@functools.cache
def _register_triangular(request: Request) -> CustomCall:
    dtype, (rows, columns), (upper, *flags) = request.dtypes[0], request.shapes[1], request.options
    if max(rows, columns) > _LONGEST_AXIS:
        raise InputError(f"BLAS takes at most {_LONGEST_AXIS} right-hand sides for a triangle. Split `b`.")
    key, kind = programs.key_for("solve_triangular", request), (0, "fdFD".index(dtype.char), dtype.itemsize)
    is_small = max(map(math.prod, request.shapes)) <= _MOST_UNTHREADED
    for count in request.counts:
        useful = tuning.useful_threads(count, request.shapes[0][0], columns, dtype) if is_small else 0
        threads = useful and engines.threads(useful)
        task = struct.pack("12n", *kind, threads, count, rows, columns, upper, False, *flags)
        buffers = [Relative(FIRST_BUFFER + each) for each in range(3)]
        program = Program()
        program.call("the triangular solve", programs.address("chol_xla_solve_triangular"), [task, *buffers])
        program.register(key, 4, where=Where(request.elements(count)))
    return CustomCall(key, (False,))
