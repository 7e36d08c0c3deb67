"""The suite as ordinary pytest tests. It does nothing until a target is named."""

from __future__ import annotations

import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("chol", "Cholesky conformance")
    about = "a name, module:function or file.py:function to run the suite on"
    group.addoption("--chol-target", dest="chol_targets", action="append", metavar="T", help=about)
    parser.addini("chol_targets", about, type="args")
    about = "an operation to judge, or all (default: Cholesky, or what the target has instead)"
    group.addoption("--chol-operation", dest="chol_operations", action="append", metavar="NAME", help=about)
    parser.addini("chol_operations", about, type="args")
    for name, metavar, about in (
        ("suite", "NAME", "quick (the default), full or huge"),
        ("expectations", "FILE", "a TOML file of faults that become xfail"),
        ("timeout", "SECONDS", "the time allowed for a small case"),
    ):
        group.addoption(f"--chol-{name}", metavar=metavar, help=about)
        parser.addini(f"chol_{name}", about)
    about = "fail on an unexpected pass or a stale expectation"
    group.addoption("--chol-strict", action="store_true", help=about)
    parser.addini("chol_strict", about, type="bool")


def pytest_configure(config: pytest.Config) -> None:
    if config.getoption("chol_targets") or config.getini("chol_targets"):
        from chol_conformance.run.pytest_items import Suite

        config.pluginmanager.register(Suite(config))
