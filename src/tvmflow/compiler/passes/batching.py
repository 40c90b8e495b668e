"""Finds which rows of a dense layer belong to one sample, since Strassen's algorithm mixes the rows that it pairs.

A model does not say which axis is its batch. So any axis of any input counts as one, until the model is seen to
work along it. The first axis always counts.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from tvmflow.compiler.passes.chains import is_elementwise
from tvmflow.compiler.passes.ir import Graph, Node
from tvmflow.compiler.sizes import Dim, common_divisor, exact_quotient

# Their inputs broadcast against the output's last axes.
_BROADCASTING = {"Expand", "Where", "MatMul", "attention", "Add", "Sub", "Mul", "Div", "Pow", "Max", "Min", "Mod"}
_BROADCASTING |= {"rotary", "And", "Or", "Xor", "Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual"}
# They keep the rank, but may take an element from any place.
_SCRAMBLING = {
    "GatherElements",
    "GatherND",
    "ScatterElements",
    "ScatterND",
    "If",
    "Loop",
    "RNN",
    "GRU",
    "LSTM",
    "recurrent",
}


class _Samples(NamedTuple):
    """In row-major order, a tensor's elements cycle through `number` samples, `run` elements at a time."""

    number: Dim
    run: Dim


class _NoBatchError(Exception):
    """The model sums, splits or cuts the axis."""


def separate_samples(graph: Graph) -> None:
    """Give each dense node `sample_rows`: its rows come in groups of that many, each within one sample."""
    nodes = graph.nodes()
    layers = [node for node in nodes if node.op == "dense"]
    for layer in layers:
        layer.attributes["sample_rows"] = math.prod(graph.shape(layer.output)[:-1])
    for name in graph.inputs if layers else ():
        shape = graph.shape(name)
        for axis in (axis for axis, size in enumerate(shape) if size not in (0, 1)):
            try:
                found = _follow(graph, nodes, name, _Samples(shape[axis], math.prod(shape[axis + 1 :])), axis == 0)
            except _NoBatchError:
                continue
            for layer in (layer for layer in layers if layer.output in found):
                samples = found[layer.output]
                rows = (samples and _rows_of(samples.run, graph.shape(layer.output)[-1])) or 1
                layer.attributes["sample_rows"] = common_divisor(layer.attributes["sample_rows"], rows)


def _rows_of(run: Dim, width: int) -> Dim | None:
    return run // width if isinstance(run, int) else exact_quotient(run, width)


def _follow(
    graph: Graph, nodes: Sequence[Node], name: str, start: _Samples, is_certain: bool
) -> dict[str, _Samples | None]:
    """Where the samples lie in each tensor that depends on the input. None where that is unknown."""
    found: dict[str, _Samples | None] = {name: start}
    for node in nodes:
        for output in filter(None, node.outputs) if not found.keys().isdisjoint(node.inputs) else ():
            try:
                results = {
                    (samples := found[source]) and _through(graph, node, position, samples, graph.shape(output))
                    for position, source in enumerate(node.inputs)
                    if source in found
                }
            except _NoBatchError:
                if not is_certain:
                    raise
                results = {None}
            found[output] = results.pop() if len(results) == 1 else None
    return found


def _through(graph: Graph, node: Node, position: int, samples: _Samples, result: Sequence[int]) -> _Samples | None:
    if node.attributes.get("relabels"):
        axis, inner = _axis_of(samples, shape := graph.shape(node.inputs[0]))
        number = samples.number if result[axis] == shape[axis] else exact_quotient(result[axis], inner)
        return _Samples(number, inner * math.prod(result[axis + 1 :])) if number else None
    if node.op == "Reshape":
        return samples
    shape = graph.shape(node.inputs[position])
    axis, inner = _axis_of(samples, shape)
    if axis in _worked_axes(node, position, len(shape)):
        raise _NoBatchError
    if node.op == "Transpose":
        place = list(node.attributes.get("perm") or reversed(range(len(shape)))).index(axis)
    elif node.op == "Gather":
        along = node.attributes.get("axis", 0) % len(graph.shape(node.inputs[0]))
        place = axis + along if position else axis + (len(result) - len(shape)) * (axis > along)
    elif node.op in _BROADCASTING or is_elementwise(graph, node):
        place = axis + len(result) - len(shape)
    elif node.op not in _SCRAMBLING and (len(result) == len(shape) or axis == 0):
        place = axis
    else:
        return None
    if not 0 <= place < len(result) or result[place] != shape[axis]:
        raise _NoBatchError
    return _Samples(samples.number, inner * math.prod(result[place + 1 :]))


def _axis_of(samples: _Samples, shape: Sequence[int]) -> tuple[int, Dim]:
    """The axis that holds the samples, and the positions along it that each one takes."""
    for axis, size in enumerate(shape):
        inner = exact_quotient(samples.run, math.prod(shape[axis + 1 :]) or 1)
        if inner and exact_quotient(size, inner * samples.number) is not None:
            return axis, inner
    raise _NoBatchError


def _worked_axes(node: Node, position: int, rank: int) -> Sequence[int]:
    """The axes of an input along which the node combines or picks elements."""
    match node.op:
        case "conv" | "pool" | "resize" | "shuffle" | "Conv" | "ConvTranspose":
            return range(1, rank)
        case "dense":
            return [rank - 1]
        case "MatMul":
            return [max(rank - 1 - position, 0)]
        case "attention":
            return [[rank - 1], [rank - 2, rank - 1], [rank - 2], [rank - 1]][position]
        case "normalize":
            return list(node.attributes["axes"])
        case "Gather" if position == 0:
            return [node.attributes.get("axis", 0) % rank]
    return []
