"""Converts a cleaned model to Relax with TVM's importer, and our converters in place of those that fail."""

from typing import Any

import onnx
from tvm import relax
from tvm.relax.frontend.onnx.onnx_frontend import ONNXGraphImporter, onnx_input

from tvmflow.compiler.frontend.converters import CONVERTERS
from tvmflow.compiler.frontend.converters.dialect import Dialect
from tvmflow.compiler.frontend.converters.exact import EXACT_CONVERTERS
from tvmflow.compiler.frontend.converters.registry import OPEN_CONVERTERS, shape_of
from tvmflow.compiler.frontend.open_builder import OpenBuilder, SizeVariables
from tvmflow.compiler.frontend.protos import attributes_of, type_of
from tvmflow.compiler.frontend.values import EXACT, OPSET
from tvmflow.compiler.sizes import is_static
from tvmflow.support.errors import UnsupportedError


def convert(model: onnx.ModelProto, variables: SizeVariables | None = None, dialect: Dialect | None = None) -> Any:
    """A model with symbolic sizes needs `variables`, which then tells what each variable stands for."""
    # Not through from_onnx, which serialises the model for a check whose findings it only prints.
    return _Importer(variables, dialect or Dialect()).from_onnx(model.graph, OPSET)


class _Importer(ONNXGraphImporter):  # type: ignore[misc]
    def __init__(self, variables: SizeVariables | None, dialect: Dialect) -> None:
        super().__init__({}, "float32", sanitize=False)
        self._variables = variables or SizeVariables()
        self._converters = CONVERTERS | OPEN_CONVERTERS if variables else CONVERTERS
        if variables:
            self.bb = OpenBuilder(variables)
        self.bb.dialect = dialect

    def _parse_graph_input(self, graph: onnx.GraphProto) -> None:
        for value in graph.input:
            if value.name not in self._nodes:
                shape, dtype = type_of(value)
                self._nodes[value.name] = self._new_var(value.name, list(self._variables.of(shape)), dtype)
                self._num_input += 1
            self._inputs[value.name] = self._nodes[value.name]

    def _check_for_unsupported_ops(self, graph: onnx.GraphProto) -> None:
        """Cleaning has refused them, and has added operators that TVM does not know."""

    def _construct_nodes(self, graph: onnx.GraphProto) -> None:
        """As TVM's, but each result must have the type that ONNX gives it."""
        described = {value.name: value for value in (*graph.value_info, *graph.output)}
        for node in graph.node:
            types = [type_of(described[name]) for name in node.output]
            try:
                results = self._convert(node, self._variables.of(types[0].shape))
            except Exception as error:  # TVM's converters raise anything, AssertionError too
                reason = str(error).strip().rpartition("\n")[2]
                raise UnsupportedError(f"TVM cannot convert {node.op_type} ({node.name!r}): {reason}") from error
            for name, (shape, dtype), result in zip(node.output, types, results, strict=False):
                got = tuple(map(self._variables.size, shape_of(result)))
                if (got, str(result.ty.dtype)) != (shape, dtype):
                    raise UnsupportedError(
                        f"TVM converts {node.op_type} ({node.name!r}) to {result.ty.dtype}{list(got)}, "
                        f"not {dtype}{list(shape)}"
                    )
                self._nodes[name] = result if is_static(*shape) else self._spelled(result, self._variables.of(shape))

    def _spelled(self, result: Any, shape: tuple[Any, ...]) -> Any:
        """With the variable of each size, where a converter has computed it from others."""
        is_same = all(isinstance(b, int) or b.same_as(a) for a, b in zip(result.ty.shape, shape, strict=True))
        return result if is_same else self.bb.emit(relax.op.reshape(result, shape))

    def _convert(self, node: onnx.NodeProto, shape: tuple[Any, ...]) -> list[Any]:
        inputs = [self._nodes[name] if name else None for name in node.input]
        exact = EXACT_CONVERTERS.get(node.op_type) if node.doc_string == EXACT else None
        if converter := exact or self._converters.get(node.op_type):
            decoded = {
                name: value.decode() if isinstance(value, bytes) else self._variables.of(value)
                for name, value in attributes_of(node).items()
            }
            result = converter(self.bb, shape, *inputs, **decoded)
        else:
            attributes = self._parse_attr(node.attribute)
            attributes["tvm_custom"] = {"name": node.name, "num_outputs": len(node.output)}
            result = self._convert_operator(node.op_type, onnx_input(inputs), attributes, OPSET)
        result = self.bb.normalize(result)
        if isinstance(result.ty, relax.TupleType):
            return [self.bb.emit(relax.TupleGetItem(result, index)) for index in range(len(node.output))]
        return [self.bb.emit(result) if isinstance(result, relax.Call) else result]
