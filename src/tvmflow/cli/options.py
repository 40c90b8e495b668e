"""Flags made from the job's fields, and jobs made from flags."""

import inspect
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar, get_args, get_origin

import typer

from tvmflow.cli import output
from tvmflow.errors import InputError
from tvmflow.job import DURATIONS, Job, ModelOptions, flag
from tvmflow.job_file import load_jobs
from tvmflow.tuning.options import Options

F = TypeVar("F", bound=Callable[..., Any])

Models = Annotated[
    list[str] | None,
    typer.Argument(metavar="MODEL", help="An ONNX file: a path, s3://bucket/key or hf://owner/repo/path."),
]
JobFile = Annotated[
    Path | None, typer.Option("--job", metavar="FILE", help="A YAML, TOML or JSON job file. Flags override its values.")
]
Verbose = Annotated[
    bool,
    typer.Option(
        "--verbose",
        "-v",
        metavar="",
        help="Show the libraries' messages and tracebacks.",
        callback=output.configure,
        is_eager=True,
    ),
]
Json = Annotated[bool, typer.Option("--json", metavar="", help="Print the result as JSON, alone on standard output.")]

ALL_FIELDS = [name for name in Job.model_fields if name not in ("model", "models")]
_MEASURING = ("number", "repeat", "min_time", "cache_flush", "build_timeout", "run_timeout")
_REPEATABLE = ("shape", "dim", "input_name", "output_name", "records", "ops")
_METAVARS = {
    "shape": "NAME=SHAPE",
    "dim": "NAME=SIZES",
    "out": "DIR",
    **dict.fromkeys(("input_name", "output_name"), "TENSOR"),
    **dict.fromkeys(("sample", "records"), "FILE"),
    **dict.fromkeys(("name", "strategy", "target"), "NAME"),
    **dict.fromkeys(("ops", "tasks"), "LIST"),
    **dict.fromkeys(DURATIONS, "TIME"),
}


def with_flags(fields: Iterable[str]) -> Callable[[F], F]:
    """Give a command's `**flags` one option for each of these job fields. Values stay text: the job parses them."""

    def decorate(command: F) -> F:
        *own, _ = inspect.signature(command).parameters.values()
        added = [
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=_option(name))
            for name in sorted(fields, key=lambda name: (name in Options.model_fields, name in _MEASURING))
        ]
        command.__signature__ = inspect.Signature([*own, *added])  # type: ignore[attr-defined]
        command.__annotations__ = {parameter.name: parameter.annotation for parameter in (*own, *added)}
        return command

    return decorate


def _option(name: str) -> Any:
    field = Job.model_fields[name]
    names, text = flag(name), field.description or ""
    choices = get_args(field.annotation) if get_origin(field.annotation) is Literal else ()
    if choices:
        text += f" One of: {', '.join(choices)}."
    if field.annotation is bool:
        kind: Any = bool
        names += f"/--no-{names[2:]}" if field.default else ""
        metavar = ""
    else:
        kind = list[str] if name in _REPEATABLE else str
        metavar = _METAVARS.get(name, "NAME" if choices else "N")
        text += " Repeatable." if name in _REPEATABLE else ""
    if field.default not in (None, (), {}) and field.default is not False:
        default = "on" if field.default is True else f"{field.default:g}s" if metavar == "TIME" else field.default
        text += f" Default: {default}."
    panel = "Measuring" if name in _MEASURING else "Search" if name in Options.model_fields else "Build"
    panel = "Model" if name in ModelOptions.model_fields else "Options" if name == "print_json" else panel
    option = typer.Option(names, help=text, metavar=metavar, rich_help_panel=panel, show_default=False)
    return Annotated[kind | None, option]


def jobs_from(
    models: list[str] | None, job_file: Path | None, flags: dict[str, Any], weights: list[float] | None = None
) -> list[Job]:
    given = {name: value for name, value in flags.items() if value is not None}
    models = models or []
    if weights and len(weights) != len(models):
        raise InputError(f"give one --weight for each MODEL, not {len(weights)} for {len(models)}")
    if len(models) == 1:
        given["model"] = models[0]
    elif models:
        given["models"] = [{"model": m, "weight": weights[i] if weights else None} for i, m in enumerate(models)]
    elif not job_file:
        raise InputError("give a MODEL or --job FILE")
    jobs = load_jobs(job_file, given) if job_file else [Job.parse(given)]
    for job in jobs:
        job.check_files()
    return jobs
