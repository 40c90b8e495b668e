"""All that needs a device, in a process of its own: python -m tests.compiler.backends.cuda.on_device FOLDER NAME..."""

import ctypes
import gc
import itertools
import json
import os
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import numpy as np
import onnxruntime
import pytest
import tvm_ffi

import tvmflow
from tests.compiler.backends.cuda import kernel_cases, nets
from tests.models import assert_matches, normal, parse
from tvmflow import UnsupportedError, evaluation, kernels, records, targets, tuning
from tvmflow.compiler import frontend, pipeline
from tvmflow.compiler.codegen import library, native
from tvmflow.compiler.options import CompileOptions
from tvmflow.compiler.planning.choices import PlanConfig
from tvmflow.compiler.planning.program import extract_tasks
from tvmflow.export import export
from tvmflow.kernels import formula
from tvmflow.kernels.attention import Attention
from tvmflow.kernels.cuda import operands
from tvmflow.kernels.elementwise import Elementwise
from tvmflow.kernels.formula import Term
from tvmflow.kernels.reduce import Reduce
from tvmflow.kernels.task import Access
from tvmflow.ops.accuracy.probe import Probe
from tvmflow.store import open_store
from tvmflow.support.errors import DeviceError, InputError, VerificationError
from tvmflow.targets import cuda, tvm_runtime
from tvmflow.targets.cuda import device, libraries
from tvmflow_runtime import accuracy
from tvmflow_runtime.files import sha256_of
from tvmflow_runtime.hardware import Gpu

SCENARIOS = {}
QUICK = tuning.Options(trials=3, strategy="random", repeat=1, number=1, min_time=0.001, run_timeout=300)


def scenario(function):
    SCENARIOS[function.__name__] = function
    return function


def emulator() -> ctypes.CDLL | None:
    driver = ctypes.CDLL("libcudart.so.13")
    return driver if hasattr(driver, "launches_not_waited_for") else None


def all_is_done() -> bool:
    """Only the emulator can tell."""
    return not emulator() or emulator().launches_not_waited_for() == 0


def hardware_here():
    return targets.hardware_for(targets.TargetOptions(target="cuda"))


def on_gpu(array):
    return device.upload(array, array.shape)


def on_host(outputs):
    assert all(tensor.__dlpack_device__() == (2, 0) for tensor in outputs.values())
    return {name: device.download(tensor).reshape(tensor.shape) for name, tensor in outputs.items()}


@scenario
def buckets_run_loaded_and_exported(folder: Path) -> None:
    model = tvmflow.compile(nets.mlp(), dims={"n": [1, 5]}, target="cuda", general=False)
    assert model.manifest.verification.passed and model.manifest.hardware.gpu.arch == cuda.local_gpu().arch
    main = tvm_ffi.load_module(str(export(model.folder, folder / "mlp.so")))["main"]
    cases = [{"x": normal(rows, 64, seed=seed)} for rows in (1, 5) for seed in range(2)]
    with ThreadPoolExecutor(4) as pool:
        for inputs, outputs in zip(cases, list(pool.map(model.run, cases)), strict=True):
            assert_matches(outputs, nets.mlp(), inputs)
            assert all(map(np.array_equal, map(np.from_dlpack, main(inputs["x"])), outputs.values()))
    assert all_is_done()
    graph = json.loads((model.folder / "graph.json").read_text())
    graph["buckets"][0]["arena_bytes"] = 1 << 50
    objects = library.library_objects(library.read_kernels(model.folder, model.manifest), model.manifest, graph, None)
    greedy = Path(shutil.copytree(model.folder, folder / "greedy")) / "lib.so"
    native.link_library(objects.values(), greedy, model.manifest.hardware, None)
    replace(model.manifest, files=model.manifest.files | {"lib.so": sha256_of(greedy)}).write(greedy.parent)
    with pytest.raises(DeviceError, match=r"the GPU failed: ."):
        tvmflow.load(greedy.parent).run(cases[0])

    hardware = replace(model.manifest.hardware, gpu=Gpu(arch="sm_52"))
    replace(model.manifest, hardware=hardware).write(model.folder)
    with pytest.raises(UnsupportedError, match=r"built for CUDA \(sm_52\), but this machine's .* is sm_"):
        tvmflow.load(model.folder)


@scenario
def the_graph_executor_runs_and_is_timed(folder: Path) -> None:
    model = tvmflow.compile(nets.convnet(), target="cuda", executor="graph")
    assert model.manifest.verification.passed and model.manifest.executor == "graph"
    seconds = model.time_calls({"x": normal(1, 3, 12, 12)})
    assert len(seconds) == len(model.manifest.buckets[0].calls) and min(seconds) > 0 and all_is_done()
    timed = evaluation.benchmark(model, ["onnxruntime"], seconds=0.01)
    assert timed.timings["tvmflow"].p50_ms > 0
    if "CUDAExecutionProvider" in onnxruntime.get_available_providers():
        assert emulator() or timed.speedup("onnxruntime") > 0
    else:
        assert "install onnxruntime-gpu" in timed.skipped["onnxruntime"] and list(timed.timings) == ["tvmflow"]


@scenario
def a_long_recurrence_and_a_branch_run_from_the_host(folder: Path) -> None:
    source = parse(
        """g(float[20, 2, 3] x, bool c) => (y) {
            steps = GRU<hidden_size = 4>(x, w, r)
            y = If(c) <then_branch = a() => (t) { t = Neg(steps) }, else_branch = b() => (e) { e = Abs(steps) }> }""",
        w=(1, 12, 3),
        r=(1, 12, 4),
    )
    model = tvmflow.compile(source, target="cuda")
    for inputs in ({"x": normal(20, 2, 3), "c": np.array(c)} for c in (False, True)):
        assert_matches(model.run(inputs), source, inputs)


@scenario
def a_search_checks_and_times_schedules_that_a_bundle_then_uses(folder: Path) -> None:
    model = parse("g(float[8, 16] x) => (float[8, 8] y) { p = MatMul(x, w)  y = Relu(p) }", w=(16, 8))
    imported, hardware = frontend.import_model(model), hardware_here()
    stock = CompileOptions(kernels="stock")
    workload = tuning.Workload("g", extract_tasks(imported, hardware, stock))
    search = tuning.Scheduler([workload], hardware, QUICK, open_store(str(folder / "store")))
    found = [record for record in tuning.search(search).all if record.trace and record.seconds]
    assert search.failed == 0 and found and all(record.error < 1e-5 for record in found)
    assert "threadIdx.x" in str(found[0].trace)
    given = records.lookup(list(workload.tasks), hardware, given=found[:1])
    manifest = pipeline.build(imported, hardware, folder / "tuned", name="g", config=PlanConfig(given), options=stock)
    assert manifest.task_counts["reused"] == 1 and evaluation.verify(tvmflow.load(folder / "tuned")).passed


@scenario
def sizes_may_depend_on_data(folder: Path) -> None:
    graph = """g(float[6, 5] x) => (float[n, 5] y) {
        peaks = ReduceMax<keepdims = 0>(x, one)
        high = Greater(peaks, bar)
        rows = Compress<axis = 0>(x, high)
        sums = CumSum(rows, one)
        y = Softmax(sums)
    }"""
    model = parse(graph, one=np.array([1]), bar=np.array(1, np.float32))
    compiled = tvmflow.compile(model, target="cuda", sample={"x": normal(6, 5)})
    for shift in (0, 5, -5):
        inputs = {"x": normal(6, 5, seed=1) + shift}
        assert_matches(compiled.run(inputs), model, inputs)
        assert_matches(on_host(compiled.run({"x": on_gpu(inputs["x"])})), model, inputs)


@scenario
def infinities_and_nan_stay_in_place(folder: Path) -> None:
    hardware, numbers = hardware_here(), itertools.count()

    def check(task, inputs):
        config, weights = kernels.default(task, hardware), task.sample(np.random.default_rng(0))[1]
        path = kernel_cases.build(task, config, hardware, folder / f"{next(numbers)}.so")
        with np.errstate(all="ignore"):
            expected = task.reference(inputs, weights)
        output = kernel_cases.run(path, (), task, config, hardware, inputs, weights)
        np.testing.assert_allclose(output, expected, rtol=1e-5, atol=2e-6, err_msg=task.computation)

    x = np.array([np.nan, np.inf, -np.inf, 0, -0.0, 0.5, -2.5, 3, 80, -80, 1e-30], np.float32)
    fields = {"shape": (11, 11), "tensors": (Access(11, (1, 0)), Access(11, (0, 1))), "target": Access(121, (11, 1))}
    for op in formula._OPERATIONS:
        args = (0, 1) if op in ("add", "sub", "mul", "div", "max", "min") else (0,)
        for value in (0.25, formula.STRICT) if op in ("mul", "sigmoid", "softplus", "erf") else (0.25,):
            check(Elementwise(steps=(Term("x"), Term("tensor"), Term(op, args, value)), **fields), [x, x])
    for mode in ("max", "min"):
        check(Reduce(mode=mode, outer=2, extent=11, inner=1), [np.stack([x, np.nan_to_num(x)])])
    # Some rows are masked whole, and some for more than one span of keys.
    accesses = {"left": Access(36, (0, 4, 1)), "right": Access(1200, (0, 1, 4)), "values": Access(1200, (0, 4, 1))}
    accesses |= {"mask": Access(2700, (0, 300, 1)), "target": Access(36, (0, 4, 1))}
    for drops in (False, True):
        task = Attention(batch=(1,), rows=9, depth=4, columns=300, features=4, scale=1, drops_nan=drops, **accesses)
        inputs, _ = task.sample(np.random.default_rng(0))
        inputs[3][300:850], inputs[3][2000] = -np.inf, np.nan
        check(task, inputs)


@scenario
def one_build_takes_any_size(folder: Path) -> None:
    ids = np.random.default_rng(0).integers(0, 50, (1, 300))
    model = tvmflow.compile(nets.encoder(), target="cuda", sample={"ids": ids[:, :8]})
    configs = {kernel.op: kernel.config.split()[0] for kernel in model.manifest.kernels}
    assert configs["attention"] == "cuda_attention" and configs["layer_norm"] == "cuda_normalize"
    # The embedding, the three projections as one, attention, a layer with its sum, the norm, and one with its GELU.
    assert len(model.manifest.buckets[0].calls) == 6 and model.manifest.general
    for count in (1, 8, 33, 300, 2):
        assert_matches(model.run({"ids": ids[:, :count]}), nets.encoder(), {"ids": ids[:, :count]})
    model = tvmflow.compile(nets.vocoder(), target="cuda", sample={"x": normal(1, 16, 9)})
    for frames in (1, 9, 200):
        assert_matches(model.run(inputs := {"x": normal(1, 16, frames)}), nets.vocoder(), inputs)


@scenario
def a_fixed_shape_is_one_graph_once_that_has_been_checked(folder: Path) -> None:
    def replays_in(model, rows, calls):
        before = model.replays
        for seed in range(calls):
            assert_matches(model.run(inputs := {"x": normal(rows, 64, seed=seed)}), nets.mlp(), inputs)
        return model.replays - before

    # TVM launches the stock kernels, and gives its softmax scratch memory.
    for kind in ("stock", "auto"):
        tvmflow.compile(nets.mlp(), dims={"n": [1, 300]}, target="cuda", kernels=kind, out=folder / kind)
        gc.collect()
        held = emulator() and emulator().allocations_and_modules()
        model = tvmflow.load(folder / kind)
        # The larger bucket moves the session's memory, so the smaller one's graph is made again.
        assert [replays_in(model, rows, 3) for rows in (1, 300, 1, 300, 1)] == [2, 2, 2, 3, 3]
        assert replays_in(model, 7, 3) == 0
        if emulator():
            before = emulator().launches_so_far()
            assert replays_in(model, 1, 1) == 1 and emulator().launches_so_far() == before + 1
        del model
        gc.collect()
        assert not emulator() or emulator().allocations_and_modules() == held
    for fault in (b"lose a launch", b"refuse to capture") if emulator() else ():
        emulator().misbehave(fault)
        assert replays_in(tvmflow.load(folder / "auto"), 1, 4) == 0
        emulator().misbehave(b"")
    with patch.dict(os.environ, TVMFLOW_CUDA_GRAPHS="0"):
        assert replays_in(tvmflow.load(folder / "auto"), 1, 4) == 0


@scenario
def tensors_stay_on_the_device(folder: Path) -> None:
    graph = "g(int64[n] ids, float[n, 4] x) => (float[n, 4] y) { rows = Gather(table, ids)  y = Add(rows, x) }"
    source = parse(graph, table=(9, 4))
    model = tvmflow.compile(source, target="cuda", dims={"n": [3]})
    for count in (3, 3, 3, 5000):
        ids, x = np.arange(count) % 9, normal(count, 4)
        for given in ({"ids": on_gpu(ids), "x": on_gpu(x)}, {"x": on_gpu(x), "ids": ids}):
            assert_matches(on_host(model.run(given)), source, {"ids": ids, "x": x})
    assert isinstance(model.run({"ids": ids, "x": x})["y"], np.ndarray)
    shifted = tvm_runtime.function("runtime.TVMTensorCreateView")(
        on_gpu(x), tvm_ffi.Shape((3, 4)), tvm_ffi.dtype("float32"), 32
    )
    assert_matches(on_host(model.run({"ids": ids[:3], "x": shifted})), source, {"ids": ids[:3], "x": x[2:5]})
    faults = {
        "holds the index 9, outside": {"ids": on_gpu(np.array([0, 9, 1])), "x": x[:3]},
        "'x' must be float32, not float64": {"ids": ids, "x": on_gpu(x.astype(np.float64))},
        "unknown input 'z'": {"ids": ids, "z": on_gpu(x)},
        "no bucket for": {"ids": ids, "x": on_gpu(x[:, :2])},
        "is on GPU 1": {"ids": ids, "x": SimpleNamespace(__dlpack_device__=lambda: (2, 1))},
    }
    for message, inputs in faults.items():
        with pytest.raises(InputError, match=message):
            model.run(inputs)


@scenario
def what_only_a_processors_families_take_is_lowered(folder: Path) -> None:
    graph = """g(float[1, 4, 6, 6] x, float[n, 2] past) => (float[1, 4, 6, 6] y, float[m, 2] present) {
        q = QuantizeLinear(x, step)  a = DequantizeLinear(q, step)  w = DequantizeLinear(whole, step)
        y = Conv<pads = [1, 1, 1, 1]>(a, w)
        rows = Reshape(x, pairs)  present = Concat<axis = 0>(past, rows) }"""
    whole, pairs = (normal(4, 4, 3, 3) * 30).astype(np.int8), np.array([72, 2])
    source = parse(graph, step=np.array(0.125, np.float32), whole=whole, pairs=pairs)
    inputs = {"x": normal(1, 4, 6, 6), "past": normal(3, 2)}
    model = tvmflow.compile(source, target="cuda", sample=inputs, state={"present": "past"})
    assert model.manifest.verification.passed
    stream = model.stream()
    for _ in range(3):
        stream.run({"x": inputs["x"]})
    np.testing.assert_array_equal(stream.state()["past"], np.tile(inputs["x"].reshape(72, 2), (3, 1)))


@scenario
def a_build_that_no_gpu_has_seen_is_checked_as_it_loads(folder: Path) -> None:
    imported = frontend.import_model(nets.convnet())
    pipeline.build(imported, hardware_here(), folder / "right", name="g")
    assert tvmflow.load(folder / "right").manifest.verification is None
    pack = operands.pack
    with patch.object(operands, "pack", lambda *given, **named: [-array for array in pack(*given, **named)]):
        pipeline.build(imported, hardware_here(), folder / "wrong", name="g")
    with pytest.raises(VerificationError, match="g failed verification"):
        tvmflow.load(folder / "wrong")


@scenario
def one_search_tries_our_kernels_and_nvidias(folder: Path) -> None:
    graph = """g(float[1, 8, 6, 6] x) => (float[1, 20, 6, 6] y) {
        a = Conv<pads = [1, 1, 1, 1]>(x, w1, b1)  b = Relu(a)  y = Conv(b, w2, b2) }"""
    source = parse(graph, w1=(16, 8, 3, 3), b1=(16,), w2=(20, 16, 1, 1), b2=(20,))
    imported, hardware = frontend.import_model(source), hardware_here()
    tasks = extract_tasks(imported, hardware)
    options = QUICK.model_copy(update={"trials": None, "trials_per_task": 9, "strategy": tuning.Options().strategy})
    search = tuning.Scheduler([tuning.Workload("g", tasks)], hardware, options, open_store(str(folder / "store")))
    found = [record for record in tuning.search(search).all if record.seconds]
    installed = {name for name, lib in (("cublaslt", libraries.CUBLASLT), ("cudnn", libraries.CUDNN)) if lib.path}
    assert {record.variant for record in found if not record.variant.startswith("cuda_")} == installed
    assert len({record.candidate for record in found if record.variant.startswith("cuda_")}) > 2
    assert all(record.error < 1e-5 for record in found) and not (emulator() and search.failed)
    for variant in installed:
        chosen = {r.task_key: r for r in found if r.variant == variant}
        config = PlanConfig(records.lookup(list(tasks), hardware, given=list(chosen.values())))
        manifest = pipeline.build(imported, hardware, folder / variant, name="g", config=config)
        assert sum(kernel.config.startswith(variant) for kernel in manifest.kernels) == len(chosen)
        for _ in range(2):  # the library is set up again after it has been released
            model = tvmflow.load(folder / variant)
            for seed in range(3):
                assert_matches(model.run(inputs := {"x": normal(1, 8, 6, 6, seed=seed)}), source, inputs)
            assert model.replays
            del model


@scenario
def only_a_goal_brings_tensor_cores(folder: Path) -> None:
    graph = "g(float[256, 256] x) => (float[256, 512] y) { p = MatMul(x, w)  y = Relu(p) }"
    source, inputs = parse(graph, w=(256, 512)), {"x": normal(256, 256)}
    np.savez(sample := folder / "sample.npz", **inputs)
    plain = tvmflow.compile(source, target="cuda")
    assert [kernel.summary for kernel in plain.manifest.kernels] == ["256 256>512"]
    measured, times = Probe.layer_seconds, {"float32": 8, "tf32": 4, "float16_mma": 2, "bfloat16_mma": 1}

    def made_up_times(probe, example):
        return {layer: {name: times[name] for name in own} for layer, own in measured(probe, example).items()}

    with patch.object(Probe, "layer_seconds", made_up_times):
        for goal, formats in ((40, ["bfloat16_mma"]), (62, ["float16_mma"]), (90, [])):
            model = tvmflow.compile(source, target="cuda", accuracy=f"snr={goal}", sample=sample)
            assert list(model.manifest.accuracy.formats.values()) == formats, model.manifest.accuracy
            assert accuracy.measure([model.run(inputs)], [plain.run(inputs)])["snr"] >= goal


if __name__ == "__main__":
    for name in sys.argv[2:] or SCENARIOS:
        (place := Path(sys.argv[1], name)).mkdir()
        SCENARIOS[name](place)
