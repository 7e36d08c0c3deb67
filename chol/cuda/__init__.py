"""Finding, loading and identifying NVIDIA's libraries. Importing this loads none of them, nor CuPy."""

from chol.cuda.availability import why_unavailable
from chol.cuda.driver import Device, devices
from chol.cuda.loader import Libraries, LoadedLibrary, load
from chol.cuda.pins import toolkit_release
from chol.cuda.process import MappedLibrary, mapped, mapped_release

__all__ = [
    "Device",
    "Libraries",
    "LoadedLibrary",
    "MappedLibrary",
    "devices",
    "load",
    "mapped",
    "mapped_release",
    "toolkit_release",
    "why_unavailable",
]
