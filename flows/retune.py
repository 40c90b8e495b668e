"""The flow for a schedule: optimize again, unless there is nothing left to gain."""

import time
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import Any

from prefect import State
from prefect.client.orchestration import SyncPrefectClient
from prefect.context import FlowRunContext
from prefect.runtime import flow_run
from prefect.states import Cancelled

from tvmflow import records
from tvmflow.bundle.opening import locate
from tvmflow.flows import schedules
from tvmflow.flows.form import JobForm
from tvmflow.flows.optimize import Prepared, improve, prepare
from tvmflow.flows.running import job_flow, running
from tvmflow.ops import stages
from tvmflow.ops.job import Job, ModelSpec
from tvmflow.ops.report.summary import Summary
from tvmflow.ops.retuning.history import Retuned, RetuneHistory
from tvmflow.records import Lookup
from tvmflow.store import DamagedError, UnavailableError, open_store
from tvmflow.store.leases import lock
from tvmflow.support.errors import InputError
from tvmflow.tasks import artifacts, session
from tvmflow.tracking import Registry, TrackingError
from tvmflow_runtime import files


@job_flow("retune")
def retune(job: JobForm) -> list[Retuned] | State[Any]:
    """Search on from the stored records, and promote the build if it beats the champion.

    A retune rests while the model, the hardware, TVM and the job stay the same and searches have stopped gaining.
    """
    with running() as stack:
        context = FlowRunContext.get()
        assert context and context.flow_run and isinstance(context.client, SyncPrefectClient)
        if schedules.skips(context.client, context.flow_run):
            return Cancelled(message=schedules.SKIPPED)
        stack.callback(schedules.cancel_overdue, context.client, context.flow_run)
        _wait_for_other_retunes(job, stack)
        work = prepare(job, stack)
        with session.current().display.step("review") as step:
            history = RetuneHistory(work.store, job, work.models, work.hardware)
            champions = _champions(job, work)
            plan = history.plan(_stored_records(job, work), has_champions=bool(champions))
            step.outcome = f"{plan.action}: {plan.reason}"
        if plan.action == "rest":
            summaries = [_rested(job, s, old, plan.reason) for s, old in zip(job.specs, champions, strict=True)]
        else:
            undelivered = [m.model_copy(update={"spec": m.spec.model_copy(update={"out": None})}) for m in work.models]
            limited = job if plan.action == "search" else job.model_copy(update={"trials": 0})
            summaries = improve(limited, work._replace(models=undelivered), stack)
            with suppress(UnavailableError):  # the next retune then searches once more
                history.record(plan, _stored_records(job, work), summaries)
            summaries = [_delivered(job, spec, built, work) for spec, built in zip(job.specs, summaries, strict=True)]
        for summary in summaries:
            artifacts.show_summary(summary, plan.reason)
        session.current().published = retuned = [Retuned(**dict(summary), retune=plan) for summary in summaries]
        return retuned


def _wait_for_other_retunes(job: Job, stack: ExitStack) -> None:
    """In the store, because a limit of Prefect's holds on one server only, and stays taken if that one is killed."""
    display = session.current().display
    # In one order, so that two jobs with the same models cannot each wait for the other.
    for name in sorted(spec.label for spec in job.specs):
        on_wait = partial(display.notice, f"Waiting for another retune of {name} to end.")
        stack.enter_context(lock(open_store(), f"retune {name}", on_wait=on_wait))


def _stored_records(job: Job, work: Prepared) -> Lookup:
    tasks = dict.fromkeys(task for workload in work.workloads for task in workload.tasks)
    return records.lookup(
        list(tasks), work.hardware, work.store, records.read(job.records), stages.shared_rtol(job.specs)
    )


def _champions(job: Job, work: Prepared) -> list[Summary]:
    """The summary of the run that made each model's champion. None at all if a model has no champion."""
    summaries = []
    for model in work.models:
        champion = Registry(work.tracker).champion(model.spec.label, work.hardware)
        if not champion or not _is_whole(champion.store_uri):
            return []
        try:
            summaries.append(work.tracker.summary(champion.run_id))
        except TrackingError:  # its run was deleted
            return []
    return summaries


def _is_whole(bundle_uri: str) -> bool:
    try:
        files.check(locate(bundle_uri))
    except (InputError, DamagedError):
        return False
    return True


def _delivered(job: Job, spec: ModelSpec, built: Summary, work: Prepared) -> Summary:
    """`out` follows the champion, so a build that has lost never reaches those who read it."""
    decision, uri = built.promotion, built.store_uri
    if not spec.out or (decision and decision.cause == "pending"):
        return built
    if not built.promoted and (champion := Registry(work.tracker).champion(spec.label, work.hardware)):
        uri = champion.store_uri if _is_whole(champion.store_uri) else uri
    return built.model_copy(update={"bundle": stages.deliver(uri, spec, job.records)})


def _rested(job: Job, spec: ModelSpec, champion: Summary, reason: str) -> Summary:
    now = {
        "bundle": stages.deliver(champion.store_uri, spec, job.records),
        "flow_run_id": str(flow_run.id),
        "report": champion.report if champion.report and Path(champion.report).exists() else None,
        "promoted": False,
        "promotion": None,
        "trials": {"measured": 0, "failed": 0},
        "seconds": {"total": time.monotonic() - session.current().started, "tuning": 0.0},
        "stop_reason": reason,
    }
    return champion.model_copy(update=now)
