"""From a target to its hardware, and what is refused before any work."""

import json
import platform
from dataclasses import replace

import pytest

import tvmflow
from tests.flows import models
from tests.ops.accuracy import nets
from tests.targets.commands import command
from tests.tuning.toys import PAPER_CPU
from tvmflow import kernels, records, targets
from tvmflow.compiler import frontend, pipeline
from tvmflow.compiler.options import CompileOptions
from tvmflow.compiler.planning.choices import PlanConfig
from tvmflow.compiler.planning.program import extract_tasks
from tvmflow.ops import preparing
from tvmflow.records import Record
from tvmflow.store import open_store
from tvmflow.support.errors import InputError, TvmflowError, UnsupportedError
from tvmflow.targets import TargetOptions, host, llvm, resolving, tvm_runtime
from tvmflow.targets.cuda.card import Card
from tvmflow.targets.device import Device
from tvmflow.targets.extensions import EXTENSIONS, extensions
from tvmflow.targets.features import AVOIDED
from tvmflow.targets.hardware import target_name, tvm_target
from tvmflow_runtime import model as runtime_model
from tvmflow_runtime.machine import LINUX_NAMES, Machine

X86, ARM = "llvm -mtriple=x86_64-linux-gnu", "llvm -mtriple=aarch64-linux-gnu"
FOREIGN = f"{ARM} -mcpu=cortex-a72" if platform.machine() == "x86_64" else f"{X86} -mcpu=haswell"
HASWELL = "pni ssse3 sse4_1 sse4_2 popcnt cx16 lahf_lm movbe abm bmi1 bmi2 pclmulqdq avx avx2 fma f16c"


def hardware(target, **options):
    return targets.hardware_for(TargetOptions(target=target, **options))


def x86_machine(flags):
    files = {"/proc/cpuinfo": f"model name\t: Xeon\nflags\t\t: fpu {flags}\n"}
    return Machine.read("this machine", "x86_64", range(4), lambda path: files.get(path, ""))


def test_fingerprints_of_stored_records_stay():
    assert PAPER_CPU.fingerprint == "354db7060c6e1feda9d0177e8f856258e1a618e55aab7028430a155528d5ea06"


def test_strings_json_and_tags_name_the_same_hardware():
    pi = hardware(f"{ARM} -mcpu=cortex-a72 -mattr=+neon -num-cores=4")
    assert pi == hardware("raspberry-pi/4b-aarch64") == hardware(f"{ARM} -mcpu=cortex-a72", threads=4)
    assert pi == hardware(target_name(pi)) == hardware("llvm -mcpu=cortex-a72", target_host=ARM, threads=4)
    assert (pi.threads, pi.lanes, hardware("raspberry-pi/4b-aarch64", threads=1).threads) == (4, 4, 1)
    assert hardware("llvm -mcpu=native") == host() and targets.is_here(host(3)) and not targets.is_here(PAPER_CPU)
    assert [hardware(f"{X86} {rest}").lanes for rest in ("", "-mcpu=core-avx2", "-mattr=+avx512f")] == [4, 8, 16]


def test_a_cuda_target_has_a_processor_as_its_host():
    assert hardware("nvidia/nvidia-a100") == hardware("cuda -arch=sm_80")
    a100, busy = hardware("cuda -arch=sm_80"), TargetOptions(target="cuda -arch=sm_80", threads=7)
    assert a100.threads == 1 and a100 == targets.hardware_for(busy) == targets.most_alike(a100, busy, [a100])
    jetson = hardware("nvidia/jetson-orin-nano")
    assert (jetson.gpu.arch, jetson.architecture, jetson.cpu) == ("sm_87", "aarch64", "carmel")
    target = tvm_target(hardware("cuda -arch=sm_90 -max_num_threads=512", target_host=f"{ARM} -mcpu=grace"))
    assert (target.attrs["arch"], target.attrs["max_threads_per_block"]) == ("sm_90", 512)
    assert target.host.attrs["mcpu"] == "grace"


@pytest.mark.parametrize(
    ("target", "target_host", "message"),
    [
        (f"{X86} -mcpu=core-avx3", None, "no x86_64 processor 'core-avx3'; did you mean 'core-avx2'"),
        (f"{X86} -mcpu=cortex-a72", None, "add -mtriple=aarch64-linux-gnu"),
        (f"{X86} -mcpu=i686", None, "without 64bit"),
        (f"{X86} -mattr=+avx521f", None, "no x86_64 feature 'avx521f'; did you mean 'avx512f'"),
        (f"{X86} -mattr=-neon", None, "no x86_64 feature 'neon'"),
        (f"{ARM} -mattr=+asimddp", None, "did you mean 'dotprod'"),
        (f"{ARM} -mattr=-neon", None, "without neon"),
        ("nvidia/nvidia-a1000x", None, "no target tag .*did you mean 'nvidia/nvidia-a100'"),
        ("apple/m1-gpu", None, "apple/m1-gpu: .*kind of target 'metal'"),
        (X86, ARM, "its own host"),
        ("cuda -arch=sm_80", "cuda", "must be a processor"),
    ],
)
def test_a_name_that_tvm_would_ignore_is_refused(target, target_host, message):
    with pytest.raises(InputError, match=message):
        hardware(target, target_host=target_host)


@pytest.mark.parametrize("architecture", LINUX_NAMES)
def test_llvm_knows_every_feature_in_the_tables(architecture):
    triple, baseline = f"{architecture}-linux-gnu", llvm.BASELINE_CPUS[architecture]
    for feature in (*LINUX_NAMES[architecture], *AVOIDED[architecture]):
        assert feature in llvm.enabled(triple, baseline, (f"+{feature}",))


def test_what_a_machine_hides_or_cannot_report_is_not_used(monkeypatch):
    hiding = Device(x86_machine(HASWELL.replace(" bmi2", "").replace(" fma", "")), "x86_64-linux-gnu", "haswell")
    monkeypatch.setattr(resolving, "local_device", lambda with_gpu: hiding)
    own = hardware("host")
    assert (own.name, own.attributes, "fma" in own.features) == ("Xeon", ("-bmi2",), False)
    assert targets.obstacle(own, targets.HERE) is None
    assert targets.obstacle(hardware(f"{X86} -mcpu=haswell"), targets.HERE).endswith("lacks fma")
    assert "-avxvnniint8" in hardware(f"{X86} -mcpu=arrowlake-s").attributes
    assert "aes" not in targets.required_features(hardware("raspberry-pi/4b-aarch64"))


def test_the_extensions_of_each_processor_are_those_that_llvm_knows():
    for name, (_, cpus) in EXTENSIONS.items():
        known = {cpu for cpu in llvm.known_cpus("x86_64") if name in llvm.enabled("x86_64-linux-gnu", cpu)}
        assert set(cpus.split()) == known


def test_extensions_follow_the_target_and_what_the_machine_reports(monkeypatch):
    for target, expected in {
        "-mcpu=znver5": ("avxvnni", "avx512vnni", "avx512bf16"),
        "-mcpu=znver5 -mattr=-avx512f": ("avxvnni",),
        "-mcpu=cooperlake -mattr=-avx512vnni": ("avx512bf16",),
        "-mcpu=x86-64-v4 -mattr=+avx512vnni": ("avx512vnni",),
        "-mcpu=x86-64-v4": (),
    }.items():
        assert extensions(hardware(f"{X86} {target}")) == expected
    named = hardware(f"{X86} -mcpu=alderlake")
    for cpu, flag in [("alderlake", "avx_vnni"), (None, "avx_vnni"), ("alderlake", "")]:
        device = Device(x86_machine(f"{HASWELL} {flag}"), "x86_64-linux-gnu", cpu)
        monkeypatch.setattr(resolving, "local_device", lambda with_gpu, device=device: device)
        assert extensions(own := hardware("host")) == ("avxvnni",) * bool(flag) and not device.obstacle(own)
        # Records are filed under the features.
        assert own.features == named.features
    assert device.obstacle(named).endswith("lacks avxvnni")


@pytest.mark.skipif(platform.machine() != "x86_64", reason="builds for an x86_64 processor")
def test_a_bundle_needs_an_extension_only_if_a_kernel_uses_it(tmp_path):
    target, options = hardware(f"{X86} -mcpu=cooperlake", threads=1), CompileOptions(general=False)
    imported = frontend.import_model(nets.uneven(), dims={"n": [8]})
    for formats, needed in [({}, set()), ({"first": "int8", "last": "bfloat16_dot"}, {"avx512vnni", "avx512bf16"})]:
        built = pipeline.build(
            imported, target, tmp_path, name="n", config=PlanConfig(formats=formats), options=options
        )
        assert set(built.cpu_features) & set(EXTENSIONS) == needed


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    return models.dense(tmp_path_factory.mktemp("model") / "tiny.onnx")


@pytest.mark.skipif(platform.machine() != "x86_64", reason="builds for an x86_64 processor")
def test_a_bundle_is_refused_for_any_feature_of_its_code_that_the_processor_lacks(tiny, monkeypatch):
    built = tvmflow.compile(tiny, target="llvm -mcpu=core-avx2", threads=1)
    for flag, feature in {"pni": "sse3", "f16c": "f16c", "avx2": "avx2"}.items():
        monkeypatch.setattr(runtime_model, "this_machine", lambda flag=flag: x86_machine(HASWELL.replace(flag, "")))
        with pytest.raises(UnsupportedError, match=f"built for core-avx2, .* lacks {feature}$") as refusal:
            tvmflow.load(built.folder)
        assert refusal.value.exit_status == 2
    monkeypatch.setattr(runtime_model, "this_machine", lambda: x86_machine(HASWELL.replace("abm bmi1 bmi2", "")))
    assert tvmflow.load(built.folder)


def test_a_bundle_that_needs_tvm_takes_its_post_releases(encoder):
    version = encoder.manifest.versions["tvm"].partition(".post")[0]
    tvm_runtime.check_version(replace(encoder.manifest, versions={"tvm": f"{version}.post9"}))
    with pytest.raises(UnsupportedError, match=r"built with TVM 0\.99\.0"):
        tvm_runtime.check_version(replace(encoder.manifest, versions={"tvm": "0.99.0"}))


def test_another_machines_records_apply_to_its_target_but_nothing_is_tuned(tiny, tmp_path):
    plain = hardware(FOREIGN)
    try:
        targets.check_linker(plain.architecture)
    except TvmflowError as error:
        pytest.skip(str(error))
    board = replace(plain, name="Board", l2_bytes=1 << 20, threads=3)
    [task] = extract_tasks(frontend.import_model(tiny), board)
    record = Record.of(task, board, kernels.candidates(task, board)[2], seconds=[1e-3])
    where, store = TargetOptions(target=FOREIGN), open_store()
    assert preparing.hardware_for(where, [record], store) == board
    assert preparing.hardware_for(TargetOptions(target=FOREIGN, threads=5), [record], store).name == plain.name
    with pytest.raises(UnsupportedError, match=r"tuning needs a device .*--rpc"):
        tvmflow.compile(tiny, target=FOREIGN, on_missing="sample")

    records.to_store(store, [record])
    built = tvmflow.compile(tiny, target=FOREIGN, on_missing="error")
    assert (built.manifest.hardware, built.manifest.verification) == (board, None)
    assert [kernel.config for kernel in built.manifest.kernels] == [str(record.config)]
    with pytest.raises(UnsupportedError, match=f"built for {plain.architecture}"):
        built.run(built.samples()[0].inputs)
    assert json.loads(command("tasks", tiny, "--target", FOREIGN, "--json").stdout)[0]["best"] == str(record.config)


def test_tuning_for_cuda_needs_a_gpu(monkeypatch):
    without = replace(resolving.local_device(with_gpu=False), gpu=Card(absence="no libcudart"))
    monkeypatch.setattr(resolving, "local_device", lambda with_gpu: without)
    with pytest.raises(UnsupportedError, match=r"tuning needs a device.*this machine has no libcudart"):
        preparing.check_target(hardware("cuda -arch=sm_80"), targets.HERE, searches=True)
    with pytest.raises(InputError, match="has no libcudart, so the target must name an architecture"):
        hardware("cuda")
    monkeypatch.setattr(resolving, "local_device", lambda with_gpu: replace(without, gpu=Card("A10", "sm_86")))
    assert hardware("cuda").label == "A10 (sm_86)" and hardware("cuda -arch=sm_80").label == "A10 (sm_80)"
    assert "is sm_86" in targets.obstacle(hardware("cuda -arch=sm_90"), targets.HERE)


def test_a_missing_or_wrong_linker_is_found_before_the_model_is_read(tmp_path, monkeypatch):
    (unread := tmp_path / "unread.onnx").write_bytes(b"not a model")
    foreign = hardware(FOREIGN).architecture
    for options, message in [
        ({"cc": "no-such-cc -O2"}, "no-such-cc of --cc is missing"),
        ({"cc": "false"}, "false could not link"),
        ({"cc": "cc", "target": FOREIGN}, f"cc links for {platform.machine()}, but the target is {foreign}"),
    ]:
        with pytest.raises(TvmflowError, match=message):
            tvmflow.compile(unread, **options)
    monkeypatch.delenv("CC", raising=False)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert "cc is missing: install gcc" in command("compile", unread, status=1).stderr
    with pytest.raises(TvmflowError, match=r"install gcc-.*-linux-gnu"):
        targets.check_linker(foreign)
