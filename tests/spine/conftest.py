import logging
from collections.abc import Iterator
from typing import NamedTuple

import pytest

from tests.spine import models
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
def model(tmp_path):
    return models.vocoder(tmp_path / "small.onnx")


@pytest.fixture(scope="session")
def prefect_url() -> Iterator[str]:
    with TemporaryServer() as server:
        server.start()
        yield server.wait()


@pytest.fixture(scope="session")
def tracking_uri(tmp_path_factory) -> str:
    return f"sqlite:///{tmp_path_factory.mktemp('mlflow')}/mlflow.db"


@pytest.fixture
def servers(prefect_url, tracking_uri, monkeypatch):
    """One Prefect server and one MLflow database for all the tests that do not need their own."""
    monkeypatch.setenv("PREFECT_API_URL", prefect_url)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", tracking_uri)
