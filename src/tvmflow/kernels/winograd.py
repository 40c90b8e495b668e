"""Winograd convolution in one or two dimensions, with any window, stride, dilation and padding."""

from collections.abc import Callable, Iterable
from functools import lru_cache

import numpy as np

from tvmflow.kernels import formula, tir, toom_cook
from tvmflow.kernels.code import Code, Pointer
from tvmflow.kernels.conv import Conv
from tvmflow.kernels.epilogue import Arguments
from tvmflow.kernels.geometry import Axis, geometry
from tvmflow.kernels.task import Array, Task
from tvmflow.kernels.tir import Expr, Index
from tvmflow.kernels.transformed import Strip, Transform, TransformedFamily

_DIRECT_ROUNDING = 3e-7
# Larger transforms gain a few per cent, and take a deep model close to its tolerance.
_MAX_AMPLIFICATION = 60
_MAX_SIZE = 12
# Channels that a 2-D patch transforms at a time, so that the half-transformed patch stays in L1.
_CHUNK = 32
# From the outputs, the taps and the stride.
Rules = Callable[[int, int, int], toom_cook.Rule]


class _Side:
    """Patches along one axis. With dilation d, a patch takes every d-th point, and d patches interleave."""

    def __init__(self, axis: Axis, tile: int, rule: Rules) -> None:
        self.axis = axis
        self.rule = rule(tile if axis.taps > 1 else 1, axis.taps, axis.stride)
        self.step = axis.dilation if axis.taps > 1 else 1
        period = self.rule.outputs * self.step
        self.patches = tir.div(axis.grid, period) * self.step + tir.least(tir.mod(axis.grid, period), self.step)

    def first_point(self, patch: Index) -> Index:
        return tir.div(patch, self.step) * (self.step * self.rule.outputs) + tir.mod(patch, self.step)


class WinogradTransform(Transform):
    def __init__(self, task: Conv, tile: int, rule: Rules = toom_cook.rule) -> None:
        self.task, self.shape = task, geometry(task)
        self.y, self.x = _Side(self.shape.y, tile, rule), _Side(self.shape.x, tile, rule)
        y, x = self.y.rule, self.x.rule
        self.patches = task.batch * self.y.patches * self.x.patches
        self.lead = self.x.patches * self.y.step if y.size > 1 else self.x.step
        self.positions, self.channels = y.size * x.size, task.channels
        self.sections, self.depth, self.columns = self.shape.sections, self.shape.depth, self.shape.columns
        self.inexactness = _DIRECT_ROUNDING * y.amplification * x.amplification
        passes = 1 + (y.size > 1)
        arithmetic = y.size * x.forward_operations + x.size * y.forward_operations
        self.input_cycles = (arithmetic + self.positions * (passes + formula.instructions(task.prologue))) / 2
        arithmetic = x.size * y.backward_operations + y.outputs * x.backward_operations
        self.output_cycles = (arithmetic + self.positions * passes) / 2.5

    def first_channel(self, section: Index) -> Index:
        return self.shape.section(section).first_channel

    def weights(self, weight: Array, section: int, columns: slice) -> Array:
        taps = self.shape.section_weights(weight, section, columns)
        matrix = np.kron(self.y.rule.weight_matrix, self.x.rule.weight_matrix)
        return np.asarray(matrix @ taps.reshape(self.shape.taps, -1)).reshape(self.positions, self.depth, -1)

    def _origin(self, code: Code, patch: Index) -> tuple[Index, Index, Index]:
        image, y, x = tir.unravel(patch, (self.task.batch, self.y.patches, self.x.patches))
        return code.let(image), code.let(self.y.first_point(y)), code.let(self.x.first_point(x))

    def forward(self, code: Code, source: Pointer, patch: Index, target: Pointer, step: int) -> None:
        code.may_unroll = not _is_roomy(code)
        image, first_y, first_x = self._origin(code, patch)
        first_y, first_x = first_y * self.shape.y.stride, first_x * self.shape.x.stride
        rule, size = self.y.rule, self.x.rule.size
        if rule.size == 1:
            self._forward_row(code, source, (image, first_y, first_x), self.channels, target, step)
            return
        half = code.aligned_local(rule.inputs * size * _CHUNK)

        def chunk(first: Index, count: int) -> None:
            with code.loop(rule.inputs) as row:
                origin = (image, first_y + row * self.y.step, first_x)
                self._forward_row(code, source + first, origin, count, half + row * (size * _CHUNK), _CHUNK)
            with code.loop(size) as column:

                def transform(channel: Index, lanes: int) -> None:
                    values = _load(code, half + column * _CHUNK + channel, size * _CHUNK, rule.inputs, lanes)
                    _store(target + column * step + first + channel, size * step, rule.forward(code, values))

                code.vectors(count, transform)

        code.chunks(self.channels, _CHUNK, chunk)

    def _forward_row(
        self, code: Code, source: Pointer, origin: tuple[Index, Index, Index], count: int, target: Pointer, step: int
    ) -> None:
        (height, width), rule = self.task.size, self.x.rule
        y, x = code.let(origin[1] - self.shape.y.pad), code.let(origin[2] - self.shape.x.pad)
        row, target = code.pin(source + (origin[0] * height + y) * (width * self.channels)), code.pin(target)
        columns = [x + i * self.x.step for i in range(rule.inputs)]

        def transform(exists: Callable[[Index], Expr]) -> None:
            def vector(channel: Index, lanes: int) -> None:
                def read(column: Index) -> Expr:
                    value = (row + column * self.channels + channel).load(lanes)
                    return formula.emit(code, self.task.prologue, value)

                values = [code.value_or_zero(exists(column), lanes, read, column) for column in columns]
                _store(target + channel, step, rule.forward(code, values))

            code.vectors(count, vector)

        def on_border() -> None:
            transform(lambda column: tir.every(tir.within(y, height), tir.within(column, width)))

        inside = tir.every(tir.within(y, height), columns[0] >= 0, columns[-1] < width)
        code.branch(inside, lambda: transform(lambda _: True), on_border)

    def backward(
        self, code: Code, arguments: Arguments, patch: Index, strip: Strip, products: Pointer, step: int
    ) -> None:
        image, first_y, first_x = self._origin(code, patch)
        section = self.shape.section(strip.section)
        rule, size = self.y.rule, self.x.rule.size
        first_filter = code.let(section.first_filter + strip.first)
        x = code.let(self.shape.x.output(first_x, section.phase_x))

        def finish_row(row: Index, first: Index, count: int, source: Pointer, source_step: int) -> None:
            y = code.let(self.shape.y.output(first_y + row * self.y.step, section.phase_y))
            with code.when(tir.within(y, self.shape.y.outputs)):
                start = code.let((image * self.shape.y.outputs + y) * self.shape.x.outputs)
                self._backward_row(code, arguments, (start, x, first_filter + first), count, source, source_step)

        if rule.size == 1:
            finish_row(0, 0, strip.columns, products, step)
            return
        half = code.aligned_local(rule.outputs * size * _CHUNK)

        def chunk(first: Index, count: int) -> None:
            with code.loop(size) as column:

                def transform(channel: Index, lanes: int) -> None:
                    values = _load(code, products + column * step + first + channel, size * step, rule.size, lanes)
                    _store(half + column * _CHUNK + channel, size * _CHUNK, rule.backward(code, values))

                code.vectors(count, transform)
            with code.loop(rule.outputs) as row:
                finish_row(row, first, count, half + row * (size * _CHUNK), _CHUNK)

        code.chunks(strip.columns, _CHUNK, chunk)

    def _backward_row(
        self,
        code: Code,
        arguments: Arguments,
        origin: tuple[Index, Index, Index],
        count: int,
        source: Pointer,
        step: int,
    ) -> None:
        (row, x, first_filter), rule, width = origin, self.x.rule, self.shape.x.outputs
        apart = self.x.step * self.shape.x.phases

        def whole(channel: Index, lanes: int) -> None:
            for i, value in enumerate(rule.backward(code, _load(code, source + channel, step, rule.size, lanes))):
                arguments.finish(row + x + i * apart, first_filter + channel, value)

        def clipped(channel: Index, lanes: int) -> None:
            results = code.aligned_local(rule.outputs * code.lanes)
            _store(results, code.lanes, rule.backward(code, _load(code, source + channel, step, rule.size, lanes)))
            with code.loop(rule.outputs) as i, code.when(tir.within(x + i * apart, width)):
                arguments.finish(row + x + i * apart, first_filter + channel, (results + i * code.lanes).load(lanes))

        inside = not arguments.is_long and tir.every(x >= 0, x + (rule.outputs - 1) * apart < width)
        code.branch(inside, lambda: code.vectors(count, whole), lambda: code.vectors(count, clipped))


def _is_roomy(code: Code) -> bool:
    """32 registers hold any transform, one turn of its loop at a time. With 16, the large ones spill either way."""
    return code.hardware.registers > 16


def _load(code: Code, start: Pointer, step: int, count: int, lanes: int) -> list[Expr]:
    start = code.pin(start)
    return [code.let((start + i * step).load(lanes)) for i in range(count)]


def _store(start: Pointer, step: int, values: Iterable[Expr]) -> None:
    # Stored as soon as it is computed, a result frees its register.
    values = values if _is_roomy(start.code) else list(values)
    start = start.code.pin(start)
    for i, value in enumerate(values):
        (start + i * step).store(value)


_winograd = lru_cache(maxsize=256)(WinogradTransform)


class Winograd(TransformedFamily):
    name = "winograd"

    def accepts(self, task: Task) -> bool:
        if not isinstance(task, Conv) or task.compact or task.planar or task.gathered:
            return False
        shape = geometry(task)
        is_wide = min(shape.depth, shape.columns) >= 4
        # Windows must overlap for there to be products to share.
        axes = [axis for axis in (shape.y, shape.x) if axis.taps > 1]
        overlaps = all(axis.stride == 1 or (axis.dilation == 1 and axis.stride < axis.taps) for axis in axes)
        return bool(axes) and overlaps and is_wide and bool(self.tiles(task))

    def tiles(self, task: Conv) -> tuple[int, ...]:
        axes = [axis for axis in (geometry(task).y, geometry(task).x) if axis.taps > 1]
        longest = max(2, *(tir.ceil_div(axis.grid, axis.dilation) for axis in axes))
        largest = min(longest, *((_MAX_SIZE - axis.taps) // axis.stride + 1 for axis in axes))
        limit = _MAX_AMPLIFICATION * _DIRECT_ROUNDING
        return tuple(tile for tile in range(2, largest + 1) if _winograd(task, tile).inexactness <= limit)

    def transform(self, task: Conv, tile: int) -> Transform:
        return _winograd(task, tile)
