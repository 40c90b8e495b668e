"""Compiling without a search or a server, and the build that the flow shares with it."""

import logging
import os
import shutil
import tempfile
import weakref
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import onnx

from tvmflow import bundle, evaluation, frontend, graph, isolation, store
from tvmflow import records as record_logs
from tvmflow.bundle import Manifest, Model
from tvmflow.errors import InputError, VerificationError
from tvmflow.frontend import Imported
from tvmflow.hardware import Hardware, host
from tvmflow.records import Lookup
from tvmflow.shapes import parse_dims, parse_shapes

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
    kernels: graph.Kernels = "auto",
    rtol: float | None = None,
    atol: float | None = None,
) -> Manifest:
    """Build, and while verification fails replace the least exact kernels and build again.

    Raises VerificationError if even exact kernels fail; the folder is then no bundle.
    """
    bound = None
    while True:
        manifest = bundle.build(
            imported, hardware, folder,
            name=name, records=records, search_id=search_id, kernels=kernels, max_inexactness=bound,
        )  # fmt: skip
        verification = evaluation.verify(Model(folder), rtol, atol)
        if verification.passed:
            manifest = manifest.model_copy(update={"verification": verification})
            manifest.write(folder)
            return manifest
        (folder / bundle.manifest.MANIFEST).unlink()
        problem = evaluation.describe(verification.worst)
        worst = max((kernel.inexactness for kernel in manifest.kernels), default=0.0)
        if worst == 0:
            raise VerificationError(f"{name} failed verification: {problem}")
        bound = worst * min(_STEP_BACK, 1 / verification.worst.excess)
        log.warning("%s; building again with more exact kernels", problem)


def compile(
    model: PathLike | onnx.ModelProto,
    *,
    shapes: Mapping[str, Any] | None = None,
    dims: Mapping[str, Any] | None = None,
    input_names: Sequence[str] = (),
    output_names: Sequence[str] = (),
    sample: PathLike | Mapping[str, Any] | None = None,
    threads: int | None = None,
    records: PathLike | Iterable[PathLike] = (),
    kernels: graph.Kernels = "auto",
    rtol: float | None = None,
    atol: float | None = None,
    name: str | None = None,
    out: PathLike | None = None,
) -> Model:
    """Build and verify from the store's records and the logs in `records`.

    The bundle is written to `out`, or else to a temporary folder that lasts as long as the model.
    """
    if threads is not None and threads < 1:
        raise InputError(f"threads must be at least 1, not {threads}")
    try:
        parsed_shapes, parsed_dims = parse_shapes(shapes or {}), parse_dims(dims or {})
    except ValueError as error:
        raise InputError(str(error)) from error
    isolation.start()
    imported = frontend.import_model(
        model if isinstance(model, onnx.ModelProto) else os.fspath(model),
        shapes=parsed_shapes,
        dims=parsed_dims,
        input_names=input_names,
        output_names=output_names,
        sample=sample if sample is None or isinstance(sample, Mapping) else Path(sample),
    )
    hardware = host(threads)
    name = name or (model.graph.name or "model" if isinstance(model, onnx.ModelProto) else Path(model).stem)
    tasks = bundle.extract_tasks(imported, hardware, kernels)
    found = record_logs.lookup(tasks, hardware, store.open_store(), record_logs.read(records), rtol)
    folder = Path(tempfile.mkdtemp(prefix="tvmflow-") if out is None else out)
    try:
        build_verified(imported, hardware, folder, name=name, records=found, kernels=kernels, rtol=rtol, atol=atol)
        compiled = Model(folder)
    except BaseException:
        if out is None:
            shutil.rmtree(folder)
        raise
    if out is None:
        weakref.finalize(compiled, shutil.rmtree, folder, ignore_errors=True)
    return compiled
