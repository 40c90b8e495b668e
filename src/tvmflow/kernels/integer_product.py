"""The product of a tile of rows and a packed panel in whole numbers. Both are words of neighbouring channels."""

from collections.abc import Sequence

from tvmflow.kernels import tir
from tvmflow.kernels.code import Code, Pointer
from tvmflow.kernels.microkernels import Microkernel
from tvmflow.kernels.product import RowTiles, Stream
from tvmflow.kernels.tir import Expr, Index
from tvmflow_runtime.hardware import Hardware

MOST_ROWS = 8
_TURN_WORDS = 4


def is_tallest(rows: int, vectors: int, total_rows: int, micro: Microkernel, hardware: Hardware) -> bool:
    """Whether a register tile fits, and has about as many rows as registers and matrix allow."""
    if rows > MOST_ROWS or not micro.fits(rows, vectors, hardware) or RowTiles(total_rows, rows).tall != rows:
        return False
    can_grow = rows < MOST_ROWS and micro.fits(rows + 2, vectors, hardware)
    return not can_grow or RowTiles(total_rows, rows + 1).tall == rows


def word_cycles(rows: float, vectors: float, micro: Microkernel) -> float:
    """Of one word of depth in one tile."""
    return max(rows * vectors * micro.cycles, (rows + vectors) / 1.7) + 0.1 * rows + 0.2 * vectors


def real(whole: Expr) -> Expr:
    return whole.astype(tir.vector_type("float32", tir.lanes(whole)))


class IntegerTile:
    """Exact int32 sums for `rows` by `vectors` results."""

    def __init__(self, code: Code, micro: Microkernel, rows: int, vectors: int) -> None:
        self._code, self._micro, self._width = code, micro, vectors * code.lanes
        self._nothing = tir.splat(tir.api().IntImm("int32", 0), code.lanes)
        self.sums = [[code.variable(self._nothing) for _ in range(vectors)] for _ in range(rows)]

    def clear(self) -> None:
        for row in self.sums:
            for total in row:
                total.set(self._nothing)

    def accumulate(
        self, rows: Sequence[Pointer], panel: Pointer, words: int, streams: Sequence[Stream] = (), done: Index = 0
    ) -> None:
        """Add the products of each row's first `words` with the panel's, from word `done` on."""
        code, micro = self._code, self._micro
        rows, panel = [code.pin(row) for row in rows], code.pin(panel + done * self._width)

        def step(word: Index) -> None:
            self.step([row + word for row in rows], panel + word * self._width, self._width)

        turns = tir.div(words, _TURN_WORDS)
        with code.loop(turns) as turn:
            for stream in streams:
                stream.prefetch(done, turn)
            for word in range(0, _TURN_WORDS, micro.words):
                step(turn * _TURN_WORDS + word)
        if tir.known(words):
            for word in range(turns * _TURN_WORDS, words, micro.words):
                step(word)
        else:
            with code.loop(tir.div(tir.mod(words, _TURN_WORDS), micro.words)) as rest:
                step(turns * _TURN_WORDS + rest * micro.words)

    def step(self, rows: Sequence[Pointer], weights: Pointer, pitch: int) -> None:
        """One call of the microkernel for each sum."""
        code, lanes, words = self._code, self._code.lanes, range(self._micro.words)
        vectors = range(len(self.sums[0]))
        filters = [[code.let(weights.read(w * pitch + j * lanes, lanes)) for w in words] for j in vectors]
        for row, totals in zip(rows, self.sums, strict=True):
            pixel = [code.let(tir.splat(row.read(word), lanes)) for word in words]
            for total, columns in zip(totals, filters, strict=True):
                total.set(code.in_order(self._micro.dot(total.get(), list(zip(pixel, columns, strict=True)))))
