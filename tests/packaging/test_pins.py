"""The pins table, and everything that must agree with it."""

import shlex
import sys
import tomllib

import pytest
from packaging.requirements import Requirement
from packaging.version import Version

from chol.cuda import pins, toolkit_release
from chol.cuda.search import Search, install_command
from chol.errors import InputError
from chol_wheels import releases
from chol_wheels.index import Index

MAJORS = list(pins.table())


@pytest.mark.parametrize("major", MAJORS)
def test_the_extra_is_what_the_table_says(project, major):
    extras = tomllib.loads((project / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    assert extras[f"cu{major}"] == pins.for_major(major).solver_requirements()


@pytest.mark.parametrize("major", MAJORS)
def test_the_binary_distribution_builds_on_the_oldest_release_admitted(project, major):
    settings = tomllib.loads((project / f"packaging/cu{major}/pyproject.toml").read_text())
    (toolkit,) = (each for each in map(Requirement, settings["build-system"]["requires"]) if each.extras)
    admitted = Requirement(pins.for_major(major).requirements(["cusolver"])[0]).specifier
    assert str(toolkit.specifier) == f"=={next(admitted.filter(releases.available()))}"


@pytest.mark.parametrize("major", MAJORS)
def test_the_loader_preloads_what_pins_prints(chol_wheels, major):
    printed = chol_wheels("pins", "--cuda", major, "--json").json
    wanted = Search(windows=False).wanted(major)
    assert [each.name for each in wanted] == ["nvJitLink", "cublasLt", "cublas", "cusparse", "cusolver"]
    assert [each.file_name for each in wanted] == printed["preload"]
    assert {f"$ORIGIN/../{each.folder}" for each in wanted} == set(printed["rpath"])
    assert {each.folder for each in Search(windows=True).wanted(major)} == set(printed["dll_folders"])


def test_the_printed_forms_can_be_pasted(chol_wheels):
    answer = chol_wheels("pins", "--cuda=13", "--component=cudnn", "--component=cufft", "--binary=a/b c/d.so")
    blocks = answer.out.split("\n\n")
    assert tomllib.loads(blocks[1])["dependencies"] == ["cuda-toolkit[cufft]==13.*", "nvidia-cudnn-cu13==9.*"]
    assert "libcudnn_*.so.*" in shlex.split(blocks[3], comments=True)
    rpath = "$ORIGIN/../../nvidia/cudnn/lib:$ORIGIN/../../nvidia/cu13/lib"
    assert shlex.split(blocks[4].splitlines()[-1])[-2:] == [rpath, "a/b c/d.so"]


def test_one_list_can_be_printed_bare(chol_wheels):
    answer = chol_wheels("pins", "--cuda=12", "--only=requirements")
    assert answer.out == "cuda-toolkit[cublas,cusolver,cusparse,nvjitlink]>=12.4,<13\n"


@pytest.mark.parametrize("binary", ["../x.so", "demo-1.0.data/scripts/tool"])
def test_a_binary_outside_site_packages_is_refused(chol_wheels, binary):
    assert chol_wheels("pins", "--cuda=12", "--binary", binary).code == 2


@pytest.mark.parametrize(
    ("versions", "release"),
    [
        (["12.4.2.4"], "13.5.1"),
        (["12.0.4.66"], "13.0"),
        (["12.0.4.66", "13.1.0.3"], "13.0.2"),
        (["11.7.1", "13.1.0", "12.6.4"], "12.6.3"),
        (["12.4.2.4", "13.1.0.3"], "13.5.1"),
        (["11.6.2.40"], "12.5.0"),
        (["11.6.3.83", "12.5.3.2"], "12.5.1"),
        (["12.0.40"], None),
        ([""], None),
    ],
)
def test_a_cusolver_version_names_its_release_no_more_exactly_than_it_can(versions, release):
    assert toolkit_release(*versions) == release


def test_a_release_whose_toolkit_repeats_an_earlier_one_is_installed_wheel_by_wheel():
    assert "nvidia-cusolver-cu12==11.6.3.83" in releases.requirements("12.5.1")
    assert pins.toolkit_components("12.5.1") == releases.components("12.5.0")


def test_releases_are_listed_oldest_first():
    assert releases.available() == sorted(releases.available(), key=Version)


@pytest.mark.parametrize(
    ("name", "release"), [("12.6", "12.6.3"), ("13.0.3.0", "13.0.3"), ("13.99.0", "13.99.0")]
)
def test_release_names_resolve(name, release):
    assert releases.resolve(name) == release


@pytest.mark.parametrize("name", ["12.7.0", "11.8.0", "14.0.0", "", "latest", "13.99.0; rm"])
def test_an_unknown_release_is_refused_with_the_known_ones(name):
    with pytest.raises(InputError, match=r"choose from .*12\.6\.3"):
        releases.requirements(name)


@pytest.mark.network
@pytest.mark.parametrize(
    "release", ["12.4.1", "12.5.1", "12.6.3", "12.8.2", "12.9.1", "13.0.2", "13.2.2", "13.5.1"]
)
def test_a_release_resolves_to_the_wheels_that_it_shipped(tmp_path, release):
    resolved = Index("x86_64", tmp_path, print).resolve(releases.requirements(release))
    components = pins.for_major(Version(release).major).components
    shipped = releases.components(release)
    assert {name: resolved[components[name].distribution] for name in shipped} == shipped


@pytest.mark.network
@pytest.mark.parametrize("major", MAJORS)
def test_the_windows_search_finds_every_dll_in_the_real_wheels(uv_install, tmp_path, major):
    entry = pins.for_major(major)
    uv_install(
        "--python-platform=x86_64-pc-windows-msvc", "--target", tmp_path, *entry.requirements(["cusolver"])
    )
    for environ, sites in [({}, [tmp_path]), ({"CHOL_CUSOLVER": str(tmp_path)}, [])]:
        search = Search(environ, sites, windows=True, cupy_major=major)
        selection, _ = search.select()
        components = entry.closure(["cusolver"])
        assert [found.path.name for found in selection.files] == [
            dll for each in components for dll in each.dlls
        ]
        assert set(search.dll_folders(selection)) == {dll.parent for dll in tmp_path.rglob("*.dll")}


def test_the_toolkit_pin_is_never_printed_without_its_warning(chol_wheels):
    assert pins.CAUTION in chol_wheels("pins", "--cuda=12").out
    assert pins.CAUTION in chol_wheels("pins", "--cuda=12", "--only=requirements").err
    assert "--beside torch" in install_command(12)
    bounded = chol_wheels("pins", "--cuda=12", "--bounds", "--only=requirements")
    assert pins.TOOLKIT not in bounded.out + bounded.err


def test_a_library_linked_with_the_printed_flags_loads(chol_wheels, workshop, run, tmp_path):
    blocks = chol_wheels("pins", "--cuda=12", "--binary=demo/deep/core.so").out.split("\n\n")
    flags = [flag for block in blocks[4:6] for flag in shlex.split(block.splitlines()[1])]
    for component in pins.for_major(12).closure(["cusolver"]):
        flags.append(f"-L{tmp_path / component.folder}")
        for soname in component.sonames:
            workshop.library(soname, into=tmp_path / component.folder)
    core = workshop.library("core.so", flags=flags, into=tmp_path / "demo/deep")
    probe = f"import ctypes; ctypes.CDLL('{core}'); print(open('/proc/self/maps').read())"
    assert f"{tmp_path}/nvidia/cusolver/lib/libcusolver.so.11" in run(sys.executable, "-c", probe).stdout
