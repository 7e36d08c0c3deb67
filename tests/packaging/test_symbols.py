"""The table of symbols: against the wheels that it describes, against uv, and against brute force."""

import itertools

import pytest
from packaging.version import Version

from chol.cuda import pins
from chol_wheels import nvidia
from chol_wheels.index import Index
from chol_wheels.symbols import __main__ as generator
from chol_wheels.symbols import bounds, gaps, table
from chol_wheels.symbols.installs import Installs

MAJORS = list(pins.table())


def facts(release):
    libraries = {name: (each.needed, each.imports, each.exports) for name, each in release.libraries.items()}
    return release.machines, release.requires, release.files, libraries


def test_the_table_is_small_and_has_every_component():
    assert table.FILE.stat().st_size < 10**6
    for part in nvidia.parts():
        *_, newest = table.shipped()[part.component.distribution].values()
        for soname in part.component.sonames:
            assert f"{part.component.folder}/{soname}" in newest.files
            assert newest.libraries[soname].exports


def test_the_table_has_every_wheel_of_every_known_release():
    for release, row in pins.releases().items():
        components = pins.for_major(Version(release).major).components
        assert all(version in table.shipped()[components[name].distribution] for name, version in row.items())


@pytest.mark.network
def test_the_command_adds_what_the_table_lacks_and_leaves_no_download(tmp_path, monkeypatch, capsys):
    name, version = "nvidia-cuda-runtime-cu12", "12.4.99"
    whole, file = table.shipped(), tmp_path / "table.json.xz"
    table.write({name: {v: each for v, each in whole[name].items() if v != version}}, file)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    generator.main([name, "-o", str(file)])
    assert f"read {name} {version}" in capsys.readouterr().out
    again = table.read(file)[name]
    assert all(facts(again[v]) == facts(release) for v, release in whole[name].items())
    assert list(tmp_path.iterdir()) == [file]


@pytest.mark.network
@pytest.mark.parametrize(
    "requirements",
    [
        ["cuda-toolkit[cublas,cusolver,cusparse,nvjitlink]>=12.4,<12.9"],
        ["cuda-toolkit[cusolver]==12.6.0", "nvidia-cudnn-cu12==9.1.*"],
        ["cuda-toolkit[cufft,cusolver,nvjitlink]==13.0.2", "nvidia-nvjitlink<13.2"],
        ["cuda-toolkit[cublas]>=12.4,<13", "nvidia-cublas-cu12==12.5.3.2"],
        ["Nvidia_cuDNN_cu12<9", "nvidia-cufft-cu12>=11.2,<11.3"],
    ],
)
@pytest.mark.parametrize("machine", ["x86_64", "aarch64"])
def test_the_oldest_install_is_the_one_that_uv_finds(tmp_path, requirements, machine):
    resolved = Index(machine, tmp_path, print).resolve(requirements, lowest=True)
    found = Installs(requirements, machine).find(oldest=True)
    expected = resolved and {name: version for name, version in resolved.items() if name in table.shipped()}
    assert (found and {name: release.version for name, release in found.items()}) == expected


def test_checking_pairs_finds_every_combination_that_breaks():
    requirements = [
        "nvidia-cusolver-cu12>=11.7",
        "nvidia-cublas-cu12>=12.6.4",
        "nvidia-nvjitlink-cu12>=12.6.8",
    ]
    installs = Installs([*requirements, "nvidia-cusparse-cu12>=12.5.4"])
    found = {(gap.use.source, gap.provider) for gap in gaps.check(installs.requirements)}
    verdicts = set()
    names = [f"nvidia-{name}-cu12" for name in ("cusolver", "cublas", "cusparse", "nvjitlink")]
    for combination in itertools.product(*map(installs.admitted, names)):
        libraries = {name: each for release in combination for name, each in release.libraries.items()}
        needs = (pair for each in libraries.values() for pair in each.imports.items())
        loads = all(symbols <= libraries[soname].exports for soname, symbols in needs)
        assert loads == found.isdisjoint(itertools.permutations(combination, 2))
        verdicts.add(loads)
    assert verdicts == {True, False}


@pytest.mark.parametrize("major", MAJORS)
def test_every_install_of_our_pins_loads(major):
    entry = pins.for_major(major)
    assert gaps.check(entry.requirements(entry.components)) == []
    assert gaps.check(entry.solver_requirements()) == []
    assert gaps.check([entry.components["cusolver"].distribution]) != []
    assert gaps.check([f"{entry.components['cusolver'].distribution}==1"]) is None


@pytest.mark.parametrize("release", ["12.1.1", "12.5.1", "12.8.1", "12.9.1", "13.0.0", "13.5.1"])
def test_bounds_admit_the_release_that_they_are_drawn_around_and_all_load(release):
    entry = pins.for_major(Version(release).major)
    around = {entry.components[name].distribution: v for name, v in pins.releases()[release].items()}
    pin = bounds.component_pin(
        bounds.Demand(entry, tuple(gaps.plain_uses(entry.closure(["cusolver"])))), around
    )
    assert Installs(pin).find(*(table.shipped()[name][version] for name, version in around.items()))
    assert pins.TOOLKIT not in Installs(pin).distributions
    assert gaps.check(pin) == []


def test_a_requirement_brings_what_all_its_releases_require():
    def names(text):
        return {part.name for part in nvidia.declared(Installs([text]).requirements)}

    assert names("nvidia-cudnn-cu12") == {"cudnn", "cublas"}
    assert names("nvidia-cufft-cu12") == {"cufft"}
    assert names("nvidia-cufft-cu12>=11.3") == {"cufft", "nvjitlink"}
