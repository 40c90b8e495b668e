"""From an imported model to a bundle's folder."""

import json
import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from tvmflow import records as record_logs
from tvmflow import targets
from tvmflow.compiler.codegen import library, native
from tvmflow.compiler.codegen.built_kernels import BuiltKernels
from tvmflow.compiler.codegen.kernel_graph import kernel_graph
from tvmflow.compiler.codegen.layout import lay_out
from tvmflow.compiler.codegen.memory import WeightsWriter
from tvmflow.compiler.codegen.script import write_script
from tvmflow.compiler.describing import inputs_of, outputs_of, schedule_of, shared_index_ranges
from tvmflow.compiler.frontend import Imported
from tvmflow.compiler.frontend.other_sizes import samples_at_other_sizes
from tvmflow.compiler.frontend.streams import stream_samples, with_state
from tvmflow.compiler.frontend.weights import WEIGHTS_FILE, save_models
from tvmflow.compiler.options import DEFAULT_OPTIONS, CompileOptions
from tvmflow.compiler.planning.choices import UNTUNED, PlanConfig
from tvmflow.compiler.planning.formats import with_formats
from tvmflow.compiler.planning.program import Program, make_general, make_programs
from tvmflow.support import isolation
from tvmflow.support.errors import InputError
from tvmflow.targets import HERE, TargetOptions, tvm_runtime
from tvmflow.targets.hardware import target_name
from tvmflow_runtime import files
from tvmflow_runtime import manifest as names
from tvmflow_runtime.general import calls_of
from tvmflow_runtime.hardware import Hardware
from tvmflow_runtime.machine import usable_cores
from tvmflow_runtime.manifest import Manifest
from tvmflow_runtime.seeds import without_seed


def build(
    imported: Imported,
    hardware: Hardware,
    folder: Path,
    *,
    name: str,
    config: PlanConfig = UNTUNED,
    search_id: str | None = None,
    options: CompileOptions = DEFAULT_OPTIONS,
    programs: Sequence[Program] = (),
    general: Program | None = None,
    where: TargetOptions = HERE,
    references: bool = True,
) -> Manifest:
    """Write an unverified bundle. A kernel counts as tuned if its record is from the search `search_id`.

    Planning takes a while, so a caller that has planned passes `programs` and, if there is one, the `general` one.
    Without `references`, the bundle has neither samples nor the original model.
    """
    isolation.start()
    if not programs:
        programs = make_programs(imported, hardware, options)
        general = general_of(programs, imported, hardware, options)
    lowered = {program: with_formats(program, config.formats, hardware) for program in (*programs, general) if program}
    programs, general = [lowered[program] for program in programs], general and lowered[general]
    general = general or next((program for program in programs if program.general), None)
    every = list(dict.fromkeys(filter(None, (*programs, general))))
    dynamic = [program for program in every if program.is_dynamic]
    kernels = BuiltKernels(programs, dynamic, config, hardware, where.cc)
    built, choices, objects = kernels.by_symbol, kernels.by_task, kernels.objects
    if options.dump_ir:
        from tvmflow.compiler.dumps import dump_ir

        dump_ir(name, imported, hardware, options, built.values())

    try:
        folder.mkdir(parents=True, exist_ok=True)
        (folder / names.MANIFEST).unlink(missing_ok=True)
        with isolation.building(), (folder / names.WEIGHTS).open("wb") as file:
            weights = WeightsWriter(file)
            layouts = {n: lay_out(p, choices, hardware, weights) for n, p in enumerate(programs) if not p.is_dynamic}
            scripts = {program: write_script(program, kernels.cases, hardware, weights) for program in dynamic}
        graph = kernel_graph(programs, layouts, scripts, (choice.entry(search_id) for choice in built.values()))
        described, more = None, []
        if general and general.general:
            inexactness = (built[call["kernel"]].inexactness for call in calls_of(scripts[general]["steps"]))
            described = replace(general.general, inexactness=max(inexactness, default=0.0))
            with isolation.building():
                more = samples_at_other_sizes(imported, described) if references else []
        (folder / names.GRAPH).write_text(json.dumps(graph, indent=None if scripts else 1) + "\n")
        # Not at the top: a flow's own process imports this module, and would wait seconds for TVM.
        from tvmflow.compiler.codegen.bytecode import write_bytecode

        write_bytecode(folder / names.BYTECODE, layouts, len(programs[0].inputs), options.executor == "graph")
        library.write_kernels(folder, objects)
        shutil.copyfile(native.SOURCES / names.HEADER, folder / names.HEADER)
        record_logs.write(folder / names.RECORDS, kernels.records)
        written = [names.BYTECODE, names.WEIGHTS, names.HEADER, names.RECORDS, names.GRAPH, names.OBJECTS]

        shared = shared_index_ranges(every)
        schedules = tuple(schedule_of(p, layouts.get(n) or scripts[p], built, shared) for n, p in enumerate(programs))
        used = dict.fromkeys(call.symbol for schedule in schedules for call in schedule.calls)
        entries = tuple(built[symbol].entry(search_id) for symbol in used)
        extensions = sorted({name for choice in built.values() for name in choice.extensions(hardware)})
        manifest = Manifest(
            name=name,
            source_sha256=imported.source_sha256,
            metadata={entry.key: entry.value for entry in imported.original.metadata_props},
            inputs=inputs_of(imported, programs, shared),
            outputs=outputs_of(imported, programs),
            target=target_name(hardware),
            threads=hardware.threads,
            threads_named=where.threads is not None or hardware.threads != usable_cores(),
            hardware=hardware,
            cpu_features=targets.required_features(hardware, extensions),
            executor=options.executor,
            versions=tvm_runtime.versions(),
            reference=imported.reference,
            files=dict.fromkeys(names.IN_EVERY_BUNDLE, "0" * 64),  # the library is made from the manifest
            weights_bytes=(folder / names.WEIGHTS).stat().st_size,
            kernels=entries,
            buckets=schedules,
            general=described,
            max_inexactness=max((k.inexactness for k in entries), default=0.0) if config.is_bounded else None,
        )
        manifest = with_state(manifest, imported, general.cache_axes if general else {})
        if references:
            with isolation.building():
                more = [*more, *stream_samples(imported, manifest)]
            written += _write_references(imported, folder, more)
        digests = {file: files.sha256_of(folder / file) for file in written}
        checksums = {file: files.checksum_of(folder / file, digest) for file, digest in digests.items()}
        manifest = replace(manifest, files={names.LIBRARY: "0" * 64} | digests, checksums=checksums)
        with isolation.building():
            linked = library.library_objects(objects, manifest, graph, where.cc)
            native.link_library(linked.values(), folder / names.LIBRARY, hardware, where.cc)
        manifest = replace(manifest, files=manifest.files | {names.LIBRARY: files.sha256_of(folder / names.LIBRARY)})
        manifest.write(folder)
    except OSError as error:
        raise InputError(f"cannot write the bundle to {folder}: {error.strerror}") from error
    return manifest


def general_of(
    programs: Sequence[Program], imported: Imported, hardware: Hardware, options: CompileOptions
) -> Program | None:
    """The general build that goes with these buckets."""
    served = next((program for program in programs if program.general), None)
    general = served or make_general(imported, hardware, options)
    if imported.other_sample:
        shapes = {
            value.name: imported.other_sample[0][value.name].shape for value in imported.buckets[0].model.graph.input
        }
        if not (general and general.general and general.general.dims_of(list(shapes.values())) is not None):
            asked = [
                {name: array.shape for name, array in without_seed(b.samples[0]).items()} for b in imported.buckets
            ]
            raise InputError(f"The sample's shapes {without_seed(shapes)} are not among those asked for: {asked}")
    return general


def _write_references(imported: Imported, folder: Path, more: list[files.Sample]) -> list[str]:
    """What verifying and benchmarking need wherever the bundle goes, and the user's files. Returns the files' names."""
    samples = [
        files.Sample(number, inputs, expected)
        for number, bucket in enumerate(imported.buckets)
        for inputs, expected in zip(bucket.samples, bucket.expected, strict=True)
    ]
    files.write_samples(folder, samples + more)
    original = Path(names.ORIGINAL)
    (folder / original.parent).mkdir(exist_ok=True)
    models = {names.ORIGINAL: imported.unseeded or imported.original}
    models |= {names.SEEDED: imported.original} if imported.unseeded else {}
    save_models({Path(name).name: model for name, model in models.items()}, folder / original.parent)
    return [names.SAMPLES, *models, str(original.with_name(WEIGHTS_FILE)), *imported.save_included(folder)]
