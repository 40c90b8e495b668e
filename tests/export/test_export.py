import importlib.metadata
import json
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import tvm
import tvm_ffi

import tvmflow
from tests import CHECKOUT, models
from tests.servers import require
from tvmflow import InputError
from tvmflow.export import export

DOCS = (CHECKOUT / "docs/reference/export.md").read_text()


def blocks(language):
    return re.findall(rf"^```{language}\n(.*?)^```", DOCS, re.DOTALL | re.MULTILINE)


def shell(script, folder):
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    return subprocess.run(["sh", "-ec", script], cwd=folder, env=environment, check=True, stdout=subprocess.PIPE).stdout


def assert_prints_the_first_values(printed, encoder):
    y = encoder.run({"ids": np.array([[1, 2, 3, 4]]), "x": np.ones((1, 4, 32), "float32")})["y"]
    np.testing.assert_allclose(list(map(float, printed.split())), y.flat[:3], rtol=1e-5)


@pytest.fixture(scope="module")
def desk(encoder, tmp_path_factory):
    """A folder with the bundle, and the library that the docs' command makes of it."""
    folder = tmp_path_factory.mktemp("an export")
    (folder / "encoder").symlink_to(encoder.folder)
    shell(blocks("sh")[0], folder)
    return folder


def test_the_docs_python_examples_need_only_tvm_and_numpy(desk, encoder, tmp_path):
    wanted = ["apache-tvm", "numpy"]
    for name in wanted:
        package = importlib.metadata.distribution(name)
        wanted += [re.match(r"[\w-]+", need)[0] for need in package.requires or () if "extra" not in need]
        for top in {file.parts[0] for file in package.files} - {"..", "__pycache__"}:
            if not (tmp_path / top).exists():
                (tmp_path / top).symlink_to(package.locate_file(top))
    alone = "import importlib.util as u; assert not any(map(u.find_spec, ['tvmflow', 'pydantic', 'onnx', 'psutil']))\n"
    assert len(blocks("python")) == 2
    for example in blocks("python"):
        script = f"import sys; sys.path.append({str(tmp_path)!r})\n{alone}{example}"
        script += "assert 'libtvm_compiler' not in open('/proc/self/maps').read()"
        done = subprocess.run([sys.executable, "-I", "-S", "-c", script], cwd=desk, check=True, stdout=subprocess.PIPE)
        assert_prints_the_first_values(done.stdout, encoder)


def test_the_docs_cpp_program_runs_on_the_library_alone(desk, encoder, tmp_path):
    require("g++")
    (tmp_path / "encoder.so").write_bytes((desk / "encoder.so").read_bytes())
    (tmp_path / "main.cc").write_text(*blocks("cpp"))
    assert_prints_the_first_values(shell(blocks("sh")[1], tmp_path), encoder)


def test_the_library_picks_the_bucket_and_refuses_what_run_refuses(desk, encoder):
    main = tvm_ffi.load_module(str(desk / "encoder.so"))["main"]
    cases = [models.encoder_inputs(length, seed) for length in (4, 9, 300) for seed in range(8)]
    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(lambda inputs: main(*inputs.values()), cases))
    for inputs, outputs in zip(cases, results, strict=True):
        np.testing.assert_equal(list(map(np.from_dlpack, outputs)), list(encoder.run(inputs).values()))
    ids, x = cases[0].values()
    with pytest.raises(ValueError, match=r"no bucket for.*ids=\(1, 9\)"):
        main(ids, x[:, :3])
    for wrong in [(ids,), (ids, 1.0), (ids, x.astype("float64")), (ids, np.asfortranarray(x))]:
        with pytest.raises(ValueError, match=r"takes contiguous tensors.*ids=\(1, 9\)"):
            main(*wrong)
    for index in (50, -51):
        with pytest.raises(ValueError, match=rf"'ids' holds the index {index}, outside -50\.\.49"):
            main(np.full_like(ids, index), x)


def test_the_library_refuses_a_processor_that_lacks_a_feature(folder, encoder):
    # The start of a flag that every processor of the architecture has.
    lacking = {"x86_64": "cmo", "aarch64": "asim"}[encoder.manifest.hardware.architecture]
    replace(encoder.manifest, cpu_features=(*encoder.manifest.cpu_features, lacking)).write(folder)
    main = tvm_ffi.load_module(str(export(folder, folder.parent / "other.so")))["main"]
    with pytest.raises(ValueError, match=f"needs a processor with {lacking},"):
        main(*models.encoder_inputs().values())


def test_object_files_link_and_keep_odd_names_and_tensors(tmp_path):
    model = models.parse(
        """g(float[2, 6] x, int64[2] s, bool b, float[0, 2] e) => (float[a, c] y, bool other, float[0, 2] none) {
            y = Reshape(x, s)
            other = Not(b)
            none = Relu(e)
        }"""
    )
    odd = model.graph.input[1].name = model.graph.node[0].input[1] = 'é"); */ \\\n%s'
    inputs = {"x": models.normal(2, 6), odd: np.array([3, 4]), "b": np.array(True), "e": models.normal(0, 2)}
    compiled = tvmflow.compile(model, sample=inputs, threads=1, executor="graph")
    main = tvm.runtime.load_module(str(export(compiled.folder, tmp_path / "g.tar")))["main"]
    outputs = dict(zip(("y", "other", "none"), map(np.from_dlpack, main(*inputs.values())), strict=True))
    models.assert_matches(outputs, model, inputs)
    assert np.from_dlpack(main(*(inputs | {odd: np.array([4, 3])}).values())[0]).shape == (4, 3)
    with pytest.raises(ValueError, match=re.escape(f"{odd}=(3,)")):
        main(*(inputs | {odd: np.array([4, 3, 1])}).values())


def test_the_graph_and_the_parameters_are_enough_to_run_the_kernels(encoder, tmp_path):
    graph = json.loads(export(encoder.folder, tmp_path / "graph.json").read_text())
    values = dict(tvm.runtime.load_param_dict_from_file(str(export(encoder.folder, tmp_path / "encoder.params"))))
    assert values.keys() == graph["parameters"].keys()
    kernels, inputs = tvm.runtime.load_module(str(encoder.folder / "lib.so")), models.encoder_inputs(9)
    values |= {name: tvm.runtime.tensor(array.reshape(-1)) for name, array in inputs.items()}
    for call in graph["buckets"][1]["calls"]:
        assert call["kernel"] in graph["kernels"]
        values |= {tensor["name"]: tvm.runtime.empty((tensor["size"],), tensor["dtype"]) for tensor in call["writes"]}
        kernels[call["kernel"]](*(values[tensor["name"]] for tensor in call["reads"] + call["writes"]))
    outputs = {
        port["name"]: values[port["name"]].numpy().reshape(port["shape"]) for port in graph["buckets"][1]["outputs"]
    }
    np.testing.assert_equal(outputs, encoder.run(inputs))


def test_the_bytecode_lists_each_call(encoder, tmp_path):
    text = export(encoder.folder, tmp_path / "code", "bytecode").read_text()
    listed = re.findall(r"call +(\w+_[0-9a-f]{12}) ", text.partition("@run_0:")[2].partition("ret ")[0])
    assert listed == [call.symbol for call in encoder.manifest.buckets[0].calls]


def test_a_slim_bundle_runs_and_says_what_it_lacks(encoder, tmp_path):
    slim, inputs = tvmflow.load(export(encoder.folder, tmp_path / "slim", "slim")), models.encoder_inputs()
    kept = {"code.ro", "lib.so", "manifest.json", "samples.npz", "tvmflow.h", "weights.bin"}
    assert {path.name for path in slim.folder.iterdir()} == kept
    np.testing.assert_equal(slim.run(inputs), encoder.run(inputs))
    for wish in (slim.original, lambda: export(slim.folder, tmp_path / "slim.so")):
        with pytest.raises(InputError, match="is a slim bundle, without"):
            wish()


@pytest.mark.parametrize(
    ("out", "form", "message"),
    [
        ("model.bin", None, "give --format"),
        ("model.so", "dll", "the formats are so, objects"),
        ("bundle/lib.so", None, "a file of the bundle itself"),
        ("bundle", "slim", "the bundle itself"),
        ("bundle/lib.so/graph.json", None, "cannot write"),
    ],
)
def test_a_bad_request_is_named_and_harms_nothing(folder, out, form, message):
    with pytest.raises(InputError, match=message):
        export(folder, folder.parent / out, form)
    assert list(folder.parent.iterdir()) == [folder] and tvmflow.load(folder)


def test_a_damaged_bundle_is_not_exported(folder):
    (folder / "weights.bin").write_bytes(b"other")
    with pytest.raises(InputError, match=r"weights\.bin is damaged"):
        export(folder, folder.parent / "model.so")
