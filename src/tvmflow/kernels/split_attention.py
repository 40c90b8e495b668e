"""Attention of a few queries over many keys, as in a decoder's step, where reading the cache sets the pace.

Threads share the keys and not the heads, so a few heads keep all of them busy. Heads that have the same keys and values
take each tile of them in turn, so memory is read once. Each span of keys gets its own softmax, and they are joined.
"""

import itertools
import math

import numpy as np

from tvmflow.kernels import rowwise, tir, vector_math
from tvmflow.kernels.attention import Attention, group_of
from tvmflow.kernels.code import Code, Pointer
from tvmflow.kernels.epilogue import LINE
from tvmflow.kernels.family import Family, Knobs
from tvmflow.kernels.matvec import VectorAttention, times_matrix
from tvmflow.kernels.task import Task
from tvmflow.kernels.tir import Expr, Index
from tvmflow_runtime.hardware import Hardware

_TILE, _LONGEST_SPAN = 16, 256
# Memory serves two streams faster than one, and more gain nothing here.
_STREAMS = 2
_LOWEST = float(np.finfo(np.float32).min)


class SplitAttention(Family[Attention]):
    name = "split_attention"

    def accepts(self, task: Task) -> bool:
        return VectorAttention().accepts(task)

    def estimate(self, task: Attention, knobs: Knobs, hardware: Hardware) -> float:
        heads, by_heads = math.prod(task.batch), VectorAttention().estimate(task, knobs, hardware)
        even = by_heads / tir.ceil_div(heads, hardware.threads) * heads / hardware.threads
        joining = heads * task.rows * hardware.threads * (10 + task.features / hardware.lanes)
        return even * (0.8 if group_of(task) > 1 else 1.05) + joining

    def emit(self, code: Code, task: Attention, knobs: Knobs) -> None:
        _Kernel(code, task).emit()


class _Kernel:
    def __init__(self, code: Code, task: Attention) -> None:
        self.code, self.task, self.group = code, task, group_of(task)
        self.queries, self.keys, self.values, *self.masks = (code.argument(kind.size) for kind in task.input_types)
        self.output = code.argument(task.target.size)
        self.is_grouped = not tir.equals(self.group, 1)
        self.matrices = task.batch[:-1] if self.is_grouped else task.batch
        self.readers = code.let(self.group * task.rows)
        fewest = tir.most(tir.ceil_div(task.columns, _LONGEST_SPAN), code.hardware.threads)
        self.span = code.let(tir.round_up(tir.most(tir.ceil_div(task.columns, fewest), 1), _TILE))
        self.spans = code.let(tir.ceil_div(task.columns, self.span))
        # For each matrix, span and query: the weighted values, the largest score and the sum of the weights.
        self.pitch = tir.round_up(task.features + 2, LINE)
        self.parts = code.scratch(math.prod(self.matrices) * tir.most(self.spans, 1) * self.readers * self.pitch)

    def emit(self) -> None:
        code, count = self.code, math.prod(self.matrices)
        with code.share(count * self.spans) as (first, stop):
            scores = code.scratch(self.readers * _LONGEST_SPAN)
            with code.loop(stop, first) as item:
                matrix, span = map(code.let, tir.unravel(item, (count, tir.most(self.spans, 1))))
                self._span(matrix, span, scores)
        with code.loop(count) as matrix, code.loop(self.group) as head, code.loop(self.task.rows) as row:
            self._join(matrix, head, row)

    def _place(self, matrix: Index, head: Index = 0) -> list[Index]:
        return [*map(self.code.let, tir.unravel(matrix, self.matrices)), *[head] * self.is_grouped]

    def _part(self, matrix: Index, span: Index, reader: Index) -> Pointer:
        return self.code.pin(self.parts + ((matrix * self.spans + span) * self.readers + reader) * self.pitch)

    def _span(self, matrix: Index, span: Index, scores: Pointer) -> None:
        code, task, outer = self.code, self.task, self._place(matrix)
        first = code.let(span * self.span)
        count = code.let(tir.least(task.columns - first, self.span))
        (depth_step, key_step), (value_step, feature_step) = task.right.strides[-2:], task.values.strides[-2:]
        keys = code.pin(self.keys + task.right.at([*outer, 0, first]))
        values = code.pin(self.values + task.values.at([*outer, first]))

        apart = code.let(tir.ceil_div(count, _STREAMS))

        def fetch(
            rows: Pointer, pitch: Index, step: Index, width: Index, start: Index, size: int, reader: Index
        ) -> None:
            """One reader's share of what the next phase needs, so that memory is busy during both."""
            if tir.equals(step, 1) and tir.known(width):
                share = code.let(tir.ceil_div(turns := tir.ceil_div(size, _STREAMS), self.readers))
                with code.loop(tir.least((reader + 1) * share, turns), reader * share) as turn:
                    row = code.pin(rows + (tir.div(start, _STREAMS) + turn) * pitch)
                    for offset, stream in itertools.product(range(0, width, LINE), range(_STREAMS)):
                        (row + stream * apart * pitch + offset).prefetch()

        def score(start: Index, size: int) -> None:
            with code.loop(self.group) as head, code.loop(task.rows) as row:
                place, reader = [*outer[: len(self.matrices)], *[head] * self.is_grouped, row], head * task.rows + row
                fetch(values, value_step, feature_step, task.features, start, size, reader)

                def keep(key: Index, value: Expr) -> None:
                    lanes, mask = tir.lanes(value), tir.splat(0, tir.lanes(value))
                    if task.mask:
                        at = task.mask.at([*place, first + start + key])
                        mask = (self.masks[0] + at).load(lanes, task.mask.strides[-1])
                    (scores + reader * _LONGEST_SPAN + start + key).store(tir.fma(value, task.scale, mask))

                query, tile = self.queries + task.left.at(place), keys + start * key_step
                times_matrix(code, query, task.left.strides[-1], tile, (depth_step, key_step), (task.depth, size), keep)

        def mix(start: Index, size: int) -> None:
            with code.loop(self.readers) as reader:
                fetch(keys + count * key_step, key_step, depth_step, task.depth, start, size, reader)
                part = self._part(matrix, span, reader)

                def add(feature: Index, value: Expr) -> None:
                    (part + feature).store(part.read(feature, tir.lanes(value)) + value)

                weights, tile = scores + reader * _LONGEST_SPAN + start, values + start * value_step
                times_matrix(code, weights, 1, tile, (value_step, feature_step), (size, task.features), add)

        code.chunks(count, _TILE, score)
        with code.loop(self.readers) as reader:
            line, part = code.pin(scores + reader * _LONGEST_SPAN), self._part(matrix, span, reader)
            # A span whose keys are all masked has weights of zero.
            peak = code.let(tir.api().Max(rowwise.largest(code, count, line.read), tir.splat(_LOWEST, 1)))
            (part + task.features).store(peak)
            (part + task.features + 1).store(tir.splat(1, 1) / rowwise.exponentials(code, count, line, peak, line))
            code.vectors(task.features, lambda at, lanes: (part + at).store(tir.splat(0, lanes)))
        with code.loop(tir.ceil_div(count, _TILE)) as tile:
            mix(tile * _TILE, code.let(tir.least(count - tile * _TILE, _TILE)))

    def _join(self, matrix: Index, head: Index, row: Index) -> None:
        code, task, features = self.code, self.task, self.task.features
        first, step = self._part(matrix, 0, head * task.rows + row), self.readers * self.pitch
        peak, total = code.variable(tir.splat(_LOWEST, 1)), code.variable(tir.splat(0, 1))
        with code.loop(self.spans) as span:
            peak.set(tir.api().Max(peak.get(), first.read(span * step + features)))
        with code.loop(self.spans) as span:
            own = code.pin(first + span * step + features)
            own.store(vector_math.flushed_exp(code, own.load() - peak.get()))
            total.set(tir.fma(own.load(), own.read(1), total.get()))
        target = code.pin(self.output + task.target.at([*self._place(matrix, head), row]))
        # A sum over no keys, or a row whose softmax is NaN.
        is_zero = tir.api().Not(total.get() > tir.splat(0, 1)) if task.drops_nan else tir.index(task.columns) < 1
        factor, is_zero = code.let(tir.splat(1, 1) / total.get()), code.let(is_zero)

        def finish(at: Index, lanes: int) -> None:
            result = code.variable(tir.splat(0, lanes))
            with code.when(tir.api().Not(is_zero)):
                with code.loop(self.spans) as span:
                    part = first + span * step
                    result.set(tir.fma(part.read(at, lanes), part.read(features), result.get()))
                result.set(result.get() * tir.splat(factor, lanes))
            (target + at * task.target.strides[-1]).store(result.get(), task.target.strides[-1])

        code.vectors(features, finish)
