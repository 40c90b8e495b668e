"""Stores weights in 16 bits where that loses nothing, as for a float32 export of a 16-bit model."""

import math

from tvmflow.compiler.passes.ir import Graph
from tvmflow.compiler.sizes import hint
from tvmflow.kernels import quantising

# Up to so many rows, memory sets a layer's pace. With more, widening costs more than it saves.
_MOST_ROWS = 16
# Smaller layers are read from the cache.
_LEAST_SIDE, _LEAST_WEIGHTS = 64, 1 << 16


def narrow_weights(graph: Graph) -> None:
    """Gives "dense" nodes the field `numbers`."""
    for node in graph.nodes("dense"):
        weight, fields = node.attributes.get("weight"), node.attributes["fields"]
        if weight is None or "grid" in fields or weight.size < _LEAST_WEIGHTS or min(weight.shape[:2]) < _LEAST_SIDE:
            continue
        if hint(math.prod(graph.shape(node.output)[:-1])) <= _MOST_ROWS:
            node.attributes["fields"] = fields | {"numbers": quantising.exact_format(weight)}
