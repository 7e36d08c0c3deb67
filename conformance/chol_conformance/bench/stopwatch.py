"""The timing loop. It reads the host's clock, which is the one clock that all libraries share."""

from __future__ import annotations

import gc
import itertools
import math
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

_Input = TypeVar("_Input")
_Result = TypeVar("_Result")

_SAMPLES = 11
_FEWEST_SAMPLES = 3
PATIENCE = 2.0  # seconds, after which the fewest samples will do
_SAMPLE_SECONDS = 0.003  # long enough that the one wait at its end does not count

_PAST_THE_CACHE = 256 << 20
_MOST_COPIES = 32


class Run(NamedTuple):
    """The times of a call, and what its last made of its first operand."""

    seconds: tuple[float, ...]
    operand: Any
    result: Any
    info: Any | None


def copies_for(size: int) -> int:
    """How many inputs of `size` bytes to take in turn, so that each leaves the cache between uses."""
    return min(math.ceil(_PAST_THE_CACHE / size), _MOST_COPIES)


def time_calls(
    call: Callable[[_Input], _Result],
    inputs: Sequence[_Input],
    wait: Callable[[_Result], object],
    restore: Callable[[], object] | None = None,
    patience: float = PATIENCE,
) -> tuple[tuple[float, ...], _Result]:
    """Seconds per call, and the last result. A sample is calls in a row, and a wait for the last of them.

    `restore` is for calls that overwrite their input. It runs before each sample, off the clock.
    """
    rotation = itertools.cycle(inputs)

    def sample(calls: int) -> tuple[float, _Result]:
        if restore:
            restore()
        start = time.perf_counter()
        for each in itertools.islice(inputs if restore else rotation, calls):
            result = call(each)
        wait(result)
        return (time.perf_counter() - start) / calls, result

    gc.disable()
    try:
        sample(1)  # compiles, loads and allocates
        estimate = sample(1)[0]
        if estimate < 10 * _SAMPLE_SECONDS:
            estimate = min(estimate, sample(1)[0], sample(1)[0])
        calls = math.ceil(_SAMPLE_SECONDS / estimate)
        calls = min(calls, len(inputs)) if restore else calls
        if calls > 1:
            sample(calls)  # the memory pool grows to hold several results
        seconds: list[float] = []
        while True:
            elapsed, result = sample(calls)
            seconds.append(elapsed)
            if len(seconds) >= (_SAMPLES if sum(seconds) * calls < patience else _FEWEST_SAMPLES):
                return tuple(seconds), result
            del result
    finally:
        gc.enable()
