"""A job's schedule, kept beside those that people add in the UI, and the scheduled runs that cannot run on time.

Prefect's own concurrency limit would do the dropping, but without an event, and a reboot leaves its slot taken.
"""

from datetime import UTC, datetime, timedelta
from itertools import groupby
from typing import Any
from uuid import UUID

from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.objects import DeploymentSchedule, FlowRun
from prefect.client.schemas.schedules import CronSchedule, IntervalSchedule
from prefect.exceptions import ObjectNotFound
from prefect.states import Cancelled
from pydantic import TypeAdapter, ValidationError

from tvmflow.flows import form
from tvmflow.flows.client import FLOWS, pages
from tvmflow.ops.job import Job
from tvmflow.ops.report import words
from tvmflow.support.errors import InputError
from tvmflow.tasks import events
from tvmflow.tuning.options import Duration

Schedule = CronSchedule | IntervalSchedule
# The tag of a job file's deployment, and the slug of the schedule that the file gives it.
FROM_JOB_FILE = "job-file"
SKIPPED = "It fell due during the last retune."
OVERDUE = timedelta(hours=1)
# The label of a waiting run that has been reported.
_REPORTED = "tvmflow.overdue"


def schedule_of(job: Job) -> Schedule:
    parts = (job.schedule or "").split()
    try:
        if len(parts) > 4 or (parts and parts[0].startswith("@")):
            has_zone = len(parts) == (2 if parts[0].startswith("@") else 6)
            if len(cron := parts[:-1] if has_zone else parts) in (1, 5):
                return CronSchedule(cron=" ".join(cron), timezone=parts[-1] if has_zone else "UTC")
        elif (seconds := TypeAdapter(Duration).validate_python(" ".join(parts).lower())) >= 1:
            return IntervalSchedule(interval=timedelta(seconds=seconds))
    except (ValidationError, OverflowError):
        pass
    raise InputError(
        f"{job.label}: the schedule {job.schedule!r} is neither an interval such as 12h "
        "nor cron such as '0 3 * * *' or '0 3 * * * Europe/Berlin'"
    )


def follow(client: SyncPrefectClient, deployment_id: UUID, wanted: Schedule | None) -> int:
    """Bring the job file's schedule up to date, and count the others.

    One that is unchanged is left alone, so that an interval keeps its phase. One that was paused stays paused.
    """
    present = client.read_deployment_schedules(deployment_id)
    own = next((one for one in present if one.slug == FROM_JOB_FILE), None)
    own = own or next((one for one in present if not (one.slug or one.parameters) and _is(one, wanted)), None)
    path: Any = f"/deployments/{deployment_id}/schedules"
    if own and not wanted:
        client.delete_deployment_schedule(deployment_id, own.id)
    elif wanted and not (own and own.slug and _is(own, wanted)):
        timing = own.schedule if own and own.schedule and _is(own, wanted) else wanted
        fields = {"slug": FROM_JOB_FILE, "schedule": timing.model_dump(mode="json")}
        if own:
            client.request("PATCH", f"{path}/{own.id}", json=fields)  # type: ignore[arg-type]
        else:
            client.request("POST", path, json=[fields])
    return len(present) - bool(own)


def skips(client: SyncPrefectClient, run: FlowRun) -> bool:
    """Whether a scheduled run is to give way to an earlier run of its job that still goes on."""
    if not run.auto_scheduled:
        return False
    running = _twins(client, run, state={"type": {"any_": ["RUNNING"]}})
    if not running or min(running, key=lambda twin: (twin["start_time"], twin["id"]))["id"] == str(run.id):
        return False
    events.skipped(run.name, str(run.id), 1)
    return True


def cancel_overdue(client: SyncPrefectClient, run: FlowRun) -> None:
    """Those that fell due while the worker was busy with this run would otherwise pile up."""
    if not run.deployment_id:
        return
    overdue = [twin for twin in _twins(client, run, **_due_before(datetime.now(UTC))) if twin["auto_scheduled"]]
    for twin in overdue:
        client.set_flow_run_state(twin["id"], Cancelled(message=SKIPPED))
    if overdue:
        events.skipped(run.name, str(run.id), len(overdue))


def report_overdue(client: SyncPrefectClient) -> None:
    """Once for each deployment whose runs no worker takes: the last one hangs, or the pool is paused."""
    found = pages(client, "flow_runs", flows=FLOWS, flow_runs=_due_before(datetime.now(UTC) - OVERDUE), sort="ID_DESC")
    waiting = sorted((run for run in found if run["auto_scheduled"] and run["deployment_id"]), key=_by_deployment)
    for deployment_id, group in groupby(waiting, lambda run: run["deployment_id"]):
        runs = list(group)
        if not any(_REPORTED in (run["labels"] or {}) for run in runs):
            name, since = client.read_deployment(deployment_id).name, runs[0]["expected_start_time"]
            text = f"is overdue: no worker has started {words.count(len(runs), 'scheduled run')}, due since {since}"
            events.overdue(name, runs[0]["id"], text)
            client.update_flow_run_labels(runs[0]["id"], {_REPORTED: True})


def _by_deployment(run: dict[str, Any]) -> tuple[str, str]:
    return run["deployment_id"], run["expected_start_time"]


def _due_before(moment: datetime) -> dict[str, Any]:
    return {"state": {"type": {"any_": ["SCHEDULED"]}}, "expected_start_time": {"before_": moment.isoformat()}}


def _twins(client: SyncPrefectClient, run: FlowRun, **filters: Any) -> list[dict[str, Any]]:
    """The deployment's runs of the same job. Its schedules may each have their own."""
    filters["deployment_id"] = {"any_": [str(run.deployment_id)]}
    try:
        deployed = client.read_deployment(str(run.deployment_id)).parameters
    except ObjectNotFound:  # it was deleted while this run went on
        return []
    job = _job(client.read_flow_run(run.id).parameters, deployed)
    return [
        other
        for other in pages(client, "flow_runs", flow_runs=filters, sort="ID_DESC")
        if _job(other["parameters"], deployed) == job
    ]


def _job(parameters: dict[str, Any], deployed: dict[str, Any]) -> Job | None:
    try:
        return form.job_of(parameters, deployed)
    except InputError:
        return None


def _is(present: DeploymentSchedule, wanted: Schedule | None) -> bool:
    timing = present.schedule
    if isinstance(timing, IntervalSchedule) and isinstance(wanted, IntervalSchedule):
        return timing.interval == wanted.interval
    if isinstance(timing, CronSchedule) and isinstance(wanted, CronSchedule):
        return (timing.cron, timing.timezone) == (wanted.cron, wanted.timezone)
    return False
