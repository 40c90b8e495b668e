"""ONNX Runtime's attention operators with their caches, and its rotary embedding."""

from typing import Any

import numpy as np

from tvmflow.compiler import sizes
from tvmflow.compiler.frontend.graph import Graph
from tvmflow.compiler.frontend.rules.attention import (
    appended,
    as_bias,
    attend,
    default_scale,
    merge_heads,
    split_heads,
    within_reach,
)
from tvmflow.compiler.frontend.rules.registry import require, rule
from tvmflow.compiler.frontend.values import Value
from tvmflow.compiler.sizes import Dim

_LOWEST = float(np.finfo(np.float32).min)


def _split(g: Graph, x: Value, widths: list[Dim]) -> list[Value]:
    return g.apply("Split", [x, g.sizes(widths)], {"axis": -1}, len(widths))


@rule("com.microsoft.Attention")
def attention(
    g: Graph,
    x: Value,
    weights: Value,
    bias: Value | None = None,
    mask: Value | None = None,
    past: Value | None = None,
    score_bias: Value | None = None,
    *,
    do_rotary: int = 0,
    past_present_share_buffer: int = 0,
    qkv_hidden_sizes: list[Dim] | None = None,
    outputs: int,
    **attributes: Any,
) -> tuple[Value, ...]:
    require(not do_rotary and not past_present_share_buffer, "do_rotary or past_present_share_buffer")
    projected = [x @ part for part in _split(g, weights, qkv_hidden_sizes or [weights.shape[1] // 3] * 3)]
    inputs = [*projected, bias, mask, score_bias, *((past[0], past[1]) if past else ())]
    y, *present = g.apply("com.microsoft.MultiHeadAttention", inputs, attributes, 3)
    return (y, g.op("Concat", *(part.reshape(1, *part.shape) for part in present), axis=0)) if outputs > 1 else (y,)


@rule("com.microsoft.MultiHeadAttention")
def multi_head_attention(
    g: Graph,
    query: Value,
    key: Value,
    value: Value,
    bias: Value | None = None,
    mask: Value | None = None,
    score_bias: Value | None = None,
    past_key: Value | None = None,
    past_value: Value | None = None,
    *,
    num_heads: int,
    mask_filter_value: float = -10000.0,
    scale: float = 0.0,
    unidirectional: int = 0,
) -> tuple[Value, Value, Value]:
    operands = [query, key, value]
    require(query.rank == 3 and key.rank == value.rank and key.rank in (3, 4), "packed queries, keys or values")
    if bias:  # keys and values that come split into heads have theirs already
        parts = _split(g, bias, [query.shape[2], query.shape[2], bias.shape[0] - 2 * query.shape[2]])
        operands = [x + part if x.rank == 3 else x for x, part in zip(operands, parts, strict=True)]
    query, key, value = (split_heads(x, num_heads) if x.rank == 3 else x for x in operands)
    rows, new = query.shape[2], key.shape[2]
    key, value = appended(g, past_key, key), appended(g, past_value, value)
    columns, biases = key.shape[2], [score_bias] if score_bias else []
    if mask:
        biases.append(as_bias(g, _unpadded(g, mask, query.shape[0], columns), query.dtype, mask_filter_value))
    if unidirectional:
        g.same(rows, new, "causal attention needs as many new keys as queries")
        biases.append(as_bias(g, within_reach(g, rows, columns, columns - new), query.dtype, _LOWEST))
    return merge_heads(attend(g, query, key, value, scale or default_scale(query), biases)), key, value


def _unpadded(g: Graph, mask: Value, batch: Dim, columns: Dim) -> Value:
    """Which keys count. The mask has a flag for each, or each sample's end, or all the ends and then all the starts."""
    given = mask.cast(np.int64)
    require(mask.rank in (1, 2, 3), f"a mask of shape {mask.shape}")
    if mask.rank > 1:
        return g.op("Greater", given.reshape(mask.shape[0], 1, *(mask.shape[1:-1] or (1,)), mask.shape[-1]), 0)
    if mask.shape[0] == 2 * batch:
        ends, starts = (part.reshape(batch, 1, 1, 1) for part in _split(g, given, [batch, batch]))
        return g.op("And", g.op("Greater", ends, g.iota(columns)), g.op("LessOrEqual", starts, g.iota(columns)))
    require(mask.shape[0] != 3 * batch + 2, "a mask of cumulative lengths")
    return g.op("Greater", given.reshape(batch, 1, 1, 1), g.iota(columns))


@rule("com.microsoft.RotaryEmbedding")
def rotary_embedding(
    g: Graph,
    x: Value,
    places: Value,
    cosines: Value,
    sines: Value,
    *,
    interleaved: int = 0,
    is_packed_batching: int = 0,
    num_heads: int = 0,
    rotary_embedding_dim: int = 0,
    scale: float = 1.0,  # ONNX Runtime reads it and never uses it
) -> Value:
    require(not is_packed_batching, "is_packed_batching")
    width = 2 * cosines.shape[1]
    heads = x if x.rank == 4 else split_heads(x, num_heads or x.shape[2] // width)
    require((rotary_embedding_dim or heads.shape[3]) == width, "a cache of another width than half the rotated part")
    if places.rank < 2:  # that of the first token
        places = places.reshape(1, 1) + g.iota(heads.shape[2])
    y = _rotated(g, heads, _angles(g, places, cosines, sines), interleaved)
    return y if x.rank == 4 else merge_heads(y)


def _angles(g: Graph, places: Value, cosines: Value, sines: Value) -> list[Value]:
    """The rows of both tables at these [batch, length] positions, shaped to broadcast over heads."""
    rows = g.within(places, 0, cosines.shape[0] - 1, "a position").reshape(places.shape[0], 1, places.shape[1])
    return [g.keep("Gather", table, rows, axis=0) for table in (cosines, sines)]


def _rotated(g: Graph, x: Value, angles: list[Value], interleaved: int) -> Value:
    """Turns pairs of the first features of each head. A pair is two neighbours, or one from each half."""
    (cos, sin), half = angles, angles[0].shape[3]
    first = x.slice(3, 0, 2 * half, 2) if interleaved else x.slice(3, 0, half)
    second = x.slice(3, 1, 2 * half, 2) if interleaved else x.slice(3, half, 2 * half)
    parts = [first * cos - second * sin, second * cos + first * sin]
    if interleaved:
        pairs = g.op("Concat", *(part.reshape(*part.shape, 1) for part in parts), axis=4)
        parts = [pairs.reshape(*pairs.shape[:3], 2 * half)]
    return g.op("Concat", *parts, *([x.slice(3, 2 * half, x.shape[3])] if x.shape[3] != 2 * half else []), axis=3)


@rule("com.microsoft.GroupQueryAttention")
def group_query_attention(
    g: Graph,
    query: Value,
    key: Value | None,
    value: Value | None,
    past_key: Value | None,
    past_value: Value | None,
    last_places: Value,
    total_length: Value,
    cosines: Value | None = None,
    sines: Value | None = None,
    places: Value | None = None,
    score_bias: Value | None = None,
    sinks: Value | None = None,
    *,
    num_heads: int,
    kv_num_heads: int,
    causal: int = 1,
    do_rotary: int = 0,
    local_window_size: int = -1,
    rotary_interleaved: int = 0,
    scale: float = 0.0,
    smooth_softmax: int = -1,
    softcap: float = 0.0,
) -> tuple[Value, Value, Value]:
    """Each sample has its own length, and the cache may be a buffer that is longer than all of them."""
    if not key or not value:
        size = query.shape[2] // (num_heads + 2 * kv_num_heads)
        query, key, value = _split(g, query, [num_heads * size, kv_num_heads * size, kv_num_heads * size])
    query, key, value = split_heads(query, num_heads), split_heads(key, kv_num_heads), split_heads(value, kv_num_heads)
    (batch, _, rows, _), (total,), dtype = query.shape, total_length.dims, query.dtype
    stored = past_key.shape[2] if past_key else 0
    message = f"{g.source} needs from 1 to total_sequence_length new tokens, and gets {{}} of {{}}"
    g.require(sizes.at_most(1, rows) * sizes.at_most(rows, total), message, rows, total)
    columns = sizes.larger(total, stored)
    ends = g.within(last_places, 0, total - 1, "a seqlens_k").cast(np.int64).reshape(batch, 1, 1, 1) + 1
    # A first prompt starts at 0 whatever its length, since it is padded at its end.
    is_first = sizes.equal(rows, total)
    starts = g.within(g.op("Mul", g.op("Sub", ends, rows), 1 - is_first), 0, stored, "a count of cached tokens")

    if do_rotary:
        require(cosines and sines, "do_rotary without its caches")
        assert cosines is not None and sines is not None
        places = places or starts.reshape(batch, 1) + g.iota(rows)
        angles = _angles(g, places, cosines, sines)
        query, key = (_rotated(g, x, angles, rotary_interleaved) for x in (query, key))
    key, value = _extended(g, past_key, key, starts, columns), _extended(g, past_value, value, starts, columns)

    seen = g.op("Less", g.iota(columns), ends)
    if causal:
        back = local_window_size - 1 if local_window_size > 0 else -1
        seen = g.op("And", seen, within_reach(g, rows, columns, starts, back))
    biases = [as_bias(g, seen, dtype, _LOWEST)]
    if score_bias:
        biases.append(g.op("Pad", score_bias, [0, columns - score_bias.shape[3]], None, [3]))

    def with_sink(scores: Value) -> Value:
        """One more score takes its share of the softmax, and has no value."""
        sink = sinks.reshape(num_heads, 1, 1) if sinks else g.constant(0, dtype)
        peak = g.op("Max", g.op("ReduceMax", scores, [3]), sink)
        terms = g.op("Exp", scores - peak)
        return terms / (g.op("ReduceSum", terms, [3]) + g.op("Exp", sink - peak))

    normalise = with_sink if sinks or smooth_softmax == 1 else None
    y = attend(g, query, key, value, scale or default_scale(query), biases, softcap, normalise)
    return merge_heads(y), key, value


def _extended(g: Graph, past: Value | None, new: Value, starts: Value, length: Dim) -> Value:
    """Where the past may have any length, a node that a stream can run in place. It changes no row before `kept`."""
    if not past or sizes.is_static(past.shape[2]):
        return _cached(g, past, new, starts, length)
    if (least := g.recall(("least", starts))) is None:
        lowest = g.op("Clip", g.op("ReduceMin", starts, keepdims=0), 0, sizes.MAX)
        (least,) = g.read_sizes(lowest, [sizes.hint(past.shape[2])])
        g.remember(("least", starts), least)
    kept = sizes.larger(sizes.smaller(sizes.smaller(least, past.shape[2]), length - new.shape[2]), 0)
    shape = (*new.shape[:2], length := g.named(length), new.shape[3])
    with g.region() as fallback:
        fallback.outputs = [_cached(g, past, new, starts, length)]
    attributes = {"axis": 2, "kept": kept, "fallback": fallback}
    return g.add("Append", [past, new, starts], attributes, [(new.dtype, shape)])[0]


def _cached(g: Graph, past: Value | None, new: Value, starts: Value, length: Dim) -> Value:
    """For each sample the past up to its start, then the new rows, then zeros."""
    batch, heads, rows, size = new.shape
    ahead = g.op("Sub", g.iota(length).reshape(length, 1), starts)
    if rows != 1:
        firsts = g.op("Mul", g.iota(batch * heads), rows).reshape(batch, heads, 1)
        nearest = g.op("Min", g.op("Max", ahead, 0), rows - 1).reshape(batch, 1, length)
        new = g.keep("Gather", new.reshape(batch * heads * rows, size), firsts + nearest, axis=0)
    fresh = g.op("Where", g.op("Less", ahead, rows), new, 0)
    if not past:
        return fresh
    return g.op("Where", g.op("Less", ahead, 0), g.op("Pad", past, [0, length - past.shape[2]], None, [2]), fresh)
