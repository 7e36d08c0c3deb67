"""Whose a library is, going by its file name on Linux or Windows."""

from __future__ import annotations

import functools
import json
import re
from dataclasses import dataclass
from typing import Any

from chol.cuda import pins
from chol_wheels import nvidia, tools
from chol_wheels.elf import Binary


@dataclass(frozen=True, slots=True)
class Product:
    """NVIDIA's libraries that the pins table does not cover.

    Attributes:
        name: A word in the name of its wheel, and its extra if `cuda-toolkit` has one.
        pattern: Matches the start of its libraries' short names.
        distributions: Its wheel for CUDA 12 and for CUDA 13.
        folders: Where those put the libraries on Linux.
    """

    name: str
    pattern: str
    distributions: tuple[str, str]
    folders: tuple[str, str]

    def distribution(self, major: int) -> str:
        return self.distributions[major > 12]

    def folder(self, major: int, *, windows: bool = False) -> str:
        folder = self.folders[major > 12]
        return (
            re.sub(r"/lib$", "/bin/x86_64" if "/cu13/" in folder else "/bin", folder) if windows else folder
        )


def _in_toolkit(name: str, pattern: str, distribution: str, folder: str) -> Product:
    return Product(name, pattern, (f"{distribution}-cu12", distribution), (folder, "nvidia/cu13/lib"))


def _apart(name: str, pattern: str, distribution: str, folder: str) -> Product:
    return Product(name, pattern, (f"{distribution}-cu12", f"{distribution}-cu13"), (folder, folder))


PRODUCTS = (
    _in_toolkit("cufile", "cufile", "nvidia-cufile", "nvidia/cufile/lib"),
    _in_toolkit("cupti", "cupti", "nvidia-cuda-cupti", "nvidia/cuda_cupti/lib"),
    _in_toolkit("npp", "npp[a-z]{1,4}$", "nvidia-npp", "nvidia/npp/lib"),
    _in_toolkit("nvfatbin", "nvfatbin", "nvidia-nvfatbin", "nvidia/nvfatbin/lib"),
    _in_toolkit("nvjpeg", "nvjpeg$", "nvidia-nvjpeg", "nvidia/nvjpeg/lib"),
    _in_toolkit("nvtx", "nvtoolsext|nvtx3interop", "nvidia-nvtx", "nvidia/nvtx/lib"),
    Product(
        "nvvm",
        "nvvm$",
        ("nvidia-cuda-nvcc-cu12", "nvidia-nvvm"),
        ("nvidia/cuda_nvcc/nvvm/lib64", "nvidia/cu13/lib"),
    ),
    Product(
        "cudss", "cudss", ("nvidia-cudss-cu12", "nvidia-cudss-cu13"), ("nvidia/cu12/lib", "nvidia/cu13/lib")
    ),
    _apart("cusparselt", "cusparselt", "nvidia-cusparselt", "nvidia/cusparselt/lib"),
    _apart("nvshmem", "nvshmem_host", "nvidia-nvshmem", "nvidia/nvshmem/lib"),
    _apart("cutensornet", "cutensornet", "cutensornet", "cuquantum/lib"),
    _apart("custatevec", "custatevec", "custatevec", "cuquantum/lib"),
    _apart("cutensor", "cutensor(mg)?$", "cutensor", "cutensor/lib"),
    Product(
        "tensorrt",
        "nvinfer|nvonnxparser",
        ("tensorrt-cu12-libs", "tensorrt-cu13-libs"),
        ("tensorrt_libs",) * 2,
    ),
)

# CUDA 11's wheels are laid out as 12's are, and named alike.
CUDA_11 = {
    "libcublas.so.11": "cublas",
    "libcublasLt.so.11": "cublas",
    "libcudart.so.11.0": "cudart",
    "libcudnn.so.9": "cudnn",
    "libcufft.so.10": "cufft",
    "libcurand.so.10": "curand",
    "libcusolver.so.11": "cusolver",
    "libcusparse.so.11": "cusparse",
    "libnccl.so.2": "nccl",
    "libnvrtc.so.11.2": "nvrtc",
}

# Run-time libraries that users install with their hardware, and that no wheel should carry.
_PLATFORMS = {
    "ROCm": r"(hip|roc)(blas|fft|rand|rtc|solver|sparse|tx|tracer)|amdhip|amd_comgr|hsa-runtime|miopen|rccl",
    "oneAPI": r"sycl|svml|irng|imf$|intlc|ze_loader|ur_loader",
    "OpenCL": r"opencl$",
    "Vulkan": r"vulkan(-1)?$",
    "MPI": r"mpi$|msmpi$",
    "InfiniBand": r"ibverbs|mlx5|rdmacm",
}

# Windows' own DLLs, CPython's, and Microsoft's C++ run time, which nearly every wheel takes for granted.
_WINDOWS = re.compile(
    r"(api|ext)-ms-.*|python3\d*t?|(vcruntime|msvcp|vcomp|concrt)140\w*|d3d\w+|advapi32|avrt|bcrypt(primitives)?"
    r"|cabinet|cfgmgr32|combase|comctl32|comdlg32|crypt32|dbgeng|dbghelp|dnsapi|dwmapi|dwrite|dxcore|dxgi|gdi32"
    r"|gdiplus|glu32|hid|imagehlp|imm32|iphlpapi|kernel32|kernelbase|mf|mfplat|mfreadwrite|mpr|mscoree|msimg32"
    r"|msvcrt|mswsock|ncrypt|netapi32|normaliz|ntdll|ole32|oleaut32|opengl32|pdh|powrprof|propsys|psapi|rpcrt4"
    r"|secur32|setupapi|shcore|shell32|shlwapi|ucrtbase|urlmon|user32|userenv|uxtheme|version|winhttp|wininet"
    r"|winmm|winspool|wintrust|wldap32|ws2_32|wsock32|wtsapi32"
)


def is_dll(name: str) -> bool:
    return name.lower().endswith((".dll", ".drv"))


@functools.cache
def short(name: str) -> str:
    """A library's name with no prefix, version or suffix: `cublaslt`, on either platform."""
    stem = (
        re.sub(r"(?<=[a-z])(64_[\d_]+|_\d[\d_]*)$", "", name.lower()[:-4])
        if is_dll(name)
        else pins.stem(name)
    )
    return stem.lower().removeprefix("lib")


@functools.cache
def manylinux_policies() -> list[dict[str, Any]]:
    policies: list[dict[str, Any]] = json.loads(
        (tools.require("auditwheel") / "policy" / "manylinux-policy.json").read_bytes()
    )
    return policies


@functools.cache
def manylinux() -> frozenset[str]:
    return frozenset(name for policy in manylinux_policies() for name in policy["lib_whitelist"])


def is_driver(name: str) -> bool:
    return name.lower() in ("nvcuda.dll", "nvml.dll", "nvapi64.dll") or nvidia.is_driver(name)


@functools.cache
def is_system(name: str) -> bool:
    """Whether every machine that has an NVIDIA GPU can be relied on for this library."""
    if is_driver(name):
        return True
    if is_dll(name):
        return _WINDOWS.fullmatch(name.lower()[:-4]) is not None
    return name in manylinux() or name.startswith(("ld-linux", "ld64."))


def parts(name: str) -> list[nvidia.Part]:
    """The components of the pins table that ship a library of exactly this name."""
    if not is_dll(name):
        return nvidia.providers(name)
    wanted = re.sub(r"^cudnn_\w+?(?=64_)", "cudnn", name.lower())
    return [part for part in nvidia.parts() if wanted in map(str.lower, part.component.dlls)]


@functools.cache
def component(name: str) -> str | None:
    """The component of the pins table that a library belongs to, in whichever version."""
    if not is_dll(name):
        return nvidia.component_name(name)
    stem = re.sub(r"^(cudnn)_.*|^(nvrtc)-.*", r"\1\2", short(name))
    return next((part.name for part in nvidia.parts() if stem in map(short, part.component.dlls)), None)


@functools.cache
def product(name: str) -> Product | None:
    if not (is_dll(name) or re.match(r"lib[\w.+-]+\.so", name)):
        return None
    return next((each for each in PRODUCTS if re.match(each.pattern, short(name))), None)


def is_add_on(name: str) -> bool:
    """Whether a library is for a feature that programs commonly do without, and so leave to the user."""
    return component(name) in ("cudnn", "nccl") or product(name) is not None


def is_nvidia(name: str) -> bool:
    return bool(component(name) or product(name))


def is_nvidias(distribution: str) -> bool:
    """Whether a distribution is NVIDIA's own packaging of a library."""
    name = re.sub(r"-cu11$", "-cu12", distribution)
    return nvidia.is_library_wheel(name) or any(name in each.distributions for each in PRODUCTS)


def unhashed(name: str) -> str:
    """A library's name without the hash that auditwheel or delvewheel gives a copy."""
    return re.sub(r"[-.][0-9a-f]{8,32}(?=\.so|\.dll)", "", name)


def is_copy(binary: Binary) -> bool:
    """Whether a binary is one of NVIDIA's libraries, under any file name, and not just named like one."""
    names = [unhashed(each) for each in (binary.soname, binary.file.name) if each]
    if any(map(is_driver, names)):
        return True
    if not (names := list(filter(is_nvidia, names))):
        return False
    if exported := binary.symbols.exported:
        return any(
            re.match(r"_*(cu|nv|nccl|npp)[a-z]*[A-Z]|_ZN\d+(cudnn|nvinfer)", each) for each in exported
        )
    return not all(name.endswith(".so") for name in names)


def platform(name: str) -> str | None:
    """The other vendor's platform that a library is part of, such as ROCm."""
    return next((title for title, pattern in _PLATFORMS.items() if re.match(pattern, short(name))), None)


def major(name: str) -> int | None:
    """The one CUDA major version that has a library of this name."""
    found = {part.major for part in parts(name)}
    if not found and (name in CUDA_11 or re.fullmatch(r"(cublas(lt)?64_11|cudart64_110)\.dll", name.lower())):
        return 11
    return found.pop() if len(found) == 1 else None


def names_of(part: nvidia.Part, *, windows: bool) -> tuple[str, ...]:
    return part.component.dlls if windows else part.component.sonames


def folder_of(part: nvidia.Part, *, windows: bool) -> str:
    return (part.component.dll_folder if windows else None) or part.component.folder


def brought_by(name: str, major: int) -> list[str]:
    """NVIDIA's other libraries that loading this one loads, since it finds them itself."""
    if not (found := sorted(parts(name), key=lambda part: part.major != major)):
        return []
    if is_dll(name):  # Windows looks beside a DLL, and no further
        dlls = found[0].component.dlls
        return list(dlls[: [*map(str.lower, dlls), name.lower()].index(name.lower())])
    return nvidia.indirect_libraries([name], found[0].major)
