"""Compiles kernels on all cores."""

import logging
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

from tvmflow.compiler.backends import backend_for
from tvmflow.compiler.planning.choices import Choice, substitutes
from tvmflow.support import isolation
from tvmflow.support.errors import TvmflowError
from tvmflow_runtime.hardware import Hardware
from tvmflow_runtime.machine import usable_cores

log = logging.getLogger(__name__)


def compile_kernels(choices: Sequence[Choice], hardware: Hardware) -> list[tuple[Choice, bytes]]:
    """Each choice's object code. Where one does not build, the default or another candidate takes its place."""

    def compile_one(wanted: Choice) -> tuple[Choice, bytes]:
        task, problems = wanted.task, []
        for choice in chain([wanted], substitutes(wanted, hardware)):
            try:
                code = isolation.remembered(_key(choice, hardware), partial(isolation.call, _code, choice, hardware))
            except TvmflowError as error:
                problems.append(f"{task.op} {task.summary} does not build with {choice.candidate}: {error}")
                continue
            if problems:
                log.warning("%s; using %s", problems[0], choice.candidate)
            return choice, code
        raise TvmflowError(problems[-1])

    missing = [choice for choice in choices if not isolation.is_remembered(_key(choice, hardware))]
    pool = ThreadPoolExecutor(usable_cores())
    try:
        with tempfile.TemporaryDirectory(dir=isolation.scratch()) as claims:
            # A fork costs as much as a small kernel, so each core keeps one. What it leaves undone is tried alone.
            work = partial(isolation.call, _compile_unclaimed, missing, hardware, Path(claims))
            wait([pool.submit(work) for _ in range(min(usable_cores(), len(missing)))])
        return list(pool.map(compile_one, choices))
    finally:
        pool.shutdown(cancel_futures=True)


def _compile_unclaimed(choices: Sequence[Choice], hardware: Hardware, claims: Path) -> None:
    """In a process and not a thread: LLVM's options are global, and kernels set their own."""
    for choice in choices:
        with suppress(FileExistsError, TvmflowError):
            (claims / choice.symbol).touch(exist_ok=False)
            isolation.remembered(_key(choice, hardware), partial(_code, choice, hardware))


def _code(choice: Choice, hardware: Hardware) -> bytes:
    task: Any = choice.built
    return backend_for(task, hardware).object_code(task, choice.candidate, hardware, choice.symbol)


def _key(choice: Choice, hardware: Hardware) -> object:
    """A flow's check, each step back and its last build have most of their kernels in common."""
    return "object code", choice.symbol, hardware
