"""Flags made from the job's fields, and jobs made from flags."""

import inspect
from collections.abc import Callable, Container, Iterable
from pathlib import Path
from typing import Annotated, Any, TypeVar

import typer

from tvmflow.cli import output
from tvmflow.compiler.options import CompileOptions
from tvmflow.ops import spelling
from tvmflow.ops.job import Job, ModelOptions, is_duration
from tvmflow.ops.job_file import load_jobs
from tvmflow.ops.promotion.options import PromotionOptions
from tvmflow.ops.retuning.options import RetuningOptions
from tvmflow.support import fields
from tvmflow.support.errors import InputError
from tvmflow.targets.options import TargetOptions
from tvmflow.tuning.options import Options

F = TypeVar("F", bound=Callable[..., Any])

Models = Annotated[
    list[str] | None,
    typer.Argument(metavar="MODEL", help=Job.model_fields["model"].description),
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
# The help's panels, in order. A field goes to the first that has it.
_PANELS: dict[str, Container[str]] = {
    "Options": ("print_json",),
    "Model": ModelOptions.model_fields,
    "Target": TargetOptions.model_fields,
    "Build": (*CompileOptions.model_fields, "records", "on_missing"),
    "Measuring": ("number", "repeat", "min_time", "cache_flush", "build_timeout", "run_timeout"),
    "Search": Options.model_fields,
    "Promotion": PromotionOptions.model_fields,
    "Retuning": RetuningOptions.model_fields,
}


def with_flags(names: Iterable[str]) -> Callable[[F], F]:
    """Give a command's `**flags` one option for each of these job fields. Values stay text: the job parses them."""

    def decorate(command: F) -> F:
        *own, _ = inspect.signature(command).parameters.values()
        added = [
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=_option(name))
            for name in sorted(dict.fromkeys(names), key=lambda name: list(_PANELS).index(_panel(name)))
        ]
        command.__signature__ = inspect.Signature([*own, *added])  # type: ignore[attr-defined]
        command.__annotations__ = {parameter.name: parameter.annotation for parameter in (*own, *added)}
        return command

    return decorate


def _option(name: str) -> Any:
    field = Job.model_fields[name]
    names, text = spelling.flag(name), field.description or ""
    if choices := fields.choices(field):
        text += f" One of: {', '.join(map(str, choices))}."
    kind: Any = str
    if field.annotation in (bool, bool | None):
        kind = bool
        names += f"/--no-{names[2:]}" if field.default is not False else ""
    elif fields.is_list(field) or fields.is_mapping(field):
        kind = list[str]
        text += " Repeatable."
    if field.default not in (None, (), {}, "") and field.default is not False:
        text += f" Default: {_default(name)}."
    metavar = "" if kind is bool else _metavar(name)
    option = typer.Option(names, help=text, metavar=metavar, rich_help_panel=_panel(name), show_default=False)
    return Annotated[kind | None, option]


def _default(name: str) -> str:
    value = Job.model_fields[name].default
    if is_duration(name):
        return f"{value:g}s"
    return "on" if value is True else ",".join(map(str, value)) if isinstance(value, tuple) else str(value)


def _metavar(name: str) -> str:
    field = Job.model_fields[name]
    parts = fields.parts(field)
    if words := [part.word for part in parts if isinstance(part, fields.Metavar)]:
        return words[0]
    if is_duration(name):
        return "TIME"
    if name in ("ops", "tasks"):
        return "LIST"
    numeric = any(part in (int, float) or isinstance(part, int) for part in parts)
    return "PATH" if fields.is_path(field) else "N" if numeric else "NAME"


def _panel(name: str) -> str:
    return next((panel for panel, names in _PANELS.items() if name in names), "Options")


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
    if job_file:
        spelling.use(spelling.Spelling("keys", frozenset(given)))
    jobs = load_jobs(job_file, given) if job_file else [Job.parse(given)]
    for job in jobs:
        job.check_files()
    return jobs
