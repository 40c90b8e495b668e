"""The benchmark suite's models, each as a file and the options to import it with."""

import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import numpy_helper

from tvmflow import frontend

NAMES = ("hifigan", "vgg19", "resnet50", "shufflenet", "minilm")

_PIPER = "hf://rhasspy/piper-voices/en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
_MINILM = "hf://Xenova/all-MiniLM-L6-v2/onnx/model.onnx"
_LIGHT = Path(onnx.__file__).parent / "backend/test/data/light"


@dataclass(frozen=True)
class BenchmarkModel:
    path: Path
    # Keyword arguments of frontend.import_model.
    options: dict[str, Any] = field(default_factory=dict)


def get(name: str, cache: Path) -> BenchmarkModel:
    """One of NAMES, or another of the onnx package's light models. Those are given weights and kept in `cache`."""
    if name == "hifigan":
        latent, audio = "/Mul_7_output_0", "/dec/Tanh_output_0"
        options = {"input_names": [latent], "output_names": [audio], "shapes": {latent: [(1, 192, 64)]}}
        return BenchmarkModel(frontend.fetch(_PIPER), options)
    if name == "minilm":
        return BenchmarkModel(frontend.fetch(_MINILM), {"dims": {"batch_size": [1], "sequence_length": [128]}})
    path = cache / f"{name}.onnx"
    if not path.exists():
        cache.mkdir(parents=True, exist_ok=True)
        partial = path.with_suffix(".partial")
        onnx.save(with_seeded_weights(onnx.load(_LIGHT / f"light_{name}.onnx")), partial, format="protobuf")
        partial.replace(path)
    return BenchmarkModel(path)


def with_seeded_weights(model: onnx.ModelProto) -> onnx.ModelProto:
    """Replaces the light models' uniform weights by ones that keep activations near unit scale."""
    graph, random = model.graph, np.random.default_rng(0)
    stored = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    nodes = [node for node in graph.node if node.op_type != "ConstantOfShape"]
    shapes = {name: array.shape for name, array in stored.items() if array.dtype == np.float32}
    shapes |= {n.output[0]: tuple(stored[n.input[0]]) for n in graph.node if n.op_type == "ConstantOfShape"}
    summed = {name for node in nodes if node.op_type == "Sum" for name in node.input}

    seeded = onnx.ModelProto(ir_version=4, opset_import=model.opset_import)
    seeded.graph.name = graph.name
    seeded.graph.node.extend(nodes)
    seeded.graph.input.extend(value for value in graph.input if value.name not in stored)
    seeded.graph.output.extend(graph.output)
    uses = {name: (node, position) for node in nodes for position, name in enumerate(node.input)}
    for name, (node, position) in uses.items():
        if name in shapes:
            array = _draw(random, node.op_type, position, shapes[name], ends_branch=node.output[0] in summed)
        elif name in stored:
            array = stored[name]
        else:
            continue
        seeded.graph.initializer.add().CopyFrom(numpy_helper.from_array(array, name))
    return seeded


def _draw(random: np.random.Generator, op: str, position: int, shape: tuple[int, ...], ends_branch: bool) -> np.ndarray:
    if op == "BatchNormalization" and position in (1, 4):
        # Small scales before a residual sum keep the variance from doubling in each block.
        return random.uniform(0.8, 1.2, shape).astype(np.float32) * (0.35 if ends_branch and position == 1 else 1)
    weights = random.standard_normal(shape, np.float32)
    weights *= math.sqrt(2 / math.prod(shape[1:])) if len(shape) > 1 else 0.05
    return weights
