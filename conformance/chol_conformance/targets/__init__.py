"""The implementations that the suite can drive, and what each of them promises."""

from pathlib import Path

from chol_conformance.targets.registry import catalog, resolve
from chol_conformance.targets.target import Device, Target

KNOWN_FAULTS = Path(__file__).parents[1] / "advice" / "known.toml"  # generated from the list of faults

__all__ = ["KNOWN_FAULTS", "Device", "Target", "catalog", "resolve"]
