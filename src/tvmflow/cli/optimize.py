"""`tvmflow optimize`, and the running of jobs that `tvmflow retune` shares with it."""

from contextlib import ExitStack
from typing import TYPE_CHECKING, Annotated, Any

import typer

from tvmflow.cli import output
from tvmflow.cli.options import ALL_FIELDS, JobFile, Models, Verbose, jobs_from, with_flags
from tvmflow.ops.job import Job
from tvmflow.ops.retuning.options import RetuningOptions
from tvmflow.support.lazy import long_lived

if TYPE_CHECKING:
    from tvmflow.flows.launch import FlowName

Weights = Annotated[
    list[float] | None,
    typer.Option(metavar="N", help="With several models: how much each counts, in their order. Repeatable."),
]


@with_flags(name for name in ALL_FIELDS if name not in RetuningOptions.model_fields)
def optimize(
    models: Models = None, job_file: JobFile = None, weight: Weights = None, verbose: Verbose = False, **flags: Any
) -> int:
    """Tune, compile, verify and benchmark a model. Several models share their tasks and the budget.

    Ctrl-C ends the search and builds the best so far; a second one stops. Running again resumes.
    """
    return run_jobs("optimize", jobs_from(models, job_file, flags, weight), verbose)


def run_jobs(flow: "FlowName", jobs: list[Job], verbose: bool) -> int:
    from tvmflow.flows.launch import launched
    from tvmflow.ops.report.live import LiveDisplay
    from tvmflow.ops.report.terminal import print_verdict

    as_json = any(job.print_json for job in jobs)
    console = output.console(as_json)
    summaries, status = [], 0
    with LiveDisplay(console) as display, ExitStack() as stack:
        with long_lived():
            run = stack.enter_context(launched(flow, jobs, display, verbose=verbose))
        for job in jobs:
            try:
                finished = run(job)
            except Exception as error:
                # One failed job does not cost a nightly list the others.
                failure = output.report_failure(error)
                status = status or failure
                continue
            for summary in finished:
                print_verdict(console, summary)
                summaries.append(summary.model_dump(mode="json"))
    if as_json and summaries:
        output.print_json(output.one_or_list(summaries, several=sum(len(job.specs) for job in jobs) > 1))
    return status
