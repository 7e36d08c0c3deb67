"""List the targets, and say why any cannot run here."""

from __future__ import annotations

import argparse

from rich.console import Console
from rich.table import Table
from rich.text import Text

from chol.errors import ExitCode
from chol.text import printable
from chol_conformance import targets
from chol_conformance.commands import options
from chol_conformance.worker import why_unavailable


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--python", type=options.interpreter, metavar="PATH", help="look in this environment")


def execute(args: argparse.Namespace) -> int:
    table = Table(box=None, pad_edge=False)
    table.add_column("Target", no_wrap=True)
    table.add_column("Runs here", no_wrap=True)
    table.add_column("What it calls", overflow="fold")
    notes: dict[str, int] = {}
    for target in targets.catalog():
        state = Text("yes", "green")
        if reason := why_unavailable(target, args.python):
            state = Text(f"no ({notes.setdefault(reason, len(notes) + 1)})", "dim")
        table.add_row(Text(printable(target.name)), state, Text(printable(target.description)))
    console = Console()
    console.print(table, "")
    for reason, number in notes.items():
        console.print(Text(f"({number}) {printable(reason)}"), soft_wrap=True)
    console.print("Your own function is a target too: --target file.py:function, or module:function.")
    return ExitCode.OK
