"""The task of a dense layer whose weights are quantised in blocks."""

from collections.abc import Sequence

import numpy as np

from tvmflow.kernels import quantising, tir
from tvmflow.kernels.blockwise_weights import BlockMatrix, Blocks, rounded_input
from tvmflow.kernels.conv import Conv
from tvmflow.kernels.quantising import Numbers
from tvmflow.kernels.task import Array, TensorType


class BlockwiseDense(Conv):
    """Its own weights are a `BlockMatrix`'s arrays."""

    blocks: Blocks
    numbers: Numbers = "blockwise"

    @property
    def summary(self) -> str:
        return f"{super().summary} {self.blocks.bits}x{self.blocks.size}{' int8' * self.blocks.rounds_input}"

    @property
    def flops(self) -> int:
        return 2 * self.batch * self.size[1] * self.channels * self.filters

    @property
    def own_weights(self) -> tuple[TensorType, ...]:
        blocks = self.blocks
        shape = (self.filters, tir.ceil_div(self.channels, blocks.size))
        codes = TensorType((self.filters, shape[1] * blocks.size * blocks.bits // 8), "uint8")
        return codes, TensorType(shape), *([TensorType(shape, blocks.zeros)] if blocks.zeros else [])

    def matrix(self, weights: Sequence[Array]) -> BlockMatrix:
        return BlockMatrix(self.blocks.bits, self.blocks.size, *weights[: len(self.own_weights)])

    def sample(self, rng: np.random.Generator) -> tuple[list[Array], list[Array]]:
        blocks, (codes, scales, *zeros) = self.blocks, self.own_weights
        steps = rng.standard_normal(scales.shape, np.float32) * (self.channels**-0.5 / blocks.middle)
        own = [rng.integers(0, 256, codes.shape, np.uint8), quantising.in_halves(steps, blocks.scales)]
        own += [rng.uniform(0, 2 * blocks.middle, kind.shape).astype(kind.dtype) for kind in zeros]
        inputs, channels = (
            [rng.standard_normal(kind.shape, np.float32) for kind in kinds]
            for kinds in (self.input_types, self.weight_types[len(own) :])
        )
        return inputs, [*own, *channels]

    def compute(self, inputs: Sequence[Array], weights: Sequence[Array]) -> Array:
        x = rounded_input(inputs[0], self.blocks.size) if self.blocks.rounds_input else inputs[0]
        return np.asarray(x.reshape(-1, self.channels) @ self.matrix(weights).real(self.channels).T)
