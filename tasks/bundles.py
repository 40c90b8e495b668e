"""From the best records to a published bundle."""

import time

from prefect.runtime import flow_run

from tvmflow import isolation, steps
from tvmflow.controls import Controls
from tvmflow.evaluation import Benchmark, Verification
from tvmflow.job import ModelSpec
from tvmflow.records import Lookup
from tvmflow.report import experiment, words
from tvmflow.report.summary import Summary
from tvmflow.steps import StoredBundle, StoredModel
from tvmflow.tasks import session
from tvmflow.tasks.policy import flow_step
from tvmflow.tracking import Run
from tvmflow.tuning import Scheduler


@flow_step("compile", "compile-{model.spec.label}")
def compile_bundle(model: StoredModel, controls: Controls, search: Scheduler, records: Lookup) -> StoredBundle:
    with session.current().display.step("compile") as step:
        bundle = isolation.call(
            steps.compile_bundle, model, search.hardware, controls, records, search.search_id, search.store.uri
        )
        step.outcome = f"{model.spec.label}, {words.task_counts(bundle.manifest.task_counts)}"
    return bundle


@flow_step("verify", "verify-{spec.label}")
def verify(spec: ModelSpec, bundle_uri: str) -> Verification:
    with session.current().display.step("verify") as step:
        verification = isolation.call(steps.verify_bundle, bundle_uri, spec)
        step.outcome = f"{words.count(verification.samples, 'sample')}, {words.error(verification.relative_error)}"
    return verification


@flow_step("benchmark", "benchmark-{spec.label}")
def benchmark(spec: ModelSpec, bundle_uri: str) -> list[Benchmark]:
    with session.current().display.step("benchmark") as step:
        step.outcome = "interleaved with ONNX Runtime"
        return isolation.call(steps.benchmark_bundle, bundle_uri)


@flow_step("publish", "publish-{spec.label}")
def publish(
    spec: ModelSpec,
    bundle: StoredBundle,
    verification: Verification,
    benchmarks: list[Benchmark],
    search: Scheduler,
    run: Run,
) -> Summary:
    with session.current().display.step("publish") as step:
        summary = Summary(
            name=spec.label,
            bundle=steps.deliver(bundle.uri, spec.out),
            store_uri=bundle.uri,
            mlflow_run_id=run.id,
            flow_run_id=str(flow_run.id),
            verified=verification.passed,
            relative_error=verification.relative_error,
            tasks=bundle.manifest.task_counts,
            trials={"measured": search.measured, "failed": search.failed},
            seconds={"total": time.monotonic() - session.current().started, "tuning": search.seconds},
            stop_reason=search.stop_reason or "",
            benchmarks=tuple(benchmarks),
        )
        documents = {"summary.json": summary, "manifest.json": bundle.manifest}
        run.finish(
            experiment.metrics(summary),
            experiment.curves(search.curve),
            {"store_uri": bundle.uri, "stop_reason": summary.stop_reason},
            {file: document.model_dump(mode="json") for file, document in documents.items()},
        )
        step.outcome = f"MLflow experiment {spec.label}"
    return summary
