"""A report as one HTML file that needs nothing else."""

from __future__ import annotations

import base64
import hashlib
from collections.abc import Sequence
from pathlib import Path

from chol.text import printable
from chol_conformance.comparison import Kind, changes, speed
from chol_conformance.reports import plots
from chol_conformance.reports.content import Report

_TEMPLATES = Path(__file__).with_name("templates")

_MEANINGS = {
    Kind.FAILURE: "The target broke its contract.",
    Kind.KNOWN: "Expected, so they do not fail the run.",
    Kind.REGRESSION: "Passed before, or failed in fewer ways.",
    Kind.BEHAVIOUR: "The verdict is no worse, but callers will notice.",
    Kind.FIX: "Failed before and pass now.",
    Kind.COMMON: "Fail in every column in which they ran.",
    Kind.DRIFT: f"Within the bound, but the error changed {changes.DRIFT_RATIO:g} times or more.",
    Kind.BITS: "Both factors pass, and are not identical.",
    Kind.SPEED: f"By {speed.LARGE:g} times or more, with p below {speed.SIGNIFICANT:g}, on the same GPU.",
    Kind.NOT_COMPARABLE: "Nothing can be said about a change in these.",
}


def render(report: Report, errors: Sequence[plots.Plot], speeds: Sequence[plots.Plot] = ()) -> str:
    import jinja2  # only here, so that `--help` does not wait for it

    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_TEMPLATES),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: printable(value, multiline=True) if type(value) is str else value,
    )
    environment.globals["plots"] = plots
    script = (_TEMPLATES / "report.js").read_text(encoding="utf-8")
    return environment.get_template("report.html.jinja").render(
        report=report,
        errors=errors,
        speeds=speeds,
        meanings=_MEANINGS,
        targets=sorted({target for row in report.rows for target in row.targets}),
        style=(_TEMPLATES / "report.css").read_text(encoding="utf-8"),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
