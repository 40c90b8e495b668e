"""`tvmflow records`: logs and the store's records."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from tvmflow.cli import output
from tvmflow.cli.options import Json, Verbose, with_flags
from tvmflow.ops.job import Job
from tvmflow.ops.report import words

if TYPE_CHECKING:
    from tvmflow.records import Record

app = typer.Typer(help="Work on logs of tuning records.")
Logs = Annotated[
    list[Path] | None, typer.Argument(metavar="LOG", help="Logs, or folders of them. Default: the store's records.")
]


@app.command("list")
def list_records(
    logs: Logs = None,
    every: Annotated[bool, typer.Option("--all", metavar="", help="Every record, failures too.")] = False,
    as_json: Json = False,
    verbose: Verbose = False,
) -> None:
    """List the best record of each task and hardware."""
    from tvmflow import records
    from tvmflow.ops.report.terminal import print_table, table

    seen: Counter[str] = Counter()

    def counted() -> "Iterator[Record]":
        for record in _records(logs):
            seen.update(all=1, failed=bool(record.failure))
            yield record

    shown = list(counted()) if every else records.pick_best(counted())
    shown.sort(key=lambda r: (r.hardware.fingerprint, r.op, r.summary, r.task_key, r.latency))
    if as_json:
        output.print_json([record.model_dump(mode="json", exclude_none=True) for record in shown])
        return
    console = output.console()
    for hardware in dict.fromkeys(record.hardware for record in shown):
        console.print(f"{hardware.label}, {words.count(hardware.threads, 'thread')}", style="bold")
        rows = [
            [
                r.op,
                r.summary,
                r.failure or words.duration(r.latency),
                f"{r.candidate}{'' if r.is_current else ' (outdated)'}",
            ]
            for r in shown
            if r.hardware == hardware
        ]
        print_table(console, table(["operator", "shapes~", "time>", "kernel~"], rows))
        console.print()
    console.print(f"{words.count(seen['all'], 'record')}, {seen['failed']} failed")


@app.command("pick-best")
def pick_best(
    out: Annotated[
        Path, typer.Option("--out", "-o", metavar="FILE", help="The log to write. Its winners compete too.")
    ],
    logs: Logs = None,
    verbose: Verbose = False,
) -> None:
    """Keep the best valid record of each task and hardware."""
    from tvmflow import records

    winners = records.pick_best_into(logs or _records(None), out)
    typer.echo(f"{words.count(len(winners), 'record')} in {out}")


@app.command("import")
@with_flags(["target", "threads"])
def import_database(
    database: Annotated[Path, typer.Argument(metavar="DATABASE", help="The folder of a MetaSchedule JSON database.")],
    out: Annotated[
        Path | None, typer.Option("--out", "-o", metavar="FILE", help="The log to add to. Default: into the store.")
    ] = None,
    verbose: Verbose = False,
    **flags: Any,
) -> None:
    """Turn a MetaSchedule database that was tuned on this machine into records."""
    job = Job.parse({"model": database, **flags})

    from tvmflow import records
    from tvmflow.ops import stages
    from tvmflow.store import open_store
    from tvmflow.support import isolation

    imported = isolation.call(stages.import_database, database, job.where)
    if out:
        held = list(records.read(out)) if out.is_file() else []
        lines = {record.to_line() for record in held}
        records.write(out, [*held, *(record for record in imported if record.to_line() not in lines)])
    else:
        records.to_store(open_store(), imported)
    typer.echo(f"{words.count(len(imported), 'record')} in {out or open_store().uri}")


@app.command("export")
def export_database(
    out: Annotated[Path, typer.Option("--out", "-o", metavar="DIR", help="The database's folder.")],
    logs: Logs = None,
    verbose: Verbose = False,
) -> None:
    """Write the records of stock tasks as a MetaSchedule JSON database."""
    from tvmflow import records
    from tvmflow.ops import stages
    from tvmflow.support import isolation

    stock = [record for record in _records(logs) if record.variant == records.record.STOCK]
    typer.echo(f"{words.count(isolation.call(stages.export_database, stock, out), 'record')} in {out}")


def _records(logs: list[Path] | None) -> "Iterator[Record]":
    from tvmflow import records
    from tvmflow.store import open_store

    return records.read(logs) if logs else records.from_store(open_store())
