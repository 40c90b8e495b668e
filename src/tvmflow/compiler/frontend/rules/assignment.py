"""Recognises an assignment to a slice, which PyTorch exports as a ScatterND with a grid of Ranges for indices."""

from typing import NamedTuple

import numpy as np

from tvmflow.compiler.frontend.rules.slicing import cropped
from tvmflow.compiler.frontend.shapes import relabelled
from tvmflow.compiler.frontend.values import Value
from tvmflow.compiler.sizes import Dim, surely_at_most


class _Ramp(NamedTuple):
    """A tensor that holds `start`, plus each element's position along `axis` if there is one."""

    start: Dim
    axis: int | None = None


def assigned(x: Value, indices: Value, updates: Value) -> Value | None:
    """As a Concat of the updates and the rest of x, if the indices are known to name one block inside it."""
    columns = indices.producer.inputs if indices.producer and indices.producer.op == "Concat" else [indices]
    outer = indices.shape[:-1]
    if not all(column and column.shape == (*outer, 1) for column in columns) or len(columns) != indices.shape[-1]:
        return None
    ramps = [ramp for column in columns if column and (ramp := _ramp(column))]
    if len(ramps) < len(columns) or [ramp.axis for ramp in ramps if ramp.axis is not None] != _long_axes(outer):
        return None
    spans = []
    for (start, axis), length in zip(ramps, x.shape, strict=False):
        start, count = start + length * surely_at_most(start, -1), 1 if axis is None else outer[axis]
        if not (surely_at_most(0, start) and surely_at_most(start + count, length)):
            return None
        spans.append((start, count))
    rest = x.shape[len(spans) :]
    return _replaced(x, relabelled(updates, (*outer, *rest)).reshape(*(count for _, count in spans), *rest), spans, 0)


def _replaced(x: Value, block: Value, spans: list[tuple[Dim, Dim]], axis: int) -> Value:
    if axis == len(spans):
        return block
    start, count = spans[axis]
    pieces = ((0, start), (start, count), (start + count, x.shape[axis] - start - count))
    before, middle, after = (cropped(x, {axis: (first, length, 1)}) for first, length in pieces)
    return x.graph.op("Concat", before, _replaced(middle, block, spans, axis + 1), after, axis=axis)


def _long_axes(shape: tuple[Dim, ...]) -> list[int]:
    return [axis for axis, size in enumerate(shape) if size != 1]


def _ramp(value: Value) -> _Ramp | None:
    node, axes = value.producer, _long_axes(value.shape)
    if value.is_constant:
        numbers = value.array.ravel()
        if len(axes) <= 1 and value.size and (numbers == numbers[0] + np.arange(value.size)).all():
            return _Ramp(int(numbers[0]), *axes)
        return None
    if value.entries is not None and not axes:
        return _Ramp(value.dims[0])
    if not node or node.op == "Iota":
        return _Ramp(0, 0) if node else None
    source = node.inputs[0] if node.op in ("Reshape", "Expand", "Crop", "Add") else None
    if not source or not (ramp := _ramp(source)):
        return None
    if node.op == "Add":
        shift = node.inputs[1] and _ramp(node.inputs[1])
        is_plain = shift and shift.axis is None and source.shape == value.shape
        return ramp._replace(start=ramp.start + shift.start) if shift and is_plain else None
    if ramp.axis is None:
        return ramp
    if node.op == "Expand":
        return ramp._replace(axis=ramp.axis + value.rank - source.rank)
    if node.op == "Crop":
        start, step = (node.attributes[name][ramp.axis] for name in ("starts", "steps"))
        return _Ramp(ramp.start + start, ramp.axis if ramp.axis in axes else None) if step == 1 else None
    before = _long_axes(source.shape)
    if [source.shape[axis] for axis in before] != [value.shape[axis] for axis in axes]:
        return None
    return ramp._replace(axis=axes[before.index(ramp.axis)])
