"""From a cleaned ONNX model to a plan: layout, fusion and task extraction."""

from typing import Literal

import onnx

from tvmflow.graph.plan import KernelStep, Plan, Step, StockStep, ViewStep
from tvmflow.kernels import TensorType

Kernels = Literal["auto", "compact", "stock"]

__all__ = ["KernelStep", "Kernels", "Plan", "Step", "StockStep", "ViewStep", "make_plan"]


def make_plan(model: onnx.ModelProto, kernels: Kernels = "auto") -> Plan:
    """Plan a model with static shapes. Without `families`, all of it goes through stock lowering."""
    graph = model.graph
    types = {
        v.name: TensorType(
            tuple(d.dim_value for d in v.type.tensor_type.shape.dim),
            onnx.helper.tensor_dtype_to_np_dtype(v.type.tensor_type.elem_type).name,
        )
        for v in (*graph.input, *graph.output)
    }
    inputs, outputs = (tuple(v.name for v in values) for values in (graph.input, graph.output))
    return Plan(inputs, outputs, (StockStep("model", model),), types)
