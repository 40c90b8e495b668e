"""Fourier transforms as products with a constant matrix."""

import math

import numpy as np

from tvmflow.compiler.frontend.graph import Graph
from tvmflow.compiler.frontend.rules.movement import axis_of, stack
from tvmflow.compiler.frontend.rules.registry import require, rule
from tvmflow.compiler.frontend.values import Value
from tvmflow.compiler.sizes import Dim, at_most, larger, smaller

MAX_LENGTH = 8192  # the matrix and the work grow with the square


@rule("DFT")
def dft(
    g: Graph, x: Value, length: Value | None = None, axis: Value | None = None, *, inverse: int = 0, onesided: int = 0
) -> Value:
    along = axis_of(axis.ints[0] if axis else -2, x.rank)
    given, parts = x.shape[along], int(x.shape[-1])
    to_real = inverse and onesided
    size = g.named(length.dims[0]) if length else 2 * (given - 1) if to_real else given
    fits = at_most(larger(size, given), MAX_LENGTH)
    require(fits, f"a length over {MAX_LENGTH}")
    message = f"{g.source} takes lengths from 1 to {MAX_LENGTH}, and gets {{}}"
    g.require(smaller(fits, at_most(1, size)), message, size)
    matrix = _basis(g, given, size, parts, bool(inverse), bool(onesided))

    order = [*(other for other in range(x.rank - 1) if other != along), along, x.rank - 1]
    moved = x.transpose(*order)
    # In float64, since a plain sum gathers more rounding error than an FFT does.
    rows = moved.reshape(math.prod(moved.shape[:-2]), given * parts).cast(np.float64)
    y = (rows @ matrix.reshape(given * parts, math.prod(matrix.shape[2:]))).cast(x.dtype)
    return y.reshape(*moved.shape[:-2], *matrix.shape[2:]).transpose(*np.argsort(order).tolist())


def _basis(g: Graph, given: Dim, size: Dim, parts: int, inverse: bool, onesided: bool) -> Value:
    """As [source, its part, target, its part], where the parts are the real and the imaginary one."""
    sources, period = g.iota(given).reshape(given, 1), g.sizes(larger(size, 1))
    turns = g.op("Mod", sources * g.iota(size // 2 + 1 if onesided and not inverse else size), period)
    angles = turns.cast(np.float64) * (2 * np.pi if inverse else -2 * np.pi) / period.cast(np.float64)
    weights = g.op("Less", sources, period).cast(np.float64)
    if inverse:
        weights = weights / period.cast(np.float64)
    if inverse and onesided:
        # The half that is left out mirrors the given bins, but for the first and the middle one.
        weights = weights * (g.op("Sign", period - sources * 2) + g.op("Sign", sources)).cast(np.float64)
    real, imaginary = g.op("Cos", angles) * weights, g.op("Sin", angles) * weights
    rows = [[real, imaginary], [g.op("Neg", imaginary), real]][:parts]
    return stack(g, [stack(g, row[:1] if inverse and onesided else row, 2) for row in rows], 1)


@rule("STFT")
def stft(
    g: Graph, x: Value, step: Value, window: Value | None = None, length: Value | None = None, *, onesided: int = 1
) -> Value:
    size = g.named(length.dims[0]) if length else window.size if window else x.shape[1]
    hop = g.named(step.dims[0])
    g.require(at_most(1, hop), f"{g.source} needs a positive step, and gets {{}}", hop)
    g.require(at_most(size, x.shape[1]), f"{g.source} needs at least {{}} samples, and gets {{}}", size, x.shape[1])
    count = (x.shape[1] - size) // hop + 1
    places = (g.iota(count) * g.sizes(hop)).reshape(count, 1) + g.iota(size)
    frames = g.keep("Gather", x.reshape(*x.shape[:2], math.prod(x.shape[2:])), places, axis=1)
    return dft(g, frames * window.reshape(window.size, 1) if window else frames, onesided=onesided)
