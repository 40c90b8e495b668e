"""Checks a quantised model between its roundings, where the usual tolerance holds.

End to end, one flipped rounding flips more in each later layer, and the tolerance for that would hide a real fault.
"""

import tempfile
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper

from tvmflow import frontend
from tvmflow.evaluation.spread import has_16_bit_floats, quantises
from tvmflow.evaluation.verification import compare
from tvmflow.frontend import Imported
from tvmflow.frontend.cut import cut, real_inputs, variable_nodes
from tvmflow.frontend.reference import Tensors, reference_outputs
from tvmflow.frontend.values import Array

# The share of a rounding's results that may be one step off. A wrong rounding mode moves about half of them.
_MAX_FLIPPED = 0.01


def faulty_piece(
    imported: Imported, build: Callable[[Imported, Path], object], load: Callable[[Path], Any]
) -> Imported | None:
    """The first piece that is built wrongly even when the reference supplies all that is rounded, if there is one."""
    roundings = [node for node in variable_nodes(imported.original) if quantises(node)]
    if not roundings or has_16_bit_floats(imported.original):
        return None
    # An average of a few integers is often a tie, which may fall either way.
    flips = {name: 1.0 if "Pool" in node.op_type else _MAX_FLIPPED for node in roundings for name in node.output}
    joints = {name for node in roundings for name in (*node.input, *node.output)}
    for bucket in imported.buckets:
        model, sample = _in_pieces(imported.original, joints, bucket.samples[-1])
        pieces = frontend.import_model(model, sample=sample)
        with tempfile.TemporaryDirectory(prefix="tvmflow-") as folder:
            build(pieces, Path(folder))
            outputs = load(Path(folder)).run(sample)
        for name, expected in pieces.buckets[0].expected[0].items():
            if not compare(outputs[name], expected, None, None, name=name).passed and not (
                name in flips and _only_flipped(outputs[name], expected, flips[name])
            ):
                piece = cut(model, [], [name])
                return frontend.import_model(piece, sample={v.name: sample[v.name] for v in real_inputs(piece.graph)})
    return None


def _in_pieces(original: onnx.ModelProto, joints: Collection[str], sample: Tensors) -> tuple[onnx.ModelProto, Tensors]:
    """Each joint becomes an output, and its readers get the reference's value of it as an input."""
    names = [name for node in variable_nodes(original) for name in node.output if name in joints]
    model = cut(original, [], [*names, *(value.name for value in original.graph.output)])
    inputs = {value.name: sample[value.name] for value in real_inputs(model.graph)}
    (values,), _ = reference_outputs(model, [inputs])
    given = {name: f"{name}/reference" for name in names}
    for node in model.graph.node:
        node.input[:] = [given.get(name, name) for name in node.input]
    for name, twin in given.items():
        inputs[twin] = array = values[name]
        element = helper.np_dtype_to_tensor_dtype(array.dtype)
        model.graph.input.append(helper.make_tensor_value_info(twin, element, array.shape))
    return model, inputs


def _only_flipped(actual: Array, expected: Array, share: float) -> bool:
    if expected.dtype.kind not in "iu":
        return False
    steps = np.abs(actual.astype(np.int64) - expected)
    return bool(steps.max() <= 1 and np.count_nonzero(steps) <= max(1, share * steps.size))
