"""What `audit` and `doctor` find, and how all the commands print."""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from chol.errors import ExitCode
from chol.text import printable

FORMAT = 1


class Kind(StrEnum):
    """The kinds of finding. These names appear in the JSON output, so they do not change."""

    UNLOADABLE = "unloadable"
    LOAD_FAILED = "load-failed"
    RETIRED = "retired"
    UNRESOLVED = "unresolved"
    UNDECLARED = "undeclared"
    ABSOLUTE_PATH = "absolute-path"
    VENDORED = "vendored"
    MIXED_MAJORS = "mixed-majors"
    SHADOWABLE = "shadowable"
    SHADOWED = "shadowed"
    MISSING_SYMBOL = "missing-symbol"
    UNSATISFIABLE = "unsatisfiable"
    RECORD = "record"
    DOWNGRADE = "downgrade"
    OVERWRITTEN = "overwritten"
    NO_GPU_CODE = "no-gpu-code"
    DRIVER = "driver"


class Severity(StrEnum):
    ERROR = "error"
    WARNING = "warning"


@dataclass(frozen=True, slots=True)
class Finding:
    """One fault: `package` is the distribution to blame, and `fix` says how to mend it.

    A warning is `uncertain` if it may stop the wheel from loading, and we cannot tell.
    """

    kind: Kind
    package: str
    message: str
    fix: str
    severity: Severity = Severity.ERROR
    symbols: tuple[str, ...] = ()
    uncertain: bool = False


class Verdict(StrEnum):
    PASSED = "passed"
    CANNOT_TELL = "cannot tell"
    FAILED = "failed"


def verdict(findings: Sequence[Finding]) -> Verdict:
    if exit_code(findings):
        return Verdict.FAILED
    return Verdict.CANNOT_TELL if any(each.uncertain for each in findings) else Verdict.PASSED


def ordered(findings: Iterable[Finding]) -> tuple[Finding, ...]:
    """Each finding once: errors first, then what may be one."""
    return tuple(sorted(dict.fromkeys(findings), key=lambda each: (each.severity, not each.uncertain)))


def exit_code(findings: Iterable[Finding]) -> ExitCode:
    return ExitCode.FINDING if any(each.severity is Severity.ERROR for each in findings) else ExitCode.OK


def describe(findings: Sequence[Finding]) -> Iterator[str]:
    for finding in findings:
        doubt = ", cannot tell" if finding.uncertain else ""
        yield f"{finding.severity} [{finding.kind}{doubt}] {finding.package}: {finding.message}"
        yield f"  fix: {finding.fix}"
        yield ""


def tally(findings: Sequence[Finding]) -> str:
    counts = {severity: sum(each.severity is severity for each in findings) for severity in Severity}
    return ", ".join(f"{count} {severity}{'s' * (count != 1)}" for severity, count in counts.items())


def some(names: Sequence[str], limit: int = 3) -> str:
    """The first few of `names` as a phrase, with a count of the rest."""
    shown = [*names[:limit], f"{len(names) - limit} more"] if len(names) > limit else list(names)
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))


def show(report: Any, lines: Iterable[str], *, as_json: bool) -> None:
    """Print a report, which is a dataclass, as JSON or as its `lines`."""
    if as_json:
        print(json.dumps({"format": FORMAT, **dataclasses.asdict(report)}, indent=2, default=str))
    else:
        print("\n".join(map(printable, lines)))
