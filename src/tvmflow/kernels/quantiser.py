"""A quantiser in a formula, by fewer and cheaper instructions that give the same bits."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from tvmflow.kernels import tir, vector_math, words
from tvmflow.kernels.code import Code
from tvmflow.kernels.task import Array
from tvmflow.kernels.tir import Expr

_MOST_LEVELS = 1 << 16
# A quotient is within a few last bits of the true one, so only these neighbours of a tie could round otherwise.
_NEIGHBOURS = 8
_SANE_STEPS = (1e-20, 1e20)


class Quantiser(NamedTuple):
    """clip(rint(x / step), low, high), in which a zero has no sign."""

    step: float
    low: float
    high: float

    @property
    def is_valid(self) -> bool:
        is_whole = self.low.is_integer() and self.high.is_integer()
        is_sane = _SANE_STEPS[0] < self.step < _SANE_STEPS[1]
        return is_whole and is_sane and -_MOST_LEVELS <= self.low <= self.high <= _MOST_LEVELS

    def emit(self, code: Code, x: Expr) -> Expr:
        return tir.api().Sub(self._with_rounder(code, x), vector_math.like(x, vector_math.ROUNDER))

    def emit_bytes(self, code: Code, x: Expr) -> Expr:
        """The levels, counted from the lowest."""
        bits, lanes = words.as_bits(self._with_rounder(code, x)), tir.lanes(x)
        return (bits - words.whole(int(self.low), lanes) if self.low else bits).astype(tir.vector_type("uint8", lanes))

    def _with_rounder(self, code: Code, x: Expr) -> Expr:
        api, x = tir.api(), code.let(x)
        if self.step == 1:
            quotient = x
        elif {"fma", "neon"} & set(code.hardware.features) and (parts := _reciprocal(self)):
            high, low = (vector_math.like(x, part) for part in parts)
            quotient = api.call_llvm_pure_intrin(tir.dtype(x), "llvm.fma", x, high, tir.rounded(api.Mul(x, low)))
        else:
            quotient = api.Div(x, vector_math.like(x, self.step))
        clipped = vector_math.at_most(vector_math.at_least(quotient, self.low), self.high)
        return api.Add(clipped, vector_math.like(x, vector_math.ROUNDER))


@lru_cache(maxsize=1024)
def _reciprocal(quantiser: Quantiser) -> tuple[float, float] | None:
    """Two positive parts of 1 / step, if `fma(x, high, x * low)` rounds to the level that the division does."""
    step = np.float32(quantiser.step)
    high = np.float32(1 / float(step))
    high = high if float(high) * float(step) < 1 else np.nextafter(high, np.float32(0))
    low = np.float32(1 / float(step) - float(high))
    ties = ((np.arange(quantiser.low, quantiser.high) + 0.5) * step).astype(np.float32)
    x = (ties.view(np.int32)[:, None] + np.arange(-_NEIGHBOURS, _NEIGHBOURS + 1, dtype=np.int32)).view(np.float32)
    agrees = np.array_equal(np.rint(_fma(x, high, x * low)), np.rint(x / step))
    return (float(high), float(low)) if agrees else None


def _fma(a: Array, b: np.float32, c: Array) -> Array:
    """The product and the sum, rounded once. The sum is first rounded to odd, which no second rounding can spoil."""
    product = a.astype(np.float64) * float(b)
    total = product + c
    lost = c - (total - product)
    is_even = total.view(np.int64) & 1 == 0
    return np.where((lost != 0) & is_even, np.nextafter(total, np.copysign(np.inf, lost)), total).astype(np.float32)
