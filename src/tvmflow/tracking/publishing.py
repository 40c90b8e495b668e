"""From a finished build to a model version, a decision, a report and a closed run. Each step can be repeated."""

import hashlib
import json
import logging
import tempfile
from collections.abc import Callable
from contextlib import closing, suppress
from functools import cache, partial
from pathlib import Path
from typing import TypeVar

from tvmflow.ops.job import Job
from tvmflow.ops.promotion.comparison import compare_bundles
from tvmflow.ops.promotion.options import PromotionOptions
from tvmflow.ops.promotion.rule import UNVERIFIED, Comparison, Decision, Version, decide
from tvmflow.ops.report import experiment, html, words
from tvmflow.ops.report.search_log import KernelRow, SearchLog, kernel_rows
from tvmflow.ops.report.summary import Summary
from tvmflow.store import StoreError, UnavailableError, deliver_kept
from tvmflow.support.credentials import scrub_values
from tvmflow.support.errors import DeviceError, TvmflowError
from tvmflow.support.files import replacing
from tvmflow.support.settings import Settings
from tvmflow.targets.machine import is_here
from tvmflow.tracking import callers, outbox, pyfunc
from tvmflow.tracking.client import RefusedError, TrackingError, retrying
from tvmflow.tracking.names import registered_name
from tvmflow.tracking.registry import Registry
from tvmflow.tracking.runs import Run, Tracker, now
from tvmflow_runtime import schema
from tvmflow_runtime.manifest import Manifest

S = TypeVar("S", bound=Summary)
# Takes the champion's store URI. None: the two cannot be timed here.
CompareWith = Callable[[str], Comparison | None]
log = logging.getLogger(__name__)
_TABLE, _FORMATS = "tasks.json", "formats.json"


def publish(run: Run, summary: S, manifest: Manifest, search: SearchLog, job: Job, compare_with: CompareWith) -> S:
    """The summary with the decision. If MLflow or the store is down, the result waits for `recover`."""
    options = PromotionOptions(promote=job.promote, promotion_margin=job.promotion_margin)
    summary = summary.model_copy(update={"mlflow_run_url": run.url})
    result = outbox.Result(summary=summary, manifest=manifest, search=search, options=options, where=job.where)
    ending, decision = outbox.RunEnding(run_id=run.id, ended=now(), result=result), None

    with outbox.posted(ending):
        try:
            retrying(partial(run.tracker.reopen, run.id))
            decision = retrying(partial(_judge, run, result, cache(compare_with)))
            retrying(partial(finish, run, result, decision, ending.ended))
            outbox.remove(run.id)
        except Exception as error:
            if isinstance(error, RefusedError) or not isinstance(error, TrackingError | UnavailableError):
                outbox.remove(run.id)
                raise
            log.warning("%s; the result is kept, and the next run from this home delivers it", error)
            run.finished = True
            if decision is None:
                decision = Decision(promoted=False, cause="pending", reason=f"decided at the next run, since {error}")
                _keep_report(result, decision)
        except BaseException:
            if decision is None:  # cancelled: no later run may promote it
                outbox.remove(run.id)
            raise
    return _decided(summary, decision)


def recover(tracker: Tracker) -> list[Summary]:
    """Close the runs that were killed, and deliver what earlier runs had to leave behind. Gives those results."""
    delivered = []
    try:
        with closing(outbox.unattended()) as endings:
            for ending in endings:
                if summary := _deliver_late(tracker, ending):
                    delivered.append(summary)
        tracker.close_killed()
    except TrackingError as error:
        log.warning("earlier runs are left as they are: %s", error)
    return delivered


def _deliver_late(tracker: Tracker, ending: outbox.RunEnding) -> Summary | None:
    result, summary = ending.result, None

    def compare_with(champion_uri: str) -> Comparison | None:
        assert result is not None
        if not (result.where.is_remote or is_here(result.manifest.hardware)):
            return None
        try:
            return compare_bundles(
                result.summary.store_uri, champion_uri, result.options.promotion_margin, result.where
            )
        except (StoreError, DeviceError):
            raise
        except TvmflowError as error:
            raise RefusedError(f"its bundle cannot be timed: {error}") from error

    try:
        run = tracker.reopen(ending.run_id)
        if result is None:
            tracker.close(ending)
        else:
            decision = _judge(run, result, compare_with)
            finish(run, result, decision, ending.ended)
            summary = _decided(result.summary, decision)
        outbox.remove(ending.run_id)
        log.info("delivered the result of the MLflow run %s", ending.run_id)
    except RefusedError as error:
        log.warning("an earlier result is not delivered, and stays in %s: %s", outbox.set_aside(ending.run_id), error)
    except (StoreError, DeviceError) as error:
        log.warning("the result of the MLflow run %s still waits: %s", ending.run_id, error)
    return summary


def _judge(run: Run, result: outbox.Result, compare_with: CompareWith) -> Decision:
    """Register a verified bundle and let it challenge the champion, again if a racing run replaces that meanwhile."""
    # First: no version may name a bundle that other machines cannot load.
    deliver_kept(result.summary.store_uri)
    verification = result.manifest.verification
    if not (result.summary.verified and verification and verification.passed):
        return UNVERIFIED
    registry, draft, version = Registry(run.tracker), draft_of(run, result), None
    while True:
        seen = registry.standing(draft.name, draft.hardware)
        champion = seen.champion
        # First, so that a comparison that fails leaves no version behind.
        outcome = compare_with(champion.store_uri) if champion and champion.run_id != run.id else None
        version = version or registry.register(draft, log_model(run, result))
        if version.number in seen.history.numbers:
            # An earlier delivery, or a person, has promoted it.
            decision = registry.proposal(version)
            if champion != version or registry.move(seen, version, seen.history):
                break
            continue
        change = callers.change(run.tracker, version, result.manifest, champion)
        decision = decide(version, champion, outcome, change, seen.history.held, result.options)
        if not decision.promoted:
            break
        registry.mark(version, "proposal", decision.model_dump_json())
        if registry.move(seen, version, seen.history.forward_to(version)):
            break
    registry.note(version, decision)
    return decision


def draft_of(run: Run, result: outbox.Result) -> Version:
    summary, manifest = result.summary, result.manifest
    ports = [[port.name for port in side] for side in (manifest.inputs, manifest.outputs)]
    return Version(
        name=registered_name(summary.name),
        number=0,
        run_id=run.id,
        store_uri=summary.store_uri,
        source_sha256=manifest.source_sha256,
        model_key=hashlib.sha256(json.dumps([manifest.source_sha256, ports]).encode()).hexdigest(),
        hardware=manifest.hardware,
        tvm_version=manifest.versions["tvm"],
        started=run.started,
        latency_ms=summary.latency_ms["tvmflow"],
    )


def log_model(run: Run, result: outbox.Result) -> str:
    with run.tracker.explained(), tempfile.TemporaryDirectory() as folder:
        pyfunc.write(Path(folder, "model"), result.summary.store_uri, result.manifest, run.id)
        run.tracker.client.log_artifacts(run.id, folder)
    return f"{run.artifact_uri}/model"


def finish(run: Run, result: outbox.Result, decision: Decision, ended: int) -> None:
    summary, manifest = _decided(result.summary, decision), result.manifest
    log.info("%s: %s", summary.name, decision.verdict)
    rows = kernel_rows(summary, manifest, result.search)
    tags = {
        "store_uri": summary.store_uri,
        "stop_reason": summary.stop_reason,
        "model_version": str(decision.version or ""),
        "peer_failures": "; ".join(f"{peer}: {reason}" for peer, reason in summary.peer_failures.items()),
        "promotion.cause": decision.cause,
        "promotion.reason": decision.reason,
        # Another machine may have taken the run for killed during an outage.
        "error": "",
        "mlflow.note.content": words.markdown(decision.verdict),
        # What `log_table` sets. It cannot be used itself, since a repeated call appends the rows again.
        "mlflow.loggedArtifacts": json.dumps([{"path": _TABLE, "type": "table"}]),
    }
    documents = {
        "report.html": _keep_report(result, decision),
        "summary.json": scrub_values(summary.model_dump(mode="json")),
        "manifest.json": schema.encode(manifest),
        _TABLE: {"columns": list(KernelRow.model_fields), "data": [[value for _, value in row] for row in rows]},
    }
    if manifest.accuracy:
        layers = dict.fromkeys((call.name for bucket in manifest.buckets for call in bucket.calls), "float32")
        rows_of_formats = [[layer, manifest.accuracy.formats.get(layer, name)] for layer, name in layers.items()]
        documents[_FORMATS] = {"columns": ["layer", "format"], "data": rows_of_formats}
        tags["mlflow.loggedArtifacts"] = json.dumps([{"path": path, "type": "table"} for path in (_TABLE, _FORMATS)])
    run.finish(experiment.metrics(summary), experiment.curves(result.search.curve), tags, documents, ended)


def _decided(summary: S, decision: Decision) -> S:
    report = str(_report_path(summary))
    return summary.model_copy(update={"promoted": decision.promoted, "promotion": decision, "report": report})


def _keep_report(result: outbox.Result, decision: Decision) -> str:
    page = html.render(_decided(result.summary, decision), result.manifest, result.search)
    with suppress(OSError), replacing(_report_path(result.summary)) as file:  # MLflow gets it all the same
        file.write_text(page, "utf-8")
    return page


def _report_path(summary: Summary) -> Path:
    return Settings().home / "reports" / f"{summary.mlflow_run_id}.html"
