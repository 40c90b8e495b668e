"""What ONNX's schemas say about an operator."""

import contextlib
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from typing import Any

import onnx

from tvmflow.compiler.frontend.graph import make_node
from tvmflow.compiler.frontend.values import Value


def function_body(
    schema: Any, opset: int, inputs: Sequence[Any], attributes: Mapping[str, Any], outputs: int
) -> onnx.FunctionProto | None:
    """ONNX's own definition of an operator in terms of simpler ones."""
    body = b""
    if versions := [version for version in schema.function_opset_versions if version <= opset]:
        body = schema.get_function_with_opset_version(max(versions))
    elif versions := [version for version in schema.context_dependent_function_opset_versions if version <= opset]:
        node = make_node(schema.name, inputs, attributes, outputs).SerializeToString()
        types = [(value.type if isinstance(value, Value) else onnx.TypeProto()).SerializeToString() for value in inputs]
        body = schema.get_context_dependent_function_with_opset_version(max(versions), node, types)
    return onnx.FunctionProto.FromString(body) if body else None


@cache
def find(op: str, opset: int) -> onnx.defs.OpSchema | None:
    with contextlib.suppress(onnx.defs.SchemaError):
        return onnx.defs.get_schema(op, opset)
    return None


def defaults(schema: onnx.defs.OpSchema) -> list[onnx.AttributeProto]:
    return [attribute.default_value for attribute in schema.attributes.values() if attribute.default_value.name]


def opsets(imports: Iterable[onnx.OperatorSetIdProto]) -> dict[str, int]:
    return {"" if entry.domain == "ai.onnx" else entry.domain: entry.version for entry in imports}


def full_name(node: onnx.NodeProto) -> str:
    return node.op_type if node.domain in ("", "ai.onnx") else f"{node.domain}.{node.op_type}"
