"""Products of two run-time matrices, and attention, in 16-bit integers.

Each row of the left matrix and each column of the right one is scaled to a Euclidean length that bounds every sum.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

from tvmflow.kernels import rowwise, tir, words
from tvmflow.kernels.attention import Attention, FusedAttention
from tvmflow.kernels.blocking import Block
from tvmflow.kernels.code import Code, Pointer
from tvmflow.kernels.family import Knobs
from tvmflow.kernels.integer_product import IntegerTile, is_tallest, real, word_cycles
from tvmflow.kernels.matmul import BatchedProduct, Finish, Matmul, PackedMatrix, row_blocking
from tvmflow.kernels.microkernels import microkernel
from tvmflow.kernels.product import RowTiles, Tile
from tvmflow.kernels.task import Task
from tvmflow.kernels.tir import Expr, Index
from tvmflow_runtime.hardware import Hardware


class IntegerMatrix(PackedMatrix):
    """Keeps the float32 panels a second time, as words."""

    def __init__(self, code: Code, depth: int, columns: int, width: int, most_rows: int) -> None:
        super().__init__(code, depth, columns, width)
        self._count, padded = words.count(depth, code.lanes), tir.round_up(columns, code.lanes)
        self._words, self._scales = code.scratch(self._count * padded, "int32"), code.scratch(padded)
        self._rows, self._row_scales = code.scratch(self._count * most_rows, "int32"), code.scratch(most_rows)

    def _complete(self, first: Index, count: int) -> None:
        code, lanes, width = self._code, self._code.lanes, tir.round_up(count, self._code.lanes)
        with code.loop(width // lanes) as vector:
            source = code.pin(self._panels + first * self._depth + vector * lanes)
            target, squares = (
                code.pin(self._words + first * self._count + vector * lanes),
                code.variable(tir.splat(0, lanes)),
            )
            with code.loop(self._depth) as k:
                squares.set(tir.fma(value := code.let(source.read(k * width, lanes)), value, squares.get()))
            factor, scale = words.to_length(code, squares.get())
            (self._scales + first + vector * lanes).store(scale)
            with code.loop(self._count) as word:
                low = code.let(word + tir.div(word, lanes) * lanes)
                pair = (
                    code.value_or_zero(k < self._depth, lanes, lambda k: source.read(k * width, lanes), k)
                    for k in (low, low + lanes)
                )
                (target + word * width).store(words.joined([words.rounded_bits(value, factor) for value in pair]))

    def multiply(self, left: Pointer, strides: Sequence[int], tiles: RowTiles, block: Block, finish: Finish) -> None:
        code, self._first_row = self._code, block.first_row
        factors = self._row_scales + -block.first_row

        def reader(row: Index) -> rowwise.Reader:
            start = code.pin(left + row * strides[0])
            return lambda at, lanes: code.let((start + at * strides[1]).load(lanes, strides[1]))

        # Two loops, so that no row's words wait for its length.
        with code.outlined():
            with code.loop(block.stop_row, block.first_row) as row:
                read = reader(row)
                (factors + row).store(rowwise.total(code, self._depth, lambda *at: (value := read(*at)) * value))
            with code.loop(block.stop_row, block.first_row) as row:
                factor, scale = words.to_length(code, factors.read(row))
                (factors + row).store(scale)
                self._store_row(reader(row), factor, code.pin(self._rows + (row - block.first_row) * self._count))
        super().multiply(left, strides, tiles, block, finish)

    def _store_row(self, read: rowwise.Reader, factor: Expr, target: Pointer) -> None:
        code, lanes = self._code, self._code.lanes
        factor, runs, rest = (
            code.let(tir.splat(factor, lanes)),
            tir.div(self._depth, 2 * lanes),
            tir.mod(self._depth, 2 * lanes),
        )

        def store(run: Index, halves: Sequence[Expr]) -> None:
            (target + run * lanes).store(words.joined([words.rounded_bits(half, factor) for half in halves]))

        with code.loop(runs) as run:
            store(run, [read((2 * run + half) * lanes, lanes) for half in range(2)])
        with code.when(rest > 0):
            last = code.local(2 * lanes)
            last.store(tir.splat(0, 2 * lanes))
            code.vectors(rest, lambda at, count: (last + at).store(read(2 * runs * lanes + at, count)))
            store(runs, [last.read(half * lanes, lanes) for half in range(2)])

    def _tile(
        self, left: Pointer, strides: Sequence[int], first_row: Index, height: int, first: Index, count: int
    ) -> Tile:
        code, lanes, row = self._code, self._code.lanes, first_row - self._first_row
        whole = IntegerTile(code, microkernel(code.hardware, 16), height, tir.ceil_div(count, lanes))
        rows = [self._rows + (row + number) * self._count for number in range(height)]
        whole.accumulate(rows, self._words + first * self._count, self._count)
        tile = Tile(code, height, count)
        for number, sums in enumerate(whole.sums):
            scale = code.let(tir.splat(self._row_scales.read(row + number), lanes))
            for vector, total in enumerate(sums):
                tile.set(number, vector, real(total.get()) * scale * self._scales.read(first + vector * lanes, lanes))
        return tile


class IntegerProduct(BatchedProduct):
    name = "integer_matmul"
    formats = ("int16",)

    def allows(self, task: Matmul, knobs: Knobs, hardware: Hardware) -> bool:
        is_full = is_tallest(knobs["rows"], knobs["vectors"], task.rows, microkernel(hardware, 16), hardware)
        return is_full and row_blocking(task, knobs).is_distinct()

    def product_cycles(self, tiles: RowTiles, vectors: int, depth: int, columns: int, hardware: Hardware) -> float:
        lanes, rows = hardware.lanes, tiles.total / tiles.count
        panels = tir.ceil_div(columns, vectors * lanes)
        wide = tir.ceil_div(columns, lanes) / panels
        tile = word_cycles(rows, wide, microkernel(hardware, 16)) * words.count(depth, lanes) + rows * wide + 12
        return panels * tiles.count * tile + tiles.total * (2 * depth / lanes + 15) + depth * columns * (1 + 5 / lanes)

    def emit(self, code: Code, task: Matmul, knobs: Knobs, matrix: Any = IntegerMatrix) -> None:
        super().emit(code, task, knobs, partial(matrix, most_rows=row_blocking(task, knobs).most_rows))


class IntegerAttention(IntegerProduct, FusedAttention):
    name = "integer_attention"

    def accepts(self, task: Task) -> bool:
        return type(task) is Attention
