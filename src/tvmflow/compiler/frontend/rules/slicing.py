"""Rules for operators that take parts of a tensor."""

import itertools
from collections.abc import Mapping

import numpy as np

from tvmflow.compiler.frontend.graph import Graph
from tvmflow.compiler.frontend.rules.constants import lengths_in
from tvmflow.compiler.frontend.rules.movement import axis_of
from tvmflow.compiler.frontend.rules.registry import rule
from tvmflow.compiler.frontend.size_arithmetic import read_entries
from tvmflow.compiler.frontend.values import Value
from tvmflow.compiler.sizes import (
    MAX,
    Dim,
    Size,
    at_most,
    ceil_div,
    choose,
    equal,
    is_static,
    larger,
    smaller,
    surely_at_most,
)


@rule("Slice")
def slice_(
    g: Graph, x: Value, starts: Value, ends: Value, axes: Value | None = None, steps: Value | None = None
) -> Value:
    """Leaves only the axes that change, with starts inside the tensor."""
    firsts, lasts = (read_entries(value, saturated=True).ravel() for value in (starts, ends))
    spans = {}
    for index, (start, end) in enumerate(zip(firsts, lasts, strict=True)):
        axis = axis_of(axes.ints[index] if axes else index, x.rank)
        if steps and not steps.is_constant:
            x = _stepped(x, axis, start, end, read_entries(steps, saturated=True).ravel()[index])
        else:
            step = steps.ints[index] if steps else 1
            spans[axis] = (*_span(g, x.shape[axis], start, end, step), step)
    return cropped(x, spans)


def _span(g: Graph, length: Dim, start: Dim, end: Dim, step: int) -> tuple[Dim, Dim]:
    """The first position that a slice takes, and how many."""
    if is_static(length, start, end):
        span = range(length)[max(start, -length) : end : step]
        return span.start, len(span)
    if step == 0:
        raise ValueError("a step is 0")

    def placed(position: Dim, low: int, high: Dim) -> Dim:
        if position == 0 and step > 0:  # bounds may not show that a length is no less
            return 0
        if isinstance(position, int) and abs(position) >= MAX:  # an exporter's way to say "to the end"
            return high if position > 0 else smaller(low, high)
        behind, ahead = smaller(larger(position + length, low), high), smaller(position, high)
        if isinstance(position, Size) and surely_at_most(position, 0) and not surely_at_most(position, -1):
            return choose(at_most(0, position), smaller(0, high), behind)
        return choose(at_most(0, position), ahead, behind)

    if step > 0:
        first = placed(start, 0, length)
        count = ceil_div(placed(end, 0, length) - first, min(step, MAX))
    else:
        first = placed(start, 0, length - 1)
        count = ceil_div(first - placed(end, -1, length - 1), min(-step, MAX))
    return first, g.named(larger(count, 0))


def _stepped(x: Value, axis: int, start: Dim, end: Dim, step: Dim) -> Value:
    """A slice whose step only a run knows, and so also its direction."""
    g, length, forwards = x.graph, x.shape[axis], at_most(1, step)
    g.require(1 - equal(step, 0), f"{g.source} has a step of 0")
    (first, count), (last, back) = (_span(g, length, start, end, direction) for direction in (1, -1))
    taken = g.named(ceil_div(choose(forwards, count, back), larger(abs(step), 1)))
    return g.keep("Gather", x, g.iota(taken) * g.sizes(step) + g.sizes(choose(forwards, first, last)), axis=axis)


def cropped(x: Value, spans: Mapping[int, tuple[Dim, Dim, int]]) -> Value:
    """For some axes the first position, the count and the step, which must stay inside the tensor."""
    g = x.graph
    spans = {a: s for a, s in spans.items() if s != (0, x.shape[a], 1) and not (s[1] == x.shape[a] and s[1] in (0, 1))}
    if not spans:
        return x
    starts, shape, steps = zip(*(spans.get(axis, (0, n, 1)) for axis, n in enumerate(x.shape)), strict=True)
    if 0 in shape:
        return g.filled(shape, 0, x.dtype)
    if x.is_static and is_static(*starts, *shape):
        ends = {axis: min(first + count * step, x.shape[axis]) for axis, (first, count, step) in spans.items()}
        kept = [(starts[a], end if end >= 0 else -x.shape[a] - 1, a, steps[a]) for a, end in ends.items()]
        return g.keep("Slice", x, *map(list, zip(*kept, strict=True)))
    steps = tuple(1 if n == 1 else max(-MAX, min(step, MAX)) for n, step in zip(shape, steps, strict=True))
    return g.add("Crop", [x], {"starts": list(starts), "steps": list(steps)}, [(x.dtype, shape)])[0]


@rule("Split")
def split(
    g: Graph, x: Value, sizes: Value | None = None, *, axis: int = 0, num_outputs: int | None = None, outputs: int
) -> tuple[Value, ...]:
    axis = axis_of(axis, x.rank)
    length, count = x.shape[axis], num_outputs or outputs
    if sizes:
        lengths = lengths_in(sizes)
        if is_static(length, *lengths) and sum(lengths) != length:
            raise ValueError(f"the sizes {lengths} do not add up to {length}")
        g.same(sum(lengths), length, f"{g.source} has parts that add up to {{}}, and not to {{}}")
        ends = list(itertools.accumulate(lengths))
    else:
        ends = [smaller(ceil_div(length, count) * part, length) for part in range(1, count)] + [length]
    spans = zip([0, *ends], ends, strict=False)
    return tuple(cropped(x, {axis: (start, end - start, 1)}) for start, end in spans)


@rule("Gather")
def gather(g: Graph, x: Value, indices: Value, *, axis: int = 0) -> Value:
    axis = axis_of(axis, x.rank)
    length = x.shape[axis]
    indices = indices_into(_unwrapped(indices, length), length)
    is_one = indices.size == 1 and (indices.entries is not None or (indices.is_constant and isinstance(length, Size)))
    if is_one:
        (index,) = indices.dims
        row = cropped(x, {axis: (index + at_most(index, -1) * length, 1, 1)})
        return g.reshaped(row, (*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :]))
    if indices.is_constant and indices.size:
        places = indices.array.astype(np.int64)
        if isinstance(length, int):
            indices = g.constant(places % max(length, 1))
        else:
            indices = g.constant(places < 0, np.int64) * length + g.constant(places) if places.min() < 0 else indices
    return g.keep("Gather", x, indices, axis=axis)


def indices_into(indices: Value, length: Dim) -> Value:
    """Demands that they lie on an axis of this length. Negative ones count from its end."""
    return indices.graph.within(indices, -length, length - 1)


def _unwrapped(indices: Value, length: Dim) -> Value:
    """Keras adds the length to negative indices, as Gather does anyway. That would hide the input's valid range."""
    negative, wrapped, plain = (indices.input_of("Where", position) for position in range(3))

    def is_number(value: Value | None, number: Dim) -> bool:
        return bool(value and value.is_constant and value.rank == 0 and value.array.item() == number)

    if not (negative and wrapped and plain and (compared := negative.input_of("Less"))):
        return indices
    source = compared.input_of("Cast") if compared.dtype.kind == "f" else compared
    same = source is plain and wrapped.input_of("Add") is plain
    return (
        plain
        if same and is_number(negative.input_of("Less", 1), 0) and is_number(wrapped.input_of("Add", 1), length)
        else indices
    )
