"""Which release beats which, and the safest of each CUDA major version."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from chol.cuda import pins
from chol_conformance.advice import releases
from chol_conformance.advice.fault import Fault, Presence
from chol_conformance.advice.harm import Harm


@dataclass(frozen=True, slots=True)
class Choice:
    """The safest recorded release of one major version.

    Attributes:
        remaining: NVIDIA's faults that it has, worst first.
        avoided: Those that another release of the major has, and that it is free of.
        equals: The other recorded releases of the major that stand the same on every harmful fault.
        unrecorded: The releases of the major with no record, or only part of one.
        untested: The faults for which it was not tested.
        lacks: The routines whose faults it escapes only by not having them.
    """

    release: str
    remaining: tuple[Fault, ...]
    avoided: tuple[Fault, ...]
    equals: tuple[str, ...]
    unrecorded: tuple[str, ...]
    untested: tuple[Fault, ...] = ()
    lacks: tuple[str, ...] = ()

    @property
    def wheels(self) -> tuple[str, ...]:
        """Exact requirements on the release's cuSOLVER and the libraries that it loads."""
        components = pins.for_major(releases.major(self.release)).components
        shipped = pins.releases()[self.release]
        return tuple(f"{components[name].distribution}=={version}" for name, version in shipped.items())

    @property
    def pin(self) -> str:
        """What to paste: one requirement, unless `cuda-toolkit` pins other wheels than the release's."""
        if pins.toolkit_components(self.release) != pins.releases()[self.release]:
            return " ".join(self.wheels)
        entry = pins.for_major(releases.major(self.release))
        return " ".join(entry.requirements(["cusolver"], f"=={self.release}"))


def gains(faults: Sequence[Fault], old: str, new: str) -> list[Fault]:
    """The faults of `old` that `new` is free of."""
    return [f for f in faults if f.at(old) is Presence.SEEN and f.at(new) is Presence.NOT_SEEN]


def risks(faults: Sequence[Fault], old: str, new: str) -> list[Fault]:
    """The faults for which moving from `old` to `new` is, or may be, a step back."""
    return [fault for fault in faults if _may_worsen(fault.at(old), fault.at(new))]


def _may_have(presence: Presence) -> bool:
    return presence in (Presence.SEEN, Presence.UNTESTED)


def _may_worsen(old: Presence, new: Presence) -> bool:
    return _may_have(new) and old not in (new, Presence.SEEN)


def beats(faults: Sequence[Fault], new: str, old: str) -> bool:
    """Whether `new` is of the same major, and has fewer harmful faults than `old` and no new one."""
    harmful = [fault for fault in faults if fault.harm.harmful]
    same_major = releases.major(new) == releases.major(old)
    return same_major and bool(gains(harmful, old, new)) and not risks(harmful, old, new)


def safest(
    faults: Sequence[Fault], recorded: Sequence[str], major: int, preferred: Collection[str] = ()
) -> Choice | None:
    """The release with the fewest silent faults, and then the fewest crashes, so that none beats it.

    A fault counts unless the release is shown not to have it. Ties go to a `preferred` release, then
    to the one with the fewest blemishes, and then to the newest.
    """
    candidates = [release for release in releases.of_major(major) if release in recorded]
    if not candidates:
        return None

    def rank(release: str) -> tuple[int, ...]:
        left = [fault.harm for fault in faults if _may_have(fault.at(release))]
        return left.count(Harm.SILENT), left.count(Harm.FAILURE), release not in preferred, len(left)

    def standing(release: str) -> list[Presence]:
        return [fault.at(release) for fault in faults if fault.harm.harmful]

    best = min(reversed(candidates), key=rank)
    lacked = {name for fault in faults if fault.at(best) is Presence.NO_ROUTINE for name in fault.routines}
    return Choice(
        best,
        remaining=tuple(fault for fault in faults if fault.at(best) is Presence.SEEN),
        avoided=tuple(fault for fault in faults if any(gains([fault], each, best) for each in candidates)),
        equals=tuple(each for each in candidates if each != best and standing(each) == standing(best)),
        unrecorded=releases.unrecorded(releases.of_major(major), recorded),
        untested=tuple(fault for fault in faults if fault.at(best) is Presence.UNTESTED),
        lacks=tuple(sorted(lacked)),
    )
