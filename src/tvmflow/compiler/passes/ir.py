"""A mutable view of a cleaned ONNX graph, for pattern matching and rewriting."""

import itertools
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from tvmflow.compiler.frontend.protos import attributes_of, make_attribute, make_type, type_of
from tvmflow.compiler.frontend.values import EXACT
from tvmflow.compiler.sizes import is_static
from tvmflow.kernels import Array, TensorType


@dataclass(eq=False)
class Node:
    """An ONNX operator, or one of ours in lower case, which a kernel family is sure to accept."""

    op: str
    name: str
    inputs: list[str]
    outputs: list[str]
    position: tuple[float, ...]
    attributes: dict[str, Any] = field(default_factory=dict)

    @property
    def output(self) -> str:
        return self.outputs[0] if self.outputs else ""

    @property
    def regions(self) -> dict[str, onnx.GraphProto]:
        return {name: value for name, value in self.attributes.items() if isinstance(value, onnx.GraphProto)}

    def other(self, name: str) -> str:
        """The operand of a binary operator beside `name`."""
        return self.inputs[1] if self.inputs[0] == name else self.inputs[0]


class Graph:
    def __init__(self, model: onnx.ModelProto, state: Mapping[str, str] = {}, on_gpu: bool = False) -> None:
        self.model, graph, self.on_gpu = model, model.graph, on_gpu
        # The input that each output of state feeds.
        self.state = state
        self.inputs = tuple(value.name for value in graph.input)
        self.outputs = tuple(value.name for value in graph.output)
        self.types = {value.name: type_of(value) for value in (*graph.input, *graph.value_info, *graph.output)}
        self.initializers = {tensor.name: tensor for tensor in graph.initializer}
        # What a step function sees, and so must be computed just as the model writes it.
        self.exact: set[str] = set()
        # Those of them for which even exp, erf, tanh and sigmoid must be right to the last bit.
        self.correctly_rounded: set[str] = set()
        self._producers: dict[str, Node] = {}
        self._users: dict[str, dict[Node, None]] = defaultdict(dict)
        self._nodes: dict[Node, None] = {}
        self._counter = itertools.count()
        for index, proto in enumerate(graph.node):
            attributes = attributes_of(proto)
            self._link(
                Node(proto.op_type, proto.name, list(proto.input), list(proto.output), (index, math.inf), attributes)
            )

    def nodes(self, *ops: str) -> list[Node]:
        """In running order; only those with one of `ops`, if any is given."""
        return sorted((node for node in self._nodes if not ops or node.op in ops), key=lambda node: node.position)

    def __contains__(self, node: Node) -> bool:
        return node in self._nodes

    def shape(self, name: str) -> tuple[int, ...]:
        return self.types[name].shape

    def broadcast_shape(self, *names: str) -> tuple[int, ...]:
        """The frontend has made each axis of operands that broadcast either 1 or the same."""
        axes = itertools.zip_longest(*(self.shape(name)[::-1] for name in names), fillvalue=1)
        return tuple(next((size for size in sizes if size != 1), 1) for sizes in axes)[::-1]

    def is_float(self, *names: str) -> bool:
        """Whether kernels can take these tensors."""
        return all(self.types[name].dtype == "float32" and self.types[name].size != 0 for name in names)

    def is_constant(self, name: str) -> bool:
        return name in self.initializers

    def constant(self, name: str) -> Array:
        return numpy_helper.to_array(self.initializers[name])

    def scalar(self, name: str) -> float | None:
        return float(self.constant(name).item()) if self.is_constant(name) and self.types[name].size == 1 else None

    def along(self, name: str, shape: Sequence[int], axes: Sequence[int]) -> Array | None:
        """A constant's values over these axes of `shape`, flat, if it broadcasts over all the others."""
        if not self.is_constant(name) or len(self.shape(name)) > len(shape):
            return None
        wanted = [size if axis in axes else 1 for axis, size in enumerate(shape)]
        if not is_static(*wanted):
            return None
        if any(size not in (1, limit) for size, limit in zip(self.shape(name)[::-1], wanted[::-1], strict=False)):
            return None
        return np.broadcast_to(self.constant(name), wanted).reshape(-1)

    def producer(self, name: str, *ops: str) -> Node | None:
        node = self._producers.get(name)
        return node if node and node.op in ops else None

    def users(self, name: str) -> list[Node]:
        return list(self._users[name])

    def only_user(self, name: str, *ops: str) -> Node | None:
        """The node that alone reads the tensor, and just once."""
        if len(self._users[name]) != 1 or name in self.outputs:
            return None
        (node,) = self._users[name]
        return node if (not ops or node.op in ops) and node.inputs.count(name) == 1 else None

    def fresh_name(self, base: str) -> str:
        return next(name for number in self._counter if (name := f"{base}#{number}") not in self.types)

    def add_constant(self, array: Array) -> str:
        name = self.fresh_name("constant")
        self.initializers[name] = numpy_helper.from_array(array, name)
        self.types[name] = TensorType(array.shape, array.dtype.name)
        return name

    def insert(self, before: Node, op: str, inputs: Sequence[str], shape: Sequence[int], **attributes: Any) -> str:
        """Add a node with a float32 output, whose name is returned."""
        output = self.fresh_name(before.output)
        self.types[output] = TensorType(tuple(shape))
        for marked in (self.exact, self.correctly_rounded):
            if before.output in marked:
                marked.add(output)
        # New nodes run in order of insertion, just before the node that they belong to.
        self._link(
            Node(
                op,
                before.name,
                list(inputs),
                [output],
                (*before.position[:-1], next(self._counter), math.inf),
                attributes,
            )
        )
        return output

    def replace(self, node: Node, op: str, inputs: Sequence[str], **attributes: Any) -> None:
        """Compute the node's output in another way, and drop what is then unused."""
        released = node.inputs
        self._unlink(node)
        node.op, node.inputs, node.attributes = op, list(inputs), attributes
        self._link(node)
        while released:
            source = self._producers.get(released.pop())
            if (
                source
                and not source.regions
                and not any(self._users[name] or name in self.outputs for name in source.outputs)
            ):
                self._unlink(source)
                released += source.inputs

    def detach_output(self, node: Node) -> None:
        """Readers take a new first output of the node, so that its old one is the model's alone."""
        old, new = node.output, self.fresh_name(node.output)
        self.types[new] = self.types[old]
        self._unlink(node)
        node.outputs = [new, old]
        self._link(node)
        for user in self.users(old):
            self._unlink(user)
            user.inputs = [new if name == old else name for name in user.inputs]
            self._link(user)

    def extract(self, nodes: Sequence[Node]) -> onnx.ModelProto:
        """These nodes as a model, whose outputs are what the rest of the graph needs of them."""
        made = dict.fromkeys(name for node in nodes for name in node.outputs if name)
        read = dict.fromkeys(name for node in nodes for name in node.inputs if name and name not in made)
        inside = set(nodes)
        model = onnx.ModelProto(ir_version=self.model.ir_version, opset_import=self.model.opset_import)
        graph = model.graph
        graph.name = "part"
        for node in nodes:
            proto = graph.node.add(op_type=node.op, name=node.name, input=node.inputs, output=node.outputs)
            proto.attribute.extend(make_attribute(key, value) for key, value in node.attributes.items())
            if node.output in self.exact:
                proto.doc_string = EXACT
        for name in (*read, *made):
            if self.is_constant(name):
                graph.initializer.append(self.initializers[name])
            is_input = name in read and not self.is_constant(name)
            is_output = name in made and (name in self.outputs or not inside.issuperset(self._users[name]))
            shape, dtype = self.types[name]
            info = helper.make_value_info(name, make_type(dtype, shape))
            (graph.input if is_input else graph.output if is_output else graph.value_info).append(info)
        return model

    def _link(self, node: Node) -> None:
        self._nodes[node] = None
        self._producers |= dict.fromkeys(node.outputs, node)
        for name in node.inputs:
            self._users[name][node] = None

    def _unlink(self, node: Node) -> None:
        del self._nodes[node]
        for name in node.outputs:
            self._producers.pop(name, None)
        for name in node.inputs:
            self._users[name].pop(node, None)
