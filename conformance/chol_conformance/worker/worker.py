"""A target in its own process, which is replaced whenever a case leaves it dead, stuck or poisoned."""

from __future__ import annotations

import contextlib
import math
import os
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self, TypeVar

from chol.errors import CholError, InputError, UnavailableError
from chol_conformance.model.case import Case, Scenario
from chol_conformance.model.contract import Contract
from chol_conformance.model.outcome import Call, Mishap, Outcome, Raised
from chol_conformance.operations import DEFINITIONS
from chol_conformance.targets.target import Target
from chol_conformance.worker.availability import Interpreter, why_unavailable
from chol_conformance.worker.paths import without_absolute_paths
from chol_conformance.worker.process import Process, RequestError
from chol_conformance.worker.scenarios import is_healthy, perform
from chol_conformance.worker.service import Refusal
from chol_conformance.worker.survey import survey

if TYPE_CHECKING:
    from chol_conformance.records.record import Environment

_Answer = TypeVar("_Answer")

DEFAULT_TIMEOUT = 60.0
POISONED = "left the process unusable"
_START_SECONDS = 180.0  # importing a framework from a cold disk
_FLOPS_PER_EXTRA_SECOND = 5e7  # a correct target may be a loop in Python
_EXTRA_SECONDS_PER_MATRIX = 5e-4
_WITNESS_BYTES = 1 << 20
_BLIND_RESTARTS = 3
_MESSAGE_LENGTH = 600


class Worker:
    """A context manager. Entering it starts the process, or raises `UnavailableError` with the reason.

    Args:
        python: Another interpreter. It is lent chol's own packages and nothing else.
        env: Variables to set over this process's own.
        timeout: Seconds for one case. Large cases get more, in proportion to their arithmetic.
    """

    def __init__(
        self,
        target: Target,
        python: Interpreter = None,
        env: Mapping[str, str] | None = None,
        timeout: float = DEFAULT_TIMEOUT,
    ) -> None:
        self.target = target  # once started, as it declares itself in this environment
        self._python = python
        self._variables = {**_sharing_defaults(), **os.environ, **(env or {})}
        self._timeout = timeout
        self._process: Process | None = None
        self._witness: tuple[Case, Call] | None = None  # a small call that is known to work
        self._blind_restarts = 0

    def __enter__(self) -> Self:
        if reason := why_unavailable(self.target, self._python, self._variables):
            raise UnavailableError(reason)
        self._start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stop()

    @property
    def contract(self) -> Contract:
        return self.target.contract

    def run(self, case: Case, calls: Sequence[Call]) -> Outcome:
        """Whatever the target does, this returns, and the next case finds a sound process."""
        per_matrix = (
            _EXTRA_SECONDS_PER_MATRIX * (case.columns or 1)
            + DEFINITIONS[case.operation].flops(case) / _FLOPS_PER_EXTRA_SECOND
        )
        timeout = self._timeout + len(calls) * math.prod(case.batch) * per_matrix
        try:
            outcome = self.request(perform, case, tuple(calls), timeout=timeout)
        except RequestError as error:
            outcome = Outcome(mishap=error.mishap, detail=str(error))
        except CholError as error:
            outcome = Outcome(mishap=Mishap.ERROR, detail=f"it would not start again: {error}")
        if (surprise := _surprise(outcome)) and self._process:
            if self._is_poisoned(case):
                outcome = Outcome(mishap=Mishap.CRASH, detail=f"{POISONED}: {surprise}")
        elif self._witness is None and _can_witness(case, calls, outcome):
            self._witness = case, Call(calls[0].variant, calls[0].operands)
        return _publishable(outcome)

    def request(
        self, function: Callable[..., _Answer], *args: object, timeout: float | None = None
    ) -> _Answer:
        """`function(adapter, *args)` in the worker. It must be importable there, from chol's own packages.

        Raises:
            RequestError: It raised, crashed or timed out. The worker still takes requests.
        """
        process = self._process or self._start()
        self._process = None  # unless it answers, it is gone
        answer: _Answer | Refusal = process.ask((function, args), timeout or self._timeout)
        self._process = process
        if isinstance(answer, Refusal):
            raise RequestError(Mishap.ERROR, _one_line(answer.reason))
        return answer

    def environment(self) -> Environment:
        """What is in use now. Some libraries load on the first call, so ask after running cases."""
        from chol_conformance.records.record import Environment, Library

        if self._witness:  # the process may be a new one
            self._passes_health_check()
        try:
            found: dict[str, Any] = self.request(survey, timeout=_START_SECONDS)
        except RequestError:
            self._stop()  # the last case may have left a thread behind that kills it
            found = self.request(survey, timeout=_START_SECONDS)
        return Environment(**{**found, "libraries": tuple(Library(*each) for each in found["libraries"])})

    def _start(self) -> Process:
        process = Process(os.fspath(self._python or sys.executable), self._variables)
        try:
            answer = process.ask(self.target, max(self._timeout, _START_SECONDS))
        except RequestError as error:
            raise UnavailableError(_one_line(f"it did not start: {error}")) from None
        if isinstance(answer, Refusal):
            process.stop()
            raise (InputError if answer.bad_input else UnavailableError)(_one_line(answer.reason))
        self._process, self.target = process, answer
        return process

    def _stop(self) -> None:
        process, self._process = self._process, None
        if process:
            process.stop()

    def _is_poisoned(self, case: Case) -> bool:
        """After an unexpected error: does work that succeeded before now fail? If so, stop the process."""
        poisoned = not self._passes_health_check()
        # Until a call has worked there is no telling; and a failed capture can damage what no check reaches.
        blind = self._witness is None and self._blind_restarts < _BLIND_RESTARTS
        self._blind_restarts += blind
        if poisoned or blind or case.scenario in (Scenario.GRAPH, Scenario.THREADS):
            self._stop()
        return poisoned

    def _passes_health_check(self) -> bool:
        with contextlib.suppress(RequestError):
            return self.request(is_healthy, self._witness)
        return False


def _sharing_defaults() -> dict[str, str]:
    """Many workers run at once. Thread pools that spin slow them all, and JAX would take most of the GPU."""
    return {
        "OPENBLAS_NUM_THREADS": os.environ.get("OMP_NUM_THREADS", "1"),
        "OMP_WAIT_POLICY": "PASSIVE",
        "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
    }


def _surprise(outcome: Outcome) -> str | None:
    """The first error that is not the target's way to report a matrix."""
    if outcome.mishap is Mishap.ERROR:
        return outcome.detail
    errors = (reply.raised for reply in outcome.replies if reply.raised)
    return next((f"{e.kind}: {e.message}" for e in errors if not e.not_positive_definite), None)


def _can_witness(case: Case, calls: Sequence[Call], outcome: Outcome) -> bool:
    return (
        case.scenario is Scenario.PLAIN
        and bool(outcome.replies)
        and outcome.replies[0].raised is None
        and case.rows * case.n * math.prod(case.batch) > 0
        and calls[0].operands[0].buffer.nbytes <= _WITNESS_BYTES
    )


def _publishable(outcome: Outcome) -> Outcome:
    def clean(raised: Raised) -> Raised:
        return replace(raised, message=_one_line(raised.message))

    replies = tuple(replace(r, raised=clean(r.raised)) if r.raised else r for r in outcome.replies)
    return Outcome(replies, outcome.mishap, _one_line(outcome.detail))


def _one_line(text: str) -> str:
    line = " ".join(without_absolute_paths(text[: 20 * _MESSAGE_LENGTH]).split())
    return line if len(line) <= _MESSAGE_LENGTH else f"{line[:_MESSAGE_LENGTH]}..."
