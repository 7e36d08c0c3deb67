"""Timing rivals in turns, and judging a gain by its goal, for the benchmarks of PyTorch and JAX."""

import argparse
import os
import statistics
from collections.abc import Callable, Sequence

BATCHES = ((16384, 32), (1024, 128), (64, 512))
SINGLE = (1, 4096)
ROUND_SECONDS = 0.01

Timer = Callable[[int], float]  # makes this many calls, waits for them, and gives the seconds for one


def parser(description: str | None) -> argparse.ArgumentParser:
    os.environ.setdefault("CHOL_SPECIALIZE", "always")  # no stand-in for a kernel is timed
    return argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)


def shape(text: str) -> tuple[int, int]:
    batch, n = map(int, text.split("x"))
    return batch, n


def medians(timers: Sequence[Timer], rounds: int = 9, count: int | None = None) -> list[float]:
    """Unless a `count` is given, each makes enough calls to fill a round. The first ones are not kept."""
    first = [min(timer(1), timer(2)) for timer in timers]
    counts = [count or 1 + int(ROUND_SECONDS / each) for each in first]
    times = [[timer(calls) for timer, calls in zip(timers, counts, strict=True)] for _ in range(rounds)]
    return list(map(statistics.median, zip(*times, strict=True)))


def judged(gain: float, goal: float | None) -> str:
    return f"{gain:.2f}x" + (f" (goal {goal}x: {'met' if gain >= goal else 'MISSED'})" if goal else "")


def report(name: str, stock: float, own: float, goal: float | None = None) -> float:
    """Print a line, and return the gain."""
    gain = stock / own
    print(
        f"{name:<58} stock {1e6 * stock:7.0f} us, chol {1e6 * own:7.0f} us: {judged(gain, goal)}", flush=True
    )
    return gain
