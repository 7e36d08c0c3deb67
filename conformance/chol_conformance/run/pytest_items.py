"""The pytest plugin, once it is asked for: a test for each target and case."""

from __future__ import annotations

import argparse
import shlex
from collections.abc import Generator, Iterator
from contextlib import ExitStack, chdir, suppress
from pathlib import Path
from typing import Any

import pytest
from threadpoolctl import ThreadpoolController

from chol import __version__
from chol.errors import CholError
from chol.text import printable
from chol_conformance import cases, expectations, operations, targets
from chol_conformance.expectations.review import every_case_id
from chol_conformance.invocation import ReplayOptions, seconds
from chol_conformance.model.case import Case
from chol_conformance.model.contract import Contract
from chol_conformance.records import Record, Result, Status
from chol_conformance.run.attempt import Examiner
from chol_conformance.run.selection import operations_for, possible_operations
from chol_conformance.worker import DEFAULT_TIMEOUT, Worker


class Suite:
    """Reads the settings, and adds the tests to whatever else pytest collects."""

    def __init__(self, config: pytest.Config) -> None:
        def setting(name: str) -> tuple[Any, Path]:
            """Its value, and the folder that a path in it is relative to."""
            if value := config.getoption(name):
                return value, config.invocation_params.dir
            return config.getini(name), config.inipath.parent if config.inipath else config.rootpath

        config.addinivalue_line("markers", "chol_conformance: a case of the conformance suite")
        names, self.folder = setting("chol_targets")
        file, folder = setting("chol_expectations")
        try:
            with chdir(self.folder):
                self.targets = [targets.resolve(name) for name in dict.fromkeys(names)]
            self.name: str = setting("chol_suite")[0] or "quick"
            self.operations = operations.named(setting("chol_operations")[0])
            self.cases = cases.suite(self.name, possible_operations(self.targets, self.operations))
            self.expectations = expectations.read(folder / file) if file else ()
            self.timeout = seconds(str(setting("chol_timeout")[0] or DEFAULT_TIMEOUT))
        except (CholError, ValueError, argparse.ArgumentTypeError) as error:
            raise pytest.UsageError(f"chol-conformance: {printable(str(error))}") from None
        self.strict: bool = setting("chol_strict")[0]
        self.blas = ThreadpoolController()
        self._stale: list[str] = []

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        """Entries that match nothing belong to no test, so they are judged for the session."""
        if not self.expectations or not _is_wanted(session.config) or hasattr(session.config, "workerinput"):
            return
        named = [Record(target.name, self.name, __version__, None) for target in self.targets]
        self._stale = list(expectations.review(self.expectations, named, every_case_id()))
        if self._stale and self.strict and session.exitstatus == pytest.ExitCode.OK:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        for line in self._stale:
            terminalreporter.write_line(printable(line), red=self.strict, yellow=not self.strict)

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(
        self, collector: pytest.Collector
    ) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
        report = yield
        if isinstance(collector, pytest.Session) and _is_wanted(collector.config):
            for target in self.targets:
                name = f"chol-conformance[{target.name}]"
                report.result.append(
                    TargetTests.from_parent(collector, name=name, nodeid=name, suite=self, target=target)
                )
        return report


def _is_wanted(config: pytest.Config) -> bool:
    """Targets from the configuration stay out of a run of single tests, such as an editor starts."""
    return bool(config.getoption("chol_targets")) or not all("::" in each for each in config.args or [""])


class TargetTests(pytest.Collector):
    """The tests of one target share a worker."""

    def __init__(self, *, suite: Suite, target: targets.Target, **arguments: Any) -> None:
        super().__init__(**arguments)
        self.suite = suite
        self.target = target
        self.worker = Worker(target, timeout=suite.timeout)
        self._stack = ExitStack()
        self.add_marker("chol_conformance")

    def collect(self) -> Iterator[CaseTest]:
        taken = operations_for(self._declared(), self.suite.operations)
        for case in self.suite.cases:
            if case.operation in taken:
                yield CaseTest.from_parent(self, name=case.id, tests=self, case=case)

    def _declared(self) -> Contract:
        """A function says what it computes only once it is imported. If it will not be, its tests say why."""
        if self.target.library == "function" and not self.suite.operations:
            with suppress(CholError), chdir(self.suite.folder), self.worker:
                return self.worker.contract
        return self.target.contract

    def setup(self) -> None:
        try:
            with chdir(self.suite.folder):
                self._stack.enter_context(self.worker)
        except CholError as error:
            message = printable(f"cannot run {self.target.name}: {error}")
            raise pytest.fail.Exception(message, pytrace=False) from None

    def teardown(self) -> None:
        self._stack.close()

    def judge(self, case: Case) -> Result:
        with self.suite.blas.limit(limits=1):
            return Examiner(case).result(self.worker, self.suite.name)

    def applicable(
        self, entries: tuple[expectations.Expectation, ...], case: Case
    ) -> list[expectations.Expectation]:
        named = [entry for entry in entries if entry.names_case(case.id)]
        environment = self.worker.environment() if any(entry.library for entry in named) else None
        return [entry for entry in named if entry.applies(self.target.name, environment)]

    def needless(self, case: Case) -> str | None:
        """What is wrong with the expectations, given that `case` has passed."""
        for entry in self.suite.expectations:
            if entry.names_target(self.target.name) and entry.names_case(case.id):
                if self.applicable((entry,), case):
                    return f"Unexpected pass of a case that is expected to fail: {entry.reason}"
                if entry.lacks_library(self.worker.environment()):
                    return f"Stale expectation ({entry.reason}): {entry.library} was not loaded."
        return None


class CaseTest(pytest.Item):
    def __init__(self, *, tests: TargetTests, case: Case, **arguments: Any) -> None:
        super().__init__(**arguments)
        self._tests = tests
        self._case = case

    def runtest(self) -> None:
        tests, case = self._tests, self._case
        result = tests.judge(case)
        if result.status is Status.UNSUPPORTED:
            pytest.skip(printable(result.detail))
        if tests.suite.strict and result.status is Status.PASS and (remark := tests.needless(case)):
            pytest.fail(printable(remark), pytrace=False)
        if result.status is Status.PASS:
            if expected := tests.applicable(tests.suite.expectations, case):
                # pytest reports XPASS, and fails the test where its `xfail_strict` setting is on.
                self.add_marker(pytest.mark.xfail(reason=expected[0].reason))
            return
        entries = (*tests.suite.expectations, *expectations.known_faults(tests.target.name))
        if known := expectations.mark(result, tests.applicable(entries, case)).known:
            pytest.xfail(printable(known.reason))
        lines = [
            f"{each.check}: observed {each.observed}; expected {each.expected}" for each in result.findings
        ]
        name = tests.target.name
        if name.rpartition(":")[0].endswith(".py"):  # named from the configuration's folder, and pasted here
            name = targets.resolve(tests.target.option).name
        command = shlex.join(["chol-conformance", "replay", case.id, "--target", name])
        replay = ReplayOptions.of(None, tests.suite.timeout).complete(command)
        text = "\n".join([*(lines or [f"{result.status}: {result.detail}"]), f"Replay with: {replay}"])
        pytest.fail(printable(text, multiline=True), pytrace=False)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, f"{self._tests.target.name} {self.name}"
