"""From a verified float build to one in the chosen formats, which is held to its own arithmetic and to the goal."""

import logging
import math
import shutil
import uuid
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

from tvmflow import kernels
from tvmflow.compiler.planning.choices import PlanConfig
from tvmflow.compiler.planning.formats import with_formats
from tvmflow.evaluation import places
from tvmflow.evaluation.race_result import Race
from tvmflow.kernels import Task
from tvmflow.ops.accuracy.choice import FormatChoice
from tvmflow.ops.accuracy.data import Data, Example, outputs_of, score
from tvmflow.ops.accuracy.goal import OWN, Goal
from tvmflow.ops.verified.building import Builder
from tvmflow.ops.verified.checking import scratch_folder, with_samples
from tvmflow.ops.verified.race import race
from tvmflow.records import Candidate, Record
from tvmflow.support.errors import VerificationError
from tvmflow.tuning import Assignment, Options, measure
from tvmflow_runtime import accuracy, files, verification
from tvmflow_runtime.files import Sample
from tvmflow_runtime.manifest import RECORDS, Accuracy, Manifest

log = logging.getLogger(__name__)
# Of the samples that the check ran, the bundle keeps this much, and at least one.
_KEPT_BYTES = 32 << 20
# A bundle cannot run the user's metric, so it is held to the noise that it was accepted with, less this many decibels.
_OWN_METRIC_ROOM = 1.0
# Made-up samples of other sizes need only show no fault: half the decibels will do, and so will this many fewer.
_MADE_UP_ROOM = 12.0


@dataclass(frozen=True)
class Lowering:
    goal: Goal
    data: Data
    choice: FormatChoice

    def apply(self, builder: Builder, config: PlanConfig, folder: Path) -> tuple[Manifest, Race | None] | str:
        """Replace the float build in `folder`, which `config` made. Or leave it, and say why."""
        if not self.choice.formats:
            return self.choice.reason or "no layer was chosen"
        with scratch_folder() as scratch:
            for number, formats in enumerate((self.choice.formats, *self.choice.fallbacks)):
                built = scratch / str(number)
                lowered, manifest, outcome = _faster(builder, replace(config, formats=formats), built)
                _check_kernels(builder, lowered, manifest)
                checked = self._checked(builder, formats, built, manifest)
                if isinstance(checked, Manifest):
                    for name in checked.files:
                        shutil.move(built / name, folder / name)
                    checked.write(folder)
                    return checked, outcome
                log.info("%s: %s, so fewer layers are lowered", builder.name, checked)
                shutil.rmtree(built)
        return f"the goal cannot be met: {checked}"

    def declined(self, builder: Builder, reason: str, folder: Path, manifest: Manifest) -> Manifest:
        """The float build's manifest, with the goal and why it has lowered nothing."""
        log.warning("%s stays in float32: %s", builder.name, reason)
        examples = self.data.unseen
        outputs = places.on_machine(builder.where, lambda place: outputs_of(place.load(folder), examples))
        manifest = replace(manifest, accuracy=replace(self._record(score(self.goal, outputs, examples)), reason=reason))
        manifest.write(folder)
        return manifest

    def _checked(
        self, builder: Builder, formats: Mapping[str, str], folder: Path, manifest: Manifest
    ) -> Manifest | str:
        """The manifest of a build that holds, or what it misses."""
        examples, least = self.data.unseen, self.goal.least
        made_up = [Example("of another size", s.inputs, s.expected) for s in files.read_samples(folder, manifest)]

        def run(place: places.Place) -> tuple[list[int], list[dict[str, accuracy.Array]], float]:
            model = place.load(folder)
            noise = accuracy.noise(outputs_of(model, made_up), [example.expected for example in made_up], "f")
            return [model.bucket_of(example.inputs) for example in examples], outputs_of(model, examples), noise

        buckets, outputs, other_noise = places.on_machine(builder.where, run)
        if not accuracy.meets(measured := score(self.goal, outputs, examples), least):
            return f"the build has {accuracy.against(measured, least)}"
        own = accuracy.decibels(accuracy.noise(outputs, [example.expected for example in examples], "f"))
        if (other := accuracy.decibels(other_noise)) < min(own / 2, own - _MADE_UP_ROOM, least.get("snr", 40.0)):
            return f"the build has snr {other:.1f} dB on samples of other sizes"

        size = max(sum(a.nbytes for a in (*e.inputs.values(), *e.expected.values())) for e in examples)
        count = max(1, _KEPT_BYTES // max(size, 1))
        kept = [Sample(b, e.inputs, e.expected) for b, e in zip(buckets[:count], examples, strict=False)]
        bar = {name: value for name, value in least.items() if name != OWN}
        if OWN in least:
            snr = accuracy.measure(outputs[:count], [sample.expected for sample in kept])["snr"]
            bar.setdefault("snr", math.floor(10 * (snr - _OWN_METRIC_ROOM)) / 10)
        if not (verified := verification.by_goal(outputs[:count], kept, bar)).passed:
            return f"on the samples that the bundle keeps, it has {accuracy.against(verified.measured, bar)}"
        record = replace(self._record(measured), formats=dict(formats))
        return replace(with_samples(kept, folder, manifest), verification=verified, accuracy=record)

    def _record(self, measured: dict[str, float]) -> Accuracy:
        return Accuracy(
            goal=self.goal.least,
            metric_name=self.goal.metric_name,
            measured=measured,
            samples=len(self.data.unseen),
            held_out=self.data.is_held_out,
        )


def _faster(builder: Builder, config: PlanConfig, folder: Path) -> tuple[PlanConfig, Manifest, Race | None]:
    """Of the build with the records and the one without. The winner ends up in `folder`."""
    untuned = replace(config, records=None)
    manifest = builder.build(config, folder, final=True)
    programs = [with_formats(program, config.formats, builder.hardware) for program in builder.programs]
    if {k.symbol for k in manifest.kernels} == {c.symbol for c in untuned.choices(programs, builder.hardware).values()}:
        return config, manifest, None
    if all(kernel.status == "default" for kernel in manifest.kernels):
        return config, manifest, None
    with scratch_folder() as rival:
        builder.build(untuned, rival, general=False)
        outcome = race(folder, rival, [bucket.samples[0] for bucket in builder.imported.buckets], builder.where)
    if outcome.winner == "tuned":
        return config, manifest, outcome
    # The records stay, since the bundle's log may be the only copy of a search.
    log_of_records = (folder / RECORDS).read_bytes()
    plain = builder.build(untuned, folder, final=True)
    (folder / RECORDS).write_bytes(log_of_records)
    plain = replace(plain, files=plain.files | {RECORDS: manifest.files[RECORDS]})
    plain.write(folder)
    return untuned, plain, outcome


def _check_kernels(builder: Builder, config: PlanConfig, manifest: Manifest) -> None:
    """Each lowered kernel against numpy in the same arithmetic, as a trial would, unless a trial has."""
    hardware, general = builder.hardware, builder.general if manifest.general else None
    floats = [*builder.programs, *([general] if general else [])]
    programs = [with_formats(program, config.formats, hardware) for program in floats]
    lowered = {s.task for p in programs for s in p.instructions} - {s.task for p in floats for s in p.instructions}
    wanted = {(t, c.candidate) for t, c in config.choices(programs, hardware).items() if t in lowered and not c.record}
    # Buckets that share weights may have taken other configurations than their own best.
    built = {(kernel.task_key, kernel.config) for kernel in manifest.kernels if kernel.status == "default"}
    wanted |= {(t, c) for t in lowered for c in kernels.candidates(t, hardware) if (t.key, str(c)) in built}
    search_id = uuid.uuid4().hex

    def check(task: Task, candidate: Candidate) -> None:
        assignment = Assignment(
            search_id=search_id,
            name="check",
            index=0,
            task=task.to_json(),
            hardware=hardware,
            options=Options(),
            store_uri="",
            rtol=verification.DEFAULT_RTOL,
            cache_flush=False,
            trials=1,
            where=builder.where,
        )
        bench = measure.Bench(task, assignment, lambda: False)
        bench.prepare()
        if isinstance(outcome := bench.check(candidate), Record):
            raise VerificationError(
                f"{builder.name} failed verification: {task.op} {task.summary} with {candidate} does not match its "
                f"own arithmetic ({outcome.failure}: {outcome.message})"
            )

    try:
        with ThreadPoolExecutor(measure.PARALLEL_BUILDS) as pool:
            list(pool.map(lambda pair: check(*pair), wanted))
    finally:
        measure.forget(search_id)
