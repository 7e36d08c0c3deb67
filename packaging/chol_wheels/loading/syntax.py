"""One Python module, sorted into the statements that an import runs and the definitions that they can call.

Every branch is taken to run, except those for other platforms and for type checkers.
"""

from __future__ import annotations

import ast
import functools
import re
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field


@dataclass(eq=False)
class Code:
    """What a statement or a definition holds. It is `guarded` if it may be skipped, or its failure caught."""

    strings: set[str] = field(default_factory=set)
    identifiers: set[str] = field(default_factory=set)
    imports: list[str] = field(default_factory=list)
    calls: bool = False
    guarded: bool = False

    @functools.cached_property
    def words(self) -> set[str]:
        """The parts of its dotted names."""
        return {word for each in self.identifiers for word in each.split(".")}


class Module:
    """Attributes:
    statements: What an import runs, in order.
    aliases: Each name that an import binds, with the dotted names that it may stand for.
    readable: Whether this Python could parse it.
    """

    def __init__(self, text: str, package: str, *, windows: bool) -> None:
        self.package, self.windows = package, windows
        self.statements: list[Code] = []
        self.aliases: dict[str, list[str]] = {}
        self.readable = True
        self._functions: dict[str, list[ast.stmt]] = {}
        self._defined: dict[str, list[Code | ast.stmt]] = {}
        try:
            with warnings.catch_warnings(action="ignore"):
                self._block(ast.parse(text).body)
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            self.readable = False

    @property
    def names(self) -> list[str]:
        return list(self._defined)

    def definitions(self, name: str) -> list[Code]:
        """The functions, classes and assignments of a name. Few are asked for, so they are read late."""
        codes = [each if isinstance(each, Code) else self._code(each) for each in self._defined.get(name, ())]
        if codes:
            self._defined[name] = [*codes]
        return codes

    def arms(self, name: str) -> Iterator[Code]:
        """A function once for each arm of its outermost `if`s: that arm, with what is in none."""
        body = self._functions.get(name, [])
        common = [each for each in body if not isinstance(each, ast.If)]
        yield self._code(ast.Module(common, []))
        choices = [each for each in body if isinstance(each, ast.If)]
        for choice in choices:
            yield self._code(ast.Module([*common, ast.Expr(choice.test), *choice.body], []))
            choices += [each for each in choice.orelse if isinstance(each, ast.If)]

    def _block(self, body: Iterable[ast.stmt], *, guarded: bool = False) -> None:
        for node in body:
            if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
                self._defined.setdefault(node.name, []).append(node)
                self._functions[node.name] = node.body
            elif isinstance(node, ast.If):
                self._block(self._branches(node), guarded=guarded or self._truth(node.test) is None)
            elif isinstance(node, ast.Try):
                caught = [
                    each for each in node.handlers if not any(isinstance(n, ast.Raise) for n in each.body)
                ]
                self._block(node.body, guarded=guarded or bool(caught))
                self._block([each for handler in node.handlers for each in handler.body], guarded=True)
                self._block([*node.orelse, *node.finalbody], guarded=guarded)
            elif isinstance(node, ast.With):
                headers = [ast.Expr(item.context_expr) for item in node.items]
                self._block(headers, guarded=guarded)
                self._block(
                    node.body, guarded=guarded or any("suppress" in ast.dump(each) for each in headers)
                )
            else:
                self._statement(node, guarded)

    def _statement(self, node: ast.stmt, guarded: bool) -> None:
        code = self._code(node)
        code.guarded = guarded
        self.statements.append(code)
        for each in ast.walk(node):
            if isinstance(each, ast.Name) and isinstance(each.ctx, ast.Store):
                self._defined.setdefault(each.id, []).append(code)

    def _code(self, root: ast.AST) -> Code:
        code = Code()
        stack = [root]
        while stack:
            node = stack.pop()
            if isinstance(node, ast.Import | ast.ImportFrom):
                code.imports += self._imports(node)
            elif isinstance(node, ast.Constant):
                if isinstance(node.value, str) and len(node.value) < 200 and " " not in node.value:
                    code.strings.add(node.value)
            elif isinstance(node, ast.Name | ast.Attribute) and (dotted := _dotted(node)):
                code.identifiers.add(dotted)
            elif isinstance(node, ast.If):
                stack += [node.test, *self._branches(node)]
            else:
                code.calls |= isinstance(node, ast.Call)
                if isinstance(node, ast.Attribute):
                    code.identifiers.add(f".{node.attr}")
                stack += ast.iter_child_nodes(node)
        return code

    def _imports(self, node: ast.Import | ast.ImportFrom) -> Iterator[str]:
        base = ""
        if isinstance(node, ast.ImportFrom):
            above = ancestors(self.package)[-node.level :][:1] if node.level else []
            base = ".".join(filter(None, [*above, node.module]))
        for alias in node.names:
            full = f"{base}.{alias.name}".strip(".*")
            bound = alias.asname or alias.name.partition(".")[0]
            self.aliases.setdefault(bound, []).append(full if base or alias.asname else bound)
            yield full

    def _branches(self, node: ast.If) -> list[ast.stmt]:
        truth = self._truth(node.test)
        return [*(node.body if truth is not False else ()), *(node.orelse if truth is not True else ())]

    def _truth(self, test: ast.expr) -> bool | None:
        """The value of a condition that depends only on the platform or on how the module is run."""
        if isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not):
            inner = self._truth(test.operand)
            return None if inner is None else not inner
        if isinstance(test, ast.BoolOp):
            values = {self._truth(each) for each in test.values}
            decisive = isinstance(test.op, ast.Or)
            return decisive if decisive in values else None if None in values else not decisive
        text = (
            ast.unparse(test) if isinstance(test, ast.Name | ast.Attribute | ast.Compare | ast.Call) else ""
        )
        if re.fullmatch(r"(\w+\.)?TYPE_CHECKING|__name__ == '__main__'", text):
            return False
        subject = r"(?:sys\.platform|os\.name|platform\.system\(\))"
        if match := re.fullmatch(rf"{subject}(?: ([=!])= |\.startswith\()'(\w+)'\)?", text):
            ours = ("win", "nt") if self.windows else ("linux", "posix")
            return match[2].lower().startswith(ours) != (match[1] == "!")
        return None


def ancestors(name: str) -> list[str]:
    """`a`, `a.b` and `a.b.c` for the last."""
    words = name.split(".")
    return [".".join(words[: count + 1]) for count in range(len(words))]


def _dotted(node: ast.expr) -> str | None:
    if isinstance(node, ast.Attribute):
        return (head := _dotted(node.value)) and f"{head}.{node.attr}"
    return node.id if isinstance(node, ast.Name) else None
