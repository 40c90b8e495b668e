import json
import subprocess
import sys

import onnx
import pytest

import tvmflow
from tests.bundle import models
from tvmflow import InputError, UnsupportedError, evaluation, store


def _edit_manifest(folder, change):
    manifest = json.loads((folder / "manifest.json").read_text())
    change(manifest)
    (folder / "manifest.json").write_text(json.dumps(manifest))


def test_loading_needs_no_compiler_yet_leaves_compiling_possible(folder, tmp_path):
    onnx.save(models.encoder(), tmp_path / "encoder.onnx")
    script = """if True:
        import sys, tvmflow
        assert "numpy" not in sys.modules
        model = tvmflow.load(sys.argv[1])
        inputs = model.samples()[0].inputs
        before = model.run(inputs)["y"]
        assert not {"tvm", "prefect", "mlflow", "boto3", "onnx", "onnxruntime"} & set(sys.modules)
        assert "libtvm_compiler" not in open("/proc/self/maps").read()
        compiled = tvmflow.compile(sys.argv[2], dims={"n": 4}, threads=1)
        assert (compiled.run(inputs)["y"] == before).all() and (model.run(inputs)["y"] == before).all()
    """
    subprocess.run([sys.executable, "-c", script, folder, tmp_path / "encoder.onnx"], check=True)


def test_a_bundle_loads_from_a_store(folder, tmp_path):
    uri = store.put_folder(store.open_store(str(tmp_path / "store")), "bundles/encoder", folder)
    assert evaluation.verify(tvmflow.load(uri)).passed


@pytest.mark.parametrize("name", ["lib.so", "code.ro", "weights.bin", "records.jsonl"])
def test_a_changed_file_is_refused(folder, name):
    content = bytearray((folder / name).read_bytes() or b" ")
    content[len(content) // 2] ^= 1
    (folder / name).write_bytes(content)
    with pytest.raises(InputError, match=f"{name} is damaged"):
        tvmflow.load(folder)


@pytest.mark.parametrize("name", ["lib.so", "code.ro", "weights.bin", "manifest.json"])
def test_a_missing_or_cut_file_is_named(folder, name):
    (folder / name).write_bytes((folder / name).read_bytes()[:100])
    with pytest.raises(InputError, match=name):
        tvmflow.load(folder)
    (folder / name).unlink()
    with pytest.raises(InputError, match=name):
        tvmflow.load(folder)


def test_running_needs_neither_the_samples_nor_the_original(folder):
    (folder / "samples.npz").unlink()
    (folder / "original/weights.bin").write_bytes(b"changed")
    model, inputs = tvmflow.load(folder), models.encoder_inputs()
    models.assert_matches(model.run(inputs), models.encoder(), inputs)
    with pytest.raises(InputError, match=r"lacks samples\.npz"):
        model.samples()
    with pytest.raises(InputError, match=r"original/weights\.bin is damaged"):
        model.original()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda m: m.update(format_version=2, inputs="a later layout"), "bundle format 2"),
        (lambda m: m["versions"].update(tvm="0.1"), r"built with TVM 0\.1"),
        (lambda m: m["hardware"]["features"].append("amx-tile"), "lacks amx-tile"),
        (lambda m: m["hardware"].update(triple="riscv64-linux-gnu"), "built for riscv64"),
    ],
)
def test_a_bundle_for_another_machine_is_refused_before_its_code_loads(folder, change, message):
    _edit_manifest(folder, change)
    (folder / "lib.so").unlink()
    with pytest.raises(UnsupportedError, match=message):
        tvmflow.load(folder)


def test_a_rebuild_in_the_same_folder_runs_the_new_code(tmp_path):
    inputs, loaded = {"x": models.normal(8)}, []
    for op in ("Relu", "Neg"):
        model = models.parse(f"g(float[8] x) => (float[8] y) {{ y = {op}(x) }}")
        loaded.append((tvmflow.compile(model, threads=1, out=tmp_path), model))
    for compiled, model in loaded:
        models.assert_matches(compiled.run(inputs), model, inputs)
