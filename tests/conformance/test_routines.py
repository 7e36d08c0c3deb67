"""The descriptions of NVIDIA's routines agree with NVIDIA's headers."""

import ctypes
import re
import subprocess

import numpy as np
import pytest

from chol_conformance.targets.bare import routine_table
from chol_conformance.targets.libraries import prototypes
from chol_conformance.targets.libraries.binding import symbol

pytestmark = pytest.mark.network

ROWS = routine_table()["nvidia"]
INCLUDES = "#include <cublas_v2.h>\n#include <cusolverDn.h>\n"

# What the headers call a parameter, in lower case, where that is not our name for it.
NAMES = {
    "solver": "handle", "blas": "handle", "syevj": "params", "gesvdj": "params",
    "type": "datatype(?![sw])[a-z]+|computetype", "real_type": "datatype[sw]",
    "a[]": "a|aarray", "b[]": "b|barray", "tau[]": "tauarray", "ipiv": "ipiv|devipiv|p",
    "work": "work|workspace|bufferondevice", "host": "bufferonhost",
    "device_bytes": "workspaceinbytesondevice", "host_bytes": "workspaceinbytesonhost",
    "info": "info|devinfo|d_info|infoarray", "host_info": "info", "count": "batchsize|batchcount",
    "err_sigma": "h_err_sigma",
}  # fmt: skip
HANDLES = {
    "solver": "cusolverDnHandle_t", "blas": "cublasHandle_t", "params": "cusolverDnParams_t",
    "syevj": "syevjInfo_t", "gesvdj": "gesvdjInfo_t",
}  # fmt: skip
ENUMS = {
    "uplo": ("cublasFillMode_t", {"L": "CUBLAS_FILL_MODE_LOWER", "U": "CUBLAS_FILL_MODE_UPPER"}),
    "side": ("cublasSideMode_t", {"L": "CUBLAS_SIDE_LEFT", "R": "CUBLAS_SIDE_RIGHT"}),
    "trans": ("cublasOperation_t", {"N": "CUBLAS_OP_N", "C": "CUBLAS_OP_C"}),
    "diag": ("cublasDiagType_t", {"N": "CUBLAS_DIAG_NON_UNIT", "U": "CUBLAS_DIAG_UNIT"}),
    "jobz": ("cusolverEigMode_t", {"V": "CUSOLVER_EIG_MODE_VECTOR"}),
    "jobu": ("signed char", {"S": "'S'"}),
    "jobvt": ("signed char", {"S": "'S'"}),
}
DATA_TYPES = {"float32": "R_32F", "float64": "R_64F", "complex64": "C_32F", "complex128": "C_64F"}
SCALARS = {
    ctypes.c_int: "int", ctypes.c_int64: "int64_t", ctypes.c_size_t: "size_t", ctypes.c_byte: "signed char",
}  # fmt: skip
ELEMENTS = {"f": "float", "d": "double", "F": "cuComplex", "D": "cuDoubleComplex"}


def cc(headers, source, *options):
    command = ["cc", "-isystem", headers, *options, "-xc", "-"]
    return subprocess.run(command, input=INCLUDES + source, capture_output=True, text=True, check=False)


@pytest.fixture(scope="module")
def declared(headers):
    """For each function, its parameters."""
    text = cc(headers, "", "-E", "-P").stdout
    found = re.findall(r"\b(?:cusolver|cublas)Status_t\s+(\w+)\s*\(([^()]*)\)\s*;", text)
    return {name: parameters.split(",") for name, parameters in found}


def parameter(text):
    """Its type and its name."""
    kind, name, array = re.fullmatch(r"(.*?)(\w+)\s*(\[\])?", text.strip(), re.DOTALL).groups()
    kind = " ".join(re.sub(r"\bconst\b", "", kind).split()) + "*" * bool(array)
    return kind.replace(" *", "*").replace("cudaDataType_t", "cudaDataType"), name.lower()


def type_passed(name, parameters, dtype, *, query):
    """The C type of what the binding passes for a parameter."""
    passed, generic = prototypes.c_type(name, parameters), "type" in parameters.split()
    if query and name in prototypes.SIZES_ASKED:
        return SCALARS[prototypes.SIZES_ASKED[name]] + "*"
    if name in prototypes.CREATORS:
        return HANDLES[name]
    if passed is not ctypes.c_void_p:
        enum = "cudaDataType" if name.endswith("type") else ENUMS.get(name, [""])[0]
        return enum if passed is ctypes.c_int and enum.startswith("cu") else SCALARS[passed]
    own = {"info": "int", "host_info": "int", "err_sigma": "double", "ipiv": "int64_t" if generic else "int"}
    element = ELEMENTS[np.finfo(dtype).dtype.char if name in ("s", "w", "rwork") else dtype]
    return own.get(name, "void" if generic else element) + "*" * (1 + name.endswith("[]"))


def disagreements(row, declared):
    for dtype in ELEMENTS:
        for key, suffix in (("call", ""), ("query", "_bufferSize")):
            function = symbol(row, dtype) + suffix
            if (key in row) != (function in declared):
                yield f"{function} is in only one of the two"
            elif key in row and len(ours := row[key].split()) != len(declared[function]):
                yield f"{function} has {len(declared[function])} parameters"
            elif key in row:
                for name, (kind, theirs) in zip(ours, map(parameter, declared[function]), strict=True):
                    passed = type_passed(name, row[key], dtype, query=key == "query")
                    if not re.fullmatch(NAMES.get(name, name), theirs) or passed != kind:
                        yield f"{function} takes {kind} {theirs}, and gets {passed} {name}"


def test_every_routine_has_the_parameters_of_its_prototype(declared):
    assert [text for row in ROWS.values() for text in disagreements(row, declared)] == []


@pytest.mark.parametrize(
    ("routine", "key", "right", "wrong", "complaint"),
    [
        ("getrf", "call", "work ipiv", "work lwork ipiv", "has 8 parameters"),
        ("getrf", "call", "m n", "n m", "takes int m, and gets int n"),
        ("Xgesvdp", "query", "device_bytes host_bytes", "host_bytes device_bytes", "ondevice"),
        ("Xsyevd", "call", "real_type", "type", "datatypew"),
        ("trsmBatched", "call", "a[]", "a", "takes float** a, and gets float* a"),
        ("trsm", "call", "blas", "solver", "takes cublasHandle_t"),
        ("syevj", "symbol", "syevj", "syevk", "only one"),
    ],
)
def test_a_wrong_row_is_caught(declared, routine, key, right, wrong, complaint):
    row = ROWS[routine] | {key: ROWS[routine][key].replace(right, wrong)}
    assert complaint in "\n".join(disagreements(row, declared))


def test_a_wrong_width_is_caught(declared, monkeypatch):
    monkeypatch.setitem(prototypes.SIZES_ASKED, "device_bytes", ctypes.c_int)
    assert "takes size_t workspaceinbytesondevice, and gets int" in next(
        disagreements(ROWS["Xgetrf"], declared)
    )


def test_each_handle_comes_from_its_own_creator(declared):
    for name, creator in prototypes.CREATORS.items():
        assert [kind for kind, _ in map(parameter, declared[creator])] == [f"{HANDLES[name]}*"]


def wrong_constants(headers):
    pairs = [(f"CUDA_{DATA_TYPES[name]}", value) for name, value in prototypes.DATA_TYPES.items()]
    for name, values in prototypes.ENUMS.items():
        pairs += [(ENUMS[name][1][letter], value) for letter, value in values.items()]
    source = "".join(f'_Static_assert({name} == {value}, "{name}");\n' for name, value in pairs)
    done = cc(headers, source, "-fsyntax-only")
    return done.stderr if done.returncode else ""


def test_the_constants_are_those_of_the_headers(headers, monkeypatch):
    assert wrong_constants(headers) == ""
    monkeypatch.setitem(prototypes.ENUMS["trans"], "C", 1)
    assert "CUBLAS_OP_C" in wrong_constants(headers)
