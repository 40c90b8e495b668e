"""Stages a block's pixels as whole numbers. Each is followed by its scale and its offset, as float32."""

import math
from collections.abc import Callable
from functools import reduce

import numpy as np

from tvmflow.kernels import formula, rowwise, tir, words
from tvmflow.kernels.blocking import Blocking
from tvmflow.kernels.code import Code, Pointer
from tvmflow.kernels.coding import CodedPointer
from tvmflow.kernels.conv import Conv
from tvmflow.kernels.geometry import Geometry
from tvmflow.kernels.quantising import LEAST_SPAN, STEP_CHANNELS
from tvmflow.kernels.staging import Span, Staging
from tvmflow.kernels.task import Array
from tvmflow.kernels.tir import Expr, Index
from tvmflow.kernels.vector_math import across

# Vectors that narrow to one of bytes.
_TOGETHER = 4
_WORD_BYTES = 4
# The bounds on integer sums hold up to here.
_MOST_STEM_TAPS = 1 << 12


def is_stem(task: Conv) -> bool:
    """Whether it is a quantised layer over an image whose pixels each fit one word."""
    is_plain = task.groups == 1 and task.dilations[1] == 1 and not (task.transposed or task.gathered or task.prologue)
    is_thin = task.channels <= _WORD_BYTES and task.window[1] > 1 and math.prod(task.window) <= _MOST_STEM_TAPS
    return is_plain and is_thin and task.grid is not None and task.grid.zero >= 0


class IntegerStaging(Staging):
    def __init__(self, shape: Geometry, bits: int, lanes: int, lowest_byte: int) -> None:
        super().__init__(shape, always_copies=True)
        task, self._bits, self._lowest = shape.task, bits, lowest_byte * (bits == 8)
        # A grid that is the same for all pixels needs no scales, and its sums run on from tap to tap.
        self.is_uniform = task.grid is not None and (bits == 16 or task.grid.zero >= 0)
        self.zero = task.grid.zero + self._lowest if task.grid and self.is_uniform and bits == 8 else 0
        # The layer as the products see it, and the words of one of its taps.
        self.seen = task
        self.words = self.used_words = tir.round_up(task.channels, STEP_CHANNELS) * bits // 32
        self._written = tir.round_up(task.channels, max(lanes, STEP_CHANNELS)) * bits // 32
        self.pitch = self._written + 2

    def seen_weight(self, weight: Array) -> Array:
        return weight

    def most_words(self, blocking: Blocking) -> Index:
        """A step of two words may reach one past the last pixel."""
        return self.most_pixels(blocking) * self.pitch + 1

    def scale_and_offset(self, pixel: Pointer) -> tuple[Expr, Expr]:
        scale, offset = (tir.api().reinterpret("float32", pixel.read(self._written + n)) for n in range(2))
        return scale, offset

    def is_read(self, y: Index, x: Index) -> Expr:
        axes = zip((self._shape.y, self._shape.x), (y, x), strict=True)
        return tir.every(*(tir.mod(at, axis.stride) < axis.span for axis, at in axes if axis.span < axis.stride))

    def _clear(self, code: Code, row: Pointer, begin: Index, end: Index) -> None:
        word = tir.api().IntImm("int32", int.from_bytes(bytes([self.zero % 256] * 4), "little", signed=True))
        with code.loop(end, begin) as x:
            code.vectors(self.pitch, lambda at, lanes: (row + x * self.pitch + at).store(tir.splat(word, lanes)))

    def _copy(self, code: Code, source: Pointer, image: Index, pixel: Index, target: Pointer) -> None:
        task, api = self._shape.task, tir.api()
        start = code.pin(source + (image * (task.size[0] * task.size[1]) + pixel) * task.channels)

        if isinstance(start, CodedPointer) and self._bits == 8:
            self._copy_bytes(code, start, target)
            return

        def read(channel: Index, lanes: int) -> Expr:
            return code.let(formula.emit(code, task.prologue, (start + channel).load(lanes)))

        if self.is_uniform:
            assert task.grid
            low, inverse = None, tir.splat(1 / task.grid.step, 1)
        else:
            low, inverse, scale = self._measure(code, read)
            offset = tir.splat(0, 1) if low is None else low - scale * tir.splat(self._lowest, 1)
            for number, value in enumerate((scale, offset)):
                (target + (self._written + number)).store(api.reinterpret("int32", value))
        shift = self.zero if self.is_uniform else self._lowest

        def store(channel: Index, count: int) -> None:
            value = tir.widen(read(channel, count), width := tir.round_up(count, code.lanes))
            value = value if low is None else value - tir.splat(low, width)
            narrow = words.rounded_bits(value, tir.splat(inverse, width), shift).astype(f"int{self._bits}x{width}")
            packed = api.reinterpret(tir.vector_type("int32", width * self._bits // 32), narrow)
            (target + tir.div(channel * self._bits, 32)).store(packed)

        code.chunks(task.channels, _TOGETHER * code.lanes, store)

    def _copy_bytes(self, code: Code, start: CodedPointer, target: Pointer) -> None:
        api = tir.api()

        def copy(channel: Index, count: int) -> None:
            width, value = tir.round_up(count, _WORD_BYTES), (start + channel).load_bytes(count)
            shift = tir.splat(api.IntImm("uint8", self._lowest % 256), width)
            value = tir.pick([value, shift], range(width)) ^ shift
            (target + tir.div(channel, _WORD_BYTES)).store(api.reinterpret(tir.vector_type("int32", width // 4), value))

        code.chunks(self._shape.task.channels, _WORD_BYTES * code.lanes, copy)

    def _measure(self, code: Code, read: Callable[[Index, int], Expr]) -> tuple[Expr | None, Expr, Expr]:
        """The pixel's lowest value if it counts from there, its scale's inverse, and its scale: NaN if any value is."""
        task, api, lanes = self._shape.task, tir.api(), code.lanes
        if self._bits == 16:
            squares = rowwise.total(code, task.channels, lambda *at: (value := read(*at)) * value)
            return None, *words.to_length(code, squares)
        low, high, total = (code.variable(tir.splat(value, lanes)) for value in (float("inf"), float("-inf"), 0))

        def take(channel: Index, count: int) -> None:
            value = read(channel, count)
            # A last, short vector repeats its last value.
            places = ([min(first + lane, count - 1) for lane in range(lanes)] for first in range(0, count, lanes))
            parts = [
                code.let(tir.pick([tir.widen(value, max(count, lanes))], at) if count > 1 else tir.splat(value, lanes))
                for at in places
            ]
            low.set(api.Min(low.get(), reduce(api.Min, parts)))
            if not task.grid:
                high.set(api.Max(high.get(), reduce(api.Max, parts)))
                total.set(total.get() + reduce(lambda nan, part: tir.fma(part, 0, nan), parts, tir.splat(0, lanes)))

        code.chunks(task.channels, _TOGETHER * lanes, take)
        lowest = code.let(across(code, low.get(), api.Min))
        if task.grid:
            return lowest, tir.splat(1 / task.grid.step, 1), tir.splat(task.grid.step, 1)
        span = across(code, high.get(), api.Max) - lowest + across(code, total.get(), api.Add)
        span = code.let(api.Max(tir.splat(LEAST_SPAN, 1), span))
        return lowest, code.let(tir.splat(255, 1) / span), code.let(span * tir.splat(1 / 255, 1))


class StemStaging(IntegerStaging):
    """A pixel is one word, so a row of the window is a run of words: to the products, one tap of many channels."""

    def __init__(self, shape: Geometry, bits: int, lanes: int, lowest_byte: int) -> None:
        super().__init__(shape, bits, lanes, lowest_byte)
        height, width = shape.task.window
        self.seen = shape.task.model_copy(update={"channels": _WORD_BYTES * width, "window": (height, 1)})
        self.pitch, self.used_words, self.words = 1, width, tir.round_up(width, STEP_CHANNELS // _WORD_BYTES)

    def seen_weight(self, weight: Array) -> Array:
        padded = np.pad(weight, [(0, 0), (0, _WORD_BYTES - weight.shape[1]), (0, 0), (0, 0)])
        return padded.transpose(0, 3, 1, 2).reshape(len(weight), -1, weight.shape[2], 1)

    def _copy_row(self, code: Code, source: Pointer, image: Index, y: Index, xs: Span, target: Pointer) -> None:
        task, (begin, end) = self._shape.task, xs
        assert task.grid
        start, pixel_step, channel_step = self._locate(source, image, y * task.size[1] + begin - self._shape.x.pad)
        start, inverse = code.pin(start), 1 / task.grid.step

        def store(x: Index, lanes: int) -> None:
            word = words.whole(0, lanes)
            for channel in range(task.channels):
                value = (start + x * pixel_step + channel * channel_step).load(lanes, pixel_step)
                byte = words.rounded_bits(value, inverse, self.zero) & words.whole(0xFF, lanes)
                word |= byte << words.whole(8 * channel, lanes)
            (target + begin + x).store(word)

        code.vectors(end - begin, store)
