"""What can be checked before any server starts, and the settings as they then stand resolved."""

from tvmflow import records, targets, tuning
from tvmflow.compiler.codegen import native
from tvmflow.flows import cluster
from tvmflow.ops import stages
from tvmflow.ops.job import Job, goals_of
from tvmflow.ops.report import words
from tvmflow.store import open_store
from tvmflow.support import credentials, isolation
from tvmflow.support.settings import Settings
from tvmflow.tasks.session import Session
from tvmflow_runtime.hardware import Hardware


def check(job: Job, session: Session) -> tuple[Hardware, dict[str, str]]:
    """Raise for bad input, else give the hardware and the rows to show. The flow reuses what is imported here."""
    if (key := job.model_dump_json()) not in session.checked:
        session.checked[key] = _check(job, session)
    return session.checked[key]


def uses_dask(job: Job, hardware: Hardware, session: Session) -> bool:
    """Not for an RPC device, which threads reach as well, nor for a target that is only compiled."""
    if not Settings().dask_address or job.where.is_remote:
        return False
    return not session.call_once(targets.obstacle, hardware, job.where)[0]


def _check(job: Job, session: Session) -> tuple[Hardware, dict[str, str]]:
    job.check_files()
    goals_of(job.specs, session.metric)
    stages.check_outs(job, job.searches)
    store = open_store()
    store.check()
    for _ in records.read(job.records):
        pass
    hardware, _seconds = session.call_once(stages.hardware_for, job.where, job.records, store.uri)
    isolation.call(stages.check_target, hardware, job.where, job.searches or job.on_missing == "sample")
    workers = cluster.check(hardware) if uses_dask(job, hardware, session) else ""
    models = [
        session.call_once(stages.import_model, spec, job.seed, store.uri, job.takes_any_size)[0] for spec in job.specs
    ]
    extracted = [session.call_once(stages.extract_tasks, model, hardware, job.compile_options)[0] for model in models]
    tuning.select_tasks(list(dict.fromkeys(task for tasks in extracted for task in tasks)), job.options)
    # Every build needs them, and now the processor is idle.
    isolation.call(native.runtime_objects, hardware, job.where.cc)
    return hardware, _rows(job, models, hardware, store.uri, workers)


def _rows(
    job: Job, models: list[stages.StoredModel], hardware: Hardware, store_uri: str, workers: str
) -> dict[str, str]:
    settings, several = Settings(), len(models) > 1
    rows = {
        "model": "\n".join(m.spec.model + (f" (weight {m.spec.weight:g})" if several else "") for m in models),
        "inputs": "\n".join(words.shapes(bucket) for model in models for bucket in model.buckets),
        "outputs": ", ".join(name for spec in job.specs for name in spec.output_name),
        "target": f"{hardware.label}, {words.count(hardware.threads, 'thread')}",
        "workers": workers,
        "accuracy": "\n".join(f"{s.accuracy} on {s.data or s.sample}" for s in job.specs if s.accuracy),
        "search": _search(job),
        "records": "\n".join(job.records),
        "store": store_uri,
        "MLflow": settings.mlflow_ui_url or settings.tracking_uri,
        "Prefect": settings.prefect_url or "a temporary server",
    }
    return {label: credentials.scrub(value) for label, value in rows.items() if value}


def _search(job: Job) -> str:
    changed = job.options.model_dump(mode="json", exclude_defaults=True, exclude={"budget", "trials", "strategy"})
    others = "".join(f", {name}={value}" for name, value in changed.items())
    if not job.searches:
        return f"none{others}"
    budget = job.budget_seconds
    limits = [words.duration(budget) if budget else "", words.count(job.trials, "trial") if job.trials else ""]
    return f"{job.strategy}, at most {' or '.join(filter(None, limits))}{others}"
