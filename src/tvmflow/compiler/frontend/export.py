"""Writes a cleaned graph as an ONNX model."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import onnx
from onnx import helper, numpy_helper

from tvmflow.compiler.frontend.graph import Graph, make_node
from tvmflow.compiler.frontend.values import OPSET, Node, Region, Value, regions_of
from tvmflow.compiler.sizes import is_static


class _Names:
    def __init__(self, taken: set[str]) -> None:
        self._taken = taken
        self._tries: Counter[str] = Counter()

    def fresh(self, wanted: str) -> str:
        name = wanted
        while name in self._taken:
            self._tries[wanted] += 1
            name = f"{wanted}_{self._tries[wanted]}"
        self._taken.add(name)
        return name


def _results(graph: Graph) -> dict[str, Value]:
    return graph.outputs | {name: check.violated for name, check in graph.checks.items()}


def live_nodes(graph: Graph) -> list[Node]:
    return _live(graph.nodes, _results(graph).values())


def _live(nodes: Sequence[Node], results: Iterable[Value]) -> list[Node]:
    """Those that the results need, and those that can fail a run or that bind a symbol. Regions are pruned too."""
    needed: set[Value | None] = set(results)
    live = []
    for node in reversed(nodes):
        if not node.outputs or not needed.isdisjoint(node.outputs) or _binds_symbols(node):
            needed.update(node.inputs)
            for region in regions_of(node.attributes):
                region.nodes[:] = _live(region.nodes, region.outputs)
                needed.update(region.captured())
            live.append(node)
    return live[::-1]


def _binds_symbols(node: Node) -> bool:
    """Others may use the size of a branch's result, and not its values."""
    return node.op in ("If", "Loop") and not all(is_static(*value.shape) for value in node.outputs)


def to_model(graph: Graph) -> onnx.ModelProto:
    """Tensors and nodes keep the names that they have in the source model."""
    opsets = [helper.make_opsetid("", OPSET)]
    model = onnx.ModelProto(ir_version=helper.find_min_ir_version_for(opsets), opset_import=opsets)
    notes = {name: f"{low}..{high}" for name, (low, high) in graph.index_ranges.items()}
    notes |= {name: check.message for name, check in graph.checks.items()}
    _write(model.graph, {value.name: value for value in graph.inputs}, live_nodes(graph), _results(graph), notes)
    return model


def _write(
    target: onnx.GraphProto,
    inputs: Mapping[str, Value],
    nodes: list[Node],
    results: Mapping[str, Value],
    notes: Mapping[str, str],
) -> None:
    target.name = "main"
    target.input.extend(helper.make_value_info(name, v.type, notes.get(name, "")) for name, v in inputs.items())
    target.output.extend(helper.make_value_info(name, v.type, notes.get(name, "")) for name, v in results.items())

    # An input of known value is read from a constant, which needs a name of its own.
    names = {value: name for name, value in inputs.items() if not value.is_constant}
    described = set(names)
    for name, value in results.items():
        if name in inputs:
            continue
        if value in names or value.is_constant:
            # Every other output is made by a node, and by one that makes no other output.
            copy = Value(value.graph, value.dtype, value.shape)
            shape = [value.graph.constant(value.shape, "int64")] if is_static(*value.shape) else []
            nodes = [*nodes, Node("Reshape", [value, *shape], {"allowzero": 1}, [copy], name)]
            value = copy
        names[value] = name

    nodes = [_with_captured(node) for node in nodes]
    tensor_names, node_names = _Names({*inputs, *results}), _Names(set())
    values = [value for node in nodes for value in (*node.inputs, *node.outputs) if value]
    names |= {v: tensor_names.fresh(v.name) for v in dict.fromkeys(values) if v.name and v not in names}
    for node in nodes:
        for value in filter(None, (*node.inputs, *node.outputs)):
            if value not in described:
                described.add(value)
                if value not in names:
                    names[value] = tensor_names.fresh(f"{node.origin}/{'constant' if value.is_constant else node.op}")
                if names[value] not in results:
                    _describe(target, value, names[value])
        proto = make_node(node.op, node.inputs, node.attributes, 0)
        proto.input[:] = [names[value] if value else "" for value in node.inputs]
        while proto.input and not proto.input[-1] and "captured" not in node.attributes:
            proto.input.pop()
        proto.output[:] = [names[value] for value in node.outputs]
        proto.name = node_names.fresh(node.origin)
        target.node.append(proto)


def _with_captured(node: Node) -> Node:
    """Each region becomes a graph that stands alone. It takes what all of them capture after its own inputs."""
    if not (regions := regions_of(node.attributes)):
        return node
    captured = list(dict.fromkeys(value for region in regions for value in region.captured()))

    def written(region: Region) -> onnx.GraphProto:
        inputs = {f"region/input{number}": value for number, value in enumerate([*region.inputs, *captured])}
        outputs = {f"region/output{number}": value for number, value in enumerate(region.outputs)}
        _write(graph := onnx.GraphProto(), inputs, region.nodes, outputs, {})
        return graph

    attributes = {name: written(v) if isinstance(v, Region) else v for name, v in node.attributes.items()}
    return replace(node, inputs=[*node.inputs, *captured], attributes=attributes | {"captured": len(captured)})


def _describe(graph: onnx.GraphProto, value: Value, name: str) -> None:
    graph.value_info.append(helper.make_value_info(name, value.type))
    if value.data is not None:
        tensor = graph.initializer.add()
        tensor.CopyFrom(
            value.data if isinstance(value.data, onnx.TensorProto) else numpy_helper.from_array(value.array)
        )
        tensor.name = name
