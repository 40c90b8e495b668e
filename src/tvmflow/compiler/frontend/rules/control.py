"""Rules for branches and loops."""

from collections.abc import Callable, Sequence
from typing import Any

from tvmflow.compiler.frontend import branches, loops
from tvmflow.compiler.frontend.graph import Graph
from tvmflow.compiler.frontend.rules.movement import axis_of
from tvmflow.compiler.frontend.rules.registry import rule
from tvmflow.compiler.frontend.sequences import OpenSequence
from tvmflow.compiler.frontend.values import Value

# A subgraph: each call adds its nodes once more.
Body = Callable[..., list[Any]]

_BEFORE_START = -(2**63)


@rule("If")
def if_(g: Graph, condition: Value, *, then_branch: Body, else_branch: Body) -> tuple[Any, ...]:
    return tuple(branches.branch(g, branches.condition_of(g, condition), then_branch, else_branch))


@rule("Loop")
def loop(
    g: Graph, count: Value | None = None, condition: Value | None = None, *initial: Any, body: Body
) -> tuple[Any, ...]:
    """As in ONNX Runtime, the body may end a loop that was given no condition."""
    true = g.constant(True)
    states, scans = loops.repeat(g, count, condition or true, initial, lambda i, *states: body(i, true, *states))
    return *states, *(OpenSequence.of(items).stacked(g) for items in scans)


@rule("Scan")
def scan(
    g: Graph,
    *inputs: Value,
    body: Body,
    num_scan_inputs: int,
    scan_input_axes: Sequence[int] = (),
    scan_input_directions: Sequence[int] = (),
    scan_output_axes: Sequence[int] = (),
    scan_output_directions: Sequence[int] = (),
) -> tuple[Value, ...]:
    def setting(values: Sequence[int], index: int) -> int:
        return values[index] if values else 0

    def oriented(x: Value, axis: int, is_backward: int) -> Value:
        return x.slice(axis, -1, _BEFORE_START, -1) if is_backward else x

    scanned = inputs[-num_scan_inputs:]
    axes = [axis_of(setting(scan_input_axes, index), x.rank) for index, x in enumerate(scanned)]
    length = scanned[0].shape[axes[0]]
    for x, axis in zip(scanned, axes, strict=True):
        length = g.same(length, x.shape[axis], "the scanned inputs differ in length")
    sources = [(oriented(x, axes[n], setting(scan_input_directions, n)), axes[n]) for n, x in enumerate(scanned)]

    def step(iteration: Value, *states: Value) -> list[Any]:
        # The iteration is a valid index, so these need no check.
        return [g.constant(True), *body(*states, *(g.keep("Gather", x, iteration, axis=axis) for x, axis in sources))]

    states, scans = loops.repeat(g, g.sizes(length), g.constant(True), inputs[:-num_scan_inputs], step)
    for index, items in enumerate(scans):
        axis = setting(scan_output_axes, index)
        states.append(oriented(OpenSequence.of(items).stacked(g, axis), axis, setting(scan_output_directions, index)))
    return tuple(states)
