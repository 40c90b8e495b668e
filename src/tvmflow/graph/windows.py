"""Finds the pools and resizes that kernels can take."""

from tvmflow.graph.ir import Graph
from tvmflow.graph.linear import window_fields


def find_pools(graph: Graph) -> None:
    """Makes "pool" nodes, with `fields` of the task."""
    for node in graph.nodes("MaxPool", "AveragePool"):
        rank = len(graph.shape(node.output)) - 2
        if rank in (1, 2) and len(node.outputs) == 1 and graph.is_float(*node.inputs, node.output):
            fields = window_fields(node, rank) | {
                "mode": "max" if node.op == "MaxPool" else "average",
                "counts_pads": bool(node.attributes.get("count_include_pad")),
            }
            graph.replace(node, "pool", node.inputs, fields=fields)
