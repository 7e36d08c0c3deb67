"""Making a plan known to the handler."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from typing import Any

from chol import _native
from chol._gpu import calls
from chol._gpu.device import Gpu
from chol._gpu.handles import HandleSet
from chol._gpu.plans import STREAM, Argument, Call, Launch, Repeat, Resource, Slot, Step
from chol._gpu.replay import CONFIGURATION_BYTES, GEOMETRY, Replay, extra_for, function_of
from chol._xla import callback, programs
from chol._xla.programs import ANYWHERE, Field, Program, Relative, Where


def handler() -> Any:
    """A ctypes function."""
    return callback.handler if _native.WHY_MISSING else programs.handler()


class Registration:
    """A plan as the handler knows it. It is for concrete arrays, whose calls pass through Python."""

    def __init__(self, replay: Replay) -> None:
        self.key = programs.key_for(replay.gpu.device.index, replay.plan)
        self._replay = replay
        self._steps: Sequence[Step] | None = None

    def refresh(self) -> None:
        """Call this before each run, so that exact kernels replace their stand-ins once the plan is hot."""
        replay = self._replay
        if _native.WHY_MISSING:
            replay.bind()  # here, where an error keeps its type
            callback.runs[self.key] = replay.run
            return
        replay.warm()
        if (steps := replay.steps) is not self._steps:
            register(self.key, replay, steps)
            self._steps = steps


def register(key: int, replay: Replay, steps: Sequence[Step], where: Where = ANYWHERE) -> None:
    """Give the C++ handler `steps`, the plan's or their stand-ins. Their kernels are compiled now."""
    with replay.gpu.current():
        _register(key, replay, steps, where)


def _register(key: int, replay: Replay, steps: Sequence[Step], where: Where) -> None:
    plan, gpu, program = replay.plan, replay.gpu, Program()
    lock = 0
    if plan.resources:
        # All programs on a GPU share one set of handles, so each waits for the last, on the host and there.
        lock, finished = 1 + gpu.device.index, _handles(gpu).finished
        steps = [Call("cuStreamWaitEvent", (STREAM, finished, 0)), *steps]
        steps.append(Call("cuEventRecord", (finished, STREAM)))

    def field(argument: Argument, turn: int = 0) -> Field:
        if not isinstance(argument, Slot):
            return argument
        if isinstance(argument.base, Resource):
            return _handles(gpu)[argument.base]
        offset = argument.offset + turn * argument.advance
        return Relative(programs.STREAM + plan.slots.index(argument.base), offset)

    for step, turn in _unrolled(steps):
        arguments = [field(argument, turn) for argument in step.arguments]
        if isinstance(step, Call):
            program.call(step.name, calls.address(step.name), arguments)
            continue
        geometry = GEOMETRY.pack(*step.grid, *step.block, step.shared)
        configuration = program.place(geometry, field(STREAM), bytes(CONFIGURATION_BYTES - len(geometry) - 8))
        size = sum(len(each) if isinstance(each, bytes) else 8 for each in arguments)
        extra = program.place(*extra_for(program.place(*arguments), program.place(size)))
        launch = (configuration, function_of(gpu, step), 0, extra)
        program.call(f"the launch of {step.name}", calls.address("cuLaunchKernelEx"), launch)
    program.register(key, len(plan.slots) - len(plan.resources) - 1, lock, where)


def _unrolled(steps: Sequence[Step]) -> Iterator[tuple[Launch | Call, int]]:
    for step in steps:
        if isinstance(step, Repeat):
            yield from ((call, turn) for turn in range(step.times) for call in step.calls)
        else:
            yield step, 0


@functools.cache
def _handles(gpu: Gpu) -> HandleSet:
    return HandleSet()
