"""Runs a flow from this process: checks the input, provides a Prefect server and handles Ctrl-C."""

import importlib
import logging
import signal
import threading
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Any, Literal, cast

from tvmflow.flows import client as prefect_client
from tvmflow.flows import home
from tvmflow.flows.server import TemporaryServer
from tvmflow.ops import spelling
from tvmflow.ops.accuracy.goal import Metric
from tvmflow.ops.job import Job
from tvmflow.ops.report.display import Display
from tvmflow.support import credentials, isolation, processes
from tvmflow.support.errors import TvmflowError
from tvmflow.support.settings import Settings
from tvmflow.tasks.session import Session

if TYPE_CHECKING:
    from prefect import Flow
    from prefect.client.orchestration import SyncPrefectClient

    from tvmflow.ops.report.summary import Summary
    from tvmflow.tuning import Objective

log = logging.getLogger(__name__)
FlowName = Literal["optimize", "retune"]
_SLOW_IMPORTS = ("prefect.main", "tvmflow.tracking.publishing", "tvmflow.flows.optimize")


def optimize(
    job: Job, *, objective: "Objective | None" = None, metric: Metric | None = None
) -> "Summary | list[Summary]":
    """Run the flow. A job with `models` gives one summary for each.

    `objective` takes each model's name and estimated seconds per run, and gives the number that the search
    lowers. The default is the weighted sum. `metric` is the function for a goal such as `accuracy="metric=0.9"`.
    """
    with spelling.used(spelling.KEYS):
        job.check_files()
        with launched("optimize", [job], objective=objective, metric=metric) as run:
            summaries = run(job)
    return summaries if job.models else summaries[0]


@contextmanager
def launched(
    name: FlowName,
    jobs: Sequence[Job],
    display: Display | None = None,
    *,
    objective: "Objective | None" = None,
    metric: Metric | None = None,
    verbose: bool = False,
) -> Iterator[Callable[[Job], "list[Summary]"]]:
    """Check the jobs, and only then start a server. Yields the function that runs one of them."""
    settings = Settings()
    home.check()
    api_url = settings.prefect_url
    session = Session(display or Display(), objective, metric, temporary_server=not api_url)
    prefect_client.configure(settings, verbose)
    with credentials.scrubbed_errors(), ExitStack() as stack:
        stack.enter_context(session.active())
        isolation.start()
        server = None if api_url else stack.enter_context(TemporaryServer())
        with session.display.waiting("starting"):
            # Nobody watches a retune, so its faults are left to fail the flow, which notifies.
            _check_while_importing(jobs if name == "optimize" else (), session, server)
            flow = getattr(importlib.import_module(f"tvmflow.flows.{name}"), name)
            if name == "optimize":
                importlib.import_module("tvmflow.tracking").Tracker(through_up=True)
            api_url = server.wait() if server else str(api_url)
            client = stack.enter_context(prefect_client.connected(api_url))
        run_ids: list[str] = []
        # A caller may exit without Prefect's exit handlers, and a temporary server would be gone by then.
        if server:
            stack.callback(prefect_client.wait_until_recorded, client, run_ids)
        else:
            stack.callback(lambda: None if prefect_client.is_gone(api_url) else prefect_client.flush())
        stack.enter_context(_two_stage_interrupt(session))

        def run(job: Job) -> "list[Summary]":
            try:
                with credentials.scrubbed_errors(), prefect_client.explained(api_url):
                    return _run(flow, job, client, session, run_ids)
            finally:
                session.started = time.monotonic()

        yield run


def _run(
    flow: "Flow[..., Any]", job: Job, client: "SyncPrefectClient", session: Session, run_ids: list[str]
) -> "list[Summary]":
    """Calling the flow would store the job with its credentials, and leave a moment in which a run has no process."""
    import httpx
    from prefect.client.schemas.objects import FlowRun
    from prefect.flow_engine import run_flow
    from prefect.states import Cancelled

    from tvmflow.flows.recovery import PROCESS

    shown = credentials.scrub_values(job.model_dump(mode="json", exclude_defaults=True, exclude={"rpc_key"}))
    request = {"flow_id": str(client.create_flow(flow)), "name": job.label, "parameters": {"job": shown}}
    # The client repeats a request whose answer was lost.
    request |= {"labels": {PROCESS: processes.identity()}, "idempotency_key": uuid.uuid4().hex}
    created = client.request("POST", "/flow_runs/", json=request | {"state": {"type": "PENDING"}})
    flow_run = FlowRun.model_validate(created.json())
    run_ids.append(str(flow_run.id))
    session.published = ()
    try:
        return cast("list[Summary]", run_flow(flow, flow_run, {"job": job}))
    except httpx.TransportError:
        if not session.published:
            raise
        log.warning("the Prefect server no longer answers, so it will show this run as crashed")
        return list(session.published)
    except KeyboardInterrupt:
        if not session.cancelled:
            raise
        session.cancelled = False
        client.set_flow_run_state(flow_run.id, Cancelled(message="It was cancelled in Prefect."), force=True)
        raise TvmflowError(f"{job.label} was cancelled in Prefect") from None


def _check_while_importing(jobs: Sequence[Job], session: Session, server: TemporaryServer | None) -> None:
    """The checks mostly wait for child processes, so this thread loads Prefect and MLflow meanwhile."""
    from tvmflow.flows import preflight

    checked: Future[None] = Future()

    def check() -> None:
        try:
            for job in jobs:
                preflight.check(job, session)
            if server:
                server.start()
            checked.set_result(None)
        except BaseException as error:
            checked.set_exception(error)

    threading.Thread(target=check, daemon=True).start()
    for module in _SLOW_IMPORTS:
        if not (checked.done() and checked.exception()):
            importlib.import_module(module)
    checked.result()


@contextmanager
def _two_stage_interrupt(session: Session) -> Iterator[None]:
    """Once there is a search, the first Ctrl-C ends it and the second stops the flow, as Prefect's Cancel does."""

    def end_search() -> None:
        session.display.notice("Building the best so far. Press Ctrl-C again to stop.")
        if scheduler := session.scheduler:
            scheduler.stop()

    def on_interrupt(*_: object) -> None:
        stop = session.interrupted or session.cancelled or not session.has_searched
        session.interrupted |= not session.cancelled
        if stop:
            raise KeyboardInterrupt
        # Not in this handler, which may have interrupted the holder of the console's or a client's lock.
        threading.Thread(target=end_search, daemon=True).start()

    def cancel() -> None:
        session.cancelled = True
        signal.pthread_kill(main_thread, signal.SIGINT)

    if threading.current_thread() is not threading.main_thread():
        yield
        return
    main_thread, session.cancel = threading.get_ident(), cancel
    previous = signal.signal(signal.SIGINT, on_interrupt)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, previous)
