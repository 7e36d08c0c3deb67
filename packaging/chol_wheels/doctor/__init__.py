"""Examining an installed environment: which file each NVIDIA library resolves to, and what is wrong."""

from __future__ import annotations

from collections.abc import Sequence

from chol_wheels.doctor import collisions, hardware, shadows, wheels
from chol_wheels.doctor.environment import Environment, Resolution
from chol_wheels.doctor.hardware import Card
from chol_wheels.findings import Finding, ordered

__all__ = ["Card", "Examination", "Resolution"]


class Examination(Environment):
    """An environment, and what is wrong with it."""

    def findings(self, cards: Sequence[Card] = ()) -> tuple[Finding, ...]:
        return ordered(
            [*collisions.check(self), *wheels.check(self), *shadows.check(self), *hardware.check(self, cards)]
        )
