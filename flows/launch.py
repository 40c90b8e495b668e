"""Runs the flow from this process: checks the input, provides a Prefect server and handles Ctrl-C."""

import importlib
import os
import signal
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime
from typing import TYPE_CHECKING

from tvmflow import isolation
from tvmflow.errors import TvmflowError
from tvmflow.flows.server import TemporaryServer
from tvmflow.job import Job
from tvmflow.report.display import Display
from tvmflow.report.words import without_credentials
from tvmflow.settings import Settings
from tvmflow.tasks.session import Session

if TYPE_CHECKING:
    from tvmflow.report.summary import Summary
    from tvmflow.tuning import Objective

_SLOW_IMPORTS = ("prefect.main", "tvmflow.tracking", "tvmflow.flows.optimize")
_RECORDING_SECONDS = 20


def optimize(job: Job, *, objective: "Objective | None" = None) -> "Summary | list[Summary]":
    """Run the flow. A job with `models` gives one summary for each.

    `objective` takes each model's name and estimated seconds per run, and gives the number that the search
    lowers. The default is the weighted sum.
    """
    job.check_files()
    with launched([job], objective=objective) as run:
        summaries = run(job)
    return summaries if job.models else summaries[0]


@contextmanager
def launched(
    jobs: Sequence[Job], display: Display | None = None, *, objective: "Objective | None" = None, verbose: bool = False
) -> Iterator[Callable[[Job], "list[Summary]"]]:
    """Check every job, and only then start a server. Yields the function that runs one of them."""
    settings = Settings()
    session = Session(display or Display(), objective, temporary_server=not settings.prefect_api_url)
    _configure_libraries(settings, verbose)
    with ExitStack() as stack:
        stack.enter_context(session.active())
        isolation.start()
        server = stack.enter_context(TemporaryServer()) if session.temporary_server else None
        with session.display.waiting("starting"):
            resolved = _check_while_importing(jobs, session, server)
            from tvmflow.flows.optimize import optimize as flow
            from tvmflow.tracking import Tracker

            Tracker()
            stack.enter_context(_prefect_at(server.wait() if server else str(settings.prefect_api_url), session))
        stack.enter_context(_two_stage_interrupt(session))

        def run(job: Job) -> "list[Summary]":
            session.display.settings(f"tvmflow optimize {job.label}", resolved[jobs.index(job)])
            try:
                return flow(job)
            finally:
                session.started = time.monotonic()

        yield run


def _configure_libraries(settings: Settings, verbose: bool) -> None:
    """Prefect and MLflow read these as they are imported. What the user has set stays."""
    defaults = {"DO_NOT_TRACK": "1", "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false"}
    if not settings.prefect_api_url:
        defaults["PREFECT_HOME"] = str(settings.folder("prefect"))
    if not verbose:
        # The handler's level, not the logger's: the Prefect server still gets the logs.
        defaults |= {"PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL": "CRITICAL", "MLFLOW_LOGGING_LEVEL": "CRITICAL"}
        defaults |= {"PREFECT_LOGGING_INTERNAL_LEVEL": "CRITICAL"}
    for name, value in defaults.items():
        os.environ.setdefault(name, value)


def _check_while_importing(
    jobs: Sequence[Job], session: Session, server: TemporaryServer | None
) -> list[dict[str, str]]:
    """The checks mostly wait for child processes, so this thread loads Prefect and MLflow meanwhile."""
    from tvmflow.flows import preflight

    checked: Future[list[dict[str, str]]] = Future()

    def check() -> None:
        try:
            resolved = [preflight.check(job, session) for job in jobs]
            if server:
                server.start()
            checked.set_result(resolved)
        except BaseException as error:
            checked.set_exception(error)

    threading.Thread(target=check, daemon=True).start()
    for module in _SLOW_IMPORTS:
        if not (checked.done() and checked.exception()):
            importlib.import_module(module)
    return checked.result()


@contextmanager
def _prefect_at(api_url: str, session: Session) -> Iterator[None]:
    from prefect import get_client
    from prefect.settings import PREFECT_API_URL, temporary_settings

    since = datetime.now(UTC)
    with temporary_settings({PREFECT_API_URL: api_url}):
        with get_client(sync_client=True) as client:
            if error := client.api_healthcheck():
                shown = without_credentials(api_url)
                raise TvmflowError(f"the Prefect server at {shown} does not answer ({type(error).__name__})")
        try:
            yield
        finally:
            if session.temporary_server:
                _wait_until_recorded(session.task_runs, since)


def _wait_until_recorded(task_runs: int, since: datetime) -> None:
    """Task states and logs reach the database some time after the flow has ended."""
    from prefect import get_client
    from prefect.events.worker import EventsWorker
    from prefect.logging.handlers import APILogWorker

    APILogWorker.drain_all(timeout=_RECORDING_SECONDS)
    EventsWorker.drain_all(timeout=_RECORDING_SECONDS)
    ended = {
        "start_time": {"after_": since.isoformat()},
        "state": {"type": {"any_": ["COMPLETED", "FAILED", "CRASHED"]}},
    }
    deadline = time.monotonic() + _RECORDING_SECONDS
    with get_client(sync_client=True) as client:
        while time.monotonic() < deadline:
            if client.request("POST", "/task_runs/count", json={"task_runs": ended}).json() >= task_runs:
                return
            time.sleep(0.2)


@contextmanager
def _two_stage_interrupt(session: Session) -> Iterator[None]:
    """Once there is a search, the first Ctrl-C ends it and the second stops the flow."""

    def end_search() -> None:
        session.display.notice("Building the best so far. Press Ctrl-C again to stop.")
        if scheduler := session.scheduler:
            scheduler.stop()

    def on_interrupt(*_: object) -> None:
        if session.interrupted or not session.has_searched:
            raise KeyboardInterrupt
        session.interrupted = True
        # Not in this handler, which may have interrupted the holder of the console's or a client's lock.
        threading.Thread(target=end_search, daemon=True).start()

    if threading.current_thread() is not threading.main_thread():
        yield
        return
    previous = signal.signal(signal.SIGINT, on_interrupt)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, previous)
