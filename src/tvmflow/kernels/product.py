"""The matrix product at the heart of most kernels: a tile of rows times a packed panel, in registers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from typing import NamedTuple

from tvmflow.kernels import tir
from tvmflow.kernels.code import Code, Pointer
from tvmflow.kernels.epilogue import LINE
from tvmflow.kernels.tir import Expr, Index
from tvmflow_runtime.hardware import Hardware

_UNROLL = 4
_MAX_ROWS = 14
_MAX_VECTORS = 8
_PREFETCH_LEAD = 64 * LINE
MAX_EVEN_ROWS, _MAX_EVEN_TILES = 8, 64
PASS_UNIT = 1 << 16


def fits_registers(rows: int, vectors: int, hardware: Hardware) -> bool:
    # Given 32 registers, LLVM loads further ahead and spills a tile that fits exactly.
    spare = 3 if hardware.registers > 16 else 0
    return rows * vectors + min(rows, vectors) + 1 + spare <= hardware.registers


@lru_cache(maxsize=4096)
def is_worthwhile(rows: int, vectors: int, total_rows: int, columns: int, hardware: Hardware) -> bool:
    """Whether a register tile fits, and is not much smaller than both registers and matrix allow."""
    total_vectors = tir.ceil_div(columns, hardware.lanes)
    if rows > total_rows or vectors > total_vectors or not fits_registers(rows, vectors, hardware):
        return False
    if RowTiles(total_rows, rows).tall != rows:
        return False
    can_grow = (rows < min(total_rows, _MAX_ROWS) and RowTiles(total_rows, rows + 1).tall > rows) or (
        vectors < min(total_vectors, _MAX_VECTORS)
    )
    return rows * vectors >= hardware.registers // 2 or not can_grow or (rows == total_rows and vectors >= 4)


def tile_space(total_rows: int, columns: int, hardware: Hardware) -> dict[str, tuple[int, ...]]:
    return {
        "rows": tuple(range(1, min(total_rows, _MAX_ROWS) + 1)),
        "vectors": tuple(range(1, min(tir.ceil_div(columns, hardware.lanes), _MAX_VECTORS) + 1)),
    }


@dataclass(frozen=True)
class RowTiles:
    """Rows cut into tiles of at most `limit`, whose heights differ by at most one: no row is wasted."""

    total: int
    limit: int

    @cached_property
    def count(self) -> int:
        return tir.ceil_div(self.total, self.limit)

    @cached_property
    def tall(self) -> int:
        return tir.ceil_div(self.total, self.count)

    @cached_property
    def tall_count(self) -> int:
        return self.total - self.count * (self.tall - 1)

    def start(self, tile: Index) -> Index:
        if self.tall_count == self.count:
            return tile * self.tall
        return tile * (self.tall - 1) + tir.least(tile, self.tall_count)

    def each(self, code: Code, first: Index, stop: Index, body: Callable[[Index, Index, int], None]) -> None:
        """Call `body(tile, first row, height)` for the tiles from `first` to `stop`."""
        mixed = self.tall_count < self.count
        with code.loop(tir.least(stop, self.tall_count) if mixed else stop, first) as tile:
            body(tile, code.let(tile * self.tall), self.tall)
        if mixed:
            with code.loop(stop, tir.most(first, self.tall_count)) as tile:
                body(tile, code.let(tile * (self.tall - 1) + self.tall_count), self.tall - 1)

    def step_cycles(self, vectors: int) -> float:
        """Cycles for one step of depth over all tiles, with two FMAs and two loads a cycle and a latency of 4."""

        def cycles(rows: int) -> float:
            return max(rows * vectors / 2, (rows + vectors) / 1.7, 4.4) + 0.04 * rows + 0.12 * vectors

        return self.tall_count * cycles(self.tall) + (self.count - self.tall_count) * cycles(self.tall - 1)


class OpenRowTiles(RowTiles):
    """For a total known only at run time: tiles of `limit` rows, and the rest in pieces."""

    @cached_property
    def tall(self) -> int:
        return self.limit

    def start(self, tile: Index) -> Index:
        return tir.least(tile * self.limit, self.total)

    def each(self, code: Code, first: Index, stop: Index, body: Callable[[Index, Index, int], None]) -> None:
        whole = code.let(tir.div(self.total, self.limit))
        with code.loop(tir.least(stop, whole), first) as tile:
            body(tile, code.let(tile * self.limit), self.limit)
        with code.when(stop > whole):
            code.pieces(whole * self.limit, tir.mod(self.total, self.limit), self.limit, partial(body, whole))


@dataclass(frozen=True)
class EvenRowTiles(OpenRowTiles):
    """As even as for a known total, at the price of code for every height. The first `taller` have one row more."""

    height: Index
    taller: Index

    def start(self, tile: Index) -> Index:
        return tile * self.height + tir.least(tile, self.taller)

    def each(self, code: Code, first: Index, stop: Index, body: Callable[[Index, Index, int], None]) -> None:
        for height in range(self.limit, 0, -1):
            is_taller = self.height < height
            with code.when(tir.every(self.height >= height - 1, self.height <= height)):
                begin = code.let(tir.select(is_taller, first, tir.most(first, self.taller)))
                with code.loop(tir.select(is_taller, tir.least(stop, self.taller), stop), begin) as tile:
                    body(tile, code.let(self.start(tile)), height)


# The cost model asks thousands of configurations for the same few.
_known_tiles = lru_cache(maxsize=256)(RowTiles)


def row_tiles(total: int, limit: int, code: Code | None = None) -> RowTiles:
    """Given the code, an open total that is usually small is cut evenly."""
    if tir.known(total):
        return _known_tiles(total, limit)
    if code is None or limit > MAX_EVEN_ROWS or code.usual(total) > _MAX_EVEN_TILES * limit:
        return OpenRowTiles(total, limit)
    count = code.let(tir.most(tir.ceil_div(total, limit), 1))
    return EvenRowTiles(total, limit, code.let(tir.div(total, count)), code.let(tir.mod(total, count)))


class Passes(NamedTuple):
    """The row tiles that read a panel one after the other."""

    # So many can prefetch every line of the next panel between them.
    least: int
    # Where only a run knows their number: PASS_UNIT divided by it.
    fraction: Index = None


@dataclass(frozen=True)
class Stream:
    """Memory that is needed soon: a product prefetches `size` values from `start` over `depth` steps."""

    start: Pointer
    size: int
    depth: int
    # For an open size: the prefetches in each turn of the product's loop.
    lines: int = 0

    @staticmethod
    def after(panel: Pointer, depth: int, width: int, passes: Passes, current: Index) -> "Stream":
        """The weights that follow a panel. Each of the `passes` row tiles that read it fetches one share."""
        size = depth * width
        share = size // passes.least if passes.fraction is None else tir.div(size * passes.fraction, PASS_UNIT)
        lines = tir.ceil_div(_UNROLL * width, LINE * passes.least)
        return Stream(panel + (size - share + _PREFETCH_LEAD) + current * share, share, depth, lines)

    def prefetch(self, done: Index, turn: Index) -> None:
        per_turn = tir.ceil_div(self.size * _UNROLL, self.depth)
        if tir.known(per_turn):
            offsets = list(range(0, per_turn, LINE))
        else:
            offsets = [line * tir.div(per_turn, self.lines) for line in range(self.lines)]
        for offset in offsets:
            (self.start + tir.div(done * per_turn, _UNROLL) + turn * per_turn + offset).prefetch()


class Tile:
    """Accumulators for `rows` by `columns` results."""

    def __init__(self, code: Code, rows: int, columns: int) -> None:
        self._code, self._columns = code, columns
        self._vectors = tir.ceil_div(columns, code.lanes)
        self.width = self._vectors * code.lanes
        self._sums = [[code.variable(tir.splat(0, code.lanes)) for _ in range(self._vectors)] for _ in range(rows)]

    def accumulate(
        self,
        rows: Sequence[Pointer],
        panel: Pointer,
        depth: int,
        streams: Sequence[Stream] = (),
        done: Index = 0,
        locate: Callable[[Index], Index] = lambda k: k,
    ) -> None:
        """Add rows[i][locate(k)] * panel[done + k] for k below `depth`."""
        code = self._code
        rows, panel = [code.pin(row) for row in rows], code.pin(panel + done * self.width)

        def step(k: Index) -> None:
            position = code.let(locate(k))
            self.step([row + position for row in rows], panel + k * self.width)

        turns = tir.div(depth, _UNROLL)
        if not tir.equals(turns, 0):
            with code.loop(turns) as turn:
                for stream in streams:
                    stream.prefetch(done, turn)
                for k in range(_UNROLL):
                    step(turn * _UNROLL + k)
        if tir.known(depth):
            for k in range(turns * _UNROLL, depth):
                step(k)
        else:
            with code.loop(depth, turns * _UNROLL) as k:
                step(k)

    def step(self, rows: Sequence[Pointer], panel: Pointer) -> None:
        """Add the products of one value of each row with one row of the panel."""
        code, lanes = self._code, self._code.lanes
        left: dict[int, Expr] = {}
        right: dict[int, Expr] = {}
        # The shorter side stays in registers while the longer one passes through a single register.
        pairs = [(i, j) for i in range(len(rows)) for j in range(self._vectors)]
        for i, j in pairs if len(rows) >= self._vectors else sorted(pairs, key=lambda pair: pair[1]):
            if j not in right:
                right[j] = code.let((panel + j * lanes).load(lanes))
            if i not in left:
                left[i] = code.let(tir.splat(rows[i].load(), lanes))
            self._sums[i][j].set(self.multiply_add(left[i], right[j], self._sums[i][j].get()))

    def multiply_add(self, left: Expr, right: Expr, total: Expr) -> Expr:
        return tir.fma(left, right, total)

    def set(self, row: int, vector: int, value: Expr) -> None:
        self._sums[row][vector].set(value)

    def add(self, other: "Tile") -> None:
        for own, others in zip(self._sums, other._sums, strict=True):
            for total, part in zip(own, others, strict=True):
                total.set(total.get() + part.get())

    def row(self, row: int) -> list[tuple[int, Expr]]:
        """One row's results, as (first column, vector)."""
        lanes = self._code.lanes
        return [
            (j * lanes, tir.narrow(total.get(), min(lanes, self._columns - j * lanes)))
            for j, total in enumerate(self._sums[row])
        ]

    def store(self, target: Pointer, pitch: int) -> None:
        for row in range(len(self._sums)):
            for column, value in self.row(row):
                (target + (row * pitch + column)).store(value)
