"""The parent's hold on one worker process: start it, ask it, watch its output, and end it."""

from __future__ import annotations

import contextlib
import math
import os
import select
import signal
import socket
import subprocess
import threading
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import chol
from chol.errors import CholError
from chol_conformance.model.outcome import Mishap
from chol_conformance.worker.paths import without_absolute_paths
from chol_conformance.worker.wire import Channel

FLOOD_BYTES = 16 << 20
_TAIL_BYTES = 4096
_WATCH_SECONDS = 0.1
_EXIT_SECONDS = 30  # a process can take long to give a GPU's memory back

_BOOT = Path(__file__).with_name("boot.py")
_LENT = (Path(chol.__file__).parent, Path(__file__).parents[1])


class RequestError(CholError):
    """A request to a worker raised, or the process ended or had to be ended before it answered."""

    def __init__(self, mishap: Mishap, detail: str) -> None:
        super().__init__(without_absolute_paths(detail))
        self.mishap = mishap


class Process:
    """A thread drains its output and enforces the limits, so that asking can simply block."""

    def __init__(self, python: str, variables: Mapping[str, str]) -> None:
        ours, theirs = socket.socketpair()
        self._channel = Channel(ours)
        with theirs, contextlib.ExitStack() as on_failure:
            on_failure.callback(self._channel.close)
            self._guardian = subprocess.Popen(
                [python, "-P", "-u", str(_BOOT), str(theirs.fileno()), *map(str, _LENT)],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                bufsize=0,
                env=variables,
                pass_fds=[theirs.fileno()],
                start_new_session=True,  # Ctrl-C is for the parent to handle
            )
            on_failure.pop_all()
        self._tail = b""
        self._written = 0
        self._timeout = math.inf
        self._waited = 0.0
        self._breach: RequestError | None = None
        self._stopped = False
        self._watcher = threading.Thread(target=self._watch, daemon=True)
        self._watcher.start()

    def ask(self, message: object, timeout: float) -> Any:
        """The answer to `message`. After any exception, `RequestError` included, the process is gone."""
        self._waited = 0.0
        self._timeout = timeout
        try:
            self._channel.send(message)
            answer = self._channel.receive()
        except (EOFError, OSError):
            # The socket closes a moment before the exit; killing the worker now would hide its own status.
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._guardian.wait(0 if self._breach else _EXIT_SECONDS)
            self.stop()
            raise self._breach or RequestError(Mishap.CRASH, self._obituary()) from None
        except BaseException:
            self.stop()
            raise
        self._tail, self._written, self._timeout = b"", 0, math.inf
        if self._breach:
            self.stop()
            raise self._breach
        return answer

    def stop(self) -> None:
        """Kill the worker, busy or not, and wait until it and all that it started are gone."""
        assert self._guardian.stdin is not None
        self._guardian.stdin.close()
        try:
            self._guardian.terminate()  # a fork of this process may still hold the pipe open
            self._guardian.wait(_EXIT_SECONDS)
        except subprocess.TimeoutExpired:
            self._guardian.kill()
            self._guardian.wait()
        self._stopped = True
        self._watcher.join()
        self._channel.close()

    def _watch(self) -> None:
        assert self._guardian.stdout is not None
        with self._guardian.stdout as output:
            poll = select.poll()
            poll.register(output, select.POLLIN)
            while True:
                began = time.monotonic()
                if poll.poll(_WATCH_SECONDS * 1000):
                    if not (chunk := os.read(output.fileno(), 1 << 16)):
                        return
                    self._tail = (self._tail + chunk[-_TAIL_BYTES:])[-_TAIL_BYTES:]
                    self._written += len(chunk)
                elif self._stopped:
                    return
                # Time for which this process was suspended is not the target's.
                self._waited += min(time.monotonic() - began, 10 * _WATCH_SECONDS)
                if not self._breach:
                    self._enforce_limits()

    def _enforce_limits(self) -> None:
        if self._written > FLOOD_BYTES:
            self._breach = RequestError(Mishap.ERROR, f"wrote more than {FLOOD_BYTES >> 20} MiB of output")
        elif self._waited > self._timeout:
            self._breach = RequestError(Mishap.TIMEOUT, f"no answer within {round(self._timeout, 1):g} s")
        else:
            return
        with contextlib.suppress(OSError):
            self._channel.connection.shutdown(socket.SHUT_RDWR)

    def _obituary(self) -> str:
        status = self._guardian.returncode
        try:
            death = f"killed by {signal.Signals(-status if status < 0 else status - 128).name}"
        except ValueError:
            death = f"exited with status {status}"
        lines = [line.strip() for line in self._tail.decode(errors="replace").splitlines() if line.strip()]
        return f"{death}; its last output: {' | '.join(lines[-2:])[:300]}" if lines else death
