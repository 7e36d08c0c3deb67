"""What the three commands share."""

import importlib

import pytest


@pytest.mark.parametrize("argument", ["--\x1b[2J", "\x1b[2J"])
@pytest.mark.parametrize(
    ("package", "command"), [("chol", "info"), ("chol_conformance", "targets"), ("chol_wheels", "doctor")]
)
def test_an_unknown_argument_cannot_steer_the_terminal(capsys, package, command, argument):
    with pytest.raises(SystemExit, match="2"):
        importlib.import_module(f"{package}.__main__").main([command, argument])
    errors = capsys.readouterr().err
    assert "\x1b" not in errors
    assert "\\x1b[2J" in errors
