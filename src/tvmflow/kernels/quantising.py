"""The arithmetic of the formats with fewer bits, by numpy. Packing and the tasks' references share it."""

from typing import Literal, NamedTuple

import numpy as np

from tvmflow.kernels.task import Array

OnTensorCores = Literal["tf32", "float16_mma", "bfloat16_mma"]
Numbers = Literal[
    "float32", "int16", "float16", "winograd16", "bfloat16", "bfloat16_dot", "int8", "int4", "blockwise", OnTensorCores
]
# The formats of a GPU's tensor cores, the most exact first, and what each rounds weights and activations to.
OPERANDS: dict[str, Numbers] = {"tf32": "tf32", "float16_mma": "float16", "bfloat16_mma": "bfloat16"}

# Euclidean lengths of a pixel and of a filter's tap. By Cauchy-Schwarz, their product bounds an int32 sum.
PIXEL_LENGTH, _TAP_LENGTH = 32760, 65000
# Below this, a pixel's squares or its scale's inverse would leave float32.
LEAST_SPAN = 1e-18
# Without VNNI, x86 adds products of bytes in 16 bits, four to a sum. Weights of one sign may total this much.
QUAD_LIMIT = 128
STEP_CHANNELS = 8
_LARGEST_FLOAT16 = 65504
_MOST_LEVELS = 255
_OFF_GRID = 1e-4


class Grid(NamedTuple):
    """What a quantised model promises of a layer: inputs and weights are whole multiples of a step, and few."""

    step: float
    # How many steps above the lowest possible input 0 lies, of 255 in all. -1 if only a run knows.
    zero: int
    # Whether nearly all the weights keep to QUAD_LIMIT.
    is_narrow: bool
    # Whether its sums are small enough for `exact_winograd`, and its weights may be enlarged for that.
    takes_winograd: bool = False


def quantised_pixels(x: Array, numbers: Numbers) -> Array:
    """What is left of the values, when each pixel gets a scale of its own. Channels are last."""
    if numbers == "float16_mma":
        with np.errstate(over="ignore"):
            return x.astype(np.float16).astype(np.float32)
    if numbers in ("bfloat16_dot", *OPERANDS):
        return np.where(np.isnan(x), x, in_halves(x, numbers))
    if "int" not in numbers:
        return x
    x = x.astype(np.float32)
    if numbers == "int16":
        return _on_steps(x, np.maximum(np.sqrt(np.square(x).sum(-1, keepdims=True)), LEAST_SPAN), PIXEL_LENGTH)
    low = x.min(-1, keepdims=True)
    return np.asarray(_on_steps(x - low, np.maximum(x.max(-1, keepdims=True) - low, LEAST_SPAN), 255) + low)


def quad_loads(weights: Array) -> Array:
    """For each group of weights that share a 16-bit sum, the larger of its two signs' totals. Channels are last."""
    quads = weights.reshape(*weights.shape[:-1], -1, 2, 2, 2)
    return np.asarray(np.maximum(np.maximum(quads, 0).sum((-3, -1)), np.maximum(-quads, 0).sum((-3, -1))))


def by_tap(weight: Array) -> Array:
    """(filter, tap, channel), with zeros up to a whole step of channels."""
    taps = weight.reshape(*weight.shape[:2], -1).swapaxes(1, 2)
    return np.pad(taps, [(0, 0), (0, 0), (0, -taps.shape[2] % STEP_CHANNELS)])


def int16_scales(weights: Array, axis: int) -> Array:
    """The finest steps with which no sum along the axis overflows, against a pixel of PIXEL_LENGTH."""
    lengths = np.linalg.norm(weights.astype(np.float64), axis=axis, keepdims=True)
    scales = np.maximum(np.abs(weights).max(axis, keepdims=True) / 32767, lengths / _TAP_LENGTH)
    return np.where(scales > 0, scales, 1)


def filter_scales(weight: Array, numbers: Numbers, full_bytes: bool) -> Array:
    """The finest step of each filter with which no sum overflows."""
    taps, largest = by_tap(weight), np.abs(weight).max((1, 2, 3))
    if numbers == "int16":
        scales = np.where(taps.any(2, keepdims=True), int16_scales(taps, axis=2), 0).max((1, 2))
    elif full_bytes:
        scales = largest / 127
    else:
        scales = np.maximum(largest / 127, quad_loads(taps).max((1, 2, 3)) / (QUAD_LIMIT - 2))
    return np.where(scales > 0, scales, 1).astype(np.float32)


def depthwise_scales(weight: Array) -> Array:
    """The finest int16 step of each channel with which no sum overflows, against values up to PIXEL_LENGTH."""
    sizes = np.abs(weight).reshape(len(weight), -1)
    scales = np.maximum(sizes.max(1) / 32767, sizes.sum(1) / _TAP_LENGTH)
    return np.where(scales > 0, scales, 1).astype(np.float32)


def depthwise_operands(x: Array, weight: Array) -> tuple[Array, Array]:
    """What is left of both in int16, where each channel of each sample has a scale of its own."""
    peak, scales = np.maximum(np.abs(x).max((1, 2), keepdims=True), LEAST_SPAN), depthwise_scales(weight)
    return _on_steps(x, peak, PIXEL_LENGTH), whole_weights(weight, scales) * scales[:, None, None, None]


def _on_steps(x: Array, span: Array, levels: int) -> Array:
    """As a fused multiply-add rounds it."""
    span, count = span.astype(np.float32), np.float32(levels)
    return np.asarray(np.rint(x.astype(np.float64) * (count / span)) * (span * (1 / count)))


def grid_scales(weight: Array) -> Array | None:
    """The step of which each filter's weights are whole multiples, up to 255. None if some filter has none."""
    flat = weight.reshape(len(weight), -1)
    largest = np.abs(flat).max(1)
    if not np.isfinite(largest).all():
        return None
    if largest.max() <= _MOST_LEVELS and np.array_equal(flat, np.rint(flat)):
        return np.ones(len(flat), np.float32)
    scales, waiting = np.ones(len(flat), np.float32), np.flatnonzero(largest)

    def fit(rows: Array, levels: int, columns: slice) -> Array:
        steps = flat[rows, columns] * (levels / largest[rows, None].astype(np.float64))
        return np.asarray(rows[np.abs(steps - np.rint(steps)).max(1, initial=0) < _OFF_GRID])

    for levels in range(1, _MOST_LEVELS + 1):
        found = fit(fit(waiting, levels, slice(16)), levels, slice(None))
        scales[found], waiting = largest[found] / levels, np.setdiff1d(waiting, found, assume_unique=True)
        if not waiting.size:
            return scales
    return None


def whole_weights(weight: Array, scales: Array) -> Array:
    return np.asarray(np.rint(weight / scales[:, None, None, None]))


def as_halves(weight: Array, numbers: Numbers) -> Array:
    """The bits of the nearest float16 or bfloat16."""
    if numbers == "float16":
        return np.asarray(weight.clip(-_LARGEST_FLOAT16, _LARGEST_FLOAT16).astype(np.float16).view(np.uint16))
    bits = np.ascontiguousarray(weight, np.float32).view(np.uint32)
    return np.asarray((bits + 0x7FFF + (bits >> 16 & 1)) >> 16, np.uint16)


def in_halves(values: Array, numbers: Numbers) -> Array:
    """What is left of them in a float format."""
    if numbers == "float32":
        return values
    if numbers == "tf32":  # ties go away from zero
        return np.asarray((np.ascontiguousarray(values, np.float32).view(np.uint32) + 0x1000 >> 13 << 13).view("f4"))
    numbers = OPERANDS.get(numbers, numbers)
    bits = as_halves(values, numbers)
    return (
        bits.view(np.float16).astype(np.float32) if numbers == "float16" else (bits.astype(np.uint32) << 16).view("f4")
    )


def exact_format(values: Array) -> Numbers:
    """A 16-bit format that holds these float32 values as they are, or else float32."""
    used = int(np.bitwise_or.reduce(values.view(np.uint32), axis=None))
    if not used & 0xFFFF:
        return "bfloat16"
    return "float16" if not used & 0x1FFF and np.array_equal(in_halves(values, "float16"), values) else "float32"


def rounded_weights(weight: Array, numbers: Numbers, full_bytes: bool) -> Array:
    """What is left of the weights."""
    if numbers in ("int8", "int16"):
        scales = filter_scales(weight, numbers, full_bytes)
        return np.asarray(whole_weights(weight, scales) * scales[:, None, None, None].astype(np.float64))
    return weight if numbers == "winograd16" else in_halves(weight, numbers)
