"""The flow: import, extract, tune in rounds, pick the best, compile, verify, benchmark, publish."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, ExitStack

from prefect import flow
from prefect.futures import as_completed
from prefect.runtime import flow_run
from prefect.task_runners import ThreadPoolTaskRunner

from tvmflow import records, steps
from tvmflow.hardware import Hardware, host
from tvmflow.job import Job
from tvmflow.report import experiment, words
from tvmflow.report.summary import Summary
from tvmflow.store import open_store
from tvmflow.tasks import session
from tvmflow.tasks.bundles import benchmark, compile_bundle, publish, verify
from tvmflow.tasks.models import check_untuned, extract, import_model
from tvmflow.tasks.policy import whole
from tvmflow.tasks.search import pick_best, tune
from tvmflow.tracking import Run, Tracker
from tvmflow.tuning import Assignment, Scheduler, Workload
from tvmflow.tuning.measure import PARALLEL_BUILDS


@flow(
    name="optimize",
    flow_run_name="{job.label}",
    task_runner=ThreadPoolTaskRunner(PARALLEL_BUILDS + 2),
    persist_result=False,
)
def optimize(job: Job) -> list[Summary]:
    """Turn each of the job's models into a tuned, verified and benchmarked bundle."""
    with session.current().active() as current, ExitStack() as stack:
        store, tracker = open_store(), Tracker()
        hardware, _ = current.call_once(host, job.threads)
        models = [import_model(spec, job.seed, store.uri) for spec in job.specs]
        runs = [stack.enter_context(_tracked(tracker, job, model, hardware)) for model in models]
        workloads = [
            Workload(m.spec.label, extract(m, hardware, job.controls), m.spec.weight, len(m.buckets)) for m in models
        ]
        search = Scheduler(
            workloads,
            hardware,
            job.options,
            store,
            given=records.read(job.records),
            objective=current.objective,
            rtol=steps.shared_rtol(job.specs),
        )
        if job.searches and not current.interrupted:
            for model in models:
                check_untuned(model, hardware, job.controls)
        _search_in_rounds(search)
        best = pick_best(job, search)

        summaries = []
        for model, run in zip(models, runs, strict=True):
            bundle = compile_bundle(model, job.controls, search, whole(best))
            verification = verify(model.spec, bundle.uri)
            benchmarks = benchmark(model.spec, bundle.uri)
            summaries.append(publish(model.spec, whole(bundle), verification, benchmarks, search, run))
        return summaries


def _search_in_rounds(search: Scheduler) -> None:
    def run_round(assignments: Sequence[Assignment]) -> None:
        if assignments:
            search.update(done.result() for done in as_completed(tune.map(assignments)))

    current = session.current()
    with current.display.step("tune") as step, current.searching(search):
        while assignments := search.next_round():
            run_round(assignments)
        run_round(search.final_round())
        failed = f" and {search.failed} failed" if search.failed else ""
        step.outcome = f"{words.count(search.measured, 'trial')}{failed}; {search.stop_reason}"


def _tracked(tracker: Tracker, job: Job, model: steps.StoredModel, hardware: Hardware) -> AbstractContextManager[Run]:
    links = {"flow_run_id": str(flow_run.id)}
    if not session.current().temporary_server and flow_run.ui_url:
        links["flow_run_url"] = words.without_credentials(flow_run.ui_url)
    name = f"{model.spec.label}-{links['flow_run_id'][-8:]}"
    return tracker.run(model.spec.label, name, experiment.params(job, model, hardware), links)
