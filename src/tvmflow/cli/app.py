"""The commands, and how an error becomes one line and an exit status."""

import gc
import io
import os
import sys
import threading
from contextlib import suppress
from importlib import metadata
from typing import Annotated

import typer

from tvmflow.cli import bundles, champions, export, models, optimize, output, records, team, upkeep
from tvmflow.ops import spelling
from tvmflow.support.errors import TvmflowError

_EXIT_SECONDS = 10
app = typer.Typer(
    add_completion=False, pretty_exceptions_enable=False, context_settings={"help_option_names": ["-h", "--help"]}
)
app.command("optimize")(optimize.optimize)
app.command("tasks")(models.list_tasks)
app.command("compile")(models.compile_models)
app.command("run")(bundles.run)
app.command("bench")(bundles.bench)
for _name, _command in (export.COMMANDS | team.COMMANDS | champions.COMMANDS | upkeep.COMMANDS).items():
    app.command(_name)(_command)
app.add_typer(records.app, name="records")


@app.callback(invoke_without_command=True)
def _root(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", metavar="", help="Print the version.")] = False,
) -> None:
    """Turn an ONNX model into a tuned, verified native build with Apache TVM."""
    if version:
        typer.echo(f"tvmflow {metadata.version('tvmflow')}")
        raise typer.Exit
    if context.invoked_subcommand is None:
        typer.echo(context.get_help())


def run(arguments: list[str]) -> int:
    """Run a command and give its exit status."""
    output.configure(verbose=False)
    with spelling.used(spelling.FLAGS):
        return _status(arguments)


def _status(arguments: list[str]) -> int:
    try:
        status = app(arguments, prog_name="tvmflow", standalone_mode=False)
    except typer.TyperException as error:
        output.print_error(error.format_message())
        return error.exit_code
    except Exception as error:
        return output.report_failure(error)
    if status == 130:  # Typer's word for Ctrl-C
        return output.report_failure(TvmflowError("interrupted"))
    return int(status or 0)


def main() -> None:
    # numpy's BLAS threads would spin beside the kernels being timed.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # a name or a tick that the locale lacks must not end a run
    status = run(sys.argv[1:])
    gc.freeze()  # the interpreter's last collections would take a second
    # If its server is gone, Prefect's exit handler tries for many minutes to send the last events.
    with suppress(OSError):
        sys.stdout.flush()
    (deadline := threading.Timer(_EXIT_SECONDS, os._exit, [status])).daemon = True
    deadline.start()
    sys.exit(status)
