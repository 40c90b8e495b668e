"""The frame of Winograd's and Strassen's algorithms, which trade multiplications for additions.

Both cut the output into patches. For a block of patches they transform the input, take one matrix product with
transformed weights per position, and transform the products back, all while the block is in cache.
"""

import itertools
from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterator, Sequence
from typing import ClassVar, NamedTuple

import numpy as np

from tvmflow.kernels import formula, tir
from tvmflow.kernels.blocking import L3_SPEED, Block, Blocking, block_sizes
from tvmflow.kernels.code import Code, Pointer
from tvmflow.kernels.conv import Conv
from tvmflow.kernels.epilogue import LINE, Arguments
from tvmflow.kernels.family import Config, Family, Knobs, Space
from tvmflow.kernels.product import RowTiles, Stream, Tile, is_worthwhile, row_tiles, tile_space
from tvmflow.kernels.task import Array, TensorType
from tvmflow.kernels.tir import Index
from tvmflow_runtime.hardware import Hardware


class Transform(ABC):
    """One algorithm at one size, for one task."""

    patches: int
    positions: int
    channels: int  # values for each patch and position, over all sections
    sections: int
    depth: int
    columns: int
    inexactness: float
    # How many patches ahead of its place in patch order a patch's data may lie.
    lead: int = 0
    # Cycles to transform one vector of channels of one patch.
    input_cycles: float
    output_cycles: float

    def first_channel(self, section: Index) -> Index:
        return 0

    @abstractmethod
    def weights(self, weight: Array, section: int, columns: slice) -> Array:
        """Transformed weights, as (position, depth, column)."""

    @abstractmethod
    def forward(self, code: Code, source: Pointer, patch: Index, target: Pointer, step: int) -> None:
        """Write a patch's channels, those of position p at `target + p * step`."""

    @abstractmethod
    def backward(
        self, code: Code, arguments: Arguments, patch: Index, strip: "Strip", products: Pointer, step: int
    ) -> None:
        """Finish a patch's outputs in the strip, from the products of position p at `products + p * step`."""


class Strip:
    """Some columns of one section."""

    def __init__(self, section: Index, first: Index, columns: int) -> None:
        self.section, self.first, self.columns = section, first, columns


class Rows(NamedTuple):
    """A tile's transformed inputs at one position."""

    starts: Sequence[Pointer]
    # The first one's number in its block.
    first: Index
    position: Index


def unaliased(size: int) -> int:
    """An odd number of cache lines, so that equal offsets in consecutive parts fall into different sets."""
    return (tir.ceil_div(size, LINE) | 1) * LINE


class TransformedFamily(Family[Conv]):
    """Knobs: `tile` sizes the transform, and `panels` of `vectors` make a strip."""

    # Of a transformed input or weight.
    value_bytes: ClassVar[int] = 4

    @abstractmethod
    def tiles(self, task: Conv) -> tuple[int, ...]: ...

    @abstractmethod
    def transform(self, task: Conv, tile: int) -> Transform: ...

    def is_worthwhile(self, transform: Transform, rows: int, vectors: int, hardware: Hardware) -> bool:
        return is_worthwhile(rows, vectors, transform.patches, transform.columns, hardware)

    def panel_cycles(self, transform: Transform, tiles: RowTiles, vectors: int, hardware: Hardware) -> float:
        """Of the products of all patches with one panel."""
        return tiles.step_cycles(vectors) * transform.depth + 8 * tiles.count

    def forward_cycles(self, transform: Transform, lanes: int) -> float:
        """Of one patch."""
        return transform.input_cycles * tir.ceil_div(transform.channels, lanes)

    def panel(self, transformed: Array, lanes: int) -> Array:
        """Transformed weights, (position, depth, column), as the kernel's products read them."""
        return transformed.astype(np.float32, copy=False)

    def kernel(
        self, code: Code, task: Conv, transform: Transform, blocking: Blocking, knobs: Knobs
    ) -> "TransformedKernel":
        return TransformedKernel(code, task, transform, blocking, knobs)

    def space(self, task: Conv, hardware: Hardware) -> Space:
        largest = self.transform(task, self.tiles(task)[0])
        return {
            "tile": self.tiles(task),
            **tile_space(largest.patches, largest.columns, hardware),
            "panels": tuple(
                n for n in (1, 2, 3, 4, 8, 16, 32) if n == 1 or n * hardware.lanes <= largest.columns + LINE
            ),
            "block": block_sizes(min(largest.patches, 32)),
        }

    def allows(self, task: Conv, knobs: Knobs, hardware: Hardware) -> bool:
        transform, lanes = self.transform(task, knobs["tile"]), hardware.lanes
        width, needed = self.strip_width(knobs, lanes), tir.round_up(transform.columns, lanes)
        return (
            tir.round_up(needed, width) <= needed * (1.04 if knobs["panels"] > 1 else 1.2)
            and self.is_worthwhile(transform, knobs["rows"], knobs["vectors"], hardware)
            and self.blocking(transform, knobs, lanes).is_distinct()
        )

    def configs(self, task: Conv, hardware: Hardware) -> Iterator[Config]:
        """Most register tiles are not worthwhile, which spares looking at their other knobs."""
        space = self.space(task, hardware)
        for tile in space["tile"]:
            transform = self.transform(task, tile)
            for rows, vectors in itertools.product(space["rows"], space["vectors"]):
                if self.is_worthwhile(transform, rows, vectors, hardware):
                    for panels, block in itertools.product(space["panels"], space["block"]):
                        knobs = {"tile": tile, "rows": rows, "vectors": vectors, "panels": panels, "block": block}
                        if self.allows(task, knobs, hardware):
                            yield Config.of(self.name, knobs)

    def inexactness(self, task: Conv, knobs: Knobs) -> float:
        return self.transform(task, knobs["tile"]).inexactness

    @staticmethod
    def strip_width(knobs: Knobs, lanes: int) -> int:
        return knobs["panels"] * knobs["vectors"] * lanes

    def blocking(self, transform: Transform, knobs: Knobs, lanes: int, code: Code | None = None) -> Blocking:
        strips = transform.sections * tir.ceil_div(transform.columns, self.strip_width(knobs, lanes))
        return Blocking(row_tiles(transform.patches, knobs["rows"], code), knobs["block"], strips)

    def estimate(self, task: Conv, knobs: Knobs, hardware: Hardware) -> float:
        transform, lanes = self.transform(task, knobs["tile"]), hardware.lanes
        blocking, width = self.blocking(transform, knobs, lanes), self.strip_width(knobs, lanes)
        panels = blocking.strips * transform.positions * knobs["panels"]
        cycles = panels * self.panel_cycles(transform, blocking.tiles, knobs["vectors"], hardware)
        input_bytes, product_bytes = (
            transform.positions * blocking.most_rows * n for n in (self.value_bytes * transform.channels, 4 * width)
        )
        resident = input_bytes + product_bytes
        weight_bytes = self.value_bytes * blocking.strips * transform.positions * transform.depth * width
        cycles = blocking.with_weights(cycles + 10 * panels * blocking.count, weight_bytes, resident, hardware)
        # Cycles for each byte of transformed data that is written or read.
        spilled = min(1, max(0, resident / hardware.l2_bytes - 0.5))
        transfer = (resident > hardware.l1_bytes) / 80 + spilled / L3_SPEED / 2
        cycles += transfer * blocking.items * (input_bytes / task.groups / 2 + 2 * product_bytes)
        cycles += transform.patches * blocking.strips * (transform.output_cycles * width / lanes + 20)
        cycles += task.output_type.size / lanes * formula.instructions(task.epilogue) / 2
        forward = transform.patches * self.forward_cycles(transform, lanes)
        return blocking.on_threads(forward + transfer * input_bytes * blocking.count, cycles, hardware)

    def layout(self, knobs: Knobs) -> Hashable:
        return self.name, knobs["tile"], knobs["vectors"], knobs["panels"]

    def pack(self, task: Conv, knobs: Knobs, hardware: Hardware, weights: Sequence[Array]) -> list[Array]:
        transform, width = self.transform(task, knobs["tile"]), self.strip_width(knobs, hardware.lanes)
        panel_width = knobs["vectors"] * hardware.lanes
        strips = tir.ceil_div(transform.columns, width)
        like = self.panel(np.zeros((1, transform.depth, 1)), hardware.lanes)
        shape = (transform.sections, strips, transform.positions, knobs["panels"], like.shape[1], panel_width)
        packed = np.zeros(shape, like.dtype)
        for section in range(transform.sections):
            for first in range(0, transform.columns, panel_width):
                columns = slice(first, min(first + panel_width, transform.columns))
                panel = packed[section, first // width, :, first % width // panel_width]
                transformed = transform.weights(weights[0], section, columns)
                panel[..., : columns.stop - first] = self.panel(transformed, hardware.lanes)
        return [packed, *weights[1:]]

    def emit(self, code: Code, task: Conv, knobs: Knobs) -> None:
        transform = self.transform(task, knobs["tile"])
        self.kernel(code, task, transform, self.blocking(transform, knobs, code.lanes, code), knobs).emit()


class TransformedKernel:
    """In float32. A subclass has other numbers in its transformed inputs and weights."""

    dtype: ClassVar[str] = "float32"

    def __init__(self, code: Code, task: Conv, transform: Transform, blocking: Blocking, knobs: Knobs) -> None:
        self.code, self.task, self.transform, self.blocking = code, task, transform, blocking
        self.panels, self.panel_width = knobs["panels"], knobs["vectors"] * code.lanes
        self.width, self.passes = self.panels * self.panel_width, code.usual(blocking.passes)
        pitch, self.depth = self.extents()
        self.strip_size = transform.positions * self.depth * self.width
        self.arguments = self.declare(TensorType((blocking.strips * self.strip_size,), self.dtype))
        self.sharing = blocking.sharing(code, 4 * blocking.strips * self.strip_size)
        self.input_pitch = tir.round_up(pitch, code.lanes) + LINE * (pitch % 256 == 0)
        self.input_step = unaliased(blocking.most_rows * self.input_pitch)
        self.product_step = unaliased(blocking.most_rows * self.width)

    def extents(self) -> tuple[int, int]:
        """The elements of a patch at one position, and the rows of a panel."""
        return self.transform.channels, self.transform.depth

    def declare(self, panels: TensorType) -> Arguments:
        return Arguments(self.code, self.task, [panels])

    def scratch(self) -> tuple[Pointer, Pointer]:
        """For a block's transformed inputs, and for its products."""
        inputs = self.code.scratch(self.transform.positions * (self.input_step + self.product_step))
        return inputs, inputs + self.transform.positions * self.input_step

    def forward(self, patch: Index, row: Index, target: Pointer) -> None:
        """`row` is the patch's number in its block."""
        self.transform.forward(self.code, self.arguments.inputs[0], patch, target, self.input_step)

    def product(self, rows: Rows, panel: Pointer, streams: Sequence[Stream], target: Pointer) -> None:
        tile = Tile(self.code, len(rows.starts), self.panel_width)
        tile.accumulate(rows.starts, panel, self.depth, streams)
        tile.store(self.code.pin(target), self.width)

    def emit(self) -> None:
        code, transform = self.code, self.transform
        with code.share(self.blocking.items) as (first, stop):
            inputs, products = self.scratch()
            with self.blocking.each(code, first, stop) as block:
                with (
                    code.once_for(block.first_tile),
                    code.outlined(),
                    code.loop(block.stop_row, block.first_row) as patch,
                ):
                    row = patch - block.first_row
                    self.forward(patch, row, code.pin(inputs + row * self.input_pitch))
                with code.loop(block.stop_strip, block.first_strip) as strip:
                    section, index = tir.unravel(
                        strip, (transform.sections, self.blocking.strips // transform.sections)
                    )
                    weights = self.arguments.packed[0] + strip * self.strip_size
                    self._multiply(block, strip, inputs + transform.first_channel(section), weights, products)
                    self._finish(block, code.let(section), code.let(index), products)

    def _multiply(self, block: Block, strip: Index, inputs: Pointer, weights: Pointer, products: Pointer) -> None:
        code, depth = self.code, self.depth
        with code.outlined(), code.loop(self.transform.positions) as position, code.loop(self.panels) as index:
            panel = code.pin(weights + (position * self.panels + index) * (depth * self.panel_width))

            def multiply(number: Index, first: Index, rows: int) -> None:
                row = first - block.first_row
                start = code.pin(inputs + position * self.input_step + row * self.input_pitch)
                turn = number - block.first_tile
                streams = [Stream.after(panel, depth, self.panel_width, self.sharing, turn)]
                product = ((strip * self.transform.positions + position) * self.panels + index) * self.passes
                streams += self._next_block(block, product + turn)
                target = products + position * self.product_step + row * self.width + index * self.panel_width
                starts = [start + i * self.input_pitch for i in range(rows)]
                self.product(Rows(starts, row, position), panel, streams, target)

            self.blocking.tiles.each(code, block.first_tile, block.stop_tile, multiply)

    def _next_block(self, block: Block, product: Index) -> list[Stream]:
        """This product's share of the inputs and outputs of the next block, which lie about in patch order."""
        transform, blocking, l2_values = self.transform, self.blocking, self.code.hardware.l2_bytes // 4
        sizes = [self.task.own_inputs[0].size, self.task.output_type.size]
        sizes += [kind.size for kind in self.task.input_types[1:]]
        usual, blocks = [self.code.usual(size) for size in sizes], self.code.usual(blocking.count)
        if max(usual) < l2_values // 2 or sum(usual) / blocks > l2_values:
            return []
        products = blocking.strips * transform.positions * self.panels * self.passes
        tensors = [self.arguments.inputs[0], *(tensor for tensor, _ in self.arguments.row_tensors)]
        streams = []
        for tensor, size in zip(tensors, sizes, strict=True):
            share = tir.ceil_div(self.code.usual(size), blocks * products)
            start = tir.div((block.stop_row + transform.lead) * size, transform.patches) + product * share
            streams.append(Stream(self.code.pin(tensor + start), share, self.depth))
        return streams

    def _finish(self, block: Block, section: Index, index: Index, products: Pointer) -> None:
        code = self.code

        def with_columns(columns: int) -> None:
            strip = Strip(section, index * self.width, columns)
            with code.outlined(), code.loop(block.stop_row, block.first_row) as patch:
                start = code.pin(products + (patch - block.first_row) * self.width)
                self.transform.backward(code, self.arguments, patch, strip, start, self.product_step)

        code.chunk(index, self.transform.columns, self.width, with_columns)
