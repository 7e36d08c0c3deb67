"""Naming targets, declaring contracts, and the adapters of real libraries."""

import importlib.metadata
import importlib.util
import os
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

import chol
import chol_conformance
from chol.errors import InputError
from chol_conformance import targets
from chol_conformance.cases import make_trial, suite, why_unsupported
from chol_conformance.expectations import known_faults, mark
from chol_conformance.inputs.layouts import LAYOUTS
from chol_conformance.judge import judge
from chol_conformance.model.case import Case, Operation, Scenario, Triangle
from chol_conformance.model.contract import Contract, Failure
from chol_conformance.model.outcome import Call, Mishap, Variant
from chol_conformance.operations import DEFINITIONS
from chol_conformance.records import Status
from chol_conformance.replay.call import call_source
from chol_conformance.targets.column_major import by_columns
from chol_conformance.targets.declaration import declaration_of
from chol_conformance.worker import Worker

gpu = pytest.mark.gpu
HOST_ONLY = {"read-only", "byte-swapped"}
NOT_IN_TORCH = HOST_ONLY | {"reversed-rows", "reversed-columns", "reversed-batch"}
NOT_IN_JAX = set(LAYOUTS) - {"c", "flush", "read-only", "byte-swapped"}
NOT_IN_CUSOLVER = HOST_ONLY | {
    "broadcast-inner",
    "fortran",
    "every-other",
    "reversed-rows",
    "reversed-columns",
    "broadcast",
}


def needing(module):
    if importlib.util.find_spec(module) is None:
        pytest.skip(f"{module} is not installed")


def started(name):
    target = targets.resolve(name)
    for module in target.needs:
        needing(module)
    if name == "torch-cuda" and importlib.metadata.version("torch").endswith("+cpu"):
        pytest.skip("PyTorch is a CPU build")
    return Worker(target)


def user_target(folder, source):
    (folder / "mine.py").write_text(f"import numpy as np\nfrom chol_conformance import target\n{source}")
    return targets.resolve(f"{folder}/mine.py:factor")


def verdict(worker, case):
    trial = make_trial(case, worker.contract)
    return judge(trial, worker.contract, worker.run(case, trial.calls))


def each_operation(contract, **fields):
    for operation in contract.operations:
        definition = DEFINITIONS[operation]
        family = next(name for name in ("wishart", "dense-factor", "general") if name in definition.families)
        columns = 3 if definition.has_sides else None
        for triangle in contract.of(operation).triangles if definition.has_triangle else (None,):
            yield Case(family, 5, triangle=triangle, operation=operation, columns=columns, **fields)


def test_every_method_of_chol_is_a_target():
    names = {target.name for target in targets.catalog()}
    assert {f"chol-{method}" for method in chol.METHODS["cpu"]} <= names
    assert {f"chol-cuda-{method}" for method in chol.METHODS["cuda"]} <= names


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("nunpy", "Did you mean 'numpy'"),
        ("solver.py", "FILE.py:FUNCTION"),
        ("missing/solver.py:factor", "no Python file"),
        ("solver:", "there is no target"),
        ("", "there is no target"),
    ],
)
def test_a_bad_name_is_explained(name, message):
    with pytest.raises(InputError, match=message):
        targets.resolve(name)


def test_resolving_runs_no_user_code_and_gives_a_relative_name(tmp_path):
    target = user_target(tmp_path, "raise SystemExit")
    assert not target.name.startswith("/")
    assert targets.resolve(target.name).name == target.name


def test_a_module_is_found_in_the_current_directory(tmp_path, monkeypatch):
    user_target(tmp_path, "class Solver:\n    factor = staticmethod(lambda a, upper: np.linalg.cholesky(a))")
    monkeypatch.chdir(tmp_path)
    with Worker(targets.resolve("mine:Solver.factor")) as worker:
        assert verdict(worker, Case("wishart", 5)).status is Status.PASS


def test_an_entry_point_adds_a_target_but_replaces_none(tmp_path):
    user_target(tmp_path, "@target(max_n=7)\ndef factor(a, upper): ...")
    (metadata := tmp_path / "mine-1.0.dist-info").mkdir()
    (metadata / "METADATA").write_text("Metadata-Version: 2.1\nName: mine\nVersion: 1.0\n")
    (metadata / "entry_points.txt").write_text(
        "[chol_conformance.targets]\nmine = mine:factor\nnumpy = mine:factor"
    )
    script = (
        "from chol_conformance import targets, worker\n"
        "with worker.Worker(targets.resolve('mine')) as w:\n"
        "    print(w.contract.max_n, targets.resolve('numpy').library)"
    )
    variables = {**os.environ, "PYTHONPATH": os.pathsep.join([str(tmp_path), *filter(None, sys.path)])}
    assert subprocess.check_output([sys.executable, "-c", script], env=variables, text=True) == "7 numpy\n"


def test_the_decorator_takes_plain_values_and_leaves_the_function_callable():
    declared = chol_conformance.target(
        device="cuda",
        dtypes=[np.float32, "float64"],
        triangles="lower",
        failure="nan",
        scenarios=["graph"],
        solve=max,
    )(divmod)
    declaration = declaration_of(declared)
    assert declared(7, 2) == (3, 1)
    assert declaration.arrays == "cupy"
    assert declaration.contract == Contract(
        dtypes=("float32", "float64"),
        triangles=(Triangle.LOWER,),
        operations=(Operation.FACTOR, Operation.SOLVE),
        scenarios=(Scenario.PLAIN, Scenario.GRAPH),
        failure=Failure.NAN,
    )
    assert declaration_of(chol_conformance.target(divmod)) == declaration_of(divmod)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"failure": "silent"}, "failure must be one of reports, info"),
        ({"dtypes": ["float16"]}, "not 'float16'"),
        ({"batch": False}, "an option must be one of"),
        ({"batches": "no"}, "batches must be one of True, False"),
        ({"max_n": "32"}, "max_n must be an integer"),
        ({"device": "gpu"}, "device must be one of cpu, cuda"),
        ({"device": "cuda", "arrays": "numpy"}, "for numpy arrays"),
    ],
)
def test_a_bad_declaration_lists_the_choices(options, message):
    with pytest.raises(InputError, match=message):
        chol_conformance.target(**options)


@pytest.mark.parametrize(
    ("arrays", "strides", "lacks"),
    [
        ("numpy", "np.array(a.strides) // a.itemsize", set()),
        ("torch", "a.stride()", NOT_IN_TORCH),
        ("mlx", "np.array(memoryview(a).strides) // a.itemsize", {"byte-swapped"}),
        pytest.param("cupy", "np.array(a.strides) // a.itemsize", HOST_ONLY, marks=gpu),
    ],
)
def test_strides_reach_the_function_or_the_case_is_unsupported(tmp_path, arrays, strides, lacks):
    needing(arrays)
    target = user_target(tmp_path, f"@target(arrays={arrays!r})\ndef factor(a, upper): return a, {strides}")
    values = np.broadcast_to(np.arange(16.0).reshape(4, 4), (2, 3, 4, 4))
    with Worker(target) as worker:
        for name, layout in LAYOUTS.items():
            operand = layout.place(values, np.nan)
            outcome = worker.run(Case("any", 4, (2, 3), layout=name), [Call(Variant.PLAIN, (operand,))])
            assert outcome.mishap is (Mishap.UNSUPPORTED if name in lacks else None), (name, outcome.detail)
            for reply in outcome.replies:
                assert tuple(reply.info) == operand.strides
                np.testing.assert_array_equal(reply.output, values)


@pytest.mark.parametrize(
    ("name", "lacks"),
    [
        ("chol", set()),
        ("numpy", set()),
        ("scipy", set()),
        ("torch", NOT_IN_TORCH),
        ("jax", NOT_IN_JAX),
        ("mlx", {"byte-swapped"}),
        pytest.param("chol-cuda", HOST_ONLY, marks=gpu),
        pytest.param("cupy", HOST_ONLY, marks=gpu),
        pytest.param("torch-cuda", NOT_IN_TORCH, marks=gpu),
        *(pytest.param(f"cusolver-{x}", NOT_IN_CUSOLVER, marks=gpu) for x in ("xpotrf", "potrf", "batched")),
    ],
)
def test_an_adapter_and_its_source_agree_on_every_operation(name, lacks):
    with started(name) as worker:
        results = {layout: verdict(worker, Case("wishart", 5, (2, 3), layout=layout)) for layout in LAYOUTS}
        known = [entry for entry in known_faults(name) if entry.applies(name, worker.environment())]
        if name == "jax":  # it is given the layout, and some releases misread it
            assert results.pop("byte-swapped").status in (Status.PASS, Status.FAIL)
        for layout, result in results.items():
            expected = Status.UNSUPPORTED if layout in lacks else Status.PASS
            assert result.status is expected or mark(result, known).known, result
        layout = "c" if "padded-rows" in lacks else "padded-rows"
        cases = [
            replace(case, dtype=worker.contract.of(case.operation).dtypes[-1])
            for case in each_operation(worker.contract, layout=layout)
        ]
        script = []
        for case in cases:
            trial = make_trial(case, worker.contract)
            outcome = worker.run(case, trial.calls)
            assert judge(trial, worker.contract, outcome).status is Status.PASS, case.id
            first, *others = trial.calls[0].operands
            views = ", ".join(
                map(source_of, (by_columns(first) if worker.target.binding else first, *others))
            )
            expected = [output.tolist() for output in outcome.replies[0].outputs]
            source = (
                f"{call_source(worker.target, case)}\n"
                f"for output, expected in zip(alone({views})[0], {expected}, strict=True):\n"
                "    np.testing.assert_allclose(output, expected)"
            )
            script.append(f"exec({source!r}, {{}})")
    subprocess.run([sys.executable, "-"], input="\n".join(script), text=True, check=True)


def source_of(operand):
    buffer = f"np.frombuffer({operand.buffer.tobytes()!r}, '{operand.buffer.dtype}').copy()"
    offset, strides = operand.offset * operand.buffer.itemsize, operand.view().strides
    return f"np.ndarray({operand.shape}, '{operand.buffer.dtype}', {buffer}, {offset}, {strides})"


def test_quick_spares_jax_most_compiling_but_few_families():
    jax, numpy = targets.resolve("jax"), targets.resolve("numpy")
    plain = [
        case for case in suite("quick") if case.layout == "c" and not why_unsupported(case, jax.contract)
    ]
    taken = [case for case in plain if jax.why_not_quick(case) is None]
    assert len({replace(case, family="", pivot=None) for case in taken}) < 250
    left_out = {case.family for case in plain} - {case.family for case in taken}
    of_large_shapes = {"many-wisharts", "many-factors", "equicorrelated-factor"}
    assert len(left_out - of_large_shapes) <= 2
    assert not any(map(numpy.why_not_quick, plain))


def test_every_builtin_target_has_source_for_all_that_it_does():
    for target in targets.catalog():
        for case in each_operation(target.contract):
            source = call_source(target, case)
            compile(source, target.name, "exec")
            assert "chol_conformance" not in source


def test_the_source_for_a_function_calls_it_on_its_own_arrays(tmp_path):
    needing("mlx")
    target = user_target(tmp_path, "@target(arrays='mlx')\ndef factor(a, upper): return a.square(), upper")
    with Worker(target) as worker:
        source = call_source(worker.target, Case("wishart", 2, triangle=Triangle.UPPER))
    script = f"{source}\n(output,), info = alone(np.arange(4.0)[::-2]); print(output, info)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[9. 1.] True\n"


def test_mlx_threads_each_get_a_stream(tmp_path):
    needing("mlx")
    source = "@target(arrays='mlx', scenarios='threads')\ndef factor(a, upper): return mx.linalg.cholesky(a)"
    with Worker(user_target(tmp_path, f"import mlx.core as mx\n{source}")) as worker:
        case = Case("wishart", 8, scenario=Scenario.THREADS)
        assert [verdict(worker, case).status for _ in range(3)] == [Status.PASS] * 3


@gpu
@pytest.mark.parametrize("name", ["chol-cuda", "cusolver-xpotrf", "cusolver-batched", "cupy", "torch-cuda"])
def test_a_sound_gpu_target_passes_its_scenarios(name):
    with started(name) as worker:
        for scenario in Scenario:
            case = Case("wishart", 33, (3,), scenario=scenario)
            if why_unsupported(case, worker.contract) is None:
                result = verdict(worker, case)
                assert result.status is Status.PASS, result
        environment = worker.environment()
    assert environment.gpu
    assert "cusolver" in {library.name for library in environment.libraries}


GPU_FUNCTION = """
import chol, chol.cuda
chol.cuda.load()
import cupy

other = cupy.cuda.Stream(non_blocking=True)
wild = cupy.RawKernel('extern "C" __global__ void wild(long long p) {{ *(int*)p = 1; }}', "wild")

@target(device="cuda", scenarios=["stream", "graph"])
def factor(a, upper):
    {fault}
    return chol.cholesky_ex(a, upper=upper)
"""


@gpu
@pytest.mark.parametrize(
    ("fault", "scenario"),
    [
        ("with other: r = chol.cholesky_ex(a, upper=upper); other.synchronize(); return r", Scenario.STREAM),
        ("a = cupy.asarray(a.get())", Scenario.GRAPH),
    ],
)
def test_a_scenario_catches_its_own_fault(tmp_path, fault, scenario):
    case = Case("wishart", 8)
    with Worker(user_target(tmp_path, GPU_FUNCTION.format(fault=fault))) as worker:
        assert verdict(worker, replace(case, scenario=scenario)).status.is_fault
        assert verdict(worker, case).status is Status.PASS


@gpu
def test_a_poisoned_cuda_context_is_the_result_of_one_case(tmp_path):
    fault = "if a.shape[-1] == 3: wild((1,), (1,), (np.int64(8),))"
    with Worker(user_target(tmp_path, GPU_FUNCTION.format(fault=fault))) as worker:
        statuses = [verdict(worker, Case("wishart", n)).status for n in (2, 3, 2)]
    assert statuses == [Status.PASS, Status.CRASH, Status.PASS]
