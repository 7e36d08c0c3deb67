"""The releases that a bisection has tested, and how their results differ."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from chol.errors import UnavailableError
from chol_conformance import comparison, targets
from chol_conformance.comparison import Kind
from chol_conformance.environments.rows import Row, RowResults
from chol_conformance.records import Record
from chol_conformance.run import Plan


class Search:
    """Tests releases by position, each at most once. `run` gives None for one that cannot be tested."""

    def __init__(
        self,
        rows: Sequence[Row],
        plan: Plan,
        kinds: Sequence[Kind],
        run: Callable[[Row, Plan], RowResults | None],
    ) -> None:
        self._rows = rows
        self._plan = plan
        self._kinds = kinds
        self._run = run
        self._tested: dict[int, tuple[Record, ...]] = {}

    def test(self, position: int) -> bool:
        """Whether the release could be tested."""
        if results := self._run(self._rows[position], self._plan):
            self._tested[position] = results.records
        return results is not None

    def first_testable(self, positions: Iterable[int]) -> int:
        for position in filter(self.test, positions):
            return position
        raise UnavailableError(
            "fewer than two of the releases can be tested, for the reasons above. If a package needs "
            "an extra, name it, as in 'mlx[cpu]'; if it needs other packages, add them with --also."
        )

    def changes(self, before: int, after: int) -> set[tuple[str, str]]:
        """The targets and case ids whose results differ."""
        old = {(r.target, x.case.id): x for r in self.records(before) for x in r.results}
        new = {(r.target, x.case.id): x for r in self.records(after) for x in r.results}
        differences = {key: comparison.difference(old[key], new[key]) for key in old.keys() & new.keys()}
        return {key for key, change in differences.items() if change and change.kind in self._kinds}

    def focus_on(self, changes: set[tuple[str, str]]) -> None:
        """From now on run only what changed. A release that lacks one of those targets is no test."""
        names, ids = map(set, zip(*changes, strict=True))
        self._plan = replace(
            self._plan,
            targets=tuple(spec for spec in self._plan.targets if targets.resolve(spec).name in names),
            cases=tuple(case for case in self._plan.cases if case.id in ids),
            optional=False,
        )
        for position, results in self._tested.items():
            self._tested[position] = tuple(
                replace(record, results=tuple(result for result in record.results if result.case.id in ids))
                for record in results
                if record.target in names
            )

    def records(self, position: int) -> tuple[Record, ...]:
        return self._tested[position]
