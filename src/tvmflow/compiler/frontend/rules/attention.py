"""ONNX's attention operators, in the one form that the attention kernel takes: one product, one sum, one softmax."""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import numpy as np
from onnx import helper

from tvmflow.compiler import sizes
from tvmflow.compiler.frontend.graph import Graph
from tvmflow.compiler.frontend.rules.registry import require, rule
from tvmflow.compiler.frontend.values import Value
from tvmflow.compiler.sizes import Dim

# Up to this many queries, heads that share their keys become rows of one product, which reads the keys once.
_FEW_QUERIES = 16


def split_heads(x: Value, heads: int) -> Value:
    """[batch, length, heads * size] as [batch, heads, length, size]."""
    batch, length, width = x.shape
    return x.reshape(batch, length, heads, width // heads).transpose(0, 2, 1, 3)


def merge_heads(x: Value) -> Value:
    batch, heads, length, size = x.shape
    return x.transpose(0, 2, 1, 3).reshape(batch, length, heads * size)


def appended(g: Graph, past: Value | None, new: Value) -> Value:
    return g.op("Concat", past, new, axis=2) if past else new


def as_bias(g: Graph, seen: Value, dtype: np.dtype[Any], hidden: float = -np.inf) -> Value:
    return g.op("Where", seen, 0, g.constant(hidden, dtype))


def within_reach(g: Graph, rows: Dim, columns: Dim, offset: Value | Dim, back: int = -1, ahead: int = 0) -> Value:
    """Which keys each query sees, if the first stands at `offset`. A negative reach has no limit."""
    distance = g.op("Sub", g.op("Add", g.iota(rows).reshape(rows, 1), offset), g.iota(columns))
    limits = [g.op("Less", distance, back + 1)] if back >= 0 else []
    limits += [g.op("Greater", distance, -ahead - 1)] if ahead >= 0 else []
    return reduce(lambda a, b: g.op("And", a, b), limits)


def default_scale(query: Value) -> float:
    require(sizes.is_static(query.shape[3]), "a head whose size is not fixed, without a scale,")
    return float(query.shape[3] ** -0.5)


def attend(
    g: Graph,
    query: Value,
    key: Value,
    value: Value,
    scale: float,
    biases: Sequence[Value] = (),
    softcap: float = 0.0,
    normalise: Callable[[Value], Value] | None = None,
) -> Value:
    """All are [batch, heads, length, size], and neighbouring heads of the queries may share one of keys and values.

    `normalise` takes the place of the softmax, and sees [batch, heads, queries, keys].
    """
    (batch, heads, rows, depth), (_, shared, columns, _) = query.shape, key.shape
    require(sizes.is_static(heads, shared) and heads % shared == 0, f"{heads} heads of queries with {shared} of keys")
    group, bias = heads // shared, reduce(Value.__add__, biases) if biases else None
    keys = key.swap_last_axes()
    if group > 1:
        is_folded = sizes.is_static(rows) and rows <= _FEW_QUERIES
        queries = (group * rows,) if is_folded else (group, rows)
        query = query.reshape(batch, shared, *queries, depth)
        if not is_folded:
            keys, value = (x.reshape(*x.shape[:2], 1, *x.shape[2:]) for x in (keys, value))
        if bias:
            many, own, *last = (1,) * (4 - bias.rank) + bias.shape
            bias = bias.reshape(many, *((1, 1) if own == 1 else (shared, group)), *last)
            if is_folded:
                bias = g.op("Expand", bias, [group, rows, 1]).reshape(*bias.shape[:2], *queries, last[1])
    scores = query @ keys * scale
    scores = g.op("Tanh", scores / softcap) * softcap if softcap > 0 else scores
    scores = scores + bias if bias else scores
    if normalise:
        weights = normalise(scores.reshape(batch, heads, rows, columns)).reshape(*scores.shape)
    else:
        weights = g.op("Softmax", scores, axis=-1)
    return (weights @ value).reshape(batch, heads, rows, value.shape[-1])


def _precision(x: Value, number: int | None) -> np.dtype[Any]:
    return x.dtype if number is None else helper.tensor_dtype_to_np_dtype(number)


@rule("Attention")
def attention(
    g: Graph,
    query: Value,
    key: Value,
    value: Value,
    mask: Value | None = None,
    past_key: Value | None = None,
    past_value: Value | None = None,
    lengths: Value | None = None,
    *,
    is_causal: int = 0,
    kv_num_heads: int = 0,
    q_num_heads: int = 0,
    left_window_size: int = -1,
    right_window_size: int = -1,
    qk_matmul_output_mode: int = 0,
    scale: float | None = None,
    softcap: float = 0.0,
    softmax_precision: int | None = None,
    outputs: int,
) -> tuple[Value, ...]:
    if is_merged := query.rank == 3:
        query = split_heads(query, q_num_heads)
        key, value = split_heads(key, kv_num_heads), split_heads(value, kv_num_heads)
    key, value = appended(g, past_key, key), appended(g, past_value, value)
    rows, columns, dtype = query.shape[2], key.shape[2], query.dtype
    scale = default_scale(query) if scale is None else scale

    biases = []
    if mask:
        bias = as_bias(g, mask, dtype) if mask.dtype == np.bool_ else mask.cast(dtype)
        if missing := columns - bias.shape[-1]:
            bias = g.op("Pad", bias, [0, missing], -np.inf, [-1])
        biases.append(bias)
    if lengths:
        lengths = lengths.reshape(lengths.shape[0], 1, 1, 1)
        biases.append(as_bias(g, g.op("Less", g.iota(columns), lengths), dtype))
    can_hide_all = bool(biases) or left_window_size >= 0
    if is_causal or max(left_window_size, right_window_size) >= 0:
        offset = past_key.shape[2] if past_key else g.op("Sub", lengths, rows) if lengths else 0
        seen = within_reach(g, rows, columns, offset, left_window_size, 0 if is_causal else right_window_size)
        biases.append(as_bias(g, seen, dtype))
    biases = [reduce(Value.__add__, biases)] if biases else []
    is_blind = g.op("Equal", g.op("ReduceMax", biases[0], [-1]), -np.inf) if can_hide_all else None

    def cleared(x: Value) -> Value:
        """A query that sees no key gives zeros."""
        if not is_blind or (is_blind.is_constant and not is_blind.array.any()):
            return x
        return g.op("Where", is_blind, 0, x)

    def normalise(scores: Value) -> Value:
        return g.op("Softmax", scores.cast(_precision(scores, softmax_precision)), axis=-1).cast(dtype)

    is_usual = _precision(query, softmax_precision) == dtype
    y = cleared(attend(g, query, key, value, scale, biases, softcap, None if is_usual else normalise))
    results = merge_heads(y) if is_merged else y, key, value
    if outputs < 4:
        return results
    # The scores as they are after scaling, capping, masking or the softmax.
    stage, found = qk_matmul_output_mode, list[Value]()

    def record(scores: Value) -> Value:
        found.append(cleared(normalise(scores)) if stage == 3 else scores)
        return scores

    attend(g, query, key, value, scale, biases if stage >= 2 else [], softcap if stage >= 1 else 0, record)
    return *results, found[0]


@rule("ai.onnx.preview.FlexAttention")
def flex_attention(
    g: Graph,
    query: Value,
    key: Value,
    value: Value,
    *,
    score_mod: Callable[[Value], list[Value]] | None = None,
    prob_mod: Callable[[Value], list[Value]] | None = None,
    scale: float | None = None,
    softmax_precision: int | None = None,
) -> Value:
    operands = [x.cast(np.float64 if x.dtype == np.float64 else np.float32) for x in (query, key, value)]

    def normalise(scores: Value) -> Value:
        x = scores.cast(_precision(scores, softmax_precision))
        x = g.op("Softmax", score_mod(x)[0] if score_mod else x, axis=-1)
        return (prob_mod(x)[0] if prob_mod else x).cast(scores.dtype)

    scale = default_scale(query) if scale is None else scale
    return attend(g, operands[0], operands[1], operands[2], scale, normalise=normalise).cast(query.dtype)
