"""Running a target in a process of its own, where a crash or a hang is the result of one case."""

from chol_conformance.worker.availability import why_unavailable
from chol_conformance.worker.process import RequestError
from chol_conformance.worker.worker import DEFAULT_TIMEOUT, Worker

__all__ = ["DEFAULT_TIMEOUT", "RequestError", "Worker", "why_unavailable"]
