"""Integer dot products by instruction set and number format.

A word is 32 bits of neighbouring channels: four bytes, or two int16. Each lane of a sum takes the products of one word
of a pixel with one word of a filter. The kernel above knows only this table's sizes.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from tvmflow.kernels import tir
from tvmflow.kernels.tir import Expr
from tvmflow_runtime.hardware import Hardware

# A sum, and pairs of (pixel's word in every lane, filters' words).
Dot = Callable[[Expr, Sequence[tuple[Expr, Expr]]], Expr]


class Microkernel(NamedTuple):
    dot: Dot
    # How many words one call takes. Above 1, they share a 16-bit sum. A caller whose values are small may give more.
    words: int
    # Of one word and one vector of filters. A float32 multiply-add takes half a cycle.
    cycles: float
    # Registers beside the sums and the filters' words.
    spare: int
    # A pixel's bytes count from this value.
    lowest_byte: int = 0


def _as(element: str, bits: int, words: Expr) -> Expr:
    return tir.api().reinterpret(tir.vector_type(element, tir.lanes(words) * 32 // bits), words)


def _intrinsic(element: str, lanes: int, name: str, *operands: Expr) -> Expr:
    return tir.api().call_llvm_pure_intrin(tir.vector_type(element, lanes), name, *operands)


def _x86_pairs(pairs: str, total: Expr, words: Sequence[tuple[Expr, Expr]]) -> Expr:
    for pixel, filters in words:
        total += _intrinsic("int32", tir.lanes(total), pairs, _as("int16", 16, pixel), _as("int16", 16, filters))
    return total


def _x86_bytes(bytes_: str, pairs: str, total: Expr, words: Sequence[tuple[Expr, Expr]]) -> Expr:
    """The words' products are added in 16 bits, which the caller makes safe, and so need widening only once."""
    lanes = tir.lanes(total)
    first, *rest = (_intrinsic("int16", 2 * lanes, bytes_, _as("int8", 8, a), _as("int8", 8, b)) for a, b in words)
    ones = tir.splat(tir.api().IntImm("int16", 1), 2 * lanes)
    return total + _intrinsic("int32", lanes, pairs, sum(rest, first), ones)


def _arm_bytes(total: Expr, words: Sequence[tuple[Expr, Expr]]) -> Expr:
    for pixel, filters in words:
        total = _intrinsic("int32", 4, "llvm.aarch64.neon.sdot", total, _as("int8", 8, pixel), _as("int8", 8, filters))
    return total


def _portable(bits: int, total: Expr, words: Sequence[tuple[Expr, Expr]]) -> Expr:
    lanes, parts = tir.lanes(total), 32 // bits
    for pair in words:
        for part in range(parts):
            a, b = (tir.pick([_as(f"int{bits}", bits, side)], range(part, lanes * parts, parts)) for side in pair)
            total += a.astype(tir.dtype(total)) * b.astype(tir.dtype(total))
    return total


def _x86(bytes_: str, pairs: str) -> dict[int, Microkernel]:
    return {
        8: Microkernel(partial(_x86_bytes, bytes_, pairs), 2, 0.74, 4),
        16: Microkernel(partial(_x86_pairs, pairs), 1, 0.58, 3),
    }


_PORTABLE = {8: Microkernel(partial(_portable, 8), 1, 4, 6, -128), 16: Microkernel(partial(_portable, 16), 1, 1.5, 4)}
# By feature and lanes, the best first; then by bits.
_TABLE = {
    ("avx512bw", 16): _x86("llvm.x86.avx512.pmaddubs.w.512", "llvm.x86.avx512.pmaddw.d.512"),
    ("avx2", 8): _x86("llvm.x86.avx2.pmadd.ub.sw", "llvm.x86.avx2.pmadd.wd"),
    ("sse4.2", 4): _x86("llvm.x86.ssse3.pmadd.ub.sw.128", "llvm.x86.sse2.pmadd.wd"),
    ("dotprod", 4): _PORTABLE | {8: Microkernel(_arm_bytes, 1, 0.5, 4, -128)},
}


def microkernel(hardware: Hardware, bits: int) -> Microkernel:
    rows = (row for (feature, lanes), row in _TABLE.items() if feature in hardware.features and lanes == hardware.lanes)
    return next(rows, _PORTABLE)[bits]
