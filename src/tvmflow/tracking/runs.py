"""Opening, filling and closing MLflow runs."""

import logging
import os
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

from filelock import FileLock

# Read as MLflow is imported.
os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
os.environ.setdefault("MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT", "true")
# The default retries a dead server for minutes.
os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "3")

from mlflow import MlflowClient
from mlflow.entities import Metric, Param, RunTag
from mlflow.exceptions import MlflowException
from mlflow.utils.validation import MAX_PARAM_VAL_LENGTH
from sqlalchemy.exc import SQLAlchemyError

from tvmflow.errors import TvmflowError
from tvmflow.report.words import without_credentials
from tvmflow.settings import Settings

log = logging.getLogger(__name__)


class TrackingError(TvmflowError):
    """MLflow cannot be reached, or refused a request."""


class Tracker:
    """The tracking server or database of the settings."""

    def __init__(self) -> None:
        settings = Settings()
        self.uri, self._artifacts = settings.tracking_uri, None
        with self.explained(), ExitStack() as stack:
            if not self.uri.startswith(("http://", "https://", "databricks")):
                # With no server, MLflow would put artifacts into the current folder, and two first runs
                # would both create the tables.
                folder = settings.folder("mlflow")
                self._artifacts = (folder / "artifacts").as_uri()
                stack.enter_context(FileLock(folder / "database.lock"))
            self.client = MlflowClient(self.uri)
            self.client.search_experiments(max_results=1)

    @contextmanager
    def run(self, experiment: str, name: str, params: Mapping[str, Any], tags: Mapping[str, str]) -> Iterator["Run"]:
        """A run that ends as failed or killed unless the block finishes it."""
        with self.explained():
            run_id = self.client.create_run(self._experiment(experiment), tags=dict(tags), run_name=name).info.run_id
        run = Run(self, run_id)
        try:
            with self.explained():
                values = [Param(key, str(value)[:MAX_PARAM_VAL_LENGTH]) for key, value in params.items()]
                self.client.log_batch(run_id, params=values)
            yield run
        except BaseException as error:
            if not run.finished:
                with suppress(TrackingError), self.explained():
                    self.client.set_tag(run_id, "error", str(error)[:1000] or type(error).__name__)
                    self.client.set_terminated(run_id, "FAILED" if isinstance(error, Exception) else "KILLED")
            raise

    @contextmanager
    def explained(self) -> Iterator[None]:
        try:
            yield
        except (MlflowException, SQLAlchemyError, OSError, ImportError) as error:
            shown = without_credentials(self.uri)
            reason = " ".join(without_credentials(word) if "://" in word else word for word in str(error).split())
            raise TrackingError(f"MLflow at {shown}: {reason[:400]}") from error

    def _experiment(self, name: str) -> str:
        if (found := self.client.get_experiment_by_name(name)) is None:
            try:
                return self.client.create_experiment(name, self._artifacts)
            except MlflowException:
                # Another flow may have created it meanwhile.
                if (found := self.client.get_experiment_by_name(name)) is None:
                    raise
        return str(found.experiment_id)


class Run:
    def __init__(self, tracker: Tracker, run_id: str) -> None:
        self._tracker, self.id, self.finished = tracker, run_id, False

    def finish(
        self,
        metrics: Mapping[str, float],
        curves: Mapping[str, Sequence[tuple[int, float]]],
        tags: Mapping[str, str],
        documents: Mapping[str, dict[str, Any]],
    ) -> None:
        """`curves` holds steps with their values; `documents` become JSON artifacts."""
        client, now = self._tracker.client, int(time.time() * 1000)
        points = [Metric(key, value, now, 0) for key, value in metrics.items()]
        points += [Metric(key, value, now, step) for key, curve in curves.items() for step, value in curve]
        with self._tracker.explained():
            client.log_batch(self.id, metrics=points, tags=[RunTag(key, value) for key, value in tags.items()])
            for file, document in documents.items():
                client.log_dict(self.id, document, file)
            client.set_terminated(self.id)
        self.finished = True
