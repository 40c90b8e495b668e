"""What a manifest says of a bundle's state, and the samples that verify a stream of several steps."""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial

import numpy as np

from tvmflow.compiler.frontend.buckets import declared_shape
from tvmflow.compiler.frontend.cut import real_inputs
from tvmflow.compiler.frontend.imported import Imported
from tvmflow.compiler.frontend.reference import Tensors, reference_outputs, reference_session
from tvmflow.compiler.frontend.state import known_inputs, tokens_input
from tvmflow.compiler.frontend.step_inputs import first_state, given_part, known_values, takes
from tvmflow_runtime.files import Sample
from tvmflow_runtime.general import Expression, evaluate, symbols_of
from tvmflow_runtime.manifest import Manifest, Port
from tvmflow_runtime.state import Decoder, Extent, State

log = logging.getLogger(__name__)

# The tokens of each step: a prompt, single ones and a few at once. A cache outgrows its first memory among them.
_STEPS = (14, 1, 1, 3, 1)


def with_state(manifest: Manifest, imported: Imported, cache_axes: Mapping[str, int]) -> Manifest:
    """`cache_axes` has the inputs that the general build extends in place."""
    tokens = tokens_input(imported.original, imported.state)
    known = known_inputs(imported.original, imported.state) if tokens else {}
    given = [port for port in manifest.given_inputs if port.name not in {*known, *imported.state.values()}]
    inputs, outputs = ({port.name: port for port in side} for side in (manifest.inputs, manifest.outputs))
    declared = {value.name: declared_shape(value) for value in real_inputs(imported.original.graph)}
    states = []
    for output, name in imported.state.items():
        fed, made = inputs[name], outputs[output]
        start = tuple(
            Extent(factor=size) if isinstance(size, int) else _start(manifest, given, fed, made, axis)
            for axis, size in enumerate(declared[name] or [""] * len(fed.shapes[0]))
        )
        states.append(State(output=output, input=name, start=start, cache_axis=cache_axes.get(name)))
    empty = Extent(factor=0)
    cache = next((state for state in states if empty in state.start), None)
    decoder = None
    if tokens and cache:
        decoder = Decoder(tokens=tokens, cache=cache.input, cache_axis=cache.start.index(empty), known=known)
    return replace(manifest, state=tuple(states), decoder=decoder)


def _start(manifest: Manifest, given: Sequence[Port], fed: Port, made: Port, axis: int) -> Extent:
    """An open axis of state follows an input of the step, such as its batch, or else is empty if it grows."""
    places = [(port, n) for port in given for n in range(len(port.shapes[0]))]
    sizes, results = ([shape[axis] for shape in port.shapes] for port in (fed, made))
    grows = sizes != results
    if general := manifest.general:
        shapes = dict(zip((port.name for port in manifest.inputs), general.inputs, strict=True))
        before, after = shapes[fed.name][axis], general.outputs[manifest.outputs.index(made)].shape[axis]
        for factor, symbol in map(_as_multiple, (before, after)):
            for port, n in places:
                if isinstance(symbol, str) and shapes[port.name][n] == symbol:
                    return Extent(factor=factor, input=port.name, axis=n)
        for port, n in places if after is not None and _is_broadcast(after) else ():
            if shapes[port.name][n] in symbols_of(after):
                return Extent(factor=1, input=port.name, axis=n)
        if isinstance(after, int) and not grows:
            return Extent(factor=after)
        grows |= after is not None and before != after
    for port, n in places if not grows else ():
        is_named_alike = any(fed.axes[axis : axis + 1]) and port.axes[n : n + 1] == fed.axes[axis : axis + 1]
        if [shape[n] for shape in port.shapes] == sizes and (is_named_alike or len(set(sizes)) > 1):
            return Extent(factor=1, input=port.name, axis=n)
    return Extent(factor=0 if grows else sizes[0])


def _is_broadcast(size: Expression) -> bool:
    """Whether it equals its symbols where they are all equal."""
    return all(evaluate(size, dict.fromkeys(symbols_of(size), value)) == value for value in (2, 3))


def _as_multiple(size: Expression) -> tuple[int, Expression]:
    return (size[2], size[1]) if isinstance(size, tuple) and size[0] == "*" and isinstance(size[2], int) else (1, size)


def stream_samples(imported: Imported, manifest: Manifest) -> list[Sample]:
    """The first and the last step of one stream, on which the reference has been fed its own outputs."""
    if manifest.state and (key := f"stream {manifest.accepted_shapes}") not in imported.drawn:
        found = list(_answered_steps(imported, manifest))
        if len(found) < 2:
            log.warning(
                "No stream of %s is verified: it or the reference refuses step %d", manifest.name, len(found) + 1
            )
        imported.drawn[key] = found[:1] + found[1:][-1:]
    return imported.drawn[key] if manifest.state else []


def _answered_steps(imported: Imported, manifest: Manifest) -> Iterator[Sample]:
    steps: tuple[Tensors, ...] = ()
    state, seen, answer = None, 0, _reference(imported)
    for given in _steps(imported, manifest):
        feed = given | (state or first_state(manifest, given))
        if decoder := manifest.decoder:
            tokens = given[decoder.tokens].shape
            feed |= known_values(manifest, tokens, feed[decoder.cache].shape[decoder.cache_axis], seen)
            seen += tokens[1]
        feed = {port.name: feed[port.name] for port in manifest.inputs}
        if not takes(manifest, feed):
            return
        try:
            expected = answer(feed)
        except Exception:  # ONNX Runtime's errors share no base class
            return
        steps, shapes = (*steps, given), tuple(array.shape for array in feed.values())
        yield Sample([*manifest.input_shapes, shapes].index(shapes), feed, expected, steps)
        state = {entry.input: expected[entry.output] for entry in manifest.state}


def _steps(imported: Imported, manifest: Manifest) -> Iterator[Tensors]:
    """Of the user's kind of values, and each unlike the others."""
    samples = imported.buckets[0].samples
    for number, count in enumerate(_STEPS):
        given = given_part(manifest, samples[number % len(samples)], count, number)
        signals = [name for name, array in given.items() if array.dtype.kind == "f" and array.ndim > 1]
        yield given | {name: np.roll(given[name], number, -1) for name in signals if name not in imported.fixed_inputs}


def _reference(imported: Imported) -> Callable[[Tensors], Tensors]:
    if imported.reference == "onnx.reference":
        return lambda feed: reference_outputs(imported.original, [feed])[0][0]
    names = [value.name for value in imported.original.graph.output]
    session = cache(partial(reference_session, imported.original))
    return lambda feed: dict(zip(names, map(np.asarray, session().run(None, feed)), strict=True))
