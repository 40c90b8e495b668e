"""Finds convolutions and dense layers, and folds batch norms, constant scales and padding into them."""

from typing import Any

import numpy as np

from tvmflow.compiler.passes.ir import Graph, Node
from tvmflow.compiler.sizes import is_static, surely_at_most
from tvmflow.kernels.blockwise_weights import Blocks


def expand_batch_norms(graph: Graph) -> None:
    for node in graph.nodes("BatchNormalization"):
        x, *parameters = node.inputs
        if len(node.outputs) == 1 and graph.is_float(*node.inputs) and all(map(graph.is_constant, parameters)):
            shape = graph.shape(x)
            # Where the last bit shows, in ONNX Runtime's steps and precision.
            real = np.float32 if node.output in graph.exact else np.float64
            scale, bias, mean, variance = (
                graph.constant(name).astype(real).reshape(-1, *[1] * (len(shape) - 2)) for name in parameters
            )
            scale = scale * (1 / np.sqrt(variance + node.attributes.get("epsilon", 1e-5)))
            scaled = graph.insert(node, "Mul", [x, graph.add_constant(scale.astype(np.float32))], shape)
            graph.replace(node, "Add", [scaled, graph.add_constant((bias - mean * scale).astype(np.float32))])


def find_convolutions(graph: Graph) -> None:
    """Makes "conv" nodes: `weight` (filters first) and `bias` as arrays, and `fields` of the task."""
    for node in graph.nodes("Conv", "ConvTranspose"):
        x, *constants = filter(None, node.inputs)
        rank = len(graph.shape(x)) - 2
        if rank not in (1, 2) or not graph.is_float(x, node.output) or not all(map(graph.is_constant, constants)):
            continue
        weight, *bias = map(graph.constant, constants)
        groups, fields = node.attributes.get("group", 1), window_fields(node, rank)
        if node.op == "ConvTranspose":
            weight = weight.reshape(groups, -1, *weight.shape[1:]).swapaxes(1, 2)
            weight = weight.reshape(-1, *weight.shape[2:])
            extra = pair(node.attributes.get("output_padding", [0] * rank), 0)
            fields["pads_after"] = tuple(pad - more for pad, more in zip(fields["pads_after"], extra, strict=True))
        else:
            x = _absorb_padding(graph, x, fields)
        if all(surely_at_most(0, pad) for pad in fields["pads_before"]) and (
            node.op == "Conv" or is_static(*fields["pads_before"])
        ):
            fields |= {"rank": rank, "groups": groups, "transposed": node.op == "ConvTranspose"}
            weight = weight.reshape(*weight.shape[:2], *fields["window"])
            graph.replace(node, "conv", [x], weight=weight, bias=next(iter(bias), None), fields=fields)


def pair(values: Any, height: int) -> tuple[int, int]:
    """(height, width), from the values of one axis or two."""
    return (height, values[0]) if len(values) == 1 else (values[0], values[1])


def window_fields(node: Node, rank: int) -> dict[str, Any]:
    attributes = node.attributes
    return {
        "window": pair(attributes["kernel_shape"], 1),
        "strides": pair(attributes["strides"], 1),
        "dilations": pair(attributes["dilations"], 1),
        "pads_before": pair(attributes["pads"][:rank], 0),
        "pads_after": pair(attributes["pads"][rank:], 0),
    }


def _absorb_padding(graph: Graph, x: str, fields: dict[str, Any]) -> str:
    pad = graph.producer(x, "Pad", "Embed")
    if not pad or pad.attributes.get("mode", b"constant") != b"constant" or not graph.is_float(pad.inputs[0]):
        return x
    if pad.op == "Embed":
        (source, value), before = [*pad.inputs, ""][:2], pad.attributes["before"]
        after = [new - old - a for new, old, a in zip(graph.shape(x), graph.shape(source), before, strict=True)]
    else:
        source, amounts, value, axes = [*pad.inputs, "", ""][:4]
        if axes or not graph.is_constant(amounts):
            return x
        before, after = graph.constant(amounts).reshape(2, -1).tolist()
    if value and graph.scalar(value) != 0:
        return x
    if any(before[:2] + after[:2]) or not all(surely_at_most(0, width) for width in before + after):
        return x
    for name, more in (("pads_before", before), ("pads_after", after)):
        fields[name] = tuple(a + b for a, b in zip(fields[name], pair(more[2:], 0), strict=True))
    return source


def simplify_products(graph: Graph) -> None:
    """Give vectors and constant matrices two axes, and split a Gemm of run-time matrices into its steps."""
    for node in graph.nodes("MatMul", "Gemm"):
        if not graph.is_float(*filter(None, node.inputs), node.output):
            continue
        left, right = node.inputs[:2]
        if node.op == "Gemm":
            if not graph.is_constant(right) or (node.output in graph.exact and node.attributes.get("alpha", 1) != 1):
                _split_gemm(graph, node)
            continue
        shape = graph.shape(right)
        if len(shape) == 1 or (graph.is_constant(right) and len(shape) > 2 and set(shape[:-2]) == {1}):
            flat = (shape[0], 1) if len(shape) == 1 else shape[-2:]
            if graph.is_constant(right):
                right = graph.add_constant(graph.constant(right).reshape(flat))
            else:
                right = graph.insert(node, "Reshape", [right], flat)
            product = graph.insert(node, "MatMul", [left, right], (*graph.shape(left)[:-1], flat[1]))
            graph.replace(node, "Reshape", [product])


def _split_gemm(graph: Graph, node: Node) -> None:
    def scaled(name: str, factor: float) -> str:
        if factor == 1:
            return name
        return graph.insert(node, "Mul", [name, graph.add_constant(np.array(factor, np.float32))], graph.shape(name))

    def transposed(name: str) -> str:
        if graph.is_constant(name):
            return graph.add_constant(graph.constant(name).T)
        return graph.insert(node, "Transpose", [name], graph.shape(name)[::-1], perm=[1, 0])

    operands = [
        transposed(name) if node.attributes.get(flag) else name
        for name, flag in zip(node.inputs, ("transA", "transB"), strict=False)
    ]
    product = scaled(graph.insert(node, "MatMul", operands, graph.shape(node.output)), node.attributes.get("alpha", 1))
    if addend := [*node.inputs, ""][2]:
        beta = node.attributes.get("beta", 1)
        if graph.is_constant(addend):
            addend, beta = graph.add_constant(np.asarray(graph.constant(addend) * np.float32(beta))), 1
        graph.replace(node, "Add", [product, scaled(addend, beta)])
    else:
        graph.replace(node, "Reshape", [product])


def find_dense_layers(graph: Graph) -> None:
    """Makes "dense" nodes, like "conv" nodes with their channels last."""
    for node in graph.nodes("MatMul", "Gemm"):
        x, matrix, addend = [*node.inputs, ""][:3]
        beta = node.attributes.get("beta", 1.0)
        if not graph.is_constant(matrix) or len(graph.shape(matrix)) != 2 or not graph.is_float(x, node.output):
            continue
        if addend and beta != 1 and not graph.is_constant(addend):
            continue
        weight = graph.constant(matrix) if node.attributes.get("transB") else graph.constant(matrix).T
        if (alpha := node.attributes.get("alpha", 1.0)) != 1:
            weight = weight * np.float32(alpha)
        if node.attributes.get("transA"):
            x = graph.insert(node, "Transpose", [x], graph.shape(x)[::-1], perm=[1, 0])
        dense = {"weight": weight[:, :, None, None], "bias": None, "fields": {"rank": 0}}
        if addend:
            addend = addend if beta == 1 else graph.add_constant(graph.constant(addend) * np.float32(beta))
            graph.replace(node, "Add", [graph.insert(node, "dense", [x], graph.shape(node.output), **dense), addend])
        else:
            graph.replace(node, "dense", [x], **dense)


def find_blockwise_layers(graph: Graph) -> None:
    """Makes "dense" nodes that have `blockwise` arrays in place of a `weight`."""
    for node in graph.nodes("BlockwiseMatMul"):
        x, *arrays = node.inputs
        given: dict[str, Any] = {k: v.decode() if isinstance(v, bytes) else v for k, v in node.attributes.items()}
        blocks = Blocks(**given)
        fields = {"rank": 0, "blocks": blocks}
        graph.replace(node, "dense", [x], blockwise=list(map(graph.constant, arrays)), bias=None, fields=fields)


def channel_axis(graph: Graph, node: Node) -> int:
    return len(graph.shape(node.output)) - 1 if node.op == "dense" else 1


def fold_constants(graph: Graph) -> None:
    """Fold each per-channel scale or shift that follows a layer into its weights and bias."""
    for node in graph.nodes("conv", "dense"):
        while user := graph.only_user(node.output, "Add", "Sub", "Mul", "Div"):
            values = graph.along(user.other(node.output), graph.shape(node.output), [channel_axis(graph, node)])
            if values is None or (user.op in ("Sub", "Div") and user.inputs[0] != node.output):
                break
            if not np.isfinite(values).all() or (user.op == "Div" and not values.all()):
                break
            weight, bias = node.attributes.get("weight"), node.attributes["bias"]
            if user.output in graph.exact and (bias is not None or user.op in ("Mul", "Div")):
                break
            if user.op in ("Add", "Sub"):
                shift = values if user.op == "Add" else -values
                bias = shift if bias is None else bias + shift
            elif weight is None:
                break
            else:
                scale = values if user.op == "Mul" else 1 / values
                weight, bias = weight * scale[:, None, None, None], None if bias is None else bias * scale
            user.name = node.name
            graph.replace(user, node.op, node.inputs, **node.attributes | {"weight": weight, "bias": bias})
            node = user
