"""Explain why NVIDIA's libraries will not load in an environment, and how to mend it.

It loads only the driver and needs no CuPy. Paste its output into a bug report. Exits 1 if there is an error.
"""

from __future__ import annotations

import argparse
import os
import platform
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass

from chol import __version__, cuda
from chol.cuda import pins
from chol.cuda.search import VARIABLE
from chol.errors import NothingRanError, UnavailableError
from chol_wheels import findings, installation, tools
from chol_wheels.doctor import Card, Examination, Resolution
from chol_wheels.findings import Finding
from chol_wheels.gpu.code import dotted

_VARIABLES = ("LD_LIBRARY_PATH", "LD_PRELOAD", "CUDA_HOME", "CUDA_PATH", "CUDA_VISIBLE_DEVICES", VARIABLE)


@dataclass(frozen=True, slots=True)
class _Report:
    chol: str
    python: str
    python_version: str
    platform: str
    devices: tuple[cuda.Device, ...]
    cards: list[Card]
    variables: dict[str, str]
    packages: dict[str, str]
    libraries: list[Resolution]
    findings: tuple[Finding, ...]


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--python",
        default=sys.executable,
        metavar="PATH",
        help="the interpreter or virtual environment to examine (default: this one)",
    )
    parser.add_argument(
        "--gpu",
        type=_pair,
        metavar="CAPABILITY",
        help="check against this compute capability, such as 9.0, and not this machine's GPUs",
    )
    parser.add_argument(
        "--driver",
        type=_pair,
        metavar="CUDA",
        help="check against a driver for this CUDA version, such as 12.4, as nvidia-smi shows it",
    )
    parser.add_argument("--json", action="store_true", help="print JSON instead of text")


def execute(args: argparse.Namespace) -> int:
    if sys.platform != "linux":
        raise UnavailableError("doctor examines Linux environments only; try `chol info`")
    tools.require("elftools")
    installed = installation.inspect(args.python)
    examination = Examination(installed, os.environ)
    devices = cuda.devices()
    cards = [Card(args.gpu or gpu.compute_capability, args.driver or gpu.driver_cuda) for gpu in devices]
    cards = list(dict.fromkeys(cards)) or [Card(args.gpu, args.driver)] * bool(args.gpu or args.driver)
    users = {package.name for package in examination.users}
    report = _Report(
        chol=__version__,
        python=installed.python,
        python_version=installed.python_version,
        platform=platform.platform(),
        devices=devices,
        cards=cards,
        variables={name: os.environ[name] for name in _VARIABLES if name in os.environ},
        packages={
            name: package.version
            for name, package in sorted(installed.packages.items())
            if name in users or name.startswith(("nvidia-", "cupy", pins.TOOLKIT))
        },
        libraries=examination.resolutions(),
        findings=examination.findings(cards),
    )
    findings.show(report, _lines(report), as_json=args.json)
    if not (examination.wheels or report.findings or (cards and examination.kernels)):
        raise NothingRanError(
            "there are no NVIDIA wheels or kernels to examine; choose the environment with --python"
        )
    return findings.exit_code(report.findings)


def _pair(text: str) -> tuple[int, int]:
    if not (match := re.fullmatch(r"([0-9]{1,2})\.([0-9])|sm_([0-9]+)([0-9])", text.strip())):
        raise argparse.ArgumentTypeError(f"{text!r} is not a major and a minor version, such as 9.0 or 12.4")
    major, minor = map(int, filter(None, match.groups()))
    return major, minor


def _lines(report: _Report) -> Iterator[str]:
    yield f"chol-wheels doctor {report.chol} on {report.platform}"
    yield f"Python {report.python_version} at {report.python}"
    yield from (f"GPU {gpu.index}: {gpu.name}, driver {gpu.driver}" for gpu in report.devices)
    if not report.devices:
        yield "No GPU is visible" + ("" if report.cards else "; to check kernels against one, pass --gpu")
    for card in report.cards:
        gpu = [f"compute capability {dotted(card.capability)}"] if card.capability else []
        driver = [f"a driver for CUDA {dotted(card.driver)}"] if card.driver else []
        yield f"Checking against {' and '.join(gpu + driver)}"
    yield from (f"{name}={value}" for name, value in report.variables.items())
    yield from ("", "Packages")
    yield from [f"  {name} {version}" for name, version in report.packages.items()] or [
        "  none that use CUDA"
    ]
    yield from ("", "Libraries")
    for each in report.libraries:
        yield f"  {each.library:<19} {each.version or '?':<12} {each.path}"
        if each.routes:
            yield f"  {'':<32} found for {'; '.join(each.routes)}"
    if report.libraries or report.findings:
        yield ""
        yield from findings.describe(report.findings)
        yield f"{findings.tally(report.findings)}."
    else:
        yield "  none"
