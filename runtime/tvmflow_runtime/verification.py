"""Compares a bundle's outputs with the original model's."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tvmflow_runtime import accuracy
from tvmflow_runtime.errors import VerificationError
from tvmflow_runtime.files import Sample
from tvmflow_runtime.manifest import OutputCheck, Verification
from tvmflow_runtime.model import Model

DEFAULT_RTOL, DEFAULT_ATOL = 1e-4, 1e-7
# Types too coarse for the defaults.
_TOLERANCES = {"float16": (1e-2, 1e-4), "bfloat16": (5e-2, 1e-3)}


def verify(model: Model, rtol: float | None = None, atol: float | None = None) -> Verification:
    """Run the bundle's samples. A tolerance left out is the one in its manifest, or else the output type's default."""
    samples = model.samples()
    if goal := goal_of(model):
        return by_goal([model.run(sample.inputs) for sample in samples], samples, goal)
    return summarize([check_sample(model, sample, rtol, atol) for sample in samples])


def goal_of(model: Model) -> dict[str, float]:
    """What a build with fewer bits is held to in place of a tolerance. Empty for any other."""
    return model.manifest.verification.goal if model.manifest.verification else {}


def by_goal(outputs: Sequence[accuracy.Tensors], samples: Sequence[Sample], goal: Mapping[str, float]) -> Verification:
    measured = accuracy.measure(outputs, [sample.expected for sample in samples])
    checks = [
        [compare(got[name], wanted, None, None, name=name, bucket=s.bucket) for name, wanted in s.expected.items()]
        for got, s in zip(outputs, samples, strict=True)
    ]
    return replace(summarize(checks), passed=accuracy.meets(measured, goal), goal=dict(goal), measured=measured)


def outputs_on(model: Model, sample: Sample) -> dict[str, NDArray[Any]]:
    """Through a stream if the sample has steps, with its state in place of those outputs."""
    if not (sample.steps and model.has_streams):
        return model.run(sample.inputs)
    stream = model.stream()
    *_, outputs = map(stream.run, sample.steps)
    held = stream.state()
    return outputs | {state.output: held[state.input] for state in model.manifest.state}


def check_sample(
    model: Model, sample: Sample, rtol: float | None = None, atol: float | None = None
) -> list[OutputCheck]:
    manifest = model.manifest
    earlier = manifest.verification.outputs if manifest.verification else ()
    recorded = {check.name: (check.rtol, check.atol) for check in earlier if check.bucket == sample.bucket}
    outputs = outputs_on(model, sample)
    checks = []
    for name, expected in sample.expected.items():
        old_rtol, old_atol = recorded.get(name, (manifest.rtol, manifest.atol))
        tolerance = old_rtol if rtol is None else rtol, old_atol if atol is None else atol
        checks.append(compare(outputs[name], expected, *tolerance, name=name, bucket=sample.bucket))
    return checks


def summarize(samples: Sequence[Sequence[OutputCheck]]) -> Verification:
    """From each sample's checks, the worst for each output of each bucket."""
    worst: dict[tuple[int, str], OutputCheck] = {}
    for check in chain.from_iterable(samples):
        key = check.bucket, check.name
        worst[key] = max(worst.get(key, check), check, key=lambda check: check.excess)
    checks = tuple(worst.values())
    return Verification(passed=all(check.passed for check in checks), samples=len(samples), outputs=checks)


def passed(name: str, verification: Verification) -> Verification:
    """Raises VerificationError unless it has."""
    if not verification.passed and verification.goal:
        shortfall = accuracy.against(verification.measured, verification.goal)
        raise VerificationError(f"{name} failed verification: it has {shortfall}")
    if not verification.passed:
        raise VerificationError(f"{name} failed verification: {describe(verification.worst)}")
    return verification


def usual_tolerance(dtype: str) -> tuple[float, float]:
    return _TOLERANCES.get(dtype, (DEFAULT_RTOL, DEFAULT_ATOL))


def compare(
    actual: NDArray[Any], expected: NDArray[Any], rtol: float | None, atol: float | None, *, name: str, bucket: int = 0
) -> OutputCheck:
    """Floats may differ by `atol + rtol * max abs(expected)`. Integers, NaN and infinities must match in place."""
    if exact := expected.dtype.kind in "biu":
        rtol = atol = 0.0
    usual_rtol, usual_atol = usual_tolerance(expected.dtype.name)
    rtol, atol = usual_rtol if rtol is None else rtol, usual_atol if atol is None else atol
    wanted, got = expected.astype(np.float64), actual.astype(np.float64)
    finite = np.isfinite(wanted)
    largest = float(np.abs(wanted[finite]).max(initial=0))
    if (
        (actual.shape, actual.dtype) != (expected.shape, expected.dtype)
        or not np.array_equal(got[~finite], wanted[~finite], equal_nan=True)
        or not np.isfinite(got[finite]).all()
    ):
        error = float("inf")
    else:
        error = float(np.abs(got[finite] - wanted[finite]).max(initial=0))
        if exact and not np.array_equal(actual, expected):
            error = max(error, 1.0)  # float64 cannot tell large integers apart
    allowed = atol + rtol * largest
    return OutputCheck(name=name, bucket=bucket, error=error, largest=largest, allowed=allowed, rtol=rtol, atol=atol)


def describe(check: OutputCheck, noun: str = "output") -> str:
    """One failed check, for an error message."""
    if check.error == float("inf"):
        return f"{noun} {check.name!r} differs from the reference in its shape, or in where NaN and infinity are"
    return (
        f"{noun} {check.name!r} is off by {check.error:.3g} where {check.allowed:.3g} is allowed "
        f"(rtol {check.rtol:g}, atol {check.atol:g}, largest value {check.largest:.3g})"
    )
