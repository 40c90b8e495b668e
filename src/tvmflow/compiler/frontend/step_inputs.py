"""All that a stream's step runs on, for runtimes that have no streams. The runtime does the same in C."""

from collections.abc import Sequence

import numpy as np

from tvmflow.compiler.frontend.other_sizes import resized
from tvmflow.compiler.frontend.reference import Tensors
from tvmflow_runtime.manifest import Manifest


def given_part(manifest: Manifest, sample: Tensors, count: int, seed: int = 0) -> Tensors:
    """What a step is given of a sample. A decoder gets about `count` tokens, drawn anew, if it takes any number."""
    decoder, general = manifest.decoder, manifest.general
    others = {*(state.input for state in manifest.state), *(decoder.known if decoder else ())}
    given = {name: array for name, array in sample.items() if name not in others}
    if not decoder:
        return given
    ports = {port.name: (number, port) for number, port in enumerate(manifest.inputs)}
    number, tokens = ports[decoder.tokens]
    if general and isinstance(length := general.inputs[number][1], str):
        count = general.ranges[length].nearest(count)
        axes = {name: zip(general.inputs[ports[name][0]], array.shape, strict=True) for name, array in given.items()}
        shapes = {name: tuple(count if size == length else n for size, n in pairs) for name, pairs in axes.items()}
        given = resized(given, shapes, seed)
    if tokens.index_range:
        ids, random = given[tokens.name], np.random.default_rng(seed)
        given[tokens.name] = random.integers(0, tokens.index_range[1], ids.shape, ids.dtype, endpoint=True)
    return given


def first_state(manifest: Manifest, given: Tensors) -> Tensors:
    dtypes = {port.name: port.dtype for port in manifest.inputs}
    return {
        state.input: np.zeros(
            [n.factor * (given[n.input].shape[n.axis] if n.input else 1) for n in state.start], dtypes[state.input]
        )
        for state in manifest.state
    }


def known_values(manifest: Manifest, tokens: Sequence[int], past: int, seen: int) -> Tensors:
    """What a stream makes for tokens of this shape without padding, after `seen` others of which it holds `past`."""
    (batch, fresh), known = tokens[:2], manifest.decoder.known if manifest.decoder else {}
    values = {
        "mask": np.ones((batch, past + fresh)),
        "positions": np.tile(np.arange(seen, seen + fresh), (batch, 1)),
        "cache_positions": np.arange(past, past + fresh),
        "last_positions": np.full((batch, 1), seen + fresh - 1),
        "total_length": np.array([past + fresh]),
        "has_past": np.array([past > 0]),
    }
    return {
        port.name: (array := values[known[port.name]]).reshape(array.shape[: len(port.shapes[0])]).astype(port.dtype)
        for port in manifest.inputs
        if port.name in known
    }


def first_inputs(manifest: Manifest, given: Tensors) -> Tensors:
    tokens = given[manifest.decoder.tokens].shape if manifest.decoder else None
    return given | first_state(manifest, given) | (known_values(manifest, tokens, 0, 0) if tokens else {})


def takes(manifest: Manifest, inputs: Tensors) -> bool:
    shapes, general = tuple(inputs[port.name].shape for port in manifest.inputs), manifest.general
    return shapes in manifest.input_shapes or bool(general and general.dims_of(shapes) is not None)
