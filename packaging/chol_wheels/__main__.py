"""The `chol-wheels` command."""

from __future__ import annotations

import sys
from collections.abc import Sequence

from chol.commandline import Subcommand, dispatch
from chol_wheels.commands import audit, doctor, pins, repair

SUBCOMMANDS: dict[str, Subcommand] = {"pins": pins, "repair": repair, "audit": audit, "doctor": doctor}


def main(argv: Sequence[str] | None = None) -> int:
    description = "Pin, repair, audit and diagnose wheels that link NVIDIA libraries."
    return dispatch("chol-wheels", description, SUBCOMMANDS, argv)


if __name__ == "__main__":
    sys.exit(main())
