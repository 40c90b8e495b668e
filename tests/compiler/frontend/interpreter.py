"""Runs a graph that was cleaned with symbols in NumPy, which is quick enough to try many graphs at many sizes."""

import numpy as np

from tvmflow.compiler.frontend.graph import Graph
from tvmflow.compiler.sizes import Size, substitute


class RefusedError(Exception):
    """What a run of the compiled model would be told."""


def interpret(graph: Graph, feeds: dict[str, np.ndarray]) -> list[np.ndarray]:
    known, arrays = {}, {value: feeds[value.name] for value in graph.inputs}

    def at(sizes):
        return [substitute(size, known) for size in sizes]

    def bind(sizes, numbers):
        for size, number in zip(sizes, numbers, strict=True):
            if isinstance(size, Size) and size.symbol:
                if not size.symbol.low <= number <= size.symbol.high:
                    raise RefusedError(f"{size} is {number}")
                known.setdefault(size.symbol.name, int(number))

    for value in graph.inputs:
        bind(value.shape, feeds[value.name].shape)
    for value in graph.inputs:
        if at(value.shape) != list(feeds[value.name].shape):
            raise RefusedError(f"{value.name} is not {value.shape}")
    for node in graph.nodes:
        inputs = [value and (value.array if value.is_constant else arrays[value]) for value in node.inputs]
        if node.op == "ReadSizes":
            bind(node.attributes["symbols"], inputs[0].ravel())
        elif node.op == "Require":
            if not substitute(node.attributes["holds"], known):
                raise RefusedError(node.attributes["message"].format(*at(node.attributes["values"])))
        else:
            (y,) = node.outputs
            attributes = {name: at(v) if isinstance(v, list) else v for name, v in node.attributes.items()}
            shape = tuple(at(y.shape))
            assert min(shape, default=0) >= 0
            arrays[y] = _result(graph, node.op, inputs, attributes, shape) if all(shape) else np.zeros(shape, y.dtype)
            assert (arrays[y].shape, arrays[y].dtype) == (shape, y.dtype), node.op
    return [value.array if value.is_constant else arrays[value] for value in graph.outputs.values()]


def _result(graph, op, inputs, attributes, shape):
    match op:
        case "Sizes":
            return np.array(attributes["values"], np.int64).reshape(shape)
        case "Iota":
            return np.arange(shape[0])
        case "Reshape":
            return inputs[0].reshape(shape)
        case "Expand":
            return np.broadcast_to(inputs[0], shape)
        case "Crop":
            places = [
                a + np.arange(n) * s for a, n, s in zip(attributes["starts"], shape, attributes["steps"], strict=True)
            ]
            assert all(place.min() >= 0 for place in places)
            return inputs[0][np.ix_(*places)]
        case "Embed":
            widths = [(a, n - a - own) for a, n, own in zip(attributes["before"], shape, inputs[0].shape, strict=True)]
            return np.pad(inputs[0], widths, constant_values=0 if inputs[1] is None else inputs[1])
        case "Resample":
            x, tables = inputs[0], iter(inputs[1:])
            for axis, count in enumerate(attributes["repeats"]):
                lines = np.moveaxis(x, axis, -1)
                if count:
                    lines = lines.repeat(count, -1)
                else:
                    lines = (lines.take(next(tables).astype(int), -1, mode="clip") * next(tables)).sum(-1)
                x = np.moveaxis(lines, -1, axis)
            return x
        case "Gather":  # a kernel keeps to the tensor, and a check that follows fails the run
            x, axis = inputs[0], attributes["axis"]
            if not x.size:
                return np.zeros(shape, x.dtype)
            return np.asarray(x.take(inputs[1], axis, mode="wrap"))
    return graph.fold(op, [None if x is None else graph.constant(x) for x in inputs], attributes, 1)[0].array
