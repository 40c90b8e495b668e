"""Writes a bundle's host program: the tables of the runtime's program.h, from the manifest and the kernel graph."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from tvmflow.compiler.codegen.c_text import array, braces, kernel_name, literal
from tvmflow.compiler.codegen.script_steps import scripted
from tvmflow.compiler.codegen.state_tables import role, streaming
from tvmflow.compiler.codegen.variant import SCALAR, Variant, axis_name, operand
from tvmflow_runtime.general import Expression, General, calls_of
from tvmflow_runtime.machine import LINUX_NAMES
from tvmflow_runtime.manifest import TYPE_NUMBERS, WEIGHTS, Manifest

Graph = Mapping[str, Any]
_EMBEDDED = f"""
__asm__(".pushsection .rodata\\n.balign 64\\n.hidden tvmflow_weights\\n"
        "tvmflow_weights:\\n.incbin \\"{WEIGHTS}\\"\\n.byte 0\\n.popsection");
extern const char tvmflow_weights[] __attribute__((visibility("hidden")));
PACKED(main) {{ return run_embedded(tvmflow_weights, arguments, count, result); }}
"""


def host_source(manifest: Manifest, graph: Graph, embed_weights: bool = False) -> str:
    """With `embed_weights`, the library also gets `main`, and is compiled in the bundle's folder."""
    variants = [_bucket(manifest, number, bucket) for number, bucket in enumerate(graph["buckets"])]
    parts = list(graph["buckets"])
    if general := manifest.general:
        parts.append(part := graph["general"])
        is_script = "steps" in part
        variants.append(
            scripted(manifest, part, general.index_ranges)
            if is_script
            else _format_1_general(manifest, general, part["calls"])
        )
    calls = [call for part in parts for call in (calls_of(part["steps"]) if "steps" in part else part.get("calls", ()))]
    lines = ['#include "program.h"', f"int pool_tuned_threads = {manifest.threads};"]
    lines += (f"Packed {kernel_name(symbol)};" for symbol in dict.fromkeys(call["kernel"] for call in calls))
    lines += (line for number, variant in enumerate(variants) for line in variant.functions(f"plan_{number}"))

    ports = len(manifest.inputs) + len(manifest.outputs)
    program = braces(
        _info(manifest),
        array("Input", _inputs(manifest)),
        literal(manifest.accepted_shapes),
        array("Feature", [*_features(manifest), "{0}"]),
        len(variants),
        max(variant.size_count for variant in variants),
        1 + ports + max(variant.working_buffers for variant in variants),
        array("Variant", (variant.initialiser(f"plan_{number}") for number, variant in enumerate(variants))),
        streaming(manifest),
    )
    lines.append(f"const Program program = {program};")
    for number, bucket in enumerate(manifest.buckets):
        if "calls" not in graph["buckets"][number]:
            continue
        shaped = [
            np.broadcast_to(np.zeros((), p.dtype), p.shapes[number]) for p in (*manifest.inputs, *manifest.outputs)
        ]
        least = array("int64_t", [manifest.weights_bytes, *(port.nbytes for port in shaped), bucket.arena_bytes])
        lines.append(
            f"PACKED(graph_{number}) {{ return run_bucket(program.variants + {number}, {least}, arguments, count); }}"
        )
    return "\n".join([*lines, _EMBEDDED * embed_weights])


def _bucket(manifest: Manifest, number: int, bucket: Graph) -> Variant:
    if "steps" in bucket:
        return scripted(manifest, bucket, manifest.buckets[number].index_ranges)
    if "calls" not in bucket:  # the general build runs it
        return Variant(conditions=["0"])
    variant, inputs = Variant(), len(manifest.inputs)
    variant.take(manifest.input_shapes[number])
    buffers = {("input", port.name): 1 + n for n, port in enumerate(manifest.inputs)}
    buffers |= {("output", port.name): 1 + inputs + n for n, port in enumerate(manifest.outputs)}
    spaces = {"weights": 0, "arena": 1 + len(buffers)}

    def buffer(tensor: Graph) -> int:
        return spaces[tensor["space"]] if tensor["space"] in spaces else buffers[tensor["space"], tensor["name"]]

    def placed(tensor: Graph) -> str:
        return operand(buffer(tensor), tensor["offset"], tensor["size"], tensor["dtype"])

    variant.output_shapes = [variant.add_sizes(port.shapes[number]) for port in manifest.outputs]
    variant.working_bytes = variant.add_sizes([int(bucket["arena_bytes"])])
    for call in bucket["calls"]:
        variant.add_call(call["kernel"], [placed(tensor) for tensor in (*call["reads"], *call["writes"])])
    variant.copies = [braces(placed(copy["from"]), buffer(copy["to"]) - 1 - inputs) for copy in bucket["copies"]]
    variant.checks = [braces(placed(c["flag"]), literal(c["message"])) for c in bucket.get("checks", ())]
    variant.add_index_ranges(manifest, manifest.buckets[number].index_ranges)
    return variant


def _format_1_general(manifest: Manifest, general: General, calls: Sequence[Graph]) -> Variant:
    """It has no script: the manifest describes its memory."""
    variant = Variant()
    equal: list[tuple[Expression, Expression]] = [
        (axis_name(number, axis), size) for number, axis, size in variant.take(general.inputs)
    ] + [*general.guards]
    for name, span in general.ranges.items():
        equal.append((("max", span.least, ("min", span.most, name)), name))
        equal.append((("*", span.step, ("//", ("+", name, -span.least), span.step)), ("+", name, -span.least)))
    for a, b in equal:
        variant.segments[0].append(f"if (sizes[{variant.size(a)}] != sizes[{variant.size(b)}]) return 0;")
    variant.output_shapes = [variant.add_sizes(output.shape) for output in general.outputs]

    first_check = 1 + len(manifest.inputs) + len(manifest.outputs)
    working: list[Expression] = [1] * len(general.checks)
    for table in general.tables:
        width, stored, shape = (
            np.dtype(table.dtype).itemsize,
            *map(variant.add_sizes, (table.stored_shape, table.shape)),
        )
        variant.tables.append(braces(first_check + len(working), width, table.offset, stored, shape))
        working.append(_folded("*", [width, *table.shape]))
    working += [_folded("max", tenants) for tenants in general.scratch]
    variant.working_bytes, variant.working_buffers = variant.add_sizes(working), len(working)

    def placed(argument: Graph) -> str:
        if "size" in argument:
            return operand(SCALAR, variant.size(general.sizes[argument["size"]]))
        return operand(1 + argument["buffer"]) if "buffer" in argument else operand(0, argument["offset"])

    for call in calls:
        variant.add_call(call["kernel"], list(map(placed, call["arguments"])))
    copied = ((number, output.copy_of) for number, output in enumerate(general.outputs))
    variant.copies = [braces(operand(1 + source), number) for number, source in copied if source is not None]
    for own, check in enumerate(general.checks, first_check):
        flag = operand(own if check.copy_of is None else 1 + check.copy_of)
        variant.checks.append(braces(flag, literal(check.text), variant.add_sizes(check.bounds)))
    variant.add_index_ranges(manifest, general.index_ranges)
    return variant


def _info(manifest: Manifest) -> str:
    sides = (manifest.inputs, manifest.outputs)
    ports = (
        array("TvmflowPort", (braces(literal(p.name), TYPE_NUMBERS[p.dtype], role(manifest, p, not n)) for p in side))
        for n, side in enumerate(sides)
    )
    name = literal(manifest.name)
    return braces("TVMFLOW_ABI_VERSION", manifest.threads, name, manifest.weights_bytes, *map(len, sides), *ports)


def _inputs(manifest: Manifest) -> Iterator[str]:
    for port in manifest.inputs:
        fixed = []
        if port.fixed is not None:
            fault = f"input {port.name!r} decides a shape, and the bundle was built for {list(port.fixed)} only"
            fixed = [np.array(port.fixed, port.dtype).tobytes(), fault.encode(errors="replace")]
        yield braces(literal(repr(port.name)), *map(literal, fixed))


def _features(manifest: Manifest) -> Iterator[str]:
    for feature in sorted({*manifest.hardware.features, *manifest.cpu_features}):
        flag = LINUX_NAMES[manifest.hardware.architecture].get(feature, feature)
        fault = f"{manifest.name} needs a processor with {feature}, and /proc/cpuinfo does not list {flag}"
        yield braces(literal(f" {flag} "), literal(fault))


def _folded(operation: str, terms: Sequence[Expression]) -> Expression:
    half = len(terms) // 2
    return (operation, _folded(operation, terms[:half]), _folded(operation, terms[half:])) if half else terms[0]
