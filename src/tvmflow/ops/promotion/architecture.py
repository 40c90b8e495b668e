"""Whether two models differ in their weights alone. Names, and the order of nodes, mean nothing."""

import hashlib
from collections.abc import Mapping

import onnx
import onnx.inliner
from onnx import AttributeProto

from tvmflow.compiler.frontend.cut import needed_nodes

# Their other inputs only give a shape, which an export for one batch size writes down and another computes.
_RESHAPING = ("Reshape", "Expand")
# Its operators keep what was trained in their attributes.
_CLASSICAL = "ai.onnx.ml"


def computed_otherwise(theirs: onnx.ModelProto, ours: onnx.ModelProto) -> tuple[str, ...]:
    """The outputs of `theirs` that `ours` has too, but from other operators, wiring or shapes of weights."""
    old, new = _outputs(theirs), _outputs(ours)
    return tuple(name for name, digest in old.items() if new.get(name, digest) != digest)


def _outputs(model: onnx.ModelProto) -> dict[str, str]:
    graph = (onnx.inliner.inline_local_functions(model) if model.functions else model).graph
    digests = _digests(graph, {value.name: _digest("input", value.name) for value in graph.input})
    return {value.name: digests[value.name] for value in graph.output}


def _digests(graph: onnx.GraphProto, given: Mapping[str, str]) -> dict[str, str]:
    """For each tensor, a digest of all that it is computed from, without the values of constants."""
    constants = {tensor.name: tensor for tensor in graph.initializer}
    constants |= {sparse.values.name: onnx.TensorProto(dims=sparse.dims) for sparse in graph.sparse_initializer}
    known = {**given, **{name: _constant(tensor) for name, tensor in constants.items()}}
    for node in needed_nodes(graph, [value.name for value in graph.output]):
        inputs = [known.get(name, "") for name in node.input[: 1 if node.op_type in _RESHAPING else None]]
        if node.op_type == "Constant":
            constants[node.output[0]] = node.attribute[0].t
            known[node.output[0]] = _constant(node.attribute[0].t)
        elif node.op_type == "Identity":  # how exporters share weights that happen to be equal
            known[node.output[0]] = inputs[0]
            if node.input[0] in constants:
                constants[node.output[0]] = constants[node.input[0]]
        else:
            if node.op_type == "Gather" and node.input[0] in constants:  # a vocabulary may grow
                inputs[0] = _constant(constants[node.input[0]], first_axis=1)
            settings = {} if node.domain == _CLASSICAL else {a.name: _setting(a, known) for a in node.attribute}
            operator = _digest(node.op_type, sorted(item for item in settings.items() if item[1]), inputs)
            known |= {name: _digest(operator, index) for index, name in enumerate(node.output) if name}
    return known


def _setting(attribute: AttributeProto, outer: Mapping[str, str]) -> object:
    """None for floats and tensors, which count as weights."""
    if attribute.type != AttributeProto.GRAPH:
        is_exact = attribute.type in (AttributeProto.INT, AttributeProto.INTS, AttributeProto.STRING)
        return repr(onnx.helper.get_attribute_value(attribute)) if is_exact else None
    inputs = {value.name: _digest("argument", index) for index, value in enumerate(attribute.g.input)}
    digests = _digests(attribute.g, {**outer, **inputs})
    return [digests[value.name] for value in attribute.g.output]


def _constant(tensor: onnx.TensorProto, first_axis: int = 0) -> str:
    return _digest("constant", tensor.data_type, list(tensor.dims[first_axis:]))


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()
