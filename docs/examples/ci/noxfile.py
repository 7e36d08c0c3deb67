import os
from pathlib import Path

import nox


@nox.session
def conformance(session):
    session.install(".", f"chol @ {os.environ['CHOL_SOURCE']}")
    # With -P only what is installed can be imported, so a wheel that lacks your package fails here.
    session.run("python", "-P", "cholesky_target.py")
    expected = ["--expectations", "expected.toml", "--strict"] if Path("expected.toml").exists() else []
    session.run(
        "chol-conformance", "run", "--target", "cholesky_target.py:cholesky", *expected, *session.posargs
    )


@nox.session
def repair(session):
    session.install(f"chol[wheels] @ {os.environ['CHOL_SOURCE']}")
    for wheel in session.posargs:
        session.run("chol-wheels", "repair", wheel, "--cuda", "13", "-w", "wheelhouse")
    for wheel in Path("wheelhouse").glob("*.whl"):
        session.run("chol-wheels", "audit", wheel)
