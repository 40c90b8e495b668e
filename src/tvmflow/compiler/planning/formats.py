"""Gives layers other number formats: for good, or each behind a switch that a run sets."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from tvmflow.compiler import sizes
from tvmflow.compiler.passes import HostStep, KernelStep
from tvmflow.compiler.planning.program import HostCall, Instruction, Program
from tvmflow.kernels import TensorType
from tvmflow.kernels.formats import formats_for, with_format
from tvmflow_runtime.hardware import Hardware

FLOAT = "float32"
# The first input of a switched program: for each layer, the position of its format among those on offer.
SWITCHES = "tvmflow.formats"


def with_formats(program: Program, formats: Mapping[str, str], hardware: Hardware) -> Program:
    """A layer keeps float32 where its task cannot take its format."""
    if not formats:
        return program
    return _rewritten(program, lambda step: [_in_format(step, formats.get(step.name, FLOAT), hardware)])


def switched(program: Program, offers: Mapping[str, Sequence[str]], hardware: Hardware) -> Program:
    """Each of these layers once in each of its formats. A run calls the one that the input SWITCHES names."""
    count = max(map(len, offers.values()))
    symbols = {layer: sizes.symbol(f"#format{number}", 0, 0, count) for number, layer in enumerate(offers)}

    def alternatives(step: KernelStep) -> list[KernelStep]:
        if step.name not in offers:
            return [step]
        # No kernel is called for an extent of 0.
        return [
            replace(
                _in_format(step, name, hardware),
                name=call_name(step.name, name),
                extent=step.extent * sizes.equal(symbols[step.name], position),
            )
            for position, name in enumerate(offers[step.name])
        ]

    port = {SWITCHES: TensorType((len(offers),), "int64")}
    attributes = {"symbols": list(symbols.values()), "message": b"a layer has no format {}"}
    read = HostCall(HostStep("ReadSizes", SWITCHES, (SWITCHES,), (), attributes, {}), {})
    general = program.general and replace(program.general, inputs=((len(offers),), *program.general.inputs))
    return replace(
        program,
        inputs=port | program.inputs,
        types=port | program.types,
        steps=[read, *_rewritten(program, alternatives).steps],
        checks={},
        is_dynamic=True,
        general=general,
    )


def call_name(layer: str, number_format: str) -> str:
    return f"{layer} in {number_format}"


def steering_layers(program: Program) -> set[str]:
    """Those whose results decide a size, a branch or the end of a loop."""
    layers: set[str] = set()
    _steering(program, set(), layers)
    return layers


def _steering(program: Program, outputs: set[str], layers: set[str]) -> set[str]:
    """The tensors on which the host's decisions or these outputs depend. Their layers are added to `layers`."""
    needed = set(map(program.owner, outputs))
    for step in reversed(program.steps):
        if not isinstance(step, HostCall):
            if needed & set(map(program.owner, (step.output,) if isinstance(step, KernelStep) else step.outputs)):
                layers.add(step.name)
                needed.update(map(program.owner, step.inputs))
            continue
        host = step.step
        is_needed = bool(needed & set(map(program.owner, host.outputs)))
        needed.update(map(program.owner, host.inputs[: {"ReadSizes": 1, "If": 1, "Loop": 2}.get(host.op, 0)]))
        for region in step.regions.values():
            condition = list(region.outputs)[:1] if host.op == "Loop" and host.inputs[1] else []
            inner = _steering(region, set(region.outputs if is_needed else condition), layers)
            # A body's first two inputs are the host's own.
            if inner & set(list(region.inputs)[2 * (host.op == "Loop") :]):
                if host.op == "Loop":  # a state is the last trip's output
                    _steering(region, set(region.outputs), layers)
                needed.update(map(program.owner, host.inputs))
    return needed


def _in_format(step: KernelStep, name: str, hardware: Hardware) -> KernelStep:
    if name not in formats_for(step.task, hardware):
        return step
    return replace(step, task=with_format(step.task, name, hardware))


def _rewritten(program: Program, change: Callable[[KernelStep], Sequence[KernelStep]]) -> Program:
    steps: list[Instruction | HostCall] = []
    for step in program.steps:
        if isinstance(step, HostCall):
            steps.append(HostCall(step.step, {name: _rewritten(r, change) for name, r in step.regions.items()}))
        else:
            steps += change(step) if isinstance(step, KernelStep) else [step]
    return replace(program, steps=steps)
