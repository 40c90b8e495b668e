"""Keeps samples within what a model's run-time checks allow."""

import copy
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import onnx

from tvmflow.compiler.frontend.checks import checks_of, index_ranges_of
from tvmflow.compiler.frontend.clean import inputs_behind
from tvmflow.compiler.frontend.export import to_model
from tvmflow.compiler.frontend.graph import Graph
from tvmflow.compiler.frontend.reference import Tensors, reference_outputs
from tvmflow.compiler.frontend.values import Array, Value
from tvmflow.support.errors import InputError

# Where an input is drawn from, in turn, when its seeded values make an invalid index or a zero divisor.
_SPANS = ((0, 1), (1, 2), (0, 0), (1, 1), (3, 9), (16, 100), (-2, -1))


def require_valid(graph: Graph, sample: Tensors) -> None:
    if graph.checks and (fault := _fault(_checks_alone(graph), [sample])):
        raise InputError(f"The sample does not fit: {fault}")


def made_valid(graph: Graph, source: onnx.ModelProto, samples: list[Tensors]) -> list[Tensors]:
    """Seeded samples, with the inputs that fail a check drawn anew."""
    if graph.checks:
        fault_in, checked = partial(_fault, _checks_alone(graph)), [check.violated for check in graph.checks.values()]
    else:  # the host program makes the checks, which ONNX Runtime cannot run
        fault_in, checked = partial(_refusal, source), list(graph.read_from.values())
    if not checked or fault_in(samples) is None:
        return samples
    behind = inputs_behind(checked)
    inputs, valid = [value for value in graph.inputs if value in behind], []
    for number, sample in enumerate(samples):
        if (fault := fault_in([sample])) is not None:
            others = (sample | drawn for drawn in _redrawn(inputs, np.random.default_rng(number)))
            found = next((other for other in others if fault_in([other]) is None), None)
            if fault and not found:
                raise InputError(f"On seeded inputs {fault}. Give inputs that suit the model with --sample")
            sample = found or sample
        valid.append(sample)
    return valid


def _redrawn(inputs: Sequence[Value], random: np.random.Generator) -> Iterator[Tensors]:
    """One input at a time, which leaves the others their variety, and then all."""
    for group in [*([value] for value in inputs), *([inputs] if len(inputs) > 1 else [])]:
        for low, high in _SPANS:
            yield {value.name: _uniform(value, low, high, random) for value in group}


def _uniform(value: Value, low: int, high: int, random: np.random.Generator) -> Array:
    if value.dtype.kind == "f":
        return random.uniform(low, high, value.shape).astype(value.dtype)
    return random.integers(low, high, value.shape, endpoint=True).astype(value.dtype)


def _checks_alone(graph: Graph) -> onnx.ModelProto:
    part = copy.copy(graph)
    part.outputs = {}
    return to_model(part)


def _refusal(model: onnx.ModelProto, samples: Sequence[Tensors]) -> str | None:
    """Like `_fault`. onnx's evaluator does not count, since it makes up a value where ONNX Runtime refuses."""
    try:
        return None if reference_outputs(model, samples)[1] == "onnxruntime" else ""
    except InputError:
        return ""


def _fault(model: onnx.ModelProto, samples: Sequence[Tensors]) -> str | None:
    """The message of the first check that fails, or "" if the checks cannot even be computed."""
    for name, (low, high) in index_ranges_of(model).items():
        if any(((sample[name] < low) | (sample[name] > high)).any() for sample in samples):
            return ""
    try:
        results, _ = reference_outputs(model, samples)
    except InputError:
        return ""
    return next((message for flags in results for name, message in checks_of(model).items() if flags[name]), None)
