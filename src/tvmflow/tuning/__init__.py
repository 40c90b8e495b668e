"""The search: which task gets the next trials, which candidates it tries, and how they are measured."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from tvmflow.tuning.options import OnMissing, Options

if TYPE_CHECKING:
    from tvmflow.tuning.allocation import select_tasks
    from tvmflow.tuning.assignment import Assignment, Result
    from tvmflow.tuning.local import confirm_winners, records_for_compile, search
    from tvmflow.tuning.scheduler import Scheduler
    from tvmflow.tuning.session import tune
    from tvmflow.tuning.workload import Objective, TaskProgress, Workload

__all__ = [
    "Assignment",
    "Objective",
    "OnMissing",
    "Options",
    "Result",
    "Scheduler",
    "TaskProgress",
    "Workload",
    "confirm_winners",
    "records_for_compile",
    "search",
    "select_tasks",
    "tune",
]


def __getattr__(name: str) -> Any:
    """Import on first use, so that checking a job's options loads nothing heavy."""
    if name in __all__:
        for module in ("workload", "assignment", "session", "allocation", "scheduler", "local"):
            if hasattr(loaded := import_module(f"{__name__}.{module}"), name):
                return getattr(loaded, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
