"""Which GPUs a binary runs on. NVRTC compiles the kernels, and NVIDIA's nvFatbin packs them."""

import ctypes
import importlib.metadata
import struct

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from chol.errors import InputError
from chol_wheels.gpu import code, fatbin

pytestmark = pytest.mark.network


@pytest.fixture(scope="module")
def pack(uv_install, tmp_path_factory):
    """Make a fat binary for these targets, such as sm_90a for machine code or compute_80 for PTX."""
    folder = tmp_path_factory.mktemp("nvfatbin")
    wheel = importlib.metadata.distribution("nvidia-cuda-nvrtc")
    uv_install("--target", folder, f"nvidia-nvfatbin=={wheel.version.rpartition('.')[0]}.*")
    packer = ctypes.CDLL(next(folder.glob("nvidia/*/lib/libnvfatbin.so.*")))
    nvrtc = ctypes.CDLL(wheel.locate_file("nvidia/cu13/lib/libnvrtc.so.13"))

    def output(get_size, get, handle):
        size = ctypes.c_size_t()
        assert get_size(handle, ctypes.byref(size)) == 0
        buffer = ctypes.create_string_buffer(size.value)
        assert get(handle, buffer) == 0
        return buffer.raw

    def build(*targets):
        handle = ctypes.c_void_p()
        assert packer.nvFatbinCreate(ctypes.byref(handle), None, ctypes.c_size_t(0)) == 0
        for target in targets:
            program = ctypes.c_void_p()
            nvrtc.nvrtcCreateProgram(
                ctypes.byref(program), b"__global__ void k(int *a) { *a = 1; }", None, 0, None, None
            )
            assert (
                nvrtc.nvrtcCompileProgram(program, 1, (ctypes.c_char_p * 1)(f"-arch={target}".encode())) == 0
            )
            kind, _, number = target.encode().partition(b"_")
            if kind == b"sm":
                image = output(nvrtc.nvrtcGetCUBINSize, nvrtc.nvrtcGetCUBIN, program)
                assert packer.nvFatbinAddCubin(handle, image, ctypes.c_size_t(len(image)), number, b"k") == 0
            else:
                image = output(nvrtc.nvrtcGetPTXSize, nvrtc.nvrtcGetPTX, program)
                assert (
                    packer.nvFatbinAddPTX(handle, image, ctypes.c_size_t(len(image)), number, b"k", None) == 0
                )
        return output(packer.nvFatbinSize, packer.nvFatbinGet, handle)

    build.cuda = tuple(map(int, wheel.version.split(".")[:2]))
    return build


@pytest.fixture(scope="module")
def embed(workshop):
    def library(*parts):
        content = ",".join(map(str, b"".join(part + bytes(-len(part) % 8) for part in parts)))
        source = (
            f'const unsigned char fat[] __attribute__((section(".nv_fatbin"), aligned(8))) = {{{content}}};'
        )
        return workshop.library("core.so", code=source)

    return library


@pytest.mark.parametrize(
    ("target", "runs"),
    [
        ("sm_80", "8.0 8.6 8.9"),
        ("sm_86", "8.6 8.9"),
        ("sm_90a", "9.0"),
        ("sm_100a", "10.0"),
        ("sm_100f", "10.0 10.3"),
        ("compute_89", "8.9 9.0 10.0 10.3 12.0"),
        ("compute_90a", "9.0"),
        ("compute_100f", "10.0 10.3"),
    ],
)
def test_an_image_runs_on_the_gpus_that_nvidias_rules_give(pack, embed, target, runs):
    kernels = code.read([embed(pack(target))])
    gpus = [(7, 5), (8, 0), (8, 6), (8, 9), (9, 0), (10, 0), (10, 3), (12, 0)]
    assert " ".join(code.dotted(gpu) for gpu in gpus if kernels.share(gpu)) == runs


def test_the_summary_tells_a_stray_file_from_the_build(pack, embed, workshop):
    usual, stray = pack("sm_80", "sm_90", "compute_90"), pack("sm_75", "compute_75")
    assert str(code.read([embed(usual, usual, usual, stray)]).summary()) == (
        "machine code for compute capability 7.5 (in part), 8.0, 9.0; "
        f"PTX for 9.0 and later, with a driver for CUDA {code.dotted(pack.cuda)} or later"
    )
    assert code.read([workshop.library("plain.so")]).summary() is None


def test_kernels_kept_outside_the_section_count_and_an_empty_image_does_not(pack):
    real = pack("sm_90")
    image = struct.pack("<HHIQ8xHHI32x", 2, 257, 64, 352, 7, 1, 52) + bytes(352)  # as in cuFFT 11.4
    empty = real[:8] + struct.pack("<Q", len(image)) + image
    (images,) = fatbin.modules(empty + real[:8] + b"only a coincidence" + real, 0, len(empty))
    assert [each.capability for each in images] == [(9, 0)]


@pytest.mark.parametrize(
    ("targets", "card", "kinds", "said"),
    [
        (["sm_80"], ["--gpu=9.0"], ["no-gpu-code"], "demo 1.0 has no kernels for compute capability 9.0"),
        (["sm_80"], ["--gpu=sm_86", "--driver=13.0"], [], ""),
        (["sm_80"], ["--gpu=8.6", "--driver=12.8"], ["driver"], "need a driver for CUDA 13.0"),
        (["sm_80", "compute_80"], ["--gpu=9.0", "--driver=12.8"], ["driver"], "this one supports 12.8"),
        (["sm_80", "compute_80"], ["--gpu=9.0", "--driver=19.9"], [], ""),
    ],
)
def test_doctor_names_a_package_that_cannot_run_on_the_card(
    pack, embed, workshop, new_environment, chol_wheels, targets, card, kinds, said
):
    python = new_environment(workshop.wheel({"demo/core.so": embed(pack(*targets))}))
    answer = chol_wheels("doctor", "--python", python, *card, "--json")
    assert (answer.code, answer.kinds()) == (len(kinds), kinds)
    assert said in answer.out


@pytest.mark.parametrize(
    ("offset", "value", "said"),
    [
        (0, b"ELF!", "has no fat binary at byte"),
        (6, bytes(2), "whose size is impossible"),
        (8, struct.pack("<Q", 2**62), "whose size is impossible"),
        (20, bytes(12), "whose size is impossible"),
        (24, struct.pack("<Q", 2**64 - 1), "whose size is impossible"),
    ],
)
def test_a_damaged_section_is_refused(pack, embed, offset, value, said):
    sound = pack("sm_80")
    with pytest.raises(InputError, match=f"core.so is damaged: its GPU code .*{said}"):
        code.read([embed(sound[:offset] + value + sound[offset + len(value) :])])


def test_an_oversized_section_is_refused(pack):
    with pytest.raises(fatbin.FatbinError, match="more than the file holds"):
        list(fatbin.modules(pack("sm_80"), 0, 2**50))
    flood = struct.pack("<IHHQ", 0xBA55ED50, 1, 16, 0) * (fatbin.MAX_HEADERS + 1)
    with pytest.raises(fatbin.FatbinError, match="more than any real library"):
        list(fatbin.modules(flood, 0, len(flood)))


def test_any_damage_to_a_library_is_read_or_refused(pack, embed, tmp_path):
    fat = pack("sm_80", "compute_90a")
    sound = embed(fat, fat).read_bytes()
    section, file = sound.index(fat), tmp_path / "damaged.so"
    # The file's header, those of the fat binaries and their first images, and the table of sections.
    starts = (0, section, sound.rindex(fat))
    places = st.one_of(
        *(st.integers(at, at + 80) for at in starts), st.integers(len(sound) - 2000, len(sound))
    )

    @settings(max_examples=300, deadline=None, derandomize=True, database=None)
    @given(st.lists(st.tuples(places, st.binary(min_size=1, max_size=8)), min_size=1, max_size=4))
    def read_after(edits):
        damaged = bytearray(sound)
        for place, value in edits:
            damaged[place : place + len(value)] = value
        file.write_bytes(damaged)
        try:
            summary = code.read([file]).summary()
        except InputError as error:
            assert str(error).startswith("damaged.so is damaged: its GPU code")  # noqa: PT017
        else:
            assert summary is None or "machine code" in str(summary)

    read_after()
