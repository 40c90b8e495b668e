"""`tvmflow up` with real servers and a real worker, and what it registers."""

import json
import queue
import re
import signal
import socket
import subprocess
import sys
import threading
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, HTTPServer

import httpx
import psutil
import pytest
import yaml

from tests import CHECKOUT
from tests.flows.api import Prefect, mlflow_runs, trials
from tests.flows.forks import PATIENCE_SECONDS, session_of, wait_for
from tvmflow.ops.job import Job
from tvmflow.ops.job_file import load_jobs
from tvmflow.support.errors import InputError
from tvmflow.support.settings import Settings

DEPLOYMENTS = CHECKOUT / "deployments"
LONG_SEARCH = {"budget": "1h", "threads": 1, "strategy": "random"}


@pytest.fixture
def webhook(monkeypatch):
    """The messages that are posted to TVMFLOW_WEBHOOK_URL."""
    posted = queue.Queue()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            posted.put(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(204)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setenv("TVMFLOW_WEBHOOK_URL", f"http://127.0.0.1:{server.server_port}/hook")
        yield posted
        server.shutdown()


def test_up_serves_schedules_cancels_notifies_and_stops(start_up, start, model, tiny, tmp_path, webhook):
    (tmp_path / "job.yaml").write_text("{model: tiny.onnx, name: nightly, threads: 1, trials: 1, schedule: 3s}")
    up = start_up("--job=job.yaml")
    prefect, prefect_url, mlflow_url = up.prefect, up.prefect_url, up.mlflow_url
    assert "retune/nightly, 3s" in up.printed and Settings().prefect_url == prefect.url

    # The schedule fires. What falls due while that run goes on is dropped.
    nightly = prefect.get("/deployments/name/retune/nightly")

    def scheduled(*states):
        filters = {"deployments": {"id": {"any_": [nightly["id"]]}}, "flow_runs": {"state": {"type": {"any_": states}}}}
        return prefect.post("/flow_runs/filter", **filters, sort="START_TIME_ASC")

    wait_for(lambda: scheduled("RUNNING"))
    overdue = min(scheduled("SCHEDULED"), key=lambda run: run["expected_start_time"])
    wait_for(lambda: datetime.fromisoformat(overdue["expected_start_time"]) < datetime.now(UTC))
    schedule = f"{prefect.url}/deployments/{nightly['id']}/schedules/{nightly['schedules'][0]['id']}"
    httpx.patch(schedule, json={"active": False}, timeout=300).raise_for_status()
    fired = wait_for(lambda: scheduled("COMPLETED", "FAILED", "CRASHED"), pause=1)[0]
    assert (fired["name"], fired["state_type"], fired["auto_scheduled"]) == ("nightly", "COMPLETED", True), fired
    assert prefect.state(overdue["id"]) == "CANCELLED" and not scheduled("SCHEDULED", "PENDING", "RUNNING")
    assert webhook.get(timeout=PATIENCE_SECONDS)["text"].startswith("nightly skipped ")
    assert any(name.endswith("-round-1") for name in prefect.finished_tasks(fired["id"], "publish-nightly"))
    run = mlflow_runs("nightly")[0]
    link = f"({mlflow_url}/#/experiments/{run.info.experiment_id}/runs/{run.info.run_id}?workflowType=machine_learning)"
    assert link in prefect.artifacts(fired["id"])["nightly-mlflow"]["data"]
    assert run.data.tags["flow_run_url"] == f"{prefect_url}/runs/flow-run/{fired['id']}"
    report = httpx.get(
        f"{mlflow_url}/get-artifact", params={"run_id": run.info.run_id, "path": "report.html"}, timeout=300
    )
    assert "nightly" in report.raise_for_status().text

    for url in (f"{prefect_url}/v2/dashboard", mlflow_url):
        assert "<script" in httpx.get(url, headers={"Accept": "text/html"}, timeout=300).text
        for foreign in ({"Origin": "https://pages.invalid"}, {"Host": "rebound.invalid"}):
            assert httpx.get(url, headers=foreign, timeout=300).status_code == 403
    second = start("up", "--prefect-port=0", "--mlflow-port=0")
    assert second.wait() == 1 and f"already runs on {Settings().home}, at {prefect_url}" in second.err

    # A run as the form submits it, cancelled in its search.
    submitted = up.submit(model=str(model), **LONG_SEARCH)
    wait_for(lambda: any("-round-" in task["name"] for task in prefect.tasks(submitted)), pause=1)
    engine = psutil.Process(int(prefect.get(f"/flow_runs/{submitted}")["infrastructure_pid"]))
    family = {engine, *engine.children(recursive=True)}
    sockets = [s for p in psutil.Process(up.pid).children() for s in p.net_connections() if s.status == "LISTEN"]
    assert len(family) > 1 and {listening.laddr.ip for listening in sockets} == {"127.0.0.1"}
    prefect.cancel(submitted)
    wait_for(lambda: prefect.state(submitted) == "CANCELLED" and not family & set(session_of(up.pid)), pause=1)
    assert [run.info.status for run in mlflow_runs("small")] == ["KILLED"]

    # Another command finds the server, and its failure is the next thing that the automation posts.
    model.write_bytes(b"")
    failed = start("retune", model, "--name", 'say "hi"')
    assert failed.wait() == 2 and prefect.runs('say "hi"')[0]["state_type"] == "FAILED"
    message = webhook.get(timeout=PATIENCE_SECONDS)
    assert message["event"] == "tvmflow.failure" and re.fullmatch(r'say "hi" failed: .*empty.*', message["text"])

    assert up.stop() == (0, "") and Settings().prefect_url is None


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL], ids=["stopped", "killed"])
def test_up_ends_in_mid_run(start_up, model, number):
    up = start_up()
    run = up.submit(model=str(model), **LONG_SEARCH)
    kept = wait_for(trials)
    waiting = up.submit(model=str(model), threads=1, trials=0)
    status, last_words = up.stop(number)
    assert number == signal.SIGKILL or (status, last_words) == (0, "")
    assert all(record in trials() for record in kept)

    prefect = start_up().prefect
    assert prefect.state(run) == "CRASHED" and "RUNNING" not in [task["state_type"] for task in prefect.tasks(run)]
    (failure,) = wait_for(lambda: prefect.events("tvmflow.failure", run))
    assert failure["payload"]["text"].startswith("small failed: ")
    assert prefect.outcome(waiting)["type"] == "COMPLETED"
    assert [logged.info.status for logged in mlflow_runs("small")] == ["KILLED", "FINISHED"]


@pytest.mark.slow
def test_a_run_from_a_terminal_outlasts_up(start_up, model, tmp_path, monkeypatch):
    up = start_up()
    # Each request would be repeated for a minute.
    monkeypatch.setenv("PREFECT_CLIENT_MAX_RETRIES", "0")
    command = [sys.executable, "-m", "tvmflow", "optimize", model, "--json", "--threads=1", "--budget=1h", "--repeat=9"]
    with subprocess.Popen(command, cwd=tmp_path, text=True, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as run:
        try:
            wait_for(trials)
            assert up.stop() == (0, "") and run.poll() is None
            run.send_signal(signal.SIGINT)
            out, err = run.communicate(timeout=PATIENCE_SECONDS)
        finally:
            run.kill()
    assert run.returncode == 0 and "the Prefect server no longer answers" in err, err
    assert json.loads(out)["promoted"] and [logged.info.status for logged in mlflow_runs("small")] == ["FINISHED"]


def test_up_refuses_a_taken_port(start):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        command = start("up", "--prefect-port", taken.getsockname()[1])
        assert command.wait() == 1 and "already in use; set --prefect-port" in command.err


def test_a_request_is_repeated_while_the_database_is_busy():
    from starlette.responses import Response
    from starlette.testclient import TestClient

    from tvmflow.flows.serving import _retrying

    statuses = [503, 503, 201]

    async def busy(scope, receive, send):
        await Response((await receive())["body"], statuses.pop(0))(scope, receive, send)

    client = TestClient(_retrying(busy))
    answer = client.post("/", content="form")
    assert (answer.status_code, answer.text) == (201, "form")


def test_deployments_follow_the_job_files(prefect_url):
    from tvmflow.flows import client, deployments

    prefect, jobs = Prefect(prefect_url), [job for file in DEPLOYMENTS.glob("jobs/*") for job in load_jobs(file)]
    deployments.check(jobs)
    with client.connected(prefect_url) as connection:
        assert "retune/minilm, 0 3 * * *" in deployments.register(connection, jobs)
        for job in jobs:
            deployment = prefect.get(f"/deployments/name/retune/{job.label}")
            assert Job.model_validate(deployment["parameters"]["job"] | {"schedule": job.schedule}) == job
            form = {"schema": deployment["parameter_openapi_schema"], "values": deployment["parameters"]}
            assert prefect.post("/ui/schemas/validate", **form) == {"errors": [], "valid": True}
        fields = deployment["parameter_openapi_schema"]["properties"]["job"]["properties"]
        assert set(Job.model_fields) - set(fields) == {"schedule", "print_json"} and fields["model"]["position"] == 0
        assert all(field["description"] and "--" not in field["description"] for field in fields.values())
        assert {name for name, field in fields.items() if "anyOf" in field} == {"shape", "dim", "dim_range", "state"}
        assert not any(field.get("type") == "object" for field in fields.values()), "the UI takes only JSON there"
        assert len(deployments.remove_others(connection, jobs[:1])) == len(jobs) - 1
    assert {left["name"] for left in prefect.post("/deployments/filter")} >= {"optimize", "retune", jobs[0].label}
    with pytest.raises(InputError, match="two deployments"):
        deployments.check(jobs * 2)
    with pytest.raises(InputError, match="holds a credential"):
        deployments.check([Job(model="s3://me:hunter2@bucket/net.onnx")])


def test_prefect_deploys_the_yaml_file(start, servers, prefect_url):
    prefect, file = Prefect(prefect_url), DEPLOYMENTS / "prefect.yaml"
    httpx.post(f"{prefect_url}/work_pools/", json={"name": "tvmflow", "type": "process"}, timeout=300)
    command = start(file, prefect_url, prepare=_become_prefect_deploy)
    assert command.wait() == 0, command.out + command.err
    retune = prefect.get("/deployments/name/retune/retune")
    assert retune["schedules"][0]["schedule"]["cron"] == "0 3 * * *" and not retune["global_concurrency_limit"]
    assert Job.model_validate(retune["parameters"]["job"]).budget == 600
    form = prefect.get("/deployments/name/optimize/optimize")["parameter_openapi_schema"]
    assert form["properties"]["job"]["properties"]["model"]["position"] == 0
    assert [entry["name"] for entry in yaml.safe_load(file.read_text())["deployments"]] == ["optimize", "retune"]


def _become_prefect_deploy():
    from prefect.cli import app as prefect

    from tvmflow.cli import app
    from tvmflow.flows.client import connected

    def deploy(arguments):
        sys.argv = ["prefect", "--no-prompt", "deploy", "--all", "--prefect-file", arguments[0]]
        with connected(arguments[1]):
            return prefect() or 0

    app.run = deploy
