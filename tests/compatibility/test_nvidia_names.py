"""Functions of `chol_wheels.nvidia` that release 0.1.0 offered, and that no command calls."""

from packaging.requirements import Requirement

from chol_wheels import nvidia


def test_a_copy_is_known_by_its_file_name_or_its_soname():
    assert nvidia.is_copy("mine.libs/libcublas-0123abcd.so.12", None)
    assert nvidia.is_copy("mine/driver.so", "libcuda.so.1")
    assert not nvidia.is_copy("mine/libmine.so", "libmine.so")


def test_a_library_outside_the_table_is_named_for_its_product():
    assert nvidia.uncovered_name("libcusparseLt.so.0") == "cusparselt"
    assert nvidia.uncovered_name("libcusparse.so.12") is None


def test_a_product_is_traced_to_the_requirement_that_installs_it():
    toolkit, wheel = Requirement("cuda-toolkit[cufile]"), Requirement("nvidia-nvjpeg-cu12")
    assert nvidia.requirement_for("cufile", [wheel, toolkit]) == "cuda-toolkit[cufile]"
    assert nvidia.requirement_for("nvjpeg", [toolkit, wheel]) == "nvidia-nvjpeg-cu12"
    assert nvidia.requirement_for("cudss", [toolkit, wheel]) is None
