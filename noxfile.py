"""The project's tasks. `scripts/nox -l` lists them."""

import re
import shutil
import subprocess
from pathlib import Path

import nox

nox.options.sessions = ["tests", "lint", "types"]
nox.options.reuse_venv = "yes"

CUDA_13_DRIVER = 580
CUDA_13_CAPABILITY = 7.5
CUDA_RELEASES = ["12.6.3", "12.9.1", "13.0.2", "13.5.1"]
RECORDS = "chol-releases"


def gpu_extra() -> str | None:
    """The extra that suits this machine's NVIDIA driver and GPUs, or None where there is no driver."""
    if not (nvidia_smi := shutil.which("nvidia-smi")):
        return None
    query = [nvidia_smi, "--query-gpu=driver_version,compute_cap", "--format=csv,noheader"]
    listing = subprocess.run(query, capture_output=True, text=True, check=False).stdout
    if not (gpus := re.findall(r"^(\d+)\S*, (\d+\.\d+)", listing, re.MULTILINE)):
        return None
    fits = all(int(driver) >= CUDA_13_DRIVER and float(card) >= CUDA_13_CAPABILITY for driver, card in gpus)
    return "cu13" if fits else "cu12"


def install(session: nox.Session, *arguments: str) -> None:
    """Install, and leave bytecode to be compiled on import, since most modules are never imported.

    It must then be cached, or each worker would compile NumPy and SciPy anew.
    """
    session.install("--no-compile", *arguments)
    session.env["PYTHONDONTWRITEBYTECODE"] = None


def install_project(session: nox.Session, *extras: str | None) -> None:
    wanted = ",".join(filter(None, extras))
    install(session, "-e", f".[{wanted}]" if wanted else ".")


@nox.session
def tests(session: nox.Session) -> None:
    """Run the tests. With `-- --require-gpu`, a missing GPU is a failure."""
    install_project(session, "test", "wheels", "peers", gpu_extra())
    # Sorted by their number of tests, the files that build wheels would start last, and leave cores idle.
    sharing = ["--numprocesses=auto", "--maxprocesses=4", "--dist=loadfile", "--no-loadscope-reorder"]
    session.run("pytest", *sharing, *session.posargs)


@nox.session
@nox.parametrize("requirement", ["jax==0.8.2", "jax"], ids=["oldest", "newest"])
def jax(session: nox.Session, requirement: str) -> None:
    """Test chol.jax, slow tests too, on one end of the range of JAX. The newest needs a recent Python."""
    session.install("--upgrade", "-e", ".", requirement, "numpyro", "pytest")
    session.run(
        "pytest", "-m", "not gpu", *map(str, Path("tests/chol").glob("test_jax*.py")), *session.posargs
    )


@nox.session
def sanitizers(session: nox.Session) -> None:
    """Test the C++ extension under the address and undefined-behaviour sanitizers."""
    install(session, "hypothesis", "numpy", "pytest", "scipy", "setuptools>=77", "threadpoolctl")
    session.run("python", "scripts/sanitize.py", *session.posargs)


@nox.session
def lint(session: nox.Session) -> None:
    """Check all code with ruff."""
    session.install("ruff")
    session.run("ruff", "check", ".")
    session.run("ruff", "format", "--check", ".")


@nox.session
def types(session: nox.Session) -> None:
    """Check the source with mypy, strictly."""
    project = nox.project.load_toml("pyproject.toml")["project"]  # its dependencies alone need no C++ build
    extras = project["optional-dependencies"]
    session.install("--no-compile", "mypy", *project["dependencies"], *extras["test"], *extras["wheels"])
    session.run("mypy")


@nox.session
def conformance(session: nox.Session) -> None:
    """Run the conformance suite, on the GPU too where there is one. Arguments go to `run`."""
    install_project(session, gpu_extra())
    session.run("chol-conformance", "run", *session.posargs)


@nox.session
@nox.parametrize("cuda", CUDA_RELEASES, ids=CUDA_RELEASES)
def cusolver(session: nox.Session, cuda: str) -> None:
    """Record chol and bare cuSOLVER on one CUDA release. It needs a GPU. Arguments go to `matrix`."""
    install_project(session, gpu_extra())
    session.run("chol-conformance", "matrix", "--cuda", cuda, "-o", f"{RECORDS}/{cuda}", *session.posargs)


@nox.session
def report(session: nox.Session) -> None:
    """Compare what the `cusolver` sessions recorded. With `-- --baselines`, the shipped records."""
    install_project(session)
    session.run("chol-conformance", "compare", "-o", f"{RECORDS}/report", *(session.posargs or [RECORDS]))


@nox.session
def wheels(session: nox.Session) -> None:
    """Build the sdist and the chol (abi3), chol-cu12 and chol-cu13 wheels into dist/."""
    install_project(session, "wheels")
    session.run("python", "packaging/native/distributions.py", "build", *session.posargs)
