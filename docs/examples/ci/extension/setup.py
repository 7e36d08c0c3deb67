"""A stand-in for your project: one library that links cuSOLVER, named for the CUDA that it is built with."""

import os
from pathlib import Path

from setuptools import Extension, setup

nvidia = Path(os.environ["NVIDIA_WHEELS"], "nvidia")
cusolver = next(nvidia.glob("*/lib/libcusolver.so.*"))

setup(
    name=f"example-cu{os.environ['CUDA_MAJOR']}",
    version="1.0",
    ext_modules=[
        Extension(
            "example.libsolver",
            ["solver.c"],
            include_dirs=[str(folder) for folder in nvidia.glob("*/include")],
            extra_objects=[str(cusolver)],
        )
    ],
)
