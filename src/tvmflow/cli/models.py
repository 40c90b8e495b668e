"""`tvmflow tasks` and `tvmflow compile`: the commands that read models, with no search and no server."""

from collections import Counter
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated, Any

import typer

from tvmflow.cli import output
from tvmflow.cli.options import JobFile, Models, Verbose, jobs_from, with_flags
from tvmflow.compiler.options import CompileOptions
from tvmflow.ops.job import Job, ModelOptions, goals_of
from tvmflow.ops.report import words
from tvmflow.targets.options import TargetOptions

if TYPE_CHECKING:
    from tvmflow.kernels import Task
    from tvmflow.ops.stages import StoredModel
    from tvmflow_runtime.hardware import Hardware

_SHARED = (*TargetOptions.model_fields, *CompileOptions.model_fields, "records", "print_json")


@with_flags(["shape", "dim", "input_name", "output_name", "state", "sample", *_SHARED, "ops", "tasks"])
def list_tasks(
    models: Models = None,
    job_file: JobFile = None,
    show: Annotated[bool, typer.Option("--show", metavar="", help="Print each task's computation too.")] = False,
    verbose: Verbose = False,
    **flags: Any,
) -> None:
    """List the distinct tasks of models, with the best stored record of each."""
    jobs = jobs_from(models, job_file, flags)
    listings = [_listing(job, show) for job in jobs]
    if any(job.print_json for job in jobs):
        output.print_json(output.one_or_list(listings, several=len(jobs) > 1))
        return

    from tvmflow.ops.report.terminal import print_table, table

    console = output.console()
    for job, listing in zip(jobs, listings, strict=True):
        rows = [
            [t["index"], t["op"], t["summary"], t["weight"], words.flops(t["flops"])]
            + ([words.duration(t["best_ms"] / 1e3), t["best"]] if t["best"] else ["-", ""])
            for t in listing
        ]
        columns = ["#>", "operator", "shapes~", "weight>", "FLOPs>", "stored best>", "kernel~"]
        print_table(console, table(columns, rows))
        for task in listing if show else ():
            console.print(f"\nTask {task['index']}", style="bold")
            console.print(task["computation"], soft_wrap=True)
        flops = words.flops(sum(t["flops"] * t["weight"] for t in listing))
        stored = sum(t["best"] is not None for t in listing)
        console.print(f"\n{job.label}: {words.count(len(listing), 'task')}, {flops}FLOP, {stored} with a record")


@with_flags([*ModelOptions.model_fields, *_SHARED, "on_missing", "seed"])
def compile_models(models: Models = None, job_file: JobFile = None, verbose: Verbose = False, **flags: Any) -> None:
    """Build and verify a bundle from existing records, with no search and no server."""
    jobs = jobs_from(models, job_file, flags)

    from tvmflow.support import isolation

    isolation.start()
    from tvmflow import records, tuning
    from tvmflow.ops import stages
    from tvmflow.ops.accuracy.choice import counted
    from tvmflow.ops.report.live import LiveDisplay
    from tvmflow.ops.report.terminal import print_rows
    from tvmflow.store import open_store
    from tvmflow_runtime.schema import encode

    as_json = any(job.print_json for job in jobs)
    console, store, results = output.console(as_json), open_store(), []
    store.check()
    for job in jobs:
        stages.check_outs(job, searches=False)
    with LiveDisplay(console) as display:
        for job in jobs:
            goals, choices = goals_of(job.specs), {}
            with display.waiting("import"):
                hardware, extracted = _extract(job, store.uri, builds=True)
            for number, ((model, _), goal) in enumerate(zip(extracted, goals, strict=True)):
                if goal:
                    with display.step("accuracy") as step:
                        chosen = isolation.call(stages.choose_formats, model, hardware, job, goal, store.uri, False)
                        choices[number], extracted[number] = chosen, (model, chosen.tasks)
                        layers = words.formats(counted(chosen.choice.formats), chosen.is_repeated)
                        step.outcome = f"{model.spec.label}, {layers}"
            with display.waiting("records"):
                tasks, given = sum((tasks for _, tasks in extracted), Counter()), records.read(job.records)
                rtol = stages.shared_rtol(job.specs)
                found = tuning.records_for_compile(
                    tasks, hardware, store, given, job.on_missing, job.options, rtol=rtol, where=job.where
                )
            for number, (model, _) in enumerate(extracted):
                with display.step("compile") as step:
                    built = isolation.call(
                        stages.compile_bundle,
                        *(model, hardware, job.compile_options, found, None, store.uri, job.where, choices.get(number)),
                    )
                    step.outcome = f"{model.spec.label}, {words.task_counts(built.manifest.task_counts)}"
                    step.outcome += f"; {built.race}" if built.race else ""
                with display.step("verify") as step:
                    verification = isolation.call(stages.verify_bundle, built.uri, model.spec, job.where)
                    step.outcome = words.verified(verification) if verification else "unverified"
                bundle = stages.deliver(built.uri, model.spec, job.records)
                record = built.manifest.accuracy
                print_rows(
                    console, {"accuracy": words.accuracy(record), "bundle": bundle} if record else {"bundle": bundle}
                )
                results.append(
                    {
                        "name": model.spec.label,
                        "bundle": bundle,
                        "store_uri": built.uri,
                        "verified": verification is not None,
                        "relative_error": verification and verification.relative_error,
                        "accuracy": encode(record),
                        "tasks": built.manifest.task_counts,
                        "race": built.race and built.race.model_dump(),
                        "kernels": [asdict(kernel) for kernel in built.manifest.kernels],
                    }
                )
    if as_json:
        output.print_json(output.one_or_list(results, several=len(results) > 1))


def _extract(job: Job, store_uri: str, builds: bool) -> "tuple[Hardware, list[tuple[StoredModel, Counter[Task]]]]":
    """The imported models go to a scratch folder: no other machine needs them."""
    from tvmflow.support import isolation

    scratch = str(isolation.scratch() / "store")
    from tvmflow.ops import stages

    hardware = isolation.call(stages.hardware_for, job.where, job.records, store_uri)
    if builds:
        isolation.call(stages.check_target, hardware, job.where, False)
    models = [isolation.call(stages.import_model, spec, job.seed, scratch, job.takes_any_size) for spec in job.specs]
    return hardware, [
        (model, isolation.call(stages.extract_tasks, model, hardware, job.compile_options)) for model in models
    ]


def _listing(job: Job, show: bool) -> list[dict[str, Any]]:
    from tvmflow.store import open_store

    hardware, extracted = _extract(job, open_store().uri, builds=False)

    from tvmflow import records, tuning

    weights: Counter[Task] = sum((tasks for _, tasks in extracted), Counter())
    selected = set(tuning.select_tasks(list(weights), job.options))
    winners = records.lookup(weights, hardware, open_store(), records.read(job.records)).winners
    return [
        {
            "index": index,
            "key": task.key,
            "op": task.op,
            "summary": task.summary,
            "weight": weight,
            "flops": task.flops,
            "best_ms": (best := winners.get(task.key)) and best.latency * 1e3,
            "best": best and str(best.candidate),
        }
        | ({"computation": task.computation} if show else {})
        for index, (task, weight) in enumerate(weights.items())
        if task in selected
    ]
