"""Dense layers on so few rows that memory sets the pace. The weights are packed as for `direct`, so both share them.

Memory serves four streams about half again as fast as one, so a single row reads four panels that lie far apart. Two
rows, which lack the registers for that, read each panel as four.
"""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import replace

from tvmflow.kernels import tir
from tvmflow.kernels.blocking import MEMORY_SPEED, STREAMS_GAIN, Blocking, overlapped
from tvmflow.kernels.code import Code, Pointer
from tvmflow.kernels.conv import Conv
from tvmflow.kernels.direct import Direct, WindowKernel
from tvmflow.kernels.epilogue import LINE
from tvmflow.kernels.family import Knobs, Space
from tvmflow.kernels.geometry import geometry
from tvmflow.kernels.halves import weight_width
from tvmflow.kernels.product import Stream, Tile, fits_registers, tile_space
from tvmflow.kernels.task import Task
from tvmflow.kernels.tir import Index
from tvmflow_runtime.hardware import Hardware

MOST_ROWS = 6
_STREAMS = 4
_LEAD = 8 * LINE
# The panels of one stream. With fewer, threads would share the work unevenly.
_LEAST_APART = 2
# A taller tile takes long enough over one panel to fetch the whole next one meanwhile.
_MOST_SPLIT_ROWS = 2
_CHAINS = 8  # sums in flight that hide the latency of a multiply-add


class _StreamingTile(Tile):
    def accumulate(
        self,
        rows: Sequence[Pointer],
        panel: Pointer,
        depth: int,
        streams: Sequence[Stream] = (),
        done: Index = 0,
        locate: Callable[[Index], Index] = lambda k: k,
    ) -> None:
        code, width, part = self._code, self.width, depth // _STREAMS
        rows, panel = [code.pin(row) for row in rows], code.pin(panel)
        is_split = len(rows) <= _MOST_SPLIT_ROWS
        copies = min(_STREAMS, _CHAINS // (len(rows) * self._vectors)) if is_split else 1
        tiles = [self, *(Tile(code, len(rows), self._columns) for _ in range(copies - 1))]

        def step(tile: Tile, k: Index) -> None:
            tile.step([row + locate(k) for row in rows], panel + k * width)

        with code.loop(part) as turn:
            # Near its end, a stream goes on in the same part of the next panel.
            near = tir.select(turn * width + _LEAD < part * width, _LEAD, _LEAD + (depth - part) * width)
            ahead = code.pin(panel + turn * width + (near if is_split else depth * width))
            for stream in range(_STREAMS):
                for offset in range(0, width, LINE):
                    (ahead + (stream * part * width + offset)).prefetch()
                step(tiles[stream % len(tiles)], stream * part + turn if is_split else turn * _STREAMS + stream)
        for k in range(part * _STREAMS, depth):
            step(self, k)
        for tile in tiles[1:]:
            self.add(tile)


class _StreamingKernel(WindowKernel):
    def tile(self, rows: int, columns: int) -> Tile:
        return _StreamingTile(self.code, rows, columns)

    def emit(self) -> None:
        code, task, tiles = self.code, self.task, self.blocking.tiles
        apart = task.filters // self.width // _STREAMS
        if task.rank or task.gathered or self.staging.copies or apart < _LEAST_APART:
            super().emit()
            return
        # An item is a panel of each stream. The panels that are left over follow one by one.
        items = replace(self.blocking, strips=self.blocking.strips - (_STREAMS - 1) * apart)
        with (
            code.share(items.items) as (first, stop),
            items.each(code, first, stop) as block,
            code.loop(block.stop_strip, block.first_strip) as item,
        ):
            is_whole = items.strips == apart or item < apart

            def one_by_one() -> None:
                start = code.let(tir.select(is_whole, item, item + (_STREAMS - 1) * apart))
                with code.loop(tir.select(is_whole, _STREAMS, 1)) as stream:
                    self._strip(self.arguments.inputs[0], block, start + stream * apart)

            code.branch(tir.every(tiles.total == 1, is_whole), lambda: self._single_row(item, apart), one_by_one)

    def _single_row(self, item: Index, apart: int) -> None:
        code, width, row = self.code, self.width, self.arguments.inputs[0]
        line = LINE * 4 // weight_width(self.task)
        unroll, firsts = line // math.gcd(line, width), [(item + n * apart) * width for n in range(_STREAMS)]
        with code.outlined():
            tiles = [Tile(code, 1, width) for _ in firsts]
            panels = [code.pin(self.weights + first * self.depth) for first in firsts]

            def steps(start: Index, count: int) -> None:
                for panel, offset in itertools.product(panels, range(0, count * width, line)):
                    (panel + start * width + (offset + _LEAD // LINE * line)).prefetch()
                for k, (tile, panel) in itertools.product(range(count), zip(tiles, panels, strict=True)):
                    tile.step([row + start + k], panel + (start + k) * width)

            code.chunks(self.depth, unroll, steps)
            places = zip(tiles, firsts, strict=True)
            self.arguments.finish_all([(0, first + at, value) for tile, first in places for at, value in tile.row(0)])


class Streaming(Direct):
    name = "streaming"
    version = 2

    def accepts(self, task: Task) -> bool:
        if not isinstance(task, Conv) or not super().accepts(task):
            return False
        shape = geometry(task)
        return shape.taps == 1 and shape.points <= MOST_ROWS and shape.depth >= 4 * _STREAMS

    def space(self, task: Conv, hardware: Hardware) -> Space:
        shape = geometry(task)
        vectors = tile_space(shape.points, shape.columns, hardware)["vectors"]
        # Only widths that a tall tile can have too.
        return {"rows": (shape.points,), "vectors": tuple(n for n in vectors if fits_registers(4, n, hardware))}

    def allows(self, task: Conv, knobs: Knobs, hardware: Hardware) -> bool:
        is_narrow = knobs["vectors"] == 1 and geometry(task).columns > hardware.lanes
        return fits_registers(knobs["rows"], knobs["vectors"], hardware) and not is_narrow

    def estimate(self, task: Conv, knobs: Knobs, hardware: Hardware) -> float:
        weight_bytes = task.own_weights[0].nbytes
        as_direct = super().estimate(task, knobs, hardware)
        # Smaller weights may well be in cache, where prefetches only cost.
        if weight_bytes < hardware.l2_bytes // 2:
            return 1.01 * as_direct
        arithmetic = weight_bytes / 4 / hardware.lanes * (max(knobs["rows"] / 2, 0.7) + 0.1 / knobs["vectors"])
        cycles = overlapped(arithmetic, weight_bytes / 4 * weight_width(task) / STREAMS_GAIN / MEMORY_SPEED)
        return self.blocking(task, knobs, hardware.lanes).on_threads(0, cycles, hardware)

    def blocking(self, task: Conv, knobs: Knobs, lanes: int, code: Code | None = None) -> Blocking:
        return super().blocking(task, {**knobs, "block": 8}, lanes, code)

    def emit(self, code: Code, task: Conv, knobs: Knobs) -> None:
        blocking = self.blocking(task, knobs, code.lanes, code)
        _StreamingKernel(code, task, blocking, knobs["vectors"] * code.lanes, code.lanes).emit()
