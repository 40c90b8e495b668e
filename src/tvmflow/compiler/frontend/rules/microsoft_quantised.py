"""What ONNX Runtime's quantiser writes beyond the standard operators: each is a float operator between roundings."""

from typing import Any

import numpy as np

from tvmflow.compiler.frontend.graph import Graph
from tvmflow.compiler.frontend.rules.legacy import upgrade
from tvmflow.compiler.frontend.rules.quantised import dequantize, dynamic_quantize, quantize
from tvmflow.compiler.frontend.rules.registry import RULES, require, rule
from tvmflow.compiler.frontend.values import Value

RULES.update({"com.microsoft.QuantizeLinear": quantize, "com.microsoft.DequantizeLinear": dequantize})
_PREFIX = "com.microsoft.QLinear"


def _padded(operands: tuple[Any, ...], count: int) -> tuple[Any, ...]:
    """With None for the optional inputs that are left out at the end."""
    return operands + (None,) * (count - len(operands))


def _like(g: Graph, y: Value, scale: Value, zero: Value | None, source: Value) -> Value:
    return quantize(g, y, scale, zero or g.constant(0, source.dtype))


@rule(*(_PREFIX + op for op in ("Sigmoid", "LeakyRelu", "AveragePool", "GlobalAveragePool")))
def unary(
    op: str,
    g: Graph,
    x: Value,
    x_scale: Value,
    x_zero: Value | None,
    scale: Value,
    zero: Value | None = None,
    *,
    channels_last: int = 0,
    **attributes: Any,
) -> Value:
    require(not channels_last, "channels_last=1")
    return _like(g, g.op(op.removeprefix(_PREFIX), dequantize(g, x, x_scale, x_zero), **attributes), scale, zero, x)


@rule(_PREFIX + "Softmax")
def softmax(
    g: Graph,
    x: Value,
    x_scale: Value,
    x_zero: Value | None,
    scale: Value,
    zero: Value | None = None,
    *,
    opset: int,
    axis: int = -1,
) -> Value:
    real = dequantize(g, x, x_scale, x_zero)
    (y,) = upgrade(g, "Softmax", opset, [real], {"axis": axis}, 1) or [g.op("Softmax", real, axis=axis)]
    return _like(g, y, scale, zero, x)


@rule(_PREFIX + "Add", _PREFIX + "Mul")
def binary(op: str, g: Graph, *operands: Any) -> Value:
    a, b = dequantize(g, *operands[:3]), dequantize(g, *operands[3:6])
    scale, zero = _padded(operands[6:], 2)
    return _like(g, g.op(op.removeprefix(_PREFIX), a, b), scale, zero, operands[0])


@rule(_PREFIX + "Concat")
def concat(g: Graph, scale: Value, zero: Value, *triples: Value, axis: int) -> Value:
    parts = (dequantize(g, *triples[start : start + 3]) for start in range(0, len(triples), 3))
    return quantize(g, g.op("Concat", *parts, axis=axis), scale, zero)


@rule("com.microsoft.QGemm")
def gemm(g: Graph, *operands: Any, alpha: float = 1.0, transA: int = 0, transB: int = 0) -> Value:
    a, a_scale, a_zero, b, b_scale, b_zero, bias, scale, zero = _padded(operands, 9)
    left, right = dequantize(g, a, a_scale, a_zero), dequantize(g, b, b_scale, b_zero, axis=0 if transB else 1)
    bias = bias and bias.cast(np.float32) * (a_scale * b_scale)
    y = g.op("Gemm", left, right, bias, alpha=alpha, beta=alpha, transA=transA, transB=transB)
    return _like(g, y, scale, zero, a) if scale else y


@rule("com.microsoft.MatMulIntegerToFloat")
def matmul_to_float(g: Graph, *operands: Any) -> Value:
    a, b, a_scale, b_scale, a_zero, b_zero, bias = _padded(operands, 7)
    y: Value = g.op("MatMulInteger", a, b, a_zero, b_zero).cast(np.float32) * (a_scale * b_scale)
    return y + bias if bias else y


@rule("com.microsoft.DynamicQuantizeMatMul")
def dynamic_matmul(
    g: Graph, a: Value, b: Value, b_scale: Value, b_zero: Value | None = None, bias: Value | None = None
) -> Value:
    integers, scale, zero = dynamic_quantize(g, a)
    return matmul_to_float(g, integers, b, scale, b_scale, zero, b_zero, bias)
