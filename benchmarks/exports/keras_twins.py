"""Writes a Keras network with seeded weights, and the same network as a channels-first ONNX model.

    python benchmarks/exports/keras_twins.py ResNet50|MobileNetV2 OUT.keras OUT.onnx

The twin is written layer by layer, so it owes nothing to the converter that tvmflow uses.
"""

import sys

import keras
import numpy as np
import onnx
from onnx import helper, numpy_helper

SIZE = 224


def seeded(architecture: str) -> keras.Model:
    keras.utils.set_random_seed(0)
    model = getattr(keras.applications, architecture)(
        weights=None, input_tensor=keras.Input((SIZE, SIZE, 3), name="image")
    )
    # Statistics from one batch keep every layer's activations at unit scale.
    for layer in model.layers:
        if isinstance(layer, keras.layers.BatchNormalization):
            layer.momentum = 0.0
    model(np.random.standard_normal((2, SIZE, SIZE, 3)).astype(np.float32), training=True)
    return model


def pads(layer: keras.Layer, window: tuple[int, int]) -> list[int]:
    before = layer.input._keras_history.operation
    if isinstance(before, keras.layers.ZeroPadding2D):
        return [side for sides in zip(*before.padding, strict=True) for side in sides]
    if layer.padding == "valid":
        return [0] * 4
    sizes = zip(layer.output.shape[1:3], layer.strides, window, layer.input.shape[1:3], strict=True)
    total = [max((out - 1) * stride + taps - size, 0) for out, stride, taps, size in sizes]
    return [t // 2 for t in total] + [t - t // 2 for t in total]


def twin(model: keras.Model) -> onnx.ModelProto:
    nodes, weights, names = [], [], {model.inputs[0].name: "image"}

    def add(op: str, *operands: str | np.ndarray, **attributes: object) -> str:
        inputs = []
        for operand in operands:
            if not isinstance(operand, str):
                weights.append(numpy_helper.from_array(np.asarray(operand, np.float32), f"w{len(weights)}"))
            inputs.append(operand if isinstance(operand, str) else weights[-1].name)
        nodes.append(helper.make_node(op, inputs, [f"t{len(nodes)}"], **attributes))
        return nodes[-1].output[0]

    for layer in model.layers[1:]:
        x, *others = (names[tensor.name] for tensor in keras.tree.flatten(layer.input))
        w = layer.get_weights()
        match type(layer).__name__:
            case "Conv2D" | "DepthwiseConv2D" as kind:
                order, group = ((3, 2, 0, 1), 1) if kind == "Conv2D" else ((2, 3, 0, 1), w[0].shape[2])
                window = {"strides": layer.strides, "pads": pads(layer, layer.kernel_size), "group": group}
                y = add("Conv", x, w[0].transpose(order), *w[1:], **window)
            case "BatchNormalization":
                y = add("BatchNormalization", x, *w, epsilon=layer.epsilon)
            case "MaxPooling2D":  # after a ReLU, where padding with zeros changes no maximum
                window = {"strides": layer.strides, "pads": pads(layer, layer.pool_size)}
                y = add("MaxPool", x, kernel_shape=layer.pool_size, **window)
            case "Activation":
                y = add("Relu", x)
            case "ReLU":
                y = add("Clip", x, np.array(0), np.array(layer.max_value))
            case "Add":
                y = add("Add", x, *others)
            case "GlobalAveragePooling2D":
                y = add("Flatten", add("GlobalAveragePool", x))
            case "Dense":
                y = add("Softmax", add("Gemm", x, *w))
            case "ZeroPadding2D":
                y = x
            case kind:
                raise ValueError(f"no twin for a {kind} layer")
        names[layer.output.name] = y
    image = helper.make_tensor_value_info("image", onnx.TensorProto.FLOAT, ["batch", 3, SIZE, SIZE])
    classes = helper.make_tensor_value_info(y, onnx.TensorProto.FLOAT, ["batch", model.output.shape[1]])
    graph = helper.make_graph(nodes, model.name, [image], [classes], weights)
    return helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 18)])


if __name__ == "__main__":
    network = seeded(sys.argv[1])
    network.save(sys.argv[2])
    onnx.save(twin(network), sys.argv[3])
