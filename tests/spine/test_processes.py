"""The command as its own process, with its own temporary server, under real signals."""

import json
import os
import signal
import sqlite3
import subprocess
import sys
import time
from contextlib import closing, suppress

import psutil
import pytest

from tvmflow import records
from tvmflow.store import open_store

LONG_SEARCH = ("--threads=1", "--budget=1h", "--strategy=random", "--json")


@pytest.fixture
def start(tmp_path):
    started = []

    def start(*arguments):
        command = [sys.executable, "-m", "tvmflow", "optimize", *map(str, arguments)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        started.append(subprocess.Popen(command, cwd=tmp_path, text=True, start_new_session=True, **pipes))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.communicate()


def wait_for(condition, process=None):
    deadline = time.monotonic() + 240
    while not condition():
        assert process is None or process.poll() is None, process.communicate()
        assert time.monotonic() < deadline
        time.sleep(0.1)


def trials():
    return [record for record in records.from_store(open_store()) if not record.confirmed]


def descendants(process):
    return psutil.Process(process.pid).children(recursive=True)


def alive(processes):
    found = []
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                found.append(process)
    return found


def press_ctrl_c(process):
    os.killpg(process.pid, signal.SIGINT)


def column(database, query):
    with closing(sqlite3.connect(database)) as connection:
        return [value for (value,) in connection.execute(query)]


def test_a_killed_run_resumes_and_ctrl_c_builds_the_best_so_far(start, model, home):
    killed = start(model, *LONG_SEARCH)
    wait_for(lambda: len(trials()) >= 6, killed)
    children = descendants(killed)
    assert len(children) >= 2  # the server and the worker
    killed.kill()
    wait_for(lambda: not alive(children))
    kept = trials()

    resumed = start(model, *LONG_SEARCH)
    wait_for(lambda: len(trials()) > len(kept), resumed)
    children = descendants(resumed)
    press_ctrl_c(resumed)
    out, err = resumed.communicate(timeout=240)
    assert resumed.returncode == 0 and not alive(children), err
    summary = json.loads(out)
    assert summary["verified"] and summary["stop_reason"] == "interrupted" and summary["tasks"]["reused"] > 0
    assert all(record in trials() for record in kept)
    assert len({(record.task_key, record.candidate) for record in trials()}) == len(trials())
    assert err.startswith("tvmflow optimize small\n") and not any(noise in err for noise in ("INFO", "Warning", " | "))

    # The temporary server recorded every task's end before it stopped.
    flow_run = f"flow_run_id = '{summary['flow_run_id']}'"
    assert set(column(home / "prefect/prefect.db", f"select state_type from task_run where {flow_run}")) == {
        "COMPLETED"
    }
    assert "publish-small" in column(home / "prefect/prefect.db", f"select name from task_run where {flow_run}")


def test_ctrl_c_twice_stops_and_leaves_no_process(start, model, home):
    process = start(model, *LONG_SEARCH)
    wait_for(trials, process)
    children = descendants(process)
    press_ctrl_c(process)
    assert any("Press Ctrl-C again" in line for line in process.stderr)
    children += descendants(process)
    press_ctrl_c(process)
    out, err = process.communicate(timeout=240)
    assert (process.returncode, out) == (1, "") and err.endswith("error: interrupted\n") and "Traceback" not in err
    assert not alive(children)
    assert not any(record.failure in ("build_error", "run_error") for record in trials())
    assert column(home / "mlflow/mlflow.db", "select status from runs") == ["KILLED"]
    assert column(home / "prefect/prefect.db", "select state_type from flow_run") == ["CRASHED"]


def test_a_bad_model_is_refused_before_any_server_starts(start, model, home):
    model.write_bytes(model.read_bytes()[:1000])
    process = start(model, "--json")
    out, err = process.communicate(timeout=240)
    assert (process.returncode, out, err.count("\n")) == (2, "", 1) and "truncated" in err
    assert not list(home.rglob("*.db"))


def test_two_first_runs_share_a_fresh_home(start, model, home):
    processes = [start(model, "--trials=0", "--threads=1") for _ in range(2)]
    for process in processes:
        out, err = process.communicate(timeout=240)
        assert (process.returncode, err) == (0, "") and "ONNX Runtime" in out
    assert column(home / "mlflow/mlflow.db", "select status from runs") == ["FINISHED"] * 2
    assert column(home / "prefect/prefect.db", "select state_type from flow_run") == ["COMPLETED"] * 2
