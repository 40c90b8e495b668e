"""Strassen's algorithm for dense layers and 1x1 convolutions: 7 products for 8, with the weights' sums precomputed."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from tvmflow.kernels import formula, tir
from tvmflow.kernels.code import Code, Pointer
from tvmflow.kernels.conv import Conv
from tvmflow.kernels.epilogue import Arguments
from tvmflow.kernels.family import Config, Knobs
from tvmflow.kernels.geometry import geometry
from tvmflow.kernels.task import Array, Task
from tvmflow.kernels.tir import Index
from tvmflow.kernels.transformed import Strip, Transform, TransformedFamily
from tvmflow_runtime.hardware import Hardware

Matrix = Sequence[Sequence[Any]]
_LEAST_SIDE = 32  # of the smaller products; below it the sums cost more than they save
# Measured: with weights three times their size and 49 short products, two levels fall this far behind the model.
_SECOND_LEVEL_COST = 1.06
# Heavier layers get two levels only if the cost model wants them: a search would trade much memory for little time.
_WEIGHTS_OVER_TENSORS = 1.25

# The seven factors from each operand's quadrants (11, 12, 21, 22), and the result's quadrants from the products.
_LEFT = ((1, 0, 0, 1), (0, 0, 1, 1), (1, 0, 0, 0), (0, 0, 0, 1), (1, 1, 0, 0), (-1, 0, 1, 0), (0, 1, 0, -1))
_RIGHT = ((1, 0, 0, 1), (1, 0, 0, 0), (0, 1, 0, -1), (-1, 0, 1, 0), (0, 0, 0, 1), (1, 1, 0, 0), (0, 0, 1, 1))
_RESULT = ((1, 0, 0, 1, -1, 0, 1), (0, 0, 1, 0, 1, 0, 0), (0, 1, 0, 1, 0, 0, 0), (1, -1, 1, 0, 0, 1, 0))


def _signed_sum(signs: Sequence[int], values: Sequence[Any]) -> Any:
    first, *added = (value for sign, value in zip(signs, values, strict=True) if sign > 0)
    total = sum(added, first)
    for sign, value in zip(signs, values, strict=True):
        total = total - value if sign < 0 else total
    return total


def _mix(rule: Matrix, values: Sequence[Any], levels: int, name: Callable[[Any], Any]) -> list[Any]:
    """Apply the rule at every level. Values are ordered by quadrant (or product), outermost level first."""
    if levels == 0:
        return list(values)
    part = len(values) // len(rule[0])
    parts = [_mix(rule, values[start : start + part], levels - 1, name) for start in range(0, len(values), part)]
    return [name(_signed_sum(signs, column)) for signs in rule for column in zip(*parts, strict=True)]


def _cells(levels: int) -> list[tuple[int, int]]:
    """(row, column) of each block of the matrix, in quadrant order."""
    if levels == 0:
        return [(0, 0)]
    half = 1 << levels - 1
    return [(i * half + row, j * half + column) for i in (0, 1) for j in (0, 1) for row, column in _cells(levels - 1)]


def _sample_rows(task: Conv) -> int:
    return geometry(task).y.grid * geometry(task).x.grid


class _Strassen(Transform):
    """A patch is `side` consecutive rows of one sample; channels and filters are each cut into `side` parts."""

    def __init__(self, task: Conv, levels: int) -> None:
        self.task, self.levels, self.side = task, levels, 1 << levels
        self.rows = _sample_rows(task)
        self.is_ragged = not tir.equals(tir.mod(self.rows, self.side), 0)
        self.patches, self.positions, self.sections = task.batch * tir.ceil_div(self.rows, self.side), 7**levels, 1
        self.channels = self.depth = task.channels // self.side
        self.columns = task.filters // self.side
        self.inexactness = 4e-7 * 2**levels
        self.input_cycles = self.output_cycles = 1.2 * self.positions * levels

    def weights(self, weight: Array, section: int, columns: slice) -> Array:
        blocks = weight.reshape(self.side, self.columns, self.side, self.depth)[:, columns].astype(np.float64)
        quadrants = [blocks[column, :, row].T for row, column in _cells(self.levels)]
        return np.stack(_mix(_RIGHT, quadrants, self.levels, np.asarray))

    def _rows(self, patch: Index) -> tuple[Index, Index]:
        """A patch's first row, and how many it has."""
        if not self.is_ragged:
            return patch * self.side, self.side
        sample, number = tir.unravel(patch, (self.task.batch, tir.ceil_div(self.rows, self.side)))
        return sample * self.rows + number * self.side, tir.least(self.rows - number * self.side, self.side)

    def _pixel(self, row: Index) -> Index:
        task = self.task
        if task.strides == (1, 1):
            return row
        image, y, x = tir.unravel(row, (task.batch, *task.output_size))
        return (image * task.size[0] + y * task.strides[0]) * task.size[1] + x * task.strides[1]

    def forward(self, code: Code, source: Pointer, patch: Index, target: Pointer, step: int) -> None:
        # Rows past a sample's end repeat its last one; their results are dropped.
        first, count = map(code.let, self._rows(patch))
        rows = [first + tir.least(i, count - 1) for i in range(self.side)]
        starts = [code.pin(source + self._pixel(row) * self.task.channels) for row in rows]

        def vector(channel: Index, lanes: int) -> None:
            values = [(starts[row] + part * self.depth + channel).load(lanes) for row, part in _cells(self.levels)]
            values = [code.let(formula.emit(code, self.task.prologue, value)) for value in values]
            for position, value in enumerate(_mix(_LEFT, values, self.levels, code.let)):
                (target + position * step + channel).store(value)

        code.vectors(self.depth, vector)

    def backward(
        self, code: Code, arguments: Arguments, patch: Index, strip: Strip, products: Pointer, step: int
    ) -> None:
        first_row, rows = map(code.let, self._rows(patch))

        def vector(channel: Index, lanes: int) -> None:
            values = [(products + position * step + channel).load(lanes) for position in range(self.positions)]
            results = code.aligned_local(self.side**2 * code.lanes)
            for (row, part), value in zip(
                _cells(self.levels), _mix(_RESULT, values, self.levels, code.let), strict=True
            ):
                (results + (row * self.side + part) * code.lanes).store(value)
            with code.loop(rows) as row:
                for part in range(self.side):
                    value = (results + (row * self.side + part) * code.lanes).load(lanes)
                    arguments.finish(first_row + row, strip.first + channel + part * self.columns, value)

        code.vectors(strip.columns, vector)


_strassen = lru_cache(maxsize=256)(_Strassen)


class Strassen(TransformedFamily):
    """The knob `tile` is the number of levels."""

    name = "strassen"

    def accepts(self, task: Task) -> bool:
        if not isinstance(task, Conv) or task.compact or task.planar or task.gathered or task.transposed:
            return False
        is_padded = task.pads_before != (0, 0) or task.pads_after != (0, 0)
        return task.window == (1, 1) and task.groups == 1 and not is_padded and bool(self.tiles(task))

    def tiles(self, task: Conv) -> tuple[int, ...]:
        def divides(side: int) -> bool:
            sizes = (task.channels, task.filters)
            has_rows = geometry(task).points >= 4 * side and _sample_rows(task) >= side
            return has_rows and all(n % side == 0 and n >= side * _LEAST_SIDE for n in sizes)

        return tuple(levels for levels in (1, 2) if divides(1 << levels))

    def configs(self, task: Conv, hardware: Hardware) -> Iterator[Config]:
        configs = list(super().configs(task, hardware))
        tensors = task.own_inputs[0].size + math.prod(task.result_shape)
        if not configs or task.own_weights[0].size <= _WEIGHTS_OVER_TENSORS * tensors:
            return iter(configs)
        best = min(configs, key=lambda config: self.estimate(task, config.knobs, hardware))
        return (config for config in configs if config.knobs["tile"] <= best.knobs["tile"])

    def estimate(self, task: Conv, knobs: Knobs, hardware: Hardware) -> float:
        return super().estimate(task, knobs, hardware) * _SECOND_LEVEL_COST ** (knobs["tile"] - 1)

    def transform(self, task: Conv, tile: int) -> Transform:
        return _strassen(task, tile)
