"""Factor the matrix in a file, or say why it does not factor.

FILE is .npy, .npz, Matrix Market, CSV or text, and may be gzipped. It exits 1 if the matrix is not positive
definite, and 2 if the file cannot be used.
"""

from __future__ import annotations

import argparse
import math
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import chol
from chol import cuda
from chol._commands.diagnosis import Array, Diagnosis, diagnose
from chol.errors import ExitCode, InputError, UnavailableError
from chol.files import ReadOptions, describe_asymmetry, read_matrix, write_matrix
from chol.files.writing import check_destination
from chol.text import printable

_LARGEST_SHOWN = 8


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("file", type=Path, metavar="FILE", help="a matrix, or in NumPy's formats a batch of them")
    add("-o", "--output", type=Path, metavar="OUT", help="write the factor: .npy .npz .mtx .csv .tsv or .txt")
    add("--upper", action="store_true", help="read the upper triangle and give U, with A = U^H U")
    add("--device", choices=("cpu", "cuda"), default="cpu", help="default: %(default)s")
    ReadOptions.add_arguments(parser)


def execute(args: argparse.Namespace) -> int:
    if args.device == "cuda" and (reason := cuda.why_unavailable()):
        raise UnavailableError(f"--device cuda cannot be used: {reason}")
    a = read_matrix(args.file, ReadOptions.from_arguments(args), note=lambda text: _remark("note", text))
    if args.output:
        check_destination(args.output, a.ndim)
        if args.output.exists() and args.output.samefile(args.file):
            raise InputError(
                f"{args.output} is the input, which the factor would replace. Name another file."
            )
    triangle = "upper" if args.upper else "lower"
    if asymmetry := describe_asymmetry(a):
        _remark("warning", f"{asymmetry}. Only the {triangle} triangle is used.")

    factor, info = _factor(a, args.upper, args.device)
    print(printable(f"{args.file}: {' x '.join(map(str, a.shape))}, {a.dtype}, {triangle}, on {args.device}"))
    if info.any():
        print(*_failure(a, info, args.upper, args.device), sep="\n")
        if args.output:
            print(printable(f"Nothing was written to {args.output}."))
        return ExitCode.FINDING
    if args.output:
        write_matrix(args.output, np.ascontiguousarray(factor))
    pivots = factor.diagonal(0, -2, -1).real
    print(f"Positive definite. The factor's diagonal runs from {pivots.min():.6g} to {pivots.max():.6g}.")
    if args.output:
        print(printable(f"Wrote the factor to {args.output}."))
    elif a.ndim == 2 and len(a) <= _LARGEST_SHOWN:
        print(np.array2string(factor, max_line_width=400))
    else:
        print("Give -o OUT to keep the factor.")
    return ExitCode.OK


def _remark(kind: str, text: str) -> None:
    print(f"chol: {kind}: {printable(text)}", file=sys.stderr)


def _factor(a: Array, upper: bool, device: str, method: str = "auto") -> tuple[Array, Array]:
    if device == "cpu":
        return chol.cholesky_ex(a, upper=upper, method=method)
    import cupy

    factor, info = chol.cholesky_ex(cupy.asarray(a), upper=upper)
    return factor.get(), info.get()


def _failure(a: Array, info: Array, upper: bool, device: str) -> Iterator[str]:
    index = tuple(map(int, np.argwhere(info)[0]))
    matrix = a[index]
    which = f"{np.count_nonzero(info)} of {info.size} matrices fail. In {list(index)}, the first, " * bool(
        index
    )
    yield f"Not positive definite: {which}pivot {info[index]} of {len(matrix)} is not finite and positive."

    # A batch may take another method than one matrix, and round otherwise.
    method = chol.plan(a).method if device == "cpu" else "auto"
    found = diagnose(matrix, upper, lambda trial: not _factor(trial, upper, device, method)[1])
    if found.first_non_finite:
        row, column = found.first_non_finite
        yield (
            f"  Non-finite entries: {found.non_finite}; the first is {matrix[row, column]} "
            f"at row {row + 1}, column {column + 1}"
        )
        yield "The matrix is at fault. No precision or jitter helps: find where those entries come from."
        return
    double = np.promote_types(a.dtype, np.float64)
    outcomes = {True: "succeeds", False: "fails too", None: "fails; that is the file's own precision"}
    yield "  Non-finite entries: none"
    yield f"  In {double}: {outcomes[found.in_double]}"
    if device != "cpu":
        yield f"  On the CPU: {outcomes[not _factor(matrix, upper, 'cpu')[1]]}"
    if found.jitter is None:
        yield f"  Smallest jitter: none that {a.dtype} can hold"
    else:
        yield f"  Smallest jitter: 1e{round(math.log10(found.jitter))}, added to the diagonal"
    yield _verdict(found, a.dtype.name, double.name)


def _verdict(found: Diagnosis, dtype: str, double: str) -> str:
    if found.in_double:
        return f"The precision is at fault: the matrix is too ill-conditioned for {dtype}. Use {double}."
    if found.semidefinite:
        return (
            f"The matrix is at fault, narrowly: it is singular to within the rounding of {dtype}. "
            "Add the jitter, or remove dependent rows."
        )
    return "The matrix is at fault: it has a negative eigenvalue, too large to come from rounding."
