"""Commands that check and tidy an installation, and the one that lends a machine to a cluster."""

import importlib
import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any, cast

import typer
from rich.filesize import decimal

from tvmflow.cli import output
from tvmflow.cli.options import Json, Verbose
from tvmflow.ops.job import Job
from tvmflow.ops.report import words
from tvmflow.support.credentials import scrub
from tvmflow.support.errors import InputError
from tvmflow.support.settings import Settings

if TYPE_CHECKING:
    from tvmflow.ops.prune import Registry

_STYLES = {"ok": "green", "warning": "yellow", "failed": "bold red"}


def prune(
    apply: Annotated[bool, typer.Option("--apply", metavar="", help="Do it. Without this, nothing changes.")] = False,
    days: Annotated[float, typer.Option(min=0, metavar="N", help="Remove only what has been unused this long.")] = 30,
    as_json: Json = False,
    verbose: Verbose = False,
) -> None:
    """Merge the store's record shards and remove old bundles, reports and caches. A dry run, unless --apply is given.

    Champions, their predecessors, every record, and whatever a live run has written stay.
    """
    from tvmflow.ops.prune import prune as prune_store
    from tvmflow.ops.report.terminal import print_table, table
    from tvmflow.store import open_store

    if math.isnan(days):
        raise InputError("--days must be a number")
    store = open_store()
    items = prune_store(store, days, lambda: cast("Registry", importlib.import_module("tvmflow.tracking")), apply)
    merged = [item for item in items if item.action == "merge"]
    freed = sum(item.bytes for item in items if item.action == "remove")
    if as_json:
        output.print_json({"applied": apply, "freed_bytes": freed, "items": [item.model_dump() for item in items]})
        return
    console = output.console()
    rows = [
        [item.action, item.kind, decimal(item.bytes), item.uri.removeprefix(f"{store.uri}/"), item.reason]
        for item in items
        if item.action != "merge"
    ]
    if rows:
        print_table(console, table(["", "kind", "size>", f"in {store.uri}~", "why~"], rows))
    shards = f"{words.count(sum(item.objects for item in merged), 'shard')} into {len(merged)}"
    done = f"Merged {shards} and freed {decimal(freed)}."
    console.print(done if apply else f"With --apply, this would merge {shards} and free {decimal(freed)}.")


def doctor(as_json: Json = False, verbose: Verbose = False) -> int:
    """Check the toolchain, the versions, the store and the servers, and say how to mend what fails."""
    from rich.text import Text

    from tvmflow.flows.doctor import examine

    findings, console = [], output.console(as_json)
    for finding in examine():
        findings.append(finding)
        status = (f"{finding.status:<8}", _STYLES[finding.status])
        console.print(Text.assemble(status, (f"{finding.check:<9}", "bold"), finding.detail), soft_wrap=True)
    if as_json:
        output.print_json([finding.model_dump() for finding in findings])
    return int(any(finding.status == "failed" for finding in findings))


def dask_worker(
    address: Annotated[
        str | None, typer.Argument(metavar="ADDRESS", help="The Dask scheduler's. Default: TVMFLOW_DASK_ADDRESS.")
    ] = None,
    target: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="A target to serve beside host, written as in the jobs. Repeatable."),
    ] = None,
    verbose: Verbose = False,
) -> None:
    """Lend this machine to a Dask cluster, for the jobs whose hardware it has, until Ctrl-C."""
    if not (address := address or Settings().dask_address):
        raise InputError("give the Dask scheduler's ADDRESS, or set TVMFLOW_DASK_ADDRESS")
    places = [Job.parse({"model": "any", "target": name}).where for name in ["host", *(target or [])]]

    from tvmflow.flows.dask_worker import serve

    serve(address, places, lambda line: print(scrub(line), flush=True), verbose)


COMMANDS: dict[str, Callable[..., Any]] = {"prune": prune, "doctor": doctor, "dask-worker": dask_worker}
