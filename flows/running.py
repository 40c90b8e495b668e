"""What surrounds the steps of both flows, whether a command or a worker has started them."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import ParamSpec, TypeVar

from prefect import Flow, flow
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.objects import FlowRun
from prefect.context import FlowRunContext
from prefect.task_runners import ThreadPoolTaskRunner

from tvmflow.flows import home, recovery, schedules
from tvmflow.ops import spelling
from tvmflow.support import credentials
from tvmflow.tasks import events, session
from tvmflow.tasks.progress import PrefectDisplay
from tvmflow.tuning.measure import PARALLEL_BUILDS

P = ParamSpec("P")
T = TypeVar("T")


def job_flow(name: str) -> Callable[[Callable[P, T]], Flow[P, T]]:
    return flow(
        name=name,
        flow_run_name="{job.label}",
        # Several RPC devices need more threads than a small machine's builds do.
        task_runner=ThreadPoolTaskRunner(max(PARALLEL_BUILDS + 2, 8)),
        persist_result=False,
        on_failure=[events.report_failure],
        on_crashed=[events.report_failure],
    )


@contextmanager
def running() -> Iterator[ExitStack]:
    """Yields the stack for what the flow holds until it ends."""
    context = FlowRunContext.get()
    assert context and context.flow_run and isinstance(context.client, SyncPrefectClient)
    with session.current().active() as current, credentials.scrubbed_errors(), ExitStack() as stack:
        stack.enter_context(spelling.used(_spelling_of(context.flow_run)))
        stack.enter_context(recovery.heartbeats(context.client, context.flow_run.id))
        home.check()
        recovery.close_dead_runs(context.client)
        stack.callback(setattr, current, "display", current.display)
        current.display = display = PrefectDisplay(current.display, current.cancel)
        stack.enter_context(display.shown())
        yield stack


def _spelling_of(run: FlowRun) -> spelling.Spelling:
    if not run.deployment_id:
        return spelling.current
    is_from_a_file = run.auto_scheduled and run.created_by and run.created_by.display_value == schedules.FROM_JOB_FILE
    return spelling.KEYS if is_from_a_file else spelling.FORM
