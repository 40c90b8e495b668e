"""This process as a client of a Prefect server. Importing this module does not import Prefect."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

from tvmflow.support.credentials import scrub
from tvmflow.support.errors import TvmflowError
from tvmflow.support.settings import Settings

if TYPE_CHECKING:
    from prefect.client.orchestration import SyncPrefectClient

POOL = "tvmflow"
FLOWS = {"name": {"any_": ["optimize", "retune"]}}
# The server's own limit on one answer, which it applies silently.
_PAGE = 200
_RECORDING_SECONDS = 60
_ENDED = ("Completed", "Failed", "Crashed")


def configure(settings: Settings, verbose: bool) -> None:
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


@contextmanager
def connected(api_url: str) -> Iterator["SyncPrefectClient"]:
    """Point Prefect at a server that answers, and accepts this client."""
    from prefect import get_client
    from prefect.settings import PREFECT_API_URL, temporary_settings

    with temporary_settings({PREFECT_API_URL: api_url}), explained(api_url), get_client(sync_client=True) as client:
        # Not the health check, which passes without the password and without a database.
        count_runs(client)
        yield client


@contextmanager
def explained(api_url: str) -> Iterator[None]:
    import httpx

    try:
        yield
    except httpx.HTTPError as error:
        if isinstance(error, httpx.HTTPStatusError):
            status = error.response.status_code
            hint = {401: "; set PREFECT_API_AUTH_STRING", 404: "; its URL must end in /api"}.get(status, "")
            problem = f"answers {status} {error.response.reason_phrase}{hint}"
        else:
            problem = f"does not answer ({type(error).__name__})"
        raise TvmflowError(f"the Prefect server at {scrub(api_url)} {problem}") from None


def count_runs(client: "SyncPrefectClient") -> int:
    started = {"flows": FLOWS, "flow_runs": {"start_time": {"is_null_": False}}}
    return int(client.request("POST", "/flow_runs/count", json=started).json())


def pages(client: "SyncPrefectClient", kind: str, **filters: Any) -> list[dict[str, Any]]:
    """Everything of a kind that passes the filters."""
    found: list[dict[str, Any]] = []
    while True:
        query = filters | {"limit": _PAGE, "offset": len(found)}
        page = client.request("POST", f"/{kind}/filter", json=query).json()  # type: ignore[arg-type]
        found += page
        if len(page) < _PAGE:
            return found


def is_gone(api_url: str) -> bool:
    """Asks once, where Prefect's client would go on for a minute."""
    import httpx

    try:
        httpx.get(f"{api_url.rstrip('/')}/health")
    except httpx.HTTPError as error:
        # Not any failure to connect: Prefect's client has TLS settings of its own.
        return isinstance(error, httpx.ConnectError) and "refused" in str(error)
    return False


def flush() -> None:
    """Send the logs and events that wait in this process."""
    from prefect.events.worker import EventsWorker
    from prefect.logging.handlers import APILogWorker

    APILogWorker.drain_all(timeout=_RECORDING_SECONDS)
    EventsWorker.drain_all(timeout=_RECORDING_SECONDS)


def wait_until_recorded(client: "SyncPrefectClient", flow_run_ids: list[str]) -> None:
    """Events, and the task states that they carry, reach the database some time after the server has them."""
    from prefect.events import Event, Resource

    def count_events(**filters: Any) -> int:
        query = {"filter": {"occurred": {"since": datetime.fromtimestamp(0, UTC).isoformat()}} | filters, "limit": 1}
        return int(client.request("POST", "/events/filter", json=query).json()["total"])

    def count_tasks() -> int:
        query = {
            "flow_runs": {"id": {"any_": flow_run_ids}},
            "task_runs": {"state": {"name": {"any_": list(_ENDED)}}},
        }
        return int(client.request("POST", "/task_runs/count", json=query).json())

    flush()
    # Events are written in order, so once this one is there, all are.
    last = Event(event="tvmflow.server.stopping", resource=Resource({"prefect.resource.id": "tvmflow.server"}))
    client.request("POST", "/events", json=[last.model_dump(mode="json")])
    _wait(lambda: count_events(id={"id": [str(last.id)]}) > 0)
    if flow_run_ids:
        ended = count_events(
            event={"name": [f"prefect.task-run.{state}" for state in _ENDED]},
            related={"id": [f"prefect.flow-run.{run}" for run in flow_run_ids]},
        )
        _wait(lambda: count_tasks() >= ended)


def _wait(condition: Callable[[], bool]) -> None:
    deadline = time.monotonic() + _RECORDING_SECONDS
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.2)
