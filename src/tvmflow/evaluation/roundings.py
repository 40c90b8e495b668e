"""Where a model rounds to few bits, and the same model with float32 in place of float16."""

from collections.abc import Iterable, Iterator

import numpy as np
import onnx
from onnx import TensorProto, numpy_helper

from tvmflow.compiler.frontend.cut import needed_nodes, variable_nodes
from tvmflow.compiler.frontend.rounded_inputs import rounds_input
from tvmflow.compiler.frontend.weights import without_weights
from tvmflow.support.errors import UnsupportedError

_HALF = TensorProto.FLOAT16
_TYPE_ATTRIBUTES = ("to", "dtype", "output_dtype", "precision")
CASTS = ("Cast", "CastLike")


def rounds(model: onnx.ModelProto) -> bool:
    return must_round(model) or any(map(rounds_input, model.graph.node))


def must_round(model: onnx.ModelProto) -> bool:
    return any(map(quantises, all_nodes(model))) or has_16_bit_floats(model)


def quantises(node: onnx.NodeProto) -> bool:
    return node.op_type.startswith(("Quantize", "DynamicQuantize", "QLinear", "QGemm"))


def converts(node: onnx.NodeProto) -> bool:
    """Whether a build may round here. Between such nodes it carries float16 tensors in float32."""
    return quantises(node) or node.op_type in (*CASTS, "DequantizeLinear")


def has_16_bit_floats(model: onnx.ModelProto) -> bool:
    attributes = [attribute for node in all_nodes(model) for attribute in node.attribute]
    types = {tensor.data_type for tensor in (*model.graph.initializer, *(a.t for a in attributes))}
    types |= {value.type.tensor_type.elem_type for value in model.graph.input}
    return _HALF in types | {a.i for a in attributes if a.name in _TYPE_ATTRIBUTES}


def all_nodes(model: onnx.ModelProto) -> Iterator[onnx.NodeProto]:
    """With those of subgraphs and functions."""
    nodes = [*model.graph.node, *(node for function in model.functions for node in function.node)]
    yield from nodes
    yield from (node for graph in _subgraphs(nodes) for node in graph.node)


def joints(model: onnx.ModelProto) -> list[str]:
    """The computed tensors on either side of each rounding. The model has no functions."""
    half, graph = has_16_bit_floats(model), model.graph
    if any(converts(n) if half else quantises(n) for body in _subgraphs(graph.node) for n in body.node):
        raise UnsupportedError("it rounds inside a branch or a loop")
    variable = variable_nodes(model)
    varying = {name for node in variable for name in node.output}
    found = {name for node in variable if quantises(node) for name in (*node.input, *node.output)} & varying
    found |= {node.input[0] for node in variable if rounds_input(node)} & varying
    nodes = needed_nodes(graph, [value.name for value in graph.output])
    if half:
        typed = onnx.shape_inference.infer_shapes(without_weights(model, lambda _: ("unused", 0))).graph
        types = {value.name: value.type.tensor_type.elem_type for value in (*typed.value_info, *typed.output)}
        computed = {name for node in nodes if node.op_type != "Constant" for name in node.output}
        maybe_half = {name for name in computed if types.get(name, 0) in (_HALF, 0)}
        for node in filter(converts, nodes):
            if node.output[0] not in varying and any(a.name == "block_size" and a.i for a in node.attribute):
                continue  # blocks of weights are never rounded to 16 bits
            found |= maybe_half & {*node.input, *node.output}
            if node.op_type in CASTS and node.output[0] in maybe_half:
                found |= varying & {node.input[0]}
    return [name for node in nodes for name in node.output if name and name in found]


def widen(model: onnx.ModelProto) -> None:
    """Every float16 becomes a float32 of the same value."""
    graphs = [model.graph, *_subgraphs(model.graph.node)]
    attributes = [attribute for node in all_nodes(model) for attribute in node.attribute]
    for tensor in (*(tensor for graph in graphs for tensor in graph.initializer), *(a.t for a in attributes)):
        if tensor.data_type == _HALF:
            tensor.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(tensor).astype(np.float32), tensor.name))
    for value in (value for graph in graphs for value in (*graph.input, *graph.output, *graph.value_info)):
        if value.type.tensor_type.elem_type == _HALF:
            value.type.tensor_type.elem_type = TensorProto.FLOAT
    for attribute in attributes:
        if attribute.name in _TYPE_ATTRIBUTES and attribute.i == _HALF:
            attribute.i = TensorProto.FLOAT


def _subgraphs(nodes: Iterable[onnx.NodeProto]) -> Iterator[onnx.GraphProto]:
    for graph in (attribute.g for node in nodes for attribute in node.attribute if attribute.HasField("g")):
        yield graph
        yield from _subgraphs(graph.node)
