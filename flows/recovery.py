"""Closes the Prefect runs that a killed process left open."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from typing import Any
from uuid import UUID

import httpx
from prefect import State
from prefect.client.orchestration import SyncPrefectClient
from prefect.states import Cancelled, Crashed

from tvmflow.flows.client import FLOWS, POOL, pages
from tvmflow.support import processes
from tvmflow.tasks import events

# The label of a flow run that names its process.
PROCESS = "tvmflow.process"
_OPEN = {"type": {"any_": ["PENDING", "RUNNING", "CANCELLING"]}}
_ENDED = {"type": {"any_": ["CRASHED", "CANCELLED", "FAILED"]}}
# For a run whose process cannot be looked at, as in another container: when it last showed a sign of life.
HEARTBEAT = "tvmflow.heartbeat"
_HEARTBEAT_SECONDS, _SILENT_SECONDS = 60, 600


@contextmanager
def heartbeats(client: SyncPrefectClient, flow_run_id: UUID) -> Iterator[None]:
    over = threading.Event()

    def beat() -> None:
        while not over.wait(_HEARTBEAT_SECONDS):
            with suppress(httpx.HTTPError):
                client.update_flow_run_labels(flow_run_id, {HEARTBEAT: int(time.time())})

    client.update_flow_run_labels(flow_run_id, {PROCESS: processes.identity(), HEARTBEAT: int(time.time())})
    threading.Thread(target=beat, daemon=True).start()
    try:
        yield
    finally:
        over.set()


def close_dead_runs(client: SyncPrefectClient) -> None:
    for run in pages(client, "flow_runs", flows=FLOWS, flow_runs={"state": _OPEN}, sort="ID_DESC"):
        if _is_dead(run):
            cancelled = run["state_type"] == "CANCELLING"
            state: State[None] = (Cancelled if cancelled else Crashed)(message="Its process was killed.")
            # Not forced: if the run has ended meanwhile, or another flow has closed it, the server refuses.
            if client.set_flow_run_state(run["id"], state).status.value == "ACCEPT" and not cancelled:
                events.failure(run["name"], run["id"], "its process was killed")
    filters = {"flows": FLOWS, "flow_runs": {"state": _ENDED}, "task_runs": {"state": _OPEN}}
    for task in pages(client, "task_runs", **filters, sort="ID_DESC"):
        client.set_task_run_state(task["id"], Crashed(message="Its flow run ended first."), force=True)


def _is_dead(run: dict[str, Any]) -> bool:
    labels = run["labels"] or {}
    # A deployment's run that is tried again waits as pending, with the label of its last attempt.
    if PROCESS not in labels or (run["deployment_id"] and run["state_type"] == "PENDING"):
        # A worker has taken it, and its process is yet to speak. Other pools may take long to start one.
        waited = time.time() - datetime.fromisoformat(run["state"]["timestamp"]).timestamp()
        return bool(run["work_pool_name"] == POOL and waited > _SILENT_SECONDS)
    alive, silence = processes.is_alive(labels[PROCESS]), time.time() - labels.get(HEARTBEAT, time.time())
    return alive is False or (alive is None and silence > _SILENT_SECONDS)
