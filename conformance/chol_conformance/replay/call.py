"""Source that calls a target as its adapter does, with nothing of ours."""

from __future__ import annotations

import functools
import pprint
import tomllib
from pathlib import Path
from string import Template

from chol_conformance.model.case import Case, Scenario
from chol_conformance.operations import DEFINITIONS
from chol_conformance.replay.excerpt import Excerpt
from chol_conformance.targets.adapter import function_name, unpacked
from chol_conformance.targets.libraries.function import spoken_to
from chol_conformance.targets.target import Device, Target

_LAUNCH = """\
def launch({names}):
    return {call}


def fetch(returned):
    outputs, info = unpacked(returned, {count})
    return [host(output) for output in outputs], None if info is None else host(info)


def alone(*operands):
    return fetch(launch(*map(native, operands)))"""


def call_source(target: Target, case: Case, needs: tuple[object, ...] = ()) -> str:
    """Defines `native` and `host`, `launch` on the target's arrays, and `alone` on NumPy's.

    `needs` are further functions of the suite to copy in.
    """
    pieces = _pieces()
    definition, excerpt = DEFINITIONS[case.operation], Excerpt(without=("library_path",))
    names = list("ab"[: len(definition.operands)])
    options = definition.options(case)
    arguments = [*names, *(f"{name}={value}" for name, value in options.items())]
    arguments += ["out=a"] * (case.scenario is Scenario.IN_PLACE)
    function, connection = function_name(case.operation), ""
    if target.library == "function":
        own = case.operation is target.contract.operations[0]
        given = "function" if own else f"function.__chol_target__.companions[{case.operation.value!r}]"
        function, connection = "target", f"target = spoken_to({given}, {len(names)}, {list(options)})"
        needs += (spoken_to,)
    else:
        excerpt.add(target.module, function)
        if excerpt.add(target.module, "connect"):
            connection = f"via = connect({pprint.pformat(target.setting, width=100, sort_dicts=False)})"
            arguments += ["via=via"] * any(
                "via" in text for text in excerpt.definitions if f"def {function}(" in text
            )
    for needed in (unpacked, *needs):
        excerpt.add(needed.__module__, needed.__name__)  # type: ignore[attr-defined]
    kinds = f"{case.layout}-{target.arrays}", target.library, target.arrays
    own_pieces = [
        next(pieces["arrays"][kind] for kind in kinds if kind in pieces["arrays"]),
        pieces["libraries"].get(target.library, ""),
    ]
    if target.binding:  # its libraries must be mapped before the array library maps its own
        own_pieces.reverse()
    if case.scenario not in (Scenario.PLAIN, Scenario.IN_PLACE):
        streams = target.arrays if target.device is not Device.CPU or target.arrays == "mlx" else "none"
        own_pieces.append(pieces["streams"].get(streams, pieces["streams"]["none"]))
    call = f"{function}({', '.join(arguments)})"
    if case.scenario is Scenario.IN_PLACE:
        call = f"a, unpacked({call}, 1)[1]"
    imports = (excerpt.imports | {"import numpy as np"}) - set("\n".join(own_pieces).splitlines())
    parts = [
        "\n".join(sorted(imports)),
        *(Template(piece).substitute(_values(target)).strip() for piece in own_pieces),
        *excerpt.definitions,
        connection,
        _LAUNCH.format(names=", ".join(names), call=call, count=len(definition.results)),
    ]
    return "from __future__ import annotations\n\n" + "\n\n\n".join(filter(None, parts))


def buffer_source(target: Target) -> str:
    """An expression for the whole buffer of `array`, which is `native(x)`."""
    return _pieces()["buffers"].get(target.arrays, "x.base")


@functools.cache
def _pieces() -> dict[str, dict[str, str]]:
    with Path(__file__).with_name("arrays.toml").open("rb") as file:
        return tomllib.load(file)


def _values(target: Target) -> dict[str, object]:
    source, _, function = target.option.rpartition(":")
    in_file = source.endswith(".py")
    return {
        "device": target.device,
        "mlx_device": "cpu" if target.device is Device.CPU else "gpu",
        "folder": repr(str(Path(source).parent) if in_file else "."),
        "load": f"types.SimpleNamespace(**runpy.run_path({source!r}))"
        if in_file
        else f"importlib.import_module({source!r})",
        "function": function,
    }
