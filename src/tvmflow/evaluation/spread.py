"""How far the reference's own outputs move under rounding. It is measured without looking at any build."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from onnx import numpy_helper

from tvmflow.compiler.frontend.reference import Tensors, reference_outputs
from tvmflow.compiler.frontend.rounded_inputs import rounds_input, with_exact_inputs
from tvmflow.compiler.frontend.values import Array
from tvmflow.evaluation.roundings import must_round
from tvmflow_runtime.verification import compare

LAST_BIT = float(np.finfo(np.float32).eps)
# An error within this many times the reference's own spread in the last bit is taken for rounding.
ROUNDING_SPREADS = 8
# About what a float32 kernel may be off by. That is enough to flip a rounding to 8 or 16 bits.
_KERNEL_ERROR = 1e-5
_SPREADS = 3
MAX_FLIPS_RTOL = 0.1
# No default tolerance of a float32 model is wider, however far its reference moves.
MAX_FLOAT32_RTOL = 1e-3


def nudged_outputs(model: onnx.ModelProto, samples: Sequence[Tensors], change: float) -> list[Tensors]:
    """The reference's outputs when float inputs and weights change by the fraction `change`, each up or down.

    A negative `change` moves each of them the other way.
    """
    random = np.random.default_rng(0)

    def nudge(array: Any) -> Any:
        if array.dtype.kind != "f":
            return array
        step = math.copysign(max(abs(change), float(np.finfo(array.dtype).eps)), change)
        with np.errstate(over="ignore"):
            moved = (array * (1 + step * random.choice([-1, 1], array.shape))).astype(array.dtype)
        # Whole numbers are often sizes, scales or masks, and were not rounded in the first place.
        return np.where(array == np.round(array), array, moved)

    nudged = onnx.ModelProto()
    nudged.CopyFrom(model)
    for tensor in nudged.graph.initializer:
        tensor.CopyFrom(numpy_helper.from_array(nudge(numpy_helper.to_array(tensor)), tensor.name))
    return reference_outputs(nudged, [{name: nudge(array) for name, array in s.items()} for s in samples])[0]


def spread(model: onnx.ModelProto, samples: Sequence[Tensors], change: float) -> dict[str, float]:
    """For each output, how far such a change moves it: as a fraction of its largest value, in the worst sample."""
    each = _spreads(model, samples, reference_outputs(model, samples)[0], change)
    return {name: max(found[name] for found in each) for name in each[0]}


def _spreads(
    model: onnx.ModelProto, samples: Sequence[Tensors], before: Sequence[Tensors], change: float
) -> list[dict[str, float]]:
    def moved(new: Array, old: Array) -> float:
        error = compare(new, old, 0, 0, name="").relative_error
        return error if np.isfinite(error) else 0.0

    after = nudged_outputs(model, samples, change)
    return [{name: moved(new[name], old[name]) for name in old} for new, old in zip(after, before, strict=True)]


def rounding_rtol(model: onnx.ModelProto, samples: Sequence[Tensors]) -> float:
    """The tolerance that a quantised or 16-bit model needs, where one flipped rounding spreads. For others, 0."""
    flips = max(spread(model, samples, _KERNEL_ERROR).values()) if must_round(model) else 0.0
    return max(min(_SPREADS * flips, MAX_FLIPS_RTOL), _SPREADS * _leeway(model, samples))


def _leeway(model: onnx.ModelProto, samples: Sequence[Tensors]) -> float:
    """A MatMulNBits may round its input or not. How far apart are these two right answers?"""
    if not any(map(rounds_input, model.graph.node)):
        return 0.0
    (rounded, _), (exact, _) = (reference_outputs(m, samples) for m in (model, with_exact_inputs(model)))
    pairs = ((one[name], other[name]) for one, other in zip(rounded, exact, strict=True) for name in one)
    errors = (compare(a, b, 0, 0, name="").relative_error for a, b in pairs if a.dtype.kind == "f")
    return max((error for error in errors if np.isfinite(error)), default=0.0)


def float32_rtols(model: onnx.ModelProto, samples: Sequence[Tensors], known: Sequence[Tensors] = ()) -> list[float]:
    """For each sample, the tolerance at which two right float32 builds agree. `known` are the reference's outputs."""
    each = _spreads(model, samples, known or reference_outputs(model, samples)[0], LAST_BIT)
    return [_SPREADS * max(found.values()) for found in each]
