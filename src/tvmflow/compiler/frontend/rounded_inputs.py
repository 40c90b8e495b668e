"""Spells out for the reference how a MatMulNBits rounds its input.

ONNX Runtime rounds it only where it has packed the weights, and then differently from one processor to the next.
"""

import itertools
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from tvmflow.compiler.frontend.rules.blockwise import INT8_LEVEL
from tvmflow.kernels.blockwise_weights import INPUT_LEVELS, LEAST_PEAK

# A float32 of this size has no fraction, so adding it rounds. The operator Round is newer than some files.
_NO_FRACTION = 1.5 * 2**23


def rounds_input(node: onnx.NodeProto) -> bool:
    """For a node of the main graph. Those in branches, loops and functions never do."""
    if node.op_type != "MatMulNBits" or any(node.input[4:5]):
        return False
    return any(attribute.name == "accuracy_level" and attribute.i == INT8_LEVEL for attribute in node.attribute)


def with_exact_inputs(model: onnx.ModelProto) -> onnx.ModelProto:
    exact = onnx.ModelProto()
    exact.CopyFrom(model)
    for node in filter(rounds_input, exact.graph.node):
        next(attribute for attribute in node.attribute if attribute.name == "accuracy_level").i = 0
    return exact


def spell_roundings(graph: onnx.GraphProto) -> bool:
    """In operators that every opset has in one form. True if there were any."""
    halves = {tensor.name for tensor in graph.initializer if tensor.data_type == TensorProto.FLOAT16}
    spelled: dict[tuple[str, int], str] = {}
    numbers = itertools.count()

    def constant(array: Any) -> str:
        graph.initializer.append(numpy_helper.from_array(np.asarray(array), f"tvmflow/rounding{next(numbers)}"))
        return str(graph.initializer[-1].name)

    def op(name: str, *inputs: str, **attributes: int) -> str:
        graph.node.append(helper.make_node(name, inputs, [f"tvmflow/rounding{next(numbers)}"], **attributes))  # type: ignore[arg-type]
        return str(graph.node[-1].output[0])

    def rounded(x: str, depth: int, size: int, is_half: bool) -> str:
        rows = op("Reshape", op("Cast", x, to=TensorProto.FLOAT), constant([-1, depth]))
        blocks = np.arange(depth + -depth % size).clip(max=depth - 1).reshape(-1, size)
        peaks = op("GlobalMaxPool", op("Gather", op("Abs", rows), constant(blocks), axis=1))
        peaks = op(
            "Gather", op("Reshape", peaks, constant([-1, len(blocks)])), constant(np.arange(depth) // size), axis=1
        )
        least, levels, large = (constant(np.float32(value)) for value in (LEAST_PEAK, INPUT_LEVELS, _NO_FRACTION))
        peaks = op("Max", peaks, op("Expand", least, op("Shape", peaks)))
        whole = op("Sub", op("Add", op("Mul", rows, op("Div", levels, peaks)), large), large)
        result = op("Reshape", op("Mul", whole, op("Div", peaks, levels)), op("Shape", x))
        return op("Cast", result, to=TensorProto.FLOAT16) if is_half else result

    for node in list(filter(rounds_input, graph.node)):
        attributes = {attribute.name: attribute for attribute in node.attribute}
        if (key := (node.input[0], attributes["block_size"].i)) not in spelled:
            spelled[key] = rounded(key[0], attributes["K"].i, key[1], node.input[2] in halves)
        node.input[0], attributes["accuracy_level"].i = spelled[key], 0
    return bool(spelled)
