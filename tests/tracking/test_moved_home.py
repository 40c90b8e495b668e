"""A home that is moved or copied, with its own database or with one elsewhere."""

import json
import shutil
from pathlib import Path

import mlflow
import pytest
from mlflow.tracking._tracking_service.utils import _artifact_repos_cache

import tvmflow
from tests.tracking import faults
from tests.tracking.conftest import by, publish, served
from tvmflow import store, tracking
from tvmflow.flows import doctor
from tvmflow.store import outbox as kept
from tvmflow.tracking import Tracker, outbox, publishing
from tvmflow.tracking.places import path_of


@pytest.fixture
def old(tmp_path, monkeypatch, empty_tracking_database) -> Path:
    (home := tmp_path / "my höme_%/mlflow").mkdir(parents=True)
    shutil.copy(empty_tracking_database, home)
    monkeypatch.setenv("TVMFLOW_HOME", str(home.parent))
    return home.parent


def fill(built):
    """Two champions, a result that waits for MLflow, and an object that waits for the store."""
    uri = store.put_once(store.open_store(), "bundles/net", path_of(built.uri))
    tracker, broken = Tracker(), Tracker()
    broken.client = faults.Flaky(broken.client, "log_artifacts")
    first, *_ = [publish(connection, "net", built.at(uri), by(2)) for connection in (tracker, tracker, broken)]
    kept.of(store.open_store()).put("records/late", b"")
    # As tvmflow 0.1.0 wrote it.
    path_of(tracker.reopen(first.mlflow_run_id).artifact_uri + "/model/requirements.txt").write_text("tvmflow==0.1.0\n")
    # A moved home is opened by a new process, which remembers no run's artifacts.
    _artifact_repos_cache.clear()
    return first


def contents(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


@pytest.mark.parametrize("carry", [shutil.move, shutil.copytree])
def test_a_moved_or_copied_home_opens_whole(old, fast, carry, tmp_path, monkeypatch):
    first = fill(fast)
    carry(old, new := tmp_path / "else where")
    left = contents(old)
    # MLflow's own tools may come first, and are told of the database alone.
    with monkeypatch.context() as patch:
        patch.setenv("TVMFLOW_HOME", str(tmp_path / "unused"))
        patch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{new}/mlflow/mlflow.db")
        assert served("models:/net/1").is_relative_to(new)

    monkeypatch.setenv("TVMFLOW_HOME", str(new))
    tracker = Tracker()
    run, version = tracker.client.get_run(first.mlflow_run_id), tracker.client.get_model_version("net", "2")
    summary = json.loads(path_of(f"{run.info.artifact_uri}/summary.json").read_text())
    addresses = [run.info.artifact_uri, run.data.tags["store_uri"], version.source, version.tags["store_uri"]]
    for path in (*map(path_of, [*addresses, summary["store_uri"]]), Path(summary["report"])):
        assert path.is_relative_to(new) and path.exists()
    assert list(kept.of(store.open_store()).list()) == ["records/late"]

    monkeypatch.setattr(publishing, "compare_bundles", lambda *_: by(2)(None))
    (late,) = tracking.recover(tracker)
    assert late.promoted and path_of(late.store_uri).is_relative_to(new) and not outbox.waiting()
    assert tracking.rollback("net").version == 2 and tvmflow.load("models:/net@champion").folder.is_relative_to(new)
    publish(tracker, "net", fast, by(1))
    assert contents(old) == left
    assert not [file for file in new.rglob("requirements.txt") if "tvmflow==" in file.read_text()]

    assert "champion" not in doctor._mlflow()
    shutil.rmtree(new / "store/bundles")
    with pytest.raises(tvmflow.TvmflowError, match="bundle is missing: net version 2"):
        doctor._mlflow()


def test_a_database_elsewhere_follows_a_move_but_not_a_copy(old, fast, tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{shutil.move(old / 'mlflow/mlflow.db', tmp_path)}")
    first = fill(fast)
    requirements = Path(mlflow.artifacts.download_artifacts("models:/net/1/requirements.txt"))
    (wheel,) = [line for line in requirements.read_text().splitlines() if "tvmflow" in line]
    assert (requirements.parent / wheel).is_file()
    for carry, new, artifacts in [(shutil.copytree, "copy", old), (shutil.move, "moved", tmp_path / "moved")]:
        monkeypatch.setenv("TVMFLOW_HOME", str(home := carry(old, tmp_path / new)))
        _artifact_repos_cache.clear()
        tracker, (waiting,) = Tracker(), outbox.endings()
        assert path_of(tracker.reopen(first.mlflow_run_id).artifact_uri).is_relative_to(artifacts)
        uris = tracker.summary(first.mlflow_run_id).store_uri, waiting.result.summary.store_uri
        folders = [*map(path_of, uris), tvmflow.load("models:/net/1").folder, served("models:/net@champion")]
        assert all(folder.is_relative_to(home) for folder in folders)
