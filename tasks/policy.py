"""The options that the Prefect tasks share."""

from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar, cast

from prefect import State, Task, task
from prefect.cache_policies import NO_CACHE
from prefect.utilities.annotations import quote

from tvmflow.store import StoreError
from tvmflow.tasks import session
from tvmflow.tracking import TrackingError

P = ParamSpec("P")
T = TypeVar("T")


def flow_step(name: str, run_name: str) -> Callable[[Callable[P, T]], Task[P, T]]:
    """A Prefect task that is retried only when the store or MLflow failed it."""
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
        on_completion=[_count_run],
        on_failure=[_count_run],
    )


def whole(value: T) -> T:
    """Pass a large argument without Prefect searching it for futures."""
    return cast(T, quote(value))


def _is_transient(task: Any, task_run: Any, state: State[Any]) -> bool:
    return isinstance(state.data, StoreError | TrackingError)


def _count_run(task: Any, task_run: Any, state: State[Any]) -> None:
    session.current().task_runs += 1
