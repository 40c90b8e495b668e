"""Winograd's algorithm with its products in 16-bit integers: the format `winograd16`.

The transforms stay in float32. Each transformed pixel and each transformed filter is scaled to a Euclidean length that
keeps every int32 sum in range, so no calibration is needed and samples stay apart.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from tvmflow.kernels import quantising, tir, words
from tvmflow.kernels.blocking import Blocking
from tvmflow.kernels.code import Code, Pointer
from tvmflow.kernels.conv import Conv
from tvmflow.kernels.family import Config, Knobs
from tvmflow.kernels.integer_product import IntegerTile, is_tallest, real, word_cycles
from tvmflow.kernels.microkernels import microkernel
from tvmflow.kernels.product import RowTiles, Stream
from tvmflow.kernels.task import Array, Task
from tvmflow.kernels.tir import Index
from tvmflow.kernels.transformed import Rows, Transform, TransformedKernel, unaliased
from tvmflow.kernels.winograd import Winograd
from tvmflow_runtime.hardware import Hardware


def paired(whole: Array, lanes: int) -> Array:
    """(position, channel, column) as (position, word, column)."""
    padded = np.pad(whole.astype(np.int16), [(0, 0), (0, -whole.shape[1] % (2 * lanes)), (0, 0)])
    pairs = padded.reshape(len(whole), -1, 2, lanes, whole.shape[2]).transpose(0, 1, 3, 4, 2)
    return np.ascontiguousarray(pairs).view(np.int32).reshape(len(whole), -1, whole.shape[2])


class WordWinograd(Winograd):
    """The tiles and costs of products in int16."""

    value_bytes = 2

    def is_worthwhile(self, transform: Transform, rows: int, vectors: int, hardware: Hardware) -> bool:
        has_columns = vectors <= tir.ceil_div(transform.columns, hardware.lanes)
        return has_columns and is_tallest(rows, vectors, transform.patches, microkernel(hardware, 16), hardware)

    def panel_cycles(self, transform: Transform, tiles: RowTiles, vectors: int, hardware: Hardware) -> float:
        rows, depth = tiles.total / tiles.count, words.count(transform.depth, hardware.lanes)
        return tiles.count * (word_cycles(rows, vectors, microkernel(hardware, 16)) * depth + rows * vectors + 8)

    def forward_cycles(self, transform: Transform, lanes: int) -> float:
        rounding = transform.positions * (1.5 * tir.ceil_div(transform.channels, lanes) + 4)
        return super().forward_cycles(transform, lanes) + rounding

    def inexactness(self, task: Conv, knobs: Knobs) -> float:
        """There is none beyond the task's own number format."""
        return 0.0


class IntegerWinograd(WordWinograd):
    name = "winograd16"
    formats = ("winograd16",)

    def accepts(self, task: Task) -> bool:
        return super().accepts(task.unrestricted)

    def configs(self, task: Conv, hardware: Hardware) -> Iterator[Config]:
        """Of one size of transform, so that a search over the others leaves the layer's noise as it was measured."""
        configs = list(super().configs(task, hardware))
        best = min(configs, key=lambda config: self.estimate(task, config.knobs, hardware))
        return (config for config in configs if config.knobs["tile"] == best.knobs["tile"])

    def panel(self, transformed: Array, lanes: int) -> Array:
        """Its last row has the columns' scales."""
        scales = quantising.int16_scales(transformed, axis=1).astype(np.float32)
        return np.concatenate([paired(np.rint(transformed / scales), lanes), scales.view(np.int32)], axis=1)

    def kernel(
        self, code: Code, task: Conv, transform: Transform, blocking: Blocking, knobs: Knobs
    ) -> TransformedKernel:
        return _ScaledKernel(code, task, transform, blocking, knobs)


class WordKernel(TransformedKernel):
    """Transforms one patch at a time in float32, and keeps it as words."""

    dtype = "int32"

    def extents(self) -> tuple[int, int]:
        count = words.count(self.transform.channels, self.code.lanes)
        return count, count

    def scratch(self) -> tuple[Pointer, Pointer]:
        code, positions = self.code, self.transform.positions
        self.word_count = words.count(self.transform.channels, code.lanes)
        self.patch_step = unaliased(2 * self.word_count)
        products = code.scratch(positions * (self.product_step + self.patch_step))
        self.patch = products + positions * self.product_step
        return code.scratch(positions * self.input_step, "int32"), products

    def transform_patch(self, patch: Index) -> None:
        code, channels = self.code, self.transform.channels
        with code.loop(self.transform.positions if channels < 2 * self.word_count else 0) as position:
            for first in range(channels // code.lanes * code.lanes, 2 * self.word_count, code.lanes):
                (self.patch + position * self.patch_step + first).store(tir.splat(0, code.lanes))
        self.transform.forward(code, self.arguments.inputs[0], patch, self.patch, self.patch_step)

    def store_words(self, position: Index, factor: tir.Expr, target: Pointer) -> None:
        code, lanes = self.code, self.code.lanes
        source, target = (
            code.pin(self.patch + position * self.patch_step),
            code.pin(target + position * self.input_step),
        )
        factor = code.let(tir.splat(factor, lanes))

        def store(first: Index, count: int) -> None:
            for at in (first + word for word in range(0, count, lanes)):
                halves = [words.rounded_bits(source.read(2 * at + half, lanes), factor) for half in (0, lanes)]
                (target + at).store(words.joined(halves))

        code.chunks(self.word_count, 4 * lanes, store)

    def sums(self, rows: Rows, panel: Pointer, streams: Sequence[Stream]) -> list[list[tir.Expr]]:
        code = self.code
        tile = IntegerTile(code, microkernel(code.hardware, 16), len(rows.starts), self.panel_width // code.lanes)
        tile.accumulate(rows.starts, panel, self.word_count, streams)
        return [[total.get() for total in row] for row in tile.sums]


class _ScaledKernel(WordKernel):
    def extents(self) -> tuple[int, int]:
        count, depth = super().extents()
        return count, depth + 1

    def scratch(self) -> tuple[Pointer, Pointer]:
        self._scale_pitch = tir.round_up(self.transform.positions, self.code.lanes)
        self._scales = self.code.scratch(self.blocking.most_rows * self._scale_pitch)
        return super().scratch()

    def forward(self, patch: Index, row: Index, target: Pointer) -> None:
        code, lanes = self.code, self.code.lanes
        self.transform_patch(patch)
        factors = code.local(self._scale_pitch)

        def measure(first: Index, count: int) -> None:
            squares = [code.variable(tir.splat(0, lanes)) for _ in range(count)]
            with code.loop(2 * self.word_count // lanes) as vector:
                for number, total in enumerate(squares):
                    value = code.let(self.patch.read((first + number) * self.patch_step + vector * lanes, lanes))
                    total.set(tir.fma(value, value, total.get()))
            factor, scale = words.to_length(code, words.totals(code, [total.get() for total in squares]))
            (factors + first).store(factor)
            (self._scales + row * self._scale_pitch + first).store(scale)

        code.vectors(self.transform.positions, measure)
        with code.loop(self.transform.positions) as position:
            self.store_words(position, factors.read(position), target)

    def product(self, rows: Rows, panel: Pointer, streams: Sequence[Stream], target: Pointer) -> None:
        code, lanes, sums = self.code, self.code.lanes, self.sums(rows, panel, streams)
        last, target = panel + self.word_count * self.panel_width, code.pin(target)
        columns = [code.let(words.as_real(last.read(at, lanes))) for at in range(0, self.panel_width, lanes)]
        scales = code.pin(self._scales + rows.first * self._scale_pitch + rows.position)
        for number, row in enumerate(sums):
            scale = code.let(tir.splat(scales.read(number * self._scale_pitch), lanes))
            for vector, (total, column) in enumerate(zip(row, columns, strict=True)):
                (target + (number * self.width + vector * lanes)).store(real(total) * column * scale)
