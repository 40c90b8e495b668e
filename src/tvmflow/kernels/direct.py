"""Direct convolution and dense layers: a matrix product whose rows are read from the image's windows."""

import itertools
from collections.abc import Callable, Hashable, Sequence
from typing import ClassVar

import numpy as np

from tvmflow.kernels import formula, tir
from tvmflow.kernels.blocking import L3_SPEED, Block, Blocking, block_sizes
from tvmflow.kernels.code import Code, Pointer
from tvmflow.kernels.conv import Conv
from tvmflow.kernels.epilogue import Arguments
from tvmflow.kernels.family import Family, Knobs, Space
from tvmflow.kernels.geometry import Section, geometry
from tvmflow.kernels.halves import weight_width, widening
from tvmflow.kernels.product import Stream, Tile, is_worthwhile, row_tiles, tile_space
from tvmflow.kernels.quantising import as_halves
from tvmflow.kernels.staging import Staging
from tvmflow.kernels.task import Array, Task, TensorType
from tvmflow.kernels.tir import Index
from tvmflow_runtime.hardware import Hardware

_FEW_TILES = 3


class Direct(Family[Conv]):
    name = "direct"
    formats: ClassVar[tuple[str, ...]] = ("float32", "float16", "bfloat16")

    def blocking(self, task: Conv, knobs: Knobs, lanes: int, code: Code | None = None) -> Blocking:
        shape = geometry(task)
        panels = tir.ceil_div(shape.columns, knobs["vectors"] * lanes)
        return Blocking(row_tiles(shape.points, knobs["rows"], code), knobs["block"], shape.sections * panels)

    def accepts(self, task: Task) -> bool:
        return isinstance(task, Conv) and not task.is_plain_depthwise

    def space(self, task: Conv, hardware: Hardware) -> Space:
        shape = geometry(task)
        return tile_space(shape.points, shape.columns, hardware) | {"block": block_sizes(shape.points)}

    def allows(self, task: Conv, knobs: Knobs, hardware: Hardware) -> bool:
        shape = geometry(task)
        return (
            is_worthwhile(knobs["rows"], knobs["vectors"], shape.points, shape.columns, hardware)
            and self.blocking(task, knobs, hardware.lanes).is_distinct()
        )

    def estimate(self, task: Conv, knobs: Knobs, hardware: Hardware) -> float:
        shape, lanes = geometry(task), hardware.lanes
        blocking, staging, depth = self.blocking(task, knobs, lanes), Staging(shape), shape.taps * shape.depth
        vectors = tir.ceil_div(shape.columns, lanes)
        whole, rest = divmod(vectors, knobs["vectors"])
        steps = whole * blocking.tiles.step_cycles(knobs["vectors"]) + bool(rest) * blocking.tiles.step_cycles(rest)
        cycles = shape.sections * steps * depth + blocking.strips * blocking.tiles.count * 12 * shape.y.taps
        block_bytes = 4 * task.channels * staging.pixels(0, min(blocking.most_rows, shape.points))
        panel_bytes = 4 * depth * knobs["vectors"] * lanes
        if block_bytes + 2 * panel_bytes > 0.8 * hardware.l2_bytes:
            cycles += 0.3 * block_bytes / task.groups * blocking.items / L3_SPEED
        if panel_bytes > hardware.l1_bytes / 2:
            cycles *= 1 + 0.1 / knobs["rows"]
        cycles = blocking.with_weights(
            cycles, weight_width(task) * shape.sections * depth * vectors * lanes, block_bytes, hardware
        )
        cycles += shape.sections * shape.points * vectors * (1 + formula.instructions(task.epilogue) / 2)
        copies = staging.copies * blocking.count * (block_bytes / 4 / min(lanes, task.channels) * 2 + 50)
        return blocking.on_threads(copies, cycles + 30 * blocking.items, hardware)

    def layout(self, knobs: Knobs) -> Hashable:
        return "panels", knobs["vectors"]

    def pack(self, task: Conv, knobs: Knobs, hardware: Hardware, weights: Sequence[Array]) -> list[Array]:
        shape = geometry(task)
        depth, width = shape.taps * shape.depth, knobs["vectors"] * hardware.lanes
        padded = tir.round_up(shape.columns, hardware.lanes)
        packed = np.zeros((shape.sections, depth * padded), np.float32)
        for section, first in itertools.product(range(shape.sections), range(0, shape.columns, width)):
            panel = packed[section, first * depth : (first + width) * depth].reshape(
                shape.y.taps, shape.x.taps, shape.depth, -1
            )
            panel[..., : shape.columns - first] = shape.section_weights(
                weights[0], section, slice(first, first + width)
            )
        return [packed if task.numbers == "float32" else as_halves(packed, task.numbers), *weights[1:]]

    def emit(self, code: Code, task: Conv, knobs: Knobs) -> None:
        blocking = self.blocking(task, knobs, code.lanes, code)
        WindowKernel(code, task, blocking, knobs["vectors"] * code.lanes, code.lanes).emit()


class WindowKernel:
    """Multiplies windows by panels of `width` columns. A section's columns are padded to a multiple of `unit`."""

    def __init__(
        self,
        code: Code,
        task: Conv,
        blocking: Blocking,
        width: int,
        unit: int,
        staged: tuple[Conv, Staging] | None = None,
    ) -> None:
        """`staged` is the layer as the products see it and what makes its pixels, if they are not the task's own."""
        seen, self.staging = staged or (task, Staging(geometry(task)))
        self.code, self.task, self.shape = code, task, geometry(seen)
        self.blocking, self.width = blocking, width
        self.depth = self.shape.taps * self.shape.depth
        self.section_size = self.depth * tir.round_up(self.shape.columns, unit)
        stored = "float32" if seen.numbers == "float32" else "uint16"
        packed = [TensorType((self.shape.sections * self.section_size,), stored), *task.own_weights[1:]]
        self.arguments = Arguments(code, task, packed)
        self.weights = widening(self.arguments.packed[0], seen.numbers)
        self.passes = blocking.sharing(code, packed[0].nbytes)
        # Each thread's float32 copy of a 16-bit panel, where enough tiles read it to pay for that.
        self._widened: Pointer | None = None
        rows = min(code.usual(self.shape.points), blocking.limit * blocking.tiles.limit)
        self._widens = stored != "float32" and rows > _FEW_TILES * blocking.tiles.limit

    def tile(self, rows: int, columns: int) -> Tile:
        return Tile(self.code, rows, columns)

    def emit(self) -> None:
        code, source = self.code, self.arguments.inputs[0]
        with code.share(self.blocking.items) as (first, stop):
            if self.staging.copies:
                copy = code.scratch(self.staging.most_pixels(self.blocking) * self.staging.pitch)
            if self._widens:
                self._widened = code.scratch(self.depth * self.width)
            with self.blocking.each(code, first, stop) as block:
                if self.staging.copies:
                    source = self.staging.fill(code, source, copy, block.first_row, block.stop_row)
                with code.loop(block.stop_strip, block.first_strip) as strip:
                    self._strip(source, block, strip)

    def _strip(self, source: Pointer, block: Block, strip: Index) -> None:
        code, shape = self.code, self.shape
        number, index = tir.unravel(strip, (shape.sections, self.blocking.strips // shape.sections))
        section = Section(*map(code.let, shape.section(number)))
        panel = code.pin(self.weights + number * self.section_size + index * (self.width * self.depth))
        first_filter = code.let(section.first_filter + index * self.width)

        def with_columns(columns: int) -> None:
            if widened := self._widened:
                size = self.depth * tir.round_up(columns, code.lanes)
                code.chunks(size, 4 * code.lanes, lambda at, lanes: (widened + at).store(panel.read(at, lanes)))

            def multiply(number: Index, first: Index, rows: int) -> None:
                for row in range(rows):
                    self.arguments.prefetch(shape.output_row(first + row, section)[0], first_filter, columns)
                tile = self.tile(rows, columns)
                stream = Stream.after(panel, self.depth, tile.width, self.passes, number - block.first_tile)
                windows = [source + self.staging.pixel(first + row) * self.staging.pitch for row in range(rows)]
                self._accumulate(tile, [code.pin(window) for window in windows], widened or panel, stream, section)
                self._finish(tile, rows, columns, lambda row: shape.output_row(first + row, section), first_filter)

            with code.outlined():
                self.blocking.tiles.each(code, block.first_tile, block.stop_tile, multiply)

        code.chunk(index, shape.columns, self.width, with_columns)

    def _accumulate(
        self, tile: Tile, windows: Sequence[Pointer], panel: Pointer, stream: Stream, section: Section
    ) -> None:
        code, shape, task = self.code, self.shape, self.task
        first_x = shape.x.first_tap(section.phase_x)
        # Neighbouring taps that lie end to end in memory make one longer run.
        joined = task.groups == 1 and shape.x.dilation == 1 and not task.gathered and isinstance(first_x, int)
        run = shape.x.taps if joined and first_x == 0 else 1

        def locate(k: Index) -> Index:
            if task.gathered:
                return tir.api().Cast(tir.INDEX, (self.arguments.packed[1] + section.first_channel + k).load())
            return k

        with code.loop(shape.y.taps, shape.y.first_tap(section.phase_y)) as y:  # noqa: SIM117
            with code.loop(shape.x.taps // run, first_x) as x:
                offset = (y * (shape.y.dilation * self.staging.width) + x * shape.x.dilation) * self.staging.pitch
                rows = [window + offset + (0 if task.gathered else section.first_channel) for window in windows]
                tile.accumulate(rows, panel, run * shape.depth, [stream], (y * shape.x.taps + x) * shape.depth, locate)

    def _finish(
        self, tile: Tile, rows: int, columns: int, output_row: Callable[[Index], tuple[Index, tir.Expr]], first: Index
    ) -> None:
        code, finish = self.code, self.arguments.finish
        if self.arguments.is_long:
            # One copy of a long epilogue, with all registers to itself.
            sums = code.aligned_local(rows * tile.width)
            tile.store(sums, tile.width)
            if not self.task.transposed and columns % code.lanes == 0:

                def finish_rows(start: Index, count: int) -> None:
                    places = itertools.product([start + row for row in range(count)], range(0, columns, code.lanes))
                    self.arguments.finish_all(
                        [(output_row(r)[0], first + at, sums.read(r * tile.width + at, code.lanes)) for r, at in places]
                    )

                code.chunks(rows, max(1, self.arguments.together * code.lanes // columns), finish_rows)
                return
            with code.loop(rows) as row:
                target, exists = output_row(row)
                with code.when(exists):
                    start = sums + row * tile.width
                    code.vectors(columns, lambda at, lanes: finish(target, first + at, (start + at).load(lanes)))
            return
        for row in range(rows):
            target, exists = output_row(row)
            with code.when(exists):
                target = code.let(target)
                for column, value in tile.row(row):
                    finish(target, first + column, value)
