"""SIGKILL, Cancel and company: flows as processes of their own, on one server and one store."""

import json
import os
import signal
import threading
from contextlib import contextmanager
from functools import partial

import pytest

import tvmflow
from tests.flows.api import Prefect, mlflow_runs, trials
from tests.flows.forks import wait_for
from tvmflow.ops.report.live import LiveDisplay

pytestmark = pytest.mark.usefixtures("servers")
# The model is imported while "checking".
STEPS = ("checking", "extract", "review", "check", "tune", "pick_best", "compile", "verify", "benchmark", "publish")
LONG_SEARCH = ("--threads=1", "--budget=1h", "--strategy=random")


def die_in(fatal: str) -> None:
    """SIGKILL while the step works, or at the latest as it ends. A search is killed once it has stored a trial."""
    waiting = LiveDisplay.waiting

    def kill(before: int) -> None:
        wait_for(lambda: fatal != "tune" or len(trials()) > before, 0.02)
        os.kill(os.getpid(), signal.SIGKILL)

    @contextmanager
    def fatal_step(display, name):
        killer = threading.Timer(0.1, kill, [len(trials())])
        if name == fatal:
            killer.start()
        with waiting(display, name):
            yield
            if name == fatal:
                killer.cancel()
                os.kill(os.getpid(), signal.SIGKILL)

    LiveDisplay.waiting = fatal_step


@pytest.mark.slow
def test_a_kill_at_each_step_loses_nothing(start, tiny, prefect_url):
    """Each command is the same as the one that was killed before it, and has to get one step further."""
    prefect, name = Prefect(prefect_url), "killed"
    common = [tiny, "--name", name, "--threads=1", "--strategy=random", "--json"]
    first = start("optimize", *common, "--trials=0")
    assert first.wait() == 0, first.err
    champion = tvmflow.load(f"models:/{name}@champion").manifest
    kept = []
    for step in (*STEPS, None):
        command = start("retune", *common, "--trials=2", "--repeat=1", prepare=step and partial(die_in, step))
        assert command.wait() == (-signal.SIGKILL if step else 0), (step, command.err)
        assert "Waiting" not in command.err
        wait_for(lambda command=command: not command.family(), 0.05)
        assert all(record in trials() for record in kept)
        kept = trials()
        assert step != "tune" or kept
        assert "RUNNING" not in [run["state_type"] for run in prefect.runs(name)[:-1]]
        assert "RUNNING" not in [run.info.status for run in mlflow_runs(name)[:-1]]
        if step not in ("publish", None):
            assert tvmflow.load(f"models:/{name}@champion").manifest == champion

    assert json.loads(command.out)["verified"] and tvmflow.load(f"models:/{name}@champion").manifest.verification.passed
    assert len({(record.task_key, record.candidate) for record in kept}) == len(kept)
    runs = prefect.runs(name)
    assert [run["state_type"] for run in runs] == ["COMPLETED", *["CRASHED"] * len(STEPS), "COMPLETED"]
    assert "RUNNING" not in [run.info.status for run in mlflow_runs(name)]
    assert {task["state_type"] for run in runs[1:-2] for task in prefect.tasks(run["id"])} <= {"COMPLETED", "CRASHED"}
    (failure,) = wait_for(lambda: prefect.events("tvmflow.failure", runs[-2]["id"]))
    assert failure["payload"]["text"] == "killed failed: its process was killed"


@pytest.mark.slow
def test_four_flows_share_a_store(start, tiny, prefect_url):
    options = [tiny, "--name=crowd", "--threads=1", "--trials=2", "--repeat=1", "--strategy=random", "--json"]
    commands = [start("optimize", *options, f"--seed={seed}") for seed in range(4)]
    assert [command.wait() for command in commands] == [0] * 4, [command.err for command in commands]
    summaries = [json.loads(command.out) for command in commands]
    assert all(summary["verified"] for summary in summaries)
    assert sorted(summary["promotion"]["version"] for summary in summaries) == [1, 2, 3, 4]
    assert sum(not record.failure for record in trials()) == sum(s["trials"]["measured"] for s in summaries)
    promoted = [tvmflow.load(summary["store_uri"]).manifest for summary in summaries if summary["promoted"]]
    assert tvmflow.load("models:/crowd@champion").manifest in promoted
    assert [run["state_type"] for run in Prefect(prefect_url).runs("crowd")] == ["COMPLETED"] * 4
    assert [run.info.status for run in mlflow_runs("crowd")] == ["FINISHED"] * 4


@pytest.mark.slow
def test_retunes_of_a_model_take_turns_and_cancel_ends_one(start, model, prefect_url):
    prefect = Prefect(prefect_url)
    first = start("retune", model, "--name=turns", *LONG_SEARCH)
    first.wait_for(trials)
    second = start("retune", model, "--name=turns", "--threads=1", "--trials=0")
    second.wait_for(lambda: "Waiting for another retune of turns" in second.out)
    searching, waiting = (run["id"] for run in prefect.runs("turns"))
    progress = first.wait_for(
        lambda: "trial" in (bar := prefect.artifacts(searching)["progress"])["description"] and bar
    )
    assert 10 <= progress["data"] < 80 and not prefect.tasks(waiting)

    prefect.cancel(searching)
    assert first.wait() == 1 and first.err == "error: turns was cancelled in Prefect\n"
    wait_for(lambda: not first.family())
    assert second.wait() == 0, second.err
    assert (prefect.state(searching), prefect.state(waiting)) == ("CANCELLED", "COMPLETED")
    assert [run.info.status for run in mlflow_runs("turns")] == ["KILLED", "FINISHED"]
    wait_for(lambda: prefect.events("tvmflow.promotion", waiting))
    assert not prefect.events("tvmflow.failure", searching)
