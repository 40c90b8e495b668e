"""Resizing of images by separable interpolation, from tables of positions and weights."""

import math
from collections.abc import Sequence

import numpy as np

from tvmflow.kernels import tir
from tvmflow.kernels.code import Code
from tvmflow.kernels.conv import Pair
from tvmflow.kernels.epilogue import Arguments, FusedTask
from tvmflow.kernels.family import Family, Knobs
from tvmflow.kernels.task import Array, Task, TensorType
from tvmflow.kernels.tir import Expr, Index


class Resize(FusedTask):
    """Weights: the input rows of each output row and their factors, then the same for columns."""

    batch: int = 1
    size: Pair
    output_size: Pair
    channels: int
    taps: Pair

    @property
    def op(self) -> str:
        return "resize"

    @property
    def summary(self) -> str:
        return "{}x{}>{}x{} {} k{}x{}".format(*self.size, *self.output_size, self.channels, *self.taps)

    @property
    def flops(self) -> int:
        return 2 * math.prod(self.result_shape) * math.prod(self.taps)

    @property
    def result_shape(self) -> tuple[int, ...]:
        return (self.batch, *self.output_size, self.channels)

    @property
    def own_inputs(self) -> tuple[TensorType, ...]:
        return (TensorType((self.batch, *self.size, self.channels)),)

    @property
    def own_weights(self) -> tuple[TensorType, ...]:
        shapes = zip(self.output_size, self.taps, strict=True)
        return tuple(TensorType(shape, dtype) for shape in shapes for dtype in ("int32", "float32"))

    def sample(self, rng: np.random.Generator) -> tuple[list[Array], list[Array]]:
        inputs, weights = super().sample(rng)
        for axis in (0, 1):
            weights[2 * axis] = np.sort(rng.integers(self.size[axis], size=weights[2 * axis].shape, dtype=np.int32), 0)
        return inputs, weights

    def compute(self, inputs: Sequence[Array], weights: Sequence[Array]) -> Array:
        rows = np.einsum("nytxc,yt->nyxc", inputs[0][:, weights[0]], weights[1])
        return np.asarray(np.einsum("nyxtc,xt->nyxc", rows[:, :, weights[2]], weights[3]))


class Resizing(Family[Resize]):
    name = "resize"

    def accepts(self, task: Task) -> bool:
        return isinstance(task, Resize)

    def emit(self, code: Code, task: Resize, knobs: Knobs) -> None:
        arguments, (height, width) = Arguments(code, task, task.own_weights), task.output_size

        def taps(axis: int, point: Index) -> list[tuple[Index, Expr]]:
            positions, factors = (table + point * task.taps[axis] for table in arguments.packed[2 * axis :][:2])
            return [
                (code.let(tir.api().Cast(tir.INDEX, positions.read(tap))), code.let(factors.read(tap)))
                for tap in range(task.taps[axis])
            ]

        with code.share(task.batch * height * width) as share, code.runs(*share, width) as (row, first, stop):
            image, point_y = tir.unravel(row, (task.batch, height))
            rows = taps(0, point_y)
            with code.loop(stop, first) as point_x:
                columns = taps(1, point_x)
                sources = [
                    (arguments.inputs[0] + ((image * task.size[0] + y) * task.size[1] + x) * task.channels, a * b)
                    for y, a in rows
                    for x, b in columns
                ]

                def vector(channel: Index, lanes: int) -> None:
                    total = tir.splat(0, lanes)
                    for source, factor in sources:
                        total = tir.fma(source.read(channel, lanes), factor, total)
                    arguments.finish(row * width + point_x, channel, total)

                code.vectors(task.channels, vector)
