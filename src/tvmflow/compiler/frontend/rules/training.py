"""One step of ONNX's optimisers. Each takes a rate, a step number, and then all the tensors of each kind in turn."""

from collections.abc import Callable, Sequence
from itertools import chain

import numpy as np

from tvmflow.compiler.frontend.graph import Graph
from tvmflow.compiler.frontend.rules.registry import require, rule
from tvmflow.compiler.frontend.values import Value

_PREFIX = "ai.onnx.preview.training."


def _each(update: Callable[..., tuple[Value, ...]], tensors: Sequence[Value], kinds: int) -> tuple[Value, ...]:
    count = len(tensors) // kinds
    require(count and len(tensors) % kinds == 0, f"a list of {len(tensors)} tensors")
    return tuple(chain(*zip(*(update(*tensors[index::count]) for index in range(count)), strict=True)))


@rule(_PREFIX + "Adagrad")
def adagrad(
    g: Graph,
    rate: Value,
    step: Value,
    *tensors: Value,
    decay_factor: float = 0.0,
    epsilon: float = 1e-6,
    norm_coefficient: float = 0.0,
) -> tuple[Value, ...]:
    decayed = rate / (step.cast(rate.dtype) * decay_factor + 1)

    def update(x: Value, gradient: Value, squares: Value) -> tuple[Value, ...]:
        gradient = x * norm_coefficient + gradient
        squares += gradient * gradient
        return x - decayed.cast(x.dtype) * gradient / (g.op("Sqrt", squares) + epsilon), squares

    return _each(update, tensors, 3)


@rule(_PREFIX + "Adam")
def adam(
    g: Graph,
    rate: Value,
    step: Value,
    *tensors: Value,
    alpha: float = 0.9,
    beta: float = 0.999,
    epsilon: float = 1e-6,
    norm_coefficient: float = 0.0,
    norm_coefficient_post: float = 0.0,
) -> tuple[Value, ...]:
    first, second = (g.op("Sub", 1, g.op("Pow", decay, step.cast(np.float64))) for decay in (alpha, beta))
    unbiased = rate.cast(np.float64) * g.op("Where", g.op("Greater", step, 0), g.op("Sqrt", second) / first, 1)

    def update(x: Value, gradient: Value, mean: Value, squares: Value) -> tuple[Value, ...]:
        gradient = x * norm_coefficient + gradient
        mean, squares = mean * alpha + gradient * (1 - alpha), squares * beta + gradient * gradient * (1 - beta)
        moved = x - unbiased.cast(x.dtype) * (mean / (g.op("Sqrt", squares) + epsilon))
        return moved * (1 - norm_coefficient_post), mean, squares

    return _each(update, tensors, 4)


@rule(_PREFIX + "Momentum")
def momentum(
    g: Graph, rate: Value, step: Value, *tensors: Value, alpha: float, beta: float, mode: str, norm_coefficient: float
) -> tuple[Value, ...]:
    require(mode in ("standard", "nesterov"), f"the mode {mode!r}")

    def update(x: Value, gradient: Value, velocity: Value) -> tuple[Value, ...]:
        gradient = x * norm_coefficient + gradient
        velocity = velocity * alpha + gradient * g.op("Where", g.op("Greater", step, 0), beta, g.constant(1, x.dtype))
        return x - rate.cast(x.dtype) * (gradient + velocity * alpha if mode == "nesterov" else velocity), velocity

    return _each(update, tensors, 3)
