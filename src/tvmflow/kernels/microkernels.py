"""Dot products by instruction set and number format.

A word is 32 bits of neighbouring channels: four bytes, or two int16 or bfloat16. Each lane of a sum takes the products
of one word of a pixel with one word of a filter. The kernel above knows only this table's sizes.
"""

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import NamedTuple

from tvmflow.kernels import tir
from tvmflow.kernels.tir import Expr
from tvmflow.targets.extensions import extensions
from tvmflow_runtime.hardware import Hardware

Words = Sequence[tuple[Expr, Expr]]
# A sum, and pairs of (pixel's word in every lane, filters' words).
Dot = Callable[[Expr, Words], Expr]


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
    # Whether bytes of weights must keep to `quantising.QUAD_LIMIT`. If not, any from -127 to 127 will do.
    saturates: bool = False
    # The registers that a vector of filters' words is taken apart into.
    parts: int = 1
    # Those of `targets.extensions` that it uses.
    needs: tuple[str, ...] = ()
    # What the kernel must first pass to `Code.define`.
    definition: str = ""

    def fits(self, rows: int, vectors: int, hardware: Hardware) -> bool:
        """Whether a tile of sums stays in registers."""
        return (rows + self.words * self.parts) * vectors + self.spare <= hardware.registers


def _as(element: str, bits: int, words: Expr) -> Expr:
    return tir.api().reinterpret(tir.vector_type(element, tir.lanes(words) * 32 // bits), words)


def _part(bits: int, number: int, words: Expr) -> Expr:
    """The same field of each word."""
    count = 32 // bits
    return tir.pick([_as(f"int{bits}", bits, words)], range(number, tir.lanes(words) * count, count))


def _intrinsic(element: str, lanes: int, name: str, *operands: Expr) -> Expr:
    return tir.api().call_llvm_pure_intrin(tir.vector_type(element, lanes), name, *operands)


def _accumulating(name: str, bits: int, total: Expr, words: Words) -> Expr:
    """One instruction multiplies a word's fields and adds them to the sum."""
    for pair in words:
        operands = (_as(f"int{bits}", bits, side) for side in pair)
        total = tir.api().call_llvm_pure_intrin(tir.dtype(total), name, total, *operands)
    return total


def _x86_pairs(pairs: str, total: Expr, words: Words) -> Expr:
    for pixel, filters in words:
        total += _intrinsic("int32", tir.lanes(total), pairs, _as("int16", 16, pixel), _as("int16", 16, filters))
    return total


def _x86_bytes(bytes_: str, pairs: str, total: Expr, words: Words) -> Expr:
    """The words' products are added in 16 bits, which the caller makes safe, and so need widening only once."""
    lanes = tir.lanes(total)
    first, *rest = (_intrinsic("int16", 2 * lanes, bytes_, _as("int8", 8, a), _as("int8", 8, b)) for a, b in words)
    ones = tir.splat(tir.api().IntImm("int16", 1), 2 * lanes)
    return total + _intrinsic("int32", lanes, pairs, sum(rest, first), ones)


def _x86_bfloat16(total: Expr, words: Words) -> Expr:
    for pair in words:
        total = tir.api().call_pure_extern(tir.dtype(total), "tvmflow_vdpbf16ps", total, *pair)
    return total


def _halves(half: int, pixel: Expr, filters: Expr) -> tuple[Expr, Expr]:
    """All lanes of the pixel are equal. Taking one of them spares LLVM a shuffle."""
    return tir.splat(tir.pick([_as("int16", 16, pixel)], [half]), 4), _part(16, half, filters)


def _neon_pairs(total: Expr, words: Words) -> Expr:
    for pair in words:
        for half in range(2):
            total += _intrinsic("int32", 4, "llvm.aarch64.neon.smull", *_halves(half, *pair))
    return total


def _neon_bytes(total: Expr, words: Words) -> Expr:
    """Two products of signed bytes fit 16 bits, as long as no weight is -128."""
    for pair in words:
        halves = ([tir.api().reinterpret("int8x8", side) for side in _halves(half, *pair)] for half in range(2))
        first, second = (_intrinsic("int16", 8, "llvm.aarch64.neon.smull", *operands) for operands in halves)
        total += _intrinsic("int32", 4, "llvm.aarch64.neon.saddlp", first + second)
    return total


def _portable(bits: int, total: Expr, words: Words) -> Expr:
    for pair in words:
        for number in range(32 // bits):
            a, b = (_part(bits, number, side).astype(tir.dtype(total)) for side in pair)
            total += a * b
    return total


def _portable_bfloat16(total: Expr, words: Words) -> Expr:
    api, lanes = tir.api(), tir.lanes(total)
    shift, mask = (tir.splat(api.IntImm("uint32", value), lanes) for value in (16, 0xFFFF0000))
    for pair in words:
        a, b = (_as("uint32", 32, side) for side in pair)
        for left, right in ((a & mask, b & mask), (a << shift, b << shift)):
            total = tir.fma(_as("float32", 32, left), _as("float32", 32, right), total)
    return total


def _x86(bytes_: str, pairs: str, spare: int = 4) -> dict[str, Microkernel]:
    return {
        "int8": Microkernel(partial(_x86_bytes, bytes_, pairs), 2, 0.74, spare, saturates=True),
        "int16": Microkernel(partial(_x86_pairs, pairs), 1, 0.58, 3),
    }


def _vnni(extension: str, vector_bits: int, spare: int) -> dict[str, Microkernel]:
    """LLVM names the instructions of AVX-VNNI after those of AVX-512."""
    dots = {
        f"int{bits}": partial(_accumulating, f"llvm.x86.avx512.{name}.{vector_bits}", bits)
        for bits, name in ((8, "vpdpbusd"), (16, "vpdpwssd"))
    }
    return {numbers: Microkernel(dot, 1, 0.5, spare, needs=(extension,)) for numbers, dot in dots.items()}


_PORTABLE = {
    "int8": Microkernel(partial(_portable, 8), 1, 4, 6, -128),
    "int16": Microkernel(partial(_portable, 16), 1, 1.5, 4),
    "bfloat16": Microkernel(_portable_bfloat16, 1, 1.5, 4, parts=2),
}
_SDOT = partial(_accumulating, "llvm.aarch64.neon.sdot", 8)
# TVM's code generator has no bfloat16, which LLVM's intrinsic takes.
_VDPBF16PS = """
declare <16 x float> @llvm.x86.avx512bf16.dpbf16ps.512(<16 x float>, <32 x bfloat>, <32 x bfloat>)
define <16 x float> @tvmflow_vdpbf16ps(<16 x float> %total, <16 x float> %pixel, <16 x float> %filters) {
  %a = bitcast <16 x float> %pixel to <32 x bfloat>
  %b = bitcast <16 x float> %filters to <32 x bfloat>
  %sum = call <16 x float> @llvm.x86.avx512bf16.dpbf16ps.512(<16 x float> %total, <32 x bfloat> %a, <32 x bfloat> %b)
  ret <16 x float> %sum
}
"""
# By feature and lanes, the best first; then by format.
_TABLE = {
    ("avx512bf16", 16): {
        "bfloat16": Microkernel(_x86_bfloat16, 1, 0.5, 4, needs=("avx512bf16",), definition=_VDPBF16PS)
    },
    ("avx512vnni", 16): _vnni("avx512vnni", 512, 4),
    ("avx512bw", 16): _x86("llvm.x86.avx512.pmaddubs.w.512", "llvm.x86.avx512.pmaddw.d.512", spare=5),
    ("avxvnni", 8): _vnni("avxvnni", 256, 2),
    ("avx2", 8): _x86("llvm.x86.avx2.pmadd.ub.sw", "llvm.x86.avx2.pmadd.wd"),
    ("sse4.2", 4): _x86("llvm.x86.ssse3.pmadd.ub.sw.128", "llvm.x86.sse2.pmadd.wd"),
    ("dotprod", 4): {"int8": Microkernel(_SDOT, 1, 0.5, 4, -128)},
    ("neon", 4): {
        "int8": Microkernel(_neon_bytes, 1, 1.5, 9, -128, parts=2),
        "int16": Microkernel(_neon_pairs, 1, 1, 4, parts=2),
    },
}


@cache
def microkernels(hardware: Hardware) -> dict[str, Microkernel]:
    """The best for int8, int16 and bfloat16. The sums of the last are float32, and so are its words to TIR."""
    features, best = {*hardware.features, *extensions(hardware)}, dict(_PORTABLE)
    for (feature, lanes), row in reversed(_TABLE.items()):
        if feature in features and lanes == hardware.lanes:
            best |= row
    return best


def lanewise_pairs(hardware: Hardware) -> Dot:
    """The dot product of int16 for a pixel whose lanes differ."""
    dot = microkernels(hardware)["int16"].dot
    return _PORTABLE["int16"].dot if dot is _neon_pairs else dot


def microkernel(hardware: Hardware, bits: int) -> Microkernel:
    return microkernels(hardware)[f"int{bits}"]
