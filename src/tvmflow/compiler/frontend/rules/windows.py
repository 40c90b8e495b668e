"""Rules for convolutions and pools: all that is implicit in their geometry becomes explicit."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from tvmflow.compiler.frontend.graph import Graph
from tvmflow.compiler.frontend.rules.registry import require, rule
from tvmflow.compiler.frontend.shapes import with_size
from tvmflow.compiler.frontend.values import Value
from tvmflow.compiler.sizes import Dim, at_most, ceil_div, is_static, larger, smaller
from tvmflow.support.errors import UnsupportedError

Ints = list[int] | None
Geometry = dict[str, list[Any]]  # the pads may be sizes that only a run knows


class Sliding(NamedTuple):
    """A window's geometry along one axis."""

    length: Any
    kernel: int
    stride: int
    dilation: int
    before: Any
    after: Any

    @property
    def span(self) -> int:
        return (self.kernel - 1) * self.dilation + 1

    @property
    def room(self) -> Any:
        """How far the window can move."""
        return self.length + self.before + self.after - self.span

    def count(self, ceil_mode: int = 0) -> Any:
        if not ceil_mode:
            return self.room // self.stride + 1
        count = ceil_div(self.room, self.stride) + 1
        if is_static(self.after) and self.after + self.stride <= self.span:
            return count
        # No window is added that would start in the padding.
        return larger(self.count(), smaller(count, ceil_div(self.length + self.before, self.stride)))


def axes_of(lengths: Sequence[Dim], geometry: Geometry) -> Iterator[Sliding]:
    pads, rank = geometry["pads"], len(lengths)
    steps = (geometry[name] for name in ("kernel_shape", "strides", "dilations"))
    return (Sliding(*axis) for axis in zip(lengths, *steps, pads[:rank], pads[rank:], strict=True))


def _halves(totals: Sequence[Dim], auto_pad: str) -> list[Dim]:
    small, large = [total // 2 for total in totals], [total - total // 2 for total in totals]
    return small + large if auto_pad == "SAME_UPPER" else large + small


def window(x: Value, kernel: Sequence[int], auto_pad: str = "NOTSET", **given: list[Any]) -> Geometry:
    """The explicit attributes of a sliding window, from a node's own."""
    if unknown := sorted(given.keys() - {"kernel_shape", "pads", "strides", "dilations"}):
        raise UnsupportedError(f"the attribute {unknown[0]} is not supported")
    require(auto_pad in ("NOTSET", "", "VALID", "SAME_UPPER", "SAME_LOWER"), f"auto_pad={auto_pad!r}")
    if list(given.get("kernel_shape") or kernel) != list(kernel):
        raise ValueError(f"its kernel_shape {given['kernel_shape']} is not that of its weights, {list(kernel)}")
    strides, dilations = (given.get(name) or [1] * len(kernel) for name in ("strides", "dilations"))
    pads = auto_pad != "VALID" and given.get("pads")
    geometry = {"kernel_shape": list(map(int, kernel)), "strides": strides, "dilations": dilations}
    geometry["pads"] = pads or [0] * 2 * len(kernel)
    if auto_pad.startswith("SAME"):
        totals = [larger(0, a.span - 1 - (a.length - 1) % a.stride) for a in axes_of(x.shape[2:], geometry)]
        geometry["pads"] = _halves(totals, auto_pad)
    return geometry


def _counts(x: Value, geometry: Geometry, auto_pad: str = "NOTSET", ceil_mode: int = 0) -> list[Dim]:
    axes = axes_of(x.shape[2:], geometry)
    return [ceil_div(a.length, a.stride) if auto_pad.startswith("SAME") else a.count(ceil_mode) for a in axes]


def _kept(g: Graph, op: str, inputs: Sequence[Value | None], shape: Sequence[Dim], **attributes: Any) -> Value:
    x = inputs[0]
    assert x
    if is_static(*x.shape, *shape):
        return g.keep(op, *inputs, **attributes)
    for axis, count in enumerate(shape[2:], 2):
        message = f"{g.source} gets an input that is too small for its window: {{}} along axis {axis}"
        g.require(at_most(1, count), message, x.shape[axis])
    return g.add(op, inputs, attributes, [(x.dtype, shape)])[0]


def _fitted(x: Value, w: Value, channels: Dim) -> Value:
    require(3 <= x.rank <= 5, f"an input of rank {x.rank}")
    if is_static(x.shape[1], channels) and x.shape[1] != channels:
        raise ValueError(f"weights of shape {list(w.shape)} do not fit an input of shape {list(x.shape)}")
    return with_size(x, 1, channels)


@rule("Conv")
def conv(
    g: Graph, x: Value, w: Value, bias: Value | None = None, *, auto_pad: str = "NOTSET", group: int = 1, **sliding: Any
) -> Value:
    x = _fitted(x, w, w.shape[1] * group)
    geometry = window(x, w.shape[2:], auto_pad, **sliding)
    shape = (x.shape[0], w.shape[0], *_counts(x, geometry, auto_pad))
    return _kept(g, "Conv", [x, w, bias and with_size(bias, 0, w.shape[0])], shape, group=group, **geometry)


@rule("ConvTranspose")
def conv_transpose(
    g: Graph,
    x: Value,
    w: Value,
    bias: Value | None = None,
    *,
    auto_pad: str = "NOTSET",
    group: int = 1,
    output_padding: Ints = None,
    output_shape: Ints = None,
    **sliding: Any,
) -> Value:
    x, rank = _fitted(x, w, w.shape[0]), x.rank - 2
    geometry = window(x, w.shape[2:], auto_pad, **sliding)
    axes, extra = list(axes_of(x.shape[2:], geometry)), list[Dim](output_padding or [0] * rank)
    full = [(a.length - 1) * a.stride + a.span + more for a, more in zip(axes, extra, strict=True)]
    counts = [n - a.before - a.after for a, n in zip(axes, full, strict=True)]
    if output_shape or auto_pad.startswith("SAME"):
        stretched = [smaller(a.length * a.stride, n) for a, n in zip(axes, full, strict=True)]
        counts = list(output_shape[-rank:] if output_shape else stretched)
        excess = [n - count for n, count in zip(full, counts, strict=True)]
        geometry["pads"] = _halves([larger(n, 0) for n in excess], auto_pad)
        # An output longer than the full result grows at its end.
        extra = [more + larger(-n, 0) for more, n in zip(extra, excess, strict=True)]
    shape = (x.shape[0], w.shape[1] * group, *counts)
    return _kept(g, "ConvTranspose", [x, w, bias], shape, group=group, output_padding=extra, **geometry)


def _pool_window(
    x: Value, kernel: list[int], auto_pad: str = "NOTSET", ceil_mode: int = 0, **sliding: list[int]
) -> tuple[Geometry, int, tuple[Dim, ...]]:
    """With `ceil_mode` set only where it may add a window, and the output's shape."""
    geometry = window(x, kernel, auto_pad, **sliding)
    plain, counts = (_counts(x, geometry, auto_pad, mode) for mode in (0, ceil_mode and auto_pad != "VALID"))
    return geometry, int(counts != plain), (*x.shape[:2], *counts)


def window_places(g: Graph, axes: Sequence[Sliding], counts: Sequence[Dim]) -> list[Value]:
    """For each axis, the coordinates that the windows read. They broadcast to [*counts, *kernel]."""
    rank = 2 * len(axes)
    return [
        (g.iota(count) * a.stride - a.before).along(index, rank)
        + g.constant(np.arange(a.kernel) * a.dilation).along(len(axes) + index, rank)
        for index, (a, count) in enumerate(zip(axes, counts, strict=True))
    ]


def ravelled(g: Graph, places: Sequence[Value], lengths: Sequence[Dim]) -> tuple[Value, Value]:
    """The row-major number of the nearest position inside these lengths, and whether that is the place itself."""
    number, inside = g.constant(0, np.int64), g.constant(True)
    for place, length in zip(places, lengths, strict=True):
        nearest = g.op("Max", g.op("Min", place, g.sizes(length - 1)), 0)
        number, inside = number * g.sizes(length) + nearest, g.op("And", inside, g.op("Equal", nearest, place))
    return number, inside


@rule("MaxPool")
def max_pool(
    g: Graph, x: Value, *, kernel_shape: list[int], storage_order: int = 0, outputs: int, **sliding: Any
) -> tuple[Value, ...]:
    geometry, ceil_mode, shape = _pool_window(x, kernel_shape, **sliding)
    y = _kept(g, "MaxPool", [x], shape, ceil_mode=ceil_mode, **geometry)
    if outputs == 1:
        return (y,)
    # Lists the positions in each window, and takes the first that holds the maximum.
    lengths, planes = x.shape[2:], x.shape[:2]
    places = window_places(g, list(axes_of(lengths, geometry)), y.shape[2:])
    count, taps = math.prod(y.shape[2:]), math.prod(kernel_shape)
    flat, inside = (value.reshape(count, taps) for value in ravelled(g, places, lengths))
    values = g.op("Gather", x.reshape(*planes, math.prod(lengths)), flat, axis=2)
    hits = g.op("Equal", values, y.reshape(*planes, count, 1))
    hits = g.op("Or", hits, g.op("IsNaN", values)) if x.dtype.kind == "f" else hits
    chosen = g.op("ArgMax", g.op("And", hits, inside).cast(np.int32), axis=3, keepdims=0) + g.iota(count) * taps
    numbers = ravelled(g, places[::-1], lengths[::-1])[0] if storage_order else flat
    starts = (g.iota(math.prod(planes)) * math.prod(lengths)).reshape(*planes, 1)
    return y, (g.op("Gather", numbers.reshape(count * taps), chosen) + starts).reshape(*y.shape)


@rule("AveragePool")
def average_pool(g: Graph, x: Value, *, kernel_shape: list[int], count_include_pad: int = 0, **sliding: Any) -> Value:
    geometry, ceil_mode, shape = _pool_window(x, kernel_shape, **sliding)
    # ONNX Runtime and onnx's evaluator divide such a pool's last window by different counts.
    dilated = max(geometry["dilations"]) > 1
    require(not (ceil_mode and count_include_pad and dilated), "dilations with ceil_mode and count_include_pad")
    return _kept(g, "AveragePool", [x], shape, ceil_mode=ceil_mode, count_include_pad=count_include_pad, **geometry)


@rule("LpPool")
def lp_pool(g: Graph, x: Value, *, kernel_shape: list[int], p: int = 2, **sliding: Any) -> Value:
    geometry, ceil_mode, shape = _pool_window(x, kernel_shape, **sliding)
    if ceil_mode:
        # Windows that overhang must be divided by the whole kernel too, so they get real padding.
        axes = zip(axes_of(x.shape[2:], geometry), shape[2:], strict=True)
        after = [larger(0, (count - 1) * a.stride + a.span - a.before - a.length) for a, count in axes]
        geometry["pads"] = geometry["pads"][: x.rank - 2] + after
    powers = g.op("Pow", g.op("Abs", x), p)
    mean = _kept(g, "AveragePool", [powers], shape, ceil_mode=0, count_include_pad=1, **geometry)
    return g.op("Pow", mean * math.prod(kernel_shape), 1 / p)


@rule("GlobalLpPool")
def global_lp_pool(g: Graph, x: Value, *, p: int = 2) -> Value:
    return g.op("Pow", g.op("ReduceSum", g.op("Pow", g.op("Abs", x), p), list(range(2, x.rank))), 1 / p)


@rule("MaxUnpool")
def max_unpool(
    g: Graph,
    x: Value,
    indices: Value,
    output_shape: Value | None = None,
    *,
    kernel_shape: list[int],
    pads: Ints = None,
    strides: Ints = None,
) -> Value:
    geometry = window(x, kernel_shape, pads=pads or [], strides=strides or [])
    lengths = [(a.length - 1) * a.stride + a.kernel - a.before - a.after for a in axes_of(x.shape[2:], geometry)]
    shape = output_shape.dims if output_shape else [*x.shape[:2], *lengths]
    total = math.prod(shape)
    places = g.within(indices, 0, total - 1).reshape(x.size)
    return g.keep("ScatterElements", g.filled([total], 0, x.dtype), places, x.reshape(x.size)).reshape(*shape)
