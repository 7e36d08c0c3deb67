"""One call's operands in the target's own arrays, and what the call did to them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from chol.errors import CholError
from chol_conformance.model.case import ALIASING, Case, Scenario
from chol_conformance.model.outcome import Array, Operand, Raised, Reply, Variant
from chol_conformance.operations import DEFINITIONS
from chol_conformance.targets.adapter import Adapter, Answer
from chol_conformance.targets.arrays.interface import (
    GUARD_BYTE,
    Native,
    Pending,
    UnsupportedError,
    require_distinct_elements,
)


class Stage:
    """Operands uploaded with their gaps and guards. `start` says what the memory holds at first."""

    def __init__(
        self,
        adapter: Adapter,
        case: Case,
        operands: tuple[Operand, ...],
        start: tuple[Operand, ...] | None = None,
    ) -> None:
        self._adapter = adapter
        self._case = case
        self._out: Operand | None = None
        if case.scenario in ALIASING:
            self._out = _aliased_output(case, operands[0])
            operands = (replace(operands[0], buffer=self._out.buffer),)
        self._operands = operands
        self._may_overwrite = self._out is not None or adapter.overwrites_input(case)
        self.buffers, self._views = zip(*map(adapter.arrays.place, start or operands), strict=True)

    def call(self) -> Answer:
        options: dict[str, Native] = dict(DEFINITIONS[self._case.operation].options(self._case))
        if self._case.scenario is Scenario.IN_PLACE:
            options["out"] = self._views[0]
        elif self._out is not None:
            options["out"] = self._adapter.arrays.window(self.buffers[0], self._out)
        return self._adapter.call(self._case.operation, self._views, options)

    def attempt(self) -> Answer | Raised:
        try:
            return self.call()
        except UnsupportedError:
            raise
        except Exception as error:
            return self.describe(error)

    def describe(self, error: Exception) -> Raised:
        return Raised(type(error).__name__, str(error), self._adapter.says_not_positive_definite(error))

    def collect(self, variant: Variant, answer: Answer | Raised) -> Callable[[], Reply]:
        """Start to fetch all that the call produced. The returned function waits for it.

        The answer goes first, so that nothing but the target's own ordering makes it ready.
        """
        arrays = self._adapter.arrays
        raised, given = (answer, None) if isinstance(answer, Raised) else (None, answer)
        natives = given.outputs if given else ()
        outputs = [self._fetch(output, "result") for output in natives]
        aliased = not self._may_overwrite and any(
            arrays.overlap(x, held) for x in natives for held in self.buffers
        )
        info = self._fetch(given.info, "info") if given and given.info is not None else None
        guards = list(map(arrays.fetch, given.guards if given else ()))
        buffers = list(map(arrays.read_back, self.buffers, self._operands))

        def reply() -> Reply:
            inside, outside = self._changes([buffer() for buffer in buffers])
            outside |= any((guard() != GUARD_BYTE).any() for guard in guards)
            fetched = [output() for output in outputs]
            first, rest = next(iter(fetched), None), fetched[1:]
            admitted = given.admitted if given else None
            return Reply(
                variant,
                first,
                info() if info else None,
                raised,
                inside,
                outside,
                tuple(rest),
                aliased,
                admitted,
            )

        return reply

    def _fetch(self, array: Native, what: str) -> Pending:
        unusable = array is None or (what == "result" and isinstance(array, tuple))
        try:
            pending = None if unusable else self._adapter.arrays.fetch(array)
        except ValueError:
            if not isinstance(array, list):
                raise
            pending = None  # ragged, as [result, info] is

        def numbers() -> Array:
            host = pending() if pending else None
            if host is None or host.dtype.kind not in "biufc":
                results = ", ".join(DEFINITIONS[self._case.operation].results)
                raise CholError(
                    f"its {what} is {type(array).__name__}, not an array of numbers. "
                    f"A target returns {results}; or ({results}, info)."
                )
            return host

        return numbers

    def _changes(self, buffers: list[Array]) -> tuple[bool, bool]:
        """Whether the operands' elements, and the memory around them, have other bits than were sent."""
        inside = outside = False
        for operand, buffer in zip(self._operands, buffers, strict=True):
            differs = _words(buffer) != _words(operand.buffer)
            if not differs.any():
                continue
            changed = differs.reshape(operand.buffer.size, -1).any(axis=1)
            elements = _window_on(changed, operand)
            inside |= bool(elements.any())
            elements[...] = False
            if self._out is not None:
                _window_on(changed, self._out)[...] = False
            outside |= bool(changed.any())
        return inside and not self._may_overwrite, outside


def decoy(operand: Operand) -> Operand:
    """The same layout holding 9 I, which is valid for every operation and gives another result."""
    other = replace(operand, buffer=operand.buffer.copy())
    window = _window_on(other.buffer, operand)
    window[...] = 9 * np.eye(*window.shape[-2:]) if window.ndim > 1 else 9
    return other


def _aliased_output(case: Case, a: Operand) -> Operand:
    """Where the result goes: onto `a`, or one row and one column further on in a longer buffer."""
    require_distinct_elements(a)
    if case.scenario is Scenario.IN_PLACE:
        return a
    shift = abs(a.strides[-2]) + abs(a.strides[-1])
    longer = np.concatenate([a.buffer, np.full(shift, np.nan, a.buffer.dtype)], dtype=a.buffer.dtype)
    return replace(a, buffer=longer, offset=a.offset + shift)


def _window_on(buffer: Array, operand: Operand) -> Array:
    return replace(operand, buffer=buffer, writeable=True).view()


def _words(buffer: Array) -> Array:
    return buffer.view(np.uint32)
