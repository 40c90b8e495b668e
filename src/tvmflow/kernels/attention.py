"""Fused attention: the scores of a block of queries never leave the cache, and head transposes are just strides."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from tvmflow.kernels import rowwise, tir
from tvmflow.kernels.code import Code, Pointer
from tvmflow.kernels.epilogue import LINE
from tvmflow.kernels.family import Knobs
from tvmflow.kernels.matmul import BatchedProduct, Matmul, PackedMatrix, row_blocking
from tvmflow.kernels.normalize import softmax
from tvmflow.kernels.task import Access, Array, Task, TensorType
from tvmflow.kernels.tir import Expr, Index
from tvmflow_runtime.hardware import Hardware


class Attention(Matmul):
    """softmax(left @ right * scale + mask) @ values, where `columns` counts the keys."""

    scale: float
    features: int
    values: Access
    mask: Access | None = None
    # Rows whose softmax is NaN, as when every key is masked, get weights of zero.
    drops_nan: bool = False

    @property
    def op(self) -> str:
        return "attention"

    @property
    def flops(self) -> int:
        return 2 * math.prod(self.batch) * self.rows * self.columns * (self.depth + self.features)

    @property
    def input_types(self) -> tuple[TensorType, ...]:
        return tuple(TensorType((access.size,)) for access in (self.left, self.right, self.values, self.mask) if access)

    def product(self, inputs: Sequence[Array]) -> Array:
        scores = super().product(inputs).astype(np.float64) * self.scale
        scores += self.mask.view(inputs[3], scores.shape) if self.mask else 0
        if not self.columns:
            return np.zeros((*self.batch, self.rows, self.features))
        weights = np.nan_to_num(softmax(scores)) if self.drops_nan else softmax(scores)
        return self.multiplied(weights, self.values.view(inputs[2], (*self.batch, self.columns, self.features)))


def group_of(task: Attention) -> int:
    """How many neighbours along the last batch axis share their keys and values."""
    axis = len(task.batch) - 1
    is_shared = axis > 0 and all(tir.equals(access.strides[axis], 0) for access in (task.right, task.values))
    return task.batch[axis] if is_shared else 1


class FusedAttention(BatchedProduct):
    name = "attention"

    def accepts(self, task: Task) -> bool:
        return isinstance(task, Attention)

    def matrix_cycles(self, task: Matmul, knobs: Knobs, hardware: Hardware) -> float:
        assert isinstance(task, Attention)
        tiles = row_blocking(task, knobs).tiles
        mixing = self.product_cycles(tiles, knobs["vectors"], task.columns, task.features, hardware)
        return super().matrix_cycles(task, knobs, hardware) + mixing + 10 * task.rows * task.columns / hardware.lanes

    def emit(self, code: Code, task: Matmul, knobs: Knobs, matrix: Any = PackedMatrix) -> None:
        assert isinstance(task, Attention)
        queries, keys, values, *masks = (code.argument(kind.size) for kind in task.input_types)
        output, blocking = code.argument(task.target.size), row_blocking(task, knobs, code)
        width, pitch = knobs["vectors"] * code.lanes, tir.round_up(task.columns, LINE) + LINE
        with code.share(math.prod(task.batch) * blocking.count) as share:
            packed_keys = matrix(code, task.depth, task.columns, width)
            packed_values = matrix(code, task.columns, task.features, width)
            scratch, factors = code.scratch(blocking.most_rows * pitch), code.scratch(blocking.most_rows)
            with code.runs(*share, blocking.count) as (head, first, stop):
                place = [code.let(coordinate) for coordinate in tir.unravel(head, task.batch)]
                shared = tir.div(head, group_of(task))
                packed_keys.fill(code.pin(keys + task.right.at(place)), task.right.strides[-2:], shared)
                packed_values.fill(code.pin(values + task.values.at(place)), task.values.strides[-2:], shared)
                with blocking.each(code, first, stop) as block:
                    scores, factors = code.pin(scratch + block.first_row * -pitch), factors + -block.first_row

                    def keep_score(row: Index, key: Index, value: Expr) -> None:
                        lanes, mask = tir.lanes(value), tir.splat(0, tir.lanes(value))
                        if task.mask:
                            mask = (masks[0] + task.mask.at([*place, row, key])).load(lanes, task.mask.strides[-1])
                        (scores + row * pitch + key).store(tir.fma(value, task.scale, mask))

                    def finish(row: Index, feature: Index, value: Expr) -> None:
                        target = output + task.target.at([*place, row, feature])
                        target.store(value * tir.splat(factors.read(row), tir.lanes(value)), task.target.strides[-1])

                    rows = code.pin(queries + task.left.at(place))
                    packed_keys.multiply(rows, task.left.strides[-2:], blocking.tiles, block, keep_score)
                    # Two loops, so that no row's exponentials wait for its maximum.
                    with code.loop(block.stop_row, block.first_row) as row:
                        (factors + row).store(rowwise.largest(code, task.columns, (scores + row * pitch).read))
                    with code.loop(block.stop_row, block.first_row) as row:
                        line, peak = code.pin(scores + row * pitch), code.let(factors.read(row))
                        (factors + row).store(rowwise.exponentials(code, task.columns, line, peak, line))
                        if not tir.surely_at_most(1, task.columns):
                            with code.when(task.columns < 1):  # a sum over no keys
                                (factors + row).store(tir.splat(0, 1))
                        if task.drops_nan:
                            _clear_if_nan(code, factors + row, line, task.columns)
                    packed_values.multiply(scores, (pitch, 1), blocking.tiles, block, finish)


def _clear_if_nan(code: Code, factor: Pointer, weights: Pointer, count: int) -> None:
    with code.when(tir.api().isnan(factor.load())):
        factor.store(tir.splat(0, 1))
        with code.loop(count) as key:
            (weights + key).store(tir.splat(0, 1))
