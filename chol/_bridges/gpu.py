"""What the bridges for arrays on a GPU share. Each keeps no state between calls, so one serves a GPU."""

from __future__ import annotations

from types import TracebackType

from chol._bridges.native import Bridge
from chol._gpu import calls, graphs
from chol._gpu.backend import GpuBackend
from chol.errors import CholError, DeviceError, InputError


class GpuBridge(GpuBackend, Bridge):
    device = "cuda"
    index: int

    # What the library raises when CUDA fails.
    device_errors: tuple[type[BaseException], ...] = ()

    def __init__(self, index: int) -> None:
        super().__init__(index)
        self.index, self.backend = index, self

    def __exit__(self, kind: object, error: BaseException | None, trace: TracebackType | None) -> None:
        if error is not None:
            self.translate(error)

    def translate(self, error: BaseException) -> None:
        """Raise our error in place of the library's, if it is one of those."""
        if isinstance(error, CholError):
            return
        if self.is_out_of_memory(error):
            raise calls.out_of_memory(self.place, error) from None
        if isinstance(error, self.device_errors):
            raise DeviceError(f"{self.library} failed on {self.place}: {error}. Run `chol info`.") from error

    def is_out_of_memory(self, error: BaseException) -> bool:
        raise NotImplementedError


def refuse_capture(stream: int) -> None:
    if graphs.is_capturing(stream):
        raise InputError(
            "`cholesky` waits for the device, which a CUDA graph cannot capture. Call `cholesky_ex`."
        )


def misaligned(name: str, itemsize: int) -> InputError:
    return InputError(f"`{name}` is not aligned to its {itemsize}-byte elements. Pass a copy.")
