"""Rules for tensors that are made from attributes and sizes alone."""

import math

import numpy as np
import onnx
from onnx.helper import tensor_dtype_to_np_dtype

from tvmflow.compiler.frontend.graph import Graph
from tvmflow.compiler.frontend.limits import check_size
from tvmflow.compiler.frontend.rules.registry import rule
from tvmflow.compiler.frontend.size_arithmetic import known_entries, rounded
from tvmflow.compiler.frontend.values import Value
from tvmflow.compiler.sizes import (
    MAX,
    Dim,
    at_most,
    ceil_div,
    larger,
    surely_at_most,
    symbols,
)


@rule("Constant")
def constant(
    g: Graph,
    *,
    value: onnx.TensorProto | None = None,
    value_float: float | None = None,
    value_floats: list[float] | None = None,
    value_int: int | None = None,
    value_ints: list[int] | None = None,
) -> Value:
    if value is not None:
        return g.constant(value)
    if value_float is not None or value_floats is not None:
        return g.constant(value_floats if value_float is None else value_float, np.float32)
    return g.constant(value_ints if value_int is None else value_int, np.int64)


@rule("ConstantOfShape")
def constant_of_shape(g: Graph, shape: Value, *, value: onnx.TensorProto | None = None) -> Value:
    fill = np.zeros((), np.float32) if value is None else g.constant(value).array.reshape(())
    return g.filled(lengths_in(shape), fill, fill.dtype)


def lengths_in(shape: Value) -> list[Dim]:
    """Demands that none is negative."""
    g, lengths = shape.graph, shape.dims
    for n in lengths:
        g.require(at_most(0, n), f"{g.source} gets the negative size {{}}", n)
    return [g.named(larger(n, 0)) if is_signed(n) else n for n in lengths]


def is_signed(size: Dim) -> bool:
    """Whether it may well be negative, and does not merely lack a proof that it is not."""
    return any(s.low < 0 for s in symbols(size)) and not surely_at_most(0, size)


@rule("Range")
def range_(g: Graph, start: Value, limit: Value, delta: Value, *, stash_type: int = 1) -> Value:
    if start.is_constant and limit.is_constant and delta.is_constant:
        first, last, step = (value.array.item() for value in (start, limit, delta))
        count = max(0, int(-((first - last) // step)) if start.dtype.kind == "i" else math.ceil((last - first) / step))
        check_size([count], start.dtype)
        return g.constant(first + np.arange(count) * step, start.dtype)
    start, limit, delta = (value.reshape() for value in (start, limit, delta))
    steps = g.iota(_range_length(g, start, limit, delta)).cast(start.dtype)
    steps = steps if delta.is_constant and delta.array == 1 else steps * delta
    return steps if start.is_constant and start.array == 0 else steps + start


def _range_length(g: Graph, start: Value, limit: Value, delta: Value) -> Dim:
    distance = limit if start.is_constant and start.array == 0 else limit - start
    if start.dtype.kind == "f":
        if (source := distance.input_of("Cast")) and source.dtype.kind == "i" and delta.is_constant:
            distance = g.sizes(source.dims[0], start.dtype)
        if (ratios := known_entries(distance / delta)) is not None:
            return g.named(larger(rounded(g, ratios.item(), ceil_div), 0))
        # A step of zero gives no finite count, which the run then refuses.
        count = g.op("Ceil", distance.cast(np.float64) / delta.cast(np.float64))
        count = g.op("Where", g.op("Less", g.op("Abs", count), float(MAX)), g.op("Max", count, 0.0), MAX + 1.0)
    elif delta.is_constant and (distance is limit or known_entries(distance) is not None):
        return g.named(larger(ceil_div(distance.dims[0], g.divisor(delta).ints[0]), 0))
    else:
        distance, delta = distance.cast(np.int64), delta.cast(np.int64)
        count = g.op("Max", (distance + delta - g.op("Sign", delta)) / delta, 0)
    observed = g.observed_shape()
    return g.read_sizes(count, [observed[0][0] if observed else 1])[0]


@rule("EyeLike")
def eye_like(g: Graph, x: Value, *, dtype: int | None = None, k: int = 0) -> Value:
    result = tensor_dtype_to_np_dtype(dtype) if dtype else x.dtype
    if x.is_static:
        return g.constant(np.eye(x.shape[0], x.shape[1], k), result)
    return g.op("Equal", diagonals(x), k).cast(result)


def diagonals(x: Value) -> Value:
    return x.graph.iota(x.shape[-1]) - x.graph.iota(x.shape[-2]).along(0, 2)


@rule("Shape")
def shape_(g: Graph, x: Value, *, start: int = 0, end: int | None = None) -> Value:
    return g.sizes(list(x.shape[start:end]))


@rule("Size")
def size(g: Graph, x: Value) -> Value:
    return g.sizes(x.size)
