"""Format 1 of a record, as msgspec checks it. Running this module prints `record.schema.json`.

The classes that the rest of the suite uses are plain dataclasses, since a worker has no msgspec.
"""

from __future__ import annotations

import functools
import json
import math
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from chol.errors import InputError
from chol_conformance.model.case import Case, Triangle, Truth
from chol_conformance.records import record as model
from chol_conformance.records.record import Status

FORMAT = "chol-conformance-record"
FORMAT_VERSION = 1


def _about(text: str) -> Meta:
    return Meta(description=text)


Int = Annotated[int, Meta(ge=-(2**63), le=2**63 - 1)]
Number = float | Literal["inf", "-inf", "nan"]  # JSON has no such numbers
Seconds = Annotated[float, Meta(gt=0, le=1e300)]


class Stored(msgspec.Struct, omit_defaults=True, forbid_unknown_fields=True, gc=False):
    pass


class Library(Stored):
    """A shared library or a Python package."""

    name: Annotated[str, _about("Such as cusolver, openblas or torch.")]
    version: Annotated[str | None, _about("As the library or its distribution reports it.")] = None
    distribution: Annotated[str | None, _about("The wheel that holds it.")] = None
    path: Annotated[str | None, _about("Never absolute.")] = None


class Environment(Stored):
    """Where the target ran."""

    python: Annotated[str, _about("The worker's Python version.")]
    platform: Annotated[str, _about("Operating system and architecture.")]
    libraries: Annotated[tuple[Library, ...], _about("What the worker really mapped or imported.")] = ()
    cuda: Annotated[str | None, _about("The toolkit release that the mapped cuSOLVER belongs to.")] = None
    gpu: Annotated[str | None, _about("The GPU's name.")] = None
    driver: Annotated[str | None, _about("The NVIDIA driver's version.")] = None
    threads: Annotated[Int | None, _about("The BLAS thread count.")] = None
    variables: Annotated[dict[str, str], _about("The environment variables that steer these libraries.")] = {}


class Finding(Stored):
    """One check that did not hold."""

    check: Annotated[str, _about("A stable name.")]
    observed: Annotated[str, _about("What the target did.")]
    expected: Annotated[str, _about("What its contract requires.")]
    explanation: Annotated[str | None, _about("The name of a cause that this case proves.")] = None
    suspicions: Annotated[tuple[str, ...], _about("Causes that fit, but that it cannot prove.")] = ()


class Behaviour(Stored):
    """What the target did on the plain call, whether or not its contract allows it."""

    raised: Annotated[str | None, _about("The exception's class.")] = None
    info: Annotated[
        tuple[tuple[Int, Int], ...] | None,
        _about("Flat member and info of the first whose info is not 0; absent if the target gives no info."),
    ] = None
    failed_members: Annotated[Int, _about("Members whose info is not 0.")] = 0
    non_finite: Annotated[Int, _about("NaN and Inf entries in the output.")] = 0
    non_finite_members: Annotated[Int, _about("Members that hold any.")] = 0
    first_non_finite: Annotated[tuple[Int, Int, Int] | None, _about("Flat member, row and column.")] = None
    non_finite_digest: Annotated[str | None, _about("Of where they all are.")] = None


class Sketch(Stored):
    """One output matrix as a coarse grid; each cell shows the worst entry that it covers."""

    member: Annotated[Int, _about("Flat index in the batch.")]
    rows: Annotated[
        tuple[str, ...], _about("'.' right, 'x' wrong, 'N' NaN, 'I' Inf, a space where nothing is promised.")
    ]


class Known(Stored):
    """Why a fault was expected."""

    reason: Annotated[str, _about("From the expectation.")]
    link: Annotated[str | None, _about("Where it is tracked.")] = None


class Result(Stored):
    """The verdict on one case, and the evidence."""

    case: Annotated[str, _about("The case id, which is also its recipe.")]
    truth: Truth
    status: Status
    input_digest: Annotated[str | None, _about("Results are comparable only where these agree.")] = None
    output_digest: Annotated[str | None, _about("Of the output's bits.")] = None
    findings: Annotated[tuple[Finding, ...], _about("The most telling first.")] = ()
    detail: Annotated[str, _about("Why it is unsupported, or how it erred, crashed or timed out.")] = ""
    behaviour: Behaviour | None = None
    error: Annotated[Number | None, _about("The worst member's backward error, over its bound.")] = None
    distance: Annotated[Number | None, _about("From the CPU reference, relative; never judged.")] = None
    sketch: Sketch | None = None
    known: Known | None = None
    runs: Annotated[Int, _about("How often the case was run.")] = 1
    failed_runs: Annotated[Int, _about("How many of those runs failed.")] = 0


class Timing(Stored):
    """Repeated timings of one whole call."""

    operation: Annotated[str, _about("Such as factor.")]
    batch: Annotated[Int, _about("Matrices in the call.")]
    n: Annotated[Int, _about("Their order.")]
    dtype: Annotated[str, _about("NumPy's name for it.")]
    triangle: Triangle
    seconds: Annotated[tuple[Seconds, ...], Meta(min_length=1)]


class Record(Stored):
    """One target's results in one environment. A field that is absent holds its default."""

    format: Literal["chol-conformance-record"]
    version: Literal[1]
    environment: Annotated[Environment | None, _about("Null where the target never started.")]
    target: Annotated[str, _about("The name given to --target.")]
    suite: Annotated[str, _about("The suite that the cases were drawn from.")]
    chol_version: Annotated[str, _about("The release of chol that made the inputs and judged the outcomes.")]
    label: Annotated[str, _about("Names the environment in a comparison.")] = ""
    results: Annotated[tuple[Result, ...], _about("Sorted by case id.")] = ()
    timings: tuple[Timing, ...] = ()
    shard: Annotated[tuple[Int, Int] | None, _about("Which shard of how many, counting from 1.")] = None
    complete: Annotated[bool, _about("False after an interrupted run, or a merge that lacked shards.")] = True
    missing_shards: Annotated[tuple[Int, ...], _about("The shards that a merge lacked.")] = ()
    unavailable: Annotated[str | None, _about("Why the environment would not install or load.")] = None


def number(value: float | None) -> Any:
    return value if value is None else float(value) if math.isfinite(value) else str(value)


def of_result(result: model.Result) -> Result:
    written = {"case": result.case.id, "error": number(result.error), "distance": number(result.distance)}
    return msgspec.convert(_fields(result) | written, Result, from_attributes=True)


def of_record(record: model.Record) -> Record:
    written = {"format": FORMAT, "version": FORMAT_VERSION, "results": [*map(of_result, record.results)]}
    return msgspec.convert(_fields(record) | written, Record, from_attributes=True)


def _fields(value: model.Record | model.Result) -> dict[str, Any]:
    return {name: getattr(value, name) for name in value.__dataclass_fields__ if name != "source"}


def to_record(stored: Record) -> model.Record:
    """Raises `msgspec.ValidationError` for a bad case id."""
    results = [msgspec.structs.replace(result, case=_case(result.case)) for result in stored.results]
    parsed = msgspec.structs.replace(stored, results=results)
    return msgspec.convert(parsed, model.Record, from_attributes=True, strict=False)  # which reads "inf"


@functools.lru_cache(maxsize=1 << 16)  # every record repeats the suite's ids
def _case(text: str) -> Case:
    try:
        case = Case.parse(text)
        msgspec.convert(case.n, Int)
    except (InputError, ValueError):
        raise msgspec.ValidationError(f"{text[:200]!r} is not a case id") from None
    return case


def schema() -> dict[str, Any]:
    _, definitions = msgspec.json.schema_components([Record], ref_template="#/$defs/{name}")
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        **definitions.pop("Record"),
        "title": f"chol-conformance record, format {FORMAT_VERSION}",
        "$defs": definitions,
    }


if __name__ == "__main__":
    print(json.dumps(schema(), indent=2))
