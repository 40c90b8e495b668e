"""The transforms of Winograd's F(m, r), which gives m outputs of r taps with m + r - 1 multiplications."""

import itertools
import math
import operator
from collections.abc import Iterable, Sequence
from functools import cache

import numpy as np

from tvmflow.kernels import tir
from tvmflow.kernels.code import Code
from tvmflow.kernels.tir import Expr


class _Sums:
    """Weighted sums, whose coefficients are among the given ones."""

    def __init__(self, code: Code, coefficients: Iterable[float]) -> None:
        self._lanes: dict[float, Expr] = {}
        # NEON multiplies by a lane of a register, but not by memory. A register for each would leave none for the data.
        if "neon" in code.hardware.features:
            distinct = [value for value in dict.fromkeys(abs(float(c)) for c in coefficients) if value != 1]
            for group in (distinct[at : at + 4] for at in range(0, len(distinct), 4)):
                vector = code.let(tir.rounded(tir.joined([tir.splat(value, 1) for value in (group * 4)[:4]])))
                self._lanes |= {value: tir.pick([vector], [lane]) for lane, value in enumerate(group)}

    def __call__(self, values: Sequence[Expr], coefficients: Sequence[float]) -> Expr:
        """Starts from a term that needs no multiplication, if there is one."""
        terms = sorted(zip(map(float, coefficients), values, strict=True), key=lambda term: term[0] != 1)
        (first, total), *rest = terms
        total = total if first == 1 else operator.mul(*self._operands(total, first))
        for coefficient, value in rest:
            total = total + value if coefficient == 1 else tir.fma(*self._operands(value, coefficient), total)
        return total

    def _operands(self, value: Expr, coefficient: float) -> tuple[Expr, Expr]:
        if abs(coefficient) not in self._lanes:
            return value, tir.splat(coefficient, tir.lanes(value))
        return -value if coefficient < 0 else value, tir.splat(self._lanes[abs(coefficient)], tir.lanes(value))


class _ToomCook:
    """Evaluates at 0, at pairs of points +p and -p, and, where that leaves one over, at infinity.

    The points are spread evenly round the projective line, then drawn towards 1 by the power that minimises
    `amplification`. With fused multiply-adds they cost no more than the customary 1, 2 and 1/2.
    """

    def __init__(self, outputs: int, taps: int) -> None:
        self.outputs, self.size = outputs, outputs + taps - 1
        self._pairs = [
            float(np.float32(math.tan(math.pi * k / self.size) ** 0.7)) for k in range(1, (self.size + 1) // 2)
        ]
        self._has_infinity = self.size % 2 == 0
        points = [0.0, *(sign * point for point in self._pairs for sign in (1, -1))]
        weight_rows, variance = [], np.zeros(outputs)
        for point in points:
            vanishing = np.atleast_1d(np.poly([other for other in points if other != point]))
            weight_rows.append(point ** np.arange(taps) / np.polyval(vanishing, point))
            variance += (point ** np.arange(outputs)) ** 2 * (vanishing @ vanishing) * np.sum(weight_rows[-1] ** 2)
        if self._has_infinity:
            weight_rows.append(np.eye(taps)[-1])
            variance[-1] += np.sum(np.poly(points) ** 2)
        self.weight_matrix = np.array(weight_rows)
        # How much larger rounding errors are than in the direct sum.
        self.amplification = math.sqrt(variance.max() / taps)
        pairs = len(self._pairs)
        self.forward_operations = 2 * pairs * (pairs + 1)
        self.backward_operations = pairs * (2 + outputs)

    def _in_squares(self, without: float | None = None) -> list[float]:
        """The monic polynomial in x^2 that vanishes at the pairs, lowest power first."""
        return list(np.atleast_1d(np.poly([point**2 for point in self._pairs if point != without]))[::-1])

    def forward(self, code: Code, inputs: Sequence[Expr]) -> Iterable[Expr]:
        count = len(self._pairs)
        combine = _Sums(code, itertools.chain(self._pairs, *map(self._in_squares, (None, *self._pairs))))
        yield code.let(combine(inputs[0::2], self._in_squares()))
        for point in self._pairs:
            coefficients = self._in_squares(without=point)
            odd = code.let(combine(inputs[1::2][:count], coefficients))
            even = code.let(combine(inputs[2::2], coefficients))
            yield from (code.let(combine([even, odd], [1, sign * point])) for sign in (1, -1))
        if self._has_infinity:
            yield code.let(combine(inputs[1::2], self._in_squares()))

    def backward(self, code: Code, products: Sequence[Expr]) -> list[Expr]:
        pairs = list(zip(products[1::2], products[2::2], strict=False))
        by_parity = [[code.let(a + b) for a, b in pairs], [code.let(a - b) for a, b in pairs]]
        combine = _Sums(code, (point**power for power in range(self.outputs) for point in self._pairs))
        results = []
        for power in range(self.outputs):
            ends = [products[0]] * (power == 0) + [products[-1]] * (self._has_infinity and power == self.outputs - 1)
            coefficients = [1.0] * len(ends) + [point**power for point in self._pairs]
            results.append(combine([*ends, *by_parity[power % 2]], coefficients))
        return results


class Rule:
    """F(m, r) at any stride: the taps of each phase form a stride-1 convolution, and their outputs add up."""

    def __init__(self, outputs: int, taps: int, stride: int) -> None:
        self._stride = stride
        counts = [len(range(first, taps, stride)) for first in range(min(stride, taps))]
        self._phases = [_ToomCook(outputs, count) if count > 1 else _OneTap(outputs) for count in counts]
        self.outputs, self.inputs = outputs, (outputs - 1) * stride + taps
        self.size = sum(phase.size for phase in self._phases)
        self.weight_matrix = np.vstack(
            [phase.weight_matrix @ np.eye(taps)[first::stride] for first, phase in enumerate(self._phases)]
        )
        self.amplification = max(phase.amplification for phase in self._phases)
        self.forward_operations = sum(phase.forward_operations for phase in self._phases)
        self.backward_operations = sum(phase.backward_operations for phase in self._phases)

    def forward(self, code: Code, inputs: Sequence[Expr]) -> Iterable[Expr]:
        """Each result is computed when it is asked for."""
        parts = (phase.forward(code, inputs[first :: self._stride]) for first, phase in enumerate(self._phases))
        return itertools.chain.from_iterable(parts)

    def backward(self, code: Code, products: Sequence[Expr]) -> list[Expr]:
        remaining = iter(products)
        parts = [phase.backward(code, list(itertools.islice(remaining, phase.size))) for phase in self._phases]
        return [sum(others, first) for first, *others in zip(*parts, strict=True)]


class _OneTap(_ToomCook):
    """One tap needs no transform."""

    def __init__(self, outputs: int) -> None:
        self.outputs = self.size = outputs
        self.weight_matrix, self.amplification = np.ones((outputs, 1)), 1.0
        self.forward_operations = self.backward_operations = 0

    def forward(self, code: Code, inputs: Sequence[Expr]) -> list[Expr]:
        return list(inputs)

    def backward(self, code: Code, products: Sequence[Expr]) -> list[Expr]:
        return list(products)


rule = cache(Rule)
