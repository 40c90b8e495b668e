"""Finds the layers of a quantised model, whose inputs and weights are whole multiples of a step.

The frontend writes quantised operators as float32 arithmetic. What this pass proves of a layer lets an integer kernel
compute the same, however the file spells it.
"""

import math
from typing import NamedTuple

from tvmflow.compiler.passes.ir import Graph, Node
from tvmflow.kernels import exact_winograd, integer_weights, quantising
from tvmflow.kernels.quantising import Grid

_BYTE_STEPS = 255
_BYTES = {"uint8": 0, "int8": -128}
# Their results are among their first input's values.
_PICKING = {"Reshape", "Transpose", "Slice", "Crop", "Expand", "Gather", "MaxPool", "shuffle"}
# Up to here, float32 holds every whole number.
_EXACT_WHOLE = 2**24
_SANE_STEPS = (1e-30, 1e30)


class _Values(NamedTuple):
    """Whole multiples of `step`, of which the lowest and the highest are at most `span` steps apart."""

    step: float
    span: float
    # In steps. None if only a run knows, and then 0 lies within a finite span.
    low: float | None


def find_grids(graph: Graph) -> None:
    """Gives "conv" and "dense" nodes the field `grid`."""
    known = {name: _of_type(graph, name) for name in graph.inputs}
    for node in graph.nodes():
        if node.outputs:
            known[node.output] = _of_result(graph, node, known) or _of_type(graph, node.output)
        values = (
            known.get(node.inputs[0]) if node.op in ("conv", "dense") and "blockwise" not in node.attributes else None
        )
        if not values or values.span > _BYTE_STEPS or not _SANE_STEPS[0] < values.step < _SANE_STEPS[1]:
            continue
        # 0 must be among the values: padding needs it, and it keeps them small.
        if values.low is not None and not -_BYTE_STEPS <= values.low <= 0:
            continue
        if (scales := quantising.grid_scales(weight := node.attributes["weight"])) is not None:
            whole, zero = quantising.whole_weights(weight, scales), -1 if values.low is None else -int(values.low)
            grid = Grid(values.step, zero, integer_weights.is_narrow(whole), exact_winograd.has_small_sums(whole))
            node.attributes["fields"] = node.attributes["fields"] | {"grid": grid}


def _of_type(graph: Graph, name: str) -> _Values | None:
    low = _BYTES.get(graph.types[name].dtype) if name in graph.types else None
    return None if low is None else _Values(1, _BYTE_STEPS, low)


def _of_result(graph: Graph, node: Node, known: dict[str, _Values | None]) -> _Values | None:
    if node.op == "Round":
        return _Values(1, math.inf, None)
    if not node.inputs or not (values := known.get(node.inputs[0])) or graph.types[node.output].dtype != "float32":
        return None
    if node.op in (*_PICKING, "Cast") or (node.op == "pool" and node.attributes["fields"]["mode"] == "max"):
        return values
    if node.op == "Relu" and values.low is not None and values.low <= 0 <= values.low + values.span:
        return values
    second, third = [*node.inputs[1:], "", ""][:2]
    number = graph.scalar(second)
    if node.op == "Mul" and number and number > 0:
        return values._replace(step=values.step * number)
    if values.step != 1:
        return None
    if node.op == "Clip":
        high = graph.scalar(third)
        if number is None or high is None or not (number.is_integer() and high.is_integer() and number <= high):
            return None
        return _Values(1, high - number, number)
    if node.op not in ("Add", "Sub"):
        return None
    if number is not None and number.is_integer():
        if values.low is None:  # 0 may be among them no longer
            return _Values(1, math.inf, None) if number else values
        low = values.low + (number if node.op == "Add" else -number)
        return values._replace(low=low) if abs(low) + values.span <= _EXACT_WHOLE else _Values(1, math.inf, None)
    other = known.get(second)
    if not other or other.step != 1:
        return None
    # Less a zero point of the same range that a run computes, so that 0 is among the values.
    is_centred = node.op == "Sub" and values == other and values.low is not None and graph.types[second].size == 1
    return _Values(1, values.span if is_centred else math.inf, None)
