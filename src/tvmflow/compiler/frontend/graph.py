"""The graph that cleaning builds: every value has a known rank, and what can be computed now is."""

from __future__ import annotations

import itertools
import warnings
from collections import ChainMap
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import onnx
from numpy.typing import DTypeLike
from onnx import helper, numpy_helper

from tvmflow.compiler import sizes
from tvmflow.compiler.frontend import shapes, size_arithmetic
from tvmflow.compiler.frontend.limits import TensorSizeError, check_node_count, check_size
from tvmflow.compiler.frontend.protos import make_attribute
from tvmflow.compiler.frontend.values import (
    DTYPES,
    OPSET,
    BrokenDemandError,
    Check,
    Demand,
    MisfitError,
    Node,
    Operand,
    Region,
    Value,
)
from tvmflow.compiler.sizes import MAX, Dim, Shape, Size
from tvmflow.support.errors import InputError, UnsupportedError

_SHAPE_LIKE_SIZE = 4096  # shape inference sees the values of constants up to this size


class Graph:
    def __init__(self) -> None:
        self.inputs: list[Value] = []
        self.outputs: dict[str, Value] = {}
        self.nodes: list[Node] = []
        self.origin = ""
        self.visited = 0  # nodes of the source model, each as often as it was unrolled
        self.source = ""  # the source model's node that is being cleaned, in words
        self.is_nested = False  # whether that node is in a branch, a loop or a function
        self.demands: list[Demand] = []
        # What becomes of the demands that are not proven.
        self.index_ranges: dict[str, tuple[int, int]] = {}
        self.checks: dict[str, Check] = {}
        # The conditions that the branches around the current node settle, and how many of those double the graph.
        self.assumed: dict[Any, int] = {}
        self.forks = 0
        self._symbol_numbers = itertools.count()
        # What every run needs of sizes: flags that must be 1, and pairs that must be equal.
        self.requirements: list[Dim] = []
        self.equalities: list[tuple[Dim, Dim]] = []
        self.read_from: dict[sizes.Symbol, Value] = {}
        self.has_symbols = False
        self._region: Region | None = None
        self._memory: ChainMap[Hashable, Any] = ChainMap()

    @contextmanager
    def region(self, resumed: Region | None = None) -> Iterator[Region]:
        """Collects the nodes that are added meanwhile, in a new region or at the end of an earlier one."""
        outer = self.nodes, self.demands, self.requirements, self.equalities, self._region, self._memory
        self._region = region = resumed or Region()
        self.nodes, self.demands = region.nodes, region.demands
        self.requirements, self.equalities = region.requirements, region.equalities
        self._memory = ChainMap() if resumed else self._memory.new_child()
        try:
            yield region
        finally:
            self.nodes, self.demands, self.requirements, self.equalities, self._region, self._memory = outer

    def adopt(self, region: Region) -> None:
        """Runs a region's nodes here, whatever happens. So a region may be a trial, which is dropped if it fails."""
        self.nodes += region.nodes
        self.demands += region.demands
        self.requirements += region.requirements
        self.equalities += region.equalities
        if self._region:
            self._region.symbols |= region.symbols

    def remember(self, key: Hashable, result: Any) -> None:
        """Until the current region ends."""
        self._memory[key] = result

    def recall(self, key: Hashable) -> Any:
        return self._memory.get(key)

    def observed_shape(self) -> list[tuple[int, ...]] | None:
        """Of each output of the source model's current node, on the sample."""
        return None

    def observed_values(self, value: Value) -> list[int] | None:
        """On the sample, of a tensor that the source model takes sizes from."""
        return None

    def add(
        self,
        op: str,
        inputs: Sequence[Value | None],
        attributes: Mapping[str, Any],
        types: Sequence[tuple[DTypeLike, Sequence[Dim]]],
    ) -> list[Value]:
        """Adds this very node, with results of these types. What its regions capture is found at export."""
        check_node_count(len(self.nodes))
        results = [Value(self, np.dtype(dtype), tuple(shape)) for dtype, shape in types]
        self.nodes.append(Node(op, list(inputs), dict(attributes), list(results), self.origin))
        for value in results:
            value.producer = self.nodes[-1]
        return results

    def new_symbol(self, hint: int, low: int = 0, high: int = MAX) -> Size:
        """For a size that a run finds out."""
        self.has_symbols = True
        size = sizes.symbol(f"#{next(self._symbol_numbers)}", hint, low, high)
        if self._region:
            self._region.symbols |= sizes.symbols(size)
        return size

    def sizes(self, dims: Any, dtype: DTypeLike = np.int64) -> Value:
        """A tensor of this Dim, or of this list or array of them."""
        entries = np.array(dims, object)
        if sizes.is_static(*entries.ravel()):
            return self.constant(entries.astype(np.int64), dtype)
        key = "Sizes", np.dtype(dtype), entries.shape, *entries.ravel()
        if known := self.recall(key):
            return known  # type: ignore[no-any-return]
        if np.dtype(dtype) == np.int64:
            (value,) = self.add("Sizes", [], {"values": list(entries.ravel())}, [(np.int64, entries.shape)])
        else:
            to = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
            (value,) = self.add("Cast", [self.sizes(entries)], {"to": to}, [(dtype, entries.shape)])
        if value.dtype.kind == "f":
            value.ratios = size_arithmetic.evaluate("Cast", [self.sizes(entries)], {"to": to})
        else:
            value.entries = entries
        self.remember(key, value)
        return value

    def read_sizes(self, value: Value, hints: Sequence[int], low: int = 0, high: int = MAX) -> list[Dim]:
        """A new symbol for each element. The run fails if one is out of bounds."""
        found: list[Dim] = [self.new_symbol(hint, low, high) for hint in hints]
        if found:
            message = f"{self.source} needs a size from {low} to {high}, and gets {{}}"
            self.add("ReadSizes", [value.cast(np.int64)], {"symbols": found, "message": message}, [])
            self.read_from |= dict.fromkeys(sizes.symbols(*found), value)
        return found

    def named(self, size: Dim) -> Dim:
        """A symbol in the place of a size that is computed from signed numbers, and so would make others unwieldy."""
        if not any(s.low < 0 for s in sizes.symbols(size)):
            return size
        if (found := self.recall(("named", size))) is None:
            (found,) = self.read_sizes(self.sizes([size]), [max(sizes.hint(size), 0)])
            self.remember(("named", size), found)
        return found  # type: ignore[no-any-return]

    def require(self, holds: Dim, message: str, *values: Dim) -> None:
        """A run fails here if `holds` is 0. Each {} in the message stands for one of the values."""
        if holds == 1 or self.recall(("Require", holds)):
            return
        if holds == 0:
            for value in values:
                message = message.replace("{}", str(value), 1)
            raise ValueError(f"{message}; are the input shapes right?")
        self.requirements.append(holds)
        self.remember(("Require", holds), True)
        axes: dict[Dim, str] = {}
        involved = sizes.symbols(holds)
        for x in self.inputs:
            for axis, n in enumerate(x.shape):
                if isinstance(n, Size) and n.symbol in involved:
                    axes.setdefault(n, f"the input {x.name!r} has the size {{}} on axis {axis}")
        message += f" ({', and '.join(axes.values())})" if axes else ""
        self.add("Require", [], {"holds": holds, "message": message, "values": [*values, *axes]}, [])

    def same(self, a: Dim, b: Dim, why: str = "") -> Dim:
        """Demands that they are equal, and gives the simpler one. Two {} in `why` stand for them."""
        if a == b:
            return a
        if "{}" not in why:
            why = f"{self.source} needs equal sizes{f' ({why})' * bool(why)}, and gets {{}} and {{}}"
        if sizes.is_static(a, b):
            raise ValueError(why.replace("{}", str(a), 1).replace("{}", str(b), 1))
        self.require(sizes.equal(a, b), why, a, b)
        self.equalities.append((a, b))
        return min(a, b, key=lambda size: (isinstance(size, Size), "#" in str(size), len(str(size)), str(size)))

    def iota(self, length: Dim) -> Value:
        """0, 1, 2... as int64."""
        if not isinstance(length, Size):
            return self.constant(np.arange(length))
        if not self.recall(("Iota", length)):
            self.remember(("Iota", length), self.add("Iota", [], {}, [(np.int64, (length,))])[0])
        return self.recall(("Iota", length))  # type: ignore[no-any-return]

    def filled(self, shape: Sequence[Dim], number: Any, dtype: DTypeLike) -> Value:
        """A tensor that holds one number everywhere."""
        fill = np.asarray(number, dtype)
        check_size(shape, fill.dtype)
        if sizes.is_static(*shape):
            return self.constant(np.broadcast_to(fill, [*map(int, shape)]))
        return self.add("Expand", [self.constant(fill.reshape([1] * len(shape)))], {}, [(dtype, shape)])[0]

    def reshaped(self, x: Value, shape: Sequence[Dim]) -> Value:
        """To a shape that is known to have as many elements."""
        shape = tuple(shape)
        if x.is_constant and sizes.is_static(*shape):
            return x if shape == x.shape else self.constant(x.array.reshape(shape))
        if x.producer and "relabels" not in x.producer.attributes:
            x = x.input_of("Reshape") or x
        if shape == x.shape:
            return x
        if x.is_static and sizes.is_static(*shape):
            return self.keep("Reshape", x, list(shape))
        return self.add("Reshape", [x], {}, [(x.dtype, shape)])[0] if 0 not in shape else self.filled(shape, 0, x.dtype)

    def within(self, value: Value, low: Dim, high: Dim, what: str = "an index") -> Value:
        """Demands a range of the value, and returns it."""
        ends = "..".join("{}" if isinstance(end, Size) else str(end) for end in (low, high))
        message = f"{self.source} has {what} outside {ends}"
        demand = Demand(value, (low, high), self.origin, message)
        if value.is_constant and not (isinstance(low, Size) or isinstance(high, Size)):
            if ((value.array < low) | (value.array > high)).any():
                raise _broken(demand)
        elif extent := size_arithmetic.extent(value):
            holds = sizes.smaller(sizes.at_most(low, extent[0]), sizes.at_most(extent[1], high))
            holds = sizes.larger(holds, sizes.at_most(value.size, 0))
            self.require(holds, message, *(end for end in (low, high) if isinstance(end, Size)))
        elif value.size:
            if not sizes.is_static(low, high):
                # Ahead of the kernel, which has no element to fall back on where the axis is empty.
                holds = sizes.larger(sizes.at_most(low, high), sizes.at_most(value.size, 0))
                self.require(holds, f"{self.source} has {what} on an empty axis")
            self.demands.append(demand)
        return value

    def divisor(self, value: Value) -> Value:
        """As `within`, for an integer that must not be zero."""
        if value.dtype.kind in "iu":
            message = f"{self.source} divides an integer by zero"
            demand = Demand(value, None, self.origin, message)
            if value.entries is not None:
                for size in value.entries.ravel():
                    self.require(1 - sizes.equal(size, 0), message)
            elif not value.is_constant:
                self.demands.append(demand)
            elif not value.array.all():
                raise _broken(demand)
        return value

    def apply(self, op: str, inputs: Sequence[Any], attributes: Mapping[str, Any], outputs: int = 1) -> list[Any]:
        """Adds an operator of the current opset, in whatever form it takes in a cleaned model."""
        raise NotImplementedError

    def op(self, op: str, *operands: Operand, **attributes: Any) -> Value:
        result: Value = self.apply(op, self._values(operands), attributes)[0]
        return result

    def keep(self, op: str, *operands: Operand, **attributes: Any) -> Value:
        """Adds this very node: what a rule ends with when its operator stays."""
        return self.emit(op, self._values(operands), attributes)[0]

    def constant(self, data: Any, dtype: DTypeLike | None = None) -> Value:
        if isinstance(data, onnx.TensorProto):
            if onnx.external_data_helper.uses_external_data(data):
                raise InputError(f"The weights of {data.name!r} are external and not loaded; pass the model's path")
            if data.data_type not in helper.get_all_tensor_dtypes() or min(data.dims, default=0) < 0:
                raise InputError(f"The weights of {data.name!r} are damaged: they have no valid type and shape")
            return Value(self, helper.tensor_dtype_to_np_dtype(data.data_type), tuple(data.dims), data=data)
        array = np.asarray(data, dtype)
        return Value(self, array.dtype, array.shape, data=array)

    def emit(
        self, op: str, inputs: Sequence[Value | None], attributes: Mapping[str, Any], outputs: int = 1
    ) -> list[Value]:
        if all(value is None or value.is_constant for value in inputs):
            return self.fold(op, inputs, attributes, outputs)
        shape = None
        if not all(value is None or value.is_static for value in inputs):
            inputs, shape = shapes.agree(op, inputs, attributes)
        results = self._infer(op, inputs, attributes, outputs, shape)
        for value in filter(None, (*inputs, *results)):
            if value.dtype not in DTYPES:
                raise UnsupportedError(f"the dtype {value.dtype} is not supported")
        if not any(value.size for value in results):
            return [self.filled(value.shape, 0, value.dtype) for value in results]
        entries = size_arithmetic.evaluate(op, inputs, attributes) if self.has_symbols else None
        if entries is not None and results[0].dtype.kind != "f":
            return [self.sizes(entries, results[0].dtype)]
        if op != "Reshape" and any(value and not value.size for value in inputs):
            return [self._of_nothing(op, results[0])]
        results = self.add(op, inputs, attributes, [(value.dtype, value.shape) for value in results])
        results[0].ratios = entries
        return results

    def _of_nothing(self, op: str, result: Value) -> Value:
        """The result of an operator on an empty tensor."""
        if op == "MatMul" or op.startswith("Gather"):  # no index into it is valid
            return self.filled(result.shape, 0, result.dtype)
        if not op.startswith("Reduce"):
            raise UnsupportedError("an empty tensor is not supported here")
        (neutral,) = self.fold(op, [self.constant([], result.dtype)], {"keepdims": 0}, 1)
        return self.filled(result.shape, neutral.array, result.dtype)

    def fold(
        self, op: str, inputs: Sequence[Value | None], attributes: Mapping[str, Any], outputs: int, opset: int = OPSET
    ) -> list[Value]:
        from onnx.reference import ReferenceEvaluator

        try:
            self._infer(op, inputs, attributes, outputs)
        except TensorSizeError:
            raise
        except (UnsupportedError, onnx.defs.SchemaError, KeyError):
            pass  # the evaluator knows more operators and types
        node = make_node(op, inputs, attributes, outputs)
        feeds = {name: value.array for name, value in zip(node.input, inputs, strict=False) if value}
        typed = [helper.make_value_info(name, self.constant(array).type) for name, array in feeds.items()]
        graph = helper.make_graph([node], op, typed, [onnx.ValueInfoProto(name=name) for name in node.output])
        with warnings.catch_warnings(action="ignore"):
            try:
                results = ReferenceEvaluator(graph, opsets={"": opset}).run(None, feeds)
            except Exception as error:  # whatever NumPy raises on this node's operands
                raise UnsupportedError(f"its constant result cannot be computed: {error}") from error
        return [self.constant(result) for result in results]

    def _infer(
        self,
        op: str,
        inputs: Sequence[Value | None],
        attributes: Mapping[str, Any],
        outputs: int,
        shape: Shape | None = None,
    ) -> list[Value]:
        """ONNX carries a symbolic size along as a name, and computes with none."""
        node = make_node(op, inputs, attributes, outputs)
        named = {name: value for name, value in zip(node.input, inputs, strict=False) if value}
        small = {n: v for n, v in named.items() if v.is_constant and v.rank <= 1 and v.size <= _SHAPE_LIKE_SIZE}
        try:
            types = onnx.shape_inference.infer_node_outputs(
                onnx.defs.get_schema(op, OPSET),
                node,
                {name: value.type for name, value in named.items()},
                {name: numpy_helper.from_array(value.array) for name, value in small.items()},
                opset_imports=[helper.make_opsetid("", OPSET)],
            )
        except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError) as error:
            operands = ", ".join(f"{value.dtype}{list(value.shape)}" for value in named.values())
            raise MisfitError(f"it does not accept {operands}: {str(error).splitlines()[0]}") from error
        return [self._typed(types[name].tensor_type, shape) for name in node.output]

    def _typed(self, tensor: onnx.TypeProto.Tensor, shape: Shape | None) -> Value:
        if shape is None:
            dims = tensor.shape.dim
            if not tensor.HasField("shape") or not all(dim.HasField("dim_value") or dim.dim_param for dim in dims):
                raise UnsupportedError("its output's shape is known only while running")
            shape = tuple(sizes.decode(dim.dim_param) if dim.dim_param else dim.dim_value for dim in dims)
        if any(isinstance(size, int) and size < 0 for size in shape):
            raise MisfitError(f"its input is too small: the output's shape would be {list(shape)}")
        value = Value(self, helper.tensor_dtype_to_np_dtype(tensor.elem_type), shape)
        check_size(shape, value.dtype)
        return value

    def _values(self, operands: Sequence[Operand]) -> list[Value | None]:
        def convert(operand: Operand) -> Value | None:
            if operand is None or isinstance(operand, Value):
                return operand
            if isinstance(operand, Size):
                return self.sizes(operand, [o.dtype for o in operands if isinstance(o, Value)][-1])
            if isinstance(operand, list) and not sizes.is_static(*operand):
                return self.sizes(operand)
            if isinstance(operand, int | float):
                return self.constant(operand, [o.dtype for o in operands if isinstance(o, Value)][-1])
            return self.constant(operand, np.int64 if isinstance(operand, list) else None)

        return [convert(operand) for operand in operands]


def _broken(demand: Demand) -> BrokenDemandError:
    return BrokenDemandError(f"Whatever the inputs hold, {demand.message}; are the input shapes right?")


def make_node(op: str, inputs: Sequence[object], attributes: Mapping[str, Any], outputs: int) -> onnx.NodeProto:
    """A node whose tensors are named by position."""
    names = ["" if value is None else f"x{index}" for index, value in enumerate(inputs)]
    while names and not names[-1]:
        names.pop()
    given = {name: value for name, value in attributes.items() if not (isinstance(value, list) and not value)}
    node = helper.make_node(op, names, [f"y{index}" for index in range(outputs)])
    node.attribute.extend(make_attribute(name, given[name]) for name in sorted(given) if given[name] is not None)
    return node
