"""Turns float32 vectors into words of whole numbers, with no conversion or shuffle."""

from collections.abc import Sequence

from tvmflow.kernels import tir
from tvmflow.kernels.code import Code
from tvmflow.kernels.quantising import LEAST_SPAN, PIXEL_LENGTH
from tvmflow.kernels.tir import Expr
from tvmflow.kernels.vector_math import ROUNDER


def count(channels: int, lanes: int) -> int:
    """Of int16 words, each of which holds channels c and c + lanes of a run of two vectors."""
    return tir.ceil_div(channels, 2 * lanes) * lanes


def to_length(code: Code, squares: Expr) -> tuple[Expr, Expr]:
    """From a sum of squares: the factor that gives the length PIXEL_LENGTH, and its inverse."""
    api, lanes = tir.api(), tir.lanes(squares)
    length = api.call_llvm_pure_intrin(tir.dtype(squares), "llvm.sqrt", squares)
    length = code.let(api.Max(tir.splat(LEAST_SPAN, lanes), length))
    return code.let(tir.splat(PIXEL_LENGTH, lanes) / length), code.let(length * tir.splat(1 / PIXEL_LENGTH, lanes))


def whole(value: int, lanes: int) -> Expr:
    return tir.splat(tir.api().IntImm("int32", value), lanes)


def as_bits(value: Expr) -> Expr:
    return tir.api().reinterpret(tir.vector_type("int32", tir.lanes(value)), value)


def as_real(bits: Expr) -> Expr:
    return tir.api().reinterpret(tir.vector_type("float32", tir.lanes(bits)), bits)


def rounded_bits(value: Expr, factor: Expr, shift: int = 0) -> Expr:
    """The low 16 bits are those of `rint(value * factor) + shift`."""
    return as_bits(tir.fma(value, factor, ROUNDER + shift))


def joined(parts: Sequence[Expr]) -> Expr:
    """In each lane, the low bits of two parts side by side, the first part's lowest."""
    api, lanes = tir.api(), tir.lanes(parts[0])
    unsigned = tir.vector_type("uint32", lanes)

    def each(value: int) -> Expr:
        return tir.splat(api.IntImm("uint32", value), lanes)

    low, high = (api.reinterpret(unsigned, part) for part in parts)
    return as_bits((high << each(16)) | (low & each(0xFFFF)))


def totals(code: Code, vectors: Sequence[Expr]) -> Expr:
    """A vector whose lane i is the sum of the lanes of vector i."""
    lanes = code.lanes
    parts = [code.let(vector) for vector in vectors] + [tir.splat(0, lanes)] * (lanes - len(vectors))
    # Within groups of four lanes first, where shuffles are cheapest.
    for span in (1, 1, 4, 4)[: lanes.bit_length() - 1]:
        if span == 1:
            first = [source + group + at for group in range(0, lanes, 4) for source in (0, lanes) for at in (0, 2)]
        else:
            first = [group + at for group in range(0, 2 * lanes, 8) for at in range(4)]
        pairs = zip(parts[::2], parts[1::2], strict=True)
        parts = [code.let(tir.pick(pair, first) + tir.pick(pair, [n + span for n in first])) for pair in pairs]
    return parts[0]
