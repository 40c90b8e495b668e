"""The code of the family `blockwise`: one walk over strips of panels, and three ways to multiply a tile."""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from tvmflow.kernels import tir
from tvmflow.kernels.blocking import Block, Blocking
from tvmflow.kernels.blockwise_staging import BlockwiseStaging, step_of, whole
from tvmflow.kernels.blockwise_task import BlockwiseDense
from tvmflow.kernels.blockwise_weights import INT4, Blocks
from tvmflow.kernels.code import Code, Pointer, Variable
from tvmflow.kernels.conv import Conv
from tvmflow.kernels.epilogue import LINE, Arguments
from tvmflow.kernels.halves import widening
from tvmflow.kernels.microkernels import microkernel
from tvmflow.kernels.product import Tile
from tvmflow.kernels.task import TensorType
from tvmflow.kernels.tir import Expr, Index

_LEAD = 8 * LINE


def blocks_of(task: Conv) -> Blocks:
    return task.blocks if isinstance(task, BlockwiseDense) else INT4


def panel_words(task: Conv) -> int:
    blocks = blocks_of(task)
    return tir.round_up(task.channels, step_of(blocks)) * blocks.bits // 32


def _real(value: Expr) -> Expr:
    return value.astype(tir.vector_type("float32", tir.lanes(value)))


class _Kernel:
    def __init__(self, code: Code, task: Conv, blocking: Blocking, vectors: int) -> None:
        self.code, self.task, self.blocks = code, task, blocks_of(task)
        self.blocking, self.vectors = blocking, vectors
        self.step = step_of(self.blocks)
        self.step_words = self.step * self.blocks.bits // 32
        # Of one panel.
        self.panel_size = panel_words(task) * code.lanes
        self.scales_size = tir.ceil_div(task.channels, self.blocks.size) * code.lanes
        # Several rows take long enough over a panel to fetch the whole next one.
        self.lead = _LEAD if blocking.tiles.limit == 1 else self.panel_size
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
        code, last = self.code, tir.ceil_div(self.task.filters, self.code.lanes) - 1
        panels = [code.let(tir.least(strip + n * self.blocking.strips, last)) for n in range(self.vectors)]

        def tile(_: Index, first_row: Index, rows: int) -> None:
            for row, panel in itertools.product(range(rows), panels):
                self.arguments.prefetch(first_row + row, panel * code.lanes, code.lanes)
            self._finish(self.multiply(block, first_row, rows, panels), first_row, strip)

        self.expand(panels)
        self.blocking.tiles.each(code, block.first_tile, block.stop_tile, tile)

    def _finish(self, results: list[list[Expr]], first_row: Index, strip: Index) -> None:
        code, lanes, filters, vectors = self.code, self.code.lanes, self.task.filters, self.vectors
        saved = code.aligned_local(len(results) * vectors * lanes)
        for number, value in enumerate(itertools.chain.from_iterable(results)):
            (saved + number * lanes).store(value)

        def result(row: Index, vector: Index, count: int = lanes) -> tuple[Index, Index, Expr]:
            column = (strip + vector * self.blocking.strips) * lanes
            return first_row + row, column, saved.read((row * vectors + vector) * lanes, count)

        def together(start: Index, count: int) -> None:
            self.arguments.finish_all([result(start + row, n) for row in range(count) for n in range(vectors)])

        def apart() -> None:
            with code.loop(len(results)) as row, code.loop(vectors) as vector:
                panel = code.let(strip + vector * self.blocking.strips)
                with code.when(panel * lanes < filters):
                    code.chunk(panel, filters, lanes, lambda count: self.arguments.finish(*result(row, vector, count)))

        is_whole = not filters % (vectors * lanes) or strip + (vectors - 1) * self.blocking.strips < filters // lanes
        at_once = max(1, self.arguments.together // vectors) if self.arguments.is_long else 1
        code.branch(is_whole, lambda: code.chunks(len(results), at_once, together), apart)

    def words(self, panel: Index, step: Index) -> Iterator[Expr]:
        """A step's codes. Later ones are fetched meanwhile."""
        code, lanes = self.code, self.code.lanes
        start = self.arguments.packed[0] + panel * self.panel_size + step * (self.step_words * lanes)
        for offset in range(0, self.step_words * lanes, LINE):
            (start + (self.lead + offset)).prefetch()
        return (code.let(start.read(word * lanes, lanes)) for word in range(self.step_words))

    def scale_and_zero(self, panel: Index, step: Index) -> tuple[Expr, Expr | None]:
        code, (_, scales, *zeros) = self.code, self.arguments.packed
        at = panel * self.scales_size + tir.div(step, self.blocks.size // self.step) * code.lanes
        for array in (scales, *zeros):
            (array + at + self.scales_size).prefetch()
        scale = code.let(widening(scales, self.blocks.scales).read(at, code.lanes))
        return scale, code.let(_real(zeros[0].read(at, code.lanes))) if zeros else None

    def sums(self, count: int) -> list[Variable]:
        return [self.code.variable(tir.splat(0, self.code.lanes)) for _ in range(count)]


class InIntegers(_Kernel):
    def __init__(self, code: Code, task: Conv, blocking: Blocking, vectors: int) -> None:
        super().__init__(code, task, blocking, vectors)
        self.micro, self.staging = microkernel(code.hardware, 8), BlockwiseStaging(task.channels, self.blocks)
        # Whole bytes would overflow a 16-bit sum, so their halves are multiplied apart.
        self.is_split = self.blocks.bits == 8 and self.micro.saturates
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
                total = self._dot(offset if zero is None else whole(0, lanes), low, inputs[i])
                for plane in high:
                    total += self._dot(whole(0, lanes), plane, inputs[i]) << whole(4, lanes)
                value = _real(total)
                if zero is not None:
                    value = tir.fma(
                        zero + tir.splat(self.lowest_code, lanes) if self.lowest_code else zero, offset, value
                    )
                sums[i][j].set(
                    tir.fma(code.let(value), scale * tir.splat(staging.scale(record), lanes), sums[i][j].get())
                )
        return [[total.get() for total in row] for row in sums]

    def _dot(self, total: Expr, codes: Sequence[Expr], inputs: Sequence[Expr]) -> Expr:
        """x86 takes a pixel's bytes as unsigned, so there the codes stand in their place."""
        sides = (inputs, codes) if self.micro.lowest_byte else (codes, inputs)
        return self.micro.dot(total, list(zip(*sides, strict=True)))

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
        start: Pointer = self.arguments.inputs[0] + number * self.task.channels
        return start


class InRegisters(_InFloats):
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


class Expanding(_InFloats):
    """A strip's weights become a float32 panel in scratch memory, which all the rows of a block then use."""

    def start(self) -> None:
        self.expanded = self.code.scratch(self.task.channels * self.vectors * self.code.lanes)

    def expand(self, panels: Sequence[Index]) -> None:
        code, width = self.code, len(panels) * self.code.lanes

        def steps(first: Index, count: int) -> None:
            step = code.let(tir.div(first, self.step))
            for number, panel in enumerate(panels):
                scale, zero = self.scale_and_zero(panel, step)
                for channel, weight in enumerate(self.centred(panel, step, zero, count)):
                    (self.expanded + (first + channel) * width + number * code.lanes).store(weight * scale)

        code.chunks(self.task.channels, self.step, steps)

    def multiply(self, block: Block, first_row: Index, rows: int, panels: Sequence[Index]) -> list[list[Expr]]:
        tile = Tile(self.code, rows, len(panels) * self.code.lanes)
        tile.accumulate([self.row(first_row + row) for row in range(rows)], self.expanded, self.task.channels)
        return [[value for _, value in tile.row(row)] for row in range(rows)]
