"""Where the commands print, and how much."""

import json
import logging
import sys
import traceback
import warnings
from collections.abc import Sequence
from typing import Any

from rich.console import Console

from tvmflow.ops import spelling
from tvmflow.support.credentials import scrub
from tvmflow.support.errors import TvmflowError

log = logging.getLogger("tvmflow")


class _Handler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # Looked up each time: a live display puts its own stream there, which prints above it.
        print(f"{record.levelname.lower()}: {scrub(spelling.current.rewrite(record.getMessage()))}", file=sys.stderr)


def configure(verbose: bool) -> None:
    log.handlers, log.propagate = [_Handler()], False
    log.setLevel(logging.DEBUG if verbose else logging.WARNING)
    warnings.simplefilter("default" if verbose else "ignore")


def console(beside_json: bool = False) -> Console:
    """For people. Names from models stay text: nothing is read as markup."""
    return Console(stderr=beside_json, markup=False, highlight=False, emoji=False)


def print_json(document: Any) -> None:
    print(json.dumps(document, indent=2))


def one_or_list(documents: Sequence[Any], several: bool) -> Any:
    return documents if several else documents[0]


def print_error(message: str) -> None:
    errors = console(beside_json=True)
    errors.print("error:", style="bold red", end=" ")
    errors.print(" ".join(line.strip() for line in scrub(message).splitlines()), soft_wrap=True)


def report_failure(error: Exception) -> int:
    """Print one line, or with --verbose the traceback too, and give the exit status."""
    if verbose := log.isEnabledFor(logging.DEBUG):
        print(scrub("".join(traceback.format_exception(error))), end="", file=sys.stderr)
    if isinstance(error, TvmflowError):
        print_error(spelling.current.rewrite(str(error)))
        return error.exit_status
    print_error(f"{type(error).__name__}: {error}" + ("" if verbose else " (--verbose shows where)"))
    return 1
