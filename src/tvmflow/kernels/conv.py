"""The convolution task: 1-D, 2-D, transposed, and dense layers as 1x1 convolutions."""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from tvmflow.kernels import formula, quantising
from tvmflow.kernels.blockwise_weights import INT4, BlockMatrix, rounded_input
from tvmflow.kernels.epilogue import FusedTask
from tvmflow.kernels.formula import Formula
from tvmflow.kernels.quantising import Grid, Numbers
from tvmflow.kernels.task import Array, TensorType

Pair = tuple[int, int]


class Conv(FusedTask):
    """Pairs are (height, width). A 1-D convolution has height 1. A dense layer's width is a sample's rows."""

    rank: int
    batch: int = 1
    size: Pair
    channels: int
    filters: int
    window: Pair = (1, 1)
    strides: Pair = (1, 1)
    dilations: Pair = (1, 1)
    pads_before: Pair = (0, 0)
    # Negative for a transposed convolution's output padding.
    pads_after: Pair = (0, 0)
    groups: int = 1
    transposed: bool = False
    prologue: Formula = ()
    # The input has its channels first, as at a model's edge.
    planar: bool = False
    # A second weight lists the input channel to read for each channel: a folded shuffle.
    gathered: bool = False
    # Only textbook arithmetic, which keeps the weights at their size and a zero a zero.
    compact: bool = False
    # The format that an accuracy goal has lowered it to.
    numbers: Numbers = "float32"
    # Whether int8 weights take all 8 bits, which needs a microkernel that does not saturate.
    full_bytes: bool = False
    # Of a quantised model's layer, after the prologue. It lets integer kernels give float32's result.
    grid: Grid | None = None

    @property
    def unrestricted(self) -> "Conv":
        flat = {"batch": 1, "size": (1, self.batch * self.size[1])} if self.rank == 0 else {}
        return self.model_copy(update={"compact": False, **flat})

    @property
    def least_error(self) -> float:
        """The noise of `winograd16` depends on the size of its transform, so its reference has none."""
        if self.numbers in quantising.OPERANDS:  # a library may truncate its operands, or round its results
            return 2.0 ** (-7 if self.numbers == "bfloat16_mma" else -9)
        return min(3e-3 * math.sqrt(self.channels), 0.1) if self.numbers == "winograd16" else super().least_error

    @property
    def is_depthwise(self) -> bool:
        return self.groups == self.channels == self.filters > 1 and not self.transposed

    @property
    def is_plain_depthwise(self) -> bool:
        return self.is_depthwise and not self.planar and not self.gathered

    @property
    def op(self) -> str:
        if self.rank == 0:
            return "dense"
        return f"{'depthwise_' * self.is_depthwise}conv{self.rank}d{'_transpose' * self.transposed}"

    @property
    def summary(self) -> str:
        def shown(pair: Pair) -> str:
            return "x".join(map(str, pair[-max(self.rank, 1) :]))

        batch, size = (1, self.unrestricted.size) if self.rank == 0 and self.size[1] == 1 else (self.batch, self.size)
        parts = [f"{f'{batch}x' * (batch > 1)}{shown(size)} {self.channels}>{self.filters}"]
        parts += [f"k{shown(self.window)}"] * (self.rank > 0)
        parts += [f"{mark}{shown(p)}" for mark, p in (("s", self.strides), ("d", self.dilations)) if p != (1, 1)]
        parts += [f"g{self.groups}"] * (self.groups > 1 and not self.is_depthwise)
        parts += ["+sum"] * formula.operands(self.epilogue, "tensor")
        parts += [self.numbers] * (self.numbers != "float32") + ["quantised"] * bool(self.grid)
        return " ".join(parts)

    @property
    def computation(self) -> str:
        before = [f"input: {formula.text(self.prologue, 'input')}"] if self.prologue else []
        return "\n".join([*before, super().computation])

    @property
    def spans(self) -> Pair:
        return (self.window[0] - 1) * self.dilations[0] + 1, (self.window[1] - 1) * self.dilations[1] + 1

    @property
    def output_size(self) -> Pair:
        def along(axis: int) -> int:
            size, span, stride = self.size[axis], self.spans[axis], self.strides[axis]
            pads = self.pads_before[axis] + self.pads_after[axis]
            return (size - 1) * stride + span - pads if self.transposed else (size + pads - span) // stride + 1

        return along(0), along(1)

    @property
    def flops(self) -> int:
        positions = math.prod(self.size if self.transposed else self.output_size)
        return 2 * self.batch * positions * self.own_weights[0].size

    @property
    def sizes(self) -> dict[str, int]:
        return {
            "positions": self.batch * math.prod(self.output_size),
            "channels": self.channels // self.groups,
            "filters": self.filters // self.groups,
            "taps": math.prod(self.window),
            "stride": math.prod(self.strides),
        }

    @property
    def result_shape(self) -> tuple[int, ...]:
        return (self.batch, *self.output_size, self.filters)

    @property
    def own_inputs(self) -> tuple[TensorType, ...]:
        shape = (self.channels, *self.size) if self.planar else (*self.size, self.channels)
        return (TensorType((self.batch, *shape)),)

    @property
    def own_weights(self) -> tuple[TensorType, ...]:
        """As ONNX orders them, except that a transposed convolution's too have their filters first."""
        weight = TensorType((self.filters, self.channels // self.groups, *self.window))
        return (weight, TensorType((self.channels,), "int32")) if self.gathered else (weight,)

    def sample(self, rng: np.random.Generator) -> tuple[list[Array], list[Array]]:
        inputs, weights = super().sample(rng)
        # Results of unit size, so that a saturating epilogue neither hides nor magnifies errors.
        weights[0] *= math.prod(weights[0].shape[1:]) ** -0.5
        if self.grid:
            zero, spread = self.grid.zero if self.grid.zero >= 0 else 100, 15 if self.grid.is_narrow else 40
            inputs[0] = ((rng.integers(0, 256, inputs[0].shape) - zero) * self.grid.step).astype(np.float32)
            whole = np.rint(rng.standard_normal(weights[0].shape) * spread).clip(-127, 127)
            weights[0] = (
                whole * 2.0 ** -round(math.log2(self.grid.step * 100 * spread * whole[0].size ** 0.5))
            ).astype("f4")
        for number, kind in enumerate(self.input_types):
            if self.coding(number):
                inputs[number] = rng.integers(0, 256, kind.shape, np.uint8)
        if self.gathered:
            weights[1] = rng.permutation(self.channels).astype(np.int32)
        return inputs, weights

    def compute(self, inputs: Sequence[Array], weights: Sequence[Array]) -> Array:
        x = formula.evaluate(self.prologue, np.moveaxis(inputs[0], 1, -1) if self.planar else inputs[0])
        x = x[..., weights[1]] if self.gathered else x
        if self.numbers == "int4":
            matrix = BlockMatrix.rounded(weights[0][:, :, 0, 0], INT4).real(self.channels)
            return np.asarray(rounded_input(x, INT4.size).reshape(-1, self.channels) @ matrix.T)
        if self.is_depthwise and self.numbers == "int16":
            x, weight = quantising.depthwise_operands(x, weights[0])
        else:
            x = quantising.quantised_pixels(x, self.numbers)
            weight = quantising.rounded_weights(weights[0], self.numbers, self.full_bytes)
        pads = [(0, 0), *zip(self.pads_before, self.pads_after, strict=True), (0, 0)]
        if self.transposed:
            uncropped = [size + a + max(b, 0) for size, (a, b) in zip(self.output_size, pads[1:3], strict=True)]
            y = np.zeros((self.batch, *uncropped, self.filters))
        else:
            x, y = np.pad(x, pads), np.zeros(self.result_shape)
        counts = self.size if self.transposed else self.output_size
        for tap in itertools.product(*map(range, self.window)):
            steps = zip(tap, self.dilations, self.strides, counts, strict=True)
            where = (slice(None), *(slice(t * d, t * d + (n - 1) * s + 1, s) for t, d, s, n in steps))
            matrices = np.ascontiguousarray(weight[..., tap[0], tap[1]]).reshape(self.groups, -1, weight.shape[1])
            rows = (x if self.transposed else x[where]).reshape(-1, self.groups, self.channels // self.groups)
            product = np.ascontiguousarray(rows.swapaxes(0, 1)) @ matrices.swapaxes(1, 2)
            (y[where] if self.transposed else y)[...] += product.swapaxes(0, 1).reshape(self.batch, *counts, -1)
        if self.transposed:
            (top, left), (height, width) = self.pads_before, self.output_size
            return y[:, top : top + height, left : left + width]
        return y
