"""Rules for operators that rearrange, repeat or convert a tensor."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from onnx.helper import tensor_dtype_to_np_dtype

from tvmflow.compiler.frontend import shapes
from tvmflow.compiler.frontend.graph import Graph
from tvmflow.compiler.frontend.limits import MAX_ITERATIONS, check_size
from tvmflow.compiler.frontend.rules.constants import diagonals, is_signed, lengths_in
from tvmflow.compiler.frontend.rules.registry import require, rule
from tvmflow.compiler.frontend.values import Value
from tvmflow.compiler.sizes import (
    Dim,
    Size,
    at_most,
    bounds,
    choose,
    equal,
    hint,
    is_static,
    larger,
    surely_at_most,
    symbols,
)


def axis_of(axis: int, rank: int) -> int:
    if not -rank <= axis < rank:
        raise ValueError(f"axis {axis} is outside a tensor of rank {rank}")
    return axis % rank


@rule("Identity")
def identity(g: Graph, x: Any) -> Any:
    return x


@rule("Dropout")
def dropout(
    g: Graph, x: Value, ratio: Value | None = None, training: Value | None = None, *, seed: int = 0
) -> tuple[Value, Value]:
    require(not (training and training.array.any()) or (ratio and not ratio.array.any()), "training mode")
    return x, g.filled(x.shape, True, bool)


@rule("Cast")
def cast(g: Graph, x: Value, *, to: int, saturate: int = 1, round_mode: str = "up") -> Value:
    if x.dtype == tensor_dtype_to_np_dtype(to):
        return x
    if x.wide and x.dtype.kind in "iu" and to == onnx.TensorProto.FLOAT:
        return x.wide
    if x.is_constant:
        modes = {"to": to, "saturate": saturate, "round_mode": round_mode}
        return g.fold("Cast", [x], modes, 1, onnx.defs.onnx_opset_version())[0]
    return g.keep("Cast", x, to=to)


@rule("CastLike")
def cast_like(g: Graph, x: Value, like: Value, *, saturate: int = 1, round_mode: str = "up") -> Value:
    return cast(g, x, to=like.type.tensor_type.elem_type, saturate=saturate, round_mode=round_mode)


@rule("Reshape")
def reshape(g: Graph, x: Value, shape: Value, *, allowzero: int = 0) -> Value:
    sizes = shape.dims
    if any(map(is_signed, sizes)):
        return _reshaped(g, x, _resolved(g, x, sizes, allowzero))
    for n in sizes:
        if isinstance(n, Size):
            g.require(at_most(0, n), f"{g.source} gets the negative size {{}}", n)
    return _reshaped(g, x, sizes if allowzero else _with_zeros_copied(g, x, sizes))


def _with_zeros_copied(g: Graph, x: Value, sizes: list[Dim]) -> list[Dim]:
    """An entry of 0 stands for x's own size, also where only a run finds that it is 0."""
    sizes, own_symbols = [x.shape[axis] if n == 0 else n for axis, n in enumerate(sizes)], symbols(*x.shape)
    for axis, (n, own) in enumerate(zip(list(sizes), x.shape, strict=False)):
        # An entry that follows from x's own sizes is 0 only where x has too few elements to copy any.
        if symbols(n) <= own_symbols or surely_at_most(1, n):
            continue
        if math.prod([*sizes[:axis], own, *sizes[axis + 1 :]]) == x.size:
            fits = larger(equal(n, 0), equal(n, own))
            g.require(fits, f"{g.source} needs the size {{}} for axis {axis}, and gets {{}}", own, n)
            sizes[axis] = own
        else:
            sizes[axis] = n + at_most(n, 0) * own
    return sizes


def _resolved(g: Graph, x: Value, sizes: list[Dim], allowzero: int) -> list[Dim]:
    """Of a shape in which only a run knows which entries are 0 or -1."""
    if not allowzero:
        copied = zip(sizes, x.shape, strict=False)
        sizes[: x.rank] = [choose(equal(n, 0), own, n) if is_signed(n) or n == 0 else n for n, own in copied]
    signed = [n for n in sizes if is_signed(n)]
    for n in signed:
        g.require(at_most(0 if -1 in sizes else -1, n), f"{g.source} gets the negative size {{}}", n)
    if -1 in sizes:
        return [g.named(larger(n, 0)) if n in signed else n for n in sizes]
    given = [g.named(abs(n)) if n in signed else n for n in sizes]
    rest = g.named(x.size // math.prod(given))
    g.require(at_most(sum(at_most(n, -1) for n in signed), 1), f"{g.source} gets more than one size of -1")
    return [g.named(choose(at_most(n, -1), rest, m)) if n in signed else m for n, m in zip(sizes, given, strict=True)]


def _reshaped(g: Graph, x: Value, sizes: Sequence[Dim]) -> Value:
    if -1 in sizes:
        rest = -math.prod(sizes)
        if isinstance(rest, Size):
            g.require(at_most(1, rest), f"{g.source} cannot infer a size beside one of 0")
        sizes = [x.size // rest if n == -1 else n for n in sizes]
    total = math.prod(sizes)
    if (total != x.size and is_static(total, x.size)) or any(isinstance(n, int) and n < 0 for n in sizes):
        raise ValueError(f"a tensor of shape {list(x.shape)} cannot become {list(sizes)}; are the input shapes right?")
    if total != x.size:
        g.same(x.size, total, f"{g.source} cannot arrange {{}} elements in a shape of {{}}")
    return g.reshaped(x, sizes)


@rule("Flatten")
def flatten(g: Graph, x: Value, *, axis: int = 1) -> Value:
    return _reshaped(g, x, [math.prod(x.shape[:axis]), math.prod(x.shape[axis:])])


@rule("Squeeze")
def squeeze(g: Graph, x: Value, axes: Value | None = None) -> Value:
    if axes:
        dropped = [axis_of(axis, x.rank) for axis in axes.ints]
    else:
        # The rank cannot change from run to run, so it is the typical one.
        dropped = [axis for axis, n in enumerate(x.shape) if hint(n) == 1]
        for n in x.shape:
            if hint(n) != 1:
                g.require(1 - equal(n, 1), f"{g.source} would drop an axis of size 1, which this build keeps")
    for axis in dropped:
        if isinstance(x.shape[axis], Size):
            g.same(x.shape[axis], 1, f"{g.source} drops an axis of size {{}}, which must be {{}}")
    if not x.is_static:
        return g.reshaped(x, [n for axis, n in enumerate(x.shape) if axis not in dropped])
    return _reshaped(g, x, [n for axis, n in enumerate(x.shape) if axis not in dropped])


@rule("Unsqueeze")
def unsqueeze(g: Graph, x: Value, axes: Value) -> Value:
    sizes = list(x.shape)
    for axis in sorted(axis_of(axis, x.rank + axes.size) for axis in axes.ints):
        sizes.insert(axis, 1)
    return _reshaped(g, x, sizes)


@rule("Transpose")
def transpose(g: Graph, x: Value, *, perm: list[int] | None = None) -> Value:
    order = perm or list(reversed(range(x.rank)))
    if x.producer and x.producer.op == "Transpose":
        order = [x.producer.attributes["perm"][axis] for axis in order]
        x = x.input_of("Transpose") or x
    return x if order == list(range(x.rank)) else g.keep("Transpose", x, perm=order)


@rule("Expand")
def expand(g: Graph, x: Value, shape: Value) -> Value:
    return expanded(x, lengths_in(shape))


def expanded(x: Value, lengths: Sequence[Dim]) -> Value:
    """Broadcast with a tensor of this shape."""
    g, sizes = x.graph, [*[1] * (x.rank - len(lengths)), *lengths]
    if x.is_static and is_static(*sizes):
        sizes = list(np.broadcast_shapes(x.shape, tuple(map(int, sizes))))
    for axis in range(-x.rank, 0):
        wanted, sizes[axis] = sizes[axis], shapes.broadcast_size(x, [x.shape[axis], sizes[axis]])
        if shapes.may_stretch(g, wanted, sizes[axis]):
            shapes.require_broadcast(g, wanted, sizes[axis])
        elif wanted not in (1, sizes[axis]) and bounds(wanted)[1] <= 1:
            g.same(wanted, 1)
        x = shapes.fitted(x, axis, sizes[axis])
    check_size(sizes, x.dtype)
    if math.prod(sizes) == x.size:
        return g.reshaped(x, sizes)
    if x.is_static and is_static(*sizes):
        return g.keep("Expand", x, sizes)
    return g.add("Expand", [x], {}, [(x.dtype, sizes)])[0] if 0 not in sizes else g.filled(sizes, 0, x.dtype)


@rule("Tile")
def tile(g: Graph, x: Value, repeats: Value) -> Value:
    counts = lengths_in(repeats)
    check_size([*x.shape, *counts], x.dtype)
    if set(counts) <= {1}:
        return x
    if x.is_static and is_static(*counts):
        return g.keep("Tile", x, counts)
    pairs = list(zip(counts, x.shape, strict=True))
    spread = g.reshaped(x, [size for count, n in pairs for size in ((n,) if count == 1 else (1, n))])
    copies = expanded(spread, [size for count, n in pairs for size in ((n,) if count == 1 else (count, n))])
    return g.reshaped(copies, [count * n for count, n in pairs])


@rule("Concat")
def concat(g: Graph, *parts: Value, axis: int) -> Value:
    filled = [part for part in parts if part.size] or parts
    return filled[0] if len(filled) == 1 else g.keep("Concat", *filled, axis=axis_of(axis, filled[0].rank))


@rule("Trilu")
def trilu(g: Graph, x: Value, k: Value | None = None, *, upper: int = 1) -> Value:
    return g.op("Where", g.op("GreaterOrEqual" if upper else "LessOrEqual", diagonals(x), k or 0), x, 0)


@rule("DepthToSpace")
def depth_to_space(g: Graph, x: Value, *, blocksize: int, mode: str = "DCR") -> Value:
    require(mode in ("DCR", "CRD"), f"the mode {mode!r}")
    (n, _, height, width), b = x.shape, blocksize
    if mode == "DCR":
        blocks = x.reshape(n, b, b, -1, height, width).transpose(0, 3, 4, 1, 5, 2)
    else:
        blocks = x.reshape(n, -1, b, b, height, width).transpose(0, 1, 4, 2, 5, 3)
    return blocks.reshape(n, -1, height * b, width * b)


@rule("SpaceToDepth")
def space_to_depth(g: Graph, x: Value, *, blocksize: int, mode: str = "DCR") -> Value:
    require(mode in ("DCR", "CRD"), f"the mode {mode!r}")
    (n, channels, height, width), b = x.shape, blocksize
    order = (0, 3, 5, 1, 2, 4) if mode == "DCR" else (0, 1, 3, 5, 2, 4)
    blocks = x.reshape(n, channels, height // b, b, width // b, b).transpose(*order)
    return blocks.reshape(n, -1, height // b, width // b)


def stack(g: Graph, parts: Sequence[Value], axis: int = 0) -> Value:
    return g.op("Concat", *(g.op("Unsqueeze", part, [axis]) for part in parts), axis=axis)


def unstack(x: Value, axis: int = 0) -> list[Value]:
    require(x.shape[axis] <= MAX_ITERATIONS, f"unrolling more than {MAX_ITERATIONS:,} steps")
    return [x.graph.op("Squeeze", x.slice(axis, index, index + 1), [axis]) for index in range(x.shape[axis])]


def positions(x: Value, axis: int) -> Value:
    """0, 1, 2... shaped to broadcast along an axis of x."""
    return x.graph.iota(x.shape[axis]).along(axis, x.rank)
