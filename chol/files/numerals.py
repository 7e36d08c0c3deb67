"""Numbers as they are spelled in text."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Literal

Mark = Literal["point", "comma"]

# Text made of these characters means to `float` what it means to a person.
_PLAIN = re.compile(r"[-+.eE0-9]*")
_PLAIN_WITH_COMMA = re.compile(r"[-+]?\d+(?:,\d+)?(?:[eE][-+]?\d+)?")
_SPELLINGS = str.maketrans({"\N{MINUS SIGN}": "-", "\xa0": " ", "\u202f": " ", "\u2009": " "})


def _grammar(point: str, thousands: str) -> re.Pattern[str]:
    whole = rf"(?:[1-9]\d{{0,2}}(?:[{thousands}' ]\d{{3}})+|\d+)"
    digits = rf"(?:{whole}(?:\.\d*)?|\.\d+)" if point == "." else rf"{whole}(?:,\d+)?"
    real = rf"(?:{digits}(?:[ed][-+]?\d+)?|nan|inf(?:inity)?)"
    both = rf"(?:[-+]?{real} ?(?:\+-|[-+]) ?|[-+]?){real}(?:[ij]|im)"
    return re.compile(rf"[-+]?{real}|(?P<complex>{both}|\({both}\))")


_GRAMMARS = {"point": _grammar(".", ","), "comma": _grammar(",", ".")}
_TO_PYTHON = {"point": str.maketrans("d", "e", ",' "), "comma": str.maketrans("d,", "e.", ".' ")}


def parse(text: str, mark: Mark) -> complex | None:
    """The value of `text`, a `complex` only if it has an imaginary part, or None if it is not a number."""
    text = text.translate(_SPELLINGS).lower()
    match = _GRAMMARS[mark].fullmatch(text)
    if match is None:
        return None
    text = text.translate(_TO_PYTHON[mark])
    if match["complex"]:
        return complex(re.sub(r"im?(?=\)?$)", "j", text).replace("+-", "-"))
    return float(text)


def is_number(text: str) -> bool:
    return parse(text, "point") is not None or parse(text, "comma") is not None


def parse_plain(texts: Sequence[str], mark: Mark) -> list[float] | None:
    """A shortcut for what programs write: the values, if all are real and have no thousands marks."""
    if mark == "comma":
        plain = all(map(_PLAIN_WITH_COMMA.fullmatch, texts))
        return [float(text.replace(",", ".")) for text in texts] if plain else None
    try:
        return list(map(float, texts)) if _PLAIN.fullmatch("".join(texts)) else None
    except ValueError:
        return None


def quoted(text: str) -> str:
    """A piece of a file, short enough for a message."""
    return repr(text if len(text) <= 40 else text[:37] + "...")
