"""A user's function, named by `module:function` or `file.py:function`."""

from __future__ import annotations

import contextlib
import importlib
import importlib.util
import inspect
import operator
import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from types import ModuleType
from typing import Any

from chol.errors import InputError, UnavailableError
from chol_conformance.model.case import Case, Operation
from chol_conformance.operations import DEFINITIONS
from chol_conformance.targets.adapter import Adapter, Answer, Function
from chol_conformance.targets.arrays.interface import Native
from chol_conformance.targets.declaration import declaration_of
from chol_conformance.targets.target import Target


class FunctionAdapter(Adapter):
    def __init__(self, target: Target, function: Function, earlier: frozenset[str]) -> None:
        self._earlier = earlier  # the modules that were there before the user's code
        declared = declaration_of(function)
        self._given = {declared.contract.operations[0]: function, **declared.companions}
        super().__init__(
            replace(
                target, contract=declared.contract, device=declared.device, declared_arrays=declared.arrays
            )
        )

    def function(self, operation: Operation) -> Function:
        function, definition = self._given[operation], DEFINITIONS[operation]
        options = list(definition.options(Case("", 0, operation=operation)))
        try:
            return spoken_to(function, len(definition.operands), options)
        except TypeError as error:
            name = getattr(function, "__name__", "the function")
            call = ", ".join([*definition.operands, *options])
            raise InputError(
                f"{name} cannot be called as {name}({call}): {error}. Wrap it in a function that can, "
                "or say what it computes with @chol_conformance.target(operation=...)."
            ) from None

    def call(self, operation: Operation, operands: Sequence[Native], options: Mapping[str, Any]) -> Answer:
        answer = super().call(operation, operands, options)
        return replace(answer, outputs=(options["out"],)) if "out" in options else answer

    def imports(self) -> list[str]:
        return sorted(name for name in sys.modules.keys() - self._earlier if "." not in name)


def spoken_to(function: Function, operands: int, options: list[str]) -> Function:
    """`function`, taking options by keyword. It may take a lone `upper` by position, under any name."""

    def by_position(*arrays: Any, upper: bool, **out: Any) -> Any:
        return function(*arrays, upper, **out)

    try:
        signature = inspect.signature(function)
    except ValueError:  # compiled, with no signature to check
        return by_position if options == ["upper"] else function
    if options == ["upper"]:
        with contextlib.suppress(TypeError):
            signature.bind(*range(operands + 1))
            return by_position
    signature.bind(*range(operands), **dict.fromkeys(options))
    return function


def adapt(target: Target) -> Adapter:
    source, _, name = target.option.rpartition(":")
    earlier = frozenset(sys.modules)
    module = _import_file(Path(source)) if source.endswith(".py") else _import_module(source)
    try:
        function = operator.attrgetter(name)(module)
    except AttributeError:
        raise InputError(
            f"{Path(source).name} has no function {name!r}. Check the name after the colon."
        ) from None
    own = [module.__name__] if source.endswith(".py") else []  # the target's name says which file that is
    return FunctionAdapter(target, function, earlier.union(own))


def _import_module(name: str) -> ModuleType:
    _search_last(Path.cwd())
    top = name.partition(".")[0]
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        spec = importlib.util.find_spec(top)
        elsewhere = spec and spec.origin and Path(spec.origin).parent != Path(top).absolute()
        if elsewhere and Path(top).is_dir() and (error.name or "").startswith(f"{top}."):
            raise UnavailableError(
                f"the installed {top} has no module {error.name}, and goes before the folder ./{top}. "
                "Install it again, or set PYTHONPATH=. to judge the folder."
            ) from None
        raise


def _search_last(folder: Path) -> None:
    """A source tree must not shadow the installed build, which is what its users get."""
    sys.path.append(str(folder))


def _import_file(file: Path) -> ModuleType:
    taken = file.stem in sys.modules or (file.stem.isidentifier() and importlib.util.find_spec(file.stem))
    name = f"_target_{file.stem}" if taken else file.stem
    _search_last(file.parent)
    spec = importlib.util.spec_from_file_location(name, file)
    assert spec is not None  # a .py file always has a loader
    assert spec.loader is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
