"""Resize as one weighted gather for each axis, from tables that follow ONNX's definition."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from tvm import relax, te

from tvmflow.frontend.converters.registry import Shape, compute, converter, dtype_of, shape_of
from tvmflow.frontend.values import Array

_ROUNDINGS = {
    "round_prefer_floor": lambda place: np.ceil(place - 0.5),
    "round_prefer_ceil": lambda place: np.floor(place + 0.5),
    "floor": np.floor,
    "ceil": np.ceil,
}


@converter("Resize")
def resize(
    bb: Any,
    shape: Shape,
    x: Any,
    roi: Any = None,
    scales: Any = None,
    sizes: Any = None,
    *,
    antialias: int = 0,
    axes: Sequence[int] = (),
    coordinate_transformation_mode: str = "half_pixel",
    cubic_coeff_a: float = -0.75,
    exclude_outside: int = 0,
    extrapolation_value: float = 0.0,
    keep_aspect_ratio_policy: str = "stretch",
    mode: str = "nearest",
    nearest_mode: str = "round_prefer_floor",
) -> Any:
    dtype, lengths = dtype_of(x), shape_of(x)
    axes = [axis % len(shape) for axis in axes] or range(len(shape))
    if sizes is None:
        factors = scales.value.numpy()
    else:
        factors = sizes.value.numpy().astype(np.float32) / np.float32([lengths[axis] for axis in axes])
        if keep_aspect_ratio_policy != "stretch":
            factors[:] = factors.min() if keep_aspect_ratio_policy == "not_larger" else factors.max()
    regions = [(0, 1)] * len(axes) if roi is None else roi.value.numpy().reshape(2, -1).T
    if mode != "nearest" and not dtype.startswith("float"):
        raise ValueError(f"{mode} interpolation of {dtype} is not supported")

    outside = np.zeros([1] * len(shape), bool)
    # Shrinking axes first leaves less to do for the others.
    for axis, factor, region in sorted(zip(axes, factors, regions, strict=True), key=lambda entry: entry[1]):
        length = lengths[axis]
        places = _sources(coordinate_transformation_mode, length, shape[axis], factor, *region)
        if np.array_equal(places, np.arange(length)):
            continue
        if coordinate_transformation_mode == "tf_crop_and_resize":
            beyond = (places < 0) | (places > length - 1)
            outside = outside | beyond.reshape([-1 if other == axis else 1 for other in range(len(shape))])
        resized = (*shape_of(x)[:axis], shape[axis], *shape_of(x)[axis + 1 :])
        if mode == "nearest":
            nearest = _ROUNDINGS[nearest_mode](places).clip(0, length - 1).astype(np.int32)
            x = compute(bb, "resize", resized, partial(_nearest, axis), x, relax.const(nearest))
        else:
            taps, weights = _taps(places, mode, cubic_coeff_a, min(float(factor), 1) if antialias else 1)
            if exclude_outside:
                weights *= (taps >= 0) & (taps < length)
            weights /= np.where((totals := weights.sum(axis=1, keepdims=True)) == 0, 1, totals)
            tables = relax.const(taps.clip(0, length - 1).astype(np.int32)), relax.const(weights.astype(dtype))
            x = compute(bb, "resize", resized, partial(_weighted, axis), x, *tables)
    if outside.any():
        return relax.op.where(relax.const(outside), relax.const(np.asarray(extrapolation_value, dtype)), x)
    return x


def _sources(mode: str, length: int, resized: int, scale: np.float32, start: float, end: float) -> Array:
    """Where each output lies in the input. In float32, as ONNX Runtime decides which pixel is nearest."""
    at = np.arange(resized, dtype=np.float32)
    centred: Array = (at + 0.5) / scale - 0.5
    match mode:
        case "half_pixel":
            return centred
        case "pytorch_half_pixel":
            return centred if resized > 1 else at
        case "half_pixel_symmetric":
            return centred + length / 2 * (1 - resized / (scale * length))
        case "asymmetric":
            return at / scale
        case "tf_half_pixel_for_nn":
            return (at + 0.5) / scale
        case "align_corners":
            return at * (length - 1) / max(resized - 1, 1)
        case "tf_crop_and_resize" if resized > 1:
            return start * (length - 1) + at * (end - start) * (length - 1) / (resized - 1)
        case "tf_crop_and_resize":
            return at + (start + end) / 2 * (length - 1)
    raise ValueError(f"coordinate_transformation_mode={mode!r} is not supported")


def _taps(places: Array, mode: str, a: float, sharpness: float) -> tuple[Array, Array]:
    """The inputs that each output reads, and their weights. Antialiasing widens the filter by 1 / sharpness."""
    reach = math.ceil((1 if mode == "linear" else 2) / sharpness)
    taps = np.floor(places).astype(np.int64)[:, None] + np.arange(1 - reach, reach + 1)
    d = np.abs(taps - places[:, None].astype(np.float64)) * sharpness
    if mode == "linear":
        return taps, np.maximum(1 - d, 0)
    return taps, np.select([d <= 1, d < 2], [((a + 2) * d - (a + 3)) * d * d + 1, a * (((d - 5) * d + 8) * d - 4)])


def _nearest(axis: int, at: Sequence[Any], data: Any, sources: Any) -> Any:
    return data(*at[:axis], sources[at[axis]], *at[axis + 1 :])


def _weighted(axis: int, at: Sequence[Any], data: Any, taps: Any, weights: Any) -> Any:
    tap = te.reduce_axis((0, taps.shape[1]), "tap")
    return te.sum(data(*at[:axis], taps[at[axis], tap], *at[axis + 1 :]) * weights[at[axis], tap], axis=tap)
