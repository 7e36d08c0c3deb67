"""`advise`, as a maintainer would ask it."""

import json
import shlex
import subprocess
import sys
import zipfile

import pytest

from chol_conformance import records
from chol_conformance.records import reproducers

LU, NAN, QR = "getrf-drops-nan", "potrf-misses-nan", "geqrf-batched-range"
BATCH, ORDER, NOVEL = "xsyev-batched-fails-large-batch", "syevd-unsorted", "cusolver-getrf-lu-accuracy"


@pytest.fixture(autouse=True)
def _history(history, recorded):
    history(
        recorded("12.1.1", LU, NAN, QR, BATCH, ORDER),
        recorded("12.4.1", LU, NAN, BATCH),
        recorded("12.8.1", LU, NAN, BATCH),
        recorded("12.9.1", LU, BATCH, ORDER),
        recorded("13.0.2", LU, BATCH),
        recorded("13.5.1"),
    )


@pytest.mark.parametrize(
    ("asked", "admitted", "code"),
    [
        ("cuda==12.8", "12.8.0 12.8.1 12.8.2", 1),
        ("CUDA 12.8", "12.8.0 12.8.1 12.8.2", 1),
        ("12.9.1", "12.9.1", 0),
        ("cuda>12.8,<=12.9", "12.9.0 12.9.1 12.9.2", 0),
        ("cuda-toolkit[cusolver]==12.8", "12.8.0", 5),
        ("cuda-toolkit==12.5.1", "12.5.0", 5),
        ("cusolver==11.4.5", "12.1.1", 1),
        ("nvidia-cusolver-cu12==11.4.5", "12.1.1", 1),
        ("NVIDIA_cuSOLVER_cu12 >= 11.7.5 ; sys_platform == 'linux'", "12.9.1 12.9.2", 0),
        ("nvidia-cusolver>=12.4.2", "13.5.1", 0),
        ("nvidia-cublas-cu12==12.4.5.8", "12.4.1", 1),
        ("cuda==12.9.2", "12.9.2", 5),
        ("cuda==12.8.2", "12.8.2", 1),
        ("cuda==11.8", "", 5),
        ("cuda>13.5.1", "", 5),
        ("nvidia-cusparse-cu12", "", 5),
    ],
)
def test_a_requirement_admits_its_releases_and_only_a_recorded_one_passes(advise, asked, admitted, code):
    reply = advise(asked, "--json")
    assert list(reply.answer["admitted"]) == admitted.split()
    assert reply.code == advise(asked).code == code


def test_a_name_and_a_version_typed_apart_are_one_question(advise):
    assert advise("cusolver", "11.4.5", "--json").answer["recorded"] == ["12.1.1"]


def test_the_answer_lists_faults_worst_first_and_then_the_pin_and_what_it_rests_on(advise):
    said = advise("nvidia-cusolver-cu12>=11.4.5").words
    expected = [
        "BEATEN. CUDA 12.9.1",
        "not known to be safe: 12.2.0 to 12.4.0",
        f"Silent wrong answers {QR} (geqrfBatched)",
        "Trigger: entries whose squares",
        "From 12.1.1 or earlier, fixed in 12.4.1 (or in unrecorded 12.2.0 to 12.4.0). Here in 12.1.1.",
        "Possible in 12.2.0 to 12.4.0.",
        f"Crashes or false failures {BATCH}",
        f"Blemishes {ORDER}",
        "cuda-toolkit[cublas,cusolver,cusparse,nvjitlink]==12.9.1",
        f"CUDA 13.5.1 is free of {LU}, {BATCH}",
        "6 of 41 CUDA releases, whose bare routines ran on NVIDIA H100",
    ]
    places = [said.index(each) for each in expected]
    assert places == sorted(places)


@pytest.mark.parametrize("asked", ["cuda==12.1", "cuda==13"])
def test_the_recommended_pin_passes_however_it_is_pasted(advise, asked):
    (pin,) = advise(asked, "--json").answer["pins"]
    for pasted in (pin["requirements"], pin["wheels"], [" ".join(pin["wheels"])]):
        reply = advise(*pasted, "--json")
        assert (reply.code, reply.answer["recorded"]) == (0, [pin["release"]])


def test_a_pin_that_escapes_a_fault_by_lacking_its_routine_says_so(advise, history, recorded):
    history(recorded("12.5.1", lacking=[BATCH]), recorded("12.6.3", BATCH))
    reply = advise("cuda==12.6.3")
    assert reply.code == 0
    assert "pin for CUDA 12 is 12.5.1: nvidia-cusolver-cu12==11.6.3.83" in reply.words
    assert "It has no XsyevBatched, so" in reply.words


def test_an_unrecorded_release_gets_its_neighbours_faults_as_possible_and_no_verdict(advise):
    reply = advise("cuda==12.2.2", "--json")
    assert (reply.code, reply.answer["verdict"]) == (5, "unknown")
    assert set(reply.faults) == {LU, NAN, QR, BATCH, ORDER}
    assert all(not fault["seen_in"] and fault["possible_in"] for fault in reply.answer["faults"])


def test_an_old_cusolver_is_admitted_even_where_the_bound_on_cublas_rules_out_its_release(advise):
    reply = advise("nvidia-cusolver-cu12>=11.6.1.9", "nvidia-cublas-cu12>=12.9.1", "--json")
    assert reply.code == 1
    assert reply.answer["admitted"]["12.4.1"] == ["cusolver"]
    assert NAN in reply.faults


def test_operations_and_dtypes_narrow_the_faults_and_the_verdict(advise):
    assert (reply := advise("cuda==12.4.1", "--operation", "lu", "--json")).faults == [LU]
    assert reply.code == 0
    # LU's NaN was tried in float64, and the other two faults in one dtype each.
    assert advise("cuda==12.4.1", "--dtype", "float64", "--json").faults == [NAN, BATCH]
    assert advise("cuda==12.4.1", "--dtype", "float32", "--json").faults == [LU, NAN, BATCH]
    assert advise("cuda==12.4.1", "--operation", "triangular-solve").code == 5


def test_two_arguments_are_compared(advise):
    (moved,) = json.loads(advise("cuda==12.4.1", "cuda==12.9.1", "--json").out)["changes"]
    assert (moved["gone"], moved["new"], moved["kept"]) == ([NAN], [ORDER], [LU, BATCH])
    assert f"From cuda==12.4.1 to cuda==12.9.1 Gone: {NAN}" in advise("12.4.1", "12.9.1").words
    (moved,) = json.loads(advise("cuda==12.4.1", "cuda==12.6.3", "--json").out)["changes"]
    assert not moved["gone"]
    assert advise("cuda==12.9.1", "cuda==12.6.3").code == 5


def test_a_fault_is_not_said_to_be_only_with_one_side_when_the_other_has_no_record(advise):
    assert "Only with cuda==12.4.1." in advise("12.4.1", "12.9.1").words
    said = advise("cuda==11.8", "cuda==12.4.1").words
    assert "With cuda==12.4.1. Not known for cuda==11.8." in said
    assert "Only with" not in said


def test_each_beaten_release_is_named_beside_the_one_that_beats_it(advise):
    assert (
        "CUDA 12.9.1 has fewer harmful faults than 12.8.1, and no new one. "
        "CUDA 13.5.1 has fewer harmful faults than 13.0.2, and no new one."
    ) in advise("cuda>=12.8").words


def test_a_count_that_rests_on_one_librarys_record_is_a_lower_bound(advise):
    assert "BEATEN" in (said := advise("cuda==12.8.2").words)
    assert "can meet at least 2 silent" in said
    assert "can meet 2 silent" in advise("cuda==12.8.1").words


def test_a_range_that_passes_names_the_partly_recorded_release_that_is_worse(advise, history, recorded):
    only_lu = [record for record in recorded("13.5.0", LU) if record.target == "cusolver-getrf"]
    history(only_lu, recorded("13.5.1", NAN))
    reply = advise("cuda==13.5")
    assert reply.code == 0
    assert "13.5.0 was recorded only on getrf. In what did run, 13.5.1 beats it." in reply.words


def test_a_release_that_misses_one_faults_cases_is_told_by_that_fault(advise, history, recorded):
    history(recorded("13.0.2", LU), recorded("13.5.1", without=[LU]))
    reply = advise("cuda==13.5.1")
    assert reply.code == 5
    assert f"13.5.1 was not tested for {LU}." in reply.words


def test_a_users_records_add_their_cards_faults_and_scripts(advise, recorded, tmp_path):
    for record in recorded("13.5.1", NOVEL, gpu="NVIDIA A100"):
        records.write(record, tmp_path)
    script = "raise SystemExit(1)\n"
    case = "lu:general/n8/single/float64/full/c"
    reproducers.write(
        tmp_path, [reproducers.Reproducer("cusolver-getrf", case, "accuracy", script, ("CUDA 13.5.1",))]
    )
    reply = advise("cuda==13.5.1", "--records", tmp_path, "--json")
    assert reply.faults == [NOVEL]
    assert "NVIDIA A100" in reply.answer["cards"]
    assert advise("--script", NOVEL, "--records", tmp_path).out == script
    assert "Its script failed on 13.5.1" in advise("--fault", NOVEL, "--records", tmp_path).words


def test_a_users_run_of_a_few_cases_does_not_make_a_release_recorded(advise, recorded, tmp_path):
    for record in recorded("13.4.3", without=[LU, BATCH]):
        records.write(record, tmp_path)
    assert advise("cuda==13.4.3", "--records", tmp_path).code == 5


def test_a_partly_recorded_release_places_an_edge_but_is_neither_cleared_nor_recommended(
    advise, history, recorded
):
    only_lu = [record for record in recorded("13.4.1") if record.target == "cusolver-getrf"]
    history(recorded("13.3.1", LU, NAN), only_lu)
    reply = advise("cuda==13.3.1", "--json")
    assert (reply.code, reply.answer["pins"][0]["release"]) == (0, "13.3.1")
    assert "fixed in 13.4.1." in advise("cuda==13.3.1").words
    reply = advise("cuda==13.4.1", "--json")
    assert (reply.code, reply.faults) == (5, [NAN])
    assert (
        "recorded only on getrf. In what did run, no release of its major beats it" in advise("13.4.1").words
    )
    assert advise("cuda==13.4.1", "--operation", "lu").code == 0


def test_part_of_a_record_shows_a_release_beaten_unless_the_other_may_bring_a_fault(
    advise, history, recorded
):
    only_lu = [record for record in recorded("13.4.1", LU) if record.target == "cusolver-getrf"]
    history(only_lu, recorded("13.5.1"))
    assert advise("cuda==13.4.1").code == 1
    history(only_lu, recorded("13.5.1", NAN))
    assert advise("cuda==13.4.1").code == 5


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ("'cuda=>12'", "cannot read 'cuda=>12'"),
        ("'torch 2.9'", "cannot read 'torch 2.9'"),
        ("''", "cannot read ''"),
        ("missing.whl", "missing.whl"),
        ("nvidia-cusolver-cu13", "ask about nvidia-cusolver."),
        ("cuda==12.8 --operation chol", "did you mean cholesky?"),
        ("--fault getrf-drop-nan", f"did you mean {LU}?"),
        ("cuda==12.8 --records missing", "missing"),
    ],
)
def test_what_cannot_be_read_exits_2_with_the_cause(advise, arguments, said):
    reply = advise(*shlex.split(arguments))
    assert (reply.code, reply.out) == (2, "")
    assert said in reply.err


def test_the_default_is_the_environments_own_libraries(advise, tmp_path, monkeypatch):
    names = (
        "cusolver.so.12.0.4.66",
        "cublas.so.13.1.0.3",
        "cublasLt.so.13",
        "cusparse.so.12",
        "nvJitLink.so.13",
    )
    for name in names:
        (tmp_path / f"lib{name}").touch()
    monkeypatch.setenv("CHOL_CUSOLVER", str(tmp_path))
    reply = advise("--json")
    assert (reply.code, reply.answer["beaten"]) == (1, {"13.0.2": "13.5.1"})


def test_an_environment_with_no_cuda_gets_no_verdict_but_each_majors_pin(advise):
    reply = advise("--json")
    if "has no cuSOLVER" not in reply.words:
        pytest.skip("this environment has cuSOLVER")
    assert reply.code == 5
    assert [pin["release"] for pin in reply.answer["pins"]] == ["12.9.1", "13.5.1"]


@pytest.fixture
def wheel(tmp_path):
    def build(*requires, calls=(), links="libcusolver.so.11", code="", name="demo"):
        def compile_(soname, source, *others):
            command = ["cc", "-shared", "-fPIC", "-xc", "-", "-xnone", f"-Wl,-soname,{soname},--no-as-needed"]
            subprocess.run([*command, *others, "-o", tmp_path / soname], input=source.encode(), check=True)
            return tmp_path / soname

        linked = [compile_(links, "".join(f"void {each}(void) {{}}" for each in calls))] if links else []
        source = "".join(f"void {each}(void); void my_{each}(void) {{ {each}(); }}" for each in calls)
        path = tmp_path / f"{name}-1.0-py3-none-linux_x86_64.whl"
        with zipfile.ZipFile(path, "w") as archive:
            archive.write(compile_("mine.so", code + source, *linked), "demo/mine.so")
            lines = [f"Name: {name}", "Version: 1.0", *(f"Requires-Dist: {each}" for each in requires)]
            archive.writestr(f"{name}-1.0.dist-info/METADATA", "\n".join(["Metadata-Version: 2.1", *lines]))
            archive.writestr(
                f"{name}-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nTag: py3-none-linux_x86_64\n"
            )
            archive.writestr(f"{name}-1.0.dist-info/RECORD", "")
        return path

    if sys.platform != "linux":
        pytest.skip("builds an ELF library")
    return build


def test_a_wheel_meets_only_the_faults_of_the_routines_and_dtypes_that_it_imports(advise, wheel):
    calls = "cusolverDnCreate", "cusolverDnSgetrf", "cusolverDnSsytrf"
    reply = advise(wheel("nvidia-cusolver-cu12>=11.6", calls=calls), "--json")
    assert (reply.code, reply.faults) == (0, [LU])
    assert reply.answer["unrecorded_imports"] == ["cusolverDnSsytrf"]
    reply = advise(
        wheel("nvidia-cusolver-cu12>=11.6", calls=["cusolverDnDpotrfBatched", "cusolverDnDgetrf"]), "--json"
    )
    assert (reply.code, reply.faults) == (1, [NAN])


def test_a_wheel_that_imports_no_recorded_routine_gets_no_verdict(advise, wheel):
    reply = advise(wheel("cuda-toolkit[cusolver]==12.9.1", calls=["cusolverDnSsytrf"]))
    assert reply.code == 5
    assert "No record covers its imports of cusolverDnSsytrf" in reply.words


def test_a_wheel_that_opens_cusolver_is_taken_to_call_every_routine_of_its_own_major(advise, wheel):
    code = '#include <dlfcn.h>\nvoid *f(void *h) { return dlsym(h, "cusolverDnCreate"); }'
    path = wheel("nvidia-cusolver-cu12>=11.7.5; extra == 'cuda'", links=None, code=code, name="demo_cuda12")
    reply = advise(path, "--json")
    assert {release[:2] for release in reply.answer["admitted"]} == {"12"}
    assert (reply.code, set(reply.faults)) == (1, {LU, NAN, BATCH, ORDER})
    assert advise(f"{path}[cuda]").code == 0


def test_a_wheel_whose_only_sign_of_cuda_is_an_extra_is_still_answered_for(advise, wheel):
    assert advise(wheel("cuda-toolkit[cusolver]==12.*; extra == 'ctk'", links=None)).code == 1
    assert advise(wheel("numpy", links=None)).code == 5


def test_a_wheel_is_not_sent_to_a_release_that_lacks_what_it_imports(advise, history, recorded, wheel):
    history(recorded("12.1.1"), recorded("12.9.1", LU))
    reply = advise(wheel(calls=["cusolverDnSgetrf", "cusolverDnXgeev"]), "--json")
    assert (reply.code, reply.answer["pins"][0]["release"]) == (0, "12.9.1")


def test_a_wheel_for_cuda_11_gets_no_verdict(advise, wheel):
    assert advise(wheel(calls=["cublasSgeqrfBatched"], links="libcublas.so.11")).code == 5


@pytest.mark.network
def test_a_package_is_resolved_to_its_release(advise):
    document = json.loads(advise("torch==2.6.0", "torch==2.9.0", "--python-version", "3.12", "--json").out)
    assert [each["recorded"] for each in document["answers"]] == [["12.4.1"], ["12.8.1"]]
    assert advise("packaging").code == 5
    assert advise("packaging==0.0.0.1").code == 2
