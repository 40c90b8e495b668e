"""Which configuration each task is built with."""

import hashlib
import re
from collections.abc import Iterator
from dataclasses import dataclass

from tvmflow import kernels
from tvmflow.bundle.manifest import Kernel
from tvmflow.hardware import Hardware
from tvmflow.kernels import Config, Task
from tvmflow.records import Candidate, Lookup, Record, Trace
from tvmflow.stock import StockTask


@dataclass(frozen=True)
class Choice:
    task: Task
    candidate: Candidate
    record: Record | None = None

    @property
    def config(self) -> Config:
        """The candidate of a family's task."""
        assert isinstance(self.candidate, Config)
        return self.candidate

    @property
    def symbol(self) -> str:
        digest = hashlib.sha256(f"{self.task.key}{self.candidate!r}".encode()).hexdigest()
        return f"{re.sub(r'[^A-Za-z0-9]', '_', self.task.op)[:40]}_{digest[:12]}"

    def entry(self, search_id: str | None) -> Kernel:
        task, candidate, record = self.task, self.candidate, self.record
        return Kernel(
            symbol=self.symbol,
            task_key=task.key,
            op=task.op,
            summary=task.summary,
            flops=task.flops,
            config=str(candidate),
            inexactness=kernels.inexactness(task, candidate) if isinstance(candidate, Config) else 0.0,
            status="default" if not record else "tuned" if search_id and record.search_id == search_id else "reused",
        )


def choose(task: Task, hardware: Hardware, records: Lookup | None, max_inexactness: float | None) -> Choice:
    """The best record that is exact enough, or else the default."""
    if records and (record := records.best(task, max_inexactness)):
        return Choice(task, record.candidate, record)
    if isinstance(task, StockTask):
        return Choice(task, Trace())
    bound = kernels.DEFAULT_INEXACTNESS if max_inexactness is None else max_inexactness
    return Choice(task, kernels.default(task, hardware, min(bound, kernels.DEFAULT_INEXACTNESS)))


def substitutes(failed: Choice, hardware: Hardware, max_inexactness: float | None) -> Iterator[Choice]:
    """What to try when a choice does not build: the default, then the most promising exact candidates."""
    task = failed.task
    candidates = [choose(task, hardware, None, max_inexactness).candidate]
    if not isinstance(task, StockTask):
        candidates += [c for c in kernels.candidates(task, hardware) if kernels.inexactness(task, c) == 0][:3]
    yield from (Choice(task, candidate) for candidate in dict.fromkeys(candidates) if candidate != failed.candidate)
