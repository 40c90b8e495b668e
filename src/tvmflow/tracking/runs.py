"""Opening, filling and closing MLflow runs."""

import json
import logging
import tempfile
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from mlflow.entities import Metric, Param, RunInfo, RunTag
from mlflow.exceptions import MlflowException
from mlflow.utils.validation import MAX_PARAM_VAL_LENGTH, MAX_TAG_VAL_LENGTH

from tvmflow.ops.report.summary import Summary
from tvmflow.support import processes
from tvmflow.support.credentials import scrub
from tvmflow.support.errors import TvmflowError
from tvmflow.support.settings import Settings
from tvmflow.tracking import links, outbox
from tvmflow.tracking.client import Connection, RefusedError, TrackingError, pages, retrying
from tvmflow.tracking.places import summary_now

log = logging.getLogger(__name__)
_HEARTBEAT_SECONDS = 60
# A run of another machine counts as killed after this long without a heartbeat.
_SILENT_SECONDS = 600
# The database's columns for the names of experiments and runs, which MLflow's own checks exceed.
_NAME_LENGTH = 250
_EXPERIMENTS_PER_SEARCH = 500


class Tracker(Connection):
    @contextmanager
    def run(self, experiment: str, name: str, params: Mapping[str, Any], tags: Mapping[str, str]) -> Iterator["Run"]:
        """A run that ends as failed or killed unless the block finishes it."""
        tags = {key: _text(value, MAX_TAG_VAL_LENGTH) for key, value in tags.items()}
        run, over = Run(self, self._create(experiment, _text(name, _NAME_LENGTH), tags)), threading.Event()
        threading.Thread(target=self._beat, args=(run.id, over), daemon=True).start()
        try:
            with self.explained():
                values = {key: _text(str(value)) for key, value in params.items()}
                # Uncut, and now: a place for artifacts that cannot be written is found before the search.
                self.client.log_dict(run.id, values, "params.json")
                self.client.log_batch(run.id, params=[Param(k, v[:MAX_PARAM_VAL_LENGTH]) for k, v in values.items()])
            yield run
        except BaseException as error:
            if not run.finished:
                self._abandon(run.id, error)
            raise
        finally:
            over.set()

    def reopen(self, run_id: str) -> "Run":
        with self.explained():
            info = self.client.get_run(run_id).info
        if info.lifecycle_stage != "active":
            raise RefusedError(f"the MLflow run {run_id} has been deleted")
        return Run(self, info)

    def close(self, ending: outbox.RunEnding) -> None:
        """End a run that has no result."""
        with self.explained():
            self.client.set_tag(ending.run_id, "error", ending.error)
            self.client.set_terminated(ending.run_id, ending.status, ending.ended)

    def close_killed(self) -> None:
        """End the runs whose process has died."""
        with self.explained():
            experiments = [experiment.experiment_id for experiment in pages(self.client.search_experiments)]
            running = [
                run
                for start in range(0, len(experiments), _EXPERIMENTS_PER_SEARCH)
                for run in pages(
                    self.client.search_runs,
                    experiments[start : start + _EXPERIMENTS_PER_SEARCH],
                    "attributes.status = 'RUNNING' AND tags.heartbeat LIKE '%'",
                )
            ]
        for run in running:
            run_id, process, beat = run.info.run_id, run.data.tags.get("process"), run.data.tags["heartbeat"]
            if not process or not beat.isdecimal() or outbox.holds(run_id):
                continue
            alive = processes.is_alive(process)
            if alive is False or (alive is None and now() - int(beat) > _SILENT_SECONDS * 1000):
                # It may have finished, and its process have ended, since the search.
                with suppress(RefusedError):
                    if self.reopen(run_id).status == "RUNNING":
                        log.info("closing the MLflow run %s, whose process has died", run_id)
                        self.close(outbox.RunEnding(run_id=run_id, ended=int(beat), status="KILLED", error="killed"))

    def summary(self, run_id: str) -> Summary:
        with self.explained(), tempfile.TemporaryDirectory() as folder:
            file = self.client.download_artifacts(run_id, "summary.json", folder)
            return summary_now(Summary.model_validate_json(Path(file).read_bytes()))

    def _create(self, experiment: str, name: str, tags: dict[str, str]) -> RunInfo:
        started, process, asked = now(), processes.identity(), False
        tags = tags | {"process": process, "heartbeat": str(started)}
        ours = f"attributes.start_time = {started} AND tags.process = '{process}'"

        def attempt() -> RunInfo:
            nonlocal asked
            with self.explained():
                experiment_id = self._experiment(experiment)
                # Perhaps only the answer was lost.
                made = self.client.search_runs([experiment_id], ours) if asked else None
                asked = True
                return (made[0] if made else self.client.create_run(experiment_id, started, tags, name)).info

        return retrying(attempt)

    def _abandon(self, run_id: str, error: BaseException) -> None:
        ending = outbox.RunEnding(
            run_id=run_id,
            ended=now(),
            status="FAILED" if isinstance(error, Exception) else "KILLED",
            error=_text(str(error), 1000) or type(error).__name__,
        )
        try:
            self.close(ending)
        except TrackingError:
            if not outbox.holds(run_id):
                with suppress(TvmflowError), outbox.posted(ending):
                    pass

    def _beat(self, run_id: str, over: threading.Event) -> None:
        while not over.wait(_HEARTBEAT_SECONDS):
            with suppress(TrackingError), self.explained():
                self.client.set_tag(run_id, "heartbeat", str(now()))

    def _experiment(self, name: str) -> str:
        # MLflow's own "Default" would put artifacts into the current folder.
        name = "Default model" if name == "Default" else _text(name, _NAME_LENGTH)
        if (found := self.client.get_experiment_by_name(name)) is None:
            try:
                return self.client.create_experiment(name, self.artifacts, links.EXPERIMENT_KIND)
            except MlflowException:
                # Another flow may have created it meanwhile.
                if (found := self.client.get_experiment_by_name(name)) is None:
                    raise
        if found.lifecycle_stage != "active":
            raise RefusedError(
                f"the MLflow experiment {name!r} has been deleted: restore it with "
                f"`mlflow experiments restore -x {found.experiment_id}`, or give the model another --name"
            )
        return str(found.experiment_id)


class Run:
    def __init__(self, tracker: Tracker, info: RunInfo) -> None:
        self.tracker, self.finished, self.status = tracker, False, info.status
        self.id, self.experiment_id, self.started = str(info.run_id), str(info.experiment_id), int(info.start_time)
        self.artifact_uri = str(info.artifact_uri)

    @property
    def url(self) -> str | None:
        """Its page, if a server shows one."""
        server = Settings().mlflow_ui_url
        return server and links.run_url(scrub(server), self.experiment_id, self.id)

    def finish(
        self,
        metrics: Mapping[str, float],
        curves: Mapping[str, Sequence[tuple[int, float]]],
        tags: Mapping[str, str],
        documents: Mapping[str, str | dict[str, Any]],
        ended: int | None = None,
    ) -> None:
        """`curves` holds steps with their values. With the same `ended`, finishing twice adds nothing."""
        client, ended = self.tracker.client, ended or now()
        points = [Metric(key, value, ended, 0) for key, value in metrics.items()]
        points += [Metric(key, value, ended, step) for key, curve in curves.items() for step, value in curve]
        labels = [RunTag(key, _text(value, MAX_TAG_VAL_LENGTH)) for key, value in tags.items()]
        with self.tracker.explained(), tempfile.TemporaryDirectory() as folder:
            for file, document in documents.items():
                text = document if isinstance(document, str) else json.dumps(document, indent=1)
                Path(folder, file).write_text(text, "utf-8")
            client.log_artifacts(self.id, folder)
            client.log_batch(self.id, metrics=points, tags=labels)
            client.set_terminated(self.id, "FINISHED", ended)
        self.finished = True


def now() -> int:
    """MLflow's time: milliseconds since the epoch."""
    return int(time.time() * 1000)


def _text(text: str, length: int | None = None) -> str:
    """As every database takes it: PostgreSQL refuses NUL, and all refuse a file name's undecodable bytes."""
    return scrub(text).replace("\0", "\\0").encode(errors="backslashreplace").decode()[:length]
