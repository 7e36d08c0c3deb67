"""What a user can say about a file, and the command-line flags that say it."""

from __future__ import annotations

import argparse
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from chol.errors import InputError

_UNITS = ("B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB")
_DEFAULT_LIMIT = 2 << 30


@dataclass(frozen=True, slots=True, kw_only=True)
class ReadOptions:
    """`None` means: take it from the file, and refuse a file that leaves it open."""

    memory_limit: int = _DEFAULT_LIMIT  # bytes
    key: str | None = None  # which array of an .npz or Octave file
    decimal: Literal["point", "comma"] | None = None
    labels: Literal["none", "rows", "columns", "both"] | None = None
    rectangular: bool = False  # whether one of NumPy's files may hold matrices that are not square

    @staticmethod
    def add_arguments(parser: argparse.ArgumentParser) -> None:
        group = parser.add_argument_group("reading matrix files")
        group.add_argument("--key", metavar="NAME", help="the array to take from an .npz or Octave file")
        group.add_argument(
            "--decimal", choices=("point", "comma"), help="the decimal mark, where a table leaves it open"
        )
        group.add_argument(
            "--labels",
            choices=("none", "rows", "columns", "both"),
            help="which have labels, where a table's labels look like numbers",
        )
        group.add_argument(
            "--memory-limit",
            metavar="SIZE",
            type=_parse_size,
            default=_DEFAULT_LIMIT,
            help=f"refuse a matrix larger than this (default: {_format_size(_DEFAULT_LIMIT)})",
        )

    @classmethod
    def from_arguments(cls, args: argparse.Namespace) -> ReadOptions:
        return cls(memory_limit=args.memory_limit, key=args.key, decimal=args.decimal, labels=args.labels)

    def choose(self, keys: list[str], is_square: Callable[[str], bool], note: Callable[[str], object]) -> str:
        """Which to read, of the arrays in a file."""
        if self.key is not None and self.key not in keys:
            raise InputError(f"it has no array {self.key!r}. Give --key one of: {', '.join(keys)}.")
        if self.key is not None or len(keys) == 1:
            return keys[0] if self.key is None else self.key
        square = list(filter(is_square, keys))
        if len(square) != 1:
            raise InputError(
                f"it holds {len(square)} square arrays among {', '.join(keys)}. Choose one with --key NAME."
            )
        note(f"took {square[0]!r}, the only square array of {len(keys)}")
        return square[0]

    def require_room(self, size: int, what: str) -> None:
        """Refuse `what`, before it is allocated, if its `size` in bytes is over the limit."""
        if size > self.memory_limit:
            raise InputError(
                f"{what} needs {_format_size(size)}, over the memory limit of "
                f"{_format_size(self.memory_limit)}. If the machine has room, raise it with --memory-limit."
            )


def _parse_size(text: str) -> int:
    match = re.fullmatch(r"(\d{1,18}(?:\.\d+)?) ?(?:([KMGT])(?:i?B)?|B)?", text.strip(), re.IGNORECASE)
    if match is None:
        raise argparse.ArgumentTypeError(f"{text!r} is not a size such as 512M or 8GiB")
    return int(float(match[1]) * 1024 ** "BKMGT".index((match[2] or "B").upper()))


def _format_size(size: int) -> str:
    power = max(size.bit_length() - 1, 0) // 10
    return f"{size / 1024**power:.4g} {_UNITS[power]}" if power < len(_UNITS) else "more than 1024 EiB"
