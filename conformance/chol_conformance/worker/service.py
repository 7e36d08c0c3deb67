"""The worker's side: open the target, then answer requests until the parent closes the connection."""

from __future__ import annotations

import os
import socket
import sys
import traceback
from dataclasses import dataclass

from chol.errors import CholError, InputError
from chol_conformance.targets.adapter import Adapter
from chol_conformance.targets.libraries import adapter_for
from chol_conformance.targets.target import Target
from chol_conformance.worker.wire import Channel


@dataclass(frozen=True, slots=True)
class Refusal:
    """Sent in place of an answer, when a request raised."""

    reason: str
    bad_input: bool


def serve(socket_fd: int) -> None:
    """The first message is the target. Each later one is a function and what it takes after the adapter."""
    del sys.argv[1:]  # they are not for the target's code to parse
    channel = Channel(socket.socket(fileno=socket_fd))
    try:
        adapter = _open(channel.receive())
    except Exception as error:
        channel.send(_refusal(error))
        return
    channel.send(adapter.target)
    while True:
        function, arguments = channel.receive()
        try:
            answer = function(adapter, *arguments)
        except Exception as error:
            answer = _refusal(error)
        channel.send(answer)
        del answer, arguments


def _open(target: Target) -> Adapter:
    if os.environ.get("CHOL_CUSOLVER"):
        # Importing CuPy or a framework maps its own cuBLAS, after which another release may not load.
        import chol.cuda

        chol.cuda.load()
    return adapter_for(target)


def _refusal(error: Exception) -> Refusal:
    if isinstance(error, CholError):
        return Refusal(str(error), isinstance(error, InputError))
    last = traceback.extract_tb(error.__traceback__)[-1]
    where = "" if last.filename.startswith("<") else f" ({last.filename}, line {last.lineno})"
    return Refusal(f"{type(error).__name__}: {error}{where}", bad_input=False)
