"""Compiles kernels on all cores and links them into one library."""

import logging
import os
import shlex
import subprocess
import tempfile
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from itertools import chain
from pathlib import Path

from tvmflow import isolation, kernels, stock
from tvmflow.bundle.choices import Choice, substitutes
from tvmflow.errors import TvmflowError
from tvmflow.hardware import Hardware, usable_cores
from tvmflow.kernels import Config, Task
from tvmflow.records import Candidate
from tvmflow.stock import StockTask

log = logging.getLogger(__name__)


def compile_kernels(
    choices: Sequence[Choice], hardware: Hardware, max_inexactness: float | None
) -> list[tuple[Choice, bytes]]:
    """Each choice's object code. Where one does not build, the default or another candidate takes its place."""

    def compile_one(wanted: Choice) -> tuple[Choice, bytes]:
        task, problems = wanted.task, []
        for choice in chain([wanted], substitutes(wanted, hardware, max_inexactness)):
            try:
                code = _compile_isolated(task, choice.candidate, hardware, choice.symbol)
            except TvmflowError as error:
                problems.append(f"{task.op} {task.summary} does not build with {choice.candidate}: {error}")
                continue
            if problems:
                log.warning("%s; using %s", problems[0], choice.candidate)
            return choice, code
        raise TvmflowError(problems[-1])

    pool = ThreadPoolExecutor(usable_cores())
    try:
        return list(pool.map(compile_one, choices))
    finally:
        pool.shutdown(cancel_futures=True)


def link(objects: Iterable[bytes], path: Path) -> None:
    compiler = shlex.split(os.environ.get("CC", "cc"))
    with tempfile.TemporaryDirectory(prefix="tvmflow-") as folder:
        names = []
        for number, code in enumerate(objects):
            names.append(f"{number}.o")
            Path(folder, names[-1]).write_bytes(code)
        # A model that only reshapes has no kernel, and a linker wants at least one file.
        Path(folder, "empty.c").touch()
        command = [*compiler, "-shared", "-fPIC", "-o", str(path.resolve()), *names, "empty.c", "-lm"]
        try:
            subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True)
        except FileNotFoundError:
            raise TvmflowError(
                f"linking needs a C compiler, and {compiler[0]} is missing: install gcc or set CC"
            ) from None
        except subprocess.CalledProcessError as error:
            raise TvmflowError(f"{compiler[0]} could not link {path.name}: {error.stderr.strip()[-500:]}") from None


# Cached, because a build that fails verification is repeated with most of its kernels unchanged.
@lru_cache(maxsize=512)
def _compile_isolated(task: Task, candidate: Candidate, hardware: Hardware, symbol: str) -> bytes:
    # Processes and not threads: LLVM's options are global, and kernels set their own.
    return isolation.call(_compile, task, candidate, hardware, symbol)


def _compile(task: Task, candidate: Candidate, hardware: Hardware, symbol: str) -> bytes:
    with isolation.building():
        if isinstance(candidate, Config):
            module = kernels.build(task, candidate, hardware, symbol)
        else:
            assert isinstance(task, StockTask)
            module = stock.build(task, hardware, candidate.json, symbol)
        with tempfile.TemporaryDirectory(dir=isolation.scratch()) as folder:
            path = Path(folder, "kernel.o")
            module.write_to_file(str(path))
            return path.read_bytes()
