"""Records as JUnit XML: a test suite for each record and a test for each case."""

from __future__ import annotations

from collections.abc import Sequence
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from chol.text import printable
from chol_conformance.invocation import ReplayOptions
from chol_conformance.records import Record, Result, Status
from chol_conformance.reports.commands import Replay, options_for, replay_command
from chol_conformance.reports.evidence import complaints

_COUNTS = {"tests": ".//testcase", "failures": ".//failure", "errors": ".//error", "skipped": ".//skipped"}


def render(records: Sequence[Record], replay: Replay) -> bytes:
    root = Element("testsuites", name="chol-conformance")
    for record in records:
        name = printable(f"{record.target} [{record.label}]" if record.label else record.target)
        suite = SubElement(root, "testsuite", name=name)
        replay_options = options_for(record, replay)
        for result in record.results:
            test = SubElement(suite, "testcase", classname=name, name=printable(result.case.id))
            _outcome(test, record, result, replay_options)
        if record.gap is not None:  # without this, a run that never started would show as green
            SubElement(
                SubElement(suite, "testcase", classname=name, name="run"),
                "error",
                message=printable(record.gap),
            )
    for element in (root, *root):
        for attribute, path in _COUNTS.items():
            element.set(attribute, str(len(element.findall(path))))
    ElementTree.indent(root)
    data: bytes = ElementTree.tostring(root, encoding="utf-8", xml_declaration=True)
    return data


def _outcome(test: Element, record: Record, result: Result, replay_options: ReplayOptions) -> None:
    if result.status is Status.PASS:
        return
    reasons = list(complaints(result)) or [result.status.value]
    if result.status is Status.UNSUPPORTED:
        SubElement(test, "skipped", type="unsupported", message=printable(reasons[0]))
        return
    if result.known:
        element = SubElement(
            test, "skipped", type="known", message=printable(f"known: {result.known.reason}")
        )
    else:
        tag = "failure" if result.status is Status.FAIL else "error"
        element = SubElement(test, tag, type=printable(result.cause), message=printable(reasons[0]))
    command = replay_command(result, record.target, replay_options)
    element.text = printable("\n".join([*reasons, command]), multiline=True)
