"""Audit the wheels in families.toml, by reading and with --load, and print docs/packaging.md's table.

This downloads many gigabytes and runs those wheels' code. It exits 1 if two verdicts contradict.
"""

from __future__ import annotations

import argparse
import json
import subprocess
import sys
import tomllib
from collections import Counter
from pathlib import Path
from typing import Any


def download(requirement: str, folder: Path) -> Path:
    pattern = requirement.replace("-", "_").replace("==", "-") + "-*.whl"
    if not any(folder.glob(pattern)):
        options = ["--quiet", "--no-deps", "--only-binary=:all:", f"--dest={folder}"]
        subprocess.run(
            [sys.executable, "-m", "uv", "tool", "run", "pip", "download", *options, requirement], check=True
        )
    return next(folder.glob(pattern))


def audit(family: dict[str, Any], folder: Path) -> dict[str, Any]:
    """The family's report, which is kept in `folder` so that a survey can be resumed."""
    kept = folder / f"{family['wheels'][0]}.json"
    if not kept.exists():
        wheels = [download(each, folder) for each in family["wheels"]]
        options = [*family.get("options", ()), "--json", "--load", f"--setup={family.get('setup', '')}"]
        command = [sys.executable, "-m", "chol_wheels", "audit", *wheels, *options]
        done = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False)
        if not done.stdout:
            sys.exit(f"{family['wheels'][0]} could not be audited")
        kept.write_text(done.stdout, encoding="utf-8")
    report: dict[str, Any] = json.loads(kept.read_text(encoding="utf-8"))
    return report


def row(family: dict[str, Any], report: dict[str, Any]) -> str:
    first, *others = family["wheels"]
    extras = ",".join(each.removeprefix("--extra=") for each in family.get("options", ()))
    name = first.replace("==", f"[{extras}] " if extras else " ") + (f" + {len(others)}" if others else "")
    return (
        f"| `{name}` | {report['static_verdict']} | {report['load']['verdict']} | {family.get('note', '')} |"
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "folder", type=Path, help="where wheels and reports are kept; delete a report to redo it"
    )
    parser.add_argument(
        "names", nargs="*", help="only the families whose first wheel starts with one of these"
    )
    args = parser.parse_args()
    args.folder.mkdir(parents=True, exist_ok=True)
    families = tomllib.loads(Path(__file__).with_name("families.toml").read_text(encoding="utf-8"))["family"]
    pairs: Counter[tuple[str, str]] = Counter()
    print("| Family | By reading | `--load` | Why |\n| --- | --- | --- | --- |")
    for family in (each for each in families if each["wheels"][0].startswith(tuple(args.names) or "")):
        report = audit(family, args.folder)
        pairs[report["static_verdict"], report["load"]["verdict"]] += 1
        print(row(family, report), flush=True)
    errors, passes = pairs["failed", "passed"], pairs["passed", "failed"]
    unsure = sum(count for (static, _), count in pairs.items() if static == "cannot tell")
    print(f"\n{pairs.total()} families: {errors} false errors, {passes} false passes, {unsure} cannot tell.")
    return 1 if errors or passes else 0 if pairs else 5


if __name__ == "__main__":
    sys.exit(main())
