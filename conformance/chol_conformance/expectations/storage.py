"""The expectations file.

format = 1

[[expect]]
case = ["nan-pivot@*/upper/*"]  # globs over case ids; one string will do
reason = "A NaN pivot is not reported."
target = "cusolver-*"           # optional: globs over target names
check = "missed-failure"        # optional: check names, or `crash`, `timeout`, `error`
link = "..."                    # optional
library = "cusolver"            # optional, with `versions`: a library in the record, or `cuda`
versions = "<12.4"
except_target = "cusolver-potrf"  # optional, as is `except_case`: globs that the entry leaves out
"""

from __future__ import annotations

import json
import reprlib
import tomllib
from collections.abc import Iterable
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from packaging.specifiers import InvalidSpecifier, SpecifierSet

from chol.errors import InputError
from chol.text import printable
from chol_conformance import disk
from chol_conformance.checks.examination import Check
from chol_conformance.expectations.entry import Expectation
from chol_conformance.records.record import Status

FORMAT = 1
_LISTS = ("target", "except_target", "check", "case", "except_case")
_STRINGS = ("reason", "link", "library", "versions")
_CHECKS = (*Check, Status.CRASH, Status.TIMEOUT, Status.ERROR)


def read(path: Path) -> tuple[Expectation, ...]:
    document = _load(path)
    if (version := document.pop("format", FORMAT)) != FORMAT:
        raise InputError(
            f"{path} has format {reprlib.repr(version)}, and this chol reads format {FORMAT}. Upgrade chol."
        )
    entries = document.pop("expect", [])
    if document or not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
        raise InputError(f"{path} must hold only `format = {FORMAT}` and tables that open with [[expect]].")
    return tuple(_parse(entry, f"{path}, entry {number}") for number, entry in enumerate(entries, 1))


def write(entries: Iterable[Expectation], path: Path) -> None:
    lines = [f"format = {FORMAT}"]
    for entry in entries:
        lines += ["", "[[expect]]"]
        lines += [f"{key} = {_quoted(value)}" for key in _STRINGS if (value := getattr(entry, key))]
        for key in _LISTS:
            values = [_quoted(value) for value in getattr(entry, key)]
            if len(values) > 1:
                lines += [f"{key} = [", *(f"    {value}," for value in values), "]"]
            elif values and (key not in ("target", "check") or values != ['"*"']):
                lines.append(f"{key} = {values[0]}")
    disk.write(path, "\n".join([*lines, ""]).encode())


def _load(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"cannot read the expectations file {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InputError(
            f"{path} is not UTF-8 text, as TOML must be; it may be UTF-16 or in a Windows code page. "
            "Save it again as UTF-8."
        ) from None
    except ValueError as error:
        raise InputError(f"{path} is not valid TOML: {error}. Correct it, and save it as UTF-8.") from None
    except RecursionError:
        raise InputError(
            f"{path} nests lists or tables too deeply. Give each key a string, or one list of strings."
        ) from None


def _parse(entry: dict[str, Any], place: str) -> Expectation:
    fields: dict[str, Any] = {}
    for key, value in entry.items():
        if key not in _LISTS + _STRINGS:
            raise InputError(f"{place}: unknown key {key!r}. The keys are {', '.join(_LISTS + _STRINGS)}.")
        values = value if key in _LISTS and isinstance(value, list) else [value]
        if not values or not all(isinstance(text, str) and text.strip() for text in values):
            kind = "a string or a list of strings" if key in _LISTS else "a string"
            raise InputError(f"{place}: `{key}` must be {kind}, and not empty.")
        fields[key] = tuple(values) if key in _LISTS else value
    for key in ("case", "reason"):
        if key not in fields:
            raise InputError(f"{place}: `{key}` is missing.")
    for check in fields.get("check", ()):
        if not any(fnmatchcase(name, check) for name in _CHECKS):
            raise InputError(f"{place}: there is no check {check!r}. The checks are {', '.join(_CHECKS)}.")
    if "versions" in fields:
        if "library" not in fields:
            raise InputError(f'{place}: `versions` needs to know of what. Add a line like library = "torch".')
        try:
            SpecifierSet(fields["versions"])
        except InvalidSpecifier:
            raise InputError(
                f'{place}: write `versions` like ">=2.1,<2.4", not {entry["versions"]!r}.'
            ) from None
    return Expectation(**fields)


def _quoted(text: str) -> str:
    # Without control characters, a JSON string is a TOML string.
    return json.dumps(printable(text, multiline=True), ensure_ascii=False)
