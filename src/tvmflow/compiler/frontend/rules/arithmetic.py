"""Rules for reductions, normalisations and variadic arithmetic."""

import math
from functools import reduce
from itertools import product

import numpy as np

from tvmflow.compiler.frontend.graph import Graph
from tvmflow.compiler.frontend.rules.movement import axis_of
from tvmflow.compiler.frontend.rules.registry import require, rule
from tvmflow.compiler.frontend.shapes import with_size
from tvmflow.compiler.frontend.values import Value
from tvmflow.compiler.sizes import is_static


@rule("Sum", "Mean", "Max", "Min")
def variadic(op: str, g: Graph, *terms: Value) -> Value:
    result = reduce(lambda a, b: g.keep(op, a, b) if op in ("Max", "Min") else a + b, terms)
    return result * (1 / len(terms)) if op == "Mean" else result  # rounded as ONNX Runtime does


@rule("Add")
def add(g: Graph, x: Value, y: Value) -> Value:
    # PyTorch exports attention without a mask as one with a mask of zeros.
    is_zero = y.is_constant and not x.is_constant and x.dtype == y.dtype and y.rank > 1 and not y.array.any()
    if is_zero and y.rank <= x.rank and all(n in (1, m) for n, m in zip(y.shape[::-1], x.shape[::-1], strict=False)):
        return x
    # tf2onnx writes a choice between integers as a * c + b * (not c).
    if x.dtype.kind in "iu":
        for (a, when), (b, otherwise) in (*product(_gated(x), _gated(y)), *product(_gated(y), _gated(x))):
            if otherwise.input_of("Not") is when:
                return g.op("Where", when, a, b)
    return g.keep("Add", x, y)


@rule("Clip")
def clip(g: Graph, x: Value, low: Value | None = None, high: Value | None = None) -> Value:
    if x.dtype.kind != "f":
        return g.keep("Clip", x, low, high)
    largest = float(np.finfo(x.dtype).max)  # the default bounds are finite
    return g.keep("Clip", x, low or -largest, high or largest)


@rule("Div")
def divide(g: Graph, x: Value, y: Value) -> Value:
    if y.dtype.kind == "f" and y.is_constant and y.size == 1 and not y.array.any():  # which TVM refuses to compile
        return x * g.constant(np.copysign(np.inf, y.array), y.dtype)
    return g.keep("Div", x, g.divisor(y) if x.size else y)


@rule("Mod")
def modulo(g: Graph, x: Value, y: Value, *, fmod: int = 0) -> Value:
    return g.keep("Mod", x, g.divisor(y) if x.size else y, fmod=fmod)


def _gated(x: Value) -> list[tuple[Value, Value]]:
    """The ways to read x as a value times a condition."""
    factors = [x.input_of("Mul", 0), x.input_of("Mul", 1)]
    pairs = [(value, gate and gate.input_of("Cast")) for value, gate in (factors, factors[::-1])]
    return [(value, condition) for value, condition in pairs if value and condition and condition.dtype == np.bool_]


@rule(*(f"Reduce{kind}" for kind in "Sum Mean Max Min Prod L1 L2 LogSum LogSumExp SumSquare".split()))  # noqa: SIM905
def reduction(
    op: str, g: Graph, x: Value, axes: Value | None = None, *, keepdims: int = 1, noop_with_empty_axes: int = 0
) -> Value:
    listed = axes.ints if axes else []
    over = sorted({axis_of(axis, x.rank) for axis in listed or ([] if noop_with_empty_axes else range(x.rank))})

    if over and x.producer and (source := x.input_of("Transpose")):
        # A transpose is needless if the axes that remain keep their order, as in a channels-last global pool.
        order = x.producer.attributes["perm"]
        if (rest := [order[axis] for axis in range(x.rank) if axis not in over]) == sorted(rest):
            sizes = [1 if axis in over else n for axis, n in enumerate(x.shape) if keepdims or axis not in over]
            return g.op(op, source, [order[axis] for axis in over], keepdims=keepdims).reshape(*sizes)

    def reduced(kind: str, value: Value, keep: int = keepdims) -> Value:
        return g.keep(kind, value, over, keepdims=keep) if over else value

    match op.removeprefix("Reduce"):
        case _ if x.is_constant and over:
            return reduced(op, x)
        case "L1":
            return reduced("ReduceSum", g.op("Abs", x))
        case "SumSquare":
            return reduced("ReduceSum", x * x)
        case "L2":
            squares = reduced("ReduceSum", x * x)
            return g.op("Sqrt", squares if x.dtype.kind == "f" else squares.cast(np.float64)).cast(x.dtype)
        case "LogSum":
            return g.op("Log", reduced("ReduceSum", x))
        case "LogSumExp":
            peak = reduced("ReduceMax", x, 1)
            peak = g.op("Where", g.op("IsInf", peak), 0, peak)
            total = g.op("Log", reduced("ReduceSum", g.op("Exp", x - peak)))
            return total + peak.reshape(*total.shape)
        case _ if x.dtype == np.bool_:
            return reduced(op, x.cast(np.uint8)).cast(np.bool_)
    return reduced(op, x)


def moments(g: Graph, x: Value, axes: list[int]) -> tuple[Value, Value]:
    mean = g.op("ReduceMean", x, axes)
    centred = x - mean
    return mean, g.op("ReduceMean", centred * centred, axes)


@rule("LayerNormalization")
def layer_normalization(
    g: Graph,
    x: Value,
    scale: Value,
    bias: Value | None = None,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = 1,
    outputs: int,
) -> tuple[Value, ...]:
    require(stash_type == 1, f"stash_type={stash_type}")
    y = g.keep("LayerNormalization", x, scale, bias, axis=axis, epsilon=epsilon)
    if outputs == 1:
        return (y,)
    mean, variance = moments(g, x.cast(np.float32), list(range(axis_of(axis, x.rank), x.rank)))
    return y, mean, g.op("Reciprocal", g.op("Sqrt", variance + epsilon))


@rule("BatchNormalization")
def batch_normalization(
    g: Graph,
    x: Value,
    scale: Value,
    bias: Value,
    mean: Value,
    variance: Value,
    *,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
    training_mode: int = 0,
) -> tuple[Value, ...]:
    if not training_mode:
        parameters = (value.cast(x.dtype) for value in (scale, bias, mean, variance))
        if x.is_constant:  # onnx's evaluator takes the default momentum for a sign of training
            scale, bias, mean, variance = (value.along(1, x.rank) for value in parameters)
            return ((x - mean) / g.op("Sqrt", variance + epsilon) * scale + bias,)
        return (g.keep("BatchNormalization", x, *parameters, epsilon=epsilon),)
    seen = [value.reshape(x.shape[1]) for value in moments(g, x, [0, *range(2, x.rank)])]
    running = (old * momentum + new * (1 - momentum) for old, new in zip((mean, variance), seen, strict=True))
    return g.op("BatchNormalization", x, scale, bias, *seen, epsilon=epsilon), *running


@rule("GroupNormalization")
def group_normalization(
    g: Graph, x: Value, scale: Value, bias: Value, *, num_groups: int, epsilon: float = 1e-5, stash_type: int = 1
) -> Value:
    require(stash_type == 1, f"stash_type={stash_type}")
    groups = x.reshape(x.shape[0], num_groups, int(x.shape[1]) // num_groups * math.prod(x.shape[2:]))
    ones = np.ones(groups.shape[-1] if is_static(groups.shape[-1]) else 1, x.dtype)
    y = g.op("LayerNormalization", groups, ones, epsilon=epsilon).reshape(*x.shape)
    return y * scale.along(1, x.rank) + bias.along(1, x.rank)


@rule("LpNormalization")
def lp_normalization(g: Graph, x: Value, *, axis: int = -1, p: int = 2) -> Value:
    require(p in (1, 2), f"p={p}")
    norm = g.op(f"ReduceL{p}", x, [axis])
    return x / g.op("Where", g.op("Equal", norm, 0), 1, norm)


@rule("LRN")
def local_response_normalization(
    g: Graph, x: Value, *, size: int, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1.0
) -> Value:
    # The pixels act as the pool's channels, which is the axis that it vectorises.
    squares = g.op("Transpose", (x * x).reshape(*x.shape[:2], math.prod(x.shape[2:])), perm=[0, 2, 1])
    mean = g.op("AveragePool", squares, kernel_shape=[size], pads=[(size - 1) // 2, size // 2], count_include_pad=1)
    mean = g.op("Transpose", mean, perm=[0, 2, 1]).reshape(*x.shape)
    return x / g.op("Pow", mean * alpha + bias, beta)


@rule("CumSum", "CumProd")
def cumulative(op: str, g: Graph, x: Value, axis: Value, *, exclusive: int = 0, reverse: int = 0) -> Value:
    def along(index: int) -> Value:
        attributes = {"exclusive": exclusive, "reverse": reverse}
        if not x.is_constant:
            return g.add(op, [x, g.constant(index, np.int64)], attributes, [(x.dtype, x.shape)])[0]
        combine, lines = np.add if op == "CumSum" else np.multiply, np.moveaxis(x.array, index, 0)
        terms = np.insert(lines[:: -1 if reverse else 1], 0, combine.identity, axis=0)
        totals = combine.accumulate(terms, dtype=x.dtype)[slice(-1) if exclusive else slice(1, None)]
        return g.constant(np.moveaxis(totals[:: -1 if reverse else 1], 0, index))

    if axis.is_constant:
        return along(axis_of(axis.ints[0], x.rank))
    chosen = g.op("Mod", g.within(axis.reshape(), -x.rank, x.rank - 1, "an axis"), x.rank)
    return reduce(
        lambda y, index: g.op("Where", g.op("Equal", chosen, index), along(index), y), range(1, x.rank), along(0)
    )


@rule("Gemm")
def gemm(
    g: Graph,
    a: Value,
    b: Value,
    c: Value | None = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Value:
    if a.rank == b.rank == 2 and a.dtype.kind == "f" and a.size:
        attributes = {"alpha": alpha, "beta": beta, "transA": transA, "transB": transB}
        if is_static(*a.shape, *b.shape, *(c.shape if c else ())):
            return g.emit("Gemm", [a, b, c], attributes)[0]
        shape = (a.shape[transA], b.shape[1 - transB])
        if not c or (c.rank <= 2 and all(n in (1, m) for n, m in zip(c.shape[::-1], shape[::-1], strict=False))):
            depth = g.same(a.shape[1 - transA], b.shape[transB])
            operands = [with_size(a, 1 - transA, depth), with_size(b, transB, depth), c]
            return g.add("Gemm", operands, attributes, [(a.dtype, shape)])[0]
    require(a.dtype.kind == "f" or (alpha.is_integer() and beta.is_integer()), "a fractional factor on integers")
    y = (a.swap_last_axes() if transA else a) @ (b.swap_last_axes() if transB else b) * alpha
    return y + c * beta if c else y


@rule("BitShift")
def bit_shift(g: Graph, x: Value, y: Value, *, direction: str) -> Value:
    unsigned = np.dtype(f"u{x.dtype.itemsize}")

    def shifted(value: Value) -> Value:
        return g.keep("BitShift", value.cast(unsigned), y.cast(unsigned), direction=direction).cast(x.dtype)

    if x.dtype == unsigned or direction == "LEFT":
        return shifted(x)
    return g.op("Where", g.op("Less", x, 0), g.op("BitwiseNot", shifted(g.op("BitwiseNot", x))), shifted(x))


@rule("IsInf")
def is_inf(g: Graph, x: Value, *, detect_negative: int = 1, detect_positive: int = 1) -> Value:
    """TVM's converter ignores both attributes."""
    if detect_negative and detect_positive:
        return g.keep("IsInf", x)
    if detect_negative or detect_positive:
        return g.op("Equal", x, np.inf if detect_positive else -np.inf)
    return g.filled(x.shape, False, bool)


@rule("LogSoftmax")
def log_softmax(g: Graph, x: Value, *, axis: int = -1) -> Value:
    below = x - g.op("ReduceMax", x, [axis])
    return below - _log_sum_exp(g, below, [axis])


@rule("Log")
def log(g: Graph, x: Value) -> Value:
    """Recognises the decomposed log(sum(exp(y - max(y))))."""
    terms, axes = x.input_of("ReduceSum"), x.input_of("ReduceSum", 1)
    below = terms and terms.input_of("Exp")
    peak = below and below.input_of("Sub", 1)
    if axes and below and peak and peak.shape == x.shape and peak.input_of("ReduceMax") is below.input_of("Sub"):
        return _log_sum_exp(g, below, axes.ints).reshape(*x.shape)
    return g.keep("Log", x)


def _log_sum_exp(g: Graph, below: Value, axes: list[int]) -> Value:
    """Of values whose maximum is 0. Its term is exactly 1, and is kept apart so as not to swamp the small ones."""
    is_peak = g.op("Equal", below, 0)
    rest = g.op("ReduceSum", g.op("Where", is_peak, 0, g.op("Exp", below)), axes)
    return log1p(g, rest + (g.op("ReduceSum", is_peak.cast(below.dtype), axes) - 1))


@rule("Log1p")
def log1p(g: Graph, x: Value) -> Value:
    return _near_zero(g, x, [1, -1 / 2, 1 / 3, -1 / 4], g.op("Log", x.cast(np.float64) + 1))


@rule("Expm1")
def expm1(g: Graph, x: Value) -> Value:
    return _near_zero(g, x, [1, 1 / 2, 1 / 6, 1 / 24], g.op("Exp", x.cast(np.float64)) - 1)


def _near_zero(g: Graph, x: Value, series: list[float], elsewhere: Value) -> Value:
    """A power series takes over where adding or subtracting 1 would cancel."""
    total = reduce(lambda inner, term: (inner + term) * x, series[-2::-1], x * series[-1])
    return g.op("Where", g.op("Less", g.op("Abs", x), 1e-3), total, elsewhere.cast(x.dtype))


@rule("Det")
def determinant(g: Graph, x: Value) -> Value:
    """By Bird's algorithm, which needs neither pivots nor division."""
    size = int(x.shape[-1])
    require(size <= 8, "a matrix larger than 8x8")
    matrix = product = x.cast(np.float64)
    eye = g.constant(np.eye(size))
    for _ in range(size - 1):
        later = g.op("CumSum", g.op("ReduceSum", product * eye, [-1]), [-2], exclusive=1, reverse=1)
        product = (g.op("Trilu", product, g.constant(1, np.int64)) - later * eye) @ matrix
    return (product.slice(-1, 0, 1).slice(-2, 0, 1) * (1 if size % 2 else -1)).reshape(*x.shape[:-2]).cast(x.dtype)
