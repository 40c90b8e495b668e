"""Weights that are quantised in blocks, which stay small.

A product with them is the node `BlockwiseMatMul(x, *arrays)`, of a `BlockMatrix`'s arrays and with the fields of its
`Blocks` as attributes. A table's rows are gathered first, and dequantised then.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from onnx import TensorProto, helper

from tvmflow.compiler.frontend.graph import Graph
from tvmflow.compiler.frontend.rules.movement import axis_of
from tvmflow.compiler.frontend.rules.registry import require, rule
from tvmflow.compiler.frontend.values import Array, Value
from tvmflow.kernels.blockwise_weights import LEAST_BLOCK, BlockMatrix, in_blocks, packed, rounded_input, unpacked

# The `accuracy_level` with which a file allows 8-bit inputs.
INT8_LEVEL = 4
# Each type's bits, and its lowest value.
_CODES = {
    helper.tensor_dtype_to_np_dtype(getattr(TensorProto, f"{sign}INT{bits}")): (bits, 0 if sign else -(1 << bits - 1))
    for bits in (2, 4, 8)
    for sign in ("", "U")
}


@dataclass(frozen=True, eq=False)
class _Dequantised:
    """A constant's data, which is expanded only for an operator that cannot take it as it is."""

    matrix: BlockMatrix
    depth: int
    # Along which the blocks run.
    axis: int
    dtype: np.dtype[Any]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        real = self.matrix.real(self.depth).astype(self.dtype, copy=False)
        return real if self.axis else real.T

    def value(self, g: Graph) -> Value:
        shape = (len(self.matrix.codes), self.depth)
        value = Value(g, self.dtype, shape if self.axis else shape[::-1], data=self)
        if self.dtype != np.float32:
            value.wide = replace(self, dtype=np.dtype(np.float32)).value(g)
        return value


def dequantised(g: Graph, x: Value, scale: Value, zero: Value | None, axis: int, size: int, dtype: Any) -> Value | None:
    """What a blocked DequantizeLinear gives, if kernels can take it unexpanded."""
    if not (_is_blocked_matrix(x.rank, x.dtype, size) and x.size and all(v.is_constant for v in (x, scale, zero or x))):
        return None
    axis, (bits, lowest) = axis_of(axis, 2), _CODES[x.dtype]

    def rows(value: Value, dtype: type) -> Array:
        return np.ascontiguousarray(value.array if axis else value.array.T, dtype)

    scales, depth = rows(scale, np.float32), x.shape[axis]
    zeros = (rows(zero, np.float32) if zero else np.zeros_like(scales)) - lowest
    if not scales.shape == zeros.shape == (x.shape[1 - axis], math.ceil(depth / size)):
        return None
    codes = in_blocks((rows(x, np.int16) - lowest).astype(np.uint8), size).reshape(len(scales), -1)
    return _Dequantised(BlockMatrix(bits, size, packed(codes, bits), scales, zeros), depth, axis, dtype).value(g)


def _is_blocked_matrix(rank: int, dtype: np.dtype[Any], size: int) -> bool:
    return rank == 2 and dtype in _CODES and size > 0 and size % LEAST_BLOCK == 0


def with_small_weights(g: Graph, op: str, inputs: Sequence[Any], attributes: Mapping[str, Any]) -> Value | None:
    """The result of an operator that can take such a constant as it is."""
    if op not in ("Transpose", "Gather", "MatMul", "Gemm"):
        return None
    if not isinstance(weights := inputs[op in ("MatMul", "Gemm")].data, _Dequantised):
        return None
    if op == "Transpose":
        is_swap = attributes.get("perm", [1, 0]) == [1, 0]
        return replace(weights, axis=1 - weights.axis).value(g) if is_swap else None
    if weights.dtype != np.float32:
        return None
    matrix = weights.matrix
    if op == "Gather":
        if axis_of(attributes.get("axis", 0), 2) != 0 or weights.axis != 1:
            return None
        blocks, matrix = matrix.smallest(False)
        zeros = np.full_like(matrix.scales, blocks.middle, np.uint8) if matrix.zeros is None else matrix.zeros
        table = _Table(matrix.codes, _fields(matrix.bits), (weights.depth,), matrix.scales, zeros, 1, matrix.size)
        return table.gathered(g, inputs[1])
    if weights.axis != bool(attributes.get("transB")) or (op == "Gemm" and inputs[0].rank != 2):
        return None
    y = _product(g, inputs[0].swap_last_axes() if attributes.get("transA") else inputs[0], matrix, weights.depth, False)
    alpha, beta = attributes.get("alpha", 1), attributes.get("beta", 1)
    y = y if alpha == 1 else y * alpha
    return y + (addend if beta == 1 else addend * beta) if (addend := [*inputs, None][2]) else y


def _product(g: Graph, x: Value, matrix: BlockMatrix, depth: int, rounds_input: bool) -> Value:
    require(x.dtype == np.float32, f"a product of {x.dtype} with quantised weights")
    shape = (*x.shape[:-1], len(matrix.codes))
    g.same(x.shape[-1], depth, f"{g.source} gets rows of {{}} values, and has weights for {{}}")
    x = g.reshaped(x, (*x.shape[:-1], depth))
    if 0 in (*shape, depth):
        return g.filled(shape, 0, np.float32)
    if x.is_constant:
        return g.constant((rounded_input(x.array, matrix.size) if rounds_input else x.array) @ matrix.real(depth).T)
    blocks, matrix = matrix.smallest(rounds_input)
    return g.add("BlockwiseMatMul", [x, *map(g.constant, matrix.arrays)], blocks._asdict(), [(np.float32, shape)])[0]


@rule("com.microsoft.MatMulNBits")
def matmul_n_bits(
    g: Graph,
    a: Value,
    b: Value,
    scales: Value,
    zeros: Value | None = None,
    groups: Value | None = None,
    bias: Value | None = None,
    *,
    K: int,
    N: int,
    block_size: int,
    bits: int = 4,
    accuracy_level: int = 0,
    weight_prepacked: int = 0,
) -> Value:
    require(bits in (2, 4, 8), f"bits={bits}")
    require(block_size > 0 and block_size % LEAST_BLOCK == 0, f"block_size={block_size}")
    require(not weight_prepacked, "weight_prepacked")
    # Where a rounding could not be verified, the product is more exact than the file asks for.
    rounds_input = accuracy_level == INT8_LEVEL and not groups and not g.is_nested
    # What is rounded to 8 bits is the 16-bit value, which is all that verification sees.
    x = a if a.dtype != np.float16 else a.wide if a.wide and not rounds_input else a.cast(np.float32)
    if b.size:
        count = math.ceil(K / block_size)
        points = None
        if zeros:
            points = unpacked(zeros.array.reshape(N, -1), bits)[:, :count] if zeros.dtype == np.uint8 else zeros.array
            points = points.reshape(N, count).astype(np.float32)
            # ONNX Runtime ignores them then, against its own description of the operator.
            is_disputed = groups and zeros.dtype == np.uint8 and (points != 1 << bits - 1).any()
            require(not is_disputed, "g_idx with packed zero points")
        codes = b.array.reshape(N, count * block_size * bits // 8)
        matrix = BlockMatrix(bits, block_size, codes, scales.array.reshape(N, count).astype(np.float32), points)
        y = _in_groups(g, x, matrix, groups.array.ravel()[:K]) if groups else _product(g, x, matrix, K, rounds_input)
    else:
        y = g.filled((*a.shape[:-1], N), 0, np.float32)
    return narrowed(y + bias.cast(np.float32) if bias else y, a.dtype)


def _in_groups(g: Graph, x: Value, matrix: BlockMatrix, groups: Array) -> Value:
    """Each channel names its block. Sorted by that, they nearly always fill the blocks in order."""
    depth, order = len(groups), np.argsort(groups, kind="stable")
    if not 0 <= groups.min() <= groups.max() < matrix.scales.shape[1]:
        raise ValueError("its g_idx names a block that has no scale")
    codes = unpacked(matrix.codes, matrix.bits)
    if not np.array_equal(groups[order], np.arange(depth) // matrix.size):
        zeros = 1 << matrix.bits - 1 if matrix.zeros is None else matrix.zeros[:, groups]
        return x @ g.constant(((codes[:, :depth].astype(np.float32) - zeros) * matrix.scales[:, groups]).T)
    if not np.array_equal(order, np.arange(depth)):
        g.same(x.shape[-1], depth)
        x, codes[:, :depth] = g.op("Gather", x, order, axis=-1), codes[:, order]
    return _product(g, x, matrix._replace(codes=packed(codes, matrix.bits)), depth, False)


def narrowed(y: Value, dtype: np.dtype[Any]) -> Value:
    if (result := y.cast(dtype)) is not y:
        result.wide = y
    return result


def _fields(bits: int) -> Array:
    """The codes in each of the 256 bytes."""
    return unpacked(np.arange(256, dtype=np.uint8)[:, None], bits).astype(np.float32)


@dataclass(frozen=True)
class _Table:
    """Its rows are along its first axis."""

    # (row, byte)
    data: Array
    # (value of a byte, number in that byte)
    meanings: Array
    row_shape: tuple[int, ...]
    scales: Array
    zeros: Array | None
    # Along which the blocks run, and their size.
    axis: int
    size: int

    def gathered(self, g: Graph, indices: Value) -> Value:
        data = g.op("Gather", self.data, indices)
        values = g.keep("Gather", self.meanings, data.cast(np.int32), axis=0)
        values = g.reshaped(values, (*indices.shape, self.data.shape[1] * self.meanings.shape[1]))
        values = g.reshaped(values.slice(-1, 0, math.prod(self.row_shape)), (*indices.shape, *self.row_shape))

        def spread(parameter: Array) -> Value:
            if (parameter == parameter.flat[0]).all():
                return g.constant(parameter.flat[0], np.float32)
            places = np.arange((len(self.data), *self.row_shape)[self.axis]) // self.size
            rows = places if self.axis == 0 else np.arange(len(self.data)) * (len(parameter) > 1)
            is_plain = np.array_equal(rows, np.arange(len(parameter)))
            picked = g.op("Gather", parameter, indices if is_plain else g.op("Gather", rows, indices)).cast(np.float32)
            return g.op("Gather", picked, places, axis=indices.rank + self.axis - 1) if self.axis else picked

        return (values if self.zeros is None else values - spread(self.zeros)) * spread(self.scales)


@rule("com.microsoft.GatherBlockQuantized")
def gather_block_quantized(
    g: Graph,
    data: Value,
    indices: Value,
    scales: Value,
    zeros: Value | None = None,
    *,
    bits: int = 4,
    block_size: int = 128,
    gather_axis: int = 0,
    quantize_axis: int = 1,
) -> Value:
    along, blocked = axis_of(gather_axis, data.rank), axis_of(quantize_axis, data.rank)
    codes, points = data.array, zeros.array if zeros else None
    require(data.size and data.dtype.itemsize == 1, f"a table of {data.dtype}{list(data.shape)}")
    if data.dtype == np.uint8:
        require(bits in (2, 4, 8), f"bits={bits}")
        codes, meanings = unpacked(codes, bits), _fields(bits)
        middle = np.full(scales.shape, 1 << bits - 1, np.uint8)
        points = middle if points is None else unpacked(points, bits)[..., : scales.shape[-1]]
    else:
        bits = _CODES[data.dtype][0] if data.dtype in _CODES else 4 if "float4" in data.dtype.name else 8
        codes = codes.view(np.uint8) & (1 << bits) - 1
        meanings = _fields(bits).astype(np.uint8).view(data.dtype).astype(np.float32)
        points = None if points is None else points.astype(np.int8)
    size = block_size or codes.shape[blocked]
    wanted = tuple(math.ceil(n / size) if axis == blocked else n for axis, n in enumerate(codes.shape))
    if scales.rank != data.rank or scales.shape[blocked] != wanted[blocked]:
        raise ValueError(f"its scales have the shape {list(scales.shape)}, and not {list(wanted)}")
    codes, steps = np.moveaxis(codes, along, 0), np.moveaxis(scales.array, along, 0)
    table = _Table(
        packed(codes.reshape(len(codes), -1), bits),
        meanings,
        codes.shape[1:],
        steps,
        None if points is None else np.moveaxis(points, along, 0),
        0 if blocked == along else blocked + (blocked < along),
        size,
    )
    y, count = table.gathered(g, indices), indices.rank
    y = y.transpose(*range(count, count + along), *range(count), *range(count + along, y.rank))
    return narrowed(y, scales.dtype)
