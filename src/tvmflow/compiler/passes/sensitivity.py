"""Finds the tensors whose rounding errors a later node would magnify."""

from collections.abc import Callable, Iterable

import numpy as np
import onnx

from tvmflow.compiler.passes.ir import Graph, Node

# One last bit in their input can move their output by a whole step.
_STEPS = {"Floor", "Ceil", "Round", "Sign", "Mod", "ArgMax", "ArgMin", "TopK", "Hardmax"}
_STEPS |= {"Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual"}
# By position, the input near whose zero (or one) they are undefined or infinitely steep.
_SINGULAR = {"Log": 0, "Sqrt": 0, "Reciprocal": 0, "Div": 1, "Pow": 0, "Acos": 0, "Asin": 0, "Acosh": 0, "Atanh": 0}
# They turn a small absolute error into a small relative one, and are positive.
_EXPONENTIALS = {"Exp", "Sigmoid", "Softmax", "Softplus", "Cosh"}
_PRODUCTS = {"Conv", "ConvTranspose", "MatMul", "Gemm", "BlockwiseMatMul"}
_SELECTIONS = {"Relu", "Clip", "Max", "Min", "Where", "Pad", "Embed"}
# A trained bias is at least this large. A guard against log(0) is far smaller.
_LEAST_BIAS = 1e-3


def mark_exact(graph: Graph) -> None:
    """Fill `graph.exact` and `graph.correctly_rounded`."""

    def sees_last_bit(node: Node) -> bool:
        # With arbitrary weights the order of the sum decides the last bit anyway.
        operands = node.inputs[2:3] if node.op == "BlockwiseMatMul" else node.inputs[:2]
        weights = [graph.constant(name) for name in operands if node.op in _PRODUCTS and graph.is_constant(name)]
        return all(np.array_equal(array * 256.0, np.round(array * 256.0)) for array in weights)

    steps = [node for node in graph.nodes() if _is_step(graph, node)]
    graph.exact = _upstream(graph, (name for node in steps for name in node.inputs), sees_last_bit)
    # A quantiser's Round follows nearly every layer, and a choice among values is the same for any monotonic error.
    thresholds = (
        name for node in steps if node.op not in ("Round", "ArgMax", "ArgMin", "TopK") for name in node.inputs
    )
    graph.correctly_rounded = _upstream(graph, thresholds, lambda node: node.op not in (*_PRODUCTS, "Round"))


def guard_zeros(graph: Graph, fragile_outputs: bool = False) -> set[str]:
    """Keep textbook arithmetic in the layers whose zeros must stay zeros.

    Winograd's and Strassen's errors are relative to a neighbour's size, so beside a loud frame a silent one comes out
    as noise of either sign. Returns the tensors in which such noise would be magnified.
    """
    silent = _may_be_silent(graph)

    def passes_noise(node: Node) -> bool:
        is_exponential = node.op in _EXPONENTIALS or node.attributes.get("mode") == "softmax"
        return not is_exponential and (node.op not in ("conv", "dense", "normalize") or node.output in silent)

    magnified = list(graph.outputs if fragile_outputs else ())
    for node in graph.nodes():
        if _is_step(graph, node) or any(map(_magnifies, node.regions.values())):
            magnified += node.inputs
        elif node.op in _SINGULAR and not _is_plain_power(graph, node):
            magnified.append(node.inputs[_SINGULAR[node.op]])
        elif node.op == "normalize" and node.attributes["mode"] != "softmax" and node.inputs[0] in silent:
            magnified += node.inputs[: len(node.attributes["axes"]) == 1]  # over an image, no whole input is silent
    fragile = _upstream(graph, magnified, passes_noise)
    for node in graph.nodes("conv", "dense"):
        node.attributes["textbook"] = node.output in fragile
    return fragile


def _magnifies(region: onnx.GraphProto) -> bool:
    inner = (attribute.g for node in region.node for attribute in node.attribute if attribute.HasField("g"))
    return any(node.op_type in _STEPS or node.op_type in _SINGULAR for node in region.node) or any(
        map(_magnifies, inner)
    )


def _is_step(graph: Graph, node: Node) -> bool:
    if not node.inputs or not _is_real(graph, node.inputs[0]):
        return False
    return node.op in _STEPS or (node.op == "Cast" and not _is_real(graph, node.output))


def _is_real(graph: Graph, name: str) -> bool:
    return name in graph.types and "float" in graph.types[name].dtype


def _is_plain_power(graph: Graph, node: Node) -> bool:
    exponent = graph.scalar(node.inputs[1]) if node.op == "Pow" else None
    return exponent is not None and exponent >= 0 and exponent.is_integer()


def _upstream(graph: Graph, seeds: Iterable[str], passes: Callable[[Node], bool]) -> set[str]:
    """The seeds, and the float tensors that they are computed from through nodes that `passes`."""
    found = set(seeds)
    for node in reversed(graph.nodes() if found else []):
        if not found.isdisjoint(node.outputs) and passes(node):
            found.update(name for name in node.inputs if _is_real(graph, name))
    return found


def _may_be_silent(graph: Graph) -> set[str]:
    """The tensors in which a frame or a region can be all zero, because no trained bias was added to it."""
    silent = set(graph.inputs)

    def is_silent(name: str) -> bool:
        return not _is_bias(graph.constant(name)) if graph.is_constant(name) else name in silent

    for node in graph.nodes():
        variables = [name for name in node.inputs if name in silent]
        if node.op in ("conv", "dense"):
            found = bool(variables) and not _is_bias(node.attributes["bias"])
        elif node.op in ("Add", "Sub"):
            found = all(map(is_silent, node.inputs))
        elif node.op == "Gather" and graph.is_constant(node.inputs[0]):
            table = graph.constant(node.inputs[0])
            found = not table.size or not table.reshape(len(table), -1).any(axis=1).all()
        elif node.op == "attention":
            found = node.inputs[2] in silent
        else:
            found = node.op in _SELECTIONS or (bool(variables) and node.op not in _EXPONENTIALS)
        if found:
            silent.update(node.outputs)
    return silent


def _is_bias(values: np.ndarray | None) -> bool:
    """Whether it lifts most channels off zero, and not all alike: a norm would take that off again."""
    return values is not None and bool(np.median(np.abs(values)) >= _LEAST_BIAS and values.max() > values.min())
