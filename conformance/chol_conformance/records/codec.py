"""Records to JSON values and back. The dataclasses' annotations say what is valid."""

from __future__ import annotations

import dataclasses
import functools
import math
import reprlib
import typing
from collections.abc import Callable, Iterable
from enum import Enum
from types import NoneType, UnionType
from typing import Any

from chol_conformance.model.case import Case

Decoder = Callable[[Any], Any]

_SCALARS = {str: "a string", int: "an integer", bool: "true or false"}
_NON_FINITE = ("inf", "-inf", "nan")  # JSON has no such numbers, so they are stored as strings


class DecodeError(Exception):
    """A value does not have the shape that its place in a record requires."""

    def __init__(self, problem: str) -> None:
        super().__init__(problem)
        self.problem = problem
        self.place = ""

    def __str__(self) -> str:
        return f"{self.place.lstrip('.') or 'the record'} {self.problem}"


@functools.cache
def stored_fields(kind: type) -> dict[str, Any]:
    """The fields that go into a file, each with its default, or `dataclasses.MISSING` if it is required."""
    return {
        field.name: field.default_factory() if callable(field.default_factory) else field.default
        for field in dataclasses.fields(kind)
        if field.compare
    }


def encode(value: Any) -> Any:
    """`value` in JSON's types. A field that holds its default is left out."""
    if value is None or isinstance(value, str | int | dict):
        return value
    if isinstance(value, float):
        return value if math.isfinite(value) else str(value)
    if isinstance(value, tuple):
        return [encode(item) for item in value]
    if isinstance(value, Case):
        return value.id
    kind: type = type(value)
    return {
        name: encode(item)
        for name, default in stored_fields(kind).items()
        if (item := getattr(value, name)) != default
    }


@functools.cache
def decoder(kind: Any) -> Decoder:
    """The function that checks a JSON value against the annotation `kind`, and converts it."""
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin in (UnionType, typing.Union):
        (present,) = (decoder(argument) for argument in arguments if argument is not NoneType)
        return lambda value: None if value is None else present(value)
    if origin is tuple:
        return functools.partial(_tuple, [decoder(item) for item in arguments if item is not ...])
    if origin is dict:
        return _variables
    if kind is Case:
        return _case
    if kind is float:
        return _number
    if kind in _SCALARS:
        return functools.partial(_scalar, kind)
    if issubclass(kind, Enum):
        return functools.partial(_member, {member.value: member for member in kind})
    return _structure(kind)


def _wrong(value: Any, expected: str) -> DecodeError:
    return DecodeError(f"should be {expected}, not {reprlib.repr(value)}")


def _scalar(kind: Any, value: Any) -> Any:
    if type(value) is not kind:
        raise _wrong(value, _SCALARS[kind])
    if kind is int and abs(value) >= 2**64:
        raise DecodeError("is too large")
    return value


def _number(value: Any) -> float:
    if type(value) is float or value in _NON_FINITE:
        return float(value)
    if type(value) is not int:
        raise _wrong(value, "a number")
    return float(_scalar(int, value))


def _member(members: dict[str, Enum], value: Any) -> Enum:
    if type(value) is not str or value not in members:
        raise _wrong(value, "one of " + ", ".join(members))
    return members[value]


_parse_case = functools.lru_cache(maxsize=1 << 16)(Case.parse)  # every record repeats the suite's ids


def _case(value: Any) -> Case:
    try:
        case = _parse_case(_scalar(str, value))
    except ValueError:
        raise _wrong(value, "a case id") from None
    _scalar(int, case.n)
    return case


def _variables(value: Any) -> dict[str, str]:
    if type(value) is not dict or any(type(item) is not str for item in value.values()):
        raise _wrong(value, "an object of strings")
    return value


def _tuple(decoders: list[Decoder], value: Any) -> tuple[Any, ...]:
    """One decoder stands for a list of any length; several, for a list of just that many items."""
    if type(value) is not list:
        raise _wrong(value, "a list")
    if len(decoders) == 1:
        decoders = decoders * len(value)
    if len(value) != len(decoders):
        raise _wrong(value, f"a list of {len(decoders)} items")
    return tuple(_children(zip(range(len(value)), decoders, value, strict=True)).values())


def _structure(kind: type) -> Decoder:
    annotations = typing.get_type_hints(kind)
    decoders = {name: decoder(annotations[name]) for name in stored_fields(kind)}
    required = {name for name, default in stored_fields(kind).items() if default is dataclasses.MISSING}

    def decode(value: Any) -> Any:
        if type(value) is not dict:
            raise _wrong(value, "an object")
        if not value.keys() <= decoders.keys():
            raise DecodeError(f"has an unknown field {reprlib.repr(min(value.keys() - decoders.keys()))}")
        if not value.keys() >= required:
            raise DecodeError(f"lacks the field {min(required - value.keys())!r}")
        return kind(**_children([(name, decoders[name], item) for name, item in value.items()]))

    return decode


def _children(children: Iterable[tuple[Any, Decoder, Any]]) -> dict[Any, Any]:
    decoded = {}
    for key, decode, value in children:
        try:
            decoded[key] = decode(value)
        except DecodeError as error:
            error.place = (f"[{key}]" if isinstance(key, int) else f".{key}") + error.place
            raise
    return decoded
