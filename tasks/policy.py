"""The options that the Prefect tasks share."""

import functools
import logging
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar, cast

from prefect import State, Task, task
from prefect.cache_policies import NO_CACHE
from prefect.utilities.annotations import quote

from tvmflow.ops import spelling
from tvmflow.store import UnavailableError
from tvmflow.support import credentials

P = ParamSpec("P")
T = TypeVar("T")

# In every process that runs a task, a Dask worker's too.
for _logger in ("prefect.flow_runs", "prefect.task_runs"):
    logging.getLogger(_logger).addFilter(credentials.scrub_record)


def flow_step(name: str, run_name: str) -> Callable[[Callable[P, T]], Task[P, T]]:
    """A Prefect task that is retried only when the store was out of reach."""

    def decorate(function: Callable[P, T]) -> Task[P, T]:
        # Prefect stores an error's text with the task's state.
        @functools.wraps(function)
        def scrubbed(*args: P.args, **kwargs: P.kwargs) -> T:
            with credentials.scrubbed_errors(), spelling.rewritten_errors():
                return function(*args, **kwargs)

        return task(
            name=name,
            task_run_name=run_name,
            # The store already keeps what is worth keeping, under keys that cover hardware and versions.
            # Prefect's cache would add pickles, under keys that ignore both.
            cache_policy=NO_CACHE,
            persist_result=False,
            retries=2,
            retry_delay_seconds=[2, 8],
            retry_condition_fn=_is_transient,
        )(scrubbed)

    return decorate


def whole(value: T) -> T:
    """Pass a large argument without Prefect searching it for futures."""
    return cast(T, quote(value))


def _is_transient(task: Any, task_run: Any, state: State[Any]) -> bool:
    return isinstance(state.data, UnavailableError)
