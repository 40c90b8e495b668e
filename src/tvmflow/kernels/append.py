"""Writes new rows into a cache, where each sequence of the batch has a length of its own."""

import math
from collections.abc import Sequence

import numpy as np

from tvmflow.kernels import tir
from tvmflow.kernels.code import Code
from tvmflow.kernels.family import Family, Knobs
from tvmflow.kernels.task import Access, Array, Task, TensorType
from tvmflow.kernels.tir import Index


class Append(Task):
    """The second input has each sequence's start. Earlier rows stay as they are, and zeros follow the new ones."""

    # Of the new rows: batch, heads, rows, features.
    shape: tuple[int, int, int, int]
    length: int
    source: Access
    target: Access

    @property
    def op(self) -> str:
        return "append"

    @property
    def summary(self) -> str:
        return f"{'x'.join(map(str, self.shape))} of {self.length}"

    @property
    def flops(self) -> int:
        return 0

    @property
    def nbytes(self) -> int:
        return 8 * math.prod(self.shape)

    @property
    def input_types(self) -> tuple[TensorType, ...]:
        return TensorType((self.source.size,)), TensorType(self.shape[:1], "int64")

    @property
    def output_type(self) -> TensorType:
        return TensorType((self.target.size,))

    def sample(self, rng: np.random.Generator) -> tuple[list[Array], list[Array]]:
        (rows, _), weights = super().sample(rng)
        last = self.length - self.shape[2]
        return [rows, rng.integers(max(0, last - 3), last, self.shape[0], endpoint=True)], weights

    def reference(self, inputs: Sequence[Array], weights: Sequence[Array]) -> Array:
        (batch, heads, rows, features), output = self.shape, np.zeros(self.target.size, np.float32)
        cache = self.target.view(output, (batch, heads, self.length, features))
        for sequence, start in enumerate(inputs[1].clip(0, self.length - rows)):
            cache[sequence, :, start : start + rows] = self.source.view(inputs[0], self.shape)[sequence]
        return output


class Appending(Family[Append]):
    name = "append"

    def accepts(self, task: Task) -> bool:
        return isinstance(task, Append)

    def emit(self, code: Code, task: Append, knobs: Knobs) -> None:
        source, starts = (code.argument(kind.size, kind.dtype) for kind in task.input_types)
        cache, (batch, heads, rows, features) = code.argument(task.target.size), task.shape
        with code.share(batch * heads) as (first, stop), code.loop(stop, first) as item:
            place = [code.let(coordinate) for coordinate in tir.unravel(item, (batch, heads))]
            # The host refuses a start that is out of bounds, but only after the kernels have run.
            start = code.let(tir.most(tir.least(starts.read(place[0]), task.length - rows), 0))

            def copy(at: Index, lanes: int) -> None:
                value = (source + task.source.at([*place, row, at])).load(lanes, task.source.strides[-1])
                (cache + task.target.at([*place, start + row, at])).store(value, task.target.strides[-1])

            def clear(at: Index, lanes: int) -> None:
                (cache + task.target.at([*place, later, at])).store(tir.splat(0, lanes), task.target.strides[-1])

            with code.loop(rows) as row:
                code.vectors(features, copy)
            with code.loop(task.length, start + rows) as later:
                code.vectors(features, clear)
