"""The compose file, and its services at work as native processes. The tests share them, and run in this order."""

import math
import os
import re
import signal
import subprocess
import sys
import threading
import time
from dataclasses import replace

import boto3
import httpx
import numpy as np
import psutil
import pytest
from botocore.exceptions import ClientError

import tvmflow
from tests.flows import models
from tests.flows.cluster.topology import CHECKOUT, PATH, SECRETS, compose_config, topology
from tests.servers import wait_until
from tests.tuning.toys import PAPER_CPU
from tvmflow import records
from tvmflow.flows import cluster, dask_pool, doctor
from tvmflow.ops import prune
from tvmflow.ops.job import ModelSpec
from tvmflow.store import StoreError, leases, open_store
from tvmflow.support import isolation
from tvmflow.support.errors import InputError, TvmflowError
from tvmflow.targets import HERE, host

LOGIN = ("tvmflow", SECRETS["UI_PASSWORD"])
ADMIN = {"AWS_ACCESS_KEY_ID": "admin", "AWS_SECRET_ACCESS_KEY": SECRETS["S3_ADMIN_SECRET"]}
TRIALS = 20


@pytest.fixture(scope="module")
def services():
    with topology() as running:
        yield running


@pytest.fixture
def team(services, monkeypatch):
    """This process has the settings of the compose file's worker, and a home of its own."""
    for name, value in services.environment("worker").items():
        monkeypatch.setenv(name, value)
    return services


@pytest.fixture
def prefect_settings(team):
    """Prefect has read the environment long before."""
    from prefect import settings

    from tvmflow.flows import client

    api = {settings.PREFECT_API_URL: os.environ["PREFECT_API_URL"], settings.PREFECT_API_AUTH_STRING: ":".join(LOGIN)}
    with settings.temporary_settings(api):
        yield
        client.flush()


def become_admin(monkeypatch):
    for name, value in ADMIN.items():
        monkeypatch.setenv(name, value)


def test_the_compose_file_publishes_on_loopback_and_holds_no_secret(services):
    published = {(name, p["host_ip"]) for name, service in services.services.items() for p in service.get("ports", ())}
    assert published == {(name, "127.0.0.1") for name in ("seaweedfs", "prefect", "gateway")}
    assert all(service["healthcheck"]["test"] for service in services.services.values())
    for name in SECRETS:
        refused = compose_config(SECRETS | {name: ""})
        assert refused.returncode and name in refused.stderr
    copied = re.findall(r"^COPY (?!--)(.+) \S+$", (CHECKOUT / "infra/Dockerfile").read_text(), re.MULTILINE)
    admitted = re.findall(r"^!(.+)$", (CHECKOUT / "infra/Dockerfile.dockerignore").read_text(), re.MULTILINE)
    assert " ".join(copied).split() == admitted and all((CHECKOUT / path).exists() for path in admitted)


@pytest.mark.slow
def test_the_s3_policy_allows_a_run_its_work_and_no_more(team, monkeypatch, tmp_path):
    team.up("seaweedfs")
    store = open_store()
    store.check()
    (tmp_path / "large").write_bytes(bytes(9 << 20))  # a multipart upload
    store.put_file("models/a/large", tmp_path / "large")
    assert not store.exists("models/absent") and list(store.list("models/")) == ["models/a/large"]
    with pytest.raises(StoreError, match="AccessDenied"):
        store.delete("models/a/large")
    for elsewhere in ("s3://tvmflow/other", "s3://tvmflow/sources"):
        with pytest.raises(StoreError, match="AccessDenied"):
            open_store(elsewhere).put("key", b"")
    s3 = boto3.Session().client("s3")
    for forbidden in (lambda: s3.create_bucket(Bucket="another"), lambda: s3.delete_bucket(Bucket="tvmflow")):
        with pytest.raises(ClientError, match="AccessDenied"):
            forbidden()
    assert httpx.get(f"{os.environ['AWS_ENDPOINT_URL']}/tvmflow/store/models/a/large").status_code == 403
    become_admin(monkeypatch)
    store.delete("models/a/large")
    assert not store.exists("models/a/large")


@pytest.mark.slow
def test_a_deployed_run_outlives_one_of_two_workers(team, monkeypatch, tmp_path):
    team.up("worker", "dask-worker.2")
    prefect = httpx.Client(base_url=os.environ["PREFECT_API_URL"], auth=LOGIN, timeout=120)
    assert prefect.post("/flow_runs/count", auth=("tvmflow", "wrong")).status_code == 401
    assert httpx.get(os.environ["MLFLOW_TRACKING_URI"]).status_code == 401
    with monkeypatch.context() as patch:
        become_admin(patch)
        open_store("s3://tvmflow/sources").put_file("small.onnx", models.vocoder(tmp_path / "small.onnx", 24))
    store, address = open_store(), os.environ["TVMFLOW_DASK_ADDRESS"]
    other_hardware = [
        "dask",
        "worker",
        address,
        "--no-nanny",
        "--host=127.0.0.1",
        "--resources=other=64",
        "--dashboard-address=127.0.0.1:0",
    ]

    quiet = os.environ | team.environment("dask-scheduler") | {"PATH": PATH}

    with (
        subprocess.Popen(other_hardware, env=quiet, stderr=subprocess.DEVNULL) as stranger,
        dask_pool.connect(address) as dask,
    ):
        try:
            dask.wait_for_workers(3, timeout=300)
            workers = {pid: worker for worker, pid in dask.run(os.getpid).items()}
            victim, survivor = (team.processes[name].pid for name in ("dask-worker.2", "dask-worker"))
            listening = {c.laddr.ip for c in psutil.Process(victim).net_connections() if c.status == "LISTEN"}
            assert listening == {"127.0.0.1"}

            deployment = prefect.get("/deployments/name/optimize/optimize").json()["id"]
            job = {"model": "s3://tvmflow/sources/small.onnx", "threads": 1, "trials": TRIALS, "strategy": "random"}
            run = prefect.post(f"/deployments/{deployment}/create_flow_run", json={"parameters": {"job": job}}).json()

            def ended():
                state = prefect.get(f"/flow_runs/{run['id']}").json()["state"]
                return state["type"] in ("COMPLETED", "FAILED", "CRASHED") and state

            def work(pid):
                return dask.run(
                    lambda dask_worker: (dask_worker.state.executed_count, len(dask_worker.state.executing))
                )[workers[pid]]

            # Once it has delivered records, and is in the midst of its next task.
            wait_until(lambda: min(work(victim)) > 0 or ended(), pause=0.1)
            assert not ended(), f"{ended()}\n{team.log('worker')[-3000:]}"
            measured = {record.to_line() for record in records.from_store(store)}
            team.kill("dask-worker.2")
            state = wait_until(ended, lambda: team.log("worker")[-3000:], pause=1)
            assert state["type"] == "COMPLETED", f"{state}\n{team.log('worker')[-3000:]}"
            assert work(survivor)[0] > 1 and work(stranger.pid) == (0, 0)
        finally:
            stranger.kill()

    trials = list(records.from_store(store))
    assert measured and measured < {record.to_line() for record in trials}
    assert len({(record.task_key, record.candidate) for record in trials}) >= TRIALS - 4

    def tasks():
        found = prefect.post("/task_runs/filter", json={"flow_runs": {"id": {"any_": [run["id"]]}}}).json()
        return {task["name"]: task["state_type"] for task in found}

    wait_until(lambda: "publish-small" in tasks() and set(tasks().values()) == {"COMPLETED"}, lambda: str(tasks()))
    assert sum(name.startswith("task-") for name in tasks()) >= 4
    assert tvmflow.load("models:/small@champion").run({"x": np.ones((1, 16, 64), np.float32)})["y"].shape == (1, 24, 64)
    assert not any(secret in team.log(name) for secret in SECRETS.values() for name in team.processes)


@pytest.mark.slow
def test_doctor_and_prune_on_the_team_s_servers(team, prefect_settings, monkeypatch):
    from tvmflow import tracking

    findings = {finding.check: finding for finding in doctor.examine()}
    assert {finding.status for finding in findings.values()} == {"ok"}, findings
    assert "1 worker with" in findings["Dask"].detail

    become_admin(monkeypatch)
    store = open_store()
    before = sorted(record.to_line() for record in records.from_store(store))
    done = {(item.kind, item.action, item.reason) for item in prune.prune(store, 0, lambda: tracking, apply=True)}
    assert done == {("records", "merge", "one task's shards"), ("bundle", "keep", "champion")}
    assert sorted(record.to_line() for record in records.from_store(store)) == before


@pytest.mark.slow
def test_a_run_fails_soon_without_a_worker_that_fits(team, prefect_settings, monkeypatch):
    from prefect import flow, get_client, task
    from prefect.cache_policies import NO_CACHE
    from prefect.runtime import task_run

    from tvmflow import tracking
    from tvmflow.flows import dask_runner, dask_worker
    from tvmflow.tasks.bundles import challenge

    hardware, store = isolation.call(host, 1), open_store()
    assert cluster.check(hardware).startswith("1 Dask worker at tcp://")
    for unfit in (PAPER_CPU, replace(hardware, threads=1000)):
        with pytest.raises(TvmflowError, match=f"no Dask worker has {unfit.threads} core.* has 1 worker with"):
            cluster.check(unfit)
    with leases.lease(store) as key:
        assert "does not share the store" in dask_worker.obstacle(f"{store.uri}/other", key, None)
        nowhere = f"http://127.0.0.1:{team.unused_port}/api"
        assert "cannot reach Prefect" in dask_worker.obstacle(store.uri, key, nowhere)

    @task
    def on_worker(deed):
        if deed == "refuse":
            raise InputError("refused there")
        with get_client(sync_client=True) as client:
            while not client.request(
                "POST", "/task_runs/count", json={"task_runs": {"id": {"any_": [task_run.id]}}}
            ).json():
                time.sleep(0.5)
        os.kill(os.getpid(), signal.SIGKILL)

    @task(cache_policy=NO_CACHE)
    def publish(workers):
        """As in the flow: the caller of the comparison has arguments that cannot be pickled."""
        champion = tracking.resolve("models:/small@champion")
        return workers.call(challenge, ModelSpec(model="small.onnx"), champion, 0.5, HERE, champion)

    def scenario():
        with cluster.workers(hardware, store) as workers:
            assert publish(workers).speedup.median > 0
            with pytest.raises(InputError, match="refused there"):
                workers.call(on_worker, "refuse")
            with pytest.raises(TvmflowError, match=r"lost its last worker.*the cluster has no worker"):
                list(workers.map(on_worker, ["die", "never starts"]))
            monkeypatch.setattr(dask_runner, "RETURN_SECONDS", math.inf)
            threading.Timer(1, team.kill, ["dask-scheduler"]).start()
            for _ in ("while it waits", "before it asks"):
                with pytest.raises(TvmflowError, match="connection to the Dask scheduler was lost"):
                    workers.call(on_worker, "never starts")

    monkeypatch.setattr(dask_runner, "RETURN_SECONDS", 1)
    # A flow is pickled along with its tasks, so this one finds its body by name.
    monkeypatch.setattr(sys.modules[__name__], "scenario", scenario, raising=False)

    @flow
    def doomed():
        sys.modules[__name__].scenario()

    state = doomed(return_state=True)
    state.result()

    def states():
        with get_client(sync_client=True) as client:
            query = {"flow_runs": {"id": {"any_": [str(state.state_details.flow_run_id)]}}}
            return sorted(run["state_type"] for run in client.request("POST", "/task_runs/filter", json=query).json())

    wait_until(lambda: states() == ["COMPLETED", "COMPLETED", "CRASHED", "FAILED"], lambda: str(states()))

    monkeypatch.setattr(dask_pool, "CONNECT_SECONDS", 1)
    with pytest.raises(TvmflowError, match=r"the Dask scheduler at .* does not answer"):
        cluster.check(hardware)


def test_without_the_extra_the_error_says_how_to_install_it(monkeypatch):
    monkeypatch.setenv("TVMFLOW_DASK_ADDRESS", "tcp://127.0.0.1:1")
    monkeypatch.setitem(sys.modules, "prefect_dask", None)
    with pytest.raises(TvmflowError, match=re.escape('pip install ".[dask]"')):
        cluster.check(PAPER_CPU)
