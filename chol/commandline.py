"""The frame of the three commands: subcommand dispatch, and errors shown as messages with exit codes."""

from __future__ import annotations

import argparse
import os
import sys
import traceback
from collections.abc import Mapping, Sequence
from typing import NoReturn, Protocol

from chol import __version__
from chol.errors import CholError, ExitCode
from chol.text import printable


class Subcommand(Protocol):
    """A module that implements one subcommand. The first line of its docstring is its help."""

    def configure(self, parser: argparse.ArgumentParser) -> None: ...

    def execute(self, args: argparse.Namespace) -> int: ...


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        """argparse repeats some arguments as they were typed."""
        super().error(printable(message))


def dispatch(
    program: str, description: str, subcommands: Mapping[str, Subcommand], argv: Sequence[str] | None = None
) -> int:
    """Parse `argv`, run the subcommand that it names and return the exit code."""
    parser = _Parser(prog=program, description=description)
    parser.add_argument("--version", action="version", version=f"{program} {__version__}")
    choices = parser.add_subparsers(dest="subcommand", metavar="COMMAND", required=True)
    for name, subcommand in subcommands.items():
        about = (subcommand.__doc__ or "").strip()
        subcommand.configure(choices.add_parser(name, help=about.partition("\n")[0], description=about))
    args = parser.parse_args(argv)
    try:
        code = subcommands[args.subcommand].execute(args)
        sys.stdout.flush()
    except CholError as error:
        return _stop(program, str(error), error.exit_code)
    except KeyboardInterrupt:
        return _stop(program, "interrupted", ExitCode.INTERRUPTED)
    except BrokenPipeError:
        # The reader has gone. Python flushes stdout once more at exit, which must not fail again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return ExitCode.ENVIRONMENT
    except (OSError, MemoryError) as error:
        if isinstance(error, OSError) and error.filename:
            message = f"cannot use {error.filename}: {error.strerror}. Check the path, or name another."
            return _stop(program, message, ExitCode.ENVIRONMENT)
        return _stop(program, str(error) or "out of memory", ExitCode.ENVIRONMENT)
    except Exception:
        # Python's own status for an uncaught exception is 1, which CI would read as a finding.
        traceback.print_exc()
        return _stop(program, "this is a fault in chol; please report it", ExitCode.ENVIRONMENT)
    return int(code)


def _stop(program: str, message: str, code: ExitCode) -> int:
    print(f"{program}: error: {printable(message, multiline=True)}", file=sys.stderr)
    return int(code)
