"""The kernel of each step of a general build."""

import hashlib
import itertools
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import tvm
import tvm_ffi

from tvmflow import isolation, kernels
from tvmflow.bundle.choices import Choice, choose
from tvmflow.general.description import Expression
from tvmflow.general.outline import Outline
from tvmflow.hardware import Hardware
from tvmflow.kernels import Config, OpenTask
from tvmflow.records import Candidate
from tvmflow.stock import StockTask
from tvmflow.stock.compiling import compile_function
from tvmflow.targets.objects import object_bytes

# How much slower a bucket's configuration may be on large inputs, for the sake of sharing its packed weights.
_SLOWDOWN = 1.25


@dataclass(frozen=True)
class OpenKernel:
    task: OpenTask
    candidate: Candidate

    @property
    def symbol(self) -> str:
        digest = hashlib.sha256(f"{self.task.holes}".encode()).hexdigest()
        return f"{Choice(self.task.task, self.candidate).symbol}_{digest[:8]}"


def open_kernels(
    outline: Outline, tuned: Mapping[str, Choice], hardware: Hardware, max_inexactness: float | None
) -> list[tuple[OpenKernel, list[Expression]]]:
    """For each step, its kernel and the sizes to call it with. `tuned` has a bucket's choices by step."""
    holes: dict[Any, dict[Expression, list[Any]]] = defaultdict(lambda: defaultdict(list))
    for (number, part, *place), expression in outline.expressions.items():
        if isinstance(number, int) and part == "task":
            holes[number][expression].append(tuple(place))
    found = []
    for number, step in enumerate(outline.program.instructions):
        task, candidate = step.task, choose(step.task, hardware, None, max_inexactness).candidate
        twin = tuned.get(step.name)
        if isinstance(candidate, Config) and twin and type(twin.task) is type(task):
            config = twin.config
            if kernels.FAMILIES[config.variant].accepts(task) and twin.task.weight_types == task.weight_types:
                limit = _SLOWDOWN * kernels.estimate(task, candidate, hardware)
                candidate = config if kernels.estimate(task, config, hardware) <= limit else candidate
        found.append(
            (OpenKernel(OpenTask(task, tuple(map(tuple, holes[number].values()))), candidate), [*holes[number]])
        )
    return found


def compile_kernel(kernel: OpenKernel, hardware: Hardware) -> bytes:
    with isolation.building():
        if isinstance(kernel.candidate, Config):
            module = kernels.build(kernel.task, kernel.candidate, hardware, kernel.symbol)
        else:
            module = compile_function(_open_function(kernel.task), hardware, kernel.symbol)
        return object_bytes(module)


def _open_function(open_task: OpenTask) -> Any:
    """A stock task's holes are positions among its function's integers."""
    assert isinstance(open_task.task, StockTask)
    sizes = [tvm.tirx.Var(f"size{number}", "int64") for number in range(len(open_task.holes))]
    by_position = {place[0]: size for size, places in zip(sizes, open_task.holes, strict=True) for place in places}
    positions = itertools.count()

    def fill(number: Any) -> Any:
        size = by_position.get(next(positions))
        return number if size is None else size.astype(number.ty.dtype)

    function = tvm_ffi.structural_map(open_task.task.prim_func(), (tvm.tirx.IntImm, fill))
    return tvm.tirx.PrimFunc([*sizes, *function.params], function.body, attrs=function.attrs)
