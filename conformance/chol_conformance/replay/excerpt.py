"""Copying functions of the suite into a script, with all that they need and no import of ours."""

from __future__ import annotations

import ast
import functools
import importlib.util
from collections.abc import Collection, Iterator
from pathlib import Path

_OURS = "chol_conformance."


class Excerpt:
    """Gathers source without importing it, so the target's own library need not be installed here."""

    def __init__(self, without: Collection[str] = ()) -> None:
        """`without` names what the script defines for itself."""
        self.imports: set[str] = set()
        self.definitions: list[str] = []
        self._without = without
        self._seen: set[tuple[str, str]] = set()

    def add(self, module: str, name: str) -> bool:
        """Add what `name` stands for in `module`, after what that needs. False if it has no such name."""
        source, statements = _top_level(module)
        if name in self._without or (module, name) in self._seen or name not in statements:
            return name in statements
        self._seen.add((module, name))
        for statement in statements[name]:
            if isinstance(statement, ast.ImportFrom) and (statement.module or "").startswith(_OURS):
                self.add(statement.module or "", name)
            elif isinstance(statement, ast.Import | ast.ImportFrom):
                self.imports.add(ast.unparse(statement))
            else:
                for needed in _names_used(statement):
                    self.add(module, needed)
                first = min(node.lineno for node in (statement, *getattr(statement, "decorator_list", ())))
                self.definitions.append("\n".join(source[first - 1 : statement.end_lineno]))
        return True


@functools.cache
def _top_level(module: str) -> tuple[list[str], dict[str, list[ast.stmt]]]:
    """The module's lines, and the statements that bind each of its names. An import binds one name each."""
    spec = importlib.util.find_spec(module)
    assert spec is not None
    source = Path(spec.origin or "").read_text(encoding="utf-8")
    statements: dict[str, list[ast.stmt]] = {}
    for statement in ast.parse(source).body:
        for name, binding in _bindings(statement):
            statements.setdefault(name, []).append(binding)
    return source.splitlines(), statements


def _bindings(statement: ast.stmt) -> Iterator[tuple[str, ast.stmt]]:
    match statement:
        case ast.Import(names=aliases):
            for alias in aliases:
                plain = ast.alias(alias.name, None if alias.asname == alias.name else alias.asname)
                yield alias.asname or alias.name.partition(".")[0], ast.Import([plain])
        case ast.ImportFrom(module=module, names=aliases):
            yield from ((alias.asname or alias.name, ast.ImportFrom(module, [alias], 0)) for alias in aliases)
        case ast.FunctionDef(name=name) | ast.ClassDef(name=name):
            yield name, statement
        case ast.Assign(targets=[ast.Name(id=name)]) | ast.AnnAssign(target=ast.Name(id=name)):
            yield name, statement


def _names_used(node: ast.AST, local: frozenset[str] = frozenset()) -> Iterator[str]:
    """The global names that the code needs."""
    if isinstance(node, ast.Name) and node.id not in local:
        yield node.id
    if isinstance(node, ast.FunctionDef):
        inner = list(ast.walk(node))
        local |= {each.arg for each in inner if isinstance(each, ast.arg)}
        local |= {each.id for each in inner if isinstance(each, ast.Name) and isinstance(each.ctx, ast.Store)}
    for child in ast.iter_child_nodes(node):
        yield from _names_used(child, local)
