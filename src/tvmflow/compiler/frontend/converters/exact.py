"""Converters for nodes that a step function sees. TVM, LLVM and nvcc would contract a product with the next sum."""

from collections.abc import Callable
from functools import partial
from typing import Any

from tvm import relax, tirx

from tvmflow.compiler.frontend.converters.registry import Shape, dtype_of, elementwise


def _multiply(bb: Any, shape: Shape, x: Any, y: Any) -> Any:
    return elementwise(bb, "multiply", shape, partial(bb.dialect.rounded_product, dtype=dtype_of(x)), x, y)


def _scale(bb: Any, shape: Shape, x: Any, factor: float) -> Any:
    return x if factor == 1 else _multiply(bb, shape, bb.emit(x), relax.const(factor, dtype_of(bb.normalize(x))))


def _gemm(
    bb: Any, shape: Shape, a: Any, b: Any, c: Any = None, *, alpha: float = 1, beta: float = 1, **transposed: int
) -> Any:
    a, b = (relax.op.permute_dims(x) if transposed.get(flag) else x for x, flag in ((a, "transA"), (b, "transB")))
    product = _scale(bb, shape, relax.op.matmul(a, b), alpha)
    return product if c is None else relax.op.add(product, _scale(bb, shape, c, beta))


def _hard_sigmoid(bb: Any, shape: Shape, x: Any, *, alpha: float = 0.2, beta: float = 0.5) -> Any:
    zero, one = (tirx.const(bound, dtype_of(x)) for bound in (0, 1))

    def clamp(value: Any) -> Any:
        value = value + tirx.const(beta, dtype_of(x))
        return tirx.Select(value < zero, zero, tirx.Select(value > one, one, value))

    return elementwise(bb, "hard_sigmoid", shape, clamp, _scale(bb, shape, x, alpha))


def _hard_swish(bb: Any, shape: Shape, x: Any) -> Any:
    return _multiply(bb, shape, x, _hard_sigmoid(bb, shape, x, alpha=1 / 6))


EXACT_CONVERTERS: dict[str, Callable[..., Any]] = {
    "Mul": _multiply,
    "Gemm": _gemm,
    "HardSigmoid": _hard_sigmoid,
    "HardSwish": _hard_swish,
}
