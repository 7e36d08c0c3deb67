"""The measurements of one kind of call, held to their goals."""

from __future__ import annotations

import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from chol_conformance.bench import goals
from chol_conformance.bench.session import Column
from chol_conformance.bench.sets import NamedSet
from chol_conformance.bench.workload import Workload
from chol_conformance.targets.target import Device

_USUAL_BASELINES = ("torch-cuda", "numpy", "torch")


class Verdict(NamedTuple):
    goal: float
    met: bool | None  # None if the measurements that would decide it are lacking


@dataclass(frozen=True, slots=True)
class Contest:
    """The workloads of one kind, and the targets that were timed on them. The first is the subject."""

    workloads: tuple[Workload, ...]
    columns: tuple[Column, ...]
    named: NamedSet | None = None

    @property
    def title(self) -> str:
        return (f"{self.named.name}: " if self.named else "") + self.workloads[0].kind

    @property
    def subject(self) -> Column:
        return self.columns[0]

    @property
    def is_timed(self) -> bool:
        return any(column.median(workload) for column in self.columns for workload in self.workloads)

    @property
    def has_mean(self) -> bool:
        return bool(self.named and self.named.mean_goals)

    def _others(self, *names: str) -> tuple[Column, ...]:
        return tuple(column for column in self.columns[1:] if column.target in names)

    @property
    def baseline(self) -> Column | None:
        others = {column.target: column for column in self.columns[1:]}
        return next((others[name] for name in (*_USUAL_BASELINES, *others) if name in others), None)

    @property
    def rivals(self) -> tuple[Column, ...]:
        """Whose best time the subject is held to: the set's, chol's peers on the CPU, or the baseline."""
        peers = goals.CPU_PEERS if self.subject.target == "chol" else ()
        names = self.named.rivals(self.subject.device) if self.named else peers
        return self._others(*names) or tuple(filter(None, [self.baseline]))

    @property
    def yardstick(self) -> str:
        names = [rival.target for rival in self.rivals]
        return f"the fastest of {', '.join(names)}" if len(names) > 1 else "".join(names)

    def speedup(self, workload: Workload, column: Column | None = None) -> float | None:
        """The rivals' best time over that of `column`, or of the subject."""
        ours = (column or self.subject).median(workload)
        theirs = min(filter(None, (rival.median(workload) for rival in self.rivals)), default=None)
        return theirs / ours if ours and theirs else None

    def mean_speedup(self, column: Column | None = None) -> float | None:
        """The geometric mean, over the workloads that have a speed-up."""
        known = [ratio for workload in self.workloads if (ratio := self.speedup(workload, column))]
        return statistics.geometric_mean(known) if known else None

    def speed_verdict(self, workload: Workload) -> Verdict | None:
        speedup = self.speedup(workload)
        if not self.named:
            least = self.baseline and goals.goal(workload, self.subject.target, self.baseline.target)
            return Verdict(least, speedup >= least if speedup else None) if least else None
        if not (self._has_set_goals and (least := self.named.goal(workload))):
            return None
        # Too slow beside one rival is a miss, but only all of them can show that the goal is met.
        if speedup and speedup < least and self._rivals_timed(workload):
            return Verdict(least, False)
        return Verdict(least, True if self._is_complete(workload) else None)

    @property
    def mean_verdict(self) -> Verdict | None:
        least = self.named and self._has_set_goals and self.named.mean_goals.get(self.workloads[0].dtype)
        if not least:
            return None
        mean = self.mean_speedup()
        return Verdict(least, mean >= least if mean and all(map(self._is_complete, self.workloads)) else None)

    def error_verdict(self, workload: Workload) -> Verdict | None:
        if not (self.subject.is_chol and goals.has_error_goal(workload)):
            return None
        ours = self.subject.error(workload)
        torch = self._others("torch" if self.subject.device is Device.CPU else "torch-cuda")
        theirs = torch[0].error(workload) if torch else None
        most = goals.most_error(theirs or 0)
        return Verdict(most, None if ours is None or (theirs is None and ours > most) else ours <= most)

    def verdicts(self) -> list[Verdict]:
        each = (judge(w) for judge in (self.speed_verdict, self.error_verdict) for w in self.workloads)
        return list(filter(None, [*each, self.mean_verdict]))

    @property
    def _has_set_goals(self) -> bool:
        return self.subject.is_chol and self.subject.device is Device.CUDA

    def _rivals_timed(self, workload: Workload) -> int:
        assert self.named
        return sum(bool(each.median(workload)) for each in self._others(*self.named.rivals(Device.CUDA)))

    def _is_complete(self, workload: Workload) -> bool:
        assert self.named
        return bool(self.subject.median(workload)) and self._rivals_timed(workload) == len(
            self.named.libraries
        )


def contests(
    columns: Sequence[Column], workloads: Sequence[Workload], named: NamedSet | None = None
) -> Iterator[Contest]:
    """A set keeps its subject where that was never timed, so that its goals show as not measured."""
    for kind in dict.fromkeys(workload.kind for workload in workloads):
        own = tuple(workload for workload in workloads if workload.kind == kind)
        timed = tuple(
            each for each in columns if any(map(each.median, own)) or (named and each is columns[0])
        )
        if timed:
            yield Contest(own, timed, named)
