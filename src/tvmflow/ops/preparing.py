"""What comes before a build: its hardware, a check of the tools, and the import."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import onnx

from tvmflow import records as record_logs
from tvmflow import store, targets
from tvmflow.compiler import frontend
from tvmflow.compiler.backends import lowering_for
from tvmflow.compiler.frontend import Imported
from tvmflow.compiler.frontend.including import with_files
from tvmflow.compiler.frontend.sources import fetch
from tvmflow.ops.job import ModelOptions
from tvmflow.records import Record
from tvmflow.support import isolation
from tvmflow.targets import TargetOptions
from tvmflow_runtime.hardware import Hardware


def hardware_for(where: TargetOptions, given: Iterable[Record], stored: store.Store) -> Hardware:
    """A target that nothing here can run becomes the machine of that kind that the records, given or stored, are of."""
    plain = targets.hardware_for(where)
    if targets.obstacle(plain, where):
        for source in (given, record_logs.from_store(stored)):
            if recorded := targets.most_alike(plain, where, (record.hardware for record in source)):
                return recorded
    return plain


def check_target(hardware: Hardware, where: TargetOptions, searches: bool) -> None:
    """Raise now for what a build or a search would lack."""
    if searches:
        targets.check_tunable(hardware, where)
    targets.check_linker(hardware.architecture, where.cc)
    lowering_for(hardware).check_tools(hardware)


def import_model(
    source: str | onnx.ModelProto, options: ModelOptions, sample: Any = None, seed: int = 0, guess: bool = False
) -> Imported:
    """`sample` is a mapping of arrays, in place of the options' file."""
    if options.accuracy and sample is None:  # real inputs give the shapes too
        sample = options.data_files[0]
    # A download disturbs no timing, and may take long.
    fetched = source if isinstance(source, onnx.ModelProto) else fetch(source)
    with isolation.building():
        imported = frontend.import_model(
            fetched,
            shapes=options.shape,
            dims=options.dim,
            input_names=options.input_name,
            output_names=options.output_name,
            sample=Path(options.sample) if options.sample else sample,
            seed=seed,
            state=options.state,
            guess=guess,
        )
    return with_files(imported, map(Path, options.include))
