"""The `chol` command."""

from __future__ import annotations

import sys
from collections.abc import Sequence

from chol._commands import factor, info, tune
from chol.commandline import Subcommand, dispatch

SUBCOMMANDS: dict[str, Subcommand] = {
    "factor": factor,
    "info": info,
    "tune": tune,
}


def main(argv: Sequence[str] | None = None) -> int:
    return dispatch("chol", "Cholesky factorization with one contract on CPU and GPU.", SUBCOMMANDS, argv)


if __name__ == "__main__":
    sys.exit(main())
