"""Cleans a model by running through it once: folding, rewriting, inlining and refusing."""

import inspect
from collections import ChainMap
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import Any

import numpy as np
import onnx
from onnx import helper

from tvmflow.compiler.frontend import branches, checks, schemas
from tvmflow.compiler.frontend.branches import Condition, ForkError
from tvmflow.compiler.frontend.cut import needed_nodes, reads, real_inputs
from tvmflow.compiler.frontend.export import live_nodes
from tvmflow.compiler.frontend.graph import Graph
from tvmflow.compiler.frontend.limits import check_nesting, check_node_count, check_size
from tvmflow.compiler.frontend.observed import Observed
from tvmflow.compiler.frontend.rules import KEPT, RULES, Rule, blockwise, upgrade
from tvmflow.compiler.frontend.size_arithmetic import is_small, symbols_in
from tvmflow.compiler.frontend.values import DTYPES, OPSET, Array, NotConstantError, Value, regions_of
from tvmflow.compiler.sizes import Shape, Symbol, UndecidedError, symbols
from tvmflow.support.errors import InputError, UnsupportedError

OLDEST_OPSET = 7
_UNKNOWN = "the operator is not supported"
_REFUSED = object()  # stands for the outputs of a refused node
# Operators that care for the exact type of a float16 input.
_NOT_WIDENED = {"Cast", "CastLike", "BitCast", "Identity", "Shape", "Size", "QuantizeLinear", "DequantizeLinear"}
_NOT_WIDENED |= {"com.microsoft.MatMulNBits", "com.microsoft.GatherBlockQuantized"}
# Operators that only pick values, and so serve a quantised tensor's float32 twin as well.
_KEEP_TWINS = {"Flatten", "Reshape", "Squeeze", "Unsqueeze", "Transpose", "Slice", "MaxPool"}

_signature = cache(inspect.signature)


class OpenSizesError(UnsupportedError):
    """A rule failed on operands whose sizes depend on these symbols of the inputs."""

    def __init__(self, message: str, touched: Collection[Symbol], graph: Graph) -> None:
        super().__init__(message)
        self.symbols, self.graph = touched, graph


def clean(
    model: onnx.ModelProto,
    shapes: Mapping[str, Shape],
    sample: Mapping[str, Array] = {},
    *,
    observed: Observed | None = None,
    demands: Callable[[Graph], None] = lambda _: None,
) -> Graph:
    """The model for these input shapes. Inputs whose values decide a rank or axes become the sample's constants.

    `demands` may add demands on the inputs' sizes, ahead of the model's own.
    """
    fixed: dict[str, Array] = {}
    observed = observed or Observed(model, sample)
    while True:
        cleaner = _Cleaner(model, shapes, fixed, observed, demands)
        if not cleaner.problems:
            checks.add_checks(cleaner)
            cleaner.nodes = live_nodes(cleaner)
            return cleaner
        wanted = inputs_behind(cleaner.not_constant)
        fixable = bool(wanted) and all(map(is_small, wanted))
        if fixable and all(v.name in sample and sample[v.name].shape == v.shape for v in wanted):
            fixed |= {value.name: sample[value.name] for value in wanted}
            continue
        found = "; ".join(f"{op} ({_some(nodes)}): {why}" for (op, why), nodes in cleaner.problems.items())
        touched = cleaner.touched | symbols(*(size for value in wanted for size in value.shape))
        if touched := touched & symbols(*(size for shape in shapes.values() for size in shape)):
            raise OpenSizesError(f"Cannot compile {found}", touched, cleaner)
        names = ", ".join(sorted(repr(value.name) for value in wanted))
        hint = f". To build for one value of {names}, give it with --sample" if fixable else ""
        raise UnsupportedError(f"Cannot compile {found}{hint}")


@dataclass(frozen=True)
class _Scope:
    opsets: Mapping[str, int]
    tensors: ChainMap[str, Any] = field(default_factory=ChainMap)
    attributes: Mapping[str, Any] = field(default_factory=dict)  # of the function whose body this is
    is_nested: bool = True


class _Cleaner(Graph):
    def __init__(
        self,
        model: onnx.ModelProto,
        shapes: Mapping[str, Shape],
        fixed: Mapping[str, Array],
        observed: Observed,
        demands: Callable[[Graph], None],
    ) -> None:
        super().__init__()
        self.problems: dict[tuple[str, str], list[str]] = {}
        self.not_constant: list[Value] = []
        self.touched: set[Symbol] = set()  # by the nodes with problems
        self._observed = observed
        self._current: Sequence[str] = ()  # the outputs of the node that is being cleaned
        self._functions = {
            (function.domain, function.name, function.overload): function for function in model.functions
        }
        self._depth = 0
        opsets = schemas.opsets(model.opset_import)
        newest = onnx.defs.onnx_opset_version()
        if not OLDEST_OPSET <= opsets.get("", OPSET) <= newest:
            raise UnsupportedError(f"The model has opset {opsets['']}; tvmflow reads {OLDEST_OPSET} to {newest}")
        if not model.graph.output:
            raise InputError("The model has no outputs")
        scope = _Scope(opsets, is_nested=False)
        self._add_weights(model.graph, scope)
        for info in real_inputs(model.graph):
            scope.tensors[info.name] = self._add_input(info, shapes[info.name], fixed.get(info.name))
        demands(self)
        names = [info.name for info in model.graph.output]
        nodes = needed_nodes(model.graph, names)
        for index, node in enumerate(nodes):
            if self._visit_or_refuse(node, scope, partial(self._finish, nodes, index, names, scope)):
                break
        for name in names:
            value = self._look_up(name, scope)
            if isinstance(value, Value) and value.dtype in DTYPES:
                self.outputs[name] = value
            elif value is not _REFUSED:
                self.problems.setdefault(("the output", "it is not a tensor of a supported dtype"), []).append(name)
            if name.startswith(checks.PREFIX):
                raise UnsupportedError(f"The output {name!r} needs another name: {checks.PREFIX!r} is reserved")

    def observed_shape(self) -> list[tuple[int, ...]] | None:
        found = [shape for name in self._current if (shape := self._observed.shape(name) if name else ()) is not None]
        return found if found and len(found) == len(self._current) and not self._depth else None

    def observed_values(self, value: Value) -> list[int] | None:
        array = self._observed.values(value.name) if value.name else None
        return [int(n) for n in array.ravel()] if array is not None and array.size == value.size else None

    def _add_input(self, info: onnx.ValueInfoProto, shape: Shape, data: Array | None) -> Value:
        element = info.type.tensor_type.elem_type
        if element not in helper.get_all_tensor_dtypes() or helper.tensor_dtype_to_np_dtype(element) not in DTYPES:
            raise UnsupportedError(f"The input {info.name!r} has the dtype {onnx.TensorProto.DataType.Name(element)}")
        value = Value(self, helper.tensor_dtype_to_np_dtype(element), shape, info.name, data)
        check_size(shape, value.dtype)
        self.has_symbols |= not value.is_static
        if value.is_static and not value.size:
            value.data = np.empty(shape, value.dtype)
        self.inputs.append(value)
        return value

    def _add_weights(self, graph: onnx.GraphProto, scope: _Scope) -> None:
        if graph.sparse_initializer:
            raise UnsupportedError("Sparse weights are not supported")
        for tensor in graph.initializer:
            scope.tensors[tensor.name] = value = self.constant(tensor)
            value.name = tensor.name

    def _visit_or_refuse(self, node: onnx.NodeProto, scope: _Scope, finish: Callable[[Condition], None]) -> bool:
        """Goes on after a refusal, so that one message can name every cause. Tells whether it has called `finish`."""
        self.origin, self._current = node.name or next(filter(None, node.output)), node.output
        try:
            if all(self._look_up(name, scope) is not _REFUSED for name in reads(node)):
                if (condition := self._visit_or_fork(node, scope)) is not None and not self.problems:
                    finish(condition)
                    return True
                if condition is None:
                    return False
            self._check_known(node, scope)
        except (UnsupportedError, ValueError, LookupError, ArithmeticError, TypeError, AttributeError) as error:
            operands = [scope.tensors.get(name) for name in reads(node)]
            touched = error.symbols if isinstance(error, UndecidedError) else symbols_in(operands)
            if not (touched or isinstance(error, UnsupportedError)):
                # Rules trust a node to fit its schema: operands of the right number, kind and rank.
                raise InputError(f"The {node.op_type} node {self.origin!r} is malformed: {error}") from error
            self.problems.setdefault((schemas.full_name(node), str(error)), []).append(self.origin)
            if isinstance(error, NotConstantError):
                self.not_constant.append(error.value)
                touched = symbols_in(ancestors([error.value]))
            elif isinstance(error, ForkError) and isinstance(error.condition, Value):
                self.not_constant.append(error.condition)
            self.not_constant += [self.read_from[symbol] for symbol in touched if symbol in self.read_from]
            self.touched |= touched
        scope.tensors.update(dict.fromkeys(node.output, _REFUSED))
        return False

    def _finish(
        self, nodes: Sequence[onnx.NodeProto], index: int, names: Sequence[str], scope: _Scope, condition: Condition
    ) -> None:
        results = self._fork(condition, nodes[index:], names, scope, is_last=True)
        scope.tensors.update(zip(names, results, strict=True))

    def _check_known(self, node: onnx.NodeProto, scope: _Scope) -> None:
        op = schemas.full_name(node)
        schema = schemas.find(op, scope.opsets.get("", OPSET))
        has_body = schema is not None and (schema.has_function or schema.has_context_dependent_function)  # type: ignore[attr-defined]
        is_local = (node.domain, node.op_type, node.overload) in self._functions
        if not (op in KEPT or op in RULES or has_body or is_local):
            raise UnsupportedError(_UNKNOWN)

    def _look_up(self, name: str, scope: _Scope) -> Any:
        if name not in scope.tensors:
            raise InputError(f"The graph uses the tensor {name!r}, which nothing in it makes")
        return scope.tensors[name]

    @contextmanager
    def _at(self, node: onnx.NodeProto) -> Iterator[None]:
        outer, name = (self.source, self.origin), node.name or next(filter(None, node.output), "")
        self.source = f"the {node.op_type} node {name!r}" + (f" in {self.source}" if self.source else "")
        # A branch may hold a whole network, whose kernels need names of their own.
        self.origin = name if self._region else self.origin
        try:
            yield
        finally:
            self.source, self.origin = outer

    def _visit_or_fork(self, node: onnx.NodeProto, scope: _Scope) -> Condition | None:
        """Adds the node, or returns the condition on which the ranks of its results depend."""
        try:
            with self._at(node):
                self._add_node(node, scope)
        except ForkError as error:
            if not error.is_decided_by(list(scope.tensors.values())):
                raise
            return error.condition
        for name in filter(None, node.output) if self._region or not self._depth else ():
            if isinstance(value := scope.tensors[name], Value) and not value.name:
                value.name = name
        return None

    def _fork(
        self,
        condition: Condition,
        nodes: Sequence[onnx.NodeProto],
        outputs: Sequence[str],
        scope: _Scope,
        is_last: bool = False,
    ) -> list[Any]:
        """The rest of a graph, from a node whose results' ranks depend on the condition."""
        outer = self.source

        def rest() -> list[Any]:
            source, self.source = self.source, outer
            try:
                return self._run(nodes, outputs, replace(scope, tensors=scope.tensors.new_child()), is_last)
            finally:
                self.source = source

        with self._at(nodes[0]):
            return branches.fork(self, condition, rest, is_last)

    def _add_node(self, node: onnx.NodeProto, scope: _Scope) -> None:
        self.visited, self.is_nested = self.visited + 1, scope.is_nested
        check_node_count(self.visited)
        inputs = [self._look_up(name, scope) if name else None for name in node.input]
        attributes = dict(self._attributes(node.attribute, scope))
        count = max((index + 1 for index, name in enumerate(node.output) if name), default=0)
        if function := self._functions.get((node.domain, node.op_type, node.overload)):
            results = self._inline(function, inputs, attributes, scope.opsets)
        else:
            op, opset = schemas.full_name(node), scope.opsets.get("", OPSET)
            count = len(node.output) if op == "Split" else count
            upgraded = upgrade(self, op, opset, inputs, attributes, count)
            results = upgraded or self.apply(op, inputs, attributes, count, max(opset, OPSET))
        if len(results) < count:
            raise UnsupportedError(f"only its first {len(results)} output(s) are supported")
        scope.tensors.update(zip(node.output, results, strict=False))

    def _attributes(self, protos: Iterable[onnx.AttributeProto], scope: _Scope) -> Iterator[tuple[str, Any]]:
        for proto in protos:
            if proto.ref_attr_name:
                if proto.ref_attr_name in scope.attributes:
                    yield proto.name, scope.attributes[proto.ref_attr_name]
            elif proto.HasField("g"):
                yield proto.name, lambda *inputs, body=proto.g: self._run_subgraph(body, inputs, scope)
            elif proto.type == onnx.AttributeProto.STRINGS:
                yield proto.name, [text.decode() for text in proto.strings]
            else:
                value = helper.get_attribute_value(proto)
                yield proto.name, value.decode() if isinstance(value, bytes) else value

    def _run_subgraph(self, body: onnx.GraphProto, inputs: Sequence[Any], outer: _Scope) -> list[Any]:
        scope = replace(outer, tensors=outer.tensors.new_child(), is_nested=True)
        self._add_weights(body, scope)
        scope.tensors.update(zip((value.name for value in body.input), inputs, strict=True))
        return self._run(body.node, [value.name for value in body.output], scope)

    def _inline(
        self,
        function: onnx.FunctionProto,
        inputs: Sequence[Any],
        attributes: Mapping[str, Any],
        opsets: Mapping[str, int],
    ) -> list[Any]:
        scope = _Scope({**opsets, **schemas.opsets(function.opset_import)})
        scope = replace(scope, attributes={**dict(self._attributes(function.attribute_proto, scope)), **attributes})
        scope.tensors.update(dict.fromkeys(function.input) | dict(zip(function.input, inputs, strict=False)))
        scope.tensors.update(dict.fromkeys(function.output))  # a body may leave out those that nobody asked for
        return self._run(function.node, function.output, scope)

    def _run(
        self, nodes: Sequence[onnx.NodeProto], outputs: Sequence[str], scope: _Scope, is_last: bool = False
    ) -> list[Any]:
        check_nesting(self._depth + 1)
        self._depth += 1
        try:
            for index, node in enumerate(nodes):
                if (condition := self._visit_or_fork(node, scope)) is not None:
                    return self._fork(condition, nodes[index:], outputs, scope, is_last)
        finally:
            self._depth -= 1
        return [self._look_up(name, scope) for name in outputs]

    def apply(
        self, op: str, inputs: Sequence[Any], attributes: Mapping[str, Any], outputs: int = 1, opset: int = OPSET
    ) -> list[Any]:
        """With symbols, a repeated computation is done once, so that it gives the same symbols."""
        key = _identity(op, inputs, attributes)
        if key is None:
            return self._apply(op, inputs, attributes, outputs, opset)
        key = key, outputs
        if not self.has_symbols or (results := self.recall(key)) is None:
            self.remember(key, results := self._apply(op, inputs, attributes, outputs, opset))
        return list(results)

    def _apply(
        self, op: str, inputs: Sequence[Any], attributes: Mapping[str, Any], outputs: int, opset: int
    ) -> list[Any]:
        if result := blockwise.with_small_weights(self, op, inputs, attributes):
            return [result]
        schema = schemas.find(op, opset)
        is_half = [isinstance(value, Value) and value.dtype == np.float16 for value in inputs]
        if any(is_half) and op not in _NOT_WIDENED and not any(map(callable, attributes.values())):
            return self._apply_in_float32(op, inputs, attributes, outputs, opset)
        if op in RULES:
            results = self._call(RULES[op], inputs, attributes, outputs)
            if op in _KEEP_TWINS and inputs[0].wide and not results[0].wide:
                results[0].wide = self._call(RULES[op], [inputs[0].wide, *inputs[1:]], attributes, 1)[0]
            return results
        if schema and all(value is None or (isinstance(value, Value) and value.is_constant) for value in inputs):
            return self.fold(op, inputs, attributes, outputs, opset)
        if op in KEPT and schema:
            defaults = dict(self._attributes(schemas.defaults(schema), _Scope({})))
            for name in attributes.keys() - KEPT[op]:
                if attributes[name] != defaults.get(name):
                    raise UnsupportedError(f"the attribute {name}={attributes[name]!r} is not supported")
            return self.emit(op, inputs, {name: attributes[name] for name in KEPT[op] if name in attributes}, outputs)
        if schema and (function := schemas.function_body(schema, opset, inputs, attributes, outputs)):
            defaults = dict(self._attributes(schemas.defaults(schema), _Scope({})))
            return self._inline(function, inputs, defaults | dict(attributes), {"": opset})
        raise UnsupportedError(_UNKNOWN)

    def _apply_in_float32(
        self, op: str, inputs: Sequence[Any], attributes: Mapping[str, Any], outputs: int, opset: int
    ) -> list[Any]:
        """CPUs have no float16 arithmetic, so chains of it run in float32 and round once, at their end."""
        widened = list(inputs)
        for index, value in enumerate(inputs):
            if isinstance(value, Value) and value.dtype == np.float16:
                widened[index] = value.wide or value.cast(np.float32)
                if not self._region:  # what a region makes is unknown outside it
                    value.wide = widened[index]
        results = self.apply(op, widened, attributes, outputs, opset)
        schema = schemas.find(op, opset)
        for index, result in enumerate(results):
            if not isinstance(result, Value) or result.dtype != np.float32:
                continue
            if schema:
                output = schema.outputs[min(index, len(schema.outputs) - 1)]
                alike = [v for v, f in zip(inputs, schema.inputs, strict=False) if v and f.type_str == output.type_str]
                if "tensor(float16)" not in output.types or any(value.dtype != np.float16 for value in alike):
                    continue
            results[index] = result.cast(np.float16)
            results[index].wide = result
        return results

    def _call(self, rule: Rule, inputs: Sequence[Any], attributes: Mapping[str, Any], outputs: int) -> list[Any]:
        """A rule's keyword parameters are the attributes that it honours."""
        signature = _signature(rule)
        given = list(inputs)
        while given and given[-1] is None:
            given.pop()
        keywords = {**attributes, **({"outputs": outputs} if "outputs" in signature.parameters else {})}
        try:
            signature.bind(self, *given, **keywords)
        except TypeError as error:
            if unknown := sorted(attributes.keys() - signature.parameters.keys()):
                raise UnsupportedError(f"the attribute {unknown[0]} is not supported") from error
            raise UnsupportedError(f"these inputs and attributes are not supported ({error})") from error
        result = rule(self, *given, **keywords)
        return list(result) if isinstance(result, tuple) else [result]


def _identity(op: str, inputs: Sequence[Any], attributes: Mapping[str, Any]) -> Hashable | None:
    """What is equal for nodes with equal results, or None for one that is to be computed by itself."""
    if op == "Constant":
        return None
    if any(map(callable, attributes.values())) or not all(x is None or isinstance(x, Value) for x in inputs):
        return None
    operands = [
        (x.dtype, x.shape, x.array.tobytes()) if x and x.is_constant and is_small(x) and not x.wide else x
        for x in inputs
    ]
    return op, *operands, *((name, repr(value)) for name, value in sorted(attributes.items()))


def _some(names: Sequence[str]) -> str:
    return ", ".join(map(repr, names[:8])) + (f" and {len(names) - 8} more" if len(names) > 8 else "")


def ancestors(values: Sequence[Value]) -> set[Value]:
    """These, and the run-time values that they are computed from."""
    seen, stack = set(), list(values)
    while stack:
        if (value := stack.pop()) not in seen and not value.is_constant:
            seen.add(value)
            if node := value.producer:
                stack += filter(None, node.inputs)
                stack += [captured for region in regions_of(node.attributes) for captured in region.captured()]
            stack += [value.graph.read_from[s] for s in symbols_in([value]) if s in value.graph.read_from]
    return seen


def inputs_behind(values: Sequence[Value]) -> set[Value]:
    return {value for value in ancestors(values) if not value.producer and value in value.graph.inputs}
