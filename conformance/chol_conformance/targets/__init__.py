"""The implementations that the suite can drive, and what each of them promises."""

from pathlib import Path

from chol_conformance.targets.registry import catalog, resolve
from chol_conformance.targets.target import Device, Target

KNOWN_FAULTS = Path(__file__).with_name("known_faults.toml")

__all__ = ["KNOWN_FAULTS", "Device", "Target", "catalog", "resolve"]
