"""Real binaries, real wheels and real environments for the packaging tests."""

import base64
import hashlib
import json
import os
import platform
import re
import subprocess
import sys
import sysconfig
import zipfile
from dataclasses import dataclass
from pathlib import Path

import pytest

from chol_wheels.__main__ import main

LINUX = f"py3-none-linux_{platform.machine()}"


@pytest.fixture(autouse=True)
def plain_linux(monkeypatch):
    if sys.platform != "linux":
        pytest.skip("the packaging tools are for Linux")
    for name in ("CHOL_CUSOLVER", "LD_LIBRARY_PATH", "CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def cached_bytecode(monkeypatch):
    """uv installs no bytecode, so without the cache each process would compile NumPy and SciPy anew."""
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)


def _run(*command, check=True, cwd=None, **variables):
    environment = {**os.environ, **{name: str(value) for name, value in variables.items()}}
    done = subprocess.run(command, capture_output=True, text=True, env=environment, cwd=cwd, check=False)
    assert not (check and done.returncode), done.stdout + done.stderr
    return done


@pytest.fixture(scope="session")
def run():
    """Run a command, with keyword arguments as further environment variables."""
    return _run


@pytest.fixture(scope="session")
def project():
    return Path(__file__).resolve().parents[2]


@pytest.fixture(scope="session")
def new_environment(tmp_path_factory, uv_install):
    """Make a fresh virtual environment with these packages, and return its interpreter."""

    def create(*arguments):
        folder = tmp_path_factory.mktemp("environment")
        _run(sys.executable, "-m", "venv", "--without-pip", folder)
        if arguments:
            uv_install(*arguments, python=folder / "bin/python")
        return folder / "bin/python"

    return create


@dataclass
class Answer:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    def kinds(self, severity="error"):
        return sorted({each["kind"] for each in self.json["findings"] if each["severity"] == severity})


@pytest.fixture
def chol_wheels(capsys):
    def call(*arguments):
        code = main([str(argument) for argument in arguments])
        return Answer(code, *capsys.readouterr())

    return call


class Workshop:
    """Compiles small shared libraries, and packs them into wheels."""

    def __init__(self, folder):
        self.folder = folder
        self.count = 0

    def _place(self):
        self.count += 1
        place = self.folder / str(self.count)
        place.mkdir()
        return place

    def library(
        self, soname, *, defines=(), calls=(), links=(), rpath="", runpath="", code="", flags=(), into=None
    ):
        """Compile a library. Each of `links` is a file, or a SONAME to link without having the library."""
        place = self._place()
        source = [f"int {name}(void) {{ return 0; }}" for name in defines]
        source += [f"int {name}(void); int call_{name}(void) {{ return {name}(); }}" for name in calls]
        (place / "source.c").write_text("\n".join([*source, code]) + "\n")
        file = (into or place) / soname
        file.parent.mkdir(parents=True, exist_ok=True)
        options = [f"-Wl,-soname,{soname}", "-Wl,--no-as-needed", *flags]
        if defines and ".so." in soname and "nccl" not in soname:
            options.append("-Wl,--default-symver")  # as NVIDIA does
        if rpath or runpath:
            options.append(f"-Wl,--{'enable' if runpath else 'disable'}-new-dtags,-rpath,{rpath or runpath}")
        linked = [each if isinstance(each, Path) else self.library(each) for each in links]
        _run("cc", "-shared", "-fPIC", "-o", file, place / "source.c", *options, *linked)
        return file

    def extension(self, name, *, code="", flags=(), **options):
        """Compile a module that Python can import."""
        code += f"""
            #include <Python.h>
            static PyModuleDef module = {{PyModuleDef_HEAD_INIT, "{name}"}};
            PyObject *PyInit_{name}(void) {{ return PyModule_Create(&module); }}
        """
        headers = f"-I{sysconfig.get_path('include')}"
        return self.library(f"{name}.abi3.so", code=code, flags=[headers, *flags], **options)

    def wheel(self, files, *, name="demo", version="1.0", requires=(), tag=LINUX):
        """Pack a wheel of `files`, which maps each member to a file or to bytes."""
        info = f"{name}-{version}.dist-info"
        headers = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
        extras = {extra for each in requires for extra in re.findall(r"extra == '(.+?)'", each)}
        headers += [f"Provides-Extra: {each}" for each in sorted(extras)]
        headers += [f"Requires-Dist: {each}" for each in requires]
        members = {
            member: each.read_bytes() if isinstance(each, Path) else each for member, each in files.items()
        }
        members[f"{info}/METADATA"] = ("\n".join(headers) + "\n\nA démo.\n\nRequires-Dist: prose\n").encode()
        members[f"{info}/WHEEL"] = f"Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: {tag}\n".encode()
        record = ""
        for member, content in members.items():
            digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=").decode()
            record += f"{member},sha256={digest},{len(content)}\n"
        members[f"{info}/RECORD"] = f"{record}{info}/RECORD,,\n".encode()
        path = self._place() / f"{name}-{version}-{tag}.whl"
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            for member, content in members.items():
                archive.writestr(member, content)
        return path


@pytest.fixture(scope="session")
def workshop(tmp_path_factory):
    return Workshop(tmp_path_factory.mktemp("workshop"))
