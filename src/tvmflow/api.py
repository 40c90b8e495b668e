"""Compiling without a search or a server, and the build that the flow shares with it."""

import gc
import logging
import os
import shutil
import tempfile
import weakref
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import onnx

from tvmflow import bundle, evaluation, frontend, isolation, store, tuning
from tvmflow import records as record_logs
from tvmflow.bundle import Manifest, Model
from tvmflow.bundle.manifest import MANIFEST
from tvmflow.bundle.program import Program, count_tasks, make_programs
from tvmflow.controls import DEFAULT_CONTROLS, Controls, Kernels
from tvmflow.errors import InputError, TvmflowError, VerificationError
from tvmflow.evaluation.diagnosis import diagnose
from tvmflow.evaluation.spread import rounding_rtol
from tvmflow.frontend import Imported
from tvmflow.hardware import Hardware, host
from tvmflow.job import Job
from tvmflow.records import Lookup, Record
from tvmflow.tuning.options import OnMissing

log = logging.getLogger(__name__)
PathLike = str | os.PathLike[str]
# Each step back gives up at least the kernels whose inexactness is within this factor of the worst.
_STEP_BACK = 0.75


def build_verified(
    imported: Imported,
    hardware: Hardware,
    folder: Path,
    *,
    name: str,
    records: Lookup | None = None,
    search_id: str | None = None,
    controls: Controls = DEFAULT_CONTROLS,
    rtol: float | None = None,
    atol: float | None = None,
    programs: Sequence[Program] = (),
) -> Manifest:
    """Build, and while verification fails replace the least exact kernels and build again.

    Only a quantised or 16-bit model, and only if `rtol` is None, may get a looser tolerance than the default.
    Raises VerificationError if even exact kernels fail; the folder is then no bundle.
    """
    isolation.start()
    programs = programs or make_programs(imported, hardware, controls)
    bound = None

    def build(imported: Imported, folder: Path, programs: Sequence[Program] = ()) -> Manifest:
        return bundle.build(
            imported,
            hardware,
            folder,
            name=name,
            records=records,
            search_id=search_id,
            controls=controls,
            max_inexactness=bound,
            programs=programs,
        )

    while True:
        manifest = build(imported, folder, programs)
        # They hold a copy of the weights, and verifying loads another. A step back plans again.
        programs = ()
        gc.collect()
        verification = evaluation.verify(Model(folder), rtol, atol)
        if not verification.passed and rtol is None:
            samples = [sample for bucket in imported.buckets for sample in bucket.samples]
            if (needed := rounding_rtol(imported.original, samples)) > verification.worst.rtol:
                log.warning(
                    "%s rounds to few bits, so it is verified with rtol %.2g, from its own spread", name, needed
                )
                rtol, verification = needed, evaluation.verify(Model(folder), needed, atol)
        if verification.passed:
            manifest = manifest.model_copy(update={"verification": verification})
            manifest.write(folder)
            return manifest
        problem = evaluation.describe(verification.worst)
        worst = max((kernel.inexactness for kernel in manifest.kernels), default=0.0)
        if worst == 0:
            break
        (folder / MANIFEST).unlink()
        bound = worst * min(_STEP_BACK, 1 / verification.worst.excess)
        log.warning("%s; building again with more exact kernels", problem)

    failed = Model(folder)
    (folder / MANIFEST).unlink()
    try:
        diagnosis = diagnose(imported.original, failed, build, rtol, atol)
    except TvmflowError as error:  # not every part of a model can be built alone
        log.debug("no diagnosis: %s", error)
        diagnosis = None
    raise VerificationError(f"{name} failed verification: {problem}" + (f". {diagnosis}" if diagnosis else ""))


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
    **options: Any,
) -> Model:
    """Build and verify from the store's records and `records`: logs, or records themselves.

    `options` are further keys of a job. The bundle is written to `out`, or else to a temporary folder that
    lasts as long as the model.
    """
    if not isinstance(model, onnx.ModelProto | str | os.PathLike):
        raise InputError(f"the model must be a path, a URI or an onnx.ModelProto, not {type(model).__name__}")
    source = model if isinstance(model, onnx.ModelProto) else os.fspath(model)
    fields = {"model": source if isinstance(source, str) else source.graph.name or "model", "name": name}
    options |= {"shape": shapes, "dim": dims, "input_name": input_names, "output_name": output_names}
    options |= {"threads": threads, "on_missing": on_missing, "kernels": kernels, "rtol": rtol, "atol": atol}
    job = Job.parse(fields | options, "tvmflow.compile")
    isolation.start()
    imported = frontend.import_model(
        source,
        shapes=job.shape,
        dims=job.dim,
        input_names=job.input_name,
        output_names=job.output_name,
        sample=sample if sample is None or isinstance(sample, Mapping) else Path(sample),
    )
    hardware = host(job.threads)
    programs = make_programs(imported, hardware, job.controls)
    found = tuning.records_for_compile(
        count_tasks(programs), hardware, store.open_store(), record_logs.read(records), job.on_missing, rtol=job.rtol
    )
    with ExitStack() as cleanup:
        folder = _draft_folder(out)
        cleanup.callback(shutil.rmtree, folder, ignore_errors=True)
        build_verified(
            imported,
            hardware,
            folder,
            name=job.label,
            records=found,
            controls=job.controls,
            rtol=job.rtol,
            atol=job.atol,
            programs=programs,
        )
        if out is not None:
            for file in (*Manifest.read(folder).files, MANIFEST):
                Path(out, file).parent.mkdir(exist_ok=True)
                (folder / file).replace(Path(out, file))
            return Model(Path(out).absolute())
        compiled = Model(folder)
        weakref.finalize(compiled, cleanup.pop_all().close)
        return compiled


def _draft_folder(out: PathLike | None) -> Path:
    """Inside `out`, so that a verified build moves in without a copy and a failed one harms no earlier bundle."""
    try:
        if out is not None:
            Path(out).mkdir(parents=True, exist_ok=True)
        return Path(tempfile.mkdtemp(prefix=".tvmflow-", dir=out))
    except OSError as error:
        raise InputError(f"cannot write the bundle to {out or tempfile.gettempdir()}: {error.strerror}") from error
