"""Packs a layer's weights as panels of words for the integer microkernels."""

from typing import NamedTuple

import numpy as np

from tvmflow.kernels import quantising, tir
from tvmflow.kernels.conv import Conv
from tvmflow.kernels.geometry import geometry
from tvmflow.kernels.microkernels import microkernel
from tvmflow.kernels.quantising import QUAD_LIMIT, STEP_CHANNELS
from tvmflow.kernels.task import Array
from tvmflow_runtime.hardware import Hardware

# With more steps of corrections than this share, 16 bits are the better way.
_MOST_CORRECTIONS = 0.15
_USUAL_WIDTH = 16


class Packed(NamedTuple):
    """Columns are padded to whole vectors. All are int32 but the scales."""

    # By section and panel: (tap, word, column).
    panels: Array
    # (section, column)
    scales: Array
    # (section, tap, column): the sum of the weights, by which a pixel's offset counts.
    totals: Array
    # Where a model's own bytes could overflow a 16-bit sum, the excess is multiplied in further steps.
    # The list starts with where each (section, panel, tap)'s steps start in it. A step is its first word in the pixel.
    corrections: Array
    # (step, word, column), always of a whole panel's width.
    excess: Array


def pack(task: Conv, bits: int, width: int, hardware: Hardware, weight: Array) -> Packed:
    shape, lanes, saturates = geometry(task), hardware.lanes, microkernel(hardware, bits).saturates
    scales = (
        quantising.grid_scales(weight) if task.grid else quantising.filter_scales(weight, task.numbers, task.full_bytes)
    )
    assert scales is not None
    whole, padding = quantising.whole_weights(weight, scales), -shape.columns % lanes
    panels, totals, starts, places, excess = [], [], [0], [], []
    for section in range(shape.sections):
        # (column, tap, channel)
        taps = quantising.by_tap(shape.section_weights(whole, section, slice(None)).transpose(3, 2, 0, 1))
        taps = np.pad(taps.astype(np.int32), [(0, padding), (0, 0), (0, 0)])
        totals.append(taps.sum(2).T)
        for first in range(0, shape.columns, width):
            panel = taps[first : first + width]
            kept, *rests = _layers(panel, saturates) if bits == 8 else [panel]
            panels.append(_words(kept, bits).ravel())
            steps = [_steps(np.pad(rest, [(0, width - len(rest)), (0, 0), (0, 0)])) for rest in rests]
            for tap in range(shape.taps):
                for layer in steps:
                    (needed,) = np.nonzero(layer[tap].any((1, 2)))
                    places += (2 * needed).tolist()
                    excess.append(layer[tap, needed].ravel())
                starts.append(len(places))
    return Packed(
        np.concatenate(panels),
        np.tile(np.pad(scales, (0, padding)), shape.sections),
        np.array(totals, np.int32),
        np.array([*starts, *places], np.int32),
        np.concatenate([*excess, np.zeros(1, np.int32)]),
    )


def is_narrow(whole: Array) -> bool:
    """Whether whole weights fit bytes, and need few corrections."""
    if np.abs(whole).max() > np.iinfo(np.int8).max:
        return False
    over = (quantising.quad_loads(quantising.by_tap(whole)) > QUAD_LIMIT).any(-1)
    panels = np.logical_or.reduceat(over, range(0, len(whole), _USUAL_WIDTH))
    return bool(panels.mean() <= _MOST_CORRECTIONS)


def _layers(taps: Array, saturates: bool) -> list[Array]:
    """Arrays that add up to the weights. Each fits bytes, and keeps to QUAD_LIMIT if the microkernel saturates."""
    kept = taps.clip(-127, 127)
    if saturates and (loads := quantising.quad_loads(kept)[..., None, :, None]).max() > QUAD_LIMIT:
        quads = kept.reshape(*taps.shape[:-1], -1, 2, 2, 2)
        kept = (np.sign(quads) * (np.abs(quads) * QUAD_LIMIT // np.maximum(loads, QUAD_LIMIT))).reshape(taps.shape)
    return [taps] if np.array_equal(kept, taps) else [kept, *_layers(taps - kept, saturates)]


def _words(taps: Array, bits: int) -> Array:
    """(tap, word, column)"""
    return np.ascontiguousarray(taps, f"int{bits}").view(np.int32).transpose(1, 2, 0)


def _steps(taps: Array) -> Array:
    """(tap, step, word, column), of bytes."""
    return _words(taps, 8).reshape(taps.shape[1], tir.ceil_div(taps.shape[2], STEP_CHANNELS), 2, len(taps))
