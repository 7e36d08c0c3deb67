"""One module for each library's calls. Each imports its library, so only a worker imports it.

A module has a short function for each operation, which is called as a user's function would be, and which
standalone scripts get a copy of. It may also have:

- `connect(setting)`, whose result each function gets as `via`, unless it is None;
- `adapt(target)`, if the plain `Adapter` will not do or the contract depends on the installed version.
"""

from __future__ import annotations

import importlib

from chol_conformance.targets.adapter import Adapter
from chol_conformance.targets.target import Target


def adapter_for(target: Target) -> Adapter:
    adapter: Adapter = getattr(importlib.import_module(target.module), "adapt", Adapter)(target)
    return adapter
