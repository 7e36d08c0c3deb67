"""Time the GPU methods on this GPU and cuSOLVER, and store the table that method="auto" then uses.

It takes 40 seconds on an H100. Run it on an idle GPU.
"""

from __future__ import annotations

import argparse
from itertools import groupby
from pathlib import Path

from chol import _tuning as tuning
from chol import cuda
from chol.errors import ExitCode, InputError, OutOfMemoryError, UnavailableError


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--gpu", type=int, default=0, metavar="INDEX", help="the GPU to time (default: 0)")
    parser.add_argument(
        "-o", "--output", type=Path, metavar="FILE", help="write the table here, where auto will not look"
    )


def execute(args: argparse.Namespace) -> int:
    if cuda.devices() and args.gpu not in range(len(cuda.devices())):
        raise InputError(f"there is no GPU {args.gpu}. `chol info` lists the GPUs.")
    if reason := cuda.why_unavailable(args.gpu, needs_cupy=False):
        raise UnavailableError(f"there is nothing to tune without a GPU: {reason}")
    from rich.console import Console
    from rich.progress import track

    from chol._gpu import survey
    from chol._gpu.device import gpu_at

    card = gpu_at(args.gpu)
    gpu, cusolver = card.device.name, cuda.load().version
    with card.current():
        rows = track(survey.rows(), "Timing", console=Console(stderr=True), transient=True)
        timed = tuple(point for row in rows for point in survey.time_row(card, *row))
    table = tuning.Table(gpu, cusolver, timed)
    if {point.dtype for point in table.points} != set(tuning.DTYPES):
        raise OutOfMemoryError(f"GPU {args.gpu} has too little free memory to time anything. Free some.")
    path = args.output or tuning.path_for(gpu, cusolver)
    tuning.write(table, path)
    print(f"The fastest methods for float32 on {gpu} with cuSOLVER {cusolver}, by batch length:")
    for n, points in groupby((p for p in table.points if p.dtype == "float32"), lambda point: point.n):
        runs = groupby(points, lambda point: min(point.seconds, key=point.seconds.__getitem__))
        print(f"  n = {n:<5}", ", ".join(f"{method} from {next(run).batch}" for method, run in runs))
    print(f"Wrote {path}")
    return ExitCode.OK
