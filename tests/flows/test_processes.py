"""The command as its own process, with its own temporary server or none, under signals and on a bad machine."""

import ctypes
import json
import os
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing, suppress
from functools import partial

import pytest

from tests.flows.api import mlflow_runs, trials
from tests.flows.forks import wait_for

LONG_SEARCH = ("--threads=1", "--budget=1h", "--strategy=random", "--json")
_CLONE_NEWNS, _CLONE_NEWUSER = 0x20000, 0x10000000


def column(database, query):
    with closing(sqlite3.connect(database)) as connection:
        return [value for (value,) in connection.execute(query)]


@pytest.mark.slow
def test_first_runs_share_a_fresh_home_and_end_by_ctrl_c(start, model, home):
    """Two start at once. One gets one Ctrl-C and builds the best so far; the other gets two, and stops."""
    once, twice = (start("optimize", model, "--name", name, *LONG_SEARCH) for name in ("once", "twice"))
    once.wait_for(lambda: len({record.search_id for record in trials()}) == 2 or "error:" in twice.err)
    assert len(twice.family()) >= 3  # with its server and its worker
    twice.press_ctrl_c()
    twice.wait_for(lambda: "Press Ctrl-C again" in twice.err)
    twice.press_ctrl_c()
    once.press_ctrl_c()

    assert (twice.wait(), twice.out) == (1, "") and twice.err.endswith("error: interrupted\n")
    assert once.wait() == 0, once.err
    wait_for(lambda: not once.family() and not twice.family())
    summary = json.loads(once.out)
    assert summary["verified"] and summary["stop_reason"] == "interrupted"
    assert once.err.startswith("tvmflow optimize once\n")
    assert not any(noise in once.err + twice.err for noise in ("INFO", "Warning", " | ", "Traceback"))
    assert not any(record.failure in ("build_error", "run_error") for record in trials())
    assert column(home / "mlflow/mlflow.db", "select status from runs order by name") == ["FINISHED", "KILLED"]

    # Each temporary server recorded everything before it stopped.
    prefect, run = partial(column, home / "prefect/prefect.db"), summary["flow_run_id"]
    assert prefect("select state_type from flow_run order by name") == ["COMPLETED", "CRASHED"]
    states = prefect(f"select state_type from task_run where flow_run_id = '{run}'")
    assert set(states) == {"COMPLETED"} and "publish-once" in prefect("select name from task_run")
    assert "RUNNING" not in prefect("select state_type from task_run")
    events = prefect(f"select event from events where related like '%{run}%'")
    assert events.count("prefect.task-run.Completed") == len(states) and events.count("tvmflow.promotion") == 1
    assert not prefect("select id from events where event = 'tvmflow.failure'")


def test_a_bad_model_is_refused_before_any_server_starts(start, model, home):
    model.write_bytes(model.read_bytes()[:1000])
    command = start("optimize", model, "--json")
    assert (command.wait(), command.out, command.err.count("\n")) == (2, "", 1) and "truncated" in command.err
    assert not list(home.rglob("*.db")) and not command.family()


def test_a_missing_linker_is_found_before_the_search(start, model, home, monkeypatch):
    monkeypatch.setenv("PATH", str(home))
    monkeypatch.delenv("CC", raising=False)
    command = start("optimize", model, *LONG_SEARCH)
    assert (command.wait(), command.err.count("\n")) == (1, 1) and "install gcc" in command.err
    assert not trials() and not list(home.rglob("*.db"))


def mount_disk(folder, options):
    """A small file system over `folder`, which only this process and its children see."""
    user, group = os.getuid(), os.getgid()
    # The user namespace lets anyone mount.
    if ctypes.CDLL(None).unshare(_CLONE_NEWNS | (_CLONE_NEWUSER if user else 0)):
        sys.exit("cannot mount")
    if user:
        for name, text in {"setgroups": "deny", "uid_map": f"0 {user} 1", "gid_map": f"0 {group} 1"}.items():
            with open(f"/proc/self/{name}", "w") as file:  # noqa: PTH123
                file.write(text)
    subprocess.run(["mount", "--make-rprivate", "/"], check=True)
    subprocess.run(["mount", "-t", "tmpfs", "-o", options, "disk", folder], check=True)


def status_with_disk(command):
    if command.wait() and "cannot mount" in command.err:
        assert not os.environ.get("CI"), "CI must allow mount namespaces"
        pytest.skip("this system allows no mount namespace")
    return command.wait()


@pytest.mark.parametrize("name", ["optimize", "retune", "up"])
@pytest.mark.parametrize(("options", "message"), [("ro", "Read-only file system"), ("size=1m", "is full")])
def test_a_home_that_cannot_take_a_run_is_refused(start, model, home, name, options, message):
    command = start(name, *([] if name == "up" else [model]), prepare=partial(mount_disk, home, options))
    assert (status_with_disk(command), command.err.count("\n")) == (1, 1)
    assert message in command.err and "TVMFLOW_HOME" in command.err


def test_a_disk_that_fills_up_in_the_search_loses_no_trial(start, tiny, tmp_path, servers, monkeypatch):
    (disk := tmp_path / "disk").mkdir()
    monkeypatch.setenv("TVMFLOW_STORE", str(disk))
    command = start("optimize", tiny, *LONG_SEARCH, prepare=partial(mount_disk, disk, "size=400m"))
    wait_for(lambda: "extract" in command.err or not command.running)
    if not command.running:
        pytest.fail(f"status {status_with_disk(command)}: {command.err}")
    # An open folder keeps the file system alive after the command has ended.
    handle = os.open(f"/proc/{command.pid}/root{disk}", os.O_RDONLY)
    try:
        monkeypatch.setenv("TVMFLOW_STORE", seen := f"/proc/self/fd/{handle}")
        command.wait_for(trials)
        os.kill(command.pid, signal.SIGSTOP)
        kept = trials()
        with open(f"{seen}/filler", "wb", buffering=0) as filler, suppress(OSError):  # noqa: PTH123
            while True:
                filler.write(bytes(1 << 20))
        os.kill(command.pid, signal.SIGCONT)

        assert command.wait() == 1 and "No space left on device" in command.err.splitlines()[-1], command.err
        assert all(record in trials() for record in kept) and not os.path.exists(f"{seen}/bundles")  # noqa: PTH110
        assert [run.info.status for run in mlflow_runs("tiny")] == ["FAILED"]
    finally:
        os.close(handle)
