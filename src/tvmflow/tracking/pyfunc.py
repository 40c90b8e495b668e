"""A bundle as an MLflow pyfunc model. The model holds the bundle's address, not a second copy of its weights."""

import json
import platform
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from mlflow.models import Model as Description
from mlflow.models import ModelSignature
from mlflow.types import Schema, TensorSpec
from numpy.typing import NDArray

from tvmflow.bundle import opening
from tvmflow.tracking import environment
from tvmflow.tracking.places import bundle_now
from tvmflow_runtime.manifest import Manifest, Port
from tvmflow_runtime.model import Model


def write(folder: Path, store_uri: str, manifest: Manifest, run_id: str) -> None:
    """`mlflow.pyfunc.save_model` would take seconds to import, and more to find the requirements."""
    folder.mkdir()
    (folder / environment.POINTER).write_text(json.dumps({"format_version": 1, "store_uri": store_uri}))
    environment.write(folder)
    description = Description(artifact_path=folder.name, run_id=run_id, signature=_signature(manifest))
    description.add_flavor(
        "python_function",
        loader_module=__name__,
        data=environment.POINTER,
        python_version=platform.python_version(),
        env={"conda": "conda.yaml", "virtualenv": "python_env.yaml"},
    )
    description.save(folder / "MLmodel")


class _Predictor:
    def __init__(self, store_uri: str) -> None:
        self._model = opening.load_to_serve(store_uri)

    def predict(self, inputs: Any, params: dict[str, Any] | None = None) -> dict[str, NDArray[Any]]:
        return self._model.run(inputs)

    def get_raw_model(self) -> Model:
        return self._model


def _load_pyfunc(path: str) -> _Predictor:
    """MLflow's entry point. Stored models name this module."""
    return _Predictor(bundle_now(json.loads(Path(path).read_text())["store_uri"]))


def _signature(manifest: Manifest) -> ModelSignature:
    inputs: list[Sequence[Any]] = [port.shapes for port in manifest.inputs]
    outputs: list[Sequence[Any]] = [port.shapes for port in manifest.outputs]
    if general := manifest.general:
        inputs = [(*shapes, shape) for shapes, shape in zip(inputs, general.inputs, strict=True)]
        outputs = [(*shapes, output.shape) for shapes, output in zip(outputs, general.outputs, strict=True)]
    return ModelSignature(_schema(manifest.given_inputs, inputs), _schema(manifest.outputs, outputs))


def _schema(ports: Sequence[Port], shapes: Sequence[Sequence[Any]]) -> Schema | None:
    """An extent that differs between a port's shapes is -1."""
    specs = []
    for port, variants in zip(ports, shapes, strict=False):
        axes = zip(*variants, strict=False)
        shape = [first if all(size == first for size in others) else -1 for first, *others in axes]
        specs.append(TensorSpec(np.dtype(port.dtype), shape, port.name))
    return Schema(list(specs)) if specs else None
