"""Builds a loop: a Loop node with the sizes that hold in every iteration, or copies of its body."""

import contextlib
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tvmflow.compiler import sizes
from tvmflow.compiler.frontend.graph import Graph
from tvmflow.compiler.frontend.limits import MAX_ITERATIONS, check_node_count
from tvmflow.compiler.frontend.sequences import EARLIER, OpenSequence, Ragged, Stacked
from tvmflow.compiler.frontend.values import Region, Value
from tvmflow.compiler.sizes import Dim
from tvmflow.support.errors import UnsupportedError

# From the iteration and the states to whether to go on, the next states, and the tensors to collect.
Body = Callable[..., Sequence[Any]]
# The last states, and for each collected tensor the sequence of them.
Results = tuple[list[Any], list[Any]]

# Up to here, copies of the body cost little to build, and their kernels fuse.
_SHORT = 8
# Up to here, copies are also worth it where they keep all sizes fixed, which a GPU needs.
_MODERATE = 128
# Of a loop that may end early. It only steers tuning.
_TYPICAL_TRIPS = 16


def repeat(g: Graph, count: Value | None, going: Value, states: Sequence[Any], body: Body) -> Results:
    def unrolled(limit: int) -> Results | None:
        with contextlib.suppress(UnsupportedError):
            with g.region() as copies:
                results = _unroll(g, count, going, states, body, limit)
            if results:
                g.adopt(copies)
            return results
        return None

    fixed = count.ints[0] if count and count.is_constant else None
    may_unroll = going.is_constant and (count is None or fixed is not None)
    if may_unroll and (fixed or 0) <= _SHORT and (results := unrolled(_SHORT)):
        return results
    had_symbols = g.has_symbols
    try:
        with g.region() as region:
            rolled = _roll(g, count, going, states, body)
    except UnsupportedError:
        g.has_symbols = had_symbols
        # A rank may change, or a rule may need the iteration as a constant.
        if may_unroll and (results := unrolled(MAX_ITERATIONS)):
            return results
        raise
    if may_unroll and g.has_symbols and not had_symbols and (fixed or 0) <= _MODERATE:
        g.has_symbols = False
        if results := unrolled(_MODERATE):
            return results
        g.has_symbols = True
    g.adopt(region)
    return rolled


def _unroll(
    g: Graph, count: Value | None, going: Value, states: Sequence[Any], body: Body, limit: int
) -> Results | None:
    """None if the loop runs longer, or not at all, or if only a run knows how long."""
    steps: list[Sequence[Value]] = []
    for index in range(count.ints[0]) if count else itertools.count():
        if not going.is_constant:
            return None
        if not going.array.item():
            break
        if index == limit:
            return None
        visited = g.visited
        going, *results = body(g.constant(index, np.int64), *states)
        if count and count.ints[0] <= limit and going.is_constant:
            check_node_count(g.visited + (g.visited - visited) * (count.ints[0] - index - 1))
        states, collected = results[: len(states)], results[len(states) :]
        steps.append(collected)
    return (list(states), list(map(list, zip(*steps, strict=True)))) if steps else None


def _roll(g: Graph, count: Value | None, going: Value, states: Sequence[Any], body: Body) -> Results:
    tensors = {number: state for number, state in enumerate(states) if isinstance(state, Value)}
    if any(not isinstance(state, Value | list | OpenSequence) for state in states):
        raise UnsupportedError("an empty optional as a loop's state is not supported")
    region, again, appended, scans = _settle(g, tensors, len(states), body)
    initial = list(tensors.values())
    # What is appended to a sequence is collected like a scan output.
    varying = (value for value in dict.fromkeys(appended) if sizes.symbols(*value.shape) & region.symbols)
    ragged = {value: _carry(g, region, value, initial) for value in varying}
    even = list(dict.fromkeys([*(value for value in appended if value not in ragged), *scans]))
    region.outputs += even
    is_counted = count is not None and all(flag.is_constant and flag.array.item() for flag in (going, again))
    trips: Dim = 0
    if count and is_counted and (count.is_constant or count.entries is not None):
        trips = sizes.larger(count.dims[0], 0)
        count = g.sizes(trips)
    elif even or ragged:
        trips = g.new_symbol(_TYPICAL_TRIPS)
    if ragged and not even:  # only a scan output tells the number of trips
        even.append(region.inputs[0])
        region.outputs.append(region.inputs[0])
    types = [(value.dtype, value.shape) for value in region.inputs[2:]]
    for value in even:
        row = (g.new_symbol(max(sizes.hint(n), 1)) if sizes.symbols(n) & region.symbols else n for n in value.shape)
        types.append((value.dtype, (trips, *row)))
    inputs = [count and count.reshape(), None if is_counted else going.reshape(), *initial]
    made = g.add("Loop", inputs, {"body": region}, types)

    stacks = {value: Stacked(whole) for value, whole in zip(even, made[len(initial) :], strict=True)}
    pieces = {value: Ragged(made[n], made[n + 1].shape, axes, trips) for value, (n, axes) in ragged.items()}
    finals, added = dict(zip(tensors, made, strict=False)), (pieces.get(value) or stacks[value] for value in appended)
    results = [finals.get(n) or OpenSequence.of(state).extended(next(added)) for n, state in enumerate(states)]
    return results, [OpenSequence((stacks[value],)) for value in scans]


def _settle(
    g: Graph, tensors: dict[int, Value], count: int, body: Body
) -> tuple[Region, Value, list[Value], list[Value]]:
    """Cleans the body again and again, with a new symbol for each axis of a state that was seen to change.

    Returns it, whether it goes on, what it appends to the states that are sequences, and its scan outputs.
    """
    typical: dict[tuple[int, int], int] = {}
    while True:
        with g.region() as region:
            formal = {}
            for number, state in tensors.items():
                shape = (
                    g.new_symbol(typical[number, a]) if (number, a) in typical else n for a, n in enumerate(state.shape)
                )
                formal[number] = Value(g, state.dtype, tuple(shape))
            region.inputs = [Value(g, np.dtype(np.int64), ()), Value(g, np.dtype(np.bool_), ()), *formal.values()]
            given = [formal.get(number) or OpenSequence((EARLIER,)) for number in range(count)]
            again, *results = body(region.inputs[0], *given)
            region.outputs = [again.reshape(), *(results[number] for number in formal)]
        changes = {}
        for number, before in formal.items():
            after = results[number]
            if not isinstance(after, Value) or (after.dtype, after.rank) != (before.dtype, before.rank):
                raise UnsupportedError("a state whose rank or type changes is not supported")
            for axis, (a, b) in enumerate(zip(before.shape, after.shape, strict=True)):
                if a != b and (number, axis) not in typical:
                    # Only an axis that is typically 1 may be broadcast.
                    changes[number, axis] = 1 if a == 1 else max(sizes.hint(a), sizes.hint(b), 1)
        if not changes:
            appended = [_appended(results[number]) for number in range(count) if number not in formal]
            return region, again, appended, results[count:]
        typical |= changes


def _appended(state: Any) -> Value:
    match state:
        case OpenSequence((earlier, Value() as item)) if earlier is EARLIER:
            return item
    raise UnsupportedError("a sequence as a loop's state is supported only if each iteration appends one tensor")


def _carry(g: Graph, region: Region, item: Value, initial: list[Value]) -> tuple[int, list[int]]:
    """For a tensor whose sizes the body finds out, adds two states: all of them so far, flat, and the last one.

    Returns the first one's position, and the axes that may vary. The first of those lies outermost.
    """
    axes = [axis for axis, size in enumerate(item.shape) if sizes.symbols(size) & region.symbols]
    empty = [0 if axis in axes else size for axis, size in enumerate(item.shape)]
    initial += [g.filled([0], 0, item.dtype), g.filled(empty, 0, item.dtype)]
    with g.region(region):
        typical = [max(sizes.hint(size), 1) for size in item.shape]
        flat = Value(g, item.dtype, (g.new_symbol(_TYPICAL_TRIPS * math.prod(typical)),))
        shape = tuple(g.new_symbol(typical[axis]) if axis in axes else n for axis, n in enumerate(item.shape))
        moved = item.transpose(axes[0], *(axis for axis in range(item.rank) if axis != axes[0]))
        region.inputs += [flat, Value(g, item.dtype, shape)]
        region.outputs += [g.op("Concat", flat, g.reshaped(moved, [item.size]), axis=0), item]
    return len(initial) - 2, axes
