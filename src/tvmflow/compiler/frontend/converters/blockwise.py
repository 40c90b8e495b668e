"""The product with weights that are quantised in blocks, for builds without the kernel families."""

from collections.abc import Sequence
from typing import Any

from tvm import relax, te, tirx

from tvmflow.compiler.frontend.converters.registry import Shape, compute, converter, number, shape_of
from tvmflow.kernels.blockwise_weights import INPUT_LEVELS, LEAST_PEAK, BlockMatrix


@converter("BlockwiseMatMul")
def product(bb: Any, shape: Shape, x: Any, *arrays: Any, bits: int, size: int, rounds_input: int, **_: Any) -> Any:
    matrix = BlockMatrix(bits, size, *(array.value.numpy() for array in arrays))
    weights = relax.const(matrix.real(shape_of(x)[-1]).T.copy())
    return relax.op.matmul(_rounded(bb, x, size) if rounds_input else x, weights)


def _rounded(bb: Any, x: Any, size: int) -> Any:
    *rows, depth = shape_of(x)

    def peak(at: Sequence[Any], values: Any) -> Any:
        k = te.reduce_axis((0, size), "k")
        return te.max(tirx.abs(values(*at[:-1], tirx.min(at[-1] * size + k, depth - 1))), axis=k)

    def rounded(at: Sequence[Any], values: Any, peaks: Any) -> Any:
        top, levels = tirx.max(peaks(*at[:-1], at[-1] // size), number(LEAST_PEAK, x)), number(INPUT_LEVELS, x)
        return tirx.nearbyint(values(*at) * (levels / top)) * (top / levels)

    return compute(bb, "rounded", shape_of(x), rounded, x, compute(bb, "peak", (*rows, -(-depth // size)), peak, x))
