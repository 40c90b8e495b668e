"""Samples that verify the general build: the user's kind of values, at small, uneven and large sizes."""

import math
from collections.abc import Iterator, Mapping
from contextlib import suppress

import numpy as np

from tvmflow.compiler.frontend.imported import Imported
from tvmflow.compiler.frontend.reference import Tensors, reference_outputs
from tvmflow.compiler.frontend.values import Array
from tvmflow.support.errors import InputError
from tvmflow_runtime.files import Sample
from tvmflow_runtime.general import General, evaluate_all

Dims = dict[str, int]
# How far from a wanted size one is looked for that the model takes.
_SEARCHED_SIZES = 64
# The large sample has about this many times the typical one's elements, and at least so many on a lone axis.
_GROWTH, _LEAST_LARGE = 3, 40


def named_sizes(general: General) -> dict[str, Dims]:
    """Small, typical and large sizes that the build takes. An axis that is typically 1, such as a batch, stays so."""
    typical = {name: general.ranges[name].nearest(size) for name, size in general.typical.items()}
    long = [name for name, size in typical.items() if size != 1] or list(typical)[-1:]
    factor = _GROWTH ** (1 / max(1, len(long)))
    least = round(_LEAST_LARGE ** (1 / max(1, len(long))))
    small = {name: min(typical[name], max(1, round(typical[name] / factor**2))) for name in long}
    large = {name: max(least, math.ceil(typical[name] * factor)) for name in long}
    return {"small": _near(general, typical, small), "typical": typical, "large": _near(general, typical, large)}


def samples_at_other_sizes(imported: Imported, general: General) -> list[Sample]:
    """Sizes that the reference refuses, as a model may inside a branch, are left out."""
    named = named_sizes(general)
    typical = named["typical"]
    # Every axis longer than 1, and of a size that no tile divides.
    uneven = {name: 2 if size == 1 else size * 3 // 4 + 2 | 1 for name, size in typical.items()}
    wanted = (dict.fromkeys(typical, 1), uneven)
    points = [*(_near(general, typical, dims) for dims in wanted), named["small"], named["large"]]
    source = max((bucket.samples[0] for bucket in imported.buckets), key=lambda s: sum(a.size for a in s.values()))
    names = [value.name for value in imported.buckets[0].model.graph.input]
    seen = [[bucket.samples[0][name].shape for name in names] for bucket in imported.buckets]
    feeds: list[Tensors] = []
    for dims in filter(general.takes, points):
        if (shapes := [evaluate_all(shape, dims) for shape in general.inputs]) not in seen:
            seen.append(shapes)
            feeds.append(resized(source, dict(zip(names, shapes, strict=True)), len(feeds)))
    if (key := str(seen)) not in imported.drawn:
        imported.drawn[key] = _answered(imported, feeds)
    given = [imported.other_sample] if imported.other_sample else []
    return [Sample(len(imported.buckets), *pair) for pair in (*imported.drawn[key], *given)]


def resized(sample: Tensors, shapes: Mapping[str, tuple[int, ...]], seed: int = 0) -> Tensors:
    """Inputs of other shapes, drawn from the sample's own values. One that holds a length follows that length."""
    random = np.random.default_rng(seed)
    changes = {old: new for name, shape in shapes.items() for old, new in zip(sample[name].shape, shape, strict=True)}
    result = {}
    for name, shape in shapes.items():
        array = _drawn(sample[name], shape, random)
        longest = int(array.max()) if array.dtype.kind in "iu" and array.ndim < 2 and array.size else 0
        if longest > 1 and changes.get(longest, longest) != longest:
            array = np.asarray(array.astype(np.int64) * changes[longest] // longest, array.dtype)
        result[name] = array
    return result


def _drawn(array: Array, shape: tuple[int, ...], random: np.random.Generator) -> Array:
    if not array.size:
        return np.asarray(random.standard_normal(shape) if array.dtype.kind == "f" else np.ones(shape), array.dtype)
    for axis, (old, new) in enumerate(zip(array.shape, shape, strict=True)):
        if new != old:
            array = array.take(np.append(np.arange(min(old, new)), random.integers(0, old, max(0, new - old))), axis)
            # Samples that are copies of one another would hide a kernel that mixes them up.
            if old == 1 and new > 1 and array.ndim > axis + 1:
                parts = np.moveaxis(array, axis, 0)
                parts[1:] = parts[1:, ..., ::-1].copy()
    return np.array(array, order="C")


def _near(general: General, start: Dims, wanted: Dims) -> Dims:
    """From sizes that it takes, one dimension after another goes as near to the wanted size as it can.

    Those of one size go together first, since the model may need them to be equal.
    """
    dims = dict(start)
    alike = [tuple(other for other in wanted if start[other] == start[name]) for name in wanted]
    for group in (*(group for group in dict.fromkeys(alike) if group[1:]), *((name,) for name in wanted)):
        tries = (dims | dict.fromkeys(group, size) for size in _around(general, group[0], wanted[group[0]]))
        dims = next(filter(general.takes, tries), dims)
    return dims


def _around(general: General, name: str, size: int) -> Iterator[int]:
    span = general.ranges[name]
    for distance in range(_SEARCHED_SIZES):
        yield from (other for sign in (1, -1) if (other := span.nearest(size) + sign * distance * span.step) > 0)


def _answered(imported: Imported, feeds: list[Tensors]) -> list[tuple[Tensors, Tensors]]:
    with suppress(InputError):
        expected, source = reference_outputs(imported.original, feeds) if feeds else ([], "onnxruntime")
        # onnx's evaluator makes up a value where ONNX Runtime refuses.
        if source in ("onnxruntime", imported.reference):
            return list(zip(feeds, expected, strict=True))
    return [pair for feed in feeds for pair in _answered(imported, [feed])] if len(feeds) > 1 else []
