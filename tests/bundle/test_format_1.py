"""Bundles that release 0.1 wrote, which every later release must open and run. Never change their folders.

Text files are as they were written. The binary ones are kept as text: the bytecode and the weights are restored to
the very bytes that the manifest names, and the kernels are x86-64 assembly. Only for the library and the two archives,
whose bytes depend on the tools that make them, does the manifest get new digests. The ONNX model is left out.
format_1_threads/ is only ever relinked, so it also goes without bytecode, samples and debugging information.
"""

import json
import pickle
import platform
import shutil
import subprocess
import zipfile
from pathlib import Path

import numpy as np
import pytest
import tvm
import tvm_ffi

import tvmflow
import tvmflow_runtime
from tests import models
from tests.runtime.test_manifest import sealed
from tvmflow import InputError, UnsupportedError, evaluation, records
from tvmflow.compiler import frontend
from tvmflow.compiler.planning.program import extract_tasks
from tvmflow.export import export
from tvmflow_runtime.files import read_samples, sha256_of
from tvmflow_runtime.manifest import Manifest

KEPT = Path(__file__).with_name("format_1")


def assemble_bytecode(path):
    builder = tvm.relax.ExecBuilder()

    def value(word):
        if word[0] == "%":
            return {"%vm": builder.vm_state, "%void": builder.void_arg}.get(word, lambda: builder.r(int(word[1:])))()
        if word[0] == "[":
            return tuple(json.loads(word))
        if word.startswith("f["):
            return builder.f(word[2:-1])
        return builder.imm(int(word[1:])) if word[1:].isdigit() else tvm.DataType(word)

    for function in (KEPT / "code.txt").read_text().split("function ")[1:]:
        (name, count, *parameters), *calls, (_, result) = map(str.split, function.splitlines())
        with builder.function(name, int(count), parameters or None):
            for destination, _, callee, *arguments in calls:
                builder.emit_call(callee, list(map(value, arguments)), value(destination))
            builder.emit_ret(value(result))
    builder.get().mod.write_to_file(str(path), "ro")


def restore(kept, folder, remade):
    """`remade` are the files of `folder` whose digests are new."""
    if platform.machine() != "x86_64":
        pytest.skip("the kept kernels are x86-64 assembly")
    shutil.copytree(kept, folder, dirs_exist_ok=True)
    np.loadtxt(kept / "weights.txt", "float32").tofile(folder / "weights.bin")
    subprocess.run("cc -c *.s && cc -shared -o ../lib.so *.o", shell=True, cwd=folder / "objects", check=True)
    with zipfile.ZipFile(folder / "objects.zip", "w") as archive:
        for path in (folder / "objects").glob("*.[oc]"):
            archive.write(path, path.name)
    digests = {name: digest for name, digest in Manifest.read(kept).files.items() if (folder / name).exists()}
    return edited(folder, files=digests | {n: sha256_of(folder / n) for n in ("lib.so", "objects.zip", *remade)})


def edited(folder, **changes):
    (folder / "manifest.json").write_bytes(sealed(json.loads((folder / "manifest.json").read_text()) | changes))
    return folder


@pytest.fixture(scope="module")
def restored(tmp_path_factory):
    folder = tmp_path_factory.mktemp("kept")
    assemble_bytecode(folder / "code.ro")
    samples = json.loads((KEPT / "samples.json").read_text())
    np.savez(folder / "samples.npz", **{key: np.array(values, dtype) for key, (dtype, values) in samples.items()})
    return restore(KEPT, folder, ["samples.npz"])


@pytest.fixture
def copy(restored, tmp_path):
    return Path(shutil.copytree(restored, tmp_path / "copy"))


def test_its_manifest_and_records_are_read_as_written():
    manifest, (record,) = Manifest.read(KEPT), records.read(KEPT / "records.jsonl")
    assert (manifest.format_version, manifest.name, manifest.verification.passed) == (1, "sample", True)
    assert [kernel.config for kernel in manifest.kernels if kernel.status == "reused"] == [str(record.config)]


def test_its_bucket_and_its_general_build_run(restored):
    model = tvmflow.load(restored)
    verification = evaluation.verify(model)
    assert verification.passed and {check.bucket for check in verification.outputs} == {0, 1}
    assert len(model.time_calls(model.samples()[0].inputs)) == 2


def test_it_can_be_exported(restored, tmp_path):
    _, inputs, expected, _ = tvmflow.load(restored).samples()[0]
    main = tvm_ffi.load_module(str(export(restored, tmp_path / "sample.so")))["main"]
    np.testing.assert_allclose(np.from_dlpack(main(inputs["ids"])), expected["y"], atol=1e-6)


def test_kernels_with_two_threads_scratch_memory_and_top_k_run_on_any_number_of_threads(tmp_path):
    (tmp_path / "code.ro").touch()
    folder = restore(KEPT.with_name("format_1_threads"), tmp_path, ["code.ro"])
    source = models.parse(
        """threaded(float[1, 2, 600] x) => (float[1, 2, 3] best, int64[1, 2, 3] places) {
            c = Conv<pads = [1, 1]>(x, w)
            best, places = TopK(c, k)
        }""",
        w=(2, 2, 3),
        k=np.array([3]),
    )
    for threads in (1, 2, 5):
        inputs = {"x": models.normal(1, 2, 600, seed=threads)}
        models.assert_matches(tvmflow.load(folder, threads).run(inputs), source, inputs)


def test_it_outlasts_an_upgrade_of_tvm_and_is_relinked_only_once(copy, monkeypatch):
    model = tvmflow.load(edited(copy, versions={"tvm": "0.1"}))
    assert evaluation.verify(model).passed
    monkeypatch.setenv("CC", "absent-compiler")
    assert evaluation.verify(pickle.loads(pickle.dumps(model))).passed


@pytest.mark.parametrize("lacks", ["compiler", "objects"])
def test_it_runs_in_tvms_vm_if_it_cannot_be_relinked(copy, monkeypatch, lacks):
    samples = read_samples(copy, Manifest.read(copy))
    monkeypatch.setenv("TVM_BIND_THREADS", "0")  # so that it is put back
    if lacks == "compiler":
        monkeypatch.setenv("CC", "absent-compiler")
    else:
        edited(copy, files={name: sha256_of(copy / name) for name in ("lib.so", "code.ro", "weights.bin")})
    model = tvmflow.load(copy)
    for _, inputs, expected, _ in samples:
        np.testing.assert_allclose(model.run(inputs)["y"], expected["y"], atol=1e-6)
    with pytest.raises(InputError, match="'ids' holds the index 99"):
        model.run({"ids": np.array([0, 99])})
    with pytest.raises(UnsupportedError, match=r"built with TVM 0\.1"):
        tvmflow.load(edited(copy, versions={"tvm": "0.1"}))


def test_a_slim_export_converts_it_for_the_runtime(restored, tmp_path):
    with pytest.raises(UnsupportedError, match=r"format 1: use tvmflow\.load, or convert it"):
        tvmflow_runtime.load(restored)
    model = tvmflow_runtime.load(export(restored, tmp_path / "slim", "slim"))
    verification = evaluation.verify(model)
    assert verification.passed and {check.bucket for check in verification.outputs} == {0, 1}


def test_tasks_have_the_keys_that_it_filed_their_records_under():
    hardware = Manifest.read(KEPT).hardware
    imported = frontend.import_model(models.encoder(), dims={"n": [4]}), frontend.import_model(models.convolutions())
    assert [[task.unrestricted.key[:12] for task in extract_tasks(model, hardware)] for model in imported] == [
        ["5f795994ac1a", "a9d69230fbca", "4711d20b5a03"],
        ["c85c4a64e76c", "f4e78e1fabf6", "8ee8a629b240", "fadce473c1c3"],
    ]
