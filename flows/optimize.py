"""The flow: import, extract, tune in rounds, pick the best, compile, verify, benchmark, publish."""

import time
from contextlib import AbstractContextManager, ExitStack
from functools import partial
from typing import NamedTuple

from prefect.runtime import flow_run
from prefect.utilities.urls import url_for

from tvmflow import records, tracking
from tvmflow.evaluation import Benchmark
from tvmflow.flows import cluster, preflight
from tvmflow.flows.form import JobForm
from tvmflow.flows.running import job_flow, running
from tvmflow.ops import stages
from tvmflow.ops.accuracy.steps import TUNING_SHARE, Chosen
from tvmflow.ops.job import Job, ModelSpec, goals_of
from tvmflow.ops.promotion.rule import Comparison
from tvmflow.ops.report import experiment, words
from tvmflow.ops.report.summary import Summary, peer_failures
from tvmflow.store import Store, UnavailableError, is_kept, open_store
from tvmflow.store.leases import lease
from tvmflow.support import credentials
from tvmflow.tasks import artifacts, events, session
from tvmflow.tasks.bundles import benchmark, challenge, compile_bundle, publish, verify
from tvmflow.tasks.formats import choose_formats, time_formats
from tvmflow.tasks.models import check_untuned, extract, import_model
from tvmflow.tasks.policy import whole
from tvmflow.tasks.search import pick_best, tune
from tvmflow.tracking import Run, Tracker
from tvmflow.tuning import Scheduler, Workload
from tvmflow_runtime.hardware import Hardware


class Prepared(NamedTuple):
    store: Store
    tracker: Tracker
    hardware: Hardware
    models: list[stages.StoredModel]
    workloads: list[Workload]


@job_flow("optimize")
def optimize(job: JobForm) -> list[Summary]:
    """Tune, compile, verify and benchmark a model, and promote the build if it beats the champion."""
    with running() as stack:
        session.current().published = summaries = improve(job, prepare(job, stack), stack)
        for summary in summaries:
            artifacts.show_summary(summary)
        return summaries


def prepare(job: Job, stack: ExitStack) -> Prepared:
    current = session.current()
    with current.display.waiting("checking"):
        store, tracker = open_store(), Tracker(through_up=True)
        for delivered_late in tracking.recover(tracker):
            events.decided(delivered_late)
        hardware, rows = preflight.check(job, current)
        stack.enter_context(lease(store))
    current.display.settings(f"tvmflow {flow_run.flow_name} {job.label}", rows)
    models = [import_model(spec, job.seed, store.uri, job.takes_any_size) for spec in job.specs]
    workloads = [
        Workload(m.spec.label, extract(m, hardware, job.compile_options), m.spec.weight, len(m.buckets)) for m in models
    ]
    return Prepared(store, tracker, hardware, models, workloads)


def improve(job: Job, work: Prepared, stack: ExitStack) -> list[Summary]:
    current = session.current()
    on_dask = preflight.uses_dask(job, work.hardware, current)
    workers = stack.enter_context(cluster.workers(work.hardware, work.store)) if on_dask else cluster.Workers()
    runs = [stack.enter_context(_tracked(job, model, work)) for model in work.models]
    checked = [model for model in work.models if model.spec.accuracy and job.searches]
    for model in checked:
        check_untuned(model, work.hardware, job.compile_options, job.where)
    started, choices = time.monotonic(), _choose_formats(job, work, workers)
    options = job.options
    if any(choices) and (budget := job.budget_seconds):
        left = max(budget - (time.monotonic() - started), TUNING_SHARE * budget)
        options = options.model_copy(update={"budget": left})
    search = Scheduler(
        [load._replace(tasks=c.tasks) if c else load for load, c in zip(work.workloads, choices, strict=True)],
        work.hardware,
        options,
        work.store,
        given=records.read(job.records),
        objective=current.objective,
        rtol=stages.shared_rtol(job.specs),
        where=job.where,
        workers=workers.count,
        compile_options=job.compile_options,
    )
    if job.searches and search.has_work() and not current.interrupted:
        for model in work.models:
            if model not in checked:
                check_untuned(model, work.hardware, job.compile_options, job.where)
    _search_in_rounds(search, workers)
    artifacts.show_tasks(job.label, search)
    best = pick_best(job, search)

    summaries = []
    for model, run, chosen in zip(work.models, runs, choices, strict=True):
        spec = model.spec
        bundle = compile_bundle(model, job, search, whole(best), whole(chosen))
        verification = verify(spec, bundle.uri, job.where)
        benchmarks = _benchmark(spec, bundle.uri, job, workers) if verification else []
        compare_with = partial(_challenge, spec, bundle.uri, job, workers)
        summaries.append(publish(spec, job, whole(bundle), verification, benchmarks, search, run, compare_with))
    return summaries


def _choose_formats(job: Job, work: Prepared, workers: cluster.Workers) -> list[Chosen | None]:
    """For each model. None if it has no accuracy goal."""
    choices = []
    for model, goal in zip(work.models, goals_of(job.specs, session.current().metric), strict=True):
        if goal and job.searches:
            time_formats(model, goal, job, work.hardware, work.store, workers.count, partial(workers.map, tune))
        choices.append(choose_formats(model, whole(goal), job, work.hardware, work.store.uri) if goal else None)
    return choices


def _search_in_rounds(search: Scheduler, workers: cluster.Workers) -> None:
    current = session.current()
    with current.display.step("tune") as step, current.searching(search):
        while assignments := search.next_round():
            search.update(workers.map(tune, assignments))
        search.update(workers.map(tune, search.final_round()))
        failed = f" and {search.failed} failed" if search.failed else ""
        step.outcome = f"{words.count(search.measured, 'trial')}{failed}; {search.stop_reason}"


def _benchmark(spec: ModelSpec, bundle_uri: str, job: Job, workers: cluster.Workers) -> list[Benchmark]:
    with session.current().display.step("benchmark") as step:
        # Other machines get the bundle from the store. In an outage only this one has it.
        here = cluster.Workers()
        try:
            benchmarks = (here if is_kept(bundle_uri) else workers).call(benchmark, spec, bundle_uri, job.where)
        except UnavailableError:
            benchmarks = here.call(benchmark, spec, bundle_uri, job.where)
        failure = peer_failures(benchmarks).get("onnxruntime")
        step.outcome = f"without ONNX Runtime: {failure}" if failure else "interleaved with ONNX Runtime"
    return benchmarks


def _challenge(
    spec: ModelSpec, bundle_uri: str, job: Job, workers: cluster.Workers, champion_uri: str
) -> Comparison | None:
    return workers.call(challenge, spec, bundle_uri, job.promotion_margin, job.where, champion_uri)


def _tracked(job: Job, model: stages.StoredModel, work: Prepared) -> AbstractContextManager[Run]:
    links = {"flow_run_id": str(flow_run.id)}
    # Not `flow_run.ui_url`, which is the page's former address.
    if not session.current().temporary_server and (url := url_for("flow-run", obj_id=flow_run.id)):
        links["flow_run_url"] = credentials.scrub(url)
    name = f"{model.spec.label}-{links['flow_run_id'][-8:]}"
    return work.tracker.run(model.spec.label, name, experiment.params(job, model, work.hardware), links)
