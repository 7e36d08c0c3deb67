"""A user's function, named by `module:function` or `file.py:function`."""

from __future__ import annotations

import importlib
import importlib.util
import inspect
import operator
import sys
from dataclasses import replace
from pathlib import Path
from types import ModuleType

from chol.errors import InputError
from chol_conformance.targets.adapter import Adapter, Answer, Native
from chol_conformance.targets.declaration import Function, declaration_of
from chol_conformance.targets.libraries import arrays_of
from chol_conformance.targets.target import Target


class FunctionAdapter(Adapter):
    def __init__(self, target: Target, function: Function) -> None:
        self._function = function
        self._declared = declared = declaration_of(function)
        target = replace(
            target, contract=declared.contract, device=declared.device, declared_arrays=declared.arrays
        )
        super().__init__(target, arrays_of(target))

    def factor(self, a: Native, upper: bool) -> Answer:
        return _answer(self._function(a, upper))

    def factor_into(self, a: Native, upper: bool, out: Native) -> Answer:
        return Answer(out, _answer(self._function(a, upper, out=out)).info)

    def solve(self, factor: Native, b: Native, upper: bool) -> Answer:
        solve = self._declared.solve
        return _answer(solve(factor, b, upper)) if solve else super().solve(factor, b, upper)

    def inverse(self, factor: Native, upper: bool) -> Answer:
        inverse = self._declared.inverse
        return _answer(inverse(factor, upper)) if inverse else super().inverse(factor, upper)


def _answer(returned: Native) -> Answer:
    return Answer(*returned) if isinstance(returned, tuple) and len(returned) == 2 else Answer(returned)


def adapt(target: Target) -> Adapter:
    source, _, name = target.option.rpartition(":")
    module = _import_file(Path(source)) if source.endswith(".py") else _import_module(source)
    try:
        function = operator.attrgetter(name)(module)
    except AttributeError:
        raise InputError(
            f"{Path(source).name} has no function {name!r}. Check the name after the colon."
        ) from None
    try:
        inspect.signature(function).bind("a", "upper")
    except TypeError as error:
        raise InputError(
            f"{name} cannot be called as {name}(a, upper): {error}. Wrap it in a function that can."
        ) from None
    except ValueError:
        pass  # compiled, with no signature to check
    return FunctionAdapter(target, function)


def _import_module(name: str) -> ModuleType:
    sys.path.insert(0, str(Path.cwd()))  # as `python -m` does
    return importlib.import_module(name)


def _import_file(file: Path) -> ModuleType:
    sys.path.insert(0, str(file.parent))  # as `python FILE` does
    name = f"_target_{file.stem}" if file.stem in sys.modules else file.stem
    spec = importlib.util.spec_from_file_location(name, file)
    assert spec is not None  # a .py file always has a loader
    assert spec.loader is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
