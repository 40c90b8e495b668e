"""Keeps a quantised tensor as bytes where one layer writes it and only layers read it. No result changes."""

from dataclasses import replace

from tvmflow.compiler.passes.plan import HostStep, KernelStep, Plan, Step, ViewStep
from tvmflow.kernels import formula
from tvmflow.kernels.coding import Coding
from tvmflow.kernels.conv import Conv
from tvmflow.kernels.formats import suits_integers


def keep_bytes(plan: Plan) -> Plan:
    codings = {step.output: coding for step in plan.steps if isinstance(step, KernelStep) and (coding := _made(step))}
    codings = {name: coding for name, coding in codings.items() if name not in plan.outputs}
    for step in plan.steps:
        for number, name in enumerate(_inputs(step)):
            if name in codings and not _takes(step, number, codings[name]):
                del codings[name]
    types = {name: plan.types[name]._replace(dtype="uint8") for name in codings}
    return replace(plan, steps=tuple(_coded(step, codings) for step in plan.steps), types=plan.types | types)


def _inputs(step: Step) -> list[str]:
    if isinstance(step, KernelStep | HostStep):
        return list(step.inputs)
    return [step.source] if isinstance(step, ViewStep) else [value.name for value in step.model.graph.input]


def _made(step: KernelStep) -> Coding | None:
    task = step.task
    found = type(task) is Conv and task.grid and not task.placement and formula.last_quantiser(task.epilogue)
    if not found or found.quantiser.high - found.quantiser.low > 255:
        return None
    return Coding(found.step, -int(found.quantiser.low))


def _takes(step: Step, number: int, coding: Coding) -> bool:
    """As the layer's input, whose bytes it multiplies as they are, or as an operand of its epilogue."""
    if not (isinstance(step, KernelStep) and type(task := step.task) is Conv and task.grid):
        return False
    return number > 0 or (suits_integers(task) and not task.gathered and task.grid[:2] == coding)


def _coded(step: Step, codings: dict[str, Coding]) -> Step:
    if not isinstance(step, KernelStep):
        return step
    inputs, output = tuple(map(codings.get, step.inputs)), codings.get(step.output)
    if not any(inputs) and not output:
        return step
    return replace(step, task=step.task.model_copy(update={"codings": (*inputs, output)}))
