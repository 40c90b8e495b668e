"""The Prefect events that automations can act on. Each has a `text` for people in its payload."""

import logging
import re
from typing import Any

import httpx
from prefect import State, get_client
from prefect.client.schemas.objects import FlowRun
from prefect.events import Event, RelatedResource, Resource

from tvmflow.ops.report import words
from tvmflow.ops.report.summary import Summary
from tvmflow.support.credentials import scrub
from tvmflow.support.files import slug
from tvmflow.tasks import session

log = logging.getLogger(__name__)
PROMOTION, REGRESSION, FAILURE = "tvmflow.promotion", "tvmflow.regression", "tvmflow.failure"
SKIPPED, OVERDUE = "tvmflow.skipped", "tvmflow.overdue"
ALARMS = (REGRESSION, FAILURE, SKIPPED, OVERDUE)
_LONGEST_TEXT = 2000
# Prefect's words before the reason.
_PREAMBLE = re.compile(r"^(Flow run encountered an exception:|Validation of flow parameters .*?Value error,)", re.S)


def decided(summary: Summary) -> None:
    if not (decision := summary.promotion):
        return
    details = decision.model_dump(mode="json") | {"mlflow_run_id": summary.mlflow_run_id}
    if decision.promoted:
        _emit(PROMOTION, summary.name, summary.flow_run_id, f"has a new champion: {decision.reason}", details)
    # New weights are promoted even if they run slower.
    if decision.regression:
        _emit(REGRESSION, summary.name, summary.flow_run_id, f"has regressed: {decision.reason}", details)


def failure(name: str, flow_run_id: str, reason: str) -> None:
    _emit(FAILURE, name, flow_run_id, f"failed: {reason}", {"reason": scrub(reason)[:_LONGEST_TEXT]})


def skipped(name: str, flow_run_id: str, count: int) -> None:
    text = f"skipped {words.count(count, 'scheduled run')}, since its last retune was still going on"
    _emit(SKIPPED, name, flow_run_id, text, {"count": count})


def overdue(name: str, flow_run_id: str, text: str) -> None:
    _emit(OVERDUE, name, flow_run_id, text, {})


def report_failure(flow: Any, flow_run: FlowRun, state: State[Any]) -> None:
    """A flow's hook. For a process that was killed, its worker runs it."""
    current = session.current()
    if state.is_failed() or not (current.interrupted or current.cancelled):
        reason = _PREAMBLE.sub("", state.message or "").strip()
        failure(flow_run.name, str(flow_run.id), reason)


def _emit(event: str, name: str, flow_run_id: str, text: str, details: dict[str, Any]) -> None:
    """Not through `emit_event`: its queue dies with a terminated run, and it would name the current run as related."""
    message = Event(
        event=event,
        resource=Resource({"prefect.resource.id": f"tvmflow.model.{slug(name)}", "prefect.resource.name": name}),
        related=[
            RelatedResource(
                {"prefect.resource.id": f"prefect.flow-run.{flow_run_id}", "prefect.resource.role": "flow-run"}
            )
        ],
        payload=details | {"text": scrub(f"{name} {text}")[:_LONGEST_TEXT], "flow_run_id": flow_run_id},
    )
    try:
        with get_client(sync_client=True) as client:
            client.request("POST", "/events", json=[message.model_dump(mode="json")])
    except httpx.HTTPError as error:
        log.warning("Prefect did not take the event %s (%s)", event, type(error).__name__)
