"""Makes the sizes of an operator's operands agree, after which ONNX's inference can name those of its results."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from typing import TYPE_CHECKING, Any

from tvmflow.compiler.sizes import (
    MAX,
    Dim,
    Shape,
    Size,
    at_most,
    bounds,
    equal,
    hint,
    hint_at_least,
    larger,
    smaller,
    symbols,
)

if TYPE_CHECKING:
    from tvmflow.compiler.frontend.graph import Graph
    from tvmflow.compiler.frontend.values import Value

# The operands that now agree, and the result's shape where ONNX cannot tell it.
Agreed = tuple[Sequence["Value"], Shape | None]


def agree(op: str, inputs: Sequence[Value | None], attributes: Mapping[str, Any]) -> tuple[list[Any], Shape | None]:
    if op not in _RULES:
        return list(inputs), None
    operands, shape = _RULES[op](*filter(None, inputs), **attributes)
    rest = iter(operands)
    return [value and next(rest) for value in inputs], shape


def relabelled(x: Value, shape: Sequence[Dim]) -> Value:
    """With other names for its sizes, which must be equal to them at run time."""
    for own, other in zip(x.shape, shape, strict=True):
        x.graph.same(own, other)
    if tuple(shape) == x.shape:
        return x
    return x.graph.add("Reshape", [x], {"relabels": 1}, [(x.dtype, shape)])[0]


def broadcast(*operands: Value, skipped: int = 0) -> list[Value]:
    """On each axis but the `skipped` last, their sizes are structurally equal, or 1."""
    values = list(operands)
    for axis in range(-max(value.rank for value in values), -skipped):
        lengths = [value.shape[axis] for value in values if value.rank >= -axis]
        leader = _leader(values, axis) if _are_independent(values[0].graph, lengths) else None
        length = leader.shape[axis] if leader else broadcast_size(values[0], lengths)
        values = [fitted(value, axis, length) if value.rank >= -axis else value for value in values]
    return values


def _leader(operands: Sequence[Value], axis: int) -> Value | None:
    """Feature maps or attention's scores beside smaller operands: a pass to stretch them would slow every layer."""
    counts = [hint_at_least(value.size, 2) for value in operands]
    largest = operands[counts.index(max(counts))]
    leads = counts.count(max(counts)) == 1 and largest.rank >= max(4, -axis) and largest.shape[axis] != 1
    return largest if leads else None


def _are_independent(g: Graph, lengths: Sequence[Dim]) -> bool:
    """Whether they are different axes of the inputs, or broadcasts of such. Then any of them may be 1 in a run."""
    open_ = set(lengths) - {1}
    return len(open_) > 1 and all(isinstance(n, Size) and n == _joint(g, [n]) for n in open_)


def _joint(g: Graph, lengths: Sequence[Dim]) -> Dim:
    """The broadcast of the inputs' axes that these depend on: the largest, or 0 beside an empty one."""
    involved = symbols(*lengths)
    parts: list[Dim] = sorted(
        {n for x in g.inputs for n in x.shape if isinstance(n, Size) and n.symbol in involved}, key=str
    )
    return smaller(reduce(larger, parts), MAX * reduce(smaller, parts)) if parts[1:] else next(iter(parts), 1)


def broadcast_size(x: Value, lengths: Sequence[Dim]) -> Dim:
    """The size that these broadcast to. Computed ones must be equal, or typically 1."""
    if _are_independent(x.graph, lengths):
        return _joint(x.graph, lengths)
    open_ = [n for n in lengths if n != 1]
    if len(set(open_)) > 1:
        open_ = [n for n in open_ if hint(n) != 1] or [n for n in open_ if bounds(n)[1] > 1] or open_
    return reduce(x.graph.same, open_) if open_ else 1


def fitted(x: Value, axis: int, length: Dim) -> Value:
    """Its axis has this length, or the length 1."""
    g, own, shape = x.graph, x.shape[axis], list(x.shape)
    if own in (1, length):
        return x
    if isinstance(own, Size) and bounds(own)[1] <= 1:
        shape[axis] = 1
    elif may_stretch(g, own, length):
        # Only a run can tell whether it is broadcast.
        require_broadcast(g, own, length)
        return g.keep("Gather", x, g.op("Min", g.iota(length), own - 1), axis=axis % x.rank)
    else:
        shape[axis] = length
    return relabelled(x, shape)


def may_stretch(g: Graph, own: Dim, length: Dim) -> bool:
    return own != 1 and (hint(own) == 1 != hint(length) or _are_independent(g, [own, length]))


def require_broadcast(g: Graph, own: Dim, length: Dim) -> None:
    holds = larger(equal(own, 1), equal(own, length))
    g.require(holds, f"{g.source} cannot broadcast a size of {{}} to {{}}", own, length)


def _elementwise(*operands: Value, **_: Any) -> Agreed:
    return broadcast(*operands), None


def _onto_first(x: Value, *others: Value, **_: Any) -> Agreed:
    def onto(value: Value) -> Value:
        for axis in range(-min(value.rank, x.rank), 0):
            value = fitted(value, axis, x.shape[axis])
        return value

    return [x, *map(onto, others)], x.shape


def with_size(x: Value, axis: int, length: Dim) -> Value:
    shape = list(x.shape)
    shape[axis] = length
    return relabelled(x, shape)


def _per_channel(x: Value, *parameters: Value, **_: Any) -> Agreed:
    channels = reduce(x.graph.same, [x.shape[1], *(value.shape[0] for value in parameters)])
    x = with_size(x, 1, channels)
    return [x, *(with_size(value, 0, channels) for value in parameters)], x.shape


def _normalised(x: Value, *parameters: Value, axis: int = -1, **_: Any) -> Agreed:
    x, *others = broadcast(x, *parameters)
    return [x, *others], x.shape


def _matmul(a: Value, b: Value) -> Agreed:
    inner = -min(b.rank, 2)
    depth = a.graph.same(a.shape[-1], b.shape[inner])
    return broadcast(with_size(a, -1, depth), with_size(b, inner, depth), skipped=2), None


def _concat(*parts: Value, axis: int) -> Agreed:
    sizes = list(zip(*(part.shape for part in parts), strict=True))
    shape = tuple(sum(ns) if index == axis else reduce(parts[0].graph.same, ns) for index, ns in enumerate(sizes))
    return [relabelled(part, (*shape[:axis], part.shape[axis], *shape[axis + 1 :])) for part in parts], shape


def _position(x: Value, *, axis: int = 0, **_: Any) -> Agreed:
    g, others = x.graph, math.prod(n for index, n in enumerate(x.shape) if index != axis % x.rank)
    g.require(larger(at_most(1, x.shape[axis]), at_most(others, 0)), f"{g.source} chooses from an empty axis")
    return [x], None


def _inside(x: Value, indices: Value, axis: int) -> None:
    g = x.graph
    for index, (own, length) in enumerate(zip(indices.shape, x.shape, strict=True)):
        if index != axis % x.rank:
            message = f"{g.source} has {{}} indices along an axis of size {{}}"
            g.require(at_most(own, length), message, own, length)


def _gather_elements(x: Value, indices: Value, *, axis: int = 0) -> Agreed:
    _inside(x, indices, axis)
    return [x, indices], indices.shape


def _scatter_elements(x: Value, indices: Value, updates: Value, *, axis: int = 0, **_: Any) -> Agreed:
    _inside(x, indices, axis)
    return [x, indices, relabelled(updates, indices.shape)], x.shape


def _gather_nd(x: Value, indices: Value, *, batch_dims: int = 0) -> Agreed:
    indices = relabelled(indices, (*x.shape[:batch_dims], *indices.shape[batch_dims:]))
    return [x, indices], (*indices.shape[:-1], *x.shape[batch_dims + indices.shape[-1] :])


def _scatter_nd(x: Value, indices: Value, updates: Value, **_: Any) -> Agreed:
    return [x, indices, relabelled(updates, (*indices.shape[:-1], *x.shape[indices.shape[-1] :]))], x.shape


_BROADCASTING = """
    Add And BitShift BitwiseAnd BitwiseOr BitwiseXor Div Equal Greater GreaterOrEqual Less LessOrEqual Max Min Mod Mul
    Or Pow Sub Where Xor
"""
_RULES: dict[str, Callable[..., Agreed]] = {
    **dict.fromkeys(_BROADCASTING.split(), _elementwise),
    **dict.fromkeys(("BatchNormalization", "InstanceNormalization"), _per_channel),
    **dict.fromkeys(("LayerNormalization", "RMSNormalization"), _normalised),
    **dict.fromkeys(("ArgMax", "ArgMin"), _position),
    "Concat": _concat,
    "GatherElements": _gather_elements,
    "GatherND": _gather_nd,
    "MatMul": _matmul,
    "PRelu": _onto_first,
    "ScatterElements": _scatter_elements,
    "ScatterND": _scatter_nd,
}
