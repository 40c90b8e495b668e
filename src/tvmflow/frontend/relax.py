"""Converts a cleaned model to Relax with TVM's importer."""

from typing import Any

import onnx
from tvm.relax.frontend.onnx.onnx_frontend import ONNXGraphImporter

from tvmflow.frontend.values import OPSET


def convert(model: onnx.ModelProto) -> Any:
    return ONNXGraphImporter({}, "float32", sanitize=False).from_onnx(model.graph, OPSET)
