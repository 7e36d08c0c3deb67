"""The `chol-conformance` command."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from importlib import import_module
from typing import cast

from chol.commandline import Subcommand, dispatch

# Modules of `commands`. They are imported in `main`, because every process of a run imports this file.
SUBCOMMANDS = (
    "advise",
    "run",
    "targets",
    "replay",
    "matrix",
    "compare",
    "bisect",
    "record",
    "bench",
    "merge",
    "environments",
)


def main(argv: Sequence[str] | None = None) -> int:
    modules = {
        name: cast(Subcommand, import_module(f"chol_conformance.commands.{name}")) for name in SUBCOMMANDS
    }
    about = "Judge Cholesky implementations, and compare them across releases."
    return dispatch("chol-conformance", about, modules, argv)


if __name__ == "__main__":
    sys.exit(main())
