"""A binding of the NVIDIA driver, and what it says of this machine's GPUs. Asking creates no context."""

from __future__ import annotations

import ctypes
import functools
import sys
from ctypes import POINTER, c_int, c_size_t, c_ubyte, c_uint, c_uint64, c_void_p
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

from chol.cuda import pins, process, provenance
from chol.errors import UnavailableError

LIBRARY = "nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1"

OLDEST_CAPABILITY = (7, 0)  # the kernels use __nanosleep, and loads that acquire
_OLDEST_FOR_CUDA_13 = (7, 5)

# Building the binary distributions checks these and the enums below against cuda.h.
PROTOTYPES: dict[str, tuple[Any, ...]] = {
    "cuInit": (c_uint,),
    "cuGetErrorName": (c_int, POINTER(c_void_p)),
    "cuDriverGetVersion": (POINTER(c_int),),
    "cuDeviceGetCount": (POINTER(c_int),),
    "cuDeviceGet": (POINTER(c_int), c_int),
    "cuDeviceGetName": (c_void_p, c_int, c_int),
    "cuDeviceTotalMem_v2": (POINTER(c_size_t), c_int),
    "cuDeviceGetAttribute": (POINTER(c_int), c_int, c_int),
    "cuDevicePrimaryCtxRetain": (POINTER(c_void_p), c_int),
    "cuCtxGetCurrent": (POINTER(c_void_p),),
    "cuCtxSetCurrent": (c_void_p,),
    "cuCtxPushCurrent_v2": (c_void_p,),
    "cuCtxPopCurrent_v2": (POINTER(c_void_p),),
    "cuModuleLoadData": (POINTER(c_void_p), c_void_p),
    "cuModuleGetFunction": (POINTER(c_void_p), c_void_p, c_void_p),
    "cuFuncSetAttribute": (c_void_p, c_int, c_int),
    "cuLaunchKernelEx": (c_void_p, c_void_p, c_void_p, c_void_p),
    "cuMemsetD8Async": (c_uint64, c_ubyte, c_size_t, c_void_p),
    "cuMemGetInfo_v2": (POINTER(c_size_t), POINTER(c_size_t)),
    "cuMemAlloc_v2": (c_void_p, c_size_t),
    "cuMemFree_v2": (c_uint64,),
    "cuMemcpyHtoD_v2": (c_uint64, c_void_p, c_size_t),
    "cuMemcpyDtoD_v2": (c_uint64, c_uint64, c_size_t),
    "cuEventCreate": (POINTER(c_void_p), c_uint),
    "cuEventRecord": (c_void_p, c_void_p),
    "cuEventQuery": (c_void_p,),
    "cuStreamCreate": (POINTER(c_void_p), c_uint),
    "cuStreamWaitEvent": (c_void_p, c_void_p, c_uint),
    "cuStreamSynchronize": (c_void_p,),
    "cuStreamIsCapturing": (c_void_p, c_void_p),
    "cuThreadExchangeStreamCaptureMode": (c_void_p,),
    "cuStreamGetCaptureInfo_v2": (c_void_p, c_void_p, POINTER(c_uint64), c_void_p, c_void_p, c_void_p),
    "cuUserObjectCreate": (POINTER(c_void_p), c_void_p, c_void_p, c_uint, c_uint),
    "cuGraphRetainUserObject": (c_void_p, c_void_p, c_uint, c_uint),
}


class Status(IntEnum):
    """Values of `CUresult`, less their prefix `CUDA_ERROR_`."""

    OUT_OF_MEMORY = 2
    STUB_LIBRARY = 34
    NO_DEVICE = 100
    SYSTEM_DRIVER_MISMATCH = 803
    COMPAT_NOT_SUPPORTED_ON_DEVICE = 804


class Constant(IntEnum):
    """Values of the driver's other enums, less their prefix `CU_`."""

    DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR = 75
    DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR = 76
    DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN = 97
    FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES = 8
    LAUNCH_PARAM_END_AS_INT = 0
    LAUNCH_PARAM_BUFFER_POINTER_AS_INT = 1
    LAUNCH_PARAM_BUFFER_SIZE_AS_INT = 2
    EVENT_DISABLE_TIMING = 2
    STREAM_NON_BLOCKING = 1
    STREAM_CAPTURE_STATUS_ACTIVE = 1
    STREAM_CAPTURE_MODE_RELAXED = 2
    USER_OBJECT_NO_DESTRUCTOR_SYNC = 1
    GRAPH_USER_OBJECT_MOVE = 1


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
    status = function("cuInit")(0)
    if status != Status.NO_DEVICE:
        _check("cuInit", status)
    if status == Status.NO_DEVICE or not (count := _integer("cuDeviceGetCount")):
        raise UnavailableError("the NVIDIA driver sees no GPU. Check `nvidia-smi` and CUDA_VISIBLE_DEVICES.")
    return tuple(map(_device, range(count)))


def best_major() -> int:
    """The newest CUDA major version in the table that this machine's driver and GPUs, if any, can run."""
    gpus = devices()
    usable = [gpu for gpu in gpus if gpu.compute_capability >= OLDEST_CAPABILITY] or gpus
    limits = [min(gpu.driver_cuda[0], newest_major_for(gpu.compute_capability)) for gpu in usable]
    limit = min(limits, default=max(pins.table()))
    return max((major for major in pins.table() if major <= limit), default=min(pins.table()))


def newest_major_for(capability: tuple[int, int]) -> int:
    """The newest CUDA major version that supports a GPU. Its driver may well support a newer one."""
    return 12 if capability < _OLDEST_FOR_CUDA_13 else max(pins.table())


@functools.cache
def function(name: str) -> Any:
    """One of `PROTOTYPES`. It returns its status."""
    try:
        return ctypes.CFUNCTYPE(c_int, *PROTOTYPES[name])((name, ctypes.CDLL(LIBRARY)))
    except AttributeError:
        raise UnavailableError(f"{_file()} is not NVIDIA's driver. Take it off the library path.") from None
    except OSError as error:
        if sys.platform == "linux" and not str(error).startswith(f"{LIBRARY}: cannot open"):
            raise UnavailableError(
                f"{LIBRARY} will not load ({error}). Take that copy off the library path, or reinstall the "
                "NVIDIA driver."
            ) from None
        oldest = min(entry.driver for entry in pins.table().values())
        raise UnavailableError(
            f"no NVIDIA driver is installed ({LIBRARY} was not found). On a machine with an NVIDIA GPU, "
            f"install driver {oldest} or later; in a container, start it with `--gpus all`."
        ) from None


def error_name(status: int) -> str:
    text = c_void_p()
    function("cuGetErrorName")(status, ctypes.byref(text))
    return ctypes.string_at(text).decode() if text else f"error {status}"


def _file() -> str:
    return str(process.loaded_as(LIBRARY) or LIBRARY)


def _device(index: int) -> Device:
    handle = _integer("cuDeviceGet", index)
    name = ctypes.create_string_buffer(256)
    _call("cuDeviceGetName", name, len(name), handle)
    memory = c_size_t()
    _call("cuDeviceTotalMem_v2", ctypes.byref(memory), handle)
    major = _integer("cuDeviceGetAttribute", Constant.DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, handle)
    minor = _integer("cuDeviceGetAttribute", Constant.DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, handle)
    newest = divmod(_integer("cuDriverGetVersion") // 10, 100)
    path = process.loaded_as(LIBRARY)
    # The file that libcuda.so.1 links to bears the driver's version; under WSL it is only "1.1".
    version = (provenance.file_version(path) if path else None) or ""
    if len(version.partition(".")[0]) < 3:
        version = f"CUDA {newest[0]}.{newest[1]}"
    return Device(index, name.value.decode(errors="replace"), (major, minor), memory.value, version, newest)


def _integer(name: str, *arguments: int) -> int:
    value = c_int()
    _call(name, ctypes.byref(value), *arguments)
    return value.value


def _call(name: str, *arguments: object) -> None:
    _check(name, function(name)(*arguments))


def _check(name: str, status: int) -> None:
    if status == Status.STUB_LIBRARY:
        raise UnavailableError(
            f"{_file()} is the CUDA toolkit's stub of the driver, which is only for linking. "
            "Take its folder off LD_LIBRARY_PATH, or delete the link to it."
        )
    if status in (Status.SYSTEM_DRIVER_MISMATCH, Status.COMPAT_NOT_SUPPORTED_ON_DEVICE):
        raise UnavailableError(
            f"the NVIDIA driver failed in {name} with CUDA_ERROR_{Status(status).name}: {_file()} does not "
            "suit the kernel's module. If it is a `compat` copy, take it off the library path; if the driver "
            "was just updated, reboot."
        )
    if status:
        cause = error_name(status)
        raise UnavailableError(f"the NVIDIA driver failed in {name} with {cause}. Check `nvidia-smi`.")
