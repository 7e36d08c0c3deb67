"""Lanes: processes that each take a few targets through the cases, and send back what happens.

A lane waits while its worker computes, and the worker waits while the lane judges, so a lane fills one core.
"""

from __future__ import annotations

import ctypes
import multiprocessing
import os
import signal
import sys
import threading
import traceback
from collections import deque
from collections.abc import Generator, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess

from threadpoolctl import threadpool_limits

from chol.errors import CholError, InputError, UnavailableError
from chol_conformance.model.contract import Contract
from chol_conformance.records.record import Environment, Result
from chol_conformance.run.attempt import Examiner
from chol_conformance.run.division import divide
from chol_conformance.run.plan import Plan, Setting
from chol_conformance.targets import resolve
from chol_conformance.worker import Worker, why_unavailable

GRACE_SECONDS = 5.0
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


@dataclass(frozen=True, slots=True)
class Stopped:
    """The target would not start, or would not start again."""

    reason: str
    bad_input: bool = False  # the fault is in how it was named or declared


Event = tuple[str, Environment | Contract | Result | Stopped]


def drive(plan: Plan, setting: Setting) -> Iterator[Event]:
    """Run the plan in this process. A target's environment and contract precede its results."""
    # With one BLAS thread, the judge's figures do not depend on how the work was divided.
    with ExitStack() as stack, threadpool_limits(1):
        workers: dict[str, Worker] = {}
        for name in plan.targets:
            worker = Worker(
                resolve(name),
                setting.python,
                setting.variables,
                timeout=plan.timeout,
            )
            try:
                workers[name] = stack.enter_context(worker)
                yield name, worker.environment()
                yield name, worker.contract
            except CholError as error:
                workers.pop(name, None)
                yield name, Stopped(str(error), isinstance(error, InputError))
        due = {name: set(plan.due(worker.contract)) for name, worker in workers.items()}
        for case in plan.cases:
            examiner = Examiner(case, plan.matrices)
            for name, worker in workers.items():
                if case in due[name]:
                    yield name, examiner.result(worker, plan.suite, plan.repeat)
        for name, worker in workers.items():
            try:
                yield name, worker.environment()  # frameworks map some libraries only when they need them
            except CholError as error:
                yield name, Stopped(str(error))


def drive_in_lanes(plan: Plan, setting: Setting) -> Generator[Event, None, None]:
    """Like `drive`, on up to `plan.jobs` cores."""
    reasons = {name: why_unavailable(resolve(name), setting.python) for name in plan.targets}
    yield from ((name, Stopped(reason)) for name, reason in reasons.items() if reason)
    jobs = 1 if plan.suite == "huge" else plan.jobs  # one huge case can fill a GPU
    ready = tuple(name for name, reason in reasons.items() if not reason)
    waiting = deque(divide(replace(plan, targets=ready, jobs=jobs)))
    lanes: dict[Connection, BaseProcess] = {}
    try:
        while waiting or lanes:
            while waiting and len(lanes) < jobs:
                lanes.update([_start(waiting.popleft(), setting)])
            yield from _collect(lanes)
    finally:
        for reader, lane in lanes.items():
            lane.terminate()
            reader.close()
        for lane in lanes.values():
            lane.join(GRACE_SECONDS)
            lane.kill()


def _start(plan: Plan, setting: Setting) -> tuple[Connection, BaseProcess]:
    context = multiprocessing.get_context("spawn")
    reader, writer = context.Pipe(duplex=False)
    lane = context.Process(target=_lane, args=(plan, setting, writer))
    with writer, _deaf_to_ctrl_c():
        lane.start()
    return reader, lane


def _collect(lanes: dict[Connection, BaseProcess]) -> Iterator[Event]:
    """An event from each lane that has one. Lanes that have finished are taken out."""
    ready = wait(list(lanes))
    for reader in [reader for reader in lanes if reader in ready]:
        if event := _receive(reader, lanes[reader]):
            yield event
        else:
            lanes.pop(reader).join()
            reader.close()


def _receive(reader: Connection, lane: BaseProcess) -> Event | None:
    """The lane's next event, or None when it has finished."""
    try:
        message: Event | Exception | None = reader.recv()
    except EOFError:
        lane.join(GRACE_SECONDS)
        raise UnavailableError(
            f"a process of the harness died with status {lane.exitcode}, perhaps for lack of memory. "
            "Try again with --jobs 1."
        ) from None
    if isinstance(message, Exception):
        raise message
    return message


@contextmanager
def _deaf_to_ctrl_c() -> Iterator[None]:
    """A lane inherits this: a terminal sends Ctrl-C to it too, and that must not pass for its death."""
    before = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, before)


def _lane(plan: Plan, setting: Setting, parent: Connection) -> None:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    threading.Thread(target=_follow_parent, daemon=True).start()
    _keep_freed_memory()
    events = drive(plan, setting)
    with suppress(BrokenPipeError):
        try:
            for event in events:
                parent.send(event)
            parent.send(None)
        except (CholError, OSError, MemoryError) as error:
            parent.send(error)
        except Exception:
            parent.send(RuntimeError(traceback.format_exc()))


def _keep_freed_memory() -> None:
    """glibc would hand each case's arrays back to the system, and a seventh of the time go to page faults."""
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        mallopt(_M_TRIM_THRESHOLD, 64 << 20)


def _follow_parent() -> None:
    """However the run ends, its lanes end too, and close their workers."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os.kill(os.getpid(), signal.SIGTERM)
