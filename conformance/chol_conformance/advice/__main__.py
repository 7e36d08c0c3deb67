"""Write again what is generated from the list of faults: a run's known faults, and their page."""

from __future__ import annotations

from pathlib import Path

from chol_conformance import disk, expectations
from chol_conformance.advice import known, page, shipped
from chol_conformance.targets import KNOWN_FAULTS

PAGE = Path(__file__).parents[3] / "docs" / "known-faults.md"
_NOTICE = b"# Generated from faults.toml and the records by `python -m chol_conformance.advice`.\n"


def main() -> None:
    expectations.write(known.expectations(shipped()), KNOWN_FAULTS)
    disk.write(KNOWN_FAULTS, _NOTICE + KNOWN_FAULTS.read_bytes())
    if PAGE.exists():  # in a clone
        disk.write(PAGE, page.render(shipped()).encode())


if __name__ == "__main__":
    main()
