"""The decorator with which a user's function declares its contract and the arrays that it takes."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, fields
from enum import Enum
from typing import Any, TypeVar

from chol.errors import InputError
from chol_conformance.model.case import DTYPES, Operation, Scenario
from chol_conformance.model.contract import ASPECTS, Contract
from chol_conformance.operations import DEFINITIONS, GROUPS, named
from chol_conformance.targets.target import Device

Function = Callable[..., Any]
_Choice = TypeVar("_Choice")

# The devices on which each library's arrays can live, the usual one first.
_DEVICES = {
    "numpy": (Device.CPU,),
    "cupy": (Device.CUDA,),
    "torch": (Device.CPU, Device.CUDA),
    "jax": (Device.CPU, Device.CUDA),
    "mlx": (Device.CPU, Device.CUDA, Device.METAL),
}
_ARRAYS_ON = {Device.CPU: "numpy", Device.CUDA: "cupy", Device.METAL: "mlx"}
_WORDS = {"aspects": ASPECTS, "lacks": tuple(flag for each in DEFINITIONS.values() for flag in each.flags)}
_ATTRIBUTE = "__chol_target__"


@dataclass(frozen=True, slots=True)
class Declaration:
    """Its defaults hold for a function with no decorator."""

    contract: Contract = field(default_factory=Contract)
    device: Device = Device.CPU
    arrays: str = "numpy"
    companions: Mapping[Operation, Function] = field(default_factory=dict)  # beside the function itself


def declaration_of(function: Function) -> Declaration:
    return getattr(function, _ATTRIBUTE, Declaration())


def target(
    function: Function | None = None,
    /,
    *,
    operation: str = GROUPS[0],
    device: str | None = None,
    arrays: str | None = None,
    solve: Function | None = None,
    inverse: Function | None = None,
    **promises: Any,
) -> Function:
    """Declare how a function departs from LAPACK's contract with batches, on NumPy arrays.

        @chol_conformance.target(device="cuda", dtypes=["float32"], failure="nan")
        def my_cholesky(a, upper): ...

    Args:
        operation: What it computes: "cholesky", "triangular-solve", "lu", "qr", "eigh", "svd" or
            "cholesky-gradient".
        device: "cpu", "cuda" or "metal".
        arrays: Whose arrays it takes and returns: "numpy", "cupy", "torch", "jax" or "mlx".
            On "cuda" the default is "cupy".
        solve: `solve(factor, b, upper)`, to be judged as well.
        inverse: `inverse(factor, upper)`, to be judged as well.
        **promises: Fields of `Contract`, with strings for its enums.
    """
    if arrays is None:
        arrays = _ARRAYS_ON[_choose("device", device or Device.CPU, Device)]
    devices = _DEVICES[_choose("arrays", arrays, _DEVICES)]
    place = _choose(f"device, for {arrays} arrays,", device or devices[0], devices)
    own, *others = named([_choose("operation", operation, GROUPS)])
    companions = {
        name: given for name, given in ((Operation.SOLVE, solve), (Operation.INVERSE, inverse)) if given
    }
    if not set(companions) <= set(others):
        raise InputError(
            f"chol_conformance.target: solve= and inverse= go with Cholesky, and not with {operation}."
        )
    declaration = Declaration(_contract(promises, (own, *companions)), place, arrays, companions)

    def declare(implementation: Function) -> Function:
        # A wrapper, since compiled functions take no attributes and one function may be declared twice.
        @functools.wraps(implementation)
        def declared(*args: Any, **kwargs: Any) -> Any:
            return implementation(*args, **kwargs)

        setattr(declared, _ATTRIBUTE, declaration)
        return declared

    return declare if function is None else declare(function)


def _contract(promises: Mapping[str, Any], operations: tuple[Operation, ...]) -> Contract:
    names = [entry.name for entry in fields(Contract) if entry.name not in ("operations", "departures")]
    values = {_choose("an option", name, names): _promise(name, value) for name, value in promises.items()}
    if "scenarios" in values:
        values["scenarios"] = tuple(dict.fromkeys((Scenario.PLAIN, *values["scenarios"])))
    return Contract(operations=operations, **values)


def _promise(name: str, value: Any) -> Any:
    """`value` in the type of the contract's field `name`."""
    default = getattr(Contract(), name)
    if isinstance(default, tuple):
        items = value if isinstance(value, list | tuple | set | frozenset) else [value]
        if name == "dtypes":
            return tuple(_choose(name, getattr(item, "__name__", str(item)), DTYPES) for item in items)
        if name in _WORDS:
            return tuple(_choose(name, item, _WORDS[name]) for item in items)
        members: Any = type(default[0])
        return tuple(_choose(name, item, members) for item in items)
    if isinstance(default, Enum):
        return _choose(name, value, type(default))
    if isinstance(default, bool):
        return _choose(name, value, (True, False))
    if value is not None and not isinstance(value, int):
        raise InputError(f"chol_conformance.target: {name} must be an integer, not {value!r}.")
    return value


def _choose(what: str, value: object, choices: Iterable[_Choice]) -> _Choice:
    for choice in choices:
        if choice == value:
            return choice
    listed = ", ".join(map(str, choices))
    raise InputError(f"chol_conformance.target: {what} must be one of {listed}; not {value!r}.")
