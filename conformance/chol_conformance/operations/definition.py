"""What the rest of the suite asks of an operation."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

from chol_conformance.checks.examination import Examination
from chol_conformance.checks.info import read_info
from chol_conformance.inputs.draws import Draws
from chol_conformance.inputs.family import Family
from chol_conformance.inputs.trial import Trial
from chol_conformance.model.case import Case, Operation, Truth
from chol_conformance.model.contract import Contract
from chol_conformance.model.outcome import Array, Raised
from chol_conformance.model.verdict import Sketch


class Form(NamedTuple):
    """One member of a result. The dtype "integer" stands for any such."""

    shape: tuple[int, ...]
    dtype: str
    column: bool = False  # if it is a vector, it stands for a column and not for a row


@dataclass(frozen=True, slots=True)
class Assertions:
    """The part of a standalone script that judges a call.

    Its statements see the operands by name, `given` (copies of them from before the call), the results as
    `outputs`, and `info`.
    """

    statements: str
    needs: tuple[object, ...] = ()  # functions of the suite that they call, to be copied into the script


class Definition(ABC):
    """An operation. A target's call is `function(*operands, **options)`, and returns the results."""

    name: ClassVar[Operation]
    operands: ClassVar[tuple[str, ...]] = ("a",)
    results: ClassVar[tuple[str, ...]]
    families: ClassVar[Mapping[str, Family]]
    flags: ClassVar[tuple[str, ...]] = ()  # that a case may have, in the order of its id
    has_triangle: ClassVar[bool] = True
    has_sides: ClassVar[bool] = False  # a case has a number of right-hand sides
    rectangular: ClassVar[bool] = False
    hermitian: ClassVar[bool] = False  # the first operand is, so its diagonal is real
    takes_output: ClassVar[bool] = False  # the caller may say where the result goes
    counts_in_info: ClassVar[bool] = False  # a failure's `info` is promised, and not just that it is not 0
    takes_files: ClassVar[bool] = False  # a user's own matrix is a valid input

    @property
    def group(self) -> str:
        """The name under which it is chosen, and declared, with its companions."""
        return self.name.value

    # The input

    @abstractmethod
    def cases(self, suite: str) -> Iterable[Case]:
        """Its cases in the suite of that name. Those of its companions may come between them."""

    def why_invalid(self, case: Case) -> str | None:
        """Why no input can be made for a case whose every part is valid by itself."""
        return None

    def prerequisite(self, case: Case) -> Case | None:
        """For a call that no contract promises: the plainest such case. A target may refuse both."""
        return None

    def options(self, case: Case) -> dict[str, bool]:
        return {"upper": case.upper} if self.has_triangle else {}

    def sides(self, case: Case, members: Array, pivots: Array, draws: Draws) -> tuple[Array, ...]:
        """The operands after the first, as stacks."""
        return ()

    def oriented(self, case: Case, members: Array) -> Array:
        """The first operand, as a stack, from the members of the family."""
        return members

    def shaped(self, case: Case, stacks: tuple[Array, ...]) -> tuple[Array, ...]:
        """The operands as the target gets them."""
        return tuple(stack.reshape(*case.batch, *stack.shape[1:]) for stack in stacks)

    def read(self, case: Case, contract: Contract) -> Array | None:
        """A mask of the first operand's entries that the target may read. None if it may read all."""
        return None

    def foresee(self, members: Array) -> tuple[Truth, Array]:
        """For a user's own matrices: the truth about the worst, and the first pivot of each that may fail."""
        raise NotImplementedError

    def flops(self, case: Case) -> float:
        """Roughly, for one member: what a large case's time limit grows with."""
        return case.n**2 * (case.n / 3 + 2 * (case.columns or 0))

    # The verdict

    @abstractmethod
    def forms(self, case: Case) -> tuple[Form, ...]: ...

    def read_info(self, found: Examination, info: Array | None, contract: Contract) -> None:
        read_info(found, info, required=False)

    @abstractmethod
    def check_raised(self, found: Examination, raised: Raised, trial: Trial, contract: Contract) -> None: ...

    @abstractmethod
    def check(self, found: Examination, trial: Trial, contract: Contract) -> None:
        """Judge `found.outputs`, which have their forms and are not empty. Sets `found.rows`."""

    @abstractmethod
    def promised(self, found: Examination, contract: Contract) -> Array:
        """A mask, for any of the results, of the entries whose bits a repeat of the call must keep."""

    # The evidence

    def visible(self, found: Examination, trial: Trial, contract: Contract) -> tuple[Array, ...]:
        """The results, less what is only scratch space."""
        return found.outputs

    def reference(self, trial: Trial) -> Array | None:
        """LAPACK's result in double precision, if the trial has one right answer."""
        return None

    def sketch(self, found: Examination, member: int, trial: Trial, contract: Contract) -> Sketch | None:
        return None

    @abstractmethod
    def demand(self, trial: Trial) -> str:
        """What the trial's truth asks of a target, in a few words."""

    @abstractmethod
    def may_raise(self, trial: Trial, contract: Contract) -> type[Exception] | None:
        """The exceptions that are a right answer to the trial."""

    @abstractmethod
    def assertions(self, check: str, found: Examination, trial: Trial, contract: Contract) -> Assertions:
        """Source that fails for as long as `check` does."""
