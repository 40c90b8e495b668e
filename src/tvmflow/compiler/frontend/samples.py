"""Inputs to verify and time on: the user's, or seeded ones that the model accepts."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import onnx

from tvmflow.compiler.frontend.checks import input_ranges
from tvmflow.compiler.frontend.cut import unknown_name
from tvmflow.compiler.frontend.graph import Graph
from tvmflow.compiler.frontend.values import Array, Value
from tvmflow.store.arrays import read_npz
from tvmflow.support.errors import InputError
from tvmflow_runtime.seeds import SEED

SEEDED_SAMPLES = 3


def index_ranges(graph: Graph) -> dict[str, tuple[int, int]]:
    """Inclusive bounds within which the inputs that are used as indices suit every branch."""
    return input_ranges(graph, graph.demands, sliced=True)


def seeded_samples(inputs: list[Value], ranges: Mapping[str, tuple[int, int]], seed: int) -> list[dict[str, Array]]:
    random = np.random.default_rng(seed)
    return [
        {value.name: np.asarray(_draw(value, ranges, random, index), value.dtype) for value in inputs}
        for index in range(SEEDED_SAMPLES)
    ]


def _draw(value: Value, ranges: Mapping[str, tuple[int, int]], random: np.random.Generator, index: int) -> Array:
    shape = value.shape
    if value.name in ranges:
        return random.integers(0, min(ranges[value.name][1], np.iinfo(value.dtype).max), shape, endpoint=True)
    if "mask" in value.name.lower() and shape:
        # As a tokenizer pads: ones, then zeros. The first sample has no padding.
        longest = shape[-1] if index == 0 else max(1, shape[-1] - 1)
        shortest = longest if index == 0 else (longest + 1) // 2
        return np.arange(shape[-1]) < random.integers(shortest, longest, (*shape[:-1], 1), endpoint=True)
    if value.dtype.kind == "f":
        return random.standard_normal(shape, np.float32)
    if value.dtype.kind == "b":
        return random.integers(0, 2, shape)
    if value.dtype.itemsize == 1:
        return random.integers(np.iinfo(value.dtype).min, np.iinfo(value.dtype).max, shape, endpoint=True)
    # Of unknown meaning: small enough for a count or an index, and never a zero divisor.
    return random.integers(1, 3, shape)


def read_sample(source: Path | Mapping[str, Array], inputs: list[onnx.ValueInfoProto]) -> dict[str, Array]:
    """The user's arrays, one for each input and in that input's dtype."""
    arrays = dict(source) if isinstance(source, Mapping) else read_npz(Path(source))
    dtypes = {value.name: onnx.helper.tensor_dtype_to_np_dtype(value.type.tensor_type.elem_type) for value in inputs}
    for name in arrays.keys() - dtypes.keys() - {SEED}:  # a bundle's own samples have one
        raise InputError(f"The sample does not fit. {unknown_name('input', name, dtypes)}")
    sample = {}
    for name, dtype in dtypes.items():
        if name not in arrays:
            raise InputError(f"The sample has no array for the input {name!r}")
        array = np.asarray(arrays[name])
        fits = np.can_cast(array.dtype, dtype, "same_kind") or (array.dtype.kind in "iu" and dtype.kind in "iub")
        if not fits or (dtype.kind in "iub" and not np.array_equal(array.astype(dtype), array)):
            raise InputError(f"The sample's {name!r} is {array.dtype}, and its values do not fit the input's {dtype}")
        sample[name] = array.astype(dtype, order="C")
    return sample


def check_indices(sample: Mapping[str, Array], ranges: Mapping[str, tuple[int, int]]) -> None:
    for name, (low, high) in ranges.items():
        if (outside := sample[name][(sample[name] < low) | (sample[name] > high)]).size:
            raise InputError(f"The sample's {name!r} holds the index {outside[0]}, outside {low} to {high}")
