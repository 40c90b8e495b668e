"""Batched products of two run-time matrices, read and written with any strides."""

import math
from collections.abc import Callable, Sequence
from typing import Any, Literal

import numpy as np

from tvmflow.kernels import quantising, tir
from tvmflow.kernels.blocking import Block, Blocking, block_sizes
from tvmflow.kernels.code import Code, Pointer
from tvmflow.kernels.family import Family, Knobs, Space
from tvmflow.kernels.product import RowTiles, Tile, is_worthwhile, row_tiles, tile_space
from tvmflow.kernels.task import Access, Array, Task, TensorType
from tvmflow.kernels.tir import Expr, Index
from tvmflow_runtime.hardware import Hardware

# Takes a row, a column and a vector of results.
Finish = Callable[[Index, Index, Expr], None]


class Matmul(Task):
    """Each access has a stride for every batch axis, then those of rows and columns."""

    batch: tuple[int, ...]
    rows: int
    depth: int
    columns: int
    left: Access
    right: Access
    target: Access
    # The format that an accuracy goal has lowered it to.
    numbers: Literal["float32", "int16"] = "float32"

    @property
    def op(self) -> str:
        return "batch_matmul"

    @property
    def summary(self) -> str:
        return f"{math.prod(self.batch)}x {self.rows}x{self.depth}x{self.columns}" + " int16" * (
            self.numbers == "int16"
        )

    @property
    def flops(self) -> int:
        return 2 * math.prod(self.batch) * self.rows * self.depth * self.columns

    @property
    def sizes(self) -> dict[str, int]:
        return {"batch": math.prod(self.batch), "rows": self.rows, "depth": self.depth, "columns": self.columns}

    @property
    def input_types(self) -> tuple[TensorType, ...]:
        return TensorType((self.left.size,)), TensorType((self.right.size,))

    @property
    def output_type(self) -> TensorType:
        return TensorType((self.target.size,))

    def product(self, inputs: Sequence[Array]) -> Array:
        left = self.left.view(inputs[0], (*self.batch, self.rows, self.depth))
        right = self.right.view(inputs[1], (*self.batch, self.depth, self.columns))
        return self.multiplied(left, right)

    def multiplied(self, left: Array, right: Array) -> Array:
        left = quantising.quantised_pixels(left, self.numbers)
        right = quantising.quantised_pixels(right.swapaxes(-1, -2), self.numbers).swapaxes(-1, -2)
        return np.asarray(np.ascontiguousarray(left) @ np.ascontiguousarray(right))

    def reference(self, inputs: Sequence[Array], weights: Sequence[Array]) -> Array:
        product, output = self.product(inputs), np.zeros(self.target.size, np.float32)
        self.target.view(output, product.shape)[...] = product
        return output


class PackedMatrix:
    """A run-time matrix copied into panels."""

    def __init__(self, code: Code, depth: int, columns: int, width: int) -> None:
        self._code, self._depth, self._columns, self._width = code, depth, columns, width
        self._panels = code.scratch(depth * tir.round_up(columns, code.lanes))

    def _each_panel(self, body: Callable[[Index, int], None]) -> None:
        """Call `body(first column, count)`. Open columns are rounded up to whole vectors."""
        code, lanes = self._code, self._code.lanes
        with code.outlined():
            if tir.known(self._columns):
                code.chunks(self._columns, self._width, body)
            else:
                vectors = tir.ceil_div(self._columns, lanes)
                code.chunks(vectors, self._width // lanes, lambda first, count: body(first * lanes, count * lanes))

    def _clipped(self, column: Index, whole: Callable[[], None], part: Callable[[Index], None]) -> None:
        """Handle a vector of columns at once, or with `part(count)` if it reaches past open columns."""
        inside = tir.known(self._columns) or column + self._code.lanes <= self._columns
        self._code.branch(inside, whole, lambda: part(self._columns - column))

    def fill(self, source: Pointer, strides: Sequence[int], key: Index) -> None:
        """Copy the matrix, unless it is the one with the same key as the last."""
        code, (row_stride, column_stride) = self._code, strides

        def panel(first: Index, count: int) -> None:
            with code.loop(self._depth) as k:

                def copy(column: Index, lanes: int) -> None:
                    start = source + k * row_stride + (first + column) * column_stride
                    target = self._panels + first * self._depth + k * tir.round_up(count, code.lanes) + column

                    def whole() -> None:
                        target.store(tir.widen(start.load(lanes, column_stride), code.lanes))

                    def part(columns: Index) -> None:
                        target.store(tir.splat(0, code.lanes))
                        with code.loop(columns) as lane:
                            (target + lane).store(start.read(lane * column_stride))

                    self._clipped(first + column, whole, part)

                code.vectors(count, copy)
            self._complete(first, count)

        with code.once_for(key):
            self._each_panel(panel)

    def _complete(self, first: Index, count: int) -> None:
        """A subclass goes on with the panel that has just been copied."""

    def _tile(
        self, left: Pointer, strides: Sequence[int], first_row: Index, height: int, first: Index, count: int
    ) -> Tile:
        tile, rows = Tile(self._code, height, count), [left + (first_row + row) * strides[0] for row in range(height)]
        tile.accumulate(rows, self._panels + first * self._depth, self._depth, locate=lambda k: k * strides[1])
        return tile

    def multiply(self, left: Pointer, strides: Sequence[int], tiles: RowTiles, block: Block, finish: Finish) -> None:
        """Call `finish(row, column, vector)` on the product of the block's rows of `left` with this matrix."""
        code = self._code

        def panel(first_column: Index, count: int) -> None:
            def multiply_tile(_: Index, first_row: Index, height: int) -> None:
                tile = self._tile(left, strides, first_row, height, first_column, count)

                def whole() -> None:
                    for row in range(height):
                        for column, value in tile.row(row):
                            finish(first_row + row, first_column + column, value)

                def part(last_columns: Index) -> None:
                    sums = code.local(height * count)
                    tile.store(sums, count)
                    with code.loop(height) as row:
                        code.vectors(
                            count - code.lanes + last_columns,
                            lambda at, lanes: finish(
                                first_row + row, first_column + at, sums.read(row * count + at, lanes)
                            ),
                        )

                self._clipped(first_column + count - code.lanes, whole, part)

            tiles.each(code, block.first_tile, block.stop_tile, multiply_tile)

        self._each_panel(panel)


def row_blocking(task: Matmul, knobs: Knobs, code: Code | None = None) -> Blocking:
    return Blocking(row_tiles(task.rows, knobs["rows"], code), knobs["block"], 1)


class BatchedProduct(Family[Matmul]):
    name = "matmul"

    def accepts(self, task: Task) -> bool:
        return type(task) is Matmul

    def space(self, task: Matmul, hardware: Hardware) -> Space:
        return tile_space(task.rows, task.columns, hardware) | {"block": block_sizes(min(task.rows, 32))}

    def allows(self, task: Matmul, knobs: Knobs, hardware: Hardware) -> bool:
        is_full = is_worthwhile(knobs["rows"], knobs["vectors"], task.rows, task.columns, hardware)
        return is_full and row_blocking(task, knobs).is_distinct()

    def product_cycles(self, tiles: RowTiles, vectors: int, depth: int, columns: int, hardware: Hardware) -> float:
        whole, rest = divmod(tir.ceil_div(columns, hardware.lanes), vectors)
        steps = whole * tiles.step_cycles(vectors) + bool(rest) * tiles.step_cycles(rest)
        return steps * depth + (whole + bool(rest)) * tiles.count * 12 + depth * columns

    def matrix_cycles(self, task: Matmul, knobs: Knobs, hardware: Hardware) -> float:
        return self.product_cycles(
            row_blocking(task, knobs).tiles, knobs["vectors"], task.depth, task.columns, hardware
        )

    def estimate(self, task: Matmul, knobs: Knobs, hardware: Hardware) -> float:
        blocking = row_blocking(task, knobs)
        items = math.prod(task.batch) * blocking.count
        working_set = 4 * blocking.most_rows * (task.depth + task.columns)
        cycles = self.matrix_cycles(task, knobs, hardware) / blocking.count + task.depth * task.columns / 16 + 50
        return tir.ceil_div(items, hardware.threads) * cycles * (1.05 if working_set > hardware.l1_bytes else 1)

    def emit(self, code: Code, task: Matmul, knobs: Knobs, matrix: Any = PackedMatrix) -> None:
        left, right, output = (code.argument(access.size) for access in (task.left, task.right, task.target))
        blocking = row_blocking(task, knobs, code)
        with code.share(math.prod(task.batch) * blocking.count) as share:
            packed = matrix(code, task.depth, task.columns, knobs["vectors"] * code.lanes)
            with code.runs(*share, blocking.count) as (number, first, stop):
                place = tir.unravel(number, task.batch)
                packed.fill(code.pin(right + task.right.at(place)), task.right.strides[-2:], number)

                def finish(row: Index, column: Index, value: Expr) -> None:
                    (output + task.target.at([*place, row, column])).store(value, task.target.strides[-1])

                with blocking.each(code, first, stop) as block:
                    rows = code.pin(left + task.left.at(place))
                    packed.multiply(rows, task.left.strides[-2:], blocking.tiles, block, finish)
