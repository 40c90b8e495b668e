"""Schedules across restarts and reboots, on a real Prefect server."""

import time
import uuid
from datetime import UTC, datetime, timedelta
from functools import partial

import pytest

from tests.flows.api import Prefect
from tests.flows.forks import wait_for
from tvmflow.ops.job import Job
from tvmflow.support.errors import InputError


class Deployment:
    """A job file's, as `tvmflow up` registers it at each start."""

    def __init__(self, prefect, client):
        self.prefect, self.client, self.name = prefect, client, f"net-{uuid.uuid4().hex[:8]}"

    def register(self, schedule, **keys):
        from tvmflow.flows import deployments

        *_, line = deployments.register(self.client, [Job(model="net.onnx", name=self.name, schedule=schedule, **keys)])
        self.path = f"/deployments/{self.read()['id']}"
        return line.partition(", ")[2]

    def read(self):
        return self.prefect.get(f"/deployments/name/retune/{self.name}")

    def schedules(self):
        return {schedule["slug"]: schedule for schedule in self.read()["schedules"]}

    def add_schedule(self, **fields):
        self.client.request("POST", f"{self.path}/schedules", json=[fields])

    def due_runs(self, hours):
        """What the scheduler made for the last hours, the oldest first."""
        now = datetime.now(UTC)
        span = {"start_time": (now - timedelta(hours=hours)).isoformat(), "end_time": now.isoformat()}
        self.prefect.post(f"{self.path}/schedule", **span, min_time=hours * 3600)
        ours = {"deployment_id": {"any_": [self.read()["id"]]}}
        return [r["id"] for r in self.prefect.post("/flow_runs/filter", flow_runs=ours, sort="EXPECTED_START_TIME_ASC")]

    def move(self, run, *states):
        for state in states:
            self.prefect.post(f"/flow_runs/{run}/set_state", state={"type": state})
        return self.client.read_flow_run(run)


@pytest.fixture
def deployment(prefect_url):
    from tvmflow.flows import client

    with client.connected(prefect_url) as connection:
        yield (made := Deployment(Prefect(prefect_url), connection))
        connection.delete_deployment(made.read()["id"])


def test_a_restart_keeps_phases_pauses_and_added_schedules(deployment):
    assert deployment.register("168h") == "168h"
    deployment.add_schedule(schedule={"cron": "0 5 * * *"}, parameters={"job": {"model": "other.onnx"}})
    own = f"{deployment.path}/schedules/{deployment.schedules()['job-file']['id']}"
    deployment.client.request("PATCH", own, json={"active": False})
    before = deployment.schedules()

    assert deployment.register("168h", threads=1) == "168h, and on 1 schedule from the UI"
    assert deployment.schedules() == before and deployment.read()["parameters"]["job"]["threads"] == 1
    deployment.register("0 3 * * *")
    changed = deployment.schedules()["job-file"]
    assert (changed["schedule"]["cron"], changed["active"]) == ("0 3 * * *", False)
    deployment.register(None)
    assert deployment.schedules() == {None: before[None]}


def test_a_schedule_from_the_ui_amends_the_job_and_outlives_its_file(deployment, monkeypatch):
    from tvmflow.flows import deployments
    from tvmflow.flows.retune import retune

    deployment.register("1h", trials=9, shape="x=1,8")
    # As the UI saves them: with nothing filled in, with one field and a cleared one, and with a model of its own.
    for fields in ({}, {"trials": 0, "name": ""}, {"model": "other.onnx"}):
        deployment.add_schedule(schedule={"interval": 3600}, parameters={"job": fields})
    jobs = set()
    for run in map(deployment.move, deployment.due_runs(1)):
        monkeypatch.setenv("PREFECT__FLOW_RUN_ID", str(run.id))
        job = retune.validate_parameters(run.parameters)["job"]
        jobs.add((job.label, job.trials, *job.shape))
    assert jobs == {(deployment.name, 9, "x"), (deployment.name, 0, "x"), ("other", None)}

    kept = f"retune/{deployment.name} runs only on 3 schedules from the UI: its job was not given"
    assert kept in deployments.remove_others(deployment.client, []) and set(deployment.schedules()) == {None}


def test_a_reboot_in_mid_retune_stops_no_schedule(deployment):
    from tvmflow.flows import recovery, schedules

    # As version 0.1.0 registered it.
    deployment.register(None)
    deployment.add_schedule(schedule={"interval": 3600})
    limit = {"concurrency_limit": 1, "concurrency_options": {"collision_strategy": "CANCEL_NEW"}}
    deployment.client.request("PATCH", deployment.path, json=limit)
    killed, early, later, *_ = deployment.due_runs(4)
    deployment.move(killed, "PENDING", "RUNNING")
    label = partial(deployment.client.update_flow_run_labels, killed)
    label({recovery.PROCESS: "0.earlier-boot.1.0/7/7", recovery.HEARTBEAT: int(time.time())})
    phase = deployment.schedules()[None]["schedule"]

    assert deployment.register("1h") == "1h" and deployment.schedules()["job-file"]["schedule"] == phase
    prefect = deployment.prefect
    # It may yet be alive in another container.
    assert schedules.skips(deployment.client, run := deployment.move(early, "PENDING", "RUNNING"))
    assert run.state.is_running() and wait_for(lambda: prefect.events("tvmflow.skipped", early))
    assert not schedules.skips(deployment.client, deployment.move(killed))
    deployment.move(early, "CANCELLED")

    label({recovery.HEARTBEAT: int(time.time()) - 999})
    recovery.close_dead_runs(deployment.client)
    assert prefect.state(killed) == "CRASHED" and wait_for(lambda: prefect.events("tvmflow.failure", killed))
    assert not schedules.skips(deployment.client, deployment.move(later, "PENDING", "RUNNING"))
    deployment.move(later, "COMPLETED")


def test_a_run_that_its_worker_never_started_is_closed(deployment, monkeypatch):
    from tvmflow.flows import recovery

    deployment.register("1h")
    taken, *_ = deployment.due_runs(2)
    deployment.move(taken, "PENDING")
    recovery.close_dead_runs(deployment.client)
    assert deployment.prefect.state(taken) == "PENDING"
    monkeypatch.setattr(recovery, "_SILENT_SECONDS", 0)
    recovery.close_dead_runs(deployment.client)
    assert deployment.prefect.state(taken) == "CRASHED"


def test_overdue_runs_are_reported_once_and_cancelled_only_for_their_own_job(deployment):
    from tvmflow.flows import schedules

    deployment.register("1h")
    deployment.add_schedule(schedule={"interval": 3600}, parameters={"job": {"model": "other.onnx"}})
    prefect, runs = deployment.prefect, deployment.due_runs(3)
    for _ in range(2):
        schedules.report_overdue(deployment.client)
    ours = [run for run in runs if "name" in prefect.get(f"/flow_runs/{run}")["parameters"]["job"]]
    schedules.cancel_overdue(deployment.client, deployment.move(ours[0], "PENDING", "RUNNING", "COMPLETED"))
    assert {prefect.state(run) for run in ours[1:]} == {"CANCELLED"}
    assert {prefect.state(run) for run in runs if run not in ours} == {"SCHEDULED"}
    (skipped,) = wait_for(lambda: prefect.events("tvmflow.skipped", ours[0]))
    (overdue,) = [event for run in runs for event in prefect.events("tvmflow.overdue", run)]
    assert skipped["payload"]["count"] == len(ours) - 1
    assert overdue["payload"]["text"].startswith(f"{deployment.name} is overdue: no worker has started")


def test_a_skipped_run_ends_as_cancelled_and_does_no_work(deployment, servers):
    from prefect.flow_engine import run_flow

    from tvmflow.flows.retune import retune

    deployment.register("1h")
    busy, due, *_ = deployment.due_runs(3)
    # The same job, as a schedule from the UI gives it.
    deployment.client.update_flow_run(busy, parameters={"job": {}})
    deployment.move(busy, "PENDING", "RUNNING")
    run = deployment.move(due, "PENDING")
    assert run_flow(retune, run, run.parameters, return_type="state").is_cancelled()
    assert deployment.prefect.state(due) == "CANCELLED" and not deployment.prefect.tasks(due)
    assert [e["event"] for e in wait_for(lambda: deployment.prefect.events("tvmflow.", due))] == ["tvmflow.skipped"]
    deployment.move(busy, "COMPLETED")


@pytest.mark.parametrize(
    ("text", "meaning"),
    [
        ("12H", {"interval": timedelta(hours=12)}),
        ("0  3 * * *", {"cron": "0 3 * * *", "timezone": "UTC"}),
        ("0 4 * * SUN Europe/Berlin", {"cron": "0 4 * * SUN", "timezone": "Europe/Berlin"}),
        ("@daily Asia/Tokyo", {"cron": "@daily", "timezone": "Asia/Tokyo"}),
        *(
            (text, None)
            for text in ("nightly", "0s", "0 3 * *", "61 3 * * *", "0 3 * * * Mars", "0 3 * * * * *", "@soon")
        ),
    ],
)
def test_schedules(text, meaning):
    from tvmflow.flows.schedules import schedule_of

    job = Job(model="net.onnx", schedule=text)
    if meaning:
        assert schedule_of(job).model_dump(include=set(meaning)) == meaning
    else:
        with pytest.raises(InputError, match="net: the schedule"):
            schedule_of(job)
