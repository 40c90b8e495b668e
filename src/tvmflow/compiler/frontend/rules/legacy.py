"""Brings a node of an old opset to today's form.

onnx.version_converter would serialise the whole model, wrap Softmax in reshapes and skip function bodies.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from tvmflow.compiler.frontend.graph import Graph
from tvmflow.compiler.frontend.rules.registry import require
from tvmflow.compiler.frontend.rules.resize import BY_SCALE
from tvmflow.compiler.frontend.values import Value

_REDUCTIONS = ("L1", "L2", "LogSum", "LogSumExp", "Max", "Mean", "Min", "Prod", "SumSquare")

# The opset from which these attributes are inputs.
_BECAME_INPUTS: dict[str, tuple[int, tuple[str, ...]]] = {
    "Clip": (11, ("min", "max")),
    "Dropout": (12, ("ratio",)),
    "Pad": (11, ("pads", "value")),
    "ReduceSum": (13, ("axes",)),
    "Slice": (10, ("starts", "ends", "axes")),
    "Split": (13, ("split",)),
    "Squeeze": (13, ("axes",)),
    "TopK": (10, ("k",)),
    "Unsqueeze": (13, ("axes",)),
    "Upsample": (9, ("scales",)),
} | {f"Reduce{kind}": (18, ("axes",)) for kind in _REDUCTIONS}


def upgrade(
    g: Graph, op: str, opset: int, inputs: list[Any], attributes: dict[str, Any], outputs: int
) -> list[Any] | None:
    """Updates `inputs` and `attributes` in place, or returns the results where the node needs more than that."""
    since, names = _BECAME_INPUTS.get(op, (0, ()))
    if opset < since:
        for name in names:
            value = attributes.pop(name, None)
            dtype = inputs[0].dtype if isinstance(value, float) else np.float32 if name == "scales" else np.int64
            inputs.append(None if value is None else g.constant([value] if name == "k" else value, dtype))

    if op in ("Softmax", "LogSoftmax", "Hardmax") and opset < 13:
        x, axis = inputs[0], attributes.setdefault("axis", 1)
        if math.prod(x.shape[axis:]) != x.shape[axis]:
            return [g.op(op, g.op("Flatten", x, axis=axis), axis=1).reshape(*x.shape)]
    elif op == "Upsample" or (op == "Resize" and opset < 11):
        x, scales = inputs
        rounding = "floor" if op == "Upsample" else BY_SCALE
        if scales.is_constant:
            shrinks = (scales.array < 1).any()
            rounding = BY_SCALE if shrinks and (scales.array > 1).any() else "ceil" if shrinks else "floor"
        modes = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": rounding}
        return [g.op("Resize", x, None, scales, **modes, **attributes)]
    elif op == "Scatter":
        return g.apply("ScatterElements", inputs, attributes)
    elif op == "Scan" and opset < 9:
        return _batched_scan(g, *inputs, **attributes)
    elif op == "BatchNormalization" and opset < 14:
        require(attributes.pop("spatial", 1) and outputs == 1, "training or spatial=0 before opset 14")
    elif op == "GroupNormalization" and opset < 21:
        repeats = np.arange(channels := int(inputs[0].shape[1])) // (channels // attributes["num_groups"])
        inputs[1:] = [g.op("Gather", value, repeats) for value in inputs[1:]]
    elif op == "GridSample" and opset < 20:
        attributes["mode"] = attributes.get("mode", "linear").removeprefix("bi")
    elif op == "RoiAlign" and opset < 16:
        attributes["coordinate_transformation_mode"] = "output_half_pixel"
    elif op == "DFT" and opset < 20:
        inputs[:] = [*[*inputs, None][:2], g.constant(attributes.pop("axis", 1), np.int64)]
    return None


def _batched_scan(
    g: Graph, lengths: Value | None, *inputs: Value, body: Any, num_scan_inputs: int, directions: Sequence[int] = ()
) -> list[Any]:
    """A scan over the batch, of scans over each sample's own length."""
    states = len(inputs) - num_scan_inputs

    def sample(*rows: Value) -> list[Value]:
        given = list(rows[: len(inputs)])
        steps = given[-1].shape[0]
        if lengths:
            (length,) = g.within(rows[-1], 0, steps, "a sequence length").dims
            given[states:] = [x.slice(0, 0, length) for x in given[states:]]
        attributes = {"body": body, "num_scan_inputs": num_scan_inputs, "scan_input_directions": directions}
        results = g.apply("Scan", given, attributes)
        return [*results[:states], *(g.op("Pad", y, [0, steps - y.shape[0]], None, [0]) for y in results[states:])]

    scanned = [*inputs, lengths] if lengths else inputs
    return g.apply("Scan", scanned, {"body": sample, "num_scan_inputs": len(scanned)})
