"""The options that name environments, for `matrix`, `bisect` and `environments`."""

from __future__ import annotations

import argparse
from pathlib import Path

from chol_conformance.commands import options
from chol_conformance.environments.libraries import CudaLibraries
from chol_conformance.environments.pythons import Python


def add_installed(parser: argparse.ArgumentParser) -> None:
    """Environments that uv makes. Each axis keeps the order in which it was typed."""
    add = parser.add_argument_group("environments to install").add_argument
    add(
        "--cuda", action="append", dest="cudas", default=[], metavar="RELEASE", help="such as 12.6.3, or 12.6"
    )
    add(
        "--with",
        action="append",
        dest="pythons",
        default=[],
        metavar="REQUIREMENT",
        help="a new Python environment, such as 'mlx[cpu]==0.32.0', or the path of a wheel",
    )
    add(
        "--also",
        action="append",
        default=[],
        metavar="REQUIREMENT",
        help="goes into every new Python environment, beside NumPy",
    )


def add_existing(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("environments on disk").add_argument
    add(
        "--cusolver",
        action="append",
        dest="cudas",
        default=[],
        type=Path,
        metavar="PATH",
        help="a cuSOLVER library, or a folder of libraries or unpacked wheels",
    )
    add(
        "--python",
        action="append",
        dest="pythons",
        default=[],
        type=options.interpreter,
        metavar="PATH",
        help="an existing Python environment",
    )


def add_wheelhouse(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--wheelhouse",
        type=_folder,
        metavar="DIR",
        help="install from this folder alone, with no network; `environments download` fills it",
    )


def cudas(args: argparse.Namespace) -> list[CudaLibraries]:
    return [
        CudaLibraries.at(given) if isinstance(given, Path) else CudaLibraries.of_release(given)
        for given in args.cudas
    ]


def pythons(args: argparse.Namespace) -> list[Python]:
    return [
        Python.at(given) if isinstance(given, Path) else Python.of_requirement(given, args.also)
        for given in args.pythons
    ]


def _folder(text: str) -> Path:
    if not Path(text).is_dir():
        raise argparse.ArgumentTypeError(f"{text!r} is not a folder")
    return Path(text).absolute()
