"""Rules that resolve sequences and optionals while compiling."""

from collections.abc import Callable
from typing import Any

import onnx

from tvmflow.compiler.frontend.graph import Graph
from tvmflow.compiler.frontend.rules.movement import axis_of
from tvmflow.compiler.frontend.rules.registry import require, rule
from tvmflow.compiler.frontend.sequences import OpenSequence, Stacked
from tvmflow.compiler.frontend.values import Value

Items = list[Value] | OpenSequence


def _listed(g: Graph, items: Items) -> list[Value]:
    return items.items(g) if isinstance(items, OpenSequence) else list(items)


@rule("SequenceConstruct")
def sequence_construct(g: Graph, *items: Value) -> list[Value]:
    return list(items)


@rule("SequenceEmpty")
def sequence_empty(g: Graph, *, dtype: int = 1) -> list[Value]:
    return []


@rule("SequenceAt")
def sequence_at(g: Graph, items: Items, position: Value) -> Value:
    if isinstance(items, list) and (position.is_constant or len({item.shape for item in items}) != 1):
        return items[position.ints[0]]
    return OpenSequence.of(items).at(g, position)


@rule("SequenceLength")
def sequence_length(g: Graph, items: Items) -> Value:
    return g.sizes(OpenSequence.of(items).length)


@rule("SequenceInsert")
def sequence_insert(g: Graph, items: Items, item: Value, position: Value | None = None) -> Items:
    if isinstance(items, OpenSequence) and not position:
        return items.extended(item)
    items = _listed(g, items)
    items.insert(position.ints[0] if position else len(items), item)
    return items


@rule("SequenceErase")
def sequence_erase(g: Graph, items: Items, position: Value | None = None) -> list[Value]:
    rest = _listed(g, items)
    del rest[position.ints[0] if position else -1]
    return rest


@rule("SequenceMap")
def sequence_map(g: Graph, *inputs: Any, body: Callable[..., list[Any]]) -> tuple[list[Value], ...]:
    given: list[Any] = [x if isinstance(x, Value) else _listed(g, x) for x in inputs]
    steps = [body(*(x[index] if isinstance(x, list) else x for x in given)) for index in range(len(given[0]))]
    return tuple(map(list, zip(*steps, strict=True)))


@rule("SplitToSequence")
def split_to_sequence(g: Graph, x: Value, sizes: Value | None = None, *, axis: int = 0, keepdims: int = 1) -> Items:
    axis = axis_of(axis, x.rank)
    if sizes and sizes.rank:
        return g.apply("Split", [x, sizes], {"axis": axis}, sizes.size)
    if (step := sizes.ints[0] if sizes else 1) == 1:
        return OpenSequence((Stacked(g.op("Unsqueeze", x, [axis + 1]) if sizes or keepdims else x, axis),))
    return [x.slice(axis, start, start + step) for start in range(0, x.shape[axis], step)]


@rule("ConcatFromSequence")
def concat_from_sequence(g: Graph, items: Items, *, axis: int, new_axis: int = 0) -> Value:
    return OpenSequence.of(items).stacked(g, axis) if new_axis else OpenSequence.of(items).joined(g, axis)


@rule("Optional", "OptionalGetElement")
def optional(op: str, g: Graph, item: Any = None, *, type: onnx.TypeProto | None = None) -> Any:
    require(item is not None or op == "Optional", "taking the element of an empty optional")
    return item


@rule("OptionalHasElement")
def optional_has_element(g: Graph, item: Any = None) -> Value:
    return g.constant(item is not None)
