"""The parts of the graph that cleaning builds: values, nodes and regions."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import onnx
from numpy.typing import ArrayLike, DTypeLike, NDArray
from onnx import helper, numpy_helper

from tvmflow.compiler import sizes
from tvmflow.compiler.frontend import size_arithmetic
from tvmflow.compiler.frontend.protos import make_type
from tvmflow.compiler.sizes import Dim, Size
from tvmflow.support.errors import InputError, UnsupportedError

if TYPE_CHECKING:
    from tvmflow.compiler.frontend.graph import Graph

Array = NDArray[Any]

OPSET = 23  # of every cleaned model
EXACT = "exact"  # the doc_string of a node in which each operation must be rounded by itself
DTYPES = frozenset(map(np.dtype, "bool i1 i2 i4 i8 u1 u2 u4 u8 f2 f4 f8".split()))  # noqa: SIM905


class NotConstantError(UnsupportedError):
    """A value is needed while compiling, but known only while running."""

    def __init__(self, value: Value) -> None:
        super().__init__(f"its shape or form depends on the values in {value.name or 'a computed tensor'!r}")
        self.value = value


class MisfitError(UnsupportedError):
    """An operator is invalid for its operands' shapes."""


class BrokenDemandError(InputError):
    """A constant is outside what an operator takes."""


# What says that the model itself cannot run here. In a branch, that fails only the runs which take it.
MISFITS = (MisfitError, BrokenDemandError, ValueError, LookupError, ArithmeticError)


@dataclass(eq=False)
class Value:
    graph: Graph = field(repr=False)
    dtype: np.dtype[Any]
    shape: tuple[Any, ...]  # of Dims
    name: str = ""
    # A weight stays in the source model's memory until somebody needs its numbers.
    data: onnx.TensorProto | ArrayLike | None = field(default=None, repr=False)
    producer: Node | None = field(default=None, repr=False)
    # The float32 value that a float16 or quantised one was cast from or to.
    wide: Value | None = field(default=None, repr=False)
    # An object array of Dims, for a small tensor whose values follow from sizes.
    entries: Array | None = field(default=None, repr=False)
    # The same for a float tensor, of `size_arithmetic.Ratio`s.
    ratios: Array | None = field(default=None, repr=False)

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_constant(self) -> bool:
        return self.data is not None

    @property
    def is_static(self) -> bool:
        """Whether its shape is."""
        return sizes.is_static(*self.shape)

    @cached_property
    def array(self) -> Array:
        if self.data is None:
            raise NotConstantError(self)
        return numpy_helper.to_array(self.data) if isinstance(self.data, onnx.TensorProto) else np.asarray(self.data)

    @property
    def ints(self) -> list[int]:
        return [int(number) for number in self.array.ravel()]

    @property
    def dims(self) -> list[Dim]:
        """As `ints`. What does not follow from sizes is read at run time."""
        return list(size_arithmetic.read_entries(self).ravel())

    @property
    def type(self) -> onnx.TypeProto:
        return make_type(self.dtype, self.shape)

    def input_of(self, op: str, index: int = 0) -> Value | None:
        """An input of the node that makes this value, if that node is an `op`."""
        return self.producer.inputs[index] if self.producer and self.producer.op == op else None

    def cast(self, dtype: DTypeLike) -> Value:
        return self.graph.op("Cast", self, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def reshape(self, *shape: Dim) -> Value:
        return self.graph.op("Reshape", self, list(shape), allowzero=1)

    def transpose(self, *order: int) -> Value:
        return self.graph.op("Transpose", self, perm=list(order))

    def swap_last_axes(self) -> Value:
        return self.transpose(*range(self.rank - 2), self.rank - 1, self.rank - 2) if self.rank > 1 else self

    def slice(self, axis: int, start: Dim, stop: Dim, step: int = 1) -> Value:
        return self.graph.op("Slice", self, [start], [stop], [axis], [step])

    def along(self, axis: int, rank: int) -> Value:
        """This vector or scalar, shaped to broadcast along one axis of a tensor of that rank."""
        return self.reshape(*(self.size if index == axis % rank else 1 for index in range(rank)))

    def __getitem__(self, index: int) -> Value:
        return self.slice(0, index, index + 1).reshape(*self.shape[1:])

    def __add__(self, other: Value | float | Size) -> Value:
        return self.graph.op("Add", self, other)

    def __sub__(self, other: Value | float | Size) -> Value:
        return self.graph.op("Sub", self, other)

    def __mul__(self, other: Value | float | Size) -> Value:
        return self.graph.op("Mul", self, other)

    def __truediv__(self, other: Value | float | Size) -> Value:
        return self.graph.op("Div", self, other)

    def __matmul__(self, other: Value) -> Value:
        return self.graph.op("MatMul", self, other)


# A number takes the dtype of the operator's last tensor; a list is int64; None leaves an optional input out.
Operand = Value | Array | float | Size | list[Any] | None


@dataclass(eq=False)
class Node:
    op: str
    inputs: list[Value | None]
    attributes: dict[str, Any]
    outputs: list[Value]
    origin: str  # the name of the source model's node that this one comes from


@dataclass(eq=False)
class Region:
    """A branch or a loop's body. Its nodes may read any value from outside."""

    inputs: list[Value] = field(default_factory=list)
    nodes: list[Node] = field(default_factory=list)
    outputs: list[Value] = field(default_factory=list)
    # Those that its own nodes bind.
    symbols: set[sizes.Symbol] = field(default_factory=set)
    # As the graph's, for the runs that reach it.
    demands: list[Demand] = field(default_factory=list)
    requirements: list[Dim] = field(default_factory=list)
    equalities: list[tuple[Dim, Dim]] = field(default_factory=list)

    def nested(self) -> Iterator[Region]:
        """Itself, and all the regions in it."""
        yield self
        for node in self.nodes:
            for inner in regions_of(node.attributes):
                yield from inner.nested()

    def captured(self) -> list[Value]:
        """The run-time values that it reads from outside."""
        own = {*self.inputs, *(value for node in self.nodes for value in node.outputs)}
        read = [*(value for node in self.nodes for value in node.inputs), *self.outputs]
        read += [value for node in self.nodes for inner in regions_of(node.attributes) for value in inner.captured()]
        return list(dict.fromkeys(value for value in read if value and not value.is_constant and value not in own))


def regions_of(attributes: Mapping[str, Any]) -> list[Region]:
    return [value for value in attributes.values() if isinstance(value, Region)]


class Demand(NamedTuple):
    """What a node needs of an operand: values within inclusive bounds, or without bounds no zero."""

    value: Value
    bounds: tuple[Dim, Dim] | None
    origin: str
    message: str  # each {} stands for a bound that is not constant


class Check(NamedTuple):
    violated: Value
    message: str
