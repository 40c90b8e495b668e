"""Rules for operators that choose or place elements by index."""

import numpy as np

from tvmflow.compiler.frontend.graph import Graph
from tvmflow.compiler.frontend.rules.assignment import assigned
from tvmflow.compiler.frontend.rules.movement import axis_of, positions
from tvmflow.compiler.frontend.rules.registry import require, rule
from tvmflow.compiler.frontend.rules.slicing import indices_into
from tvmflow.compiler.frontend.values import Value
from tvmflow.compiler.sizes import Shape, at_most, is_static, smaller


@rule("Hardmax")
def hardmax(g: Graph, x: Value, *, axis: int = -1) -> Value:
    return g.op("Equal", g.op("ArgMax", x, axis=axis), positions(x, axis)).cast(x.dtype)


@rule("OneHot")
def one_hot(g: Graph, indices: Value, depth: Value, values: Value, *, axis: int = -1) -> Value:
    count = g.named(depth.cast(np.int64).dims[0])
    g.require(at_most(1, count), f"{g.source} needs a positive depth, and gets {{}}", count)
    chosen = g.op("Unsqueeze", indices.cast(np.int64), [axis])
    classes = g.iota(count).along(axis, chosen.rank)
    hot = g.op("Or", g.op("Equal", chosen, classes), g.op("Equal", chosen, classes - count))
    return g.op("Where", hot, values[1], values[0])


@rule("TopK")
def top_k(g: Graph, x: Value, k: Value, *, axis: int = -1, largest: int = 1, sorted: int = 1) -> tuple[Value, ...]:
    """Always sorted, which is one of the orders that sorted=0 allows."""
    if x.dtype.kind in "iu" and x.dtype not in (np.int32, np.int64):
        # TVM sorts no other integers. Flipping the top bit keeps the order of uint64 values.
        keys = g.op("BitwiseXor", x.cast(np.int64), -(2**63)) if x.dtype == np.uint64 else x.cast(np.int64)
        _, indices = top_k(g, keys, k, axis=axis, largest=largest)
        return g.op("GatherElements", x, indices, axis=axis), indices
    axis, count = axis_of(axis, x.rank), g.named(k.dims[0])
    attributes = {"axis": axis, "largest": largest}
    if is_static(count, *x.shape):
        return tuple(g.emit("TopK", [x, g.constant([count], np.int64)], attributes, 2))
    fits = smaller(at_most(0, count), at_most(count, x.shape[axis]))
    g.require(fits, f"{g.source} cannot take {{}} of {{}} elements", count, x.shape[axis])
    shape = (*x.shape[:axis], count, *x.shape[axis + 1 :])
    return tuple(g.add("TopK", [x], attributes, [(x.dtype, shape), (np.int64, shape)]))


@rule("ReverseSequence")
def reverse_sequence(g: Graph, x: Value, lengths: Value, *, batch_axis: int = 1, time_axis: int = 0) -> Value:
    lengths = g.within(lengths, 0, x.shape[time_axis], "a sequence length")
    time, ends = positions(x, time_axis), lengths.cast(np.int64).along(batch_axis, x.rank)
    sources = g.op("Where", g.op("Less", time, ends), ends - time - 1, time)
    return g.keep("GatherElements", x, g.op("Expand", sources, list(x.shape)), axis=time_axis)


@rule("GatherElements")
def gather_elements(g: Graph, x: Value, indices: Value, *, axis: int = 0) -> Value:
    return g.keep("GatherElements", x, indices_into(indices, x.shape[axis]), axis=axis)


def _coordinates(g: Graph, indices: Value, sizes: Shape) -> Value:
    """Demands that the tuples along the last axis lie in a tensor of these sizes."""
    mask = (rows := indices.input_of("Crop")) and rows.input_of("FindNonZero")
    if mask and mask.rank == indices.shape[-1] and mask.shape == sizes[: mask.rank]:
        return indices
    parts = [
        g.within(indices.slice(-1, axis, axis + 1), -size, size - 1, f"an index at position {axis} of a tuple")
        for axis, size in enumerate(sizes[: indices.shape[-1]])
    ]
    return g.op("Concat", *parts, axis=-1) if parts and indices.is_constant else indices


@rule("GatherND")
def gather_nd(g: Graph, x: Value, indices: Value, *, batch_dims: int = 0) -> Value:
    return g.keep("GatherND", x, _coordinates(g, indices.cast(np.int64), x.shape[batch_dims:]), batch_dims=batch_dims)


@rule("ScatterElements", "ScatterND")
def scatter(
    op: str, g: Graph, x: Value, indices: Value, updates: Value, *, axis: int = 0, reduction: str = "none"
) -> Value:
    require(reduction in ("none", "add", "mul", "min", "max", "mean"), f"reduction={reduction!r}")
    if not updates.size:
        return x
    is_plain = op == "ScatterND" and reduction == "none"
    if is_plain and not indices.is_static and (result := assigned(x, indices, updates)):
        return result
    if op == "ScatterElements":
        indices, along = indices_into(indices.cast(np.int64), x.shape[axis]), {"axis": axis}
    else:
        indices, along = _coordinates(g, indices.cast(np.int64), x.shape), {}
    if reduction != "mean":
        return g.keep(op, x, indices, updates, reduction=reduction, **along)
    ones = (g.filled(value.shape, 1, x.dtype) for value in (x, updates))
    total, count = (g.keep(op, a, indices, b, reduction="add", **along) for a, b in ((x, updates), ones))
    return g.keep("Div", total if x.dtype.kind == "f" else total - g.keep("Mod", total, count), count)


@rule("TensorScatter")
def tensor_scatter(
    g: Graph, cache: Value, update: Value, starts: Value | None = None, *, axis: int = -2, mode: str = "linear"
) -> Value:
    require(mode in ("linear", "circular"), f"the mode {mode!r}")
    if starts and mode == "linear":
        starts = g.within(starts, 0, cache.shape[axis] - update.shape[axis], "a write index")
    places = positions(update, axis) + (starts.along(0, update.rank) if starts else 0)
    if mode == "circular":
        places = g.op("Mod", places, cache.shape[axis])
    return g.keep("ScatterElements", cache, g.op("Expand", places, list(update.shape)), update, axis=axis)
