"""Winograd's algorithm in whole numbers, for the 3x3 layers of a quantised model. Its sums are exact.

At the points 0, 1, -1, 2 and -2, transformed bytes fit 16 bits, and the transforms give a known multiple of the sum.
They may overflow on the way: int32 arithmetic is exact modulo 2**32, and `Grid.takes_winograd` bounds the result.
"""

import math
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from tvmflow.kernels import quantising, tir, toom_cook, words
from tvmflow.kernels.blocking import Blocking
from tvmflow.kernels.code import Code, Pointer
from tvmflow.kernels.conv import Conv
from tvmflow.kernels.epilogue import Arguments
from tvmflow.kernels.family import Knobs
from tvmflow.kernels.formats import suits_integers
from tvmflow.kernels.integer_product import real
from tvmflow.kernels.integer_winograd import WordKernel, WordWinograd, paired
from tvmflow.kernels.product import Stream
from tvmflow.kernels.task import Array, Task, TensorType
from tvmflow.kernels.tir import Expr, Index
from tvmflow.kernels.transformed import Rows, Transform, TransformedKernel
from tvmflow.kernels.winograd import WinogradTransform
from tvmflow_runtime.hardware import Hardware

# Along one axis, results come out 24 times too large. Of 24 * 24, the odd part has an inverse modulo 2**32.
_ODD_GAIN, _GAIN_BITS = 9, 6
_INVERSE = pow(_ODD_GAIN, -1, 1 << 32)
_LARGEST_SUM = (1 << 31 - _GAIN_BITS) - 1
# A weight's transform is at most 12 * 12 times as large.
_LARGEST_WEIGHT = 32767 // 144
# Transformed weights take eight times the bytes, which must stay small beside those of the layer's tensors.
_WEIGHTS_OVER_TENSORS = 2


def has_small_sums(whole: Array) -> bool:
    """Whether these whole weights, with any bytes, keep the transforms exact."""
    flat = whole.reshape(len(whole), -1)
    one_sign = max(np.maximum(flat, 0).sum(1).max(), np.maximum(-flat, 0).sum(1).max())
    return whole.shape[2:] == (3, 3) and bool(np.abs(flat).max() <= _LARGEST_WEIGHT and 255 * one_sign <= _LARGEST_SUM)


class _WholeRule(toom_cook.Rule):
    """F(4, 3). Inputs are transformed in float32, and products as the int32 that their bits spell."""

    def __init__(self, outputs: int, taps: int, stride: int) -> None:
        self.outputs, self.inputs, self.size, self.amplification = 4, 6, 6, 0.0
        self.weight_matrix = np.array([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 6]], float)
        self.forward_operations, self.backward_operations = 12, 14

    def forward(self, code: Code, inputs: Sequence[Expr]) -> list[Expr]:
        a, b, c, d, e, f = inputs
        even, odd, far_even, far_odd = map(code.let, (tir.fma(c, -4, e), tir.fma(b, -4, d), e - c, d - b))
        first, last = tir.fma(a, 4, tir.fma(c, -5, e)), tir.fma(b, 4, tir.fma(d, -5, f))
        return [first, even + odd, even - odd, tir.fma(far_odd, 2, far_even), tir.fma(far_odd, -2, far_even), last]

    def backward(self, code: Code, products: Sequence[Expr]) -> list[Expr]:
        a, b, c, d, e, f = map(words.as_bits, products)
        even, odd, far_even, far_odd = map(code.let, (b + c, b - c, d + e, d - e))

        def doubled(value: Expr, times: int) -> Expr:
            return value << words.whole(times, tir.lanes(value))

        results = (
            a + even + far_even,
            odd + doubled(far_odd, 1),
            even + doubled(far_even, 2),
            odd + doubled(doubled(far_odd, 1) + f, 2),
        )
        return [tir.rounded(words.as_real(result)) for result in results]


@lru_cache(maxsize=256)
def _transform(task: Conv) -> Transform:
    return WinogradTransform(task, 4, _WholeRule)


class ExactWinograd(WordWinograd):
    name = "exact_winograd"

    def accepts(self, task: Task) -> bool:
        if not (isinstance(task, Conv) and task.grid and task.grid.takes_winograd and suits_integers(task)):
            return False
        is_plain = task.window == (3, 3) and task.strides == (1, 1) and not task.transposed and not task.gathered
        tensors = task.own_inputs[0].nbytes + 4 * math.prod(task.result_shape)
        return is_plain and 8 * task.own_weights[0].size <= _WEIGHTS_OVER_TENSORS * tensors

    def tiles(self, task: Conv) -> tuple[int, ...]:
        return (4,)

    def transform(self, task: Conv, tile: int) -> Transform:
        return _transform(task)

    def panel(self, transformed: Array, lanes: int) -> Array:
        return paired(transformed, lanes)

    def pack(self, task: Conv, knobs: Knobs, hardware: Hardware, weights: Sequence[Array]) -> list[Array]:
        scales = quantising.grid_scales(weights[0])
        assert scales is not None and task.grid
        panels, *rest = super().pack(
            task, knobs, hardware, [quantising.whole_weights(weights[0], scales), *weights[1:]]
        )
        return [panels, scales * np.float32(task.grid.step), *rest]

    def kernel(
        self, code: Code, task: Conv, transform: Transform, blocking: Blocking, knobs: Knobs
    ) -> TransformedKernel:
        return _Kernel(code, task, transform, blocking, knobs)


class _Sums(Arguments):
    """Finishes results that are still the transforms' multiples of whole sums."""

    def value(self, channel: Index, result: Expr) -> Expr:
        lanes = tir.lanes(result)
        multiple = tir.kept(words.as_bits(result) * words.whole(_INVERSE, lanes))
        return tir.rounded(real(multiple >> words.whole(_GAIN_BITS, lanes)) * self.packed[1].read(channel, lanes))

    def finish(self, row: Index, channel: Index, value: Expr) -> None:
        super().finish(row, channel, self.value(channel, value))


class _Kernel(WordKernel):
    def declare(self, panels: TensorType) -> Arguments:
        return _Sums(self.code, self.task, [panels, TensorType((self.task.filters,))])

    def forward(self, patch: Index, row: Index, target: Pointer) -> None:
        assert self.task.grid
        self.transform_patch(patch)
        with self.code.loop(self.transform.positions) as position:
            self.store_words(position, 1 / self.task.grid.step, target)

    def product(self, rows: Rows, panel: Pointer, streams: Sequence[Stream], target: Pointer) -> None:
        sums, target = self.sums(rows, panel, streams), self.code.pin(target)
        for number, row in enumerate(sums):
            for vector, total in enumerate(row):
                (target + (number * self.width + vector * self.code.lanes)).store(words.as_real(total))
