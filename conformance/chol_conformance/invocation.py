"""The words that a printed command needs, beyond its case and target, to do again what a run did."""

from __future__ import annotations

import argparse
import math
import os
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from chol.cuda.search import VARIABLE
from chol_conformance.worker import DEFAULT_TIMEOUT


@dataclass(frozen=True, slots=True)
class ReplayOptions:
    """What a replay needs and no record holds, since records have no paths."""

    always: Sequence[str] = ()
    matrices: Sequence[str] = ()  # where the run's matrix files are, and how they were read
    cusolver: str | None = None  # the value of CHOL_CUSOLVER

    @classmethod
    def of(
        cls, python: Path | None, timeout: float, matrices: Sequence[str] = (), cusolver: Path | None = None
    ) -> ReplayOptions:
        """Without these, a replay would try another build of the target, or allow it another time."""
        always = ["--python", str(python)] * bool(python) + timeout_words(timeout)
        return cls(always, matrices, str(cusolver) if cusolver else os.environ.get(VARIABLE))

    def complete(self, command: str) -> str:
        words = shlex.split(command)
        if self.matrices and "--matrix" in words:
            at = words.index("--matrix")
            words[at : at + 2] = self.matrices
        return self.typed([*words, *self.always])

    def typed(self, words: Sequence[str]) -> str:
        return (f"{VARIABLE}={shlex.quote(self.cusolver)} " if self.cusolver else "") + shlex.join(words)


NO_OPTIONS = ReplayOptions()


def option_words(flag: str, value: object) -> list[str]:
    """A value that begins with a hyphen would pass for another flag."""
    return [f"{flag}={value}"] if str(value).startswith("-") else [flag, str(value)]


def timeout_words(timeout: float) -> list[str]:
    """The option as it would be typed; nothing for the default."""
    return ["--timeout", f"{timeout:g}"] * (timeout != DEFAULT_TIMEOUT)


def seconds(text: str) -> float:
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not 0 < value < 1e6:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number of seconds between 0 and a million")
    return value
