"""Gathering what happens in a run into records."""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from pathlib import Path

from chol import __version__
from chol.errors import InputError, UnavailableError
from chol_conformance import expectations
from chol_conformance.model.case import Case
from chol_conformance.model.contract import Contract
from chol_conformance.model.outcome import Array
from chol_conformance.records.record import Environment, Record, Result
from chol_conformance.run.lanes import Event, Stopped, drive
from chol_conformance.run.plan import Plan, Setting
from chol_conformance.targets import resolve
from chol_conformance.worker import DEFAULT_TIMEOUT


class Run:
    """A run so far. Its records are valid at any moment, and say whether they are complete.

    Targets are known here as the plan gives them; `names` has what their records call them.
    `vet` has the last word on each record.
    """

    def __init__(self, plan: Plan, setting: Setting, vet: Callable[[Record], Record] = lambda r: r) -> None:
        self.plan = plan
        self.setting = setting
        self.names = {target: resolve(target).name for target in plan.targets}
        self.left_out: dict[str, str] = {}
        self.stopped: dict[str, Stopped] = {}
        self.totals = dict.fromkeys(plan.targets, len(plan.cases))  # exact once the target has started
        self._vet = vet
        self._environments: dict[str, Environment] = {}
        self._results: dict[str, dict[str, Result]] = {target: {} for target in plan.targets}
        self._start = time.monotonic()
        self._seconds: dict[str, float] = {}

    def note(self, event: Event) -> None:
        target, news = event
        if isinstance(news, Result):
            self._results[target][news.case.id] = news
            self._seconds[target] = time.monotonic() - self._start
        elif isinstance(news, Environment):
            self._note_environment(target, news)
        elif isinstance(news, Contract):
            self.totals[target] = len(self.plan.due(news))
        elif self.plan.optional and target not in self._environments:
            self.left_out[target] = news.reason
        else:
            self.stopped[target] = news

    def records(self) -> list[Record]:
        """One for each target that was named, or has started."""
        due = self._environments if self.plan.optional else self.plan.targets
        return [self.record(target) for target in self.plan.targets if target in due]

    def record(self, target: str) -> Record:
        results, stopped = self._results[target], self.stopped.get(target)
        record = Record(
            target=self.names[target],
            suite=self.plan.suite,
            chol_version=__version__,
            environment=self._environments.get(target),
            label=self.setting.label,
            results=tuple(self.marked(target, results[case_id]) for case_id in sorted(results)),
            shard=self.plan.shard,
            complete=len(results) == self.totals[target] or (stopped is not None and not results),
            unavailable=stopped.reason if stopped else None,
        )
        return self._vet(record)

    def marked(self, target: str, result: Result) -> Result:
        """`result`, with the reason if its fault is expected."""
        if not result.status.is_fault:
            return result
        name = self.names[target]
        entries = (
            *self.plan.expectations,
            *(expectations.known_faults(name) if self.plan.known_faults else ()),
        )
        environment = self._environments.get(target)
        return expectations.mark(result, [entry for entry in entries if entry.applies(name, environment)])

    def notes(self) -> list[str]:
        """A line for each reason that targets were left out, and one on when the others finished."""
        by_reason = defaultdict(list)
        for target in filter(self.left_out.__contains__, self.plan.targets):
            by_reason[self.left_out[target]].append(target)
        lines = [f"Left out {', '.join(names)}: {reason}" for reason, names in by_reason.items()]
        ends = sorted(self._seconds.items(), key=lambda item: item[1])
        if times := ", ".join(f"{self.names[target]} {seconds:.0f} s" for target, seconds in ends):
            lines.append(f"Last case after: {times}")
        return lines

    def _note_environment(self, target: str, environment: Environment) -> None:
        """Workers that shared a target's cases may have mapped different libraries. All of them count."""
        earlier = self._environments.get(target, environment)
        libraries = sorted({*earlier.libraries, *environment.libraries}, key=repr)
        self._environments[target] = replace(environment, libraries=tuple(libraries))
        self.left_out.pop(target, None)


def run_cases(
    target: str,
    cases: Iterable[Case],
    *,
    suite: str = "custom",
    matrices: Mapping[str, Array] | None = None,
    python: Path | None = None,
    repeat: int = 1,
    timeout: float = DEFAULT_TIMEOUT,
    known_faults: bool = True,
) -> Record:
    """Run `cases` on the target of that name. Raises `UnavailableError` if it cannot run."""
    unique = tuple(dict.fromkeys(cases))
    plan = Plan((target,), unique, suite, matrices or {}, None, repeat, timeout, known_faults=known_faults)
    run = Run(plan, Setting(python))
    for name, news in drive(plan, run.setting):
        if isinstance(news, Stopped):
            raise (InputError if news.bad_input else UnavailableError)(news.reason)
        run.note((name, news))
    return run.records()[0]
