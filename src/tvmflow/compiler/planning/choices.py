"""Which configuration each task is built with."""

import hashlib
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from tvmflow import kernels
from tvmflow.compiler.backends import backend_for
from tvmflow.compiler.planning.program import Program
from tvmflow.kernels import Config, OpenTask, Task
from tvmflow.kernels.open_task import Path
from tvmflow.records import Candidate, Lookup, Record, inexactness
from tvmflow_runtime.hardware import Hardware
from tvmflow_runtime.manifest import Kernel

# A modelled time counts against a measured one only if it is this much shorter.
_MODEL_DOUBT = 0.9


@dataclass(frozen=True)
class Choice:
    task: Task
    candidate: Candidate
    record: Record | None = None
    # What a substitute must keep to as well.
    max_inexactness: float = field(default=math.inf, compare=False)
    # The places in the task of the sizes that its kernel takes as arguments.
    holes: tuple[tuple[Path, ...], ...] = ()

    @property
    def built(self) -> Task | OpenTask:
        return OpenTask(self.task, self.holes) if self.holes else self.task

    @property
    def config(self) -> Config:
        """The candidate of a family's task."""
        assert isinstance(self.candidate, Config)
        return self.candidate

    @property
    def symbol(self) -> str:
        digest = hashlib.sha256(f"{self.task.key}{self.candidate!r}{self.holes or ''}".encode()).hexdigest()
        return f"{re.sub(r'[^A-Za-z0-9]', '_', self.task.op)[:40]}_{digest[:12]}"

    @property
    def inexactness(self) -> float:
        return inexactness(self.task, self.candidate)

    def extensions(self, hardware: Hardware) -> tuple[str, ...]:
        return kernels.extensions(self.task, self.candidate, hardware) if isinstance(self.candidate, Config) else ()

    def cycles(self, hardware: Hardware) -> float:
        """Modelled, or else measured beside the task's default and scaled to that one's modelled cycles."""
        if self.record and self.record.relative:
            return self.record.relative * kernels.estimate(self.task, kernels.default(self.task, hardware), hardware)
        return kernels.estimate(self.task, self.config, hardware)

    def entry(self, search_id: str | None) -> Kernel:
        task, candidate, record = self.task, self.candidate, self.record
        return Kernel(
            symbol=self.symbol,
            task_key=task.key,
            op=task.op,
            summary=task.summary,
            flops=task.flops,
            config=str(candidate),
            inexactness=self.inexactness,
            status="default" if not record else "tuned" if search_id and record.search_id == search_id else "reused",
        )


@dataclass(frozen=True)
class PlanConfig:
    """The choices of one whole build. A layer is a step of the plan, which has the same name in every bucket."""

    # Without them, the build is the untuned one.
    records: Lookup | None = None
    # The largest inexactness that each named layer may have, that any other may, and any of the general build.
    bounds: Mapping[str, float] = field(default_factory=dict)
    other_bound: float = math.inf
    general_bound: float = math.inf
    # By bucket and layer, a configuration in words that is used wherever the layer's task allows it.
    pinned: Mapping[tuple[int, str], str] = field(default_factory=dict)
    # The number format of each layer that is not in float32.
    formats: Mapping[str, str] = field(default_factory=dict)

    @property
    def is_bounded(self) -> bool:
        return min(self.other_bound, self.general_bound, *self.bounds.values()) < math.inf

    def bound(self, layer: str) -> float:
        return math.inf if layer in self.formats else self.bounds.get(layer, self.other_bound)

    def choices(self, programs: Sequence[Program], hardware: Hardware) -> dict[Task, Choice]:
        """Layers with equal tasks share a kernel, which keeps to the strictest of their bounds."""
        bounds: dict[Task, float] = {}
        pinned: dict[Task, str] = {}
        for bucket, program in enumerate(programs):
            for step in program.instructions:
                bounds[step.task] = min(self.bound(step.name), bounds.get(step.task, math.inf))
                if (bucket, step.name) in self.pinned:
                    pinned[step.task] = self.pinned[bucket, step.name]
        choices = {task: choose(task, hardware, self.records, bound) for task, bound in bounds.items()}
        for task, words in pinned.items():
            candidates = backend_for(task, hardware).candidates(task, hardware)
            if config := next((c for c in candidates if str(c) == words), None):
                choices[task] = Choice(task, config, None, bounds[task])
        return choices


UNTUNED = PlanConfig()


def choose(task: Task, hardware: Hardware, records: Lookup | None, max_inexactness: float = math.inf) -> Choice:
    """The best record that is exact enough, or else the default."""
    record = records.best(task, max_inexactness) if records else None
    config = backend_for(task, hardware).default(task, hardware, max_inexactness)
    default = Choice(task, config, None, max_inexactness)
    if not (records and record):
        return default
    best = Choice(task, record.candidate, record, max_inexactness)
    # A search spends its trials on the fastest tiles, so under a bound its best record may be a poor one.
    if record.relative and record != records.best(task):
        untried = all(other.candidate != config for other in records.of(task))
        if untried and default.cycles(hardware) < _MODEL_DOUBT * best.cycles(hardware):
            return default
    return best


def substitutes(failed: Choice, hardware: Hardware) -> Iterator[Choice]:
    """What to try when a choice does not build: the default, then the most promising exact candidates."""
    task = failed.task
    candidates = [choose(task, hardware, None, failed.max_inexactness).candidate]
    candidates += [c for c in backend_for(task, hardware).candidates(task, hardware) if inexactness(task, c) == 0][:3]
    yield from (
        Choice(task, candidate, holes=failed.holes)
        for candidate in dict.fromkeys(candidates)
        if candidate != failed.candidate
    )
