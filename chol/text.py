"""Making text from files, libraries and users safe to show."""

from __future__ import annotations


def printable(text: str, *, multiline: bool = False) -> str:
    """Spell out control characters, so that `text` cannot steer a terminal or break an XML file."""
    kept = "\n" if multiline else ""
    return "".join(c if c.isprintable() or c in kept else ascii(c)[1:-1] for c in text)
