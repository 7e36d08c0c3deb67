"""One module for each library's arrays. Each imports its library, so only a worker imports it.

A module has `arrays(device) -> Arrays`, which raises `UnavailableError` where the device is missing.
"""

from __future__ import annotations

import importlib

from chol_conformance.targets.arrays.interface import Arrays
from chol_conformance.targets.target import Target


def arrays_of(target: Target) -> Arrays:
    arrays: Arrays = importlib.import_module(f"{__name__}.{target.arrays}").arrays(target.device)
    return arrays
