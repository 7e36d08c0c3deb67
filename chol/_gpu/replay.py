"""Running a plan: its steps are bound to a GPU once, and each run only fills in the slots."""

from __future__ import annotations

import ctypes
import functools
import os
import struct
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from ctypes import addressof, byref, c_void_p
from typing import Any, TypeVar

from chol._gpu import calls, graphs, kernels
from chol._gpu.device import Gpu
from chol._gpu.plans import Call, Launch, LaunchPlan, Repeat, Slot, Step
from chol.cuda import driver
from chol.cuda.driver import Constant
from chol.errors import InputError

SPECIALIZE = "CHOL_SPECIALIZE"

# A launch as the driver reads it: `CUlaunchConfig` with no attributes, the arguments' size, the arguments.
GEOMETRY = struct.Struct("7I4x")
CONFIGURATION_BYTES = 56

_Address = TypeVar("_Address")
_Bound = Callable[[list[int]], None]
_Frame = tuple[memoryview, object, object]  # a packed launch as 64-bit words, its address, and `extra`


class Replay:
    """A plan on one GPU.

    Kernels that have stand-ins are not compiled in the caller's time, except for a graph, which would keep
    the stand-in for good. CHOL_SPECIALIZE makes that "always" or "never" instead of "hot".

    Attributes:
        frugal: Gives the replay of the same call, planned for when memory is short.
    """

    def __init__(self, gpu: Gpu, plan: LaunchPlan, frugal: Callable[[], Replay] | None = None) -> None:
        if plan.resources:
            gpu.require_libraries()
        self.gpu, self.plan, self.frugal = gpu, plan, frugal
        policy = os.environ.get(SPECIALIZE) or "hot"
        if policy not in ("hot", "always", "never"):
            raise InputError(f"{SPECIALIZE} is {policy!r}. Set it to hot, always or never, or unset it.")
        exact = {step.source for step in plan.steps if isinstance(step, Launch) and step.stand_in}
        self._awaited = {
            source for source in exact if policy == "hot" and not kernels.is_compiled(gpu, source)
        }
        self._calls_until_hot = gpu.settings.hot_elements / max(plan.elements, gpu.settings.call_elements)
        self.steps = _with_stand_ins(plan.steps) if self._awaited or policy == "never" else plan.steps
        self._bound: tuple[Sequence[Step], list[_Bound]] = ((), [])

    def run(self, values: list[int]) -> None:
        """Queue the work. `values` are those of the plan's slots, up to the workspace."""
        if self._awaited:
            self.warm(for_good=graphs.is_capturing(values[0]))
        steps, bound = self._bound
        if steps is not self.steps:
            bound = self.bind()
        get_context, context = _per_thread.context
        get_context(context)
        if context[0] == self.gpu.context and not self.plan.resources:
            for step in bound:
                step(values)
            return
        if context[0] is None:
            self.gpu.adopt_thread()
        with self.gpu.current(), self._borrowed(values[0]) as resources:
            for step in bound:
                step(values + resources)

    def in_place_of(self, shortage: Exception) -> Replay:
        """For a workspace that could not be had: a replay that needs less, or else that error again."""
        if self.frugal and (other := self.frugal()).plan.workspace < self.plan.workspace:
            return other
        raise shortage

    def bind(self) -> list[_Bound]:
        """Compile and load what `steps` need, if that has not been done."""
        if (steps := self.steps) is not self._bound[0]:
            self._bound = steps, [self._bind(step) for step in steps]
        return self._bound[1]

    def warm(self, *, for_good: bool = False) -> None:
        """Count a call, and move `steps` on to the exact kernels once they are there."""
        if not (awaited := self._awaited):
            return
        self._calls_until_hot -= 1
        is_hot = self._calls_until_hot <= 0
        if for_good or (is_hot and all(kernels.load_later(self.gpu, source) for source in awaited)):
            self.steps, self._awaited = self.plan.steps, set()

    @contextmanager
    def _borrowed(self, stream: int) -> Iterator[list[int]]:
        if not self.plan.resources:
            yield []
            return
        with self.gpu.handles.lend(stream) as handles:
            yield [handles[resource] for resource in self.plan.resources]

    def _bind(self, step: Step) -> _Bound:
        if isinstance(step, Launch):
            return _bind_launch(self.gpu, step, self.plan)
        repeat = step if isinstance(step, Repeat) else Repeat(1, (step,))
        return functools.partial(
            _repeat, repeat.times, [_BoundCall(call, self.plan) for call in repeat.calls]
        )


def function_of(gpu: Gpu, launch: Launch) -> int:
    return kernels.function(gpu, launch.source, launch.name, dynamic_shared=launch.shared > 0)


def extra_for(arguments: _Address, size: _Address) -> tuple[int | _Address, ...]:
    """The list that tells a launch where its packed arguments and their size are."""
    pointer, length = Constant.LAUNCH_PARAM_BUFFER_POINTER_AS_INT, Constant.LAUNCH_PARAM_BUFFER_SIZE_AS_INT
    return pointer, arguments, length, size, Constant.LAUNCH_PARAM_END_AS_INT


def _with_stand_ins(steps: Sequence[Step]) -> tuple[Step, ...]:
    return tuple(step.stand_in or step if isinstance(step, Launch) else step for step in steps)


class _BoundCall:
    def __init__(self, call: Call, plan: LaunchPlan) -> None:
        self._function = calls.caller(call.name)
        self._arguments = call.arguments
        self._slots = _slots(call.arguments, plan)

    def __call__(self, values: list[int], turn: int) -> None:
        arguments = list(self._arguments)
        for position, index, offset, advance in self._slots:
            arguments[position] = values[index] + offset + turn * advance
        self._function(*arguments)


def _repeat(times: int, bound: list[_BoundCall], values: list[int]) -> None:
    for turn in range(times):
        for call in bound:
            call(values, turn)


def _bind_launch(gpu: Gpu, launch: Launch, plan: LaunchPlan) -> _Bound:
    """The launch is packed once and passed by address, and a run writes only its pointers and stream."""
    codes = [f"{len(each)}s" if isinstance(each, bytes) else "q" for each in launch.arguments]
    size = struct.calcsize("".join(codes))
    geometry = GEOMETRY.pack(*launch.grid, *launch.block, launch.shared)
    fields = [geometry, Slot(plan.slots[0]), b"", size, *launch.arguments]
    codes = [f"{GEOMETRY.size}s", "q", "16s", "q", *codes]
    packed = struct.pack("".join(codes) + "0q", *(0 if isinstance(each, Slot) else each for each in fields))
    slots = [
        (struct.calcsize("".join(codes[: position + 1])) // 8 - 1, index, offset)
        for position, index, offset, _ in _slots(fields, plan)
    ]
    function, launch_kernel = c_void_p(function_of(gpu, launch)), _launcher()
    idle: list[_Frame] = []  # the driver reads one without the GIL, so each thread in a launch has its own

    def run(values: list[int]) -> None:
        try:
            frame = idle.pop()
        except IndexError:
            frame = _frame(packed)
        words, configuration, extra = frame
        for word, index, offset in slots:
            words[word] = values[index] + offset
        status = launch_kernel(configuration, function, None, extra)
        idle.append(frame)
        if status:
            raise calls.failure(f"the launch of {launch.name}", status)

    return run


def _frame(packed: bytes) -> _Frame:
    memory = (ctypes.c_uint64 * (len(packed) // 8)).from_buffer_copy(packed)
    size = addressof(memory) + CONFIGURATION_BYTES
    extra = extra_for(size + 8, size)
    return memoryview(memory).cast("B").cast("q"), byref(memory), byref((c_void_p * len(extra))(*extra))


def _slots(arguments: Sequence[object], plan: LaunchPlan) -> list[tuple[int, int, int, int]]:
    """For each slot: its position among `arguments`, the index of its value, its offset and its advance."""
    return [
        (position, plan.slots.index(each.base), each.offset, each.advance)
        for position, each in enumerate(arguments)
        if isinstance(each, Slot)
    ]


@functools.cache
def _launcher() -> Any:
    """With no declared argument types, ctypes passes its own objects as they are, which is faster."""
    return ctypes.CDLL(driver.LIBRARY).cuLaunchKernelEx


class _PerThread(threading.local):
    """Memory that the driver writes during a call."""

    @functools.cached_property
    def context(self) -> tuple[Any, Any]:
        """The function that finds the current one, too quick to release the GIL for, and where it puts it."""
        return ctypes.PyDLL(driver.LIBRARY).cuCtxGetCurrent, (c_void_p * 1)()


_per_thread = _PerThread()
