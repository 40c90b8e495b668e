"""Attention and products of run-time matrices for so few rows that a copy into panels costs more than it saves."""

import math
from collections.abc import Callable, Sequence
from functools import partial

from tvmflow.kernels import tir, vector_math
from tvmflow.kernels.attention import Attention, FusedAttention
from tvmflow.kernels.blocking import Block
from tvmflow.kernels.code import Code, Pointer
from tvmflow.kernels.family import Family, Knobs
from tvmflow.kernels.matmul import Matmul
from tvmflow.kernels.product import RowTiles
from tvmflow.kernels.task import Access, Task
from tvmflow.kernels.tir import Expr, Index
from tvmflow_runtime.hardware import Hardware

MOST_ROWS = 4
_CHAINS = 8  # sums in flight that hide the latency of a multiply-add
# The columns of a large matrix are shared among threads in strips of this many.
_STRIP = 512

Finish = Callable[[Index, Expr], None]


def times_matrix(
    code: Code,
    vector: Pointer,
    step: Index,
    matrix: Pointer,
    strides: Sequence[Index],
    shape: Sequence[Index],
    finish: Finish,
) -> None:
    """Call `finish(column, results)` on the product of a vector, whose values are `step` apart, with a matrix."""
    (depth, columns), (row_stride, column_stride) = shape, strides
    vector, matrix = code.pin(vector), code.pin(matrix)

    def along_depth(first: Index, count: int) -> None:
        sums = [code.variable(tir.splat(0, code.lanes)) for _ in range(count)]

        def add(k: Index, lanes: int) -> None:
            values = code.let(tir.widen((vector + k * step).load(lanes, step), code.lanes))
            for column, total in enumerate(sums):
                weights = tir.widen(matrix.read((first + column) * column_stride + k, lanes), code.lanes)
                total.set(tir.fma(values, weights, total.get()))

        code.vectors(depth, add)
        finish(first, vector_math.sums_of(code, [total.get() for total in sums]))

    def along_columns(first: Index, count: int) -> None:
        parts = [(at, min(code.lanes, count - at)) for at in range(0, count, code.lanes)]
        sums = [code.variable(tir.splat(0, lanes)) for _, lanes in parts]
        with code.loop(depth) as k:
            value = code.let(vector.read(k * step))
            for (at, lanes), total in zip(parts, sums, strict=True):
                weights = (matrix + k * row_stride + (first + at) * column_stride).load(lanes, column_stride)
                total.set(tir.fma(weights, value, total.get()))
        for (at, _), total in zip(parts, sums, strict=True):
            finish(first + at, total.get())

    with code.outlined():
        if tir.equals(row_stride, 1) and not (tir.equals(column_stride, 1) and code.usual(columns) > 1):
            code.chunks(columns, min(_CHAINS, code.lanes), along_depth)
        else:
            code.chunks(columns, _CHAINS * code.lanes, along_columns)


class MatrixInPlace:
    """Stands in for a `PackedMatrix`, and multiplies row by row."""

    def __init__(self, code: Code, depth: int, columns: int, width: int) -> None:
        self._code, self._shape = code, (depth, columns)

    def fill(self, source: Pointer, strides: Sequence[int], key: Index) -> None:
        self._source, self._strides = source, strides

    def multiply(
        self,
        left: Pointer,
        strides: Sequence[int],
        tiles: RowTiles,
        block: Block,
        finish: Callable[[Index, Index, Expr], None],
    ) -> None:
        with self._code.loop(block.stop_row, block.first_row) as row:
            vector = left + row * strides[0]
            times_matrix(self._code, vector, strides[1], self._source, self._strides, self._shape, partial(finish, row))


def _cycles(rows: int, depth: int, columns: int, matrix: Access, hardware: Hardware) -> float:
    lanes = hardware.lanes if 1 in matrix.strides[-2:] else 1
    return rows * (columns * (tir.ceil_div(depth, lanes) + 2) + 30)


def _transposed(task: Matmul) -> Matmul:
    """The product of the transposes, which stores the same results."""
    left, right, target = (
        access._replace(strides=(*access.strides[:-2], access.strides[-1], access.strides[-2]))
        for access in (task.right, task.left, task.target)
    )
    changes = {"rows": task.columns, "columns": task.rows, "left": left, "right": right, "target": target}
    return task.model_copy(update=changes)


class VectorProduct(Family[Matmul]):
    name = "matvec"

    def accepts(self, task: Task) -> bool:
        return type(task) is Matmul and min(task.rows, task.columns) <= MOST_ROWS

    def estimate(self, task: Matmul, knobs: Knobs, hardware: Hardware) -> float:
        task = _transposed(task) if task.columns < task.rows else task
        items = math.prod(task.batch) * tir.ceil_div(task.columns, _STRIP)
        cycles = math.prod(task.batch) * _cycles(task.rows, task.depth, task.columns, task.right, hardware)
        return cycles / max(1, min(items, hardware.threads))

    def emit(self, code: Code, task: Matmul, knobs: Knobs) -> None:
        left, right, output = (code.argument(access.size) for access in (task.left, task.right, task.target))
        if code.usual(task.columns) < code.usual(task.rows):
            task, left, right = _transposed(task), right, left
        extents = (*task.batch, tir.ceil_div(task.columns, _STRIP), task.rows)
        with code.share(math.prod(extents)) as (first, stop), code.loop(stop, first) as item:
            *place, strip, row = map(code.let, tir.unravel(item, extents))

            def finish(column: Index, value: Expr) -> None:
                (output + task.target.at([*place, row, strip * _STRIP + column])).store(value, task.target.strides[-1])

            def multiply(columns: int) -> None:
                vector, matrix = left + task.left.at([*place, row]), right + task.right.at([*place, 0, strip * _STRIP])
                step, strides = task.left.strides[-1], task.right.strides[-2:]
                times_matrix(code, vector, step, matrix, strides, (task.depth, columns), finish)

            code.chunk(strip, task.columns, _STRIP, multiply)


class VectorAttention(Family[Attention]):
    name = "vector_attention"

    def accepts(self, task: Task) -> bool:
        return isinstance(task, Attention) and task.rows <= MOST_ROWS

    def estimate(self, task: Attention, knobs: Knobs, hardware: Hardware) -> float:
        scores = _cycles(task.rows, task.depth, task.columns, task.right, hardware)
        mixing = _cycles(task.rows, task.columns, task.features, task.values, hardware)
        softmax = 10 * task.rows * task.columns / hardware.lanes
        return tir.ceil_div(math.prod(task.batch), hardware.threads) * (scores + softmax + mixing)

    def emit(self, code: Code, task: Attention, knobs: Knobs) -> None:
        FusedAttention().emit(code, task, {"rows": 1, "vectors": 1, "block": MOST_ROWS}, MatrixInPlace)
