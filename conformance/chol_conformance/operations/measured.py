"""Operations that are judged as LAPACK's testers judge: by measures of their results."""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Iterable
from typing import Any

import numpy as np

from chol_conformance.checks.examination import Check, Examination, chunks
from chol_conformance.checks.info import describe_raised
from chol_conformance.checks.measure import Measure
from chol_conformance.inputs.trial import Trial
from chol_conformance.model.case import Truth
from chol_conformance.model.contract import Contract, Failure, NonFinite
from chol_conformance.model.outcome import Array, Raised
from chol_conformance.operations.definition import Assertions, Definition


class Measured(Definition):
    """A member with an answer gets a finite one within every bound. One with none must not seem to."""

    @staticmethod
    @abstractmethod
    def measures(*stacks: Any, **settings: Any) -> Iterable[Measure]:
        """From stacks of the operands and then of the results. Scripts get a copy, so it uses only NumPy."""

    def settings(self, trial: Trial) -> dict[str, Any]:
        """The keyword arguments of `measures`, as plain values."""
        return self.options(trial.case)

    def excused(self, found: Examination, trial: Trial) -> Array:
        """The members that have a result even if their `info` is not 0."""
        return np.zeros(len(trial.pivots), bool)

    def may_raise(self, trial: Trial, contract: Contract) -> type[Exception] | None:
        if trial.truth is Truth.FAILS:
            return Exception
        return np.linalg.LinAlgError if trial.truth is Truth.BORDERLINE else None

    def check_raised(self, found: Examination, raised: Raised, trial: Trial, contract: Contract) -> None:
        allowed = self.may_raise(trial, contract)
        if allowed is not Exception and not (allowed and raised.not_positive_definite):
            found.report(Check.EXCEPTION, describe_raised(raised), "a result")

    def check(self, found: Examination, trial: Trial, contract: Contract) -> None:
        hopeless = (trial.pivots > 0) & (trial.truth is Truth.FAILS)
        non_finite = sum((~np.isfinite(output)).sum(axis=(1, 2)) for output in found.outputs)
        info = np.zeros(len(hopeless), int) if found.info is None else found.info
        self.check_hopeless(found, hopeless & (info == 0) & (non_finite == 0), trial, contract)
        role = found.beside_bad if hopeless.any() else None
        answered = ~hopeless & ((info == 0) | self.excused(found, trial))
        gave_up = ~answered & ((trial.pivots == 0) | (trial.truth is Truth.FACTORS))
        found.report_members(role or Check.FALSE_FAILURE, gave_up, lambda m: (f"info = {info[m]}", "0"))
        if trial.truth is Truth.BORDERLINE:
            answered &= ~(may_overflow(trial.members()) & (non_finite > 0))
        found.rows = answered * max(trial.case.n, trial.case.rows)
        found.report_members(
            role or Check.NON_FINITE,
            answered & (non_finite > 0),
            lambda m: (f"{np.asarray(non_finite)[m]} entries that are NaN or Inf", "none"),
        )
        judged, settings = answered & (non_finite == 0), self.settings(trial)
        for part in chunks(*trial.stacks):
            stacks = (stack[part] for stack in (*trial.stacks, *found.outputs))
            for measure in self.measures(*stacks, **settings, **self.conceded(found, part)):
                found.report_measure(role or Check(measure.check), measure, judged[part], part.start)

    def conceded(self, found: Examination, members: slice) -> dict[str, Any]:
        """Arguments of `measures` that come from the target's own account of its error."""
        return {}

    def check_hopeless(self, found: Examination, silent: Array, trial: Trial, contract: Contract) -> None:
        """`silent` marks the members that have no answer, and got a finite one with no error."""
        tainted = not all(np.isfinite(stack).all() for stack in trial.stacks)
        if contract.non_finite is NonFinite.UNDEFINED if tainted else contract.failure is Failure.UNDEFINED:
            return
        why = "the input holds NaN or Inf" if tainted else "it has no finite answer"
        expected = f"an error, or NaN or Inf in the result: {why}"
        found.report_members(
            Check.MISSED_FAILURE, silent, lambda _: ("a finite result and no error", expected)
        )

    def promised(self, found: Examination, contract: Contract) -> Array:
        assert found.rows is not None
        return (found.rows > 0)[:, None, None]

    def demand(self, trial: Trial) -> str:
        if trial.truth is Truth.FAILS:
            which = "one member " if trial.case.batch else ""
            return f"{which}has no answer, so it must get an error, NaN or Inf"
        if trial.truth is Truth.BORDERLINE:
            return "borderline: it may be refused, but a result must be finite and accurate"
        return "must give a finite, accurate result"

    def assertions(self, check: str, found: Examination, trial: Trial, contract: Contract) -> Assertions:
        member = found.culprits.get(Check(check), 0)
        count = math.prod(trial.case.batch)
        operands = ", ".join(
            f"stacked(given[{i}], {stack.shape})[{member}:{member + 1}]"
            for i, stack in enumerate(trial.stacks)
        )
        results = ", ".join(
            f"outputs[{i}].reshape{output.shape}[{member}:{member + 1}]"
            for i, output in enumerate(found.outputs)
        )
        lines = [
            f"results = [{results}]",
            f"code = 0 if info is None else int(np.broadcast_to(np.ravel(info), {count})[{member}])",
            "finite = all(np.isfinite(result).all() for result in results)",
        ]
        if check == Check.MISSED_FAILURE:
            lines.append('assert code or not finite, f"no failure is signalled:\\n{results}"')
        elif check == Check.FAILURE_FILL:
            lines.append('assert np.isnan(results[0]).all(), f"a failed factor gives\\n{results[0]}"')
        elif not found.outputs[0].size:
            lines = ['assert info is None or not np.any(info), f"info = {info} for an empty matrix"']
        elif check == Check.WRONG_PIVOT:
            lines.append(self.info_assertion())
        else:
            settings = self.settings(trial) | self.conceded(found, slice(member, member + 1))
            arguments = "".join(f", {name}={value!r}" for name, value in settings.items())
            lines += [
                *(() if self.excused(found, trial)[member] else ['assert code == 0, f"info = {code}"']),
                'assert finite, f"the result is not finite:\\n{results}"',
                f"for measure in {self.measures.__name__}({operands}, *results{arguments}):",
                "    value = measure.values[0]",
                '    assert value <= measure.bound, f"{measure.formula} = {value:.3g}"',
            ]
            return Assertions("\n".join(lines), (self.measures, stacked))
        return Assertions("\n".join(lines))

    def info_assertion(self) -> str:
        """A statement on `code` and `results`, for an operation whose `info` names a place."""
        raise NotImplementedError


def may_overflow(members: Array) -> Array:
    """The members so large that a right answer, or a step on the way to one, may not be representable."""
    return np.asarray(
        np.abs(members).max(axis=(1, 2)) > np.finfo(members.dtype).max / (4 * max(members.shape[1:]))
    )


def stacked(operand: Array, shape: tuple[int, int, int]) -> Array:
    """One matrix for each member, though the operand be a vector, or shared by all of them."""
    return np.broadcast_to(operand.reshape(-1, *shape[1:]), shape)
