"""The build that every command shares: right within a margin, and no slower than the untuned one."""

import logging
import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from tvmflow import targets
from tvmflow.compiler.frontend import Imported
from tvmflow.compiler.frontend.reference import Tensors
from tvmflow.compiler.frontend.step_inputs import first_inputs, given_part, takes
from tvmflow.compiler.options import DEFAULT_OPTIONS, CompileOptions
from tvmflow.compiler.planning.choices import UNTUNED, PlanConfig
from tvmflow.compiler.planning.phases import PROMPT, REPLY
from tvmflow.compiler.planning.program import Program
from tvmflow.evaluation.race_result import Race
from tvmflow.ops.accuracy.lowering import Lowering
from tvmflow.ops.verified.building import Builder
from tvmflow.ops.verified.checking import Checker, record, scratch_folder
from tvmflow.ops.verified.failure import explain
from tvmflow.ops.verified.margin import MARGIN, Attempt, settle
from tvmflow.ops.verified.race import race
from tvmflow.ops.verified.unverified import build_unverified
from tvmflow.records import Lookup
from tvmflow.support import isolation
from tvmflow.support.errors import VerificationError
from tvmflow.targets import HERE, TargetOptions
from tvmflow_runtime.hardware import Hardware
from tvmflow_runtime.manifest import MANIFEST, RECORDS, Manifest

log = logging.getLogger(__name__)


class Built(NamedTuple):
    manifest: Manifest
    # None if no record changed a kernel, or nothing can run the build.
    race: Race | None = None


def build_verified(
    imported: Imported,
    hardware: Hardware,
    folder: Path,
    *,
    name: str,
    records: Lookup | None = None,
    search_id: str | None = None,
    options: CompileOptions = DEFAULT_OPTIONS,
    rtol: float | None = None,
    atol: float | None = None,
    programs: Sequence[Program] = (),
    where: TargetOptions = HERE,
    margin: float = MARGIN,
    lowering: Lowering | None = None,
) -> Built:
    """Raises VerificationError if even exact kernels fail; the folder is then no bundle.

    If no machine can run the build, its manifest has no verification. With a `lowering`, the float build is verified
    first, and then replaced.
    """
    isolation.start()
    checker = Checker(Builder(imported, hardware, options, where, name, search_id, programs), rtol, atol)
    del programs  # the builder lets them go
    if reason := targets.obstacle(hardware, where):
        manifest = build_unverified(checker, PlanConfig(records), folder)
        log.warning("%s is unverified: it is %s. `tvmflow bench` on the device verifies it", name, reason)
        return Built(manifest)

    try:
        best = settle(checker, PlanConfig(records), folder, margin)
        if best.excess > 1 and _can_do_without_general(checker.builder, best):
            log.warning("%s takes only its buckets' shapes, since it failed%s", name, explain(checker, best, folder))
            checker.builder.leave_out_general()
            best = settle(checker, PlanConfig(records), folder, margin)
        if best.excess > 1:
            raise VerificationError(f"{name} failed verification{explain(checker, best, folder)}")
        lowered = lowering.apply(checker.builder, best.config, folder) if lowering else ""
        if not isinstance(lowered, str):
            return Built(*lowered)
        best, outcome = _faster(checker, best, folder, margin)
        manifest = record(best.results, folder, best.manifest)
        return Built(lowering.declined(checker.builder, lowered, folder, manifest) if lowering else manifest, outcome)
    except BaseException:
        (folder / MANIFEST).unlink(missing_ok=True)
        raise


def _can_do_without_general(builder: Builder, failed: Attempt) -> bool:
    """Whether only a general build has failed, which nobody asked for and no bucket runs on."""
    if builder.options.wants_general or builder.imported.other_sample or any(p.general for p in builder.programs):
        return False
    return all(result.excess <= 1 for result in failed.results if result.sample.bucket < len(failed.manifest.buckets))


def _raced(manifest: Manifest, samples: list[Tensors]) -> list[Tensors]:
    """For a decoder a prompt and its reply, as the search weighs them."""
    if not (manifest.decoder and manifest.general):
        return samples
    prompt, token = (first_inputs(manifest, given_part(manifest, samples[0], count)) for count in (PROMPT, 1))
    return [prompt, *[token] * REPLY] if takes(manifest, prompt) and takes(manifest, token) else samples


def _faster(checker: Checker, tuned: Attempt, folder: Path, margin: float) -> tuple[Attempt, Race | None]:
    """Of the tuned build in `folder` and the untuned one. The winner ends up there."""
    builder = checker.builder
    if all(kernel.status == "default" for kernel in tuned.manifest.kernels):
        return tuned, None
    symbols = {kernel.symbol for kernel in tuned.manifest.kernels}
    if symbols == {choice.symbol for choice in UNTUNED.choices(builder.programs, builder.hardware).values()}:
        return tuned, None
    inputs = _raced(tuned.manifest, [bucket.samples[0] for bucket in builder.imported.buckets])
    with scratch_folder() as rival:
        # Verifying it could only slow it, so that waits until it has won.
        if symbols == {kernel.symbol for kernel in builder.build(UNTUNED, rival, general=False).kernels}:
            return tuned, None
        if (outcome := race(folder, rival, inputs, builder.where)).winner == "tuned":
            return tuned, outcome
        untuned = settle(checker, UNTUNED, rival, margin)
        if untuned.excess <= 1 and untuned.config != UNTUNED:
            outcome = race(folder, rival, inputs, builder.where)
        if untuned.excess > 1 or outcome.winner == "tuned":
            if builder.options.dump_ir:  # the dumps are the rival's by now
                builder.build(tuned.config, rival, final=True)
            return tuned, outcome if untuned.excess <= 1 else None
        # The records stay, since the bundle's log may be the only copy of a search.
        for file in untuned.manifest.files.keys() - {RECORDS}:
            shutil.move(rival / file, folder / file)
    manifest = replace(untuned.manifest, files=untuned.manifest.files | {RECORDS: tuned.manifest.files[RECORDS]})
    log.info("%s: %s", builder.name, outcome)
    return untuned._replace(manifest=manifest), outcome
