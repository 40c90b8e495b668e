"""Turns what nodes demand of their operands into ranges of the inputs, or else into checks that run with the model.

In a cleaned model a check is one more output: a bool scalar that is true when it is violated. Its name starts with
`PREFIX`, and its doc string is the message. An input's range is in its doc string, and is the caller's to check.
Where the host program reads sizes or branches anyway, it reads a check's flag too, and a Require fails the run.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from typing import Any

import numpy as np
import onnx

from tvmflow.compiler.frontend.graph import Graph
from tvmflow.compiler.frontend.intervals import Interval, Intervals, Span
from tvmflow.compiler.frontend.protos import HOST_OPERATORS
from tvmflow.compiler.frontend.values import Check, Demand, Node, Value, regions_of
from tvmflow.compiler.sizes import Size, at_most, equal, is_static, larger, surely_at_most

PREFIX = "tvmflow.check/"
# Operators whose result holds every value of their first input, and no other.
_REARRANGING = {"Reshape", "Transpose", "Expand", "Tile"}


def add_checks(graph: Graph) -> None:
    """Sets the graph's `index_ranges` and `checks`."""
    graph.index_ranges = input_ranges(graph, graph.demands)
    regions = [inner for node in graph.nodes for region in regions_of(node.attributes) for inner in region.nested()]
    demands = [(region, demand) for region in (None, *regions) for demand in (region or graph).demands]
    if not demands:
        return
    bounded = {value: graph.index_ranges[value.name] for value in graph.inputs if value.name in graph.index_ranges}
    intervals, counts = Intervals(_all_nodes(graph.nodes), bounded), Counter[str]()
    is_dynamic = graph.has_symbols or any(node.op in HOST_OPERATORS for node in graph.nodes)
    for region, demand in demands:
        name = graph.origin = f"{PREFIX}{demand.origin}/{counts[demand.origin]}"
        counts[demand.origin] += 1
        if _is_proven(demand, intervals[demand.value]):
            continue
        if is_dynamic or region:
            with graph.region(region) if region else nullcontext():
                _require(graph, demand, is_certain=region is None)
        else:
            graph.checks[name] = Check(_violated(graph, demand), demand.message)


def _all_nodes(nodes: Iterable[Node]) -> Iterator[Node]:
    for node in nodes:
        for region in regions_of(node.attributes):
            yield from _all_nodes(region.nodes)
        yield node


def _require(graph: Graph, demand: Demand, is_certain: bool) -> None:
    source = _rearranged(demand.value)
    if demand.bounds and is_certain and source in graph.inputs and source.dtype.kind == "i" and not source.is_constant:
        # As the host says it of an input whose range is fixed.
        (low, high), message = demand.bounds, f"input {source.name!r} holds the index {{}}, outside {{}}..{{}}"
        ends = [graph.op(op, source.cast(np.int64), keepdims=0) for op in ("ReduceMin", "ReduceMax")]
        least, most = (graph.read_sizes(end, [0], -(2**63), 2**63 - 1)[0] for end in ends)
        graph.require(larger(at_most(low, least), equal(source.size, 0)), message, least, low, high)
        graph.require(larger(at_most(most, high), equal(source.size, 0)), message, most, low, high)
        return
    violated = _violated(graph, demand)
    if (flags := [*violated.ints] if violated.is_constant else graph.recall(("violated", violated))) is None:
        graph.remember(("violated", violated), flags := graph.read_sizes(violated, [0], 0, 1))
    graph.require(1 - flags[0], demand.message, *(end for end in demand.bounds or () if isinstance(end, Size)))


def input_ranges(graph: Graph, demands: Iterable[Demand], sliced: bool = False) -> dict[str, Interval]:
    """Inclusive bounds of the integer inputs whose values must meet these demands: all of them, or if `sliced` some."""
    ranges: dict[Value, Interval] = {}
    waiting: list[tuple[Value, Any]] = [(d.value, d.bounds) for d in demands if d.bounds and is_static(*d.bounds)]
    while waiting:
        value, (low, high) = waiting.pop()
        before = ranges.get(value)
        ranges[value] = bounds = (max(low, before[0]), min(high, before[1])) if before else (low, high)
        if bounds == before or not (node := value.producer):
            continue
        if node.op in (*_REARRANGING, "Concat", "Cast", *["Slice", "Crop"] * sliced) and value.dtype != np.bool_:
            waiting += [(part, bounds) for part in node.inputs[: None if node.op == "Concat" else 1] if part]
    return {value.name: ranges[value] for value in graph.inputs if value in ranges and value.dtype.kind in "iu"}


def _is_proven(demand: Demand, span: Span | None) -> bool:
    if span is None:
        return False
    if demand.bounds:
        return surely_at_most(demand.bounds[0], span[0]) and surely_at_most(span[1], demand.bounds[1])
    return surely_at_most(1, span[0]) or surely_at_most(span[1], -1)


def _rearranged(value: Value) -> Value:
    while value.producer and value.producer.op in _REARRANGING:
        value = value.input_of(value.producer.op) or value
    return value


def _violated(graph: Graph, demand: Demand) -> Value:
    value = _rearranged(demand.value)
    if demand.bounds:
        value, (low, high) = value.cast(np.int64), demand.bounds
        wrong = graph.op("Or", graph.op("Less", value, low), graph.op("Greater", value, high))
    else:
        wrong = graph.op("Equal", value, 0)
    return graph.op("ReduceMax", wrong, keepdims=0)


def checks_of(model: onnx.ModelProto) -> dict[str, str]:
    """The message of each output that is a check."""
    return {value.name: value.doc_string for value in model.graph.output if value.name.startswith(PREFIX)}


def index_ranges_of(model: onnx.ModelProto) -> dict[str, Interval]:
    """The inputs whose range the model's other checks take for granted."""
    return {value.name: bounds for value in model.graph.input if (bounds := split_range(value.doc_string)[1])}


def split_range(text: str) -> tuple[str, Interval | None]:
    """The text before the LOW..HIGH that it ends with, if it does, and those two."""
    found = re.search(r"(-?\d+)\.\.(-?\d+)$", text)
    return (text[: found.start()], (int(found[1]), int(found[2]))) if found else (text, None)
