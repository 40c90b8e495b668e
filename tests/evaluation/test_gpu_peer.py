"""The peer of a GPU's bundle. Where these tests give it a CUDA provider, that is the processor's under its name."""

import onnx
import onnxruntime as ort
import pytest

from tests.models import assert_matches, normal, parse
from tvmflow import UnsupportedError
from tvmflow.evaluation import gpu_peer

MODEL = parse("g(float[2, 8] x) => (float[2, 4] y) { y = MatMul(x, w) }", w=(8, 4))
INPUTS = {"x": normal(2, 8)}


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.setattr(gpu_peer, "_TRIAL_SECONDS", 0)
    monkeypatch.setattr(ort, "preload_dlls", lambda: None)
    onnx.save(MODEL, tmp_path / "model.onnx")
    return tmp_path / "model.onnx"


def pretend(monkeypatch, starts):
    """Gives the settings that sessions are made with."""
    asked, from_numpy = [], ort.OrtValue.ortvalue_from_numpy

    class Session(ort.InferenceSession):
        def __init__(self, model, providers, **others):
            [(name, settings)] = providers
            asked.append({name: settings})
            super().__init__(model, providers=["CPUExecutionProvider"], **others)

        def get_providers(self):
            return [gpu_peer.PROVIDER] * starts + super().get_providers()

    monkeypatch.setattr(ort, "get_available_providers", lambda: [gpu_peer.PROVIDER, "CPUExecutionProvider"])
    monkeypatch.setattr(ort, "InferenceSession", Session)
    monkeypatch.setattr(ort.OrtValue, "ortvalue_from_numpy", lambda array, *_: from_numpy(array.copy()))
    return asked


@pytest.mark.parametrize("tf32", [False, True])
def test_each_of_its_settings_is_tried_at_the_bundles_precision(path, monkeypatch, tf32):
    tried = []
    with monkeypatch.context() as patches:
        asked = pretend(patches, starts=True)
        patches.setattr(gpu_peer, "seconds_of", lambda run: tried.append(run) or 1 / len(tried))
        run = gpu_peer.on_gpu("onnxruntime", path, INPUTS, tf32)
    settings = [session[gpu_peer.PROVIDER] for session in asked]
    assert {session["use_tf32"] for session in settings} == {str(int(tf32))}
    assert len({(s.get("prefer_nhwc", "0"), s.get("enable_cuda_graph", "0")) for s in settings}) == len(set(tried)) == 4
    assert run is tried[-1]
    assert_matches({"y": run()[0]}, MODEL, INPUTS)


def test_the_processor_never_stands_in(path, monkeypatch):
    with pytest.raises(UnsupportedError, match="does not run on NVIDIA's GPUs"):
        gpu_peer.on_gpu("openvino", path, INPUTS, False)
    monkeypatch.setattr(ort, "get_available_providers", lambda: ["CPUExecutionProvider"])
    with pytest.raises(UnsupportedError, match="install onnxruntime-gpu"):
        gpu_peer.on_gpu("onnxruntime", path, INPUTS, False)
    pretend(monkeypatch, starts=False)
    with pytest.raises(UnsupportedError, match="CUDA provider did not start"):
        gpu_peer.on_gpu("onnxruntime", path, INPUTS, False)
