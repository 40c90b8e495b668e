"""Matrices that are quantised in blocks along their depth, by numpy. Import, packing and references share it."""

from typing import Literal, NamedTuple

import numpy as np

from tvmflow.kernels import quantising
from tvmflow.kernels.quantising import Numbers
from tvmflow.kernels.task import Array

# A block's size is a multiple of this.
LEAST_BLOCK = 16
# A rounded input has this many levels on either side of 0.
INPUT_LEVELS = 127
# Below this, the inverse of a block's step would leave float32.
LEAST_PEAK = 1e-30


class Blocks(NamedTuple):
    """How a layer's weights are stored. Each is (code - zero point) * scale, and `size` of them share those two."""

    bits: int
    size: int
    scales: Numbers = "float32"
    # Without any, the zero point is the middle code.
    zeros: Literal["", "uint8", "float32"] = ""
    # Whether each block of an input row is rounded to 8 bits, so that products are of whole numbers.
    rounds_input: bool = False

    @property
    def middle(self) -> int:
        return 1 << self.bits - 1


# What an accuracy goal lowers a float layer to.
INT4 = Blocks(4, 32, "bfloat16", rounds_input=True)


class BlockMatrix(NamedTuple):
    """Each array has a row for each filter. Codes are packed in bytes, low bits first, up to a whole block."""

    bits: int
    size: int
    codes: Array
    scales: Array
    zeros: Array | None = None

    @staticmethod
    def rounded(matrix: Array, blocks: Blocks) -> "BlockMatrix":
        """A block's largest weight gets the lowest code, which is the furthest from the middle."""
        parts = in_blocks(matrix.astype(np.float32, copy=False), blocks.size)
        low, high = parts.min(-1), parts.max(-1)
        scales = quantising.in_halves(np.where(high > -low, high, low) / np.float32(-blocks.middle), blocks.scales)
        steps = np.rint(parts / np.where(scales == 0, 1, scales)[..., None]).clip(-blocks.middle, blocks.middle - 1)
        codes = (steps + blocks.middle).astype(np.uint8).reshape(len(matrix), -1)
        return BlockMatrix(blocks.bits, blocks.size, packed(codes, blocks.bits), scales)

    @property
    def arrays(self) -> list[Array]:
        return [self.codes, self.scales, *([] if self.zeros is None else [self.zeros])]

    def smallest(self, rounds_input: bool) -> tuple[Blocks, "BlockMatrix"]:
        """In the fewest bytes that lose nothing."""
        blocks = Blocks(self.bits, self.size, quantising.exact_format(self.scales), "", rounds_input)
        if self.zeros is None or (self.zeros == blocks.middle).all():
            return blocks, self._replace(zeros=None)
        if np.array_equal(self.zeros, np.rint(self.zeros).clip(0, 255)):
            return blocks._replace(zeros="uint8"), self._replace(zeros=self.zeros.astype(np.uint8))
        return blocks._replace(zeros="float32"), self

    def real(self, depth: int) -> Array:
        """(filter, channel), in float32."""
        values = unpacked(self.codes, self.bits).reshape(*self.scales.shape, self.size).astype(np.float32)
        values -= 1 << self.bits - 1 if self.zeros is None else self.zeros[..., None]
        values *= self.scales[..., None]
        return np.asarray(values.reshape(len(values), -1)[:, :depth])


def in_blocks(values: Array, size: int) -> Array:
    """The last axis as two, with zeros up to a whole block."""
    padded = np.pad(values, [*[(0, 0)] * (values.ndim - 1), (0, -values.shape[-1] % size)])
    return padded.reshape(*values.shape[:-1], padded.shape[-1] // size, size)


def packed(codes: Array, bits: int) -> Array:
    fields = in_blocks(codes, 8 // bits)
    return np.asarray(sum(fields[..., number] << number * bits for number in range(8 // bits)), np.uint8)


def unpacked(data: Array, bits: int) -> Array:
    fields = np.stack([data >> shift & (1 << bits) - 1 for shift in range(0, 8, bits)], -1)
    return fields.reshape(*data.shape[:-1], data.shape[-1] * 8 // bits)


def rounded_input(x: Array, size: int) -> Array:
    """What is left of the values, when each block of a row gets a scale of its own."""
    parts, levels = in_blocks(x.astype(np.float32), size), np.float32(INPUT_LEVELS)
    peak = np.maximum(np.abs(parts).max(-1, keepdims=True), np.float32(LEAST_PEAK))
    rounded = np.rint(parts * (levels / peak)) * (peak / levels)
    return np.asarray(rounded.reshape(*x.shape[:-1], parts.shape[-2] * size)[..., : x.shape[-1]])
