import importlib.util
import subprocess
import sys
from pathlib import Path

import pytest

from tests.frontend.helpers import check_conversion, check_rewrite, operators
from tvmflow import frontend
from tvmflow.errors import InputError, UnsupportedError

INSTALLED = all(map(importlib.util.find_spec, ("tensorflow", "tf2onnx")))


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    if not INSTALLED:
        pytest.skip("needs the tensorflow extra")
    folder = tmp_path_factory.mktemp("tensorflow")
    subprocess.run([sys.executable, Path(__file__).with_name("make_tensorflow_models.py"), folder], check=True)
    return folder


@pytest.mark.parametrize(
    ("file", "image"),
    [("cnn.keras", "image"), ("saved", "image"), ("cnn.tflite", "serving_default_image")],
)
def test_a_channels_last_network_keeps_only_the_transpose_at_its_edge(models, file, image):
    imported = check_rewrite(models / file, shapes={image: [(2, 12, 12, 3)]})
    assert imported.reference == "tensorflow"
    assert operators(imported).count("Conv") == 3
    assert operators(imported).count("Transpose") == 1


def test_a_frozen_bert_like_graph(models):
    imported = check_conversion(models / "bert.pb", input_names=["input_ids:0"], output_names=["hidden:0"])
    (sample, *_), (expected, *_) = imported.buckets[0].samples, imported.buckets[0].expected
    assert {name: (array.dtype.name, array.shape) for name, array in sample.items()} == dict.fromkeys(
        ["input_ids", "input_mask", "segment_ids"], ("int32", (1, 256))
    )
    assert list(expected) == ["hidden"]
    assert imported.index_ranges == {"input_ids": (-100, 99), "segment_ids": (-2, 1)}


def test_an_unknown_tensor_is_named(models):
    with pytest.raises(InputError, match="no tensor 'nowhere'"):
        frontend.import_model(models / "bert.pb", output_names=["nowhere"])


def test_without_the_extra_the_error_gives_the_install_command(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "tf2onnx", None)
    (tmp_path / "saved_model.pb").touch()
    with pytest.raises(UnsupportedError, match=r"SavedModel.*pip install tensorflow-cpu tf2onnx"):
        frontend.import_model(tmp_path)
