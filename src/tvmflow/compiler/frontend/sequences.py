"""Sequences whose length only a run knows. Any other sequence is a list of values."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

from tvmflow.compiler import sizes
from tvmflow.compiler.frontend.graph import Graph
from tvmflow.compiler.frontend.limits import MAX_ITERATIONS
from tvmflow.compiler.frontend.values import Value
from tvmflow.compiler.sizes import Dim
from tvmflow.support.errors import UnsupportedError

# In a loop's body, what a sequence held when the iteration began. It cannot be read.
EARLIER = object()


@dataclass(frozen=True)
class Stacked:
    """Tensors of one shape, along an axis of a larger one."""

    whole: Value
    axis: int = 0

    @property
    def count(self) -> Dim:
        return self.whole.shape[self.axis]  # type: ignore[no-any-return]

    def stacked(self, axis: int) -> Value:
        return _moved(self.whole, self.axis, axis)

    def joined(self, axis: int) -> Value:
        axis %= self.whole.rank - 1
        shape = (x := self.stacked(axis)).shape
        return _shaped(x, *shape[:axis], shape[axis] * shape[axis + 1], *shape[axis + 2 :])


@dataclass(frozen=True)
class Ragged:
    """Tensors that may differ along `axes`, end to end. In each, the first of those axes lies outermost."""

    flat: Value
    last_shape: tuple[Dim, ...]
    axes: list[int]
    count: Dim

    def stacked(self, axis: int) -> Value:
        first = self.axes[0]
        self.flat.graph.same(self.flat.size, self.count * math.prod(self.last_shape))
        whole = _shaped(self.flat, self.count, self.last_shape[first], *self._others)
        return _moved(_moved(whole, 1, first + 1), 0, axis)

    def joined(self, axis: int) -> Value:
        axis %= len(self.last_shape)
        if axis == self.axes[0]:
            rows = self.flat.size // sizes.larger(math.prod(self._others), 1)
            return _moved(_shaped(self.flat, rows, *self._others), 0, axis)
        if axis in self.axes:
            raise UnsupportedError("joining tensors that may differ along several axes is not supported")
        return Stacked(self.stacked(0)).joined(axis)

    @property
    def _others(self) -> list[Dim]:
        return [size for axis, size in enumerate(self.last_shape) if axis != self.axes[0]]


@dataclass(frozen=True, eq=False)
class OpenSequence:
    # Each is a Value, a Stacked, a Ragged, or EARLIER.
    parts: tuple[Any, ...]

    @staticmethod
    def of(sequence: list[Value] | OpenSequence) -> OpenSequence:
        return sequence if isinstance(sequence, OpenSequence) else OpenSequence(tuple(sequence))

    def extended(self, part: Value | Stacked | Ragged) -> OpenSequence:
        return OpenSequence((*self.parts, part))

    @property
    def length(self) -> Dim:
        return sum(1 if isinstance(part, Value) else part.count for part in self._readable())

    def stacked(self, g: Graph, axis: int = 0) -> Value:
        parts = [g.op("Unsqueeze", p, [axis]) if isinstance(p, Value) else p.stacked(axis) for p in self._readable()]
        return g.op("Concat", *parts, axis=axis)

    def joined(self, g: Graph, axis: int) -> Value:
        return g.op("Concat", *(p if isinstance(p, Value) else p.joined(axis) for p in self._readable()), axis=axis)

    def at(self, g: Graph, position: Value) -> Value:
        match self.parts:
            case (Stacked(whole, axis),):
                return g.op("Gather", whole, position.reshape(), axis=axis)
        return g.op("Gather", self.stacked(g), position.reshape())

    def items(self, g: Graph) -> list[Value]:
        if not isinstance(length := self.length, int) or length > MAX_ITERATIONS:
            raise UnsupportedError(f"this use of a sequence of {length} tensors is not supported")
        items = []
        for part in self.parts:
            if isinstance(part, Value):
                items.append(part)
            else:
                items += [OpenSequence((part,)).at(g, g.sizes(index)) for index in range(part.count)]
        return items

    def _readable(self) -> tuple[Any, ...]:
        if any(part is EARLIER for part in self.parts):
            raise UnsupportedError("reading a sequence in the loop that appends to it is not supported")
        return self.parts


def _shaped(x: Value, *shape: Dim) -> Value:
    return x.graph.reshaped(x, shape)


def _moved(x: Value, source: int, target: int) -> Value:
    order = [axis for axis in range(x.rank) if axis != source]
    order.insert(target % x.rank, source)
    return x.transpose(*order)
