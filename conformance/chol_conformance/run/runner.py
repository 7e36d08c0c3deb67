"""Gathering what happens in a run into records."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from chol import __version__
from chol.errors import InputError, UnavailableError
from chol_conformance import expectations
from chol_conformance.cases.case import Case
from chol_conformance.exchange import Array
from chol_conformance.records.record import Environment, Record, Result
from chol_conformance.run.lanes import Event, Stopped, drive
from chol_conformance.run.plan import Plan, Setting
from chol_conformance.targets import resolve
from chol_conformance.worker import DEFAULT_TIMEOUT


class Run:
    """A run so far. Its records are valid at any moment, and say whether they are complete."""

    def __init__(self, plan: Plan, setting: Setting, vet: Callable[[Record], Record] = lambda r: r) -> None:
        self._vet = vet
        self.plan = plan
        self.setting = setting
        self.names = {spec: resolve(spec).name for spec in plan.targets}
        self.left_out: dict[str, str] = {}
        self.stopped: dict[str, Stopped] = {}
        self._environments: dict[str, Environment] = {}
        self._results: dict[str, dict[str, Result]] = {name: {} for name in plan.targets}

    def note(self, event: Event) -> None:
        target, news = event
        if isinstance(news, Result):
            self._results[target][news.case.id] = news
        elif isinstance(news, Environment):
            self._environments[target] = news
        elif self.plan.optional and target not in self._environments:
            self.left_out[target] = news.reason
        else:
            self.stopped[target] = news

    def records(self) -> list[Record]:
        """One for each target that was named, has started, or has failed to."""
        due = self._environments if self.plan.optional else self.plan.targets
        return [self._vet(self._record(target)) for target in self.plan.targets if target in due]

    def omissions(self) -> list[str]:
        """A line for each reason that targets were left out."""
        by_reason = defaultdict(list)
        for target in filter(self.left_out.__contains__, self.plan.targets):
            by_reason[self.left_out[target]].append(target)
        return [f"Left out {', '.join(names)}: {reason}" for reason, names in by_reason.items()]

    def _record(self, spec: str) -> Record:
        plan, results, environment = self.plan, self._results[spec], self._environments.get(spec)
        target = self.names[spec]
        entries = [*plan.expectations, *(expectations.known_faults(target) if plan.known_faults else ())]
        entries = [entry for entry in entries if entry.applies(target, environment)]
        return Record(
            target=target,
            suite=plan.suite,
            chol_version=__version__,
            environment=environment,
            label=self.setting.label,
            results=tuple(expectations.mark(results[case_id], entries) for case_id in sorted(results)),
            shard=plan.shard,
            complete=spec in self.stopped or len(results) == len(plan.cases),
            unavailable=self.stopped[spec].reason if spec in self.stopped else None,
        )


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
