"""How the suite's modules depend on one another."""

import ast
import graphlib
from pathlib import Path

import pytest

import chol_conformance


def imports_in(package):
    """Each module, and those of the package that it names in an import, even inside a function."""
    files = {
        ".".join(file.relative_to(package.parent).with_suffix("").parts).removesuffix(".__init__"): file
        for file in package.rglob("*.py")
    }

    def imported(file):
        for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                assert not node.level, f"{file} has a relative import"
                names = (f"{node.module}.{alias.name}" for alias in node.names)
                yield from (name if name in files else node.module for name in names)

    return {module: set(imported(file)) & files.keys() - {module} for module, file in files.items()}


def test_no_modules_import_each_other_in_a_cycle():
    graph = imports_in(Path(chol_conformance.__file__).parent)
    assert "chol_conformance.model.case" in graph["chol_conformance.model.contract"]
    graphlib.TopologicalSorter(graph).prepare()


def test_a_cycle_is_seen_even_through_a_function(tmp_path):
    (package := tmp_path / "ring").mkdir()
    (package / "a.py").write_text("from ring import b")
    (package / "b.py").write_text("def late():\n    from ring.a import name")
    with pytest.raises(graphlib.CycleError):
        graphlib.TopologicalSorter(imports_in(package)).prepare()
