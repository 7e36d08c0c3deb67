"""Dividing a plan among lanes."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace

from chol_conformance.run.attempt import promise_of
from chol_conformance.run.plan import Plan
from chol_conformance.targets import Device, resolve

_WORTH_A_SECOND_WORKER = 500  # cases


def divide(plan: Plan) -> list[Plan]:
    """Targets that can share inputs and verdicts stay together, unless that would leave a core idle."""
    if plan.suite == "huge":
        return [replace(plan, targets=(name,)) for name in plan.targets]
    families = defaultdict(list)
    for name in plan.targets:
        target = resolve(name)
        families[target.library, target.device, promise_of(target.contract)].append(name)
    groups = [tuple(family) for family in families.values()]
    while len(groups) < min(plan.jobs, len(plan.targets)):
        largest = max(groups, key=len)
        groups.remove(largest)
        groups += [largest[::2], largest[1::2]]
    parts = [replace(plan, targets=group) for group in groups]
    if 2 * len(parts) <= plan.jobs and len(plan.cases) >= _WORTH_A_SECOND_WORKER:
        return [half for part in parts for half in _halves(part)]
    return parts


def _halves(part: Plan) -> list[Plan]:
    """A second worker gains little on a shared GPU, and a user's function may not expect one."""
    target = resolve(part.targets[0])
    if target.device is not Device.CPU or target.library == "function":
        return [part]
    return [replace(part, cases=part.cases[start::2]) for start in (0, 1)]
