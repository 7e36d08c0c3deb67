"""What the NVIDIA driver says of this machine's GPUs, asked directly and without creating a context."""

from __future__ import annotations

import ctypes
import sys
from dataclasses import dataclass

from chol.cuda import pins, process, provenance
from chol.errors import UnavailableError

LIBRARY = "nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1"

_CAPABILITY_ATTRIBUTES = (75, 76)  # CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR and _MINOR
_NO_DEVICE = 100  # CUDA_ERROR_NO_DEVICE


@dataclass(frozen=True, slots=True)
class Device:
    """A GPU that this process can see.

    Attributes:
        index: Its CUDA device number.
        name: Such as "NVIDIA H200".
        compute_capability: Such as (9, 0).
        memory: Its total memory in bytes.
        driver: The driver's version, such as "580.95.05"; or "CUDA 13.0" where only that can be told.
        driver_cuda: The newest CUDA that the driver supports, such as (13, 0).
    """

    index: int
    name: str
    compute_capability: tuple[int, int]
    memory: int
    driver: str
    driver_cuda: tuple[int, int]


def devices() -> tuple[Device, ...]:
    """The visible GPUs; none where there is no working driver."""
    try:
        return require_devices()
    except UnavailableError:
        return ()


def require_devices() -> tuple[Device, ...]:
    """The visible GPUs, at least one; or an `UnavailableError` that says why there are none."""
    try:
        cuda = ctypes.CDLL(LIBRARY)
    except OSError:
        oldest = min(entry.driver for entry in pins.table().values())
        raise UnavailableError(
            f"no NVIDIA driver is installed ({LIBRARY} was not found). On a machine with an NVIDIA GPU, "
            f"install driver {oldest} or later; in a container, start it with `--gpus all`."
        ) from None
    if not hasattr(cuda, "cuInit"):
        raise UnavailableError(
            f"{process.loaded_as(LIBRARY) or LIBRARY} is not NVIDIA's driver. Take it off the library path."
        )
    status = cuda.cuInit(0)
    if status != _NO_DEVICE:
        _check(cuda, "cuInit", status)
    if status == _NO_DEVICE or not (count := _integer(cuda, "cuDeviceGetCount")):
        raise UnavailableError("the NVIDIA driver sees no GPU. Check `nvidia-smi` and CUDA_VISIBLE_DEVICES.")
    return tuple(_device(cuda, index) for index in range(count))


def best_major() -> int:
    """The newest CUDA major version in the table that this machine's driver, if it has one, can run."""
    limit = min((device.driver_cuda[0] for device in devices()), default=max(pins.table()))
    return max((major for major in pins.table() if major <= limit), default=min(pins.table()))


def _device(cuda: ctypes.CDLL, index: int) -> Device:
    handle = _integer(cuda, "cuDeviceGet", index)
    name = ctypes.create_string_buffer(256)
    _check(cuda, "cuDeviceGetName", cuda.cuDeviceGetName(name, len(name), handle))
    memory = ctypes.c_size_t()
    _check(cuda, "cuDeviceTotalMem", cuda.cuDeviceTotalMem_v2(ctypes.byref(memory), handle))
    major, minor = (_integer(cuda, "cuDeviceGetAttribute", each, handle) for each in _CAPABILITY_ATTRIBUTES)
    newest = divmod(_integer(cuda, "cuDriverGetVersion") // 10, 100)
    path = process.loaded_as(LIBRARY)
    # The file that libcuda.so.1 links to bears the driver's version; under WSL it is only "1.1".
    version = (provenance.file_version(path) if path else None) or ""
    if len(version.partition(".")[0]) < 3:
        version = f"CUDA {newest[0]}.{newest[1]}"
    return Device(index, name.value.decode(errors="replace"), (major, minor), memory.value, version, newest)


def _integer(cuda: ctypes.CDLL, function: str, *arguments: int) -> int:
    value = ctypes.c_int()
    _check(cuda, function, cuda[function](ctypes.byref(value), *arguments))
    return value.value


def _check(cuda: ctypes.CDLL, function: str, status: int) -> None:
    if status:
        name = ctypes.c_char_p()
        cuda.cuGetErrorName(status, ctypes.byref(name))
        cause = name.value.decode() if name.value else f"error {status}"
        raise UnavailableError(f"the NVIDIA driver failed in {function} with {cause}. Check `nvidia-smi`.")
