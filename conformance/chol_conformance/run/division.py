"""Dividing a plan among lanes."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from dataclasses import replace

from chol_conformance.run.attempt import promise_of
from chol_conformance.run.plan import Plan
from chol_conformance.targets import Device, Target, resolve

_CASES_PER_WORKER = 250  # fewer do not repay starting one
_MOST_COMPILERS = 8
_ELEMENTS_PER_CASE = 4000  # that cost about as much as a case's fixed overhead


def divide(plan: Plan) -> list[Plan]:
    """First by target. Cores that this leaves idle take a share of the cases of the slowest targets."""
    if plan.suite == "huge":
        return [replace(plan, targets=(name,)) for name in plan.targets]
    groups = _groups(plan)
    spare = max(plan.jobs - len(groups), 0)
    parts: list[Plan] = []
    for group in groups:
        outlasts_the_rest = len(group) > max(len(plan.targets) / plan.jobs, 1)
        starts_late = (
            1 < plan.jobs <= len(parts)
        )  # whole, it would keep one core busy after the rest are done
        first = resolve(group[0])
        most = min(_useful_lanes(first), max(len(plan.due(first.contract)) // _CASES_PER_WORKER, 1))
        count = min(1 + max(spare, outlasts_the_rest, starts_late), most)
        spare = max(spare - (count - 1), 0)
        parts += _by_size(replace(plan, targets=group), count)
    return parts


def _groups(plan: Plan) -> list[tuple[str, ...]]:
    """Targets that can share inputs and verdicts stay together, unless that would leave a core idle.

    Those that compile come first, since they take longest. They stay together to share their kernels.
    """
    families = defaultdict(list)
    for name in plan.targets:
        target = resolve(name)
        families[_compiles(target), target.library, target.device, promise_of(target.contract)].append(name)
    compiling = [tuple(names) for key, names in families.items() if key[0]]
    others = [tuple(names) for key, names in families.items() if not key[0]]
    while len(compiling) + len(others) < plan.jobs and len(largest := max(others, key=len, default=())) > 1:
        others.remove(largest)
        others += [largest[::2], largest[1::2]]
    return compiling + others


def _compiles(target: Target) -> bool:
    """Whether it compiles a kernel for each size and dtype, which takes far longer than running it."""
    fused = target.library == "chol" and target.device is Device.CUDA and target.option in ("auto", "fused")
    return fused or target.library == "jax"


def _useful_lanes(target: Target) -> int:
    if _compiles(target):
        return _MOST_COMPILERS
    # A second worker gains little on a shared GPU, and a user's function may not expect one.
    return 2 if target.device is Device.CPU and target.library != "function" else 1


def _by_size(plan: Plan, count: int) -> list[Plan]:
    """Parts of about equal cost, of which no two have a size and dtype in common."""
    costs: Counter[tuple[int, str]] = Counter()
    for case in plan.cases:
        costs[case.n, case.dtype] += _ELEMENTS_PER_CASE + math.prod(case.batch) * case.n**2
    lane_of = {}
    loads = [0] * min(count, len(costs))
    for key, cost in costs.most_common():
        lane_of[key] = loads.index(min(loads))
        loads[lane_of[key]] += cost
    return [
        replace(plan, cases=tuple(case for case in plan.cases if lane_of[case.n, case.dtype] == lane))
        for lane in range(len(loads))
    ]
