"""Cache blocking and the threads' shares: blocks of row tiles, each multiplied by every strip of columns."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, cast

from tvmflow.kernels import tir
from tvmflow.kernels.code import Code
from tvmflow.kernels.product import PASS_UNIT, Passes, RowTiles
from tvmflow.kernels.tir import Index
from tvmflow_runtime.hardware import Hardware

# What one core sustains, in bytes a cycle. Only their order of size matters: they rank candidates.
L3_SPEED = 14
MEMORY_SPEED = 5
# Memory serves several streams faster than one.
STREAMS_GAIN = 1.4
_BLOCK_SIZES = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 128)


def block_sizes(tiles: int) -> tuple[int, ...]:
    """Values for the knob `block`, the most row tiles in a block."""
    smaller = sum(size < tiles for size in _BLOCK_SIZES)
    return _BLOCK_SIZES[: smaller + 1]


class Block(NamedTuple):
    first_tile: Index
    stop_tile: Index
    first_row: Index
    stop_row: Index
    first_strip: Index
    stop_strip: Index


@dataclass(frozen=True)
class Blocking:
    tiles: RowTiles
    limit: int
    strips: int

    @cached_property
    def count(self) -> int:
        return tir.ceil_div(self.tiles.count, self.limit)

    @property
    def passes(self) -> int:
        """Row tiles in the smallest block."""
        return cast(int, tir.div(self.tiles.count, tir.most(self.count, 1)))

    def sharing(self, code: Code, weight_bytes: int) -> Passes:
        """How the tiles of a block share the fetching of the next panel."""
        usual = code.usual(self.passes)
        if tir.known(self.passes) or weight_bytes < code.hardware.l2_bytes // 2:
            return Passes(usual)
        return Passes(min(usual, 2), code.let(tir.div(PASS_UNIT, tir.most(self.passes, 1))))

    @property
    def most_rows(self) -> int:
        tiles = tir.ceil_div(self.tiles.count, self.count) if tir.known(self.count) else self.limit
        return tiles * self.tiles.tall

    def is_distinct(self) -> bool:
        """Whether no smaller value of the knob gives the same blocks."""
        smaller = [size for size in block_sizes(self.tiles.count) if size < self.limit]
        return not smaller or tir.ceil_div(self.tiles.count, smaller[-1]) > self.count

    def _first_tile(self, block: Index) -> Index:
        return tir.div(block * self.tiles.count, self.count)

    def row_ranges(self) -> Iterator[tuple[int, int]]:
        for block in range(self.count):
            yield self.tiles.start(self._first_tile(block)), self.tiles.start(self._first_tile(block + 1))

    @property
    def items(self) -> int:
        return self.count * self.strips

    @contextmanager
    def each(self, code: Code, first_item: Index, stop_item: Index) -> Iterator[Block]:
        """Loop over the blocks that a share of the (block, strip) pairs touches."""
        with code.runs(first_item, stop_item, self.strips) as (block, first_strip, stop_strip):
            first, stop = code.let(self._first_tile(block)), code.let(self._first_tile(block + 1))
            rows = code.let(self.tiles.start(first)), code.let(self.tiles.start(stop))
            yield Block(first, stop, *rows, first_strip, stop_strip)

    def on_threads(self, per_block: float, per_strip: float, hardware: Hardware) -> float:
        """The slowest thread's cycles, given the totals of work done once a block and once a strip."""
        items = tir.ceil_div(self.items, hardware.threads)
        return per_block * tir.ceil_div(items, self.strips) / self.count + per_strip * items / self.items

    def with_weights(self, arithmetic: float, weight_bytes: int, resident_bytes: int, hardware: Hardware) -> float:
        """Cycles of the products, while weights arrive once from memory and again for every block."""
        first = arithmetic / self.count
        fits_l2 = weight_bytes + resident_bytes < 0.8 * hardware.l2_bytes
        speed = L3_SPEED if weight_bytes < hardware.l3_bytes / 3 else MEMORY_SPEED
        again = first if fits_l2 else overlapped(first, weight_bytes / speed)
        return overlapped(first, weight_bytes / MEMORY_SPEED) + again * (self.count - 1)


def overlapped(arithmetic: float, transfer: float) -> float:
    """Prefetching hides most of the shorter one."""
    return max(arithmetic, transfer) + 0.25 * min(arithmetic, transfer)
