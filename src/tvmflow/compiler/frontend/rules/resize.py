"""The rule for Resize. With sizes or operands that only a run knows, it becomes Resample, and the graph makes its taps.

Resample(x, *tables) has a number in `repeats` for each axis: how often each element is repeated, or 0 for an axis that
takes the next two tables. Those are float32 [outputs, taps]: whole positions, which it clamps, and their weights.
"""

from dataclasses import asdict, dataclass
from functools import partial, reduce
from typing import Any

import numpy as np

from tvmflow.compiler.frontend.graph import Graph
from tvmflow.compiler.frontend.resize import ROUNDINGS, cubic, sources
from tvmflow.compiler.frontend.rules.movement import axis_of
from tvmflow.compiler.frontend.rules.registry import require, rule
from tvmflow.compiler.frontend.shapes import relabelled
from tvmflow.compiler.frontend.values import Value
from tvmflow.compiler.sizes import Dim, at_most, ceil_div, equal, exact_quotient, hint, is_static, larger, smaller

# The nearest_mode of Resize-10, which rounds down where it enlarges and up where it shrinks.
BY_SCALE = "by scale"
_CENTRED = ("half_pixel", "pytorch_half_pixel", "half_pixel_symmetric")
# A scale with a numerator up to this gives exact float32 products with any length up to 2**18.
_MAX_NUMERATOR = 64


@dataclass(frozen=True)
class _Method:
    antialias: int = 0
    coordinate_transformation_mode: str = "half_pixel"
    cubic_coeff_a: float = -0.75
    exclude_outside: int = 0
    extrapolation_value: float = 0.0
    keep_aspect_ratio_policy: str = "stretch"
    mode: str = "nearest"
    nearest_mode: str = "round_prefer_floor"

    @property
    def crops(self) -> bool:
        return self.coordinate_transformation_mode == "tf_crop_and_resize"


@dataclass(frozen=True)
class _Axis:
    length: Dim
    resized: Dim
    scale: Value  # a float32 scalar
    is_rounded: bool = True  # whether the size follows from the scale

    @property
    def factor(self) -> float | None:
        return float(self.scale.array) if self.scale.is_constant else None


@rule("Resize")
def resize(
    g: Graph,
    x: Value,
    roi: Value | None = None,
    scales: Value | None = None,
    sizes: Value | None = None,
    *,
    axes: list[int] | None = None,
    **attributes: Any,
) -> Value:
    for name in attributes.keys() - asdict(_Method()).keys():
        require(False, f"the attribute {name}")
    method = _Method(**attributes)
    require(method.mode in ("nearest", "linear", "cubic"), f"the mode {method.mode!r}")
    require(method.nearest_mode in (*ROUNDINGS, BY_SCALE), f"nearest_mode={method.nearest_mode!r}")
    require(method.mode == "nearest" or x.dtype.kind == "f", f"{method.mode} interpolation of {x.dtype}")
    roi, scales, sizes = operands = [
        v if v and v.size else None for v in (roi if method.crops else None, scales, sizes)
    ]
    if (
        is_static(*x.shape)
        and method.nearest_mode != BY_SCALE
        and all(value.is_constant for value in operands if value)
    ):
        # The converter turns the constants into a table of taps for each axis.
        return g.keep("Resize", x, *(value and value.array for value in operands), axes=axes or [], **asdict(method))

    listed = [axis_of(axis, x.rank) for axis in axes or range(x.rank)]
    lengths = [x.shape[axis] for axis in listed]
    shapes = g.observed_shape()
    usual = [shapes[0][axis] if shapes else hint(x.shape[axis]) for axis in listed]
    if scales and not sizes:
        found = _scaled(g, lengths, scales.cast(np.float32), usual)
    elif sizes and not scales:
        found = _sized(g, lengths, list(map(g.named, sizes.dims)), method.keep_aspect_ratio_policy, usual)
    else:
        raise ValueError("it needs either scales or sizes")
    ends = _elements(roi.cast(np.float32)) if roi else [g.constant(n, np.float32) for n in (0, 1) for _ in listed]
    regions = zip(ends[: len(listed)], ends[len(listed) :], strict=True)
    changes = dict(sorted(zip(listed, zip(found, regions, strict=True), strict=True)))
    idle = [index for index in (0, 1) if index in changes and _seems_idle(changes[index][0])]
    if x.rank not in (3, 4) or not idle or method.crops or method.coordinate_transformation_mode.startswith("tf"):
        return _resampled(g, x, changes, method)

    # Where a run turns out to leave the batch and the channels alone, it spares a pass over each.
    with g.region() as general:
        general.outputs = [y := _resampled(g, x, changes, method)]
    with g.region() as spatial:
        others = {index: change for index, change in changes.items() if index not in idle}
        spatial.outputs = [relabelled(_resampled(g, x, others, method), y.shape)]
    is_idle = reduce(partial(g.op, "And"), (g.op("Equal", changes[index][0].scale, 1) for index in idle))
    return g.add("If", [is_idle], {"then_branch": spatial, "else_branch": general}, [(y.dtype, y.shape)])[0]


def _seems_idle(axis: _Axis) -> bool:
    return axis.factor is None and hint(axis.resized) == hint(axis.length)


def _elements(vector: Value) -> list[Value]:
    """As scalars. Those that a Concat takes from constants or sizes stay known."""
    if vector.producer and vector.producer.op == "Concat" and vector.entries is None:
        return [element for part in vector.producer.inputs if part for element in _elements(part)]
    return [vector[index] for index in range(vector.size)]


def _real(g: Graph, size: Dim) -> Value:
    return g.sizes(size).cast(np.float32)


def _whole(g: Graph, length: Value, usual: int) -> Dim:
    """Rounded down."""
    return length.cast(np.int64).ints[0] if length.is_constant else g.read_sizes(length, [usual])[0]


def _scaled(g: Graph, lengths: list[Dim], scales: Value, usual: list[int]) -> list[_Axis]:
    axes = []
    for length, scale, typical in zip(lengths, _elements(scales), usual, strict=True):
        if scale.is_constant and not scale.array > 0:
            raise ValueError(f"the scale {scale.array} is not positive")
        if scale.is_constant and (ratio := float(scale.array).as_integer_ratio())[0] <= _MAX_NUMERATOR:
            axes.append(_Axis(length, length * ratio[0] // ratio[1], scale))
        else:
            axes.append(_Axis(length, _whole(g, _real(g, length) * scale, typical), scale))
    return axes


def _sized(g: Graph, lengths: list[Dim], sizes: list[Dim], policy: str, usual: list[int]) -> list[_Axis]:
    axes = []
    for length, resized in zip(lengths, sizes, strict=True):
        g.require(at_most(0, resized), f"{g.source} gets the size {{}}", resized)
        g.require(larger(at_most(1, length), at_most(resized, 0)), f"{g.source} cannot fill {{}} from nothing", resized)
        whole = exact_quotient(resized, length)
        scale = g.constant(whole, np.float32) if isinstance(whole, int) else _real(g, resized) / _real(g, length)
        axes.append(_Axis(length, resized, scale, is_rounded=False))
    if policy == "stretch":
        return axes
    scale = g.op("Min" if policy == "not_larger" else "Max", *(axis.scale for axis in axes))
    rounded = (_whole(g, scale * _real(g, length) + 0.5, n) for length, n in zip(lengths, usual, strict=True))
    return [_Axis(length, resized, scale) for length, resized in zip(lengths, rounded, strict=True)]


def _repeats(axis: _Axis, method: _Method) -> int:
    """How often each element is repeated, if that is all that happens. Else 0."""
    transformation, factor = method.coordinate_transformation_mode, axis.factor
    if method.crops or not factor or not factor.is_integer() or axis.resized != axis.length * int(factor):
        return 0
    if factor == 1 and transformation != "tf_half_pixel_for_nn":
        return 1
    floors = transformation in ("asymmetric", "tf_half_pixel_for_nn") and method.nearest_mode == "floor"
    rounds = transformation in _CENTRED and method.nearest_mode.startswith("round")
    return int(factor) if method.mode == "nearest" and (floors or rounds) else 0


def _resampled(g: Graph, x: Value, axes: dict[int, tuple[_Axis, tuple[Value, Value]]], method: _Method) -> Value:
    repeats, tables, outside = {}, {}, []
    # ONNX Runtime copies where no size changes, whatever the scales.
    is_copy = reduce(smaller, [1, *(equal(axis.length, axis.resized) for axis, _ in axes.values())])
    may_differ = any(axis.is_rounded and 1 < (axis.factor or 1.5) < 2 for axis, _ in axes.values()) and not method.crops
    for index, (axis, region) in axes.items():
        is_whole = [end.is_constant and end.array == at for at, end in enumerate(region)]
        is_same = method.crops and all(is_whole) and axis.resized == axis.length
        repeats[index] = 1 if is_same else _repeats(axis, method)
        if not repeats[index]:
            length, at = _real(g, axis.length), g.iota(axis.resized).cast(np.float32).reshape(axis.resized, 1)
            resized, several = (_real(g, size) for size in (axis.resized, at_most(2, axis.resized)))
            places = sources(method.coordinate_transformation_mode, at, length, resized, several, axis.scale, *region)
            if may_differ and is_copy != 0:
                places = g.op("Where", g.sizes(is_copy, bool), at, places)
            tables[index] = _tables(g, places, axis, method)
            if method.crops:
                outside.append(_is_outside(g, places, length).along(index, x.rank))

    # A kernel takes an image's last two axes at once. Any other goes by itself.
    planar = [index for index in axes if index >= max(x.rank - 2, 2)]
    for step in (planar, *([index] for index in axes if index not in planar)):
        if changed := [index for index in step if repeats[index] != 1]:
            shape = [axes[index][0].resized if index in changed else size for index, size in enumerate(x.shape)]
            operands = [table for index in changed for table in tables.get(index, ())]
            counts = [repeats[index] if index in changed else 1 for index in range(x.rank)]
            (x,) = g.add("Resample", [x, *operands], {"repeats": counts}, [(x.dtype, shape)])
    if outside:
        return g.op("Where", reduce(partial(g.op, "Or"), outside), method.extrapolation_value, x)
    return x


def _is_outside(g: Graph, places: Value, length: Value) -> Value:
    return g.op("Or", g.op("Less", places, 0), g.op("Greater", places, length - 1))


def _tables(g: Graph, places: Value, axis: _Axis, method: _Method) -> tuple[Value, Value]:
    if method.mode == "nearest":
        below, ones = g.op("Floor", places), g.filled(places.shape, 1, places.dtype)
        if method.nearest_mode == "floor":
            return below, ones
        if method.nearest_mode == BY_SCALE:
            return g.op("Where", g.op("Less", axis.scale, 1), g.op("Ceil", places), below), ones
        return below + g.op("Greater", places - below, ROUNDINGS[method.nearest_mode]).cast(np.float32), ones
    reach: Dim = 1 if method.mode == "linear" else 2
    widens = method.antialias and (axis.factor or 0) < 1
    if widens and axis.factor:
        reach = int(np.ceil(int(reach) / axis.factor))
    elif widens:  # the scale is at least (resized - 0.5) / length
        reach = larger(reach, ceil_div(2 * reach * axis.length, larger(2 * axis.resized - 1, 1)))
    taps = g.op("Floor", places) + (g.iota(2 * reach) + (1 - reach)).cast(np.float32)
    distance = g.op("Abs", taps - places)
    distance = distance * g.op("Min", axis.scale, 1) if widens else distance
    if method.mode == "linear":
        weights = g.op("Max", g.op("Sub", 1, distance), 0)
    else:
        # Each piece is zero where it ends.
        near, _ = cubic(g.op("Min", distance, 1), method.cubic_coeff_a)
        _, far = cubic(g.op("Clip", distance, 1, 2), method.cubic_coeff_a)
        weights = near + far
    if method.exclude_outside:
        weights = g.op("Where", _is_outside(g, taps, _real(g, axis.length)), 0, weights)
    if method.exclude_outside or widens:
        total = g.op("ReduceSum", weights, [1])
        weights = weights / g.op("Where", g.op("Equal", total, 0), 1, total)
    return taps, weights
