"""One module per library. Each imports its library, so only a worker imports it.

A module has `adapt(target) -> Adapter` and, if the library has arrays of its own, `arrays(device) -> Arrays`.
Both raise `UnavailableError` where the device or the feature is missing.
"""

from __future__ import annotations

import importlib

from chol_conformance.targets.adapter import Adapter, Arrays
from chol_conformance.targets.target import Target


def adapter_for(target: Target) -> Adapter:
    adapter: Adapter = importlib.import_module(f"{__name__}.{target.library}").adapt(target)
    return adapter


def arrays_of(target: Target) -> Arrays:
    arrays: Arrays = importlib.import_module(f"{__name__}.{target.arrays}").arrays(target.device)
    return arrays
