"""What callers may give a bundle and get back, and what of that another bundle lacks. Manifests alone decide."""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tvmflow.ops.report import words
from tvmflow_runtime.general import General, evaluate_all
from tvmflow_runtime.manifest import Manifest, Port

Shapes = dict[str, tuple[int, ...]]
_NAMED = 3
# Sizes tried at each end of a range. Steps and rounding repeat sooner, and no bundle has more buckets.
_END_SIZES = 256
_CORNERS = 16


class _Call(NamedTuple):
    inputs: Shapes
    outputs: Shapes
    # Inclusive bounds of the inputs that are used as indices.
    indices: dict[str, tuple[int, ...]]


def lacking(theirs: Manifest, ours: Manifest) -> tuple[str, ...]:
    """In words, what a caller of `theirs` can rely on and `ours` does not offer."""
    found = list(_ports(theirs, ours)) or list(dict.fromkeys([*_values(theirs, ours), *_shapes(theirs, ours)]))
    return (*found[:_NAMED], *([f"{len(found) - _NAMED} more"] if len(found) > _NAMED else []))


def _ports(theirs: Manifest, ours: Manifest) -> Iterator[str]:
    for kind, old, new in (("input", theirs.given_inputs, ours.inputs), ("output", theirs.outputs, ours.outputs)):
        dtypes = {port.name: port.dtype for port in new}
        for port in old:
            if port.name not in dtypes:
                yield f"the {kind} {port.name!r}"
            elif dtypes[port.name] != port.dtype:
                yield f"the {kind} {port.name!r} as {port.dtype}"
    known = {port.name for port in theirs.inputs}
    yield from (f"calls without the input {port.name!r}" for port in ours.given_inputs if port.name not in known)
    # A caller of a stream sees exactly the ports that are not state.
    pairs = [{(state.output, state.input) for state in manifest.state} for manifest in (theirs, ours)]
    if theirs.state and (changed := sorted(pairs[0] ^ pairs[1])):
        yield "streams {} the state {}={}".format("with" if changed[0] in pairs[0] else "without", *changed[0])
    elif theirs.state:
        needed = {port.name for port in ours.step_inputs} - {port.name for port in theirs.step_inputs}
        yield from (f"steps without the input {name!r}" for name in sorted(needed & known))


def _values(theirs: Manifest, ours: Manifest) -> Iterator[str]:
    inputs = {port.name: port for port in ours.inputs}
    for old, new in ((port, inputs[port.name]) for port in theirs.given_inputs):
        if new.fixed is not None and new.fixed != old.fixed:
            yield f"{old.name!r} with other values than {list(new.fixed)}"


def _narrower(theirs: _Call, ours: _Call) -> Iterator[str]:
    for name, (low, high) in ours.indices.items():
        if (old := theirs.indices.get(name)) is None:
            yield f"{name!r} with any value"
        elif old[0] < low or old[1] > high:
            yield f"{name!r} with indices {old[0]}..{old[1]}"


def _shapes(theirs: Manifest, ours: Manifest) -> Iterator[str]:
    buckets = {tuple(call.inputs.values()): call for call in _buckets(ours)}

    def fault(call: _Call, inputs_in_words: str) -> str | None:
        shapes = tuple(call.inputs.get(port.name, port.shapes[0]) for port in ours.inputs)  # only ours may be random
        same = buckets.get(shapes)
        if same is None and ours.general and (dims := ours.general.dims_of(shapes)) is not None:
            same = _general_call(ours, ours.general, dims)
        if same is None:
            return inputs_in_words
        if changed := {name: shape for name, shape in call.outputs.items() if not _covers(shape, same.outputs[name])}:
            return f"the output {words.shapes(changed)}"
        # The same model takes the same indices, however its builds state them.
        return next(_narrower(call, same), None) if theirs.source_sha256 != ours.source_sha256 else None

    if general := theirs.general:
        spelled = general.spelled([port.name for port in theirs.given_inputs])
        faults = (fault(_general_call(theirs, general, dims), spelled) for dims in _edges(general))
        if first := next(filter(None, faults), None):
            yield first
    yield from filter(None, (fault(call, words.shapes(call.inputs)) for call in _buckets(theirs)))


def _covers(promised: tuple[int, ...], offered: tuple[int, ...]) -> bool:
    """-1 stands for a size that depends on the inputs' values."""
    return len(promised) == len(offered) and all(a in (b, -1) for a, b in zip(promised, offered, strict=True))


def _buckets(manifest: Manifest) -> Iterator[_Call]:
    def shapes(ports: Sequence[Port], bucket: int) -> Shapes:
        return {port.name: port.shapes[bucket] for port in ports}

    for number, bucket in enumerate(manifest.buckets):
        indices = _indices(manifest) | bucket.index_ranges
        outputs = shapes(manifest.outputs, number)
        for port, output in zip(manifest.outputs, manifest.general.outputs if manifest.general else (), strict=False):
            outputs[port.name] = tuple(
                -1 if a is None else b for a, b in zip(output.shape, outputs[port.name], strict=False)
            )
        yield _Call(shapes(manifest.inputs, number), outputs, indices)


def _indices(manifest: Manifest) -> dict[str, tuple[int, ...]]:
    return {port.name: port.index_range for port in manifest.inputs if port.index_range}


def _general_call(manifest: Manifest, general: General, dims: dict[str, int]) -> _Call:
    inputs, outputs = (
        zip(manifest.inputs, general.inputs, strict=True),
        zip(manifest.outputs, general.outputs, strict=True),
    )
    return _Call(
        {port.name: evaluate_all(shape, dims) for port, shape in inputs},
        {port.name: evaluate_all([-1 if n is None else n for n in output.shape], dims) for port, output in outputs},
        _indices(manifest) | {name: evaluate_all(bounds, dims) for name, bounds in general.index_ranges.items()},
    )


def _edges(general: General) -> Iterator[dict[str, int]]:
    """The sizes that it takes near each corner of its ranges, along each dimension."""
    corners = itertools.product(*((span.least, span.most) for span in general.ranges.values()))
    for ends in (*itertools.islice(corners, _CORNERS), [span.most for span in general.ranges.values()]):
        corner = dict(zip(general.ranges, ends, strict=True))
        for name, span in general.ranges.items():
            sizes = span.sizes[:_END_SIZES] if corner[name] == span.least else span.sizes[-_END_SIZES:]
            yield from filter(general.takes, (corner | {name: size} for size in sizes))
