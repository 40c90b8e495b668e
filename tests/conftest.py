"""Settings that every test runs under: a home of its own, no telemetry, no metadata look-ups."""

import gc
import os
import shutil
import sys
import uuid
from collections.abc import Iterator
from pathlib import Path

import pytest
from hypothesis import settings

from tests import servers

for name in [name for name in os.environ if name.startswith(("TVMFLOW_", "PREFECT_", "MLFLOW_", "AWS_"))]:
    del os.environ[name]
os.environ.update(
    AWS_ACCESS_KEY_ID="test",
    AWS_SECRET_ACCESS_KEY="test-secret",
    AWS_DEFAULT_REGION="us-east-1",
    AWS_EC2_METADATA_DISABLED="true",
    DO_NOT_TRACK="1",
    HF_HUB_DISABLE_TELEMETRY="1",
    MLFLOW_DISABLE_TELEMETRY="true",
    ORT_DISABLE_TELEMETRY="1",
    PREFECT_SERVER_ANALYTICS_ENABLED="false",
)

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def _session_home(tmp_path_factory: pytest.TempPathFactory) -> None:
    """The home of fixtures that outlive one test."""
    os.environ["TVMFLOW_HOME"] = str(tmp_path_factory.mktemp("session-home"))
    os.environ["PREFECT_HOME"] = str(tmp_path_factory.mktemp("prefect"))
    # Tests assert no speed, so they need not queue for the machine's timing lock.
    os.environ["TVMFLOW_LOCK_DIR"] = str(tmp_path_factory.mktemp("locks"))


@pytest.fixture(autouse=True)
def home(tmp_path_factory: pytest.TempPathFactory, monkeypatch: pytest.MonkeyPatch) -> Path:
    path = tmp_path_factory.mktemp("home")
    monkeypatch.setenv("TVMFLOW_HOME", str(path))
    return path


@pytest.fixture(autouse=True)
def _capture_stays_open() -> None:
    """OpenVINO imports absl, whose handler would close pytest's capture when Prefect sets up its logging."""
    if absl := sys.modules.get("absl.logging"):
        absl.get_absl_handler().python_handler.stream = sys.__stderr__


@pytest.fixture(scope="session")
def s3_endpoint(tmp_path_factory: pytest.TempPathFactory) -> Iterator[str]:
    with servers.s3_server(tmp_path_factory.mktemp("s3")) as endpoint:
        yield endpoint


@pytest.fixture
def s3_uri(s3_endpoint: str, monkeypatch: pytest.MonkeyPatch) -> str:
    """An empty prefix on a real S3 server, which boto3's variables point at."""
    monkeypatch.setenv("AWS_ENDPOINT_URL", s3_endpoint)
    return f"s3://{servers.BUCKET}/{uuid.uuid4().hex}"


@pytest.fixture(scope="session")
def encoder():
    """A loaded bundle with three buckets. Its folder is not to be changed."""
    import tvmflow
    from tests import models

    return tvmflow.compile(models.encoder(), dims={"n": [4, 9, 300]}, threads=1, general=False)


@pytest.fixture
def folder(encoder, tmp_path: Path) -> Path:
    """A copy of the encoder's bundle that a test may damage."""
    return Path(shutil.copytree(encoder.folder, tmp_path / "bundle"))


def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    """The files that take longest start first, so that no worker is left with one of them at the end."""
    first = ["test_topology", "test_up", "test_manual", "test_kills", "test_flow", "test_processes", "test_tensorflow"]
    # Each full collection would walk TVM, MLflow and Prefect again.
    gc.freeze()
    items.sort(key=lambda item: first.index(item.path.stem) if item.path.stem in first else len(first))
