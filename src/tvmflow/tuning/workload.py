"""What a search is asked to speed up, and what it says of each task."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple

from tvmflow.kernels import Task

# From each model's latency in seconds, by name, to the number that the search lowers.
Objective = Callable[[Mapping[str, float]], float]
State = Literal["waiting", "searching", "done", "skipped", "failed"]


class Workload(NamedTuple):
    """A model: how often its buckets together run each task, and how much their mean latency counts."""

    name: str
    tasks: Mapping[Task, int]
    weight: float = 1.0
    buckets: int = 1

    def calls(self, task: Task) -> float:
        return self.tasks.get(task, 0) / self.buckets


@dataclass(frozen=True)
class TaskProgress:
    index: int
    key: str
    op: str
    summary: str
    weight: int
    trials: int
    failed: int
    default_seconds: float | None
    best_seconds: float | None
    best: str | None
    state: State
    problem: str | None
