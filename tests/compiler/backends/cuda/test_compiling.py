"""What nvcc alone can show: that models compile, and what the machine code in their bundles asks of a device."""

import math
import struct
import subprocess
from pathlib import Path
from typing import NamedTuple

import pytest

import tvmflow
from benchmarks import models as real_models
from tests.compiler.backends.cuda import machine_code, nets
from tests.compiler.backends.cuda.machine_code import gpu_hardware
from tests.models import parse
from tvmflow import UnsupportedError, kernels, targets
from tvmflow.compiler import frontend, pipeline
from tvmflow.compiler.backends import backend_for, lowering_for
from tvmflow.compiler.backends.cuda import compiling
from tvmflow.compiler.backends.stock.search import make_traces, trace_json
from tvmflow.compiler.codegen import native
from tvmflow.compiler.options import CompileOptions
from tvmflow.compiler.planning.program import extract_tasks
from tvmflow.kernels.formats import formats_for
from tvmflow.kernels.stock_task import StockTask
from tvmflow.support import isolation
from tvmflow.targets import cuda, host
from tvmflow.targets.cuda import libraries
from tvmflow.targets.cuda.nvcc import find_nvcc
from tvmflow_runtime.hardware import Gpu

needs_nvcc = pytest.mark.skipif(find_nvcc() is None, reason="nvcc is not installed")
needs_nvdisasm = pytest.mark.skipif(
    not (find_nvcc() and machine_code.find_nvdisasm()), reason="nvcc or nvdisasm is not installed"
)
slow = pytest.mark.slow
REAL_MODELS = ("resnet50", "minilm", "hifigan")
_CUDA_MACHINE, _MAX_THREADS_ATTRIBUTE = 190, b"\x04\x05\x0c\x00"


class Kernel(NamedTuple):
    threads: int
    shared_bytes: int


def embedded_cubins(code: bytes) -> tuple[set[str], dict[str, Kernel]]:
    """The architectures and the kernels of the CUDA ELF files inside a library."""
    archs, kernels = set(), {}
    for cubin in (b"\x7fELF" + part for part in code.split(b"\x7fELF")[2:] if part[14] == _CUDA_MACHINE):
        table, flags, count, names = struct.unpack_from("<40xQI8xHH", cubin)
        headers = [struct.unpack_from("<I20xQQ", cubin, table + 64 * number) for number in range(count)]
        sections = {cubin[headers[names][1] + name :].partition(b"\0")[0].decode(): (at, n) for name, at, n in headers}
        for name in (section.removeprefix(".text.") for section in sections if section.startswith(".text.")):
            start, size = sections[f".nv.info.{name}"]
            bounds = struct.unpack_from("<3I", cubin, cubin.index(_MAX_THREADS_ATTRIBUTE, start, start + size) + 4)
            kernels[name] = Kernel(math.prod(bounds), sections.get(f".nv.shared.{name}", (0, 0))[1])
        # CUDA 13 moved the architecture to the flags' second byte.
        archs.add(f"sm_{flags >> 8 & 255 if cubin[8] >= 8 else flags & 255}")
    return archs, kernels


def only_task(graph):
    (task,) = extract_tasks(frontend.import_model(parse(graph)), gpu_hardware(), CompileOptions(kernels="stock"))
    return task


def target(arch):
    return targets.hardware_for(targets.TargetOptions(target=f"cuda -arch={arch}"))


def imported_model(name, folder):
    if name in real_models.NAMES:
        model = real_models.get(name, folder)
        return frontend.import_model(model.path, **model.options)
    dims = {"mlp": {"n": [1, 8]}, "encoder": {"n": [8]}}
    return frontend.import_model(getattr(nets, name)(), dims=dims.get(name, {}))


@needs_nvcc
@pytest.mark.parametrize(
    ("name", "arch", "kind"),
    [
        ("mlp", "sm_80", "stock"),
        ("convnet", "sm_90", "stock"),
        ("encoder", "sm_90", "auto"),
        pytest.param("convnet", "sm_75", "auto", marks=slow),
        *(pytest.param(name, arch, "auto", marks=slow) for name in REAL_MODELS for arch in ("sm_80", "sm_90")),
    ],
)
def test_models_compile_to_machine_code_within_the_devices_limits(name, arch, kind, tmp_path):
    options = CompileOptions(kernels=kind, general=None if name in REAL_MODELS else False)
    manifest = pipeline.build(imported_model(name, tmp_path), target(arch), tmp_path, name=name, options=options)
    built_for, found = embedded_cubins(code := (tmp_path / "lib.so").read_bytes())
    assert built_for == {arch} and b"__global__" not in code
    assert {f"{kernel.symbol}_kernel" for kernel in manifest.kernels} <= found.keys()
    assert 1 < max(kernel.threads for kernel in found.values()) <= 1024
    # From sm_90 on, the section holds a kilobyte of the system's too.
    assert 0 < max(kernel.shared_bytes for kernel in found.values()) <= (48 + (arch == "sm_90")) << 10
    assert any(kernel.config.startswith("cuda_") for kernel in manifest.kernels) == (kind == "auto")
    assert not any(library.soname.encode() in code for library in (libraries.CUBLASLT, libraries.CUDNN))


@needs_nvdisasm
@pytest.mark.parametrize(("arch", "name"), [("sm_80", "3x3"), ("sm_90", "transposed")])
def test_tensor_cores_are_in_just_the_formats_that_have_them(arch, name):
    hardware = gpu_hardware(arch)
    tasks = machine_code.in_every_format(machine_code.TASKS[name], hardware)
    assert [task.numbers for task in tasks] == ["float32", *machine_code.TENSOR_CORES]
    assert not machine_code.check([(task, kernels.default(task, hardware)) for task in tasks], hardware)


@slow
@needs_nvdisasm
@pytest.mark.parametrize("arch", ["sm_80", "sm_90"])
@pytest.mark.parametrize("name", machine_code.TASKS)
def test_no_candidate_spills(name, arch):
    hardware = gpu_hardware(arch)
    assert not machine_code.check(list(machine_code.every_candidate(machine_code.TASKS[name], hardware)), hardware)


@slow
@needs_nvdisasm
@pytest.mark.parametrize("arch", ["sm_80", "sm_90"])
@pytest.mark.parametrize("name", REAL_MODELS)
def test_no_default_of_a_model_spills_in_any_format(name, arch, tmp_path):
    hardware = gpu_hardware(arch)
    tasks = [
        task for task in extract_tasks(imported_model(name, tmp_path), hardware) if not isinstance(task, StockTask)
    ]
    tasks = [lowered for task in tasks for lowered in machine_code.in_every_format(task, hardware)]
    assert not machine_code.check([(task, kernels.default(task, hardware)) for task in tasks], hardware)


def test_a_gpu_and_a_processor_share_no_candidate_and_no_format():
    task, processor = machine_code.TASKS["3x3"], host(1)
    assert not kernels.spaces(task, processor).keys() & kernels.spaces(task, gpu_hardware()).keys()
    assert not set(formats_for(task, processor)) & set(formats_for(task, gpu_hardware()))
    assert formats_for(task, gpu_hardware("sm_75")) == ()


def test_nvidias_libraries_are_candidates_where_installed_but_never_defaults(monkeypatch):
    hardware, tasks = gpu_hardware(), [machine_code.TASKS[name] for name in ("3x3", "dense")]
    for path, variants in ((None, [set(), set()]), (Path("somewhere"), [{"cudnn"}, {"cublaslt"}])):
        monkeypatch.setattr(libraries.Library, "path", path)
        found = [[c.variant for c in kernels.candidates.__wrapped__(task, hardware)] for task in tasks]
        assert [set(names) - {"cuda_tiles", "cuda_dots"} for names in found] == variants
        assert [names[0] for names in found] == ["cuda_tiles"] * 2


def test_the_drivers_interface_is_spelt_as_in_its_header():
    if not (folders := [folder for folder in libraries.include_folders() if (folder / "cuda.h").exists()]):
        pytest.skip("the CUDA toolkit is not installed")
    source = """
        #include <cuda.h>
        #include "gpu.h"
        #define SAME(f, ...) _Static_assert(__builtin_types_compatible_p(typeof(driver.f), typeof(&f)), #f);
        DRIVER_FUNCTIONS(SAME)
        _Static_assert(NON_BLOCKING_STREAM == CU_STREAM_NON_BLOCKING && DEVICE_MEMORY == CU_MEMORYTYPE_DEVICE, "");
        _Static_assert(RELAXED_CAPTURE == CU_STREAM_CAPTURE_MODE_RELAXED, "");
        _Static_assert(MEMORY_TYPE_ATTRIBUTE == CU_POINTER_ATTRIBUTE_MEMORY_TYPE, "");"""
    command = ["cc", "-fsyntax-only", f"-I{folders[0]}", f"-I{native.SOURCES}", "-x", "c", "-"]
    subprocess.run(command, input=source, text=True, check=True)


@needs_nvcc
def test_other_operators_compile_and_the_bundle_is_refused_without_a_device():
    model = parse(
        """g(float16[80, 80] h, float[4, 40] x, int64[4, 2] i) => (float16[80, 80] p, float[4, 40] s, float[4, 40] c,
            float[4, 2] top, int64[4, 2] places, int64[4, 1] best) {
            p = MatMul(h, h)
            one = Constant<value = int64 {1}>()
            two = Constant<value = int64[1] {2}>()
            c = CumSum(x, one)
            top, places = TopK(x, two)
            s = ScatterElements<axis = 1>(x, places, top)
            best = ArgMax<axis = 1>(x)
        }"""
    )
    compiled = tvmflow.compile(model, target="cuda -arch=sm_80")
    assert embedded_cubins((compiled.folder / "lib.so").read_bytes())[0] == {"sm_80"}
    if not isolation.call(cuda.local_gpu).arch:
        assert compiled.manifest.verification is None
        with pytest.raises(UnsupportedError, match=r"built for CUDA \(sm_80\), but this machine has no"):
            tvmflow.load(compiled.folder)


@needs_nvcc
def test_defaults_and_the_search_space_keep_to_tighter_limits():
    task = only_task("g(float[64, 32] a, float[32, 64] b) => (float[64, 64] y) { y = MatMul(a, b) }")
    hardware = gpu_hardware(max_threads_per_block=64, max_shared_memory_per_block=4096)
    traces = [None, *make_traces(task, hardware, [(None, False)] * 30, seed=0)[:2]]
    codes = [compiling.compile_kernel(task, hardware, trace, f"k{number}") for number, trace in enumerate(traces)]
    own = machine_code.TASKS["3x3"]
    codes.append(backend_for(own, hardware).object_code(own, kernels.default(own, hardware), hardware, "own"))
    found = {}
    for code in lowering_for(hardware).objects(codes, hardware):
        found |= embedded_cubins(code)[1]
    assert len(found) == 4
    assert all(kernel.threads <= 64 and kernel.shared_bytes <= 4096 for kernel in found.values())


@pytest.mark.parametrize(("axis", "message"), [("threadIdx.x", "more threads"), ("blockIdx.y", "allows 65535")])
def test_a_schedule_that_no_device_could_launch_does_not_build(axis, message):
    import tvm

    task = only_task("g(float[70000] x) => (float[70000] y) { y = Exp(x) }")
    schedule = tvm.s_tir.Schedule(task.prim_func())
    (block,) = schedule.get_child_blocks(schedule.get_sblock("root"))
    schedule.bind(schedule.get_loops(block)[0], axis)
    with pytest.raises(UnsupportedError, match=message):
        compiling.compile_kernel(task, gpu_hardware(), trace_json(schedule.trace))


@needs_nvcc
def test_an_architecture_that_nvcc_lacks_is_named():
    with pytest.raises(UnsupportedError, match=r"cannot build for sm_13; it knows .*sm_80"):
        cuda.check_compiler(Gpu(arch="sm_13"))


def test_a_missing_nvcc_is_named(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("CUDA_HOME", str(tmp_path))
    with pytest.raises(UnsupportedError, match="needs nvcc"):
        cuda.check_compiler(Gpu(arch="sm_80"))
