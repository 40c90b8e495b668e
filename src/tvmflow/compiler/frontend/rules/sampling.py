"""Rules for operators that read an image at computed coordinates, or write patches back."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from tvmflow.compiler.frontend.graph import Graph
from tvmflow.compiler.frontend.rules.constants import lengths_in
from tvmflow.compiler.frontend.rules.movement import unstack
from tvmflow.compiler.frontend.rules.registry import require, rule
from tvmflow.compiler.frontend.rules.windows import Geometry, axes_of, ravelled, window, window_places
from tvmflow.compiler.frontend.values import Value
from tvmflow.compiler.sizes import Dim, Size


def _real(like: Value, size: Dim) -> Value | float:
    return like.graph.sizes(size).cast(like.dtype) if isinstance(size, Size) else size


def _taps(g: Graph, place: Value, mode: str) -> tuple[Value, Value]:
    """Along a new last axis: the whole coordinates around each place, and their weights."""
    place = g.op("Unsqueeze", place, [-1])
    if mode == "nearest":
        return g.op("Round", place), g.filled(place.shape, 1, place.dtype)
    offsets = np.arange(2) if mode == "linear" else np.arange(-1, 3)
    taps = g.op("Floor", place) + g.constant(offsets, place.dtype)
    d, a = g.op("Abs", taps - place), -0.75
    if mode == "linear":
        return taps, g.op("Sub", 1, d)
    near, far = (d * (a + 2) - (a + 3)) * d * d + 1, (((d - 5) * d + 8) * d - 4) * a
    return taps, g.op("Where", np.array([False, True, True, False]), near, far)


def _reflect(g: Graph, place: Value, size: Dim, margin: float) -> Value:
    """Into an axis whose mirrors stand `margin` outside its first and last pixel."""
    if size == 1 and not margin:
        return place * 0
    high = _real(place, size - 1) + margin
    span = g.op("Max", high + margin, 1) if isinstance(high, Value) else high + margin
    phase = g.op("Mod", g.op("Abs", place - -margin), span * 2, fmod=1)
    return g.op("Sub", high, g.op("Abs", phase - span))


def _interpolate(
    g: Graph, x: Value, places: Sequence[Value], mode: str = "linear", padding: str = "zeros", margin: float = 0.5
) -> Value:
    """x [N, C, ...] at the pixel coordinates [N, P] of each axis, as [N, C, P]. Mirrors stand `margin` outside."""
    batch, channels, *sizes = x.shape
    index, weight = g.constant([[[0]]], np.int64), g.constant([[[1]]], x.dtype)
    for size, place in zip(sizes, places, strict=True):
        taps, weights = _taps(g, place, mode)
        if padding == "reflection":
            taps = _reflect(g, taps, size, margin)
        inside = g.op("Clip", taps, 0, _real(x, size - 1))
        if padding == "zeros":
            weights = weights * g.op("Equal", inside, taps).cast(x.dtype)
        index = g.op("Unsqueeze", index * size, [3]) + g.op("Unsqueeze", inside.cast(np.int64), [2])
        weight = g.op("Unsqueeze", weight, [3]) * g.op("Unsqueeze", weights, [2])
        index, weight = (value.reshape(*place.shape, math.prod(value.shape[2:])) for value in (index, weight))
    index = g.op("Expand", index.reshape(batch, 1, math.prod(index.shape[1:])), [batch, channels, 1])
    values = g.keep("GatherElements", x.reshape(batch, channels, math.prod(sizes)), index, axis=2)
    weighted = values.reshape(batch, channels, *weight.shape[1:]) * g.op("Unsqueeze", weight, [1])
    return g.op("ReduceSum", weighted, [3], keepdims=0)


@rule("GridSample")
def grid_sample(
    g: Graph, x: Value, grid: Value, *, align_corners: int = 0, mode: str = "linear", padding_mode: str = "zeros"
) -> Value:
    require(mode in ("nearest", "linear", "cubic"), f"the mode {mode!r}")
    require(padding_mode in ("zeros", "border", "reflection"), f"padding_mode={padding_mode!r}")
    margin, places = 0 if align_corners else 0.5, []
    coordinates = unstack(grid.cast(x.dtype).reshape(x.shape[0], math.prod(grid.shape[1:-1]), x.rank - 2), 2)
    for size, unit in zip(x.shape[2:], reversed(coordinates), strict=True):
        place = (unit + 1) / 2 * _real(x, size - 1) if align_corners else ((unit + 1) * _real(x, size) - 1) / 2
        if padding_mode == "reflection" and mode == "nearest":
            place = _reflect(g, place, size, margin)  # a tie must round as its mirror image does
        places.append(place)
    return _interpolate(g, x, places, mode, padding_mode, margin).reshape(*x.shape[:2], *grid.shape[1:-1])


@rule("AffineGrid")
def affine_grid(g: Graph, matrices: Value, size: Value, *, align_corners: int = 0) -> Value:
    """ONNX's own body counts the pixels with a Range of floats, whose length no size could prove."""
    shape, dtype = lengths_in(size)[2:], matrices.dtype
    coordinates = [g.filled(shape, 1, dtype)]
    for axis, length in enumerate(shape):
        doubled, extent = g.iota(length).cast(dtype) * 2, g.sizes(length).cast(dtype)
        unit = doubled / g.op("Max", extent - 1, 1) - 1 if align_corners else (doubled + 1) / extent - 1
        coordinates.insert(0, g.op("Expand", unit.along(axis, len(shape)), [*shape]))
    points = g.op("Concat", *(part.reshape(math.prod(shape), 1) for part in coordinates), axis=1)
    return (points @ matrices.swap_last_axes()).reshape(matrices.shape[0], *shape, len(shape))


@rule("RoiAlign")
def roi_align(
    g: Graph,
    x: Value,
    boxes: Value,
    images: Value,
    *,
    coordinate_transformation_mode: str = "half_pixel",
    mode: str = "avg",
    output_height: int = 1,
    output_width: int = 1,
    sampling_ratio: int = 0,
    spatial_scale: float = 1.0,
) -> Value:
    require(mode in ("avg", "max"), f"the mode {mode!r}")
    require(sampling_ratio > 0, "an adaptive sampling_ratio")
    aligned = coordinate_transformation_mode == "half_pixel"
    left, top, right, bottom = unstack((boxes * spatial_scale - (0.5 if aligned else 0)).reshape(-1, 4, 1, 1), 1)
    images = g.within(images, 0, x.shape[0] - 1, "a batch index")
    count, (channels, height, width) = boxes.shape[0], x.shape[1:]

    def samples(start: Value, end: Value, bins: int, size: Dim) -> tuple[Value, Value]:
        """As [box, sample, 1]: each one's place within the image, and 0 for those that lie too far outside."""
        extent = end - start if aligned else g.op("Max", end - start, 1)
        fractions = (np.arange(bins * sampling_ratio)[:, None] + 0.5) / (bins * sampling_ratio)
        place = start + extent * g.constant(fractions, x.dtype)
        near = g.op("Equal", g.op("Clip", place, -1, _real(x, size)), place)
        return g.op("Clip", place, 0, _real(x, size - 1)), near.cast(x.dtype)

    def matrix(start: Value, end: Value, bins: int, size: Dim) -> Value:
        place, near = samples(start, end, bins, size)
        weights = g.op("Relu", g.op("Sub", 1, g.op("Abs", place - g.iota(size).cast(x.dtype)))) * near
        return g.op("ReduceMean", weights.reshape(-1, 1, bins, sampling_ratio, size), [3], keepdims=0)

    def corners(start: Value, end: Value, bins: int, size: Dim) -> tuple[Value, Value]:
        place, near = samples(start, end, bins, size)
        taps, weights = _taps(g, place.reshape(*place.shape[:2]), "linear")
        return g.op("Min", g.op("Max", taps.cast(np.int64), 0), size - 1), weights * near

    axes = (top, bottom, output_height, height), (left, right, output_width, width)
    if mode == "avg":  # separable: a matrix for the rows and one for the columns of each box
        rows, columns = (matrix(*axis) for axis in axes)
        return rows @ (x if x.shape[0] == 1 else g.keep("Gather", x, images, axis=0)) @ columns.transpose(0, 1, 3, 2)
    # ONNX takes the largest of the weighted corners, and does not interpolate.
    rows, row_weights = (v.reshape(count, output_height, 1, 2 * sampling_ratio, 1) for v in corners(*axes[0]))
    columns, weights = (v.reshape(count, 1, output_width, 1, 2 * sampling_ratio) for v in corners(*axes[1]))
    index = (images.reshape(count, 1, 1, 1, 1) * height + rows) * width + columns
    pixels = x.transpose(0, 2, 3, 1).reshape(x.shape[0] * height * width, channels)
    weighted = g.keep("Gather", pixels, index, axis=0) * (row_weights * weights).reshape(*index.shape, 1)
    return g.op("ReduceMax", weighted, [3, 4], keepdims=0).transpose(0, 3, 1, 2)


def _patch_places(g: Graph, sizes: Sequence[Dim], geometry: Geometry) -> list[Value]:
    """For each axis, the coordinates that a convolution reads, in the order [*kernel, *output]."""
    axes, rank = list(axes_of(sizes, geometry)), len(sizes)
    counts = [axis.count() for axis in axes]
    shape = [*counts, *geometry["kernel_shape"]]
    places = (g.op("Expand", place, shape) for place in window_places(g, axes, counts))
    return [place.transpose(*range(rank, 2 * rank), *range(rank)).reshape(math.prod(shape)) for place in places]


@rule("DeformConv")
def deform_conv(
    g: Graph,
    x: Value,
    w: Value,
    offset: Value,
    bias: Value | None = None,
    mask: Value | None = None,
    *,
    group: int = 1,
    offset_group: int = 1,
    **sliding: Any,
) -> Value:
    batch, _, *sizes = x.shape
    kernel, rows = w.shape[2:], batch * offset_group
    regular = _patch_places(g, sizes, window(x, kernel, **sliding))
    shifts = unstack(offset.reshape(rows, math.prod(kernel), len(sizes), -1), 2)
    places = [shift.reshape(rows, -1) + base.cast(x.dtype) for shift, base in zip(shifts, regular, strict=True)]
    patches = _interpolate(g, x.reshape(rows, -1, *sizes), places)
    patches = patches * mask.reshape(rows, 1, -1) if mask else patches
    y = w.reshape(group, w.shape[0] // group, -1) @ patches.reshape(batch, group, math.prod(w.shape[1:]), -1)
    y = y.reshape(batch, -1, *offset.shape[2:])
    return y + bias.along(1, y.rank) if bias else y


@rule("Col2Im")
def col2im(g: Graph, x: Value, image: Value, block: Value, **sliding: Any) -> Value:
    sizes, kernel = list(map(g.named, image.dims)), block.ints
    numbers, inside = ravelled(g, _patch_places(g, sizes, window(x, kernel, **sliding)), sizes)
    planes = (x.shape[0], x.shape[1] // math.prod(kernel))
    columns = g.op("Compress", x.reshape(math.prod(planes), numbers.size), inside, axis=1)
    targets = g.op("Expand", g.op("Compress", numbers, inside), list(columns.shape))
    zeros = g.filled((columns.shape[0], math.prod(sizes)), 0, x.dtype)
    return g.op("ScatterElements", zeros, targets, columns, axis=1, reduction="add").reshape(*planes, *sizes)
