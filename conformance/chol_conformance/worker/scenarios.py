"""Carrying out a case in the worker: one function per scenario, from a call to its replies."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from chol_conformance.model.case import Case, Scenario
from chol_conformance.model.outcome import Call, Mishap, Operand, Outcome, Raised, Reply, Variant
from chol_conformance.targets.adapter import Adapter, Answer
from chol_conformance.targets.arrays.interface import Arrays, StreamedArrays, UnsupportedError
from chol_conformance.targets.target import Device, Target
from chol_conformance.worker.staging import Stage, decoy

_ROUNDS = 6
_LATER_CALLS = 4  # enough to go round a small ring of buffers


def perform(adapter: Adapter, case: Case, calls: Sequence[Call]) -> Outcome:
    """A reply for each call, in order, then any further results of the same calls."""
    try:
        accepted = [Call(call.variant, adapter.accept(case, call.operands)) for call in calls]
        for operands in calls[0].before:
            Stage(adapter, case, adapter.accept(case, operands)).attempt()
        if ordered := _ON_A_STREAM.get(case.scenario):
            replies = [ordered(adapter, case, call) for call in accepted]
        else:
            replies = _in_turn(adapter, case, accepted)
        if case.scenario is Scenario.THREADS:
            replies += _in_threads(adapter, case, accepted[0])
        elif calls[0].probes_state and _can_refill(adapter.target):
            replies.append(_between_decoys(adapter, case, accepted[0]))
        elif calls[0].before and case.layout == "c" and _can_refill(adapter.target):
            replies.append(_in_the_same_memory(adapter, case, accepted[0], calls[0].before[-1]))
    except UnsupportedError as refusal:
        return Outcome(mishap=Mishap.UNSUPPORTED, detail=str(refusal))
    return Outcome(tuple(replies))


def is_healthy(adapter: Adapter, witness: tuple[Case, Call] | None) -> bool:
    """Whether a call that worked before still works. A broken CUDA context raises at the first copy."""
    adapter.arrays.download(adapter.arrays.upload(np.ones(1, np.float32)))
    return witness is None or perform(adapter, witness[0], [witness[1]]).replies[0].raised is None


def _in_turn(adapter: Adapter, case: Case, calls: Sequence[Call]) -> list[Reply]:
    """One call after another, and one wait for the device at the end."""

    def attempt(stage: Stage) -> Answer | Raised:
        with adapter.arrays.dirty_memory():
            return stage.attempt()

    stages = [Stage(adapter, case, call.operands) for call in calls]
    if adapter.target.library == "function":  # it has not promised to follow the caller's stream
        adapter.arrays.wait(stages[-1].buffers[-1])
    answers: Iterable[Answer | Raised] = map(attempt, stages)
    if adapter.target.binding:
        # Its results have memory of their own. Each turn from kernels to copies gives up a shared GPU.
        answers = list(answers)
    replies = [
        stage.collect(call.variant, answer)
        for stage, call, answer in zip(stages, calls, answers, strict=True)
    ]
    return [reply() for reply in replies]


def _can_refill(target: Target) -> bool:
    """Whether its arrays can be given new values in place, at no cost in waiting."""
    return target.device is Device.CPU and target.arrays in ("numpy", "torch")


def _between_decoys(adapter: Adapter, case: Case, call: Call) -> Reply:
    """A result cached by address is the first decoy's, and one in a reused buffer becomes a later one's."""
    stage, deliver = _warmed_up(adapter, case, call)
    deliver()
    answer = stage.attempt()
    later = Stage(adapter, case, tuple(map(decoy, call.operands)))
    for _ in range(_LATER_CALLS):
        later.attempt()
    return stage.collect(Variant.REPEAT, answer)()


def _in_the_same_memory(adapter: Adapter, case: Case, call: Call, earlier: tuple[Operand, ...]) -> Reply:
    """State that is keyed on the address as well shows only where the input replaces its look-alike."""
    stage, deliver = _warmed_up(adapter, case, call, adapter.accept(case, earlier))
    deliver()
    return stage.collect(Variant.REPEAT, stage.attempt())()


def _behind_late_input(adapter: Adapter, case: Case, call: Call) -> Reply:
    """Work that strays from the caller's stream runs before the input arrives, and meets the decoy."""
    arrays = _streamed(adapter)
    with arrays.own_stream(0):
        stage, deliver = _warmed_up(adapter, case, call)
        arrays.delay()
        deliver()
        return stage.collect(call.variant, stage.attempt())()


def _replayed(adapter: Adapter, case: Case, call: Call) -> Reply:
    """Work that the graph leaves out, or a decision made on the host, keeps the decoy's result."""
    arrays = _streamed(adapter)
    with arrays.own_stream(0):
        stage, deliver = _warmed_up(adapter, case, call)
        try:
            answer, replay = arrays.capture(stage.call)
        except UnsupportedError:
            raise
        except Exception as error:
            return stage.collect(call.variant, stage.describe(error))()
        replay()
        deliver()
        replay()
        return stage.collect(call.variant, answer)()


def _warmed_up(
    adapter: Adapter, case: Case, call: Call, start: tuple[Operand, ...] = ()
) -> tuple[Stage, Callable[[], None]]:
    """A stage that has run once on a decoy, and the function that enqueues the copy of the true input."""
    stage = Stage(adapter, case, call.operands, start=start or tuple(map(decoy, call.operands)))
    sources = [adapter.arrays.upload(operand.buffer) for operand in call.operands]
    stage.attempt()
    adapter.arrays.wait(stage.buffers[0])

    def deliver() -> None:
        for buffer, source in zip(stage.buffers, sources, strict=True):
            buffer[...] = source

    return stage, deliver


def _in_threads(adapter: Adapter, case: Case, call: Call) -> list[Reply]:
    """The threads take turns with the input and a decoy, so that state which they share mixes the two."""
    inputs = (call.operands, tuple(map(decoy, call.operands)))
    barrier = threading.Barrier(Arrays.STREAMS)

    def work(thread: int) -> list[Reply]:
        with adapter.arrays.own_stream(thread):
            try:
                stages = [Stage(adapter, case, inputs[(thread + turn) % 2]) for turn in range(_ROUNDS)]
            finally:
                barrier.wait()
            replies = [stage.collect(Variant.REPEAT, stage.attempt()) for stage in stages]
            return [reply() for reply in replies][thread % 2 :: 2]

    with ThreadPoolExecutor(Arrays.STREAMS) as pool:
        return [reply for replies in pool.map(work, range(Arrays.STREAMS)) for reply in replies]


def _streamed(adapter: Adapter) -> StreamedArrays:
    if not isinstance(adapter.arrays, StreamedArrays):
        raise UnsupportedError("its arrays have no CUDA streams to choose from")
    return adapter.arrays


_ON_A_STREAM = {Scenario.STREAM: _behind_late_input, Scenario.GRAPH: _replayed}
