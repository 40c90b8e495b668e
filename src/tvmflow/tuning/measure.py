"""Turns candidates into records: builds and checks in parallel, then times with the machine to itself."""

import shutil
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from typing import Any, TypeVar

from filelock import FileLock

from tvmflow.kernels import Task
from tvmflow.records import Candidate, Record
from tvmflow.records.matching import allowed_error
from tvmflow.records.record import Failure
from tvmflow.store import StoreError
from tvmflow.support import isolation
from tvmflow.support.errors import DeviceError, TvmflowError
from tvmflow.targets import rpc
from tvmflow.tuning import trial
from tvmflow.tuning.assignment import Assignment
from tvmflow.tuning.trial import Checked
from tvmflow_runtime.machine import usable_cores

R = TypeVar("R")
# More builds at once than this would take more memory than a flow may use.
PARALLEL_BUILDS = min(usable_cores(), 8)
_LARGE_TASK_BYTES = 32 << 20
# For work that is ours rather than a candidate's: references, packing, loading.
_HOUSEKEEPING_SECONDS = 300.0
_cores = threading.Semaphore(PARALLEL_BUILDS)
_one_large_task = threading.Lock()
_one_check = threading.Lock()
# Search id -> what that search has built and checked in this process.
_checked: dict[str, dict[tuple[str, Candidate], Checked]] = {}


def forget(search_id: str) -> None:
    """Drop a finished search's samples and libraries."""
    if _checked.pop(search_id, None) is not None and (worker := isolation.client.current):
        shutil.rmtree(worker.scratch / search_id, ignore_errors=True)


def forget_all() -> None:
    """For a process that outlives its searches, while it runs none."""
    for search_id in list(_checked):
        forget(search_id)


class Bench:
    """Measures one assignment's candidates. Its methods raise `Cancelled` once `cancel` says so."""

    def __init__(self, task: Task, assignment: Assignment, cancel: Callable[[], bool]) -> None:
        self.assignment, self.cancel = assignment, cancel
        self.site = trial.Site(task, assignment.hardware, isolation.scratch() / assignment.search_id / task.key)
        self.checked = _checked.setdefault(assignment.search_id, {})
        self.busy_seconds = 0.0

    def prepare(self) -> None:
        done = self.site.folder / "prepared"
        if not done.exists():
            self.site.folder.mkdir(parents=True, exist_ok=True)
            busy = self.busy_seconds
            # Two lanes of a task may get here together.
            with FileLock(self.site.folder / "preparing"), self._memory():
                if not done.exists():
                    self.call(trial.prepare, self.site, self.assignment.options.seed)
                    done.touch()
            self.busy_seconds = busy

    def call(self, function: Callable[..., R], *args: Any, timeout: float = _HOUSEKEEPING_SECONDS) -> R:
        """An isolated call that takes one core and keeps out of the way of timings."""
        with self.working():
            return isolation.call(function, *args, timeout=timeout, cancel=self.cancel)

    @contextmanager
    def working(self) -> Iterator[None]:
        with _cores, isolation.building(self.cancel):
            if self.cancel():
                raise isolation.Cancelled("the search has ended")
            start = time.monotonic()
            try:
                yield
            finally:
                self.busy_seconds += (time.monotonic() - start) / PARALLEL_BUILDS

    def check_all(self, candidates: Sequence[Candidate], binaries: frozenset[str]) -> list[Checked | Record]:
        """Each candidate ready to be timed, or the record of why not. Machine code in `binaries` is not run again."""
        with ThreadPoolExecutor(PARALLEL_BUILDS) as pool:
            return list(pool.map(lambda candidate: self.check(candidate, binaries), candidates))

    def check(self, candidate: Candidate, binaries: frozenset[str] = frozenset()) -> Checked | Record:
        job, key = self.assignment, (self.site.task.key, candidate)
        if key in self.checked and self.site.library(candidate).exists():
            return self.checked[key]
        digest = None
        try:
            digest = self.call(trial.build, self.site, candidate, job.where.cc, timeout=job.options.build_timeout)
            if digest in binaries:
                return self.duplicate(candidate, digest)
            in_parallel = self.site.backend.checks_in_parallel or job.where.is_remote
            with self._memory(), nullcontext() if in_parallel else _one_check:
                run = self._on_device if job.where.is_remote else self.call
                checked = run(trial.check, self.site, candidate, digest, job.options.run_timeout)
        except (isolation.Cancelled, StoreError, DeviceError):
            raise
        except TvmflowError as error:
            return self._failure(candidate, error, built=digest is not None)
        if checked.error is None or checked.error > allowed_error(self.site.task, job.rtol):
            message = f"off by {checked.error:.1e} of the largest output" if checked.error else "values differ"
            return self._record(candidate, failure="wrong_result", error=checked.error, message=message)
        self.checked[key] = checked
        return checked

    def duplicate(self, candidate: Candidate, digest: str) -> Record:
        return self._record(candidate, failure="duplicate", binary_sha256=digest)

    def race(self, anchor: Checked, relative: float, others: Sequence[Checked]) -> list[Record]:
        """Records of the anchor, whose time relative to the default is given, and then of the others."""
        job, entrants = self.assignment, [anchor, *others]
        try:
            samples = self._on_device(trial.race, self.site, entrants, job.options, job.cache_flush, job.final)
        except (isolation.Crashed, isolation.TimedOut) as error:
            # A kernel that passed its check can still fail later. Find out which one did.
            if not others:
                return [self._failure(anchor.candidate, error, built=True)]
            [own] = self.race(anchor, relative, [])
            if own.failure:
                return [own]
            if len(others) == 1:
                return [own, self._failure(others[0].candidate, error, built=True)]
            return [own, *(record for other in others for record in self.race(anchor, relative, [other])[1:])]
        return [
            self._record(
                entrant.candidate,
                seconds=[float(f"{value:.4g}") for value in seconds],
                relative=float(f"{relative * trial.ratio(seconds, samples[0]):.5g}"),
                error=entrant.error,
                binary_sha256=entrant.binary_sha256,
                confirmed=job.final,
                cache_flush=job.cache_flush,
            )
            for entrant, seconds in zip(entrants, samples, strict=True)
        ]

    def _on_device(self, function: Callable[..., R], *args: Any) -> R:
        """An isolated call that has the device to itself."""
        job = self.assignment
        with nullcontext() if job.where.is_remote else isolation.exclusive_timing(self.cancel):
            start = time.monotonic()
            try:
                if job.where.is_remote:
                    return rpc.call(job.where, job.hardware.architecture, function, *args, cancel=self.cancel)
                return isolation.call(function, *args, cancel=self.cancel)
            finally:
                self.busy_seconds += time.monotonic() - start

    def _memory(self) -> Any:
        return _one_large_task if self.site.task.nbytes > _LARGE_TASK_BYTES else nullcontext()

    def _failure(self, candidate: Candidate, error: TvmflowError, built: bool) -> Record:
        failure: Failure
        if isinstance(error, isolation.TimedOut):
            failure = "run_timeout" if built else "build_timeout"
        else:
            failure = "run_error" if built else "build_error"
        return self._record(candidate, failure=failure, message=str(error))

    def _record(self, candidate: Candidate, **outcome: Any) -> Record:
        stamp = {"search_id": self.assignment.search_id, "timestamp": time.time()}
        return Record.of(self.site.task, self.site.hardware, candidate, **stamp, **outcome)
