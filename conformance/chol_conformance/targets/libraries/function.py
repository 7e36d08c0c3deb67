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

from chol.errors import InputError, UnavailableError
from chol_conformance.targets.adapter import Adapter, Answer, Native
from chol_conformance.targets.declaration import Function, declaration_of
from chol_conformance.targets.libraries import arrays_of
from chol_conformance.targets.target import Target


class FunctionAdapter(Adapter):
    def __init__(self, target: Target, function: Function, earlier: frozenset[str]) -> None:
        self._earlier = earlier  # the modules that were there before the user's code
        self._function = function
        self._declared = declared = declaration_of(function)
        target = replace(
            target, contract=declared.contract, device=declared.device, declared_arrays=declared.arrays
        )
        super().__init__(target, arrays_of(target))

    def imports(self) -> list[str]:
        return sorted(name for name in sys.modules.keys() - self._earlier if "." not in name)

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
    earlier = frozenset(sys.modules)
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
