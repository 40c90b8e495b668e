"""Rules for operators whose results have a size that depends on the data.

Each uses an operator that fills the start of a result of the largest possible size, and counts. The count is then read.
"""

import math
from typing import Any

import numpy as np

from tvmflow.compiler.frontend.graph import Graph
from tvmflow.compiler.frontend.rules.movement import axis_of
from tvmflow.compiler.frontend.rules.registry import require, rule
from tvmflow.compiler.frontend.rules.slicing import cropped
from tvmflow.compiler.frontend.shapes import relabelled
from tvmflow.compiler.frontend.values import Value
from tvmflow.compiler.sizes import MAX, Dim, bounds, hint, smaller


def _found(g: Graph, op: str, inputs: list[Value], most: Dim, width: int, usual: int, **attributes: Any) -> Value:
    """The int64 rows that the operator finds."""
    if most == 0:
        return g.constant(np.empty((0, width)), np.int64)
    rows, count = g.add(op, inputs, attributes, [(np.int64, (most, width)), (np.int64, (1,))])
    (length,) = g.read_sizes(count, [usual], 0, min(bounds(most)[1], MAX))
    return cropped(rows, {0: (0, length, 1)})


def _usual_count(g: Graph, axis: int, most: Dim) -> int:
    """On the sample, the size of this axis of the source node's first output."""
    shapes = g.observed_shape()
    return max(shapes[0][axis], 1) if shapes and axis < len(shapes[0]) else hint(most)


def _coordinates(g: Graph, x: Value, usual: int) -> Value:
    """Of the elements that are not zero, in rows. Equal masks share them, so that their counts are known to agree."""
    if x.is_constant:
        return g.constant(np.argwhere(x.array), np.int64)
    if not g.recall(("FindNonZero", x)):
        g.remember(("FindNonZero", x), _found(g, "FindNonZero", [x], x.size, x.rank, usual))
    rows: Value = g.recall(("FindNonZero", x))
    return rows


def _positions(g: Graph, vector: Value, axis: int) -> Value:
    """Of the elements that are not zero. They make this axis of the source node's result."""
    rows = _coordinates(g, vector, _usual_count(g, axis, vector.size))
    return rows.reshape(rows.shape[0])


@rule("NonZero")
def non_zero(g: Graph, x: Value) -> Value:
    """A scalar counts as a vector, as in ONNX Runtime."""
    return _coordinates(g, x if x.rank else x.reshape(1), _usual_count(g, 1, x.size)).transpose(1, 0)


@rule("Compress")
def compress(g: Graph, x: Value, condition: Value, *, axis: int | None = None) -> Value:
    x, axis = (x.reshape(x.size), 0) if axis is None else (x, axis_of(axis, x.rank))
    # ONNX Runtime ignores what lies past the axis.
    flags = cropped(condition.reshape(condition.size), {0: (0, smaller(condition.size, x.shape[axis]), 1)})
    chosen = _positions(g, flags, axis)
    return g.op("Gather", x, chosen, axis=axis) if chosen.is_constant else _taken(x, chosen, axis)


def _taken(x: Value, positions: Value, axis: int = 0) -> Value:
    """A Gather whose indices need no check."""
    return x.graph.keep("Gather", x, positions, axis=axis)


def _sorted_rows(g: Graph, rows: Value) -> list[Value]:
    """The rows' numbers in ascending order, and in that order 1 for each row that differs from the one before."""
    if not rows.is_constant:
        return g.add("SortRows", [rows], {}, [(np.int64, rows.shape[:1])] * 2)
    order = np.lexsort([np.arange(rows.shape[0]), *rows.array.T[::-1]])
    is_new = (rows.array[order] != rows.array[np.roll(order, 1)]).any(axis=1) | (np.arange(len(order)) == 0)
    return [g.constant(array, np.int64) for array in (order, is_new)]


@rule("Unique")
def unique(g: Graph, x: Value, *, axis: int | None = None, sorted: int = 1) -> tuple[Value, ...]:
    x, axis = (x.reshape(x.size), 0) if axis is None else (x, axis_of(axis, x.rank))
    length, others = x.shape[axis], [other for other in range(x.rank) if other != axis]
    rows = x.transpose(axis, *others).reshape(length, math.prod(x.shape[other] for other in others))
    order, is_new = _sorted_rows(g, rows.cast(np.uint8) if x.dtype == np.bool_ else rows)
    starts = _positions(g, is_new, axis)
    count, firsts = starts.size, _taken(order, starts)
    ends = _taken(g.op("Concat", starts, [length], axis=0), g.iota(count) + 1)
    counts, groups = ends - starts, g.op("CumSum", is_new, [0]) - 1
    if not sorted:
        by_place, _ = _sorted_rows(g, firsts.reshape(count, 1))
        firsts, counts = _taken(firsts, by_place), _taken(counts, by_place)
        groups = _taken(_placed(g, by_place, g.iota(count)), groups)
    return _taken(x, firsts, axis), firsts, _placed(g, order, groups), counts


def _placed(g: Graph, permutation: Value, numbers: Value) -> Value:
    return g.keep("ScatterElements", g.filled(numbers.shape, 0, numbers.dtype), permutation, numbers)


@rule("NonMaxSuppression")
def non_max_suppression(
    g: Graph,
    boxes: Value,
    scores: Value,
    most: Value | None = None,
    overlap: Value | None = None,
    threshold: Value | None = None,
    *,
    center_point_box: int = 0,
) -> Value:
    require(center_point_box in (0, 1), f"center_point_box={center_point_box}")
    if boxes.rank != 3 or scores.rank != 3:
        raise ValueError("the boxes and their scores need three axes each")
    images, classes, length = scores.shape
    boxes = relabelled(boxes, (images, length, 4))
    most, overlap = most or g.constant(0, np.int64), overlap or g.constant(0, np.float32)
    is_fraction = g.op("And", g.op("GreaterOrEqual", overlap, 0), g.op("LessOrEqual", overlap, 1))
    g.within(g.op("Not", is_fraction).cast(np.int64) * 2, 0, 1, "an iou_threshold")
    each = smaller(max(most.ints[0], 0), length) if most.is_constant else length
    limits = [value.reshape(1) for value in (most, overlap, threshold) if value]
    inputs, total = [boxes, scores, *limits], images * classes * each
    return _found(g, "SuppressBoxes", inputs, total, 3, _usual_count(g, 0, total), center_point_box=center_point_box)
