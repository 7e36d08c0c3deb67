"""One case in close-up: showing it, shrinking it, and writing it out as a script."""

from chol_conformance.replay.account import account
from chol_conformance.replay.script import Script, script_for
from chol_conformance.replay.shrinking import shrink

__all__ = ["Script", "account", "script_for", "shrink"]
