import os
import shutil
from pathlib import Path

import nox

PROJECT = "extension"  # the folder of your pyproject.toml or setup.py
# The oldest releases that chol's pins admit, so that the wheels load on all later ones.
BUILD_WITH = {
    "12": [
        "cuda-toolkit[cublas,cudart,cusolver,cusparse,nvcc,nvjitlink]==12.4.0",
        "nvidia-cuda-cccl-cu12==12.9.27",
    ],
    "13": ["cuda-toolkit[cccl,crt,cublas,cudart,cusolver,cusparse,nvjitlink]==13.0.0"],
}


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
@nox.parametrize("cuda", list(BUILD_WITH))
def wheel(session, cuda):
    session.install(f"chol[wheels] @ {os.environ['CHOL_SOURCE']}")
    work = Path(session.create_tmp()).absolute() / "wheel"
    shutil.rmtree(work, ignore_errors=True)
    session.run("uv", "pip", "install", "--target", work / "libraries", *BUILD_WITH[cuda])
    variables = {"CUDA_MAJOR": cuda, "NVIDIA_WHEELS": str(work / "libraries")}
    session.run("uv", "build", PROJECT, "--out-dir", work / "built", env=variables)
    (built,) = work.glob("built/*.whl")
    # Bounds on each of NVIDIA's wheels, if the usual pin would hold back a package named after `--`.
    beside = [f"--beside={each}" for each in session.posargs]
    session.run("chol-wheels", "repair", built, "--cuda", cuda, *beside, "-w", work / "repaired")
    (repaired,) = work.glob("repaired/*.whl")
    session.run("chol-wheels", "audit", repaired, "--range", "--strict")
    shutil.copytree(repaired.parent, "wheelhouse", dirs_exist_ok=True)


@nox.session
def advise(session):
    """Fails if users may get a CUDA release that another beats, for the routines that the wheels import."""
    session.install(f"chol[wheels] @ {os.environ['CHOL_SOURCE']}")
    if not (asked := session.posargs or sorted(Path("wheelhouse").glob("*.whl"))):
        session.error("Run the wheel session first, or name a requirement after `--`.")
    session.run("chol-conformance", "advise", *asked)
