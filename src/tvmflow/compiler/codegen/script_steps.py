"""Turns a script into a variant's steps: blocks become jumps, and sizes are computed as early as they can be."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from tvmflow.compiler.codegen.c_text import literal
from tvmflow.compiler.codegen.script import Step, changed_symbols
from tvmflow.compiler.codegen.variant import SCALAR, Variant, axis_name, operand
from tvmflow.compiler.sizes import MAX
from tvmflow_runtime.general import Expression, spell
from tvmflow_runtime.manifest import Manifest


def scripted(manifest: Manifest, script: Mapping[str, Any], index_ranges: Mapping[str, Sequence[int]]) -> Variant:
    variant, steps = Variant(), script["steps"]
    for symbol in script["symbols"]:
        variant.position_of(symbol)
    demands = list(_input_demands(manifest, script, variant.take(script["inputs"])))
    # What the inputs' shapes alone decide is checked before any memory is sized by them.
    early = [step for step in steps if step["op"] == "require" and _is_known(variant, step["holds"], *step["values"])]
    _add_all(variant, demands + early)
    variant.prepared_steps = len(variant.steps)
    variant.add_index_ranges(manifest, index_ranges)
    late = []
    for shape in script["outputs"]:
        variant.output_shapes.append(variant.add_sizes([size if _is_known(variant, size) else -1 for size in shape]))
        late += [(n, s) for n, s in enumerate(shape, variant.size_count - len(shape)) if not _is_known(variant, s)]
    _add_all(variant, [step for step in steps if not any(step is other for other in early)])
    for position, size in late:
        variant.add_step("SET", number=position, size=variant.size(size))
    variant.working_buffers = max(1, script["buffers"] - len(manifest.inputs) - len(manifest.outputs))
    return variant


def _is_known(variant: Variant, *expressions: Expression) -> bool:
    return all(
        part in variant.bound_in if isinstance(part, str) else isinstance(part, int) or _is_known(variant, *part[1:])
        for part in expressions
    )


def _input_demands(
    manifest: Manifest, script: Mapping[str, Any], tied: Sequence[tuple[int, int, Expression]]
) -> Iterator[Step]:
    def demand(number: int, axis: int, size: Expression, low: Expression, high: Expression, rule: str) -> Step:
        above, below = (
            ("max", 0, ("min", 1, ("+", 1, ("+", a, ("*", -1, b))))) for a, b in ((size, low), (high, size))
        )
        message = f"input {manifest.inputs[number].name!r} has the size {{}} on axis {axis}, and {rule}"
        return {"op": "require", "holds": ("min", above, below), "message": message, "values": [size, low]}

    for name, (low, high) in script["dimensions"].items():
        number, axis = next((n, shape.index(name)) for n, shape in enumerate(script["inputs"]) if name in shape)
        span = f"at least {low}" if high >= MAX else f"from {low} to {high}"
        yield demand(number, axis, name, low, high, f"the bundle takes {name} {span}")
    for number, axis, size in tied:
        yield demand(number, axis, axis_name(number, axis), size, size, f"must have {spell(size)}, which is {{}}")


def _add_all(variant: Variant, steps: Iterable[Step]) -> None:
    for step in steps:
        _add(variant, step)


def _add(variant: Variant, step: Step) -> None:
    size = variant.size
    match step["op"]:
        case "call":
            arguments = step["arguments"]
            variant.add_call(
                step["kernel"], [operand(SCALAR, size(a["size"])) if "size" in a else _at(a) for a in arguments]
            )
        case "reserve":
            variant.add_step("GROW" if step["keeps"] else "RESERVE", [_at(step)], size=size(step["bytes"]))
        case "copy":
            variant.add_step(
                "COPY", [_at(step), _at(step["source"])], size=size(step["bytes"]), number=size(step["at"])
            )
        case "extend":
            names = ("runs", "row_bytes", "past", "length", "kept", "reserves")
            values, (spare,) = variant.add_sizes([step[name] for name in names]), step["symbols"]
            variant.add_step(
                "EXTEND", [_at(step), _at(step["source"])], values=values, number=variant.position_of(spare)
            )
            _changed(variant, [spare])
        case "write":
            variant.add_step("WRITE", [_at(step)], values=variant.add_sizes(step["values"]))
        case "require":
            values = variant.add_sizes(step["values"])
            variant.add_step("REQUIRE", size=size(step["holds"]), message=literal(step["message"]), values=values)
        case "read":
            for number, symbol in enumerate(step["symbols"]):
                source = _at(step["source"], step["dtype"], number * np.dtype(step["dtype"]).itemsize)
                variant.add_step("READ", [source], number=variant.position_of(symbol))
            _changed(variant, step["symbols"])
        case "set":
            for symbol, position in zip(step["symbols"], list(map(size, step["values"])), strict=True):
                variant.add_step("SET", number=variant.position_of(symbol), size=position)
            _changed(variant, step["symbols"])
        case "if":
            jump, before = variant.add_step("JUMP_UNLESS", size=size(step["condition"])), dict(variant.bound_in)
            _add_all(variant, step["then"])
            if step["otherwise"]:
                jump["number"] = len(variant.steps) + 1
                jump = variant.add_step("JUMP")
                variant.bound_in = dict(before)
                _add_all(variant, step["otherwise"])
            jump["number"], variant.bound_in = len(variant.steps), before
            _changed(variant, list(changed_symbols([step])))
        case "while":
            start = len(variant.steps)
            _changed(variant, list(changed_symbols(step["body"])))
            jump, before = variant.add_step("JUMP_UNLESS", size=size(step["condition"])), dict(variant.bound_in)
            _add_all(variant, step["body"])
            variant.add_step("JUMP", number=start)
            jump["number"], variant.bound_in = len(variant.steps), before


def _at(place: Step, dtype: str = "uint8", offset: int = 0) -> str:
    buffer, start = (1 + place["buffer"], 0) if "buffer" in place else (0, place["offset"])
    return operand(buffer, start + offset, dtype=dtype)


def _changed(variant: Variant, symbols: Sequence[str]) -> None:
    """Start the segment that computes what depends on them."""
    if symbols:
        for symbol in symbols:
            variant.position_of(symbol)
            variant.bound_in[symbol] = len(variant.segments)
        variant.add_step("EVALUATE", number=len(variant.segments))
        variant.segments.append([])
