"""What the process that starts a flow shares with it. A flow started by a deployment gets an empty session."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypeVar

from tvmflow.ops.report.display import Display
from tvmflow.support import isolation
from tvmflow.support.errors import TvmflowError
from tvmflow_runtime.hardware import Hardware

if TYPE_CHECKING:
    from tvmflow.ops.accuracy.goal import Metric
    from tvmflow.ops.report.summary import Summary
    from tvmflow.tuning import Objective, Scheduler

R = TypeVar("R")


@dataclass
class Session:
    display: Display = field(default_factory=Display)
    objective: "Objective | None" = None
    metric: "Metric | None" = None
    started: float = field(default_factory=time.monotonic)
    # The search that runs now, and whether there has been one.
    scheduler: "Scheduler | None" = None
    has_searched: bool = False
    interrupted: bool = False
    temporary_server: bool = False
    # Stops the flow, where no worker would, and whether Prefect's Cancel has made it do so.
    cancel: Callable[[], None] | None = None
    cancelled: bool = False
    # What the flow has published, which stands even if Prefect cannot be told that the run has ended.
    published: "Sequence[Summary]" = ()
    # The preflight's result for each job.
    checked: dict[str, tuple[Hardware, dict[str, str]]] = field(default_factory=dict)
    _results: dict[str, tuple[Any, float]] = field(default_factory=dict)

    def call_once(self, function: Callable[..., R], *args: Any) -> tuple[R, float]:
        """An isolated call's result and seconds, remembered: what was done before the flow is not redone in it."""
        key = repr((function, args))
        if key not in self._results:
            started = time.monotonic()
            self._results[key] = isolation.call(function, *args), time.monotonic() - started
        return self._results[key]

    @contextmanager
    def searching(self, scheduler: "Scheduler") -> Iterator[None]:
        self.scheduler, self.has_searched = scheduler, True
        try:
            if self.interrupted:
                scheduler.stop()
            with self.display.search(scheduler):
                yield
        except BaseException:
            # Otherwise the flow would wait for the whole round before it fails.
            with suppress(TvmflowError):
                scheduler.stop()
            raise
        finally:
            self.scheduler = None

    @contextmanager
    def active(self) -> Iterator["Session"]:
        token = _current.set(self)
        try:
            yield self
        finally:
            _current.reset(token)


_current: ContextVar[Session] = ContextVar("tvmflow_session")


def current() -> Session:
    return _current.get(None) or Session()
