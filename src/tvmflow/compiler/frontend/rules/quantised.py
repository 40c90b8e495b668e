"""The quantised operators, as arithmetic in wider types.

Each integer result keeps a float32 twin, which the next operator reads, so integers are made only where needed.
"""

from typing import Any

import numpy as np
from onnx.helper import tensor_dtype_to_np_dtype

from tvmflow.compiler.frontend.graph import Graph
from tvmflow.compiler.frontend.rules import blockwise
from tvmflow.compiler.frontend.rules.registry import require, rule
from tvmflow.compiler.frontend.values import Value
from tvmflow.compiler.sizes import bounds

_EXACT_IN_FLOAT32 = 2**24


def _spread(parameter: Value, x: Value, axis: int, block_size: int = 0) -> Value:
    """A scale or zero point, for the tensor, an axis or blocks, shaped to broadcast against x."""
    if parameter.size == 1:
        return parameter.reshape()
    if block_size:
        return x.graph.op("Gather", parameter, x.graph.iota(x.shape[axis]) / block_size, axis=axis)
    return parameter.along(axis, x.rank) if parameter.rank == 1 else parameter


def _saturate(g: Graph, x: Value, zero: Value | None, dtype: np.dtype[Any]) -> Value:
    require(dtype.kind in "iu", f"quantising to {dtype}")
    rounded, limits = g.op("Round", x.cast(np.float32)), np.iinfo(dtype)
    clipped = g.op("Clip", rounded + zero.cast(np.float32) if zero else rounded, limits.min, limits.max)
    return _with_twin(clipped.cast(dtype), clipped)


def _with_twin(integers: Value, twin: Value) -> Value:
    integers.wide = twin
    return integers


def _whole(total: Value) -> Value:
    """A sum to be requantised. Rounding it first keeps ties as ties, whichever kernel computes it."""
    return total.graph.op("Round", total.cast(np.float32))


def _centred(x: Value, zero: Value | None, axis: int, dtype: type, block_size: int = 0) -> Value:
    return x.cast(dtype) - _spread(zero.cast(dtype), x, axis, block_size) if zero else x.cast(dtype)


@rule("QuantizeLinear")
def quantize(
    g: Graph,
    x: Value,
    scale: Value,
    zero: Value | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
    precision: int = 0,
    saturate: int = 1,  # concerns only float8, which is refused
) -> Value:
    dtype = zero.dtype if zero else tensor_dtype_to_np_dtype(output_dtype) if output_dtype else np.dtype(np.uint8)
    exact = tensor_dtype_to_np_dtype(precision) if precision else scale.dtype
    quotient = x.cast(exact) / _spread(scale.cast(exact), x, axis, block_size)
    return _saturate(g, quotient, zero and _spread(zero, x, axis, block_size), dtype)


@rule("DequantizeLinear")
def dequantize(
    g: Graph,
    x: Value,
    scale: Value,
    zero: Value | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
) -> Value:
    dtype = tensor_dtype_to_np_dtype(output_dtype) if output_dtype else scale.dtype
    if small := blockwise.dequantised(g, x, scale, zero, axis, block_size, dtype):
        return small
    y = _centred(x, zero, axis, np.float32, block_size) * _spread(scale.cast(np.float32), x, axis, block_size)
    return blockwise.narrowed(y, dtype) if block_size and y.is_constant else y.cast(dtype)


@rule("DynamicQuantizeLinear")
def dynamic_quantize(g: Graph, x: Value) -> tuple[Value, Value, Value]:
    low = g.op("Min", g.op("ReduceMin", x, keepdims=0), 0)
    span = g.op("Max", g.op("ReduceMax", x, keepdims=0), 0) - low
    # 1 for a span of 0. A comparison would ask the whole layer before it for correctly rounded functions.
    scale = span / 255 + g.op("Sub", 1, g.op("Min", span * 2.0**100 * 2.0**100, 1))
    zero = _saturate(g, g.op("Neg", low) / scale, None, np.dtype(np.uint8))
    return quantize(g, x, scale, zero), scale, zero


@rule("MatMulInteger")
def matmul_integer(g: Graph, a: Value, b: Value, a_zero: Value | None = None, b_zero: Value | None = None) -> Value:
    right = _centred(b, b_zero, -1, np.float32)
    product = _centred(a, a_zero, -2, np.float32) @ right
    depth = bounds(a.shape[-1])[1]
    column = np.abs(right.array).sum(axis=max(0, b.rank - 2)).max() if right.is_constant else 255 * depth
    # float32 has the fast kernels, and is exact where no sum can leave the integers that it holds.
    if 255 * column < _EXACT_IN_FLOAT32:
        return _with_twin(g.op("Round", product).cast(np.int32), product)
    return _with_twin(_centred(a, a_zero, -2, np.int32) @ right.cast(np.int32), product)


@rule("QLinearMatMul")
def quantised_matmul(
    g: Graph,
    a: Value,
    a_scale: Value,
    a_zero: Value,
    b: Value,
    b_scale: Value,
    b_zero: Value,
    scale: Value,
    zero: Value,
) -> Value:
    total = _whole(matmul_integer(g, a, b, a_zero, b_zero))
    factor = _spread(a_scale, a, -2) * _spread(b_scale, b, -1) / _spread(scale, total, -2)
    return _saturate(g, total * factor, _spread(zero, total, -2), zero.dtype)


@rule("ConvInteger")
def conv_integer(
    g: Graph, x: Value, w: Value, x_zero: Value | None = None, w_zero: Value | None = None, **attributes: Any
) -> Value:
    exact, twin = (
        g.op("Conv", _centred(x, x_zero, 1, dtype), _centred(w, w_zero, 0, dtype), **attributes)
        for dtype in (np.float64, np.float32)
    )
    return _with_twin(exact.cast(np.int32), twin)


@rule("QLinearConv")
def quantised_conv(
    g: Graph,
    x: Value,
    x_scale: Value,
    x_zero: Value,
    w: Value,
    w_scale: Value,
    w_zero: Value,
    scale: Value,
    zero: Value,
    bias: Value | None = None,
    **attributes: Any,
) -> Value:
    total = _whole(conv_integer(g, x, w, x_zero, w_zero, **attributes))
    total = total + bias.cast(np.float32).along(1, x.rank) if bias else total
    factor = x_scale.reshape() * _spread(w_scale, total, 1) / scale.reshape()
    return _saturate(g, total * factor, zero.reshape(), zero.dtype)
