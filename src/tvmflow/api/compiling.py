"""Compiling without a search or a server."""

import os
import shutil
import tempfile
import weakref
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NoReturn

import onnx

from tvmflow import records as record_logs
from tvmflow import store, tuning
from tvmflow.bundle import placing
from tvmflow.bundle.opening import open_folder
from tvmflow.compiler.options import Kernels
from tvmflow.compiler.planning.program import count_tasks
from tvmflow.ops.accuracy import steps
from tvmflow.ops.accuracy.data import Data
from tvmflow.ops.accuracy.goal import Metric
from tvmflow.ops.accuracy.lowering import Lowering
from tvmflow.ops.job import Job, goals_of
from tvmflow.ops.preparing import check_target, hardware_for, import_model
from tvmflow.ops.verified.build import build_verified
from tvmflow.ops.verified.building import Builder, plan
from tvmflow.records import Record
from tvmflow.support import isolation
from tvmflow.support.errors import InputError, UnsupportedError
from tvmflow.tuning.options import OnMissing
from tvmflow_runtime.model import Model

PathLike = str | os.PathLike[str]


def compile(
    model: PathLike | onnx.ModelProto,
    *,
    shapes: Mapping[str, Any] | None = None,
    dims: Mapping[str, Any] | None = None,
    input_names: Sequence[str] = (),
    output_names: Sequence[str] = (),
    sample: PathLike | Mapping[str, Any] | None = None,
    threads: int | None = None,
    records: PathLike | Iterable[PathLike | Record] = (),
    on_missing: OnMissing = "default",
    kernels: Kernels = "auto",
    rtol: float | None = None,
    atol: float | None = None,
    name: str | None = None,
    out: PathLike | None = None,
    metric: Metric | None = None,
    **options: Any,
) -> Model:
    """Build and verify from the store's records and `records`: logs, or records themselves.

    `options` are further keys of a job. The bundle is written to `out`, or else to a temporary folder that
    lasts as long as the model. If the target is another machine, the model has its `folder` and `manifest`, but
    does not run. `metric` is the function for a goal such as `accuracy="metric=0.9"`.
    """
    if not isinstance(model, onnx.ModelProto | str | os.PathLike):
        raise InputError(f"the model must be a path, a URI or an onnx.ModelProto, not {type(model).__name__}")
    source = model if isinstance(model, onnx.ModelProto) else os.fspath(model)
    fields = {"model": source if isinstance(source, str) else source.graph.name or "model", "name": name}
    named = {"shapes": shapes, "dims": dims, "input_names": input_names, "output_names": output_names}
    options |= {key: value for key, value in named.items() if value}
    options |= {"threads": threads, "on_missing": on_missing, "kernels": kernels, "rtol": rtol, "atol": atol}
    if options.get("accuracy") and isinstance(sample, str | os.PathLike):
        options["sample"] = os.fspath(sample)
    job = Job.parse(fields | options, "tvmflow.compile")
    goal = goals_of([job], metric)[0]
    logs = [records] if isinstance(records, str | os.PathLike) else list(records)
    inputs = [path for path in (source, sample, job.data, *logs, *job.include) if isinstance(path, str | os.PathLike)]
    if out is not None:
        placing.check(Path(out))
    isolation.start()
    given, stored = list(record_logs.read(logs)), store.open_store()
    hardware = hardware_for(job.where, given, stored)
    check_target(hardware, job.where, searches=False)
    arrays = sample if sample is None or isinstance(sample, Mapping) else Path(sample)
    imported = import_model(source, job, arrays, guess=job.takes_any_size)
    programs = plan(imported, hardware, job.compile_options)
    tasks, lowering = count_tasks(programs), None
    if goal:
        builder = Builder(imported, hardware, job.compile_options, job.where, job.label, None, programs)
        chosen = steps.choose(builder, goal, data := Data.read(imported, job), stored, given)
        tasks, lowering = chosen.tasks, Lowering(goal, data, chosen.choice)
    found = tuning.records_for_compile(tasks, hardware, stored, given, job.on_missing, rtol=job.rtol, where=job.where)
    with ExitStack() as cleanup:
        folder = _draft_folder(out)
        cleanup.callback(shutil.rmtree, folder, ignore_errors=True)
        build_verified(
            imported,
            hardware,
            folder,
            name=job.label,
            records=found,
            options=job.compile_options,
            rtol=job.rtol,
            atol=job.atol,
            programs=programs,
            where=job.where,
            lowering=lowering,
        )
        if out is not None:
            placing.place(folder, Path(out), inputs, move=True)
            return _load(Path(out).absolute())
        compiled = _load(folder)
        weakref.finalize(compiled, _clean_up, cleanup.pop_all(), os.getpid())
        return compiled


def _clean_up(cleanup: ExitStack, owner: int) -> None:
    if os.getpid() == owner:  # a forked child's exit must leave its parent's folder
        cleanup.close()


def _load(folder: Path) -> Model:
    try:
        return open_folder(folder)
    except UnsupportedError as error:
        return _ForeignModel(folder, str(error))


class _ForeignModel(Model):
    """A bundle that this machine cannot run."""

    def __init__(self, folder: Path, reason: str) -> None:
        self._reason = reason
        super().__init__(folder)

    def _open(self) -> None:
        pass

    def __reduce__(self) -> tuple[Any, ...]:
        return _load, (self.folder,)

    def run(self, inputs: Mapping[str, Any], seed: int | None = None) -> NoReturn:
        raise UnsupportedError(self._reason)

    def stream(self) -> NoReturn:
        raise UnsupportedError(self._reason)

    time_calls = bucket_of = run


def _draft_folder(out: PathLike | None) -> Path:
    """Inside `out`, so that a verified build moves in without a copy and a failed one harms no earlier bundle."""
    try:
        if out is not None:
            Path(out).mkdir(parents=True, exist_ok=True)
        return Path(tempfile.mkdtemp(prefix=".tvmflow-", dir=out))
    except OSError as error:
        raise InputError(f"cannot write the bundle to {out or tempfile.gettempdir()}: {error.strerror}") from error
