"""Rules for reductions, normalisations and variadic arithmetic."""

from functools import reduce

import numpy as np

from tvmflow.frontend.rules.movement import axis_of
from tvmflow.frontend.rules.registry import require, rule
from tvmflow.frontend.values import Graph, Value


@rule("Sum", "Mean", "Max", "Min")
def variadic(op: str, g: Graph, *terms: Value) -> Value:
    result = reduce(lambda a, b: g.keep(op, a, b) if op in ("Max", "Min") else a + b, terms)
    return result / len(terms) if op == "Mean" else result


@rule(*(f"Reduce{kind}" for kind in "Sum Mean Max Min Prod L1 L2 LogSum LogSumExp SumSquare".split()))  # noqa: SIM905
def reduction(
    op: str, g: Graph, x: Value, axes: Value | None = None, *, keepdims: int = 1, noop_with_empty_axes: int = 0
) -> Value:
    listed = axes.ints if axes else []
    over = sorted({axis_of(axis, x.rank) for axis in listed or ([] if noop_with_empty_axes else range(x.rank))})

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
    seen = [value.reshape(-1) for value in moments(g, x, [0, *range(2, x.rank)])]
    running = (old * momentum + new * (1 - momentum) for old, new in zip((mean, variance), seen, strict=True))
    return g.op("BatchNormalization", x, scale, bias, *seen, epsilon=epsilon), *running
