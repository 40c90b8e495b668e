"""Makes a champion of a bundle that was built elsewhere, such as in CI."""

import logging
import shutil
import tempfile
import time
from pathlib import Path

from tvmflow import store
from tvmflow.bundle import opening
from tvmflow.evaluation.audit import audit
from tvmflow.evaluation.sizes import by_size
from tvmflow.ops import stages
from tvmflow.ops.job import Job
from tvmflow.ops.promotion.options import PromotionOptions
from tvmflow.ops.promotion.rule import Decision
from tvmflow.ops.report import experiment
from tvmflow.ops.report.search_log import SearchLog
from tvmflow.ops.report.summary import Summary
from tvmflow.support.errors import InputError
from tvmflow.support.files import slug
from tvmflow.targets.machine import is_here
from tvmflow.targets.options import HERE
from tvmflow.tracking import callers, outbox, publishing
from tvmflow.tracking.champions import promote
from tvmflow.tracking.registry import Registry
from tvmflow.tracking.runs import Tracker, now
from tvmflow_runtime import files
from tvmflow_runtime.manifest import MANIFEST, ORIGINAL, Manifest, Verification

log = logging.getLogger(__name__)


def adopt(name: str, location: str) -> Decision:
    """Check the bundle, store it, register it with a run of its own, and promote it. Repeating that adds nothing."""
    started, job, tracker = time.monotonic(), Job.parse({"model": location, "name": name}), Tracker()
    manifest = files.check(folder := opening.locate(location))
    verification = _verified(location, folder, manifest)
    uri, registry = _stored(job.label, folder, manifest), Registry(tracker)
    if known := [v for v in registry.versions(job.label) if v.store_uri == uri and not v.pruned]:
        return promote(job.label, known[-1].number)
    peers = ["onnxruntime"] * (ORIGINAL in manifest.files)
    benchmarks = stages.benchmark_bundle(uri, HERE, peers) if is_here(manifest.hardware) else []
    with tracker.run(job.label, f"{job.label}-{uri[-8:]}", experiment.adopted_params(job, manifest), {}) as run:
        summary = Summary(
            name=job.label,
            bundle=uri,
            store_uri=uri,
            mlflow_run_id=run.id,
            mlflow_run_url=run.url,
            flow_run_id="",
            verified=True,
            relative_error=verification.relative_error,
            tasks=manifest.task_counts,
            trials={"measured": 0, "failed": 0},
            seconds={"total": time.monotonic() - started, "tuning": 0},
            stop_reason="it was built elsewhere",
            accuracy=manifest.accuracy,
            benchmarks=tuple(benchmark for benchmark in benchmarks if benchmark.is_of_a_bucket),
            sizes=by_size(benchmarks),
        )
        result = outbox.Result(
            summary=summary, manifest=manifest, search=SearchLog(), options=PromotionOptions(), where=HERE
        )
        version = registry.register(publishing.draft_of(run, result), publishing.log_model(run, result))
        change = callers.change(tracker, version, manifest, registry.champion(job.label, manifest.hardware))
        if change and change.lost:
            log.warning("version %d serves %s, and this bundle does not", change.version, "; ".join(change.lost))
        if not is_here(manifest.hardware):
            log.warning("it is the champion for %s, which this machine is not", manifest.hardware.label)
        decision = promote(job.label, version.number)
        publishing.finish(run, result, decision, now())
    return decision


def _verified(location: str, folder: Path, manifest: Manifest) -> Verification:
    """Anew, if it is for this machine. Otherwise by its own account."""
    verification = manifest.verification
    if is_here(manifest.hardware):
        verification = audit(location, opening.load(folder), None, opening.load).verification
    if not (verification and verification.passed):
        raise InputError(f"{location} has never been verified: promote it from a {manifest.hardware.label}")
    return verification


def _stored(name: str, folder: Path, manifest: Manifest) -> str:
    """The bundle's own files, without whatever else its folder holds."""
    (shared := store.open_store()).check()
    with tempfile.TemporaryDirectory(prefix="tvmflow-") as scratch:
        for file in (*manifest.files, MANIFEST):
            (copy := Path(scratch, file)).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(folder / file, copy)
        return store.put_once(shared, f"bundles/{slug(name)}", Path(scratch))
