"""The servers and scheduled retuning."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from tvmflow.cli import output
from tvmflow.cli.optimize import Weights, run_jobs
from tvmflow.cli.options import ALL_FIELDS, JobFile, Models, Verbose, jobs_from, with_flags
from tvmflow.ops import spelling
from tvmflow.ops.job import Job
from tvmflow.ops.job_file import load_jobs
from tvmflow.support.errors import InputError
from tvmflow.support.settings import Settings

_JOB_SUFFIXES = (".yaml", ".yml", ".toml", ".json")


def _port(name: str) -> Any:
    return typer.Option(min=0, max=65535, metavar="PORT", help=f"{name}'s port on 127.0.0.1; 0 takes a free one.")


def up(
    job_files: Annotated[
        list[Path] | None,
        typer.Option(
            "--job",
            metavar="PATH",
            help="A job file to deploy, or a folder of them, beside the home's jobs/. Repeatable.",
        ),
    ] = None,
    prefect_port: Annotated[int, _port("Prefect")] = 4200,
    mlflow_port: Annotated[int, _port("MLflow")] = 5000,
    limit: Annotated[int, typer.Option(min=1, metavar="N", help="Most runs that the worker has at once.")] = 1,
    verbose: Verbose = False,
) -> None:
    """Serve Prefect's and MLflow's UIs on loopback, and run jobs on demand and on their schedules, until Ctrl-C.

    A server that PREFECT_API_URL or MLFLOW_TRACKING_URI names is used instead of started.
    """
    standing = Settings().home / "jobs"
    spelling.use(spelling.KEYS)
    jobs = _jobs_in([*([standing] if standing.is_dir() else []), *(job_files or [])])

    from tvmflow.flows.up import up as serve

    def announce(rows: dict[str, str]) -> None:
        from tvmflow.ops.report.terminal import print_rows

        print_rows(console, rows)
        console.print("\nReady. Press Ctrl-C to stop.", style="bold")

    console = output.console()
    console.print("tvmflow up", style="bold")
    serve(jobs, prefect_port, mlflow_port, limit, announce, verbose)


@with_flags(name for name in ALL_FIELDS if name != "schedule")
def retune(
    models: Models = None, job_file: JobFile = None, weight: Weights = None, verbose: Verbose = False, **flags: Any
) -> int:
    """Search on from the stored records, and promote the build if it beats the champion.

    It rests while the model, the hardware, TVM and the job stay the same and searches have stopped gaining.
    """
    return run_jobs("retune", jobs_from(models, job_file, flags, weight), verbose)


def _jobs_in(paths: list[Path]) -> list[Job]:
    files = []
    for path in paths:
        try:
            found = sorted(f for f in path.iterdir() if f.suffix.lower() in _JOB_SUFFIXES) if path.is_dir() else [path]
        except OSError as error:
            raise InputError(f"cannot list {path}: {error.strerror}") from error
        files += [file.absolute() for file in found]
    jobs = [job for file in dict.fromkeys(files) for job in load_jobs(file)]
    for job in jobs:
        job.check_files()
    return jobs


COMMANDS: dict[str, Callable[..., Any]] = {"up": up, "retune": retune}
