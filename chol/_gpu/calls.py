"""Calling the driver, cuSOLVER and cuBLAS by a function's name, and what their failures mean to a user."""

from __future__ import annotations

import functools
from collections.abc import Callable
from ctypes import byref, c_int, c_void_p, cast

from chol.cuda import cublas, cusolver, driver
from chol.cuda.driver import Status
from chol.errors import CholError, DeviceError, OutOfMemoryError


def call(name: str, *arguments: object) -> None:
    """Call a function of the driver."""
    if status := driver.function(name)(*arguments):
        raise failure(name, status)


def create(name: str, *arguments: object) -> int:
    """Call a function of the driver whose first parameter receives a handle, and return that."""
    handle = c_void_p()
    call(name, byref(handle), *arguments)
    return handle.value or 0


def integer(name: str, *arguments: object) -> int:
    value = c_int()
    call(name, byref(value), *arguments)
    return value.value


def caller(name: str) -> Callable[..., None]:
    """A function of any of the three libraries, which raises unless it succeeds."""
    library = next((each for each in (cusolver, cublas) if name in each.PROTOTYPES), None)
    return functools.partial(library.call if library else call, name)


def address(name: str) -> int:
    """Of a function of any of the three libraries."""
    library = next(each for each in (driver, cusolver, cublas) if name in each.PROTOTYPES)
    return cast(library.function(name), c_void_p).value or 0


def failure(name: str, status: int) -> CholError:
    if status == Status.OUT_OF_MEMORY:
        return out_of_memory("the GPU", f"in {name}")
    return DeviceError(f"CUDA failed in {name} with {driver.error_name(status)}. Run `chol info`.")


def out_of_memory(place: str, detail: object) -> OutOfMemoryError:
    return OutOfMemoryError(
        f"{place} is out of memory ({str(detail).rstrip('.')}). Free some, split the batch, "
        "or factor in place with out=a."
    )
