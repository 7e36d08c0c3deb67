"""Builds link.c as a plain shared library, in a wheel that suits every Python 3."""

import importlib.util
import json
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.bdist_wheel import bdist_wheel
from setuptools.command.build_ext import build_ext

# Written by distributions.py, from chol's version and the pins table.
STAGED = json.loads(Path("staged.json").read_text(encoding="utf-8"))


class PlainLibrary(build_ext):
    def get_ext_filename(self, fullname: str) -> str:
        return str(Path(*fullname.split("."))) + ".so"


class AnyPython(bdist_wheel):
    def get_tag(self) -> tuple[str, str, str]:
        return "py3", "none", super().get_tag()[2]


def nvidia_folders(name: str) -> list[str]:
    """The `include` or `lib` folders of the NVIDIA wheels that the build requires."""
    roots = importlib.util.find_spec("nvidia").submodule_search_locations
    return sorted(str(folder) for root in roots for folder in Path(root).glob(f"*/{name}"))


link = Extension(
    STAGED["library"],
    ["link.c"],
    depends=["binding.inc"],
    extra_compile_args=["-std=c11", "-g0", *(f"-isystem{folder}" for folder in nvidia_folders("include"))],
    library_dirs=nvidia_folders("lib"),
    # The wheels hold no unversioned names. Each library is linked directly, so that our RPATH finds it.
    extra_link_args=["-Wl,--no-as-needed", *(f"-l:{soname}" for soname in STAGED["sonames"])],
)

setup(
    version=STAGED["version"],
    install_requires=STAGED["requirements"],
    packages=[],
    ext_modules=[link],
    cmdclass={"build_ext": PlainLibrary, "bdist_wheel": AnyPython},
)
