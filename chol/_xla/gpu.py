"""Programs for a traced call on GPUs: a plan for each size of shard, on each GPU that the call may run on."""

from __future__ import annotations

import functools
import itertools
import os
import threading
from contextlib import suppress

from chol._gpu import calls
from chol._gpu.backend import replay_of
from chol._gpu.device import Gpu
from chol._gpu.layout import dense_strides
from chol._gpu.replay import SPECIALIZE, Replay
from chol._primitives import GAUSSIAN_BACKWARD, Primitive
from chol._xla import plans, programs
from chol._xla.programs import Where
from chol._xla.shards import CustomCall, Request
from chol.errors import CholError

_compiling = threading.Lock()


def prepare(primitive: Primitive, request: Request, gpus: tuple[Gpu, ...]) -> CustomCall:
    first_column_major = primitive is GAUSSIAN_BACKWARD  # as the log-density leaves its factor
    shards = []
    for count, gpu in itertools.product(request.counts, gpus):
        forms = []
        for position, (dtype, member) in enumerate(zip(request.dtypes, request.shapes, strict=True)):
            strides = dense_strides((count, *member), column_major=first_column_major and not position)
            forms.append((dtype, (count, *member), strides, True))
        shards.append(
            (request.elements(count), count, replay_of(primitive.plan, gpu, *forms, *request.options, True))
        )
    return _register(tuple(shards))._replace(first_column_major=first_column_major)


@functools.lru_cache(maxsize=8192)
def _register(shards: tuple[tuple[int, int, Replay], ...]) -> CustomCall:
    key = programs.key_for(sorted({repr(replay.plan) for _, _, replay in shards}))
    awaited = []
    for elements, _, replay in shards:
        where = Where(elements, calls.address("cuCtxGetCurrent"), replay.gpu.context)
        plans.register(key, replay, replay.steps, where)
        if replay.steps is not replay.plan.steps and os.environ.get(SPECIALIZE) != "never":
            awaited.append((replay, where))
    if awaited:
        # Not a daemon: NVRTC crashes if the process exits under it.
        with suppress(RuntimeError):  # no thread can start once Python is shutting down
            threading.Thread(target=_specialize, args=(key, awaited), name="chol kernel compiler").start()
    (orders,) = {tuple(result.column_major for result in replay.plan.results) for _, _, replay in shards}
    return CustomCall(
        key, orders, workspace=max(-(-replay.plan.workspace // count) for _, count, replay in shards)
    )


def _specialize(key: int, awaited: list[tuple[Replay, Where]]) -> None:
    """Runs of a computation never reach Python to be counted, so it is taken to be hot from the start."""
    for replay, where in awaited:
        with _compiling, suppress(CholError):  # the stand-in goes on serving
            if threading.main_thread().is_alive():
                plans.register(key, replay, replay.plan.steps, where)
