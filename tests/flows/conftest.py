import logging
import os
import shutil
import signal
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from typing import NamedTuple

import pytest

from tests.flows import forks, models
from tests.flows.up import Up
from tvmflow.cli import app
from tvmflow.flows.server import TemporaryServer


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def cli(capsys, monkeypatch, tmp_path):
    """Runs a command in this process, in an empty folder."""
    monkeypatch.chdir(tmp_path)
    logger = logging.getLogger("tvmflow")
    for name in ("handlers", "propagate"):
        monkeypatch.setattr(logger, name, getattr(logger, name))

    def run(*arguments: object) -> Outcome:
        return Outcome(app.run([str(argument) for argument in arguments]), *capsys.readouterr())

    yield run
    logger.setLevel(logging.NOTSET)


@pytest.fixture
def start(tmp_path):
    """Starts a command as a process of its own."""
    started = []

    def start(*arguments, **options) -> forks.Command:
        started.append(forks.Command(tmp_path, *arguments, **options))
        return started[-1]

    yield start
    for command in started:
        command.kill()
        for process in command.family():
            with suppress(ProcessLookupError):
                os.kill(process.pid, signal.SIGKILL)


@pytest.fixture
def command(start, monkeypatch, tmp_path):
    """Like `cli`, in a process of its own, whose benchmarks are short."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments: object) -> Outcome:
        started = start(*arguments)
        return Outcome(started.wait(), started.out, started.err)

    return run


@pytest.fixture
def start_up(tmp_path, monkeypatch):
    """Starts `tvmflow up`, and waits until it is ready."""
    monkeypatch.delenv("PREFECT_HOME")
    with ExitStack() as stack:

        def start_up(*options: str) -> Up:
            (up := stack.enter_context(Up(tmp_path, *options))).wait_until_ready()
            return up

        yield start_up


@pytest.fixture
def model(tmp_path):
    return models.vocoder(tmp_path / "small.onnx")


@pytest.fixture
def tiny(tmp_path):
    return models.dense(tmp_path / "tiny.onnx")


@pytest.fixture(scope="session")
def prefect_url() -> Iterator[str]:
    with TemporaryServer() as server:
        server.start()
        yield server.wait()


@pytest.fixture(scope="session")
def empty_tracking_database(tmp_path_factory):
    from tvmflow.tracking import Tracker

    path = tmp_path_factory.mktemp("mlflow") / "mlflow.db"
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{path}")
        Tracker()
    return path


@pytest.fixture
def tracking_uri(empty_tracking_database, tmp_path_factory) -> str:
    """A database with no champions of other tests. Copying one is quicker than making its tables."""
    return f"sqlite:///{shutil.copy(empty_tracking_database, tmp_path_factory.mktemp('mlflow'))}"


@pytest.fixture
def servers(prefect_url, tracking_uri, monkeypatch):
    """One Prefect server for all the tests that do not need their own, and an MLflow database."""
    monkeypatch.setenv("PREFECT_API_URL", prefect_url)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", tracking_uri)
