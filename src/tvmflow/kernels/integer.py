"""Convolutions and dense layers in whole numbers. Tensors between kernels stay float32.

A block's pixels are quantised as they are staged, and sums are scaled on their way to the epilogue. Sums are exact.
"""

import itertools
from collections.abc import Hashable, Sequence

import numpy as np

from tvmflow.kernels import formula, integer_weights, tir
from tvmflow.kernels.blocking import L3_SPEED, Block, Blocking, block_sizes
from tvmflow.kernels.code import Code, Pointer
from tvmflow.kernels.conv import Conv
from tvmflow.kernels.epilogue import Arguments
from tvmflow.kernels.family import Family, Knobs, Space
from tvmflow.kernels.formats import suits_integers
from tvmflow.kernels.geometry import Section, geometry
from tvmflow.kernels.integer_product import MOST_ROWS, IntegerTile, is_tallest, real, word_cycles
from tvmflow.kernels.integer_staging import IntegerStaging, StemStaging, is_stem
from tvmflow.kernels.microkernels import microkernel
from tvmflow.kernels.product import Stream, row_tiles, tile_space
from tvmflow.kernels.task import Array, Task, TensorType
from tvmflow.kernels.tir import Expr, Index
from tvmflow_runtime.hardware import Hardware


class Integer(Family[Conv]):
    """The knob `bits` is of both pixels and weights."""

    name = "integer"
    formats = ("float32", "int8", "int16")

    def accepts(self, task: Task) -> bool:
        if not isinstance(task, Conv):
            return False
        return is_stem(task) or (("int" in task.numbers or task.grid is not None) and suits_integers(task))

    def space(self, task: Conv, hardware: Hardware) -> Space:
        shape = geometry(task)
        takes_bytes = not microkernel(hardware, 8).saturates or (task.grid and task.grid.is_narrow)
        bits = ((8, 16) if takes_bytes else (16,)) if task.grid else (int(task.numbers[3:]),)
        tiles = tile_space(min(shape.points, MOST_ROWS), shape.columns, hardware)
        return {"bits": (8,) if is_stem(task) else bits, **tiles, "block": block_sizes(shape.points)}

    def allows(self, task: Conv, knobs: Knobs, hardware: Hardware) -> bool:
        micro = microkernel(hardware, knobs["bits"])
        is_full = is_tallest(knobs["rows"], knobs["vectors"], geometry(task).points, micro, hardware)
        return is_full and _blocking(task, knobs, hardware.lanes).is_distinct()

    def estimate(self, task: Conv, knobs: Knobs, hardware: Hardware) -> float:
        shape, lanes, kernel = geometry(task), hardware.lanes, microkernel(hardware, knobs["bits"])
        blocking, staging = _blocking(task, knobs, lanes), _staging(task, knobs, hardware)
        rows, vectors = shape.points / blocking.tiles.count, tir.ceil_div(shape.columns, lanes)
        wide = vectors * shape.sections / blocking.strips
        # A stem's large weights may well need as many steps again for their corrections.
        words, taps = staging.words * (1 + (is_stem(task) and kernel.saturates)), geometry(staging.seen).taps
        tap = word_cycles(rows, wide, kernel) * words + 12 + (not staging.is_uniform) * 1.5 * rows * wide
        cycles = blocking.strips * blocking.tiles.count * (taps * tap + 20)
        block_bytes = 4 * staging.pitch * staging.pixels(0, min(blocking.most_rows, shape.points))
        panel_bytes = 4 * taps * staging.words * knobs["vectors"] * lanes
        if block_bytes + 2 * panel_bytes > 0.8 * hardware.l2_bytes:
            cycles += 0.3 * block_bytes * blocking.items / L3_SPEED
        # A block's outputs are written a panel at a time, so their lines should stay in cache meanwhile.
        cycles *= 1 + 0.1 * (4 * blocking.most_rows * task.filters > hardware.l2_bytes / 2)
        cycles = blocking.with_weights(cycles, blocking.strips * panel_bytes, block_bytes, hardware)
        cycles += shape.sections * shape.points * vectors * (2 + formula.instructions(task.epilogue) / 2)
        pixel = tir.ceil_div(task.channels, lanes) * (3 if staging.is_uniform else 6) + 30 * (not staging.is_uniform)
        staged = blocking.count * block_bytes / (4 * staging.pitch) * (1 if is_stem(task) else pixel)
        if (input_bytes := task.input_types[0].nbytes) > hardware.l2_bytes // 2 and not task.coding(0):
            waiting = 1 / blocking.count if _fetches_ahead(input_bytes, blocking.count, hardware) else 1
            staged += waiting * input_bytes / L3_SPEED
        return blocking.on_threads(staged, cycles + 30 * blocking.items, hardware)

    def layout(self, knobs: Knobs) -> Hashable:
        return self.name, knobs["bits"], knobs["vectors"]

    def pack(self, task: Conv, knobs: Knobs, hardware: Hardware, weights: Sequence[Array]) -> list[Array]:
        width, staging = knobs["vectors"] * hardware.lanes, _staging(task, knobs, hardware)
        packed = integer_weights.pack(staging.seen, knobs["bits"], width, hardware, staging.seen_weight(weights[0]))
        if task.grid and staging.is_uniform:
            packed = packed._replace(scales=packed.scales * np.float32(task.grid.step))
        return [*packed, *weights[1:]]

    def emit(self, code: Code, task: Conv, knobs: Knobs) -> None:
        _Kernel(code, task, knobs).emit()


def _blocking(task: Conv, knobs: Knobs, lanes: int, code: Code | None = None) -> Blocking:
    shape = geometry(task)
    panels = tir.ceil_div(shape.columns, knobs["vectors"] * lanes)
    return Blocking(row_tiles(shape.points, knobs["rows"], code), knobs["block"], shape.sections * panels)


def _staging(task: Conv, knobs: Knobs, hardware: Hardware) -> IntegerStaging:
    kind = StemStaging if is_stem(task) else IntegerStaging
    return kind(geometry(task), knobs["bits"], hardware.lanes, microkernel(hardware, knobs["bits"]).lowest_byte)


def _fetches_ahead(input_bytes: int, blocks: int, hardware: Hardware) -> bool:
    """Staging is too quick to hide the reading of a large input, so the products before it fetch a block's share."""
    return input_bytes > hardware.l2_bytes // 2 and input_bytes <= blocks * hardware.l2_bytes // 4


class _Kernel:
    def __init__(self, code: Code, task: Conv, knobs: Knobs) -> None:
        self.code, self.task, self.shape, self.bits = code, task, geometry(task), knobs["bits"]
        self.micro, self.staging = microkernel(code.hardware, self.bits), _staging(task, knobs, code.hardware)
        self.x_taps = geometry(self.staging.seen).x.taps
        self.taps = self.shape.y.taps * self.x_taps
        self.blocking, self.width = _blocking(task, knobs, code.lanes, code), knobs["vectors"] * code.lanes
        self.depth, self.padded = self.taps * self.staging.words, tir.round_up(self.shape.columns, code.lanes)
        columns = self.shape.sections * self.padded
        sizes = {"panels": columns * self.depth, "scales": columns, "totals": columns * self.taps}
        # The lengths of the last two depend on the weights' values.
        kinds = [
            TensorType((sizes.get(name, 1 << 30),), "float32" if name == "scales" else "int32")
            for name in integer_weights.Packed._fields
        ]
        self.arguments = Arguments(code, task, kinds)
        self.panels, self.scales, self.totals, self.corrections, self.excess = self.arguments.packed
        self.passes = self.blocking.sharing(code, kinds[0].nbytes)

    def emit(self) -> None:
        code = self.code
        with code.share(self.blocking.items) as (first, stop):
            copy = code.scratch(self.staging.most_words(self.blocking), "int32")
            with self.blocking.each(code, first, stop) as block:
                source = self.staging.fill(code, self.arguments.inputs[0], copy, block.first_row, block.stop_row)
                with code.loop(block.stop_strip, block.first_strip) as strip:
                    self._strip(source, block, strip)

    def _strip(self, source: Pointer, block: Block, strip: Index) -> None:
        code, shape = self.code, self.shape
        number, index = tir.unravel(strip, (shape.sections, self.blocking.strips // shape.sections))
        section, first = Section(*map(code.let, shape.section(number))), code.let(index * self.width)
        panel = code.pin(self.panels + (number * self.padded + first) * self.depth)
        scales = code.pin(self.scales + number * self.padded + first)
        totals = code.pin(self.totals + number * (self.taps * self.padded) + first)

        def with_columns(columns: int) -> None:
            width = tir.round_up(columns, code.lanes)

            def multiply(tile: Index, first_row: Index, rows: int) -> None:
                for row in range(rows):
                    self.arguments.prefetch(shape.output_row(first_row + row, section)[0], first, columns)
                turn = tile - block.first_tile
                streams = [Stream.after(panel, self.depth, width, self.passes, turn), *self._ahead(block, strip, turn)]
                pixels = (self.staging.pixel(first_row + row) for row in range(rows))
                windows = [code.pin(source + pixel * self.staging.pitch) for pixel in pixels]
                results = self._products(windows, panel, width, totals, strip, streams)
                self._finish(results, scales, first_row, rows, first, columns, section)

            with code.outlined():
                self.blocking.tiles.each(code, block.first_tile, block.stop_tile, multiply)

        code.chunk(index, shape.columns, self.width, with_columns)

    def _ahead(self, block: Block, strip: Index, turn: Index) -> list[Stream]:
        """This product's share of the next block's input."""
        code, blocking, size = self.code, self.blocking, self.task.own_inputs[0].size
        blocks, passes = code.usual(blocking.count), code.usual(blocking.passes)
        if self.task.planar or self.task.coding(0) or not _fetches_ahead(4 * code.usual(size), blocks, code.hardware):
            return []
        share = tir.ceil_div(code.usual(size), blocks * blocking.strips * passes)
        start = tir.div(block.stop_row * size, self.shape.points) + (strip * passes + turn) * share
        return [Stream(code.pin(self.arguments.inputs[0] + start), share, self.depth)]

    def _finish(
        self,
        results: Pointer,
        scales: Pointer,
        first_row: Index,
        rows: int,
        first: Index,
        columns: int,
        section: Section,
    ) -> None:
        code, width = self.code, tir.round_up(columns, self.code.lanes)

        def value(row: Index, at: Index, lanes: int) -> Expr:
            return tir.rounded(results.read(row * width + at, lanes) * scales.read(at, lanes))

        def together(start: Index, count: int) -> None:
            places = itertools.product([start + row for row in range(count)], range(0, columns, code.lanes))
            self.arguments.finish_all([(first_row + row, first + at, value(row, at, code.lanes)) for row, at in places])

        if self.arguments.is_long and not self.task.transposed and columns == width:
            code.chunks(rows, max(1, self.arguments.together * code.lanes // columns), together)
            return
        with code.loop(rows) as row:
            target, exists = self.shape.output_row(first_row + row, section)
            with code.when(exists):
                code.vectors(
                    columns, lambda at, lanes: self.arguments.finish(target, first + at, value(row, at, lanes))
                )

    def _products(
        self,
        windows: Sequence[Pointer],
        panel: Pointer,
        width: int,
        totals: Pointer,
        strip: Index,
        streams: list[Stream],
    ) -> Pointer:
        """A tile's results but for the filters' scales, in rows of `width`."""
        code, shape, staging, lanes = self.code, self.shape, self.staging, self.code.lanes
        starts, results = range(0, width, lanes), code.aligned_local(len(windows) * width)
        nothing = tir.splat(tir.api().IntImm("int32", 0), lanes)
        tile = IntegerTile(code, self.micro, len(windows), len(starts))
        cells = [(i, j, results + (i * width + at)) for i in range(len(windows)) for j, at in enumerate(starts)]
        adds_up = not staging.is_uniform and self.taps > 1
        for _, _, cell in cells if adds_up else ():
            cell.store(tir.splat(0, lanes))

        with code.loop(shape.y.taps) as y, code.loop(self.x_taps) as x:
            tap = code.let(y * self.x_taps + x)
            offset = (y * (shape.y.dilation * staging.width) + x * shape.x.dilation) * staging.pitch
            rows = [code.pin(window + offset) for window in windows]
            tile.accumulate(
                rows, panel, tir.round_up(staging.used_words, self.micro.words), streams, tap * staging.words
            )
            if self.bits == 8 and (self.task.grid or (self.task.full_bytes and self.micro.saturates)):
                self._correct(tile, rows, strip * self.taps + tap)
            if not staging.is_uniform:
                scaling = [[code.let(tir.splat(v, lanes)) for v in staging.scale_and_offset(row)] for row in rows]
                for i, j, cell in cells:
                    value = cell.load(lanes) if adds_up else tir.splat(0, lanes)
                    if self.bits == 8:
                        value = tir.fma(
                            real((totals + tap * self.padded + starts[j]).load(lanes)), scaling[i][1], value
                        )
                    cell.store(tir.fma(real(tile.sums[i][j].get()), scaling[i][0], value))
                tile.clear()

        if staging.is_uniform:
            bias = [code.variable(nothing) for _ in starts]
            with code.loop(self.taps if staging.zero else 0) as tap:
                for total, at in zip(bias, starts, strict=True):
                    total.set(total.get() + (totals + tap * self.padded + at).load(lanes))
            zero = tir.splat(tir.api().IntImm("int32", staging.zero), lanes)
            for i, j, cell in cells:
                cell.store(real(tile.sums[i][j].get() - zero * bias[j].get()))
        return results

    def _correct(self, tile: IntegerTile, rows: Sequence[Pointer], part: Index) -> None:
        code, listed = self.code, self.blocking.strips * self.taps + 1
        first, stop = (code.let(self.corrections.read(part + n).astype(tir.INDEX)) for n in range(2))
        with code.loop(stop, first) as step:
            start = code.let(self.corrections.read(listed + step).astype(tir.INDEX))
            for word in range(0, 2, self.micro.words):
                weights = self.excess + (2 * step + word) * self.width
                tile.step([row + start + word for row in rows], weights, self.width)
