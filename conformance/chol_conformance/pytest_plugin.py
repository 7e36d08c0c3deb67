"""The suite as ordinary pytest tests. It does nothing until a target is named."""

from __future__ import annotations

import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("chol", "Cholesky conformance")
    for option, setting, metavar, about in (
        (
            "--chol-target",
            "chol_targets",
            "T",
            "a name, module:function or file.py:function to run the suite on",
        ),
        ("--chol-suite", "chol_suite", "NAME", "quick (the default), full or huge"),
        ("--chol-expectations", "chol_expectations", "FILE", "a TOML file of faults that become xfail"),
        ("--chol-timeout", "chol_timeout", "SECONDS", "the time allowed for a small case"),
    ):
        many = setting == "chol_targets"
        group.addoption(
            option, dest=setting, action="append" if many else "store", metavar=metavar, help=about
        )
        parser.addini(setting, about, type="args" if many else "string")


def pytest_configure(config: pytest.Config) -> None:
    if config.getoption("chol_targets") or config.getini("chol_targets"):
        from chol_conformance.run.pytest_items import Suite

        config.pluginmanager.register(Suite(config))
