"""The stages that run native code, shaped for `isolation.call`: they take and give small values and store URIs."""

import logging
import math
import tempfile
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tvmflow import evaluation, records, store, targets
from tvmflow.bundle import opening, placing
from tvmflow.compiler import frontend
from tvmflow.compiler.frontend import Imported
from tvmflow.compiler.options import CompileOptions
from tvmflow.compiler.planning.program import Program, count_tasks
from tvmflow.evaluation import places
from tvmflow.evaluation.peers import Inputs
from tvmflow.evaluation.race_result import Race
from tvmflow.evaluation.sizes import at_every_size
from tvmflow.kernels import Task
from tvmflow.ops import preparing
from tvmflow.ops.accuracy import steps
from tvmflow.ops.accuracy.choice import Tried
from tvmflow.ops.accuracy.data import Data
from tvmflow.ops.accuracy.goal import Goal
from tvmflow.ops.accuracy.lowering import Lowering
from tvmflow.ops.accuracy.offers import Offers
from tvmflow.ops.job import Job, ModelSpec
from tvmflow.ops.report.summary import peer_failures
from tvmflow.ops.verified.build import Built, build_verified
from tvmflow.ops.verified.building import KEPT_BYTES, Builder, plan
from tvmflow.records import Lookup, Record
from tvmflow.support import isolation
from tvmflow.support.errors import InputError
from tvmflow.support.fields import Frozen
from tvmflow.support.files import slug
from tvmflow.targets import HERE, TargetOptions
from tvmflow_runtime import files
from tvmflow_runtime.hardware import Hardware
from tvmflow_runtime.manifest import Manifest, Verification
from tvmflow_runtime.seeds import without_seed
from tvmflow_runtime.verification import DEFAULT_RTOL

log = logging.getLogger(__name__)
_BENCHMARK_SECONDS, _LEAST_BENCHMARK_SECONDS = 2.0, 0.05
# A short model is timed as well by this many runs as by more.
_ENOUGH_RUNS = 500


class StoredModel(Frozen):
    spec: ModelSpec
    uri: str
    source_sha256: str
    # For each bucket, the shape of each input.
    buckets: tuple[dict[str, tuple[int, ...]], ...]
    # Of the samples for its accuracy goal.
    data_sha256: str | None = None

    def load(self) -> frontend.Imported:
        return frontend.Imported.load(store.fetch_folder(self.uri))


class StoredBundle(Frozen):
    uri: str
    manifest: Manifest
    race: Race | None = None
    formats_tried: tuple[Tried, ...] = ()


def hardware_for(where: TargetOptions, logs: Sequence[str], store_uri: str) -> Hardware:
    return preparing.hardware_for(where, records.read(logs), store.open_store(store_uri))


check_target = preparing.check_target


def import_model(spec: ModelSpec, seed: int, store_uri: str, guess: bool) -> StoredModel:
    imported = preparing.import_model(spec.model, spec, seed=seed, guess=guess)
    data = Data.read(imported, spec).sha256 if spec.accuracy else None
    with _scratch_folder() as folder:
        imported.save(Path(folder))
        uri = store.put_once(store.open_store(store_uri), "models", Path(folder))
    buckets = tuple({name: array.shape for name, array in without_seed(b.samples[0]).items()} for b in imported.buckets)
    return StoredModel(spec=spec, uri=uri, source_sha256=imported.source_sha256, buckets=buckets, data_sha256=data)


def extract_tasks(model: StoredModel, hardware: Hardware, options: CompileOptions) -> Counter[Task]:
    imported = model.load()
    return count_tasks(_kept_plan(model, imported, hardware, options) or plan(imported, hardware, options))


def check_untuned(
    model: StoredModel, hardware: Hardware, options: CompileOptions, where: TargetOptions = HERE
) -> Verification:
    """Build with no records and verify, so that nobody searches for an hour on a wrong import."""
    targets.check_tunable(hardware, where)
    options = options.model_copy(update={"dump_ir": None})
    with _scratch_folder() as folder:
        verification = _build(model, hardware, options, Path(folder), where=where, margin=1.0).manifest.verification
    assert verification is not None
    return verification


def format_offers(model: StoredModel, hardware: Hardware, job: Job, goal: Goal) -> Offers:
    return steps.offers_for(Builder(model.load(), hardware, job.compile_options, job.where, model.spec.label), goal)


def choose_formats(
    model: StoredModel, hardware: Hardware, job: Job, goal: Goal, store_uri: str, searches: bool
) -> steps.Chosen:
    builder = Builder(model.load(), hardware, job.compile_options, job.where, model.spec.label)
    data = Data.read(builder.imported, model.spec)
    return steps.choose(builder, goal, data, store.open_store(store_uri), records.read(job.records), searches)


def compile_bundle(
    model: StoredModel,
    hardware: Hardware,
    options: CompileOptions,
    found: Lookup,
    search_id: str | None,
    store_uri: str,
    where: TargetOptions = HERE,
    chosen: steps.Chosen | None = None,
) -> StoredBundle:
    """A bundle that failed verification never reaches the store; one that nothing here can run does, unverified."""
    with _scratch_folder() as folder:
        manifest, race = _build(
            model, hardware, options, Path(folder), chosen, records=found, search_id=search_id, where=where
        )
        uri = store.put_bundle(store.open_store(store_uri), slug(manifest.name), Path(folder))
        return StoredBundle(uri=uri, manifest=manifest, race=race, formats_tried=chosen.choice.tried if chosen else ())


def verify_bundle(uri: str, spec: ModelSpec, where: TargetOptions = HERE) -> Verification | None:
    """None if no machine can run the bundle, whose files are then only checked against their digests."""
    folder = opening.locate(uri)
    if targets.obstacle(Manifest.read(folder).hardware, where):
        files.check(folder)
        return None
    verification = places.on_machine(where, lambda place: evaluation.verify(place.load(folder), spec.rtol, spec.atol))
    return evaluation.passed(uri, verification)


def benchmark_bundle(
    uri: str, where: TargetOptions = HERE, peers: Sequence[str] = ("onnxruntime",)
) -> list[evaluation.Benchmark]:
    """Each bucket, and the general build's small and large size, beside ONNX Runtime."""

    def benchmark(place: places.Place) -> list[evaluation.Benchmark]:
        model = place.load(uri)
        count = len(model.manifest.buckets)

        def time(inputs: Inputs) -> evaluation.Benchmark:
            enough = _ENOUGH_RUNS * min(place.seconds(model, inputs) for _ in range(2))
            most = _BENCHMARK_SECONDS / (min(count, 4) if model.bucket_of(inputs) < count else 4)
            return place.benchmark(model, peers, inputs, 0, min(most, max(_LEAST_BENCHMARK_SECONDS, enough)))

        return at_every_size(model, time)

    benchmarks = places.on_machine(where, benchmark)
    for peer, reason in peer_failures(benchmarks).items():
        log.warning("%s cannot run this model: %s", peer, reason)
    return benchmarks


def check_outs(job: Job, searches: bool) -> None:
    for spec in job.specs:
        if spec.out:
            placing.check(Path(spec.out), job.records, searches)


def deliver(uri: str, spec: ModelSpec, logs: Sequence[str]) -> str:
    """Copy a stored bundle to the model's `out`, if given, and say where to load it from: a folder if there is one."""
    if not spec.out:
        return str(store.fetch_folder(uri)) if uri.startswith("file://") or store.is_kept(uri) else uri
    stored, folder = store.fetch_folder(uri), Path(spec.out).resolve()
    try:
        placing.place(stored, folder, filter(None, (spec.model, spec.sample, spec.data, *logs, *spec.include)))
    except InputError as error:
        raise InputError(f"{error}. The bundle is {uri}") from error
    return str(folder)


def import_database(folder: Path, where: TargetOptions) -> list[Record]:
    from tvmflow.compiler.backends.stock import exchange

    return exchange.import_database(folder, targets.hardware_for(where))


def export_database(traces: list[Record], folder: Path) -> int:
    from tvmflow.compiler.backends.stock import exchange

    return exchange.export_database(traces, folder)


def shared_rtol(specs: list[ModelSpec]) -> float:
    """The strictest tolerance of these models, which a kernel that they share has to meet."""
    return min(DEFAULT_RTOL if spec.rtol is None else spec.rtol for spec in specs)


def _build(
    model: StoredModel,
    hardware: Hardware,
    options: CompileOptions,
    folder: Path,
    chosen: steps.Chosen | None = None,
    **more: Any,
) -> Built:
    spec, imported = model.spec, model.load()
    if chosen:
        more["lowering"] = Lowering(chosen.goal, Data.read(imported, spec), chosen.choice)
    more["programs"] = _kept_plan(model, imported, hardware, options)
    return build_verified(
        imported, hardware, folder, name=spec.label, options=options, rtol=spec.rtol, atol=spec.atol, **more
    )


def _kept_plan(model: StoredModel, imported: Imported, hardware: Hardware, options: CompileOptions) -> list[Program]:
    """Each stage is a process of its own, and would plan again. Empty where the weights are too large to keep."""
    if 4 * sum(math.prod(tensor.dims) for tensor in imported.original.graph.initializer) > KEPT_BYTES:
        return []
    return isolation.remembered(("plan", model.uri, hardware, options), lambda: plan(imported, hardware, options))


def _scratch_folder() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(dir=isolation.scratch())
