"""A report as one HTML file that needs nothing else."""

from __future__ import annotations

import base64
import hashlib
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

from chol.text import printable
from chol_conformance.advice import Presence
from chol_conformance.comparison import Kind, changes, speed
from chol_conformance.model.case import DTYPES
from chol_conformance.reports import answer, plots, words
from chol_conformance.reports.content import Report, Row

_TEMPLATES = Path(__file__).with_name("templates")

_MEANINGS = {
    Kind.FAILURE: "The most harmful first.",
    Kind.KNOWN: "Expected, so they do not fail the run.",
    Kind.REGRESSION: "Passed before, or failed in fewer ways.",
    Kind.BEHAVIOUR: "Allowed either way, or wrong either way, but callers will notice.",
    Kind.FIX: "Failed before and pass now.",
    Kind.COMMON: "Fail everywhere that they ran.",
    Kind.DRIFT: f"Within the bound, but the error changed {changes.DRIFT_RATIO:g} times or more.",
    Kind.BITS: "Both results pass, and are not identical.",
    Kind.SPEED: f"By {speed.LARGE:g} times or more, with p below {speed.SIGNIFICANT:g}, on the same GPU.",
    Kind.NOT_COMPARABLE: "Nothing can be said about a change in these.",
}
_FOLDED = (Kind.DRIFT, Kind.BITS)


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
    environment.globals |= {
        "plots": plots,
        "presences": answer.PRESENCE,
        "parts_of": _parts,
        "sparse_labels": _sparse_labels,
        "amid_faulty": _amid_faulty,
    }
    environment.filters["printable"] = printable
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    script = (_TEMPLATES / "report.js").read_text(encoding="utf-8")
    return environment.get_template("report.html.jinja").render(
        report=report,
        errors=errors,
        speeds=speeds,
        meanings=_MEANINGS,
        folded=list(Kind) if report.answer else _FOLDED,
        targets=sorted({cells[0].text for cells in report.tally.rows}),
        dtypes=DTYPES,
        terms=words.table()["terms"],
        style=(_TEMPLATES / "report.css").read_text(encoding="utf-8"),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def _sparse_labels(releases: Sequence[str], pinned: Sequence[str]) -> set[str]:
    """The releases that a narrow window has room to name: those to pin, and no two neighbours."""
    named = {releases.index(name) for name in pinned}
    for index in range(len(releases)):
        if named.isdisjoint((index - 1, index + 1)):
            named.add(index)
    return {releases[index] for index in named}


def _amid_faulty(presence: Sequence[Presence]) -> set[int]:
    """The untested releases whose nearest tested neighbours both have the fault."""
    tested = [index for index, each in enumerate(presence) if each is not Presence.UNTESTED]
    faulty = (pair for pair in pairwise(tested) if all(presence[index] is Presence.SEEN for index in pair))
    return {index for before, after in faulty for index in range(before + 1, after)}


def _parts(row: Row) -> list[object]:
    """What the page's script needs to show a finding for one target or dtype."""
    return [
        [
            printable(part.target),
            part.dtype,
            part.count,
            printable(part.symptom),
            [[printable(command.purpose), printable(command.line)] for command in part.commands],
        ]
        for part in row.parts
    ]
