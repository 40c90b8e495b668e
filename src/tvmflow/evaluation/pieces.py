"""Checks a quantised or 16-bit model between its roundings, where float32's tolerance holds.

End to end, one flipped rounding flips more in each later layer, and the tolerance for that would hide a real fault.
So a second build gives out the tensors on either side of each rounding, its joints. The reference computes each joint
from that build's values of the ones before it, and no flip reaches further than the next joint.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
import onnx
import onnx.inliner
from onnx import helper

from tvmflow.compiler import frontend
from tvmflow.compiler.frontend import Bucket, Imported
from tvmflow.compiler.frontend.clean import clean
from tvmflow.compiler.frontend.cut import cut, real_inputs
from tvmflow.compiler.frontend.export import to_model
from tvmflow.compiler.frontend.reference import Tensors, reference_outputs
from tvmflow.compiler.frontend.rounded_inputs import rounds_input
from tvmflow.compiler.frontend.values import Array
from tvmflow.evaluation.roundings import CASTS, all_nodes, converts, has_16_bit_floats, joints, quantises, widen
from tvmflow.evaluation.spread import LAST_BIT, ROUNDING_SPREADS, spread
from tvmflow.evaluation.verification import widened
from tvmflow.support import isolation
from tvmflow_runtime.manifest import OutputCheck
from tvmflow_runtime.model import Model
from tvmflow_runtime.verification import DEFAULT_ATOL, DEFAULT_RTOL, compare, describe

# Where an unverified bundle keeps the second build.
FOLDER = "pieces"
# The share of a rounding's results that may be one step off. A wrong rounding mode moves about half of them.
_MAX_FLIPPED = 0.01
# A quotient of float16 is itself rounded, by up to 1/16 of a step.
_MAX_FLIPPED_IN_16_BITS = 0.1
# The most that is granted to a piece which float32 itself cannot compute to the usual tolerance.
_MAX_RTOL = 1e-2
# Of joints, for one session of the reference.
_BATCH_BYTES = 128 << 20


class Pieces:
    def __init__(self, original: onnx.ModelProto, rtol: float | None = None, atol: float | None = None) -> None:
        """A tolerance that is given applies where it is looser than float32's."""
        self._original = onnx.inliner.inline_local_functions(original) if original.functions else original
        self._rtol, self._atol = max(rtol or 0, DEFAULT_RTOL), max(atol or 0, DEFAULT_ATOL)
        self._outputs = [value.name for value in original.graph.output]
        self._joints = joints(self._original)
        share = _MAX_FLIPPED_IN_16_BITS if has_16_bit_floats(original) else _MAX_FLIPPED
        # An average of a few integers is often a tie, which may fall either way.
        roundings = filter(quantises, self._original.graph.node)
        self._flips = {name: 1.0 if "Pool" in node.op_type else share for node in roundings for name in node.output}

    @property
    def needs_own_build(self) -> bool:
        """Whether any joint is not an output already."""
        return not set(self._joints) <= set(self._outputs)

    def tapped(self, imported: Imported) -> Imported:
        """The model to build, with the joints among its outputs."""
        buckets = []
        for sample in (bucket.samples[0] for bucket in imported.buckets):
            graph = clean(self._tapped, {name: array.shape for name, array in sample.items()}, sample)
            buckets.append(Bucket(to_model(graph), [sample], [{}]))
        return replace(imported, original=self._tapped, buckets=buckets, other_sample=None)

    def check(self, built: Model, samples: Sequence[Tensors]) -> list[list[OutputCheck]]:
        """For each sample, a check of each piece, in the model's order."""
        model, checks = self._in_pieces(built), []
        with isolation.building():
            for batch in _batches(built, samples):
                feeds = [_feed(model, inputs, outputs) for inputs, outputs in batch]
                expected, _ = reference_outputs(model, feeds)
                for (inputs, outputs), feed, wanted in zip(batch, feeds, expected, strict=True):
                    bucket = built.bucket_of(inputs)
                    found = [self._compare(outputs[name], array, name, bucket) for name, array in wanted.items()]
                    if any(check.rtol > 0 and not check.passed for check in found):
                        moved = spread(model, [feed], LAST_BIT)
                        found = [widened(c, min(ROUNDING_SPREADS * moved[c.name], _MAX_RTOL)) for c in found]
                    checks.append(found)
        return checks

    def describe(self, check: OutputCheck) -> str:
        node = next((node for node in self._original.graph.node if check.name in node.output), None)
        end = f"in the piece that ends at the {node.op_type} node {node.name or check.name!r}, " if node else ""
        return end + describe(check, "the tensor")

    def alone(self, built: Model, inputs: Tensors, name: str) -> Imported:
        """The piece that ends at `name`, as a float32 model whose sample is what the build gave it."""
        piece = cut(self._in_pieces(built), [], [name])
        return frontend.import_model(piece, sample=_feed(piece, inputs, built.run(inputs)))

    @cached_property
    def _tapped(self) -> onnx.ModelProto:
        model = cut(self._original, [], [*self._joints, *self._outputs])
        # A build takes the same inputs as the bundle, also those that nothing reads.
        del model.graph.input[:]
        model.graph.input.extend(real_inputs(self._original.graph))
        return model

    def _in_pieces(self, built: Model) -> onnx.ModelProto:
        """In float32, and with an input in place of each joint that is read."""
        dtypes = {port.name: np.dtype(port.dtype) for port in built.manifest.outputs if port.name in self._joints}
        model = onnx.ModelProto()
        model.CopyFrom(self._tapped)
        half = {name for name, dtype in dtypes.items() if dtype == np.float16}

        def rounds(node: onnx.NodeProto) -> bool:
            return converts(node) and not (node.op_type in CASTS and {node.input[0], node.output[0]} <= half)

        # Of a float16 result that is not rounded yet, a build's other nodes read the float32 value.
        unrounded = half - {name for node in filter(rounds, model.graph.node) for name in node.output}
        given = {}
        for node in all_nodes(model):
            kept = () if rounds(node) or rounds_input(node) else unrounded
            for index, name in enumerate(node.input):
                if name in dtypes and name not in kept:
                    node.input[index] = twin = _twin(name)
                    given[twin] = helper.np_dtype_to_tensor_dtype(dtypes[name])
        model.graph.input.extend(helper.make_tensor_value_info(name, kind, None) for name, kind in given.items())
        widen(model)
        return model

    def _compare(self, actual: Array, expected: Array, name: str, bucket: int) -> OutputCheck:
        if actual.shape == expected.shape:
            if actual.dtype == np.float16:
                actual = _before_rounding(actual, expected)
            elif name in self._flips and _only_flipped(actual, expected, self._flips[name]):
                actual = expected
        return compare(actual, expected, self._rtol, self._atol, name=name, bucket=bucket)


def _twin(name: str) -> str:
    return f"{name}/as built"


def _batches(built: Model, samples: Sequence[Tensors]) -> Iterator[list[tuple[Tensors, Tensors]]]:
    batch, nbytes = [], 0
    for number, inputs in enumerate(samples, 1):
        batch.append((inputs, outputs := built.run(inputs)))
        nbytes += sum(array.nbytes for array in outputs.values())
        if nbytes > _BATCH_BYTES or number == len(samples):
            yield batch
            batch, nbytes = [], 0


def _feed(model: onnx.ModelProto, inputs: Tensors, outputs: Tensors) -> Tensors:
    values = inputs | {_twin(name): array for name, array in outputs.items()}
    arrays = {value.name: values[value.name] for value in real_inputs(model.graph)}
    return {name: array.astype(np.float32) if array.dtype == np.float16 else array for name, array in arrays.items()}


def _before_rounding(actual: Array, expected: Array) -> Array:
    """Of the float32 values that round to `actual`, those nearest to `expected`."""
    with np.errstate(all="ignore"):
        wide = actual.astype(np.float32)
        low, high = ((wide + np.nextafter(actual, np.float16(end))) / 2 for end in (-np.inf, np.inf))
        return np.where(actual == expected.astype(np.float16), expected, np.clip(expected, low, high))


def _only_flipped(actual: Array, expected: Array, share: float) -> bool:
    if expected.dtype.kind not in "iu":
        return False
    steps = np.abs(actual.astype(np.int64) - expected)
    return bool(steps.max(initial=0) <= 1 and np.count_nonzero(steps) <= max(1, share * steps.size))
