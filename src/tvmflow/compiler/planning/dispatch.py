"""The kernels of each call of a program whose sizes may be symbolic."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cache
from typing import NamedTuple

from tvmflow.compiler.passes import KernelStep
from tvmflow.compiler.planning.choices import Choice, PlanConfig, choose
from tvmflow.compiler.planning.generation import choose_together
from tvmflow.compiler.planning.phases import phases
from tvmflow.compiler.planning.program import Instruction, Program
from tvmflow.compiler.planning.variants import points, variants
from tvmflow.compiler.sizes import Dim, at_most
from tvmflow.kernels import OpenTask, Task
from tvmflow_runtime.hardware import Hardware


class Case(NamedTuple):
    """A run takes a call's first case whose condition is not 0."""

    condition: Dim
    choice: Choice


class Dispatch:
    """A task that a bucket has too starts from the bucket's choice, and so shares its packed weights."""

    def __init__(
        self, programs: Iterable[Program], known: Mapping[Task, Choice], config: PlanConfig, hardware: Hardware
    ) -> None:
        self._cases: dict[int, list[Case]] = {}
        together = cache(lambda tasks, bound: choose_together(tasks, hardware, config.records, bound))
        for program in programs:
            generates = bool(program.cache_axes)
            for step in program.instructions:
                bound = min(config.bound(step.name), config.general_bound if program.general else math.inf)
                if (
                    generates
                    and isinstance(step, KernelStep)
                    and (tasks := phases(step))
                    and (pair := together(tasks, bound))
                ):
                    token, prompt = pair
                    single = Case(at_most(points(tasks.token, step.sizes), 1), token)
                    self._cases[id(step)] = [single, *_cases(replace(step, task=prompt.task), prompt, hardware, 2)]
                    continue
                choice = known.get(step.task)
                if not choice or choice.inexactness > bound:
                    choice = choose(step.task, hardware, config.records, bound)
                choice = replace(choice, max_inexactness=min(bound, choice.max_inexactness))
                self._cases[id(step)] = _cases(step, choice, hardware)

    def cases(self, step: Instruction) -> list[Case]:
        return self._cases[id(step)]

    @property
    def choices(self) -> list[Choice]:
        return [case.choice for cases in self._cases.values() for case in cases]


def _cases(step: Instruction, preferred: Choice, hardware: Hardware, least_points: int = 0) -> list[Case]:
    if not isinstance(step, KernelStep) or not step.holes:
        return [Case(1, preferred)]
    task, found = OpenTask(step.task, step.holes), []
    for config, most_points, sized in variants(task, preferred.config, hardware, preferred.max_inexactness):
        condition = 1 if most_points is None else at_most(points(task, step.sizes), most_points)
        record = preferred.record if config == preferred.candidate else None
        if condition != 0 and (most_points is None or most_points >= least_points):
            found.append(
                Case(condition, replace(preferred, task=sized.task, candidate=config, record=record, holes=sized.holes))
            )
        if condition == 1:
            break
    return found
