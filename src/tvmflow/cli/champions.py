"""Commands on the model registry."""

import re
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated

import typer

from tvmflow.cli import output
from tvmflow.cli.options import Json, Verbose
from tvmflow.ops.report import words
from tvmflow.support.errors import InputError

if TYPE_CHECKING:
    from tvmflow.ops.promotion.rule import Decision
    from tvmflow_runtime.manifest import Manifest

Name = Annotated[str, typer.Argument(metavar="NAME", help="The model's name.")]


def champions(
    name: Annotated[str | None, typer.Argument(metavar="NAME", help="One model's name. Default: all.")] = None,
    as_json: Json = False,
    verbose: Verbose = False,
) -> None:
    """List the champion of each model, hardware and thread count."""
    from tvmflow.ops.report.terminal import print_table, table
    from tvmflow.tracking import Registry, Tracker
    from tvmflow.tracking.callers import logged_manifest
    from tvmflow.tracking.names import alias_of

    registry, documents, rows = Registry(tracker := Tracker()), [], []
    for champion in (found for model in ([name] if name else registry.names()) for found in registry.champions(model)):
        hardware = champion.hardware
        history = registry.standing(champion.name, hardware).history
        previous, held = next(iter(history.numbers[-2:-1]), None), champion.model_key in history.held
        buckets, general = _shapes(logged_manifest(tracker, champion))
        documents.append(
            {"name": champion.name, "version": champion.number, "alias": alias_of(hardware), "previous": previous}
            | {"held": held, "threads": hardware.threads, "hardware": hardware.label, "mlflow_run_id": champion.run_id}
            | champion.model_dump(include={"latency_ms", "store_uri"})
            | {"buckets": buckets, "general": general}
        )
        latency = words.duration(champion.latency_ms and champion.latency_ms / 1e3)
        alias = alias_of(hardware) + " (held)" * held
        shapes = "; ".join([*map(words.shapes, buckets or ()), *filter(None, [general])]) or "unknown"
        row = [champion.name, champion.number, previous or "-", latency, hardware.label, hardware.threads, alias]
        rows.append([*row, shapes])
    if as_json:
        output.print_json(documents)
    elif rows:
        columns = ["name~", "version>", "previous>", "latency>", "hardware~", "threads>", "alias~", "shapes~"]
        print_table(output.console(), table(columns, rows))
    else:
        output.console().print("There is no champion yet: `tvmflow optimize` makes one.")


def rollback(
    name: Name,
    threads: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="This machine's champion for this thread count.")
    ] = None,
    alias: Annotated[
        str | None, typer.Option("--alias", metavar="ALIAS", help="Any champion, as `tvmflow champions` lists it.")
    ] = None,
    as_json: Json = False,
    verbose: Verbose = False,
) -> None:
    """Restore the previous champion, and keep later runs from undoing that."""
    if threads and alias:
        raise InputError("give either --threads or --alias, not both")
    from tvmflow import tracking

    _print(name, tracking.rollback(name, alias or (f"champion-{threads}t" if threads else "champion")), as_json)
    if not as_json:
        output.console().print("No run promotes a build of the rolled-back weights until you use `tvmflow promote`.")


def promote(
    name: Name,
    version: Annotated[
        str, typer.Argument(metavar="VERSION|BUNDLE", help="A number in the registry, or a bundle's folder or URI.")
    ],
    as_json: Json = False,
    verbose: Verbose = False,
) -> None:
    """Make a version or a bundle the champion of its hardware without a race, and end the hold of a rollback."""
    from tvmflow import tracking
    from tvmflow.api.loading import store_uri

    is_number = re.fullmatch(r"[0-9]{1,9}", version)
    _print(
        name, tracking.promote(name, int(version)) if is_number else tracking.adopt(name, store_uri(version)), as_json
    )


def _shapes(manifest: "Manifest | None") -> tuple[list[dict[str, tuple[int, ...]]] | None, str | None]:
    """Each bucket's, and in words those of the general build."""
    if manifest is None:
        return None, None
    names = [port.name for port in manifest.given_inputs]
    buckets = [dict(zip(names, shapes, strict=False)) for shapes in manifest.input_shapes]
    return buckets, manifest.general.spelled(names) if manifest.general else None


def _print(name: str, decision: "Decision", as_json: bool) -> None:
    if as_json:
        output.print_json(decision.model_dump(mode="json"))
    else:
        output.console().print(f"The champion of {name} is version {decision.version}: {decision.reason}.")


COMMANDS: dict[str, Callable[..., None]] = {"champions": champions, "rollback": rollback, "promote": promote}
