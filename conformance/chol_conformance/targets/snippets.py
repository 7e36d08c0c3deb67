"""Source code that calls a target with nothing of ours, for scripts that go into bug reports."""

from __future__ import annotations

import textwrap
import tomllib
from pathlib import Path
from string import Template

import numpy as np

from chol.cuda.cusolver import PREFIXES, DataType, Fill
from chol_conformance.cases.case import Case, Operation, Scenario
from chol_conformance.targets.target import Device, Target

_CALL = """\
def call({names}):
    {names} = {natives}
{body}
    output, info = result if isinstance(result, tuple) else (result, None)
    return host(output), None if info is None else host(info)
"""


def snippet(target: Target, case: Case) -> str | None:
    if case.scenario not in (Scenario.PLAIN, Scenario.IN_PLACE):
        return None
    pieces = tomllib.loads(Path(__file__).with_suffix(".toml").read_text())
    library = pieces["calls"][target.library]
    own = pieces["calls"].get(target.name, {}) if target.library not in (target.name, "function") else {}
    steps = {**library, **own}
    step = case.operation if case.scenario is Scenario.PLAIN else case.scenario
    if step not in steps:
        return None
    names = ["a", "b"] if case.operation is Operation.SOLVE else ["a"]
    call = _CALL.format(
        names=", ".join(names),
        natives=", ".join(f"native({name})" for name in names),
        body=textwrap.indent((steps.get("prepare", "") + steps[step]).strip(), "    "),
    )
    parts = ["import numpy as np", pieces["arrays"][target.arrays], library.get("setup"), own.get("setup")]
    source = "\n\n".join(part.strip() for part in parts if part) + "\n\n\n" + call
    return Template(source).substitute(_values(target, case))


def _values(target: Target, case: Case) -> dict[str, object]:
    dtype = np.dtype(case.dtype)
    fill = Fill.UPPER if case.upper else Fill.LOWER
    source, _, function = target.option.rpartition(":")
    in_file = source.endswith(".py")
    return {
        "upper": case.upper,
        "lower": not case.upper,
        "if_upper": ", upper=True" if case.upper else "",  # NumPy 1 has no such argument
        "tri": "triu" if case.upper else "tril",
        "dtype": case.dtype,
        "device": target.device,
        "mlx_device": "cpu" if target.device is Device.CPU else "gpu",
        "option": target.option,
        "fill": fill.value,
        "FILL": fill.name,
        "prefix": PREFIXES[dtype.char],
        "data_type": DataType[f"{'C' if dtype.kind == 'c' else 'R'}_{np.finfo(dtype).bits}F"].value,
        "folder": repr(str(Path(source).parent) if in_file else "."),
        "load": (
            f"types.SimpleNamespace(**runpy.run_path({source!r}))"
            if in_file
            else f"importlib.import_module({source!r})"
        ),
        "function": function,
    }
