"""Finds rotary embeddings that pair each feature with one of the other half, and makes each one kernel."""

from dataclasses import replace

import numpy as np

from tvmflow.compiler.passes.builder import PlanBuilder
from tvmflow.compiler.passes.chains import Chain
from tvmflow.compiler.passes.ir import Graph, Node
from tvmflow.compiler.passes.views import View, plain
from tvmflow.compiler.sizes import is_static


def find_rotary(graph: Graph) -> None:
    """Makes "rotary" nodes of x and its cosines and sines, which are as wide as x or as its halves."""
    for node in graph.nodes("Add", "Concat"):
        if node in graph and graph.is_float(node.output) and node.output not in graph.exact:
            found = _of_whole(graph, node) if node.op == "Add" else _of_halves(graph, node)
            if found and graph.shape(found[0]) == graph.shape(node.output):
                graph.replace(node, "rotary", found)


def _of_whole(graph: Graph, total: Node) -> list[str] | None:
    """x * cos + concat(-second, first) * sin, as PyTorch's models have it."""
    for straight, turned in (total.inputs, total.inputs[::-1]):
        for swapped, sin in _factors(graph, turned):
            joined = graph.producer(swapped, "Concat")
            negation = graph.producer(joined.inputs[0], "Neg") if joined and _joins_two(graph, joined) else None
            x = joined and negation and _halved(graph, joined.inputs[1], negation.inputs[0])
            for name, cos in _factors(graph, straight):
                if name == x and graph.shape(cos)[-1:] == graph.shape(sin)[-1:] == graph.shape(name)[-1:]:
                    return [name, cos, sin]
    return None


def _of_halves(graph: Graph, joined: Node) -> list[str] | None:
    """concat(first * cos - second * sin, second * cos + first * sin), as the operators have it."""
    if not _joins_two(graph, joined):
        return None
    difference, total = graph.producer(joined.inputs[0], "Sub"), graph.producer(joined.inputs[1], "Add")
    if not difference or not total:
        return None
    terms = {frozenset(pair) for name in total.inputs for pair in _factors(graph, name)}
    for first, cos in _factors(graph, difference.inputs[0]):
        for second, sin in _factors(graph, difference.inputs[1]):
            is_turn = terms == {frozenset((second, cos)), frozenset((first, sin))}
            is_wide = graph.shape(cos)[-1:] == graph.shape(sin)[-1:] == graph.shape(first)[-1:]
            if is_turn and is_wide and (x := _halved(graph, first, second)):
                return [x, cos, sin]
    return None


def _factors(graph: Graph, name: str) -> list[list[str]]:
    product = graph.producer(name, "Mul")
    return [product.inputs, product.inputs[::-1]] if product else []


def _joins_two(graph: Graph, node: Node) -> bool:
    rank = len(graph.shape(node.output))
    return len(node.inputs) == 2 and node.attributes["axis"] % rank == rank - 1


def _halved(graph: Graph, first: str, second: str) -> str | None:
    """The tensor of whose last axis these are the two halves."""
    cuts = [cut for name in (first, second) if (cut := graph.producer(name, "Slice", "Crop"))]
    if len(cuts) != 2 or cuts[0].inputs[0] != cuts[1].inputs[0]:
        return None
    *outer, width = graph.shape(x := cuts[0].inputs[0])
    if not is_static(width) or width % 2 or any(graph.shape(cut.output) != (*outer, width // 2) for cut in cuts):
        return None
    return x if [_first_feature(graph, cut) for cut in cuts] == [0, width // 2] else None


def _first_feature(graph: Graph, cut: Node) -> int | None:
    """None unless it takes neighbours along the last axis, and keeps the order of the others."""
    shape = graph.shape(cut.inputs[0])
    if cut.op == "Crop":
        *others, start = cut.attributes["starts"]
        return start if not any(others) and set(cut.attributes["steps"]) == {1} else None
    names = [*cut.inputs[1:], "", ""][:4]
    if not all(graph.is_constant(name) for name in names if name):
        return None
    given: list[list[int]] = [graph.constant(name).tolist() if name else [] for name in names]
    starts, ends, axes, steps = given
    along = [axis % len(shape) for axis in axes or range(len(starts))]
    if set(steps) - {1} or len(shape) - 1 not in along:
        return None
    last = along.index(len(shape) - 1)
    return range(shape[-1])[starts[last] : ends[last]].start


def lower_rotary(plan: PlanBuilder, node: Node) -> None:
    """With the halves on an axis of their own, each feature's partner is the same view read backwards."""
    shape = plan.graph.shape(node.output)
    half, result = shape[-1] // 2, plan.allocate(node.output, shape, plain(len(shape)))

    def in_halves(view: View) -> View:
        step, count = view.strides[-1], view.shape[-1] // half
        return replace(view, shape=(*view.shape[:-1], count, half), strides=(*view.strides[:-1], step * half, step))

    x, cos, sin = (in_halves(plan.view(name)) for name in node.inputs)
    chain = Chain()
    straight = chain.term("mul", chain.term("x"), chain.term("tensor", value=0))
    partner = chain.term("mul", chain.term("tensor", value=1), chain.term("channel"))
    steps = chain.formula(chain.term("add", straight, chain.term("mul", partner, chain.term("tensor", value=2))))
    signs = np.array([[-1], [1]], np.float32)
    plan.map(node.name, in_halves(result), [x, cos, x.sliced(len(shape) - 1, 1, 2, -1), sin], [signs], steps)
    plan.bind(node.output, result)
