"""Dense layers whose weights are quantised in blocks: in whole numbers, or in float32 from the same small weights.

A panel is one vector of filters: (word, filter), where a word holds 32 bits of neighbouring codes. A tile reads as many
panels as it is wide, so every configuration takes the same packing, for one row or for many.
"""

import itertools
from collections.abc import Hashable, Iterator, Sequence

import numpy as np

from tvmflow.kernels import formula, quantising, tir
from tvmflow.kernels.blocking import MEMORY_SPEED, STREAMS_GAIN, Block, Blocking, block_sizes
from tvmflow.kernels.blockwise_staging import BlockwiseStaging, step_of, whole
from tvmflow.kernels.blockwise_task import BlockwiseDense
from tvmflow.kernels.blockwise_weights import INT4, BlockMatrix, Blocks, in_blocks
from tvmflow.kernels.code import Code, Pointer, Variable
from tvmflow.kernels.conv import Conv
from tvmflow.kernels.epilogue import LINE, TOGETHER, Arguments
from tvmflow.kernels.family import Family, Knobs, Space
from tvmflow.kernels.halves import widening
from tvmflow.kernels.microkernels import microkernel
from tvmflow.kernels.product import RowTiles, Tile, fits_registers, row_tiles
from tvmflow.kernels.task import Array, Task, TensorType
from tvmflow.kernels.tir import Expr, Index
from tvmflow_runtime.hardware import Hardware

_MOST_ROWS, _MOST_VECTORS = 6, 4


def blocks_of(task: Conv) -> Blocks:
    return task.blocks if isinstance(task, BlockwiseDense) else INT4


class Blockwise(Family[Conv]):
    name = "blockwise"
    formats = ("blockwise", "int4")

    def accepts(self, task: Task) -> bool:
        return isinstance(task, Conv) and task.rank == 0 and not task.gathered

    def space(self, task: Conv, hardware: Hardware) -> Space:
        return {
            "rows": tuple(range(1, min(_rows(task), _MOST_ROWS) + 1)),
            "vectors": tuple(range(1, min(tir.ceil_div(task.filters, hardware.lanes), _MOST_VECTORS) + 1)),
            "block": block_sizes(_rows(task)),
        }

    def allows(self, task: Conv, knobs: Knobs, hardware: Hardware) -> bool:
        blocks, rows, vectors = blocks_of(task), knobs["rows"], knobs["vectors"]
        # A step's words of the shorter side stay in registers.
        held = rows * vectors + min(rows, vectors) * step_of(blocks) // 4 + 2
        return (
            (held <= hardware.registers if blocks.rounds_input else fits_registers(rows, vectors, hardware))
            and RowTiles(_rows(task), rows).tall == rows
            and 2 * rows > min(_rows(task), _MOST_ROWS)
            and _blocking(task, knobs, hardware.lanes).is_distinct()
        )

    def estimate(self, task: Conv, knobs: Knobs, hardware: Hardware) -> float:
        blocks, lanes, blocking = blocks_of(task), hardware.lanes, _blocking(task, knobs, hardware.lanes)
        panels, tiles, step = tir.ceil_div(task.filters, lanes), blocking.tiles, step_of(blocks)
        rows, wide = _rows(task) / tiles.count, panels / blocking.strips
        row_bytes, staged = 4 * task.channels, 0.0
        if blocks.rounds_input:
            # Per channel. A sum that is widened once a step takes two thirds of the table's time.
            micro = microkernel(hardware, 8)
            product = micro.cycles / 4 * (1 if micro.words == 1 else 0.67 * max(1, blocks.bits // 4)) + 1.2 / step
            tile = max(rows * wide * product + 0.1 * wide, 0.16 * rows) + 0.02 * rows + 1 / step
            row_bytes, staged = 1.3 * task.channels, _rows(task) * task.channels * (0.4 + 10 / blocks.size)
            strip = tiles.count * tile
        elif knobs["rows"] == 1:
            strip = tiles.count * max(1.4 * wide, 4)
        else:
            strip = tiles.step_cycles(1) if wide == 1 else tiles.step_cycles(knobs["vectors"])
            strip += blocking.count * 1.6 * wide
        weight_bytes = int(task.filters * task.channels * (blocks.bits / 8 + 4 / blocks.size))
        cycles = blocking.strips * (strip * task.channels + 20 * tiles.count)
        cycles = blocking.with_weights(cycles, weight_bytes, int(row_bytes * blocking.most_rows), hardware)
        cycles *= 1 + 0.1 * (row_bytes * blocking.most_rows > hardware.l2_bytes / 2)
        cycles -= (1 - 1 / STREAMS_GAIN) * (1 - 1 / wide) * weight_bytes / MEMORY_SPEED * (tiles.count == 1)
        cycles += _rows(task) * panels * (2 + formula.instructions(task.epilogue) / 2)
        return blocking.on_threads(staged, cycles, hardware)

    def layout(self, knobs: Knobs) -> Hashable:
        return self.name

    def pack(self, task: Conv, knobs: Knobs, hardware: Hardware, weights: Sequence[Array]) -> list[Array]:
        blocks = blocks_of(task)
        is_given = isinstance(task, BlockwiseDense)
        matrix = task.matrix(weights) if is_given else BlockMatrix.rounded(weights[0][:, :, 0, 0], blocks)
        words = np.ascontiguousarray(matrix.codes).view(np.int32)[:, : _panel_words(task)]
        scales = matrix.scales if blocks.scales == "float32" else quantising.as_halves(matrix.scales, blocks.scales)
        panels = [in_blocks(array.T, hardware.lanes).swapaxes(0, 1) for array in (words, scales, *matrix.arrays[2:])]
        return [*panels, *weights[len(task.own_weights) :]]

    def emit(self, code: Code, task: Conv, knobs: Knobs) -> None:
        kind = _InIntegers if blocks_of(task).rounds_input else _InRegisters if knobs["rows"] == 1 else _Expanding
        kind(code, task, knobs).emit()


def _rows(task: Conv) -> int:
    return task.batch * task.size[1]


def _panel_words(task: Conv) -> int:
    blocks = blocks_of(task)
    return tir.round_up(task.channels, step_of(blocks)) * blocks.bits // 32


def _blocking(task: Conv, knobs: Knobs, lanes: int, code: Code | None = None) -> Blocking:
    strips = tir.ceil_div(task.filters, knobs["vectors"] * lanes)
    return Blocking(row_tiles(_rows(task), knobs["rows"], code), knobs["block"], strips)


def _real(value: Expr) -> Expr:
    return value.astype(tir.vector_type("float32", tir.lanes(value)))


class _Kernel:
    def __init__(self, code: Code, task: Conv, knobs: Knobs) -> None:
        self.code, self.task, self.blocks = code, task, blocks_of(task)
        self.blocking, self.vectors = _blocking(task, knobs, code.lanes, code), knobs["vectors"]
        self.step = step_of(self.blocks)
        self.step_words = self.step * self.blocks.bits // 32
        # Of one panel.
        self.panel_size = _panel_words(task) * code.lanes
        self.scales_size = tir.ceil_div(task.channels, self.blocks.size) * code.lanes
        panels = tir.ceil_div(task.filters, code.lanes)
        dtypes = ["float32" if self.blocks.scales == "float32" else "uint16", *filter(None, [self.blocks.zeros])]
        kinds = [TensorType((panels * self.scales_size,), dtype) for dtype in dtypes]
        self.arguments = Arguments(code, task, [TensorType((panels * self.panel_size,), "int32"), *kinds])

    def start(self) -> None:
        """Take this thread's scratch memory."""

    def stage(self, block: Block) -> None:
        """Prepare a block's rows."""

    def expand(self, panels: Sequence[Index]) -> None:
        """Prepare a strip's weights."""

    def multiply(self, block: Block, first_row: Index, rows: int, panels: Sequence[Index]) -> list[list[Expr]]:
        """For each row, a vector of results for each panel."""
        raise NotImplementedError

    def emit(self) -> None:
        code = self.code
        with code.share(self.blocking.items) as (first, stop):
            self.start()
            with self.blocking.each(code, first, stop) as block:
                self.stage(block)
                with code.outlined(), code.loop(block.stop_strip, block.first_strip) as strip:
                    self._strip(block, strip)

    def _strip(self, block: Block, strip: Index) -> None:
        code, first_panel = self.code, self.code.let(strip * self.vectors)

        def with_columns(columns: int) -> None:
            panels = [first_panel + number for number in range(tir.ceil_div(columns, code.lanes))]

            def tile(_: Index, first_row: Index, rows: int) -> None:
                for row in range(rows):
                    self.arguments.prefetch(first_row + row, first_panel * code.lanes, columns)
                self._finish(self.multiply(block, first_row, rows, panels), first_row, first_panel, columns)

            self.expand(panels)
            self.blocking.tiles.each(code, block.first_tile, block.stop_tile, tile)

        code.chunk(strip, self.task.filters, self.vectors * code.lanes, with_columns)

    def _finish(self, results: list[list[Expr]], first_row: Index, first_panel: Index, columns: int) -> None:
        code, lanes, first = self.code, self.code.lanes, first_panel * self.code.lanes
        width = tir.round_up(columns, lanes)
        saved = code.local(len(results) * width)
        for number, value in enumerate(itertools.chain.from_iterable(results)):
            (saved + number * lanes).store(value)

        def together(start: Index, count: int) -> None:
            places = itertools.product([start + row for row in range(count)], range(0, columns, lanes))
            self.arguments.finish_all(
                [(first_row + row, first + at, saved.read(row * width + at, lanes)) for row, at in places]
            )

        if self.arguments.is_long and columns == width:
            code.chunks(len(results), max(1, TOGETHER * lanes // columns), together)
            return
        with code.loop(len(results)) as row:
            code.vectors(
                columns,
                lambda at, count: self.arguments.finish(
                    first_row + row, first + at, saved.read(row * width + at, count)
                ),
            )

    def words(self, panel: Index, step: Index) -> Iterator[Expr]:
        """A step's codes. The same part of the next strip is fetched meanwhile."""
        code, lanes = self.code, self.code.lanes
        start = self.arguments.packed[0] + panel * self.panel_size + step * (self.step_words * lanes)
        for offset in range(0, self.step_words * lanes, LINE):
            (start + (self.vectors * self.panel_size + offset)).prefetch()
        return (code.let(start.read(word * lanes, lanes)) for word in range(self.step_words))

    def scale_and_zero(self, panel: Index, step: Index) -> tuple[Expr, Expr | None]:
        code, (_, scales, *zeros) = self.code, self.arguments.packed
        at = panel * self.scales_size + tir.div(step, self.blocks.size // self.step) * code.lanes
        for array in (scales, *zeros):
            (array + at + self.vectors * self.scales_size).prefetch()
        scale = code.let(widening(scales, self.blocks.scales).read(at, code.lanes))
        return scale, code.let(_real(zeros[0].read(at, code.lanes))) if zeros else None

    def sums(self, count: int) -> list[Variable]:
        return [self.code.variable(tir.splat(0, self.code.lanes)) for _ in range(count)]


class _InIntegers(_Kernel):
    """The codes are the dot product's unsigned side, and the rounded inputs its signed one."""

    def __init__(self, code: Code, task: Conv, knobs: Knobs) -> None:
        super().__init__(code, task, knobs)
        self.micro, self.staging = microkernel(code.hardware, 8), BlockwiseStaging(task.channels, self.blocks)
        # Whole bytes would overflow a 16-bit sum, so their halves are multiplied apart.
        self.is_split = self.blocks.bits == 8 and self.micro.words > 1
        self.lowest_code = self.micro.lowest_byte * (self.blocks.bits == 8 and not self.is_split)

    def start(self) -> None:
        self.staged = self.code.scratch(self.blocking.most_rows * self.staging.pitch, "int32")

    def stage(self, block: Block) -> None:
        source = self.arguments.inputs[0]
        self.staging.fill(self.code, source, self.staged, block.first_row, block.stop_row, self.lowest_code)

    def multiply(self, block: Block, first_row: Index, rows: int, panels: Sequence[Index]) -> list[list[Expr]]:
        code, lanes, staging = self.code, self.code.lanes, self.staging
        sums, start = (
            [self.sums(len(panels)) for _ in range(rows)],
            code.pin(self.staged + (first_row - block.first_row) * staging.pitch),
        )
        with code.loop(tir.ceil_div(self.task.channels, self.step)) as step:
            inputs: dict[int, list[Expr]] = {}
            weights: dict[int, tuple[list[list[Expr]], Expr, Expr | None]] = {}
            pairs = list(itertools.product(range(rows), range(len(panels))))
            for i, j in pairs if rows > len(panels) else sorted(pairs, key=lambda pair: pair[1]):
                record = start + step * staging.step_pitch + i * staging.pitch
                if j not in weights:
                    weights[j] = self._planes(panels[j], step), *self.scale_and_zero(panels[j], step)
                if i not in inputs:
                    inputs[i] = [code.let(tir.splat(record.read(word), lanes)) for word in range(staging.words)]
                (low, *high), scale, zero = weights[j]
                offset = tir.splat(staging.offset(record), lanes)
                total = self.micro.dot(offset if zero is None else whole(0, lanes), [*zip(low, inputs[i], strict=True)])
                for plane in high:
                    total += self.micro.dot(whole(0, lanes), [*zip(plane, inputs[i], strict=True)]) << whole(4, lanes)
                value = _real(total)
                if zero is not None:
                    value = tir.fma(
                        zero + tir.splat(self.lowest_code, lanes) if self.lowest_code else zero, offset, value
                    )
                sums[i][j].set(
                    tir.fma(code.let(value), scale * tir.splat(staging.scale(record), lanes), sums[i][j].get())
                )
        return [[total.get() for total in row] for row in sums]

    def _planes(self, panel: Index, step: Index) -> list[list[Expr]]:
        """A step's codes as words of bytes. A second list counts 16 times."""
        lanes, bits, words = self.code.lanes, self.blocks.bits, list(self.words(panel, step))

        def field(word: Expr, shift: int, width: int) -> Expr:
            return self.code.let(word >> whole(shift, lanes) & whole(0x01010101 * ((1 << width) - 1), lanes))

        if self.is_split:
            return [[field(word, shift, 4) for word in words] for shift in (0, 4)]
        if bits == 8:
            return [[word ^ whole(-0x7F7F7F80, lanes) for word in words] if self.lowest_code else words]
        return [[field(word, shift, bits) for word in words for shift in range(0, 8, bits)]]


class _InFloats(_Kernel):
    def centred(self, panel: Index, step: Index, zero: Expr | None, count: int) -> Iterator[Expr]:
        """For a step's first `count` channels, the codes less their zero point."""
        lanes, bits = self.code.lanes, self.blocks.bits
        middles = int(np.uint32(sum(self.blocks.middle << shift for shift in range(0, 32, bits))).view(np.int32))

        def fields(word: Expr) -> Iterator[Expr]:
            # With its top bit flipped, a code is its signed distance from the middle.
            flipped = self.code.let(word ^ whole(middles, lanes))
            for shift in range(0, 32, bits):
                if zero is None:
                    yield _real(flipped << whole(32 - bits - shift, lanes) >> whole(32 - bits, lanes))
                else:
                    yield _real(word >> whole(shift, lanes) & whole((1 << bits) - 1, lanes)) - zero

        return itertools.islice(itertools.chain.from_iterable(map(fields, self.words(panel, step))), count)

    def row(self, number: Index) -> Pointer:
        return self.arguments.inputs[0] + number * self.task.channels


class _InRegisters(_InFloats):
    """For a single row, which uses each weight once."""

    def multiply(self, block: Block, first_row: Index, rows: int, panels: Sequence[Index]) -> list[list[Expr]]:
        code, sums, row = self.code, self.sums(len(panels)), self.code.pin(self.row(first_row))

        def add(first: Index, count: int) -> None:
            step, parts = code.let(tir.div(first, self.step)), self.sums(len(panels))
            scales, zeros = zip(*(self.scale_and_zero(panel, step) for panel in panels), strict=True)
            columns = [self.centred(panel, step, zero, count) for panel, zero in zip(panels, zeros, strict=True)]
            for channel, weights in enumerate(zip(*columns, strict=True)):
                value = code.let(tir.splat(row.read(first + channel), code.lanes))
                for part, weight in zip(parts, weights, strict=True):
                    part.set(tir.fma(weight, value, part.get()))
            for total, part, scale in zip(sums, parts, scales, strict=True):
                total.set(tir.fma(part.get(), scale, total.get()))

        code.chunks(self.task.channels, self.step, add)
        return [[total.get() for total in sums]]


class _Expanding(_InFloats):
    """A strip's weights become a float32 panel in scratch memory, which all the rows of a block then use."""

    def start(self) -> None:
        self.expanded = self.code.scratch(self.task.channels * self.vectors * self.code.lanes)

    def expand(self, panels: Sequence[Index]) -> None:
        code, width = self.code, len(panels) * self.code.lanes

        def steps(first: Index, count: int) -> None:
            step = code.let(tir.div(first, self.step))
            with code.loop(len(panels)) as number:
                scale, zero = self.scale_and_zero(panels[0] + number, step)
                for channel, weight in enumerate(self.centred(panels[0] + number, step, zero, count)):
                    (self.expanded + (first + channel) * width + number * code.lanes).store(weight * scale)

        code.chunks(self.task.channels, self.step, steps)

    def multiply(self, block: Block, first_row: Index, rows: int, panels: Sequence[Index]) -> list[list[Expr]]:
        tile = Tile(self.code, rows, len(panels) * self.code.lanes)
        tile.accumulate([self.row(first_row + row) for row in range(rows)], self.expanded, self.task.channels)
        return [[value for _, value in tile.row(row)] for row in range(rows)]
