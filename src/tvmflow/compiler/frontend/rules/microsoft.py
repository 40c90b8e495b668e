"""The fused operators that ONNX Runtime's optimisers leave, taken apart again."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tvmflow.compiler.frontend.graph import Graph
from tvmflow.compiler.frontend.rules.registry import require, rule
from tvmflow.compiler.frontend.values import Value

# The activations that may follow a fused operator, each with its parameters in order.
_ACTIVATIONS = dict.fromkeys(("Relu", "Sigmoid", "Tanh", "HardSwish", "Softplus", "Softsign"), ()) | {
    "Celu": ("alpha",),
    "Elu": ("alpha",),
    "HardSigmoid": ("alpha", "beta"),
    "LeakyRelu": ("alpha",),
    "Selu": ("alpha", "gamma"),
    "ThresholdedRelu": ("alpha",),
}


@rule("com.microsoft.FusedConv")
def fused_conv(
    g: Graph,
    x: Value,
    weights: Value,
    bias: Value | None = None,
    addend: Value | None = None,
    *,
    activation: str = "",
    activation_params: Sequence[float] = (),
    **attributes: Any,
) -> Value:
    y = g.op("Conv", x, weights, bias, **attributes)
    y = y + addend if addend else y
    if activation == "Clip":
        return g.op("Clip", y, *activation_params)
    return _activated(g, y, activation, dict(zip(_ACTIVATIONS.get(activation, ()), activation_params, strict=False)))


@rule("com.microsoft.FusedGemm")
def fused_gemm(g: Graph, *operands: Value | None, activation: str = "", **attributes: Any) -> Value:
    own = {name: attributes.pop(f"activation_{name}", None) for name in ("alpha", "beta", "gamma")}
    parameters = {name: own[name] for name in _ACTIVATIONS.get(activation, ()) if own[name] is not None}
    return _activated(g, g.op("Gemm", *operands, **attributes), activation, parameters)


def _activated(g: Graph, x: Value, activation: str, parameters: dict[str, float]) -> Value:
    require(not activation or activation in _ACTIVATIONS, f"the activation {activation!r}")
    return g.op(activation, x, **parameters) if activation else x


@rule("com.microsoft.Gelu", "com.microsoft.BiasGelu", "com.microsoft.FastGelu")
def gelu(op: str, g: Graph, x: Value, bias: Value | None = None) -> Value:
    return g.op("Gelu", x + bias if bias else x, approximate="tanh" if op.endswith("FastGelu") else "none")


@rule("com.microsoft.QuickGelu")
def quick_gelu(g: Graph, x: Value, *, alpha: float = 1.702) -> Value:
    return x * g.op("Sigmoid", x * alpha)


@rule("com.microsoft.FusedMatMul")
def fused_matmul(
    g: Graph,
    a: Value,
    b: Value,
    *,
    alpha: float = 1.0,
    transA: int = 0,
    transB: int = 0,
    transBatchA: int = 0,
    transBatchB: int = 0,
) -> Value:
    def arranged(x: Value, swap: int, batch: int) -> Value:
        x = x.transpose(*range(1, x.rank - 1), 0, x.rank - 1) if batch else x
        return x.swap_last_axes() if swap else x

    y = arranged(a, transA, transBatchA) @ arranged(b, transB, transBatchB)
    return y if alpha == 1 else y * alpha


@rule("SimplifiedLayerNormalization")
def simplified_layer_norm(
    g: Graph, x: Value, scale: Value, *, axis: int = -1, epsilon: float = 1e-5, stash_type: int = 1
) -> Value:
    return g.op("RMSNormalization", x, scale, axis=axis, epsilon=epsilon, stash_type=stash_type)


@rule("com.microsoft.SkipLayerNormalization")
def skip_layer_norm(
    g: Graph,
    x: Value,
    skip: Value,
    gamma: Value,
    beta: Value | None = None,
    bias: Value | None = None,
    *,
    epsilon: float = 1e-12,
) -> tuple[Value, ...]:
    total = (x + bias if bias else x) + skip
    return *g.apply("LayerNormalization", [total, gamma, beta], {"epsilon": epsilon}, 3), total


@rule("com.microsoft.SkipSimplifiedLayerNormalization")
def skip_simplified_layer_norm(
    g: Graph, x: Value, skip: Value, gamma: Value, bias: Value | None = None, *, epsilon: float = 1e-12
) -> tuple[Value | None, ...]:
    total = (x + bias if bias else x) + skip
    return g.op("RMSNormalization", total, gamma, epsilon=epsilon), None, None, total


@rule("com.microsoft.EmbedLayerNormalization")
def embed_layer_norm(
    g: Graph,
    ids: Value,
    segment_ids: Value | None,
    words: Value,
    places: Value,
    segments: Value | None,
    gamma: Value,
    beta: Value,
    mask: Value | None = None,
    place_ids: Value | None = None,
    *,
    epsilon: float = 1e-12,
    mask_index_type: int = 1,
) -> tuple[Value, Value, Value]:
    def embedded(table: Value, rows: Value) -> Value:
        return g.keep("Gather", table, g.within(rows, 0, table.shape[0] - 1), axis=0)

    total = embedded(words, ids) + embedded(places, place_ids or g.iota(ids.shape[1]).reshape(1, ids.shape[1]))
    if segments and segment_ids:
        total += embedded(segments, segment_ids)
    seen = g.op("Equal", mask, 1).cast(np.int32) if mask else g.op("Expand", g.constant(0, np.int32), [*ids.shape])
    lengths = g.op("ReduceSum", seen, [1], keepdims=0)
    return g.op("LayerNormalization", total, gamma, beta, epsilon=epsilon), lengths, total
