"""A flow run's page in the Prefect UI while it runs: its log, its progress bar and its Cancel button."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import copy_context
from typing import TYPE_CHECKING
from uuid import UUID

import httpx
from prefect import get_run_logger
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.actions import ArtifactCreate, ArtifactUpdate
from prefect.context import FlowRunContext
from prefect.exceptions import ObjectNotFound

from tvmflow.ops import spelling
from tvmflow.ops.report import words
from tvmflow.ops.report.display import Display, Step, search_status

if TYPE_CHECKING:
    from tvmflow.tuning import Scheduler

# The percentage at which each step begins.
_STARTS = {"extract": 3, "check": 6, "tune": 10, "pick_best": 80, "compile": 82, "verify": 90, "benchmark": 93}
# Rare, because it takes processor time from the kernels being timed.
_UPDATE_SECONDS = 3


class PrefectDisplay(Display):
    """Shows in Prefect what it passes on to `inner`."""

    def __init__(self, inner: Display, on_cancel: Callable[[], None] | None) -> None:
        context = FlowRunContext.get()
        assert context and context.flow_run and isinstance(context.client, SyncPrefectClient)
        self._inner, self._on_cancel = inner, on_cancel
        self._logger, self._context = get_run_logger(), copy_context()
        self._client, self._run_id = context.client, context.flow_run.id
        self._percent, self._doing, self._shown = 0.0, "starting", ""
        self._scheduler: Scheduler | None = None

    @contextmanager
    def shown(self) -> Iterator[None]:
        bar = ArtifactCreate(type="progress", data=0.0, description=self._doing, flow_run_id=self._run_id)
        bar_id, over = self._client.create_artifact(bar).id, threading.Event()
        watcher = threading.Thread(target=copy_context().run, args=(self._watch, bar_id, over), daemon=True)
        watcher.start()
        try:
            with self._forwarding_warnings():
                yield
            self._percent, self._doing = 100.0, "done"
        except BaseException:
            self._doing = f"stopped at: {self._doing}"
            raise
        finally:
            over.set()
            watcher.join(_UPDATE_SECONDS)
            self._update(bar_id)

    def settings(self, title: str, rows: dict[str, str]) -> None:
        self._log("\n".join(f"{label}: {', '.join(value.splitlines())}" for label, value in rows.items()))
        self._inner.settings(title, rows)

    @contextmanager
    def waiting(self, what: str) -> Iterator[None]:
        self._doing = what
        with self._inner.waiting(what):
            yield

    @contextmanager
    def step(self, name: str) -> Iterator[Step]:
        self._percent, self._doing = max(self._percent, _STARTS.get(name, 0)), name
        with self._inner.step(name) as step:
            yield step
        self._log(f"{name}: {step.outcome}")

    @contextmanager
    def search(self, scheduler: "Scheduler") -> Iterator[None]:
        self._scheduler = scheduler
        try:
            with self._inner.search(scheduler):
                yield
        finally:
            self._scheduler = None

    def notice(self, message: str) -> None:
        self._log(message)
        self._inner.notice(message)

    def _log(self, message: str, level: int = logging.INFO) -> None:
        # On a thread without the flow's context Prefect knows no server, and would start one of its own.
        self._context.copy().run(self._logger.log, level, "%s", message)

    def _watch(self, bar_id: UUID, over: threading.Event) -> None:
        while not over.wait(_UPDATE_SECONDS):
            self._update(bar_id)
            # A deployment's run is cancelled by its worker. Any other has to look for itself.
            with suppress(httpx.HTTPError, ObjectNotFound):
                state = self._on_cancel and self._client.read_flow_run(self._run_id).state
                if self._on_cancel and state and (state.is_cancelling() or state.is_cancelled()) and not over.is_set():
                    return self._on_cancel()

    def _update(self, bar_id: UUID) -> None:
        percent, doing = self._percent, self._doing
        if search := self._scheduler:
            trials, budget = search.options.trials, search.options.budget_seconds
            spent = max(
                (search.measured + search.failed) / trials if trials else 0, search.seconds / budget if budget else 0
            )
            self._percent = percent = _STARTS["tune"] + (_STARTS["pick_best"] - _STARTS["tune"]) * min(spent, 1)
            doing = f"tune: {search_status(search)}"
        doing = f"{percent:.0f}%, {doing}"  # the artifact's card shows no bar
        if doing == self._shown:
            return
        self._shown = doing
        # A progress bar is no reason to fail a run.
        with suppress(httpx.HTTPError):
            self._client.update_artifact(bar_id, ArtifactUpdate(data=round(percent), description=words.markdown(doing)))

    @contextmanager
    def _forwarding_warnings(self) -> Iterator[None]:
        run_log = self._log

        class Forward(logging.Handler):
            def emit(self, record: logging.LogRecord) -> None:
                run_log(spelling.current.rewrite(record.getMessage()), record.levelno)

        handler = Forward(logging.WARNING)
        logging.getLogger("tvmflow").addHandler(handler)
        try:
            yield
        finally:
            logging.getLogger("tvmflow").removeHandler(handler)
