"""TensorFlow's formats, converted and run in a child process that keeps TensorFlow's libraries away from TVM's."""

import importlib.util
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import onnx

from tvmflow.errors import InputError, TvmflowError, UnsupportedError
from tvmflow.frontend.reference import Tensors


def plain_name(name: str) -> str:
    """TensorFlow's `x` and `x:0` are one tensor."""
    return name.removesuffix(":0")


@dataclass(frozen=True)
class TensorFlowModel:
    path: Path
    form: str
    input_names: Sequence[str]
    output_names: Sequence[str]

    @classmethod
    def recognise(cls, path: Path, input_names: Sequence[str], output_names: Sequence[str]) -> Self | None:
        path = path.parent if path.name == "saved_model.pb" else path
        if (form := _form(path)) is None:
            return None
        if not all(map(importlib.util.find_spec, ("tensorflow", "tf2onnx"))):
            raise UnsupportedError(f"{path} is a {form} model; to read it, run: pip install tensorflow-cpu tf2onnx")
        return cls(path, form, [*map(plain_name, input_names)], [*map(plain_name, output_names)])

    def to_onnx(self) -> onnx.ModelProto:
        with tempfile.TemporaryDirectory(prefix="tvmflow-") as folder:
            self._ask("convert", Path(folder))
            return onnx.load(Path(folder, "model.onnx"))

    def outputs(self, samples: Sequence[Tensors], names: Sequence[str]) -> list[Tensors]:
        """What TensorFlow itself computes."""
        with tempfile.TemporaryDirectory(prefix="tvmflow-") as name:
            folder = Path(name)
            np.savez(folder / "inputs.npz", *(array for sample in samples for array in sample.values()))
            self._ask("run", folder, samples=[*map(list, samples)], results=names)
            with np.load(folder / "outputs.npz") as archive:
                arrays = iter(archive.values())
                return [{name: next(arrays) for name in names} for _ in samples]

    def _ask(self, action: str, folder: Path, **details: object) -> None:
        request = {**vars(self), "action": action, "folder": folder, **details}
        child = subprocess.run(
            [sys.executable, "-P", Path(__file__).with_name("tensorflow_child.py")],
            input=json.dumps(request, default=str),
            # oneDNN's kernels reorder sums, and the reference should be the plain computation.
            env=os.environ | {"CUDA_VISIBLE_DEVICES": "", "TF_ENABLE_ONEDNN_OPTS": "0", "KERAS_BACKEND": "tensorflow"},
            capture_output=True,
            text=True,
            errors="replace",
        )
        if (folder / "error.txt").exists():
            raise InputError(f"Cannot {action} the {self.form} model {self.path}: {(folder / 'error.txt').read_text()}")
        if child.returncode:
            reason = child.stderr.strip().rpartition("\n")[2]
            raise TvmflowError(f"TensorFlow ended with status {child.returncode} on {self.path}: {reason}")


def _form(path: Path) -> str | None:
    if (path / "saved_model.pb").is_file():
        return "SavedModel"
    try:
        with path.open("rb") as stream:
            head = stream.read(8)
    except OSError:
        return None  # reading it as ONNX says why
    if head[4:8] == b"TFL3":
        return "TFLite"
    if head.startswith(b"\x89HDF") or (path.suffix == ".keras" and head.startswith(b"PK")):
        return "Keras"
    # An ONNX file starts with its version, and a GraphDef with its first node.
    return "GraphDef" if path.suffix == ".pb" and head.startswith(b"\n") else None
