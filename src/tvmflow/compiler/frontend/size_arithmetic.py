"""Computes on the small tensors whose values follow from sizes, so that a model's shape arithmetic leaves no nodes."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray
from onnx.helper import tensor_dtype_to_np_dtype

from tvmflow.compiler.sizes import (
    MAX,
    Dim,
    Size,
    Symbol,
    at_most,
    bounds,
    ceil_div,
    choose,
    equal,
    is_static,
    larger,
    smaller,
    surely_at_most,
    symbols,
)

if TYPE_CHECKING:
    from tvmflow.compiler.frontend.graph import Graph
    from tvmflow.compiler.frontend.values import Value

Entries = NDArray[Any]

MAX_ENTRIES = 64
_EXACT_IN_FLOAT32 = 2**24
_MAX_FACTOR = 2**12  # of a float constant's numerator and denominator; with more, its products are rounded
_MAX_DEPTH = 24


class _UnknownError(Exception):
    """No size stands for the result."""


@dataclass(frozen=True)
class Ratio:
    """A float that follows from sizes, as long as none of `peaks` is too large for a float to hold."""

    top: Dim
    bottom: int = 1
    peaks: frozenset[Dim] = frozenset()

    @property
    def exact(self) -> Ratio:
        """A quotient that a float only comes close to still has the right floor and ceiling, but nothing else."""
        if self.bottom & (self.bottom - 1):
            raise _UnknownError
        return self


def is_small(value: Value) -> bool:
    return is_static(*value.shape) and value.size <= MAX_ENTRIES


def symbols_in(values: Iterable[Any]) -> set[Symbol]:
    """In the shapes and the entries of these tensors and sequences."""
    found: set[Symbol] = set()
    for value in filter(None, values):
        if isinstance(value, list):
            found |= symbols_in(value)
        elif hasattr(value, "entries"):
            found |= symbols(*value.shape, *(() if value.entries is None else value.entries.ravel()))
    return found


def known_entries(value: Value) -> Entries | None:
    """Dims, or for a float tensor Ratios."""
    if not value.is_constant:
        return value.ratios if value.dtype.kind == "f" else value.entries
    if not is_small(value) or value.dtype.kind not in "iubf":
        return None
    if value.dtype.kind != "f":
        return _array([int(n) for n in value.array.ravel()], value.shape)
    if not np.isfinite(value.array).all():
        return None
    pairs = [float(number).as_integer_ratio() for number in value.array.ravel()]
    if any(bottom > _MAX_FACTOR or abs(top) > _EXACT_IN_FLOAT32 for top, bottom in pairs):
        return None
    return _array([Ratio(*pair) for pair in pairs], value.shape)


def evaluate(op: str, inputs: Sequence[Value | None], attributes: Mapping[str, Any]) -> Entries | None:
    """The result's entries, where those of the inputs give them."""
    if not all(value is None or value.is_constant or known_entries(value) is not None for value in inputs):
        return None
    return _evaluated(op, inputs, attributes, known_entries)


def read_entries(value: Value, saturated: bool = False, depth: int = 0) -> Entries:
    """With a new symbol for each number that only a run knows. If `saturated`, it is clipped to what a size can be.

    What is read is the source of the arithmetic, not its result, so known entries stay known and related ones related.
    """
    g, node = value.graph, value.producer
    if value.is_constant:
        return _array(value.ints, value.shape)
    if value.entries is not None:
        return value.entries
    if (found := g.recall(("entries", value, False))) is not None:
        return np.asarray(found)
    operands = list(filter(None, node.inputs)) if node else []
    is_arithmetic = depth < _MAX_DEPTH and all(is_small(x) and x.dtype.kind in "ib" for x in (value, *operands))
    if node and is_arithmetic and node.op in (_PICKING if saturated else _TRACED):
        found = _evaluated(node.op, node.inputs, node.attributes, lambda x: read_entries(x, saturated, depth + 1))
    if found is None:
        found = g.recall(("entries", value, saturated))
    if found is None:
        numbers = g.op("Max", g.op("Min", value.cast(np.int64), MAX), -MAX) if saturated else value
        low, high = (0, 1) if value.dtype == np.bool_ else (0 if value.dtype.kind == "u" else -MAX, MAX)
        hints = [max(low, min(n, high)) for n in g.observed_values(value) or [1] * value.size]
        found = _array(g.read_sizes(numbers, hints, low, high), value.shape)
    g.remember(("entries", value, saturated), found)
    return np.asarray(found)


def extent(value: Value, depth: int = 0) -> tuple[Dim, Dim] | None:
    """The least and the greatest number in an integer tensor that is not empty, where sizes tell them."""
    if value.is_constant:
        return (int(value.array.min()), int(value.array.max())) if value.size else None
    if value.entries is not None:
        return reduce(smaller, value.entries.ravel()), reduce(larger, value.entries.ravel())
    if not (node := value.producer) or value.dtype.kind != "i" or value.dtype.itemsize < 4 or depth > _MAX_DEPTH:
        return None
    if node.op == "Iota":
        return 0, value.size - 1
    x, y = [*node.inputs, None, None][:2]
    if x and x.dtype.kind == "i" and node.op in ("Cast", "Expand", "Reshape", "Transpose"):
        return extent(x, depth + 1)
    if not (x and y and node.op in ("Add", "Mul", "Sub")):
        return None
    # Only if every element of one meets every element of the other are the extremes reached.
    is_outer = all(1 in pair for pair in zip(x.shape[::-1], y.shape[::-1], strict=False))
    if is_outer and (a := extent(x, depth + 1)) and (b := extent(y, depth + 1)):
        if node.op != "Mul":
            return (a[0] + b[0], a[1] + b[1]) if node.op == "Add" else (a[0] - b[1], a[1] - b[0])
        if surely_at_most(0, a[0]) and surely_at_most(0, b[0]):
            return a[0] * b[0], a[1] * b[1]
    return None


def rounded(g: Graph, ratio: Ratio, rounding: Callable[[Dim, Dim], Dim]) -> Dim:
    """The whole number that a run gets too."""
    for peak in sorted(ratio.peaks, key=str):
        holds = smaller(at_most(peak, _EXACT_IN_FLOAT32), at_most(-_EXACT_IN_FLOAT32, peak))
        g.require(holds, f"{g.source} computes a size from {{}}, which a float cannot hold exactly", peak)
    return rounding(ratio.top, ratio.bottom)


def truncated(a: Dim, b: Dim) -> Dim:
    """a / b, rounded towards zero."""
    if surely_at_most(0, b):
        return larger(a, 0) // b - larger(-a, 0) // b
    if surely_at_most(b, 0):
        return -truncated(a, -b)
    raise _UnknownError


def _array(items: Sequence[Any], shape: Sequence[int]) -> Entries:
    array = np.empty(len(items), object)
    array[:] = items
    return array.reshape(shape)


def _each(function: Callable[..., Any], *arrays: Entries) -> Entries:
    arrays = np.broadcast_arrays(*arrays)
    return _array([function(*items) for items in zip(*(x.ravel() for x in arrays), strict=True)], arrays[0].shape)


def _evaluated(
    op: str,
    inputs: Sequence[Value | None],
    attributes: Mapping[str, Any],
    entries_of: Callable[[Value], Entries | None],
) -> Entries | None:
    if not (op in _MOVING or op in _ON_DIMS or op in _ON_RATIOS or op in _REDUCING or op == "Cast"):
        return None
    arrays: list[Any] = [value and entries_of(value) for value in inputs]
    if any(value and array is None for value, array in zip(inputs, arrays, strict=True)):
        return None
    x = inputs[-1 if op == "Where" else 0]
    assert x
    try:
        if op in _MOVING:
            result = _MOVING[op](*arrays, **attributes)
        elif op == "Cast":
            result = _each(lambda item: _cast(x.graph, item, tensor_dtype_to_np_dtype(attributes["to"])), arrays[0])
        elif x.dtype.kind == "f":
            result = _each(_ON_RATIOS[op], *arrays) if op in _ON_RATIOS and x.dtype.itemsize >= 4 else None
        elif x.dtype.kind == "u" or (x.dtype.kind == "i" and x.dtype.itemsize < 4):
            result = None  # which may wrap around
        elif op in _REDUCING:
            axes, function = _numbers(arrays[1]), np.frompyfunc(_REDUCING[op], 2, 1)
            result = arrays[0]
            for axis in sorted(axes, reverse=True):
                result = np.asarray(function.reduce(result, axis, keepdims=bool(attributes["keepdims"])), object)
        elif op in _ON_DIMS and all(value is None or value.dtype.kind != "f" for value in inputs):
            absent = np.array(None)
            result = _each(lambda *ns: _ON_DIMS[op](*ns, **attributes), *(absent if a is None else a for a in arrays))
        else:
            result = None
    except _UnknownError:
        return None
    result = None if result is None else np.asarray(result, object)
    return result if result is not None and result.size <= MAX_ENTRIES else None


def _numbers(array: Entries) -> list[int]:
    if not is_static(*array.ravel()):
        raise _UnknownError
    return list(array.ravel())


def _cast(g: Graph, item: Dim | Ratio, dtype: np.dtype[Any]) -> Dim | Ratio:
    if dtype.kind == "f":
        if dtype.itemsize < 4:
            raise _UnknownError
        return item.exact if isinstance(item, Ratio) else _ratio(item, 1)
    if dtype.kind == "b":
        return 1 - equal(item.top if isinstance(item, Ratio) else item, 0)
    if dtype.kind not in "iu":
        raise _UnknownError
    number = rounded(g, item, truncated) if isinstance(item, Ratio) else item
    (low, high), limits = bounds(number), np.iinfo(dtype)
    if low < limits.min or high > limits.max:
        if not isinstance(number, Size) or dtype.kind == "u" or dtype.itemsize < 4:
            raise _UnknownError
        if dtype.itemsize == 4:
            holds = smaller(at_most(number, int(limits.max)), at_most(int(limits.min), number))
            g.require(holds, f"{g.source} casts the size {{}} to {dtype}, which cannot hold it", number)
    return number


def _ratio(top: Dim, bottom: int, *sources: Ratio) -> Ratio:
    if abs(bottom) > _MAX_FACTOR or not bottom:
        raise _UnknownError
    top = -top if bottom < 0 else top
    return Ratio(top, abs(bottom), frozenset([top]).union(*(source.peaks for source in sources)))


def _aligned(function: Callable[[Dim, Dim], Dim]) -> Callable[[Ratio, Ratio], Ratio]:
    def apply(a: Ratio, b: Ratio) -> Ratio:
        bottom = math.lcm(a.exact.bottom, b.exact.bottom)
        return _ratio(function(a.top * (bottom // a.bottom), b.top * (bottom // b.bottom)), bottom, a, b)

    return apply


def _divided(a: Ratio, b: Ratio) -> Ratio:
    if isinstance(b.top, Size):
        raise _UnknownError
    return _ratio(a.exact.top * b.exact.bottom, a.bottom * b.top, a, b)


def _modulo(a: Dim, b: Dim, fmod: int = 0) -> Dim:
    if isinstance(b, Size) and not surely_at_most(0, b):
        raise _UnknownError
    return a - b * (truncated(a, b) if fmod else a // b)


def _clip(x: Dim, low: Dim | None = None, high: Dim | None = None) -> Dim:
    x = x if low is None else larger(x, low)
    return x if high is None else smaller(x, high)


def _slice(x: Entries, *operands: Entries) -> Entries:
    spans = [slice(None)] * x.ndim
    for start, end, axis, step in zip(*map(_numbers, operands), strict=True):
        spans[axis] = slice(start, end, step)
    return x[tuple(spans)]


def _gather(x: Entries, indices: Entries, axis: int) -> Any:
    return x.take(np.array(_numbers(indices), np.int64).reshape(indices.shape), axis)


def _pad(x: Entries, widths: Entries, fill: Entries | None = None) -> Entries:
    before, after = np.reshape(_numbers(widths), (2, -1))
    if isinstance(x.flat[0], Ratio) or math.prod(x.shape + before + after) > MAX_ENTRIES:
        raise _UnknownError
    padded = np.full(x.shape + before + after, 0 if fill is None else fill.item(), object)
    padded[tuple(map(slice, before, before + x.shape))] = x
    return padded


def _tile(x: Entries, repeats: Entries) -> Entries:
    if x.size * math.prod(_numbers(repeats)) > MAX_ENTRIES:
        raise _UnknownError
    return np.tile(x, _numbers(repeats))


def _expand(x: Entries, shape: Entries | None = None) -> Entries:
    if shape is None:
        raise _UnknownError
    return np.broadcast_to(x, _numbers(shape))


def _reshape(x: Entries, shape: Entries | None = None) -> Entries:
    if shape is None:
        raise _UnknownError
    return x.reshape(_numbers(shape))


_MOVING: dict[str, Callable[..., Any]] = {
    "Concat": lambda *parts, axis: np.concatenate(parts, axis),
    "Expand": _expand,
    "Gather": _gather,
    "Pad": _pad,
    "Reshape": _reshape,
    "Slice": _slice,
    "Tile": _tile,
    "Transpose": lambda x, perm: x.transpose(perm),
}
_ON_DIMS: dict[str, Callable[..., Dim]] = {
    "Abs": abs,
    "Add": operator.add,
    "And": smaller,
    "Clip": _clip,
    "Div": truncated,
    "Equal": equal,
    "Greater": lambda a, b: at_most(b + 1, a),
    "GreaterOrEqual": lambda a, b: at_most(b, a),
    "Less": lambda a, b: at_most(a + 1, b),
    "LessOrEqual": at_most,
    "Max": larger,
    "Min": smaller,
    "Mod": _modulo,
    "Mul": operator.mul,
    "Neg": operator.neg,
    "Not": lambda a: 1 - a,
    "Or": larger,
    "Relu": lambda a: larger(a, 0),
    "Sign": lambda a: _clip(a, -1, 1),
    "Sub": operator.sub,
    "Where": choose,
    "Xor": lambda a, b: 1 - equal(a, b),
}
_ON_RATIOS: dict[str, Callable[..., Ratio]] = {
    "Add": _aligned(operator.add),
    "Ceil": lambda a: _ratio(ceil_div(a.top, a.bottom), 1, a),
    "Div": _divided,
    "Floor": lambda a: _ratio(a.top // a.bottom, 1, a),
    "Max": _aligned(larger),
    "Min": _aligned(smaller),
    "Mul": lambda a, b: _ratio(a.exact.top * b.exact.top, a.bottom * b.bottom, a, b),
    "Neg": lambda a: _ratio(-a.top, a.bottom, a),
    "Sub": _aligned(operator.sub),
}
_REDUCING: dict[str, Callable[[Dim, Dim], Dim]] = {
    "ReduceMax": larger,
    "ReduceMin": smaller,
    "ReduceProd": operator.mul,
    "ReduceSum": operator.add,
}
# The operators that `read_entries` looks through.
_PICKING = {"Cast", "Concat", "Expand", "Reshape", "Slice", "Transpose"}
_TRACED = _PICKING | {"Add", "Equal", "Gather", "Mul", "Neg", "Sub", "Where"}
