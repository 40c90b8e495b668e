"""A plan as nothing but calls on named tensors: stock steps lowered and views resolved."""

import logging
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import onnx

from tvmflow.compiler import passes
from tvmflow.compiler.backends import lowering_for, resolve
from tvmflow.compiler.backends.stock import StockCall
from tvmflow.compiler.frontend import Bucket, Imported
from tvmflow.compiler.frontend.checks import checks_of, index_ranges_of
from tvmflow.compiler.frontend.protos import is_dynamic, type_of
from tvmflow.compiler.options import DEFAULT_OPTIONS, CompileOptions
from tvmflow.compiler.passes import HostStep, KernelStep, ViewStep
from tvmflow.compiler.passes.relax_passes import relax_passes
from tvmflow.compiler.planning.general import describe, general_model
from tvmflow.compiler.planning.phases import REPLY, phases
from tvmflow.kernels import Array, Task, TensorType
from tvmflow.kernels.stock_task import StockTask
from tvmflow.support.errors import InputError
from tvmflow_runtime.general import General
from tvmflow_runtime.hardware import Hardware

log = logging.getLogger(__name__)

Instruction = KernelStep | StockCall


class HostCall(NamedTuple):
    step: HostStep
    regions: dict[str, "Program"]


@dataclass(eq=False)
class Program:
    inputs: dict[str, TensorType]
    outputs: dict[str, TensorType]
    steps: list[Instruction | HostCall] = field(default_factory=list)
    types: dict[str, TensorType] = field(default_factory=dict)
    constants: dict[str, Array] = field(default_factory=dict)
    views: dict[str, str] = field(default_factory=dict)
    # Bool scalars that are true when a run has failed, each with its message. The first that is true tells the cause.
    checks: dict[str, str] = field(default_factory=dict)
    # Inclusive bounds of inputs, which the caller must check.
    index_ranges: dict[str, tuple[int, int]] = field(default_factory=dict)

    # Whether it has symbolic sizes, branches or loops, and so no fixed layout.
    is_dynamic: bool = False
    # Set for the general build.
    general: General | None = None

    @property
    def instructions(self) -> list[Instruction]:
        """Every call of a kernel, those of its regions too."""
        found: list[Instruction] = []
        for step in self.steps:
            found += (
                [i for r in step.regions.values() for i in r.instructions] if isinstance(step, HostCall) else [step]
            )
        return found

    @property
    def cache_axes(self) -> dict[str, int]:
        """The inputs that it extends in place, each with its axis."""
        hosted = (step.step for step in self.steps if isinstance(step, HostCall))
        return {step.inputs[0]: step.attributes["axis"] for step in hosted if step.op == "Extend"}

    @property
    def results(self) -> dict[str, TensorType]:
        """All that a run writes for its caller: the outputs, then the checks."""
        return self.outputs | dict.fromkeys(self.checks, TensorType((), "bool"))

    def owner(self, name: str) -> str:
        """The tensor whose bytes `name` stands for."""
        while name in self.views:
            name = self.views[name]
        return name


def tensors_of(step: Instruction) -> tuple[list[tuple[str, TensorType]], list[tuple[str, TensorType]]]:
    """What a call reads and what it writes, as the flat tensors that kernels take."""
    outputs = (step.output,) if isinstance(step, KernelStep) else step.outputs
    flat = [TensorType((t.size,), t.dtype) for t in (*step.task.input_types, step.task.output_type)]
    tensors = list(zip((*step.inputs, *outputs), flat, strict=True))
    return tensors[: len(step.inputs)], tensors[len(step.inputs) :]


def make_program(
    model: onnx.ModelProto,
    hardware: Hardware,
    options: CompileOptions,
    within: HostStep | None = None,
    state: Mapping[str, str] = {},
) -> Program:
    """`within` is the step whose region the model is."""
    is_fragile = bool(within and within.is_fragile)
    plan = passes.make_plan(
        model, options, fragile_outputs=is_fragile, is_region=bool(within), state=state, on_gpu=bool(hardware.gpu)
    )
    checks = checks_of(model)
    outputs = _types(value for value in model.graph.output if value.name not in checks)
    program = Program(_types(model.graph.input), outputs, checks=checks, index_ranges=index_ranges_of(model))
    program.is_dynamic = is_dynamic(model)
    program.constants |= plan.constants
    program.types |= plan.types
    read = set(program.results)
    for step in plan.steps:
        if isinstance(step, ViewStep):
            program.views[step.output] = step.source
        elif isinstance(step, KernelStep):
            program.steps.append(step)
            read.update(step.inputs)
        elif isinstance(step, HostStep):
            regions = {name: make_program(region, hardware, options, step) for name, region in step.regions.items()}
            program.steps.append(HostCall(replace(step, regions={}), regions))
            read.update(step.inputs)
        else:
            with relax_passes(options):
                lowered = lowering_for(hardware).lower(step, hardware)
            program.steps += lowered.calls
            program.constants |= lowered.constants
            program.views |= lowered.views
            program.types = lowered.types | program.types
            read.update(name for call in lowered.calls for name in call.inputs)

    # A plan may name an initializer wherever it names a tensor.
    owners = set(map(program.owner, read))
    for tensor in model.graph.initializer:
        if tensor.name in owners:
            program.constants[tensor.name] = onnx.numpy_helper.to_array(tensor)
    program.types = {name: TensorType(a.shape, a.dtype.name) for name, a in program.constants.items()} | program.types
    return program


def make_general(imported: Imported, hardware: Hardware, options: CompileOptions) -> Program | None:
    """The program for all sizes. One that nobody asked for is left out, with a warning, if it cannot be made."""
    options = resolve(options, hardware)
    try:
        if (model := general_model(imported, options)) is None:
            return None
        return replace(make_program(model, hardware, options, state=imported.state), general=describe(model, options))
    except InputError as error:
        if options.wants_general:
            raise
        log.warning("The bundle takes only the shapes of its buckets: %s", error)
        return None


def make_programs(imported: Imported, hardware: Hardware, options: CompileOptions) -> list[Program]:
    """One for each bucket. A bucket with no fixed layout would gain little from its own, and takes the general one.

    So does one of a model with a cache, since each of a stream's steps has other shapes.
    """
    options = resolve(options, hardware)
    dynamic = [is_dynamic(bucket.model) for bucket in imported.buckets]
    general = make_general(imported, hardware, options) if any(dynamic) or imported.state else None

    def program_of(bucket: Bucket) -> Program:
        shapes = [kind.shape for kind in _types(bucket.model.graph.input).values()]
        is_shared = general and (is_dynamic(bucket.model) or general.cache_axes)
        if general and general.general and is_shared and general.general.dims_of(shapes) is not None:
            return general
        return make_program(bucket.model, hardware, options)

    return list(map(program_of, imported.buckets))


def count_tasks(programs: Iterable[Program]) -> Counter[Task]:
    """Those that can be tuned: a stock task of symbolic size has only one schedule.

    A program with a cache counts as one prompt and the tokens of its reply.
    """
    counts = Counter[Task]()
    for program in dict.fromkeys(programs):
        runs = REPLY if program.cache_axes else 1
        for step in program.instructions:
            if runs > 1 and (both := phases(step)):
                counts.update({both.token.task: runs, both.prompt.task: 1})
            elif not (isinstance(step.task, StockTask) and step.task.is_dynamic):
                counts[step.task] += runs
    return counts


def extract_tasks(imported: Imported, hardware: Hardware, options: CompileOptions = DEFAULT_OPTIONS) -> Counter[Task]:
    """The distinct tasks of all buckets in order of first use, and how often each runs."""
    return count_tasks(make_programs(imported, hardware, options))


def _types(values: Iterable[onnx.ValueInfoProto]) -> dict[str, TensorType]:
    return {value.name: type_of(value) for value in values}
