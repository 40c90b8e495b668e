"""Joins a decoder's layers for queries, keys and values into one, which wakes the threads once."""

from collections import defaultdict
from typing import Any

import numpy as np

from tvmflow.compiler.passes.ir import Graph, Node


def merge_projections(graph: Graph) -> None:
    """On a processor only in a model with a cache: on many rows, one layer is no faster there than three."""
    alike: dict[object, list[Node]] = defaultdict(list)
    for node in graph.nodes("dense") if graph.on_gpu or graph.nodes("append") else ():
        # One that is split into heads has no epilogue to lose.
        if graph.only_user(node.output, "Reshape") and "grid" not in node.attributes["fields"]:
            kinds = [(array.shape[1:], array.dtype) for array in _arrays(node)]
            alike[node.inputs[0], repr(node.attributes["fields"]), node.output in graph.exact, *kinds].append(node)
    for nodes in alike.values():
        if len(nodes) > 1:
            _merge(graph, nodes)


def _arrays(node: Node) -> list[Any]:
    """Each has the filters first."""
    return list(node.attributes.get("blockwise") or [node.attributes["weight"]])


def _merge(graph: Graph, nodes: list[Node]) -> None:
    first, widths = nodes[0], [graph.shape(node.output)[-1] for node in nodes]
    arrays = [np.concatenate(parts) for parts in zip(*map(_arrays, nodes), strict=True)]
    attributes = first.attributes | (
        {"blockwise": arrays} if "blockwise" in first.attributes else {"weight": arrays[0]}
    )
    biases = [node.attributes["bias"] for node in nodes]
    if any(bias is not None for bias in biases):
        filled = (np.zeros(width, np.float32) if b is None else b for b, width in zip(biases, widths, strict=True))
        attributes["bias"] = np.concatenate(list(filled))
    outer = graph.shape(first.output)[:-1]
    whole = graph.insert(first, "dense", first.inputs, (*outer, sum(widths)), **attributes)
    for number, node in enumerate(nodes):
        graph.replace(
            node, "Crop", [whole], starts=[0] * len(outer) + [sum(widths[:number])], steps=[1] * (len(outer) + 1)
        )
