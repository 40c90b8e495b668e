"""Holds the builds of one model against the reference: end to end, and in pieces where the model rounds."""

import logging
import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path

from tvmflow.compiler.planning.choices import PlanConfig
from tvmflow.evaluation import places
from tvmflow.evaluation.pieces import Pieces
from tvmflow.evaluation.quiet import doubts, quiet_samples
from tvmflow.evaluation.roundings import rounds
from tvmflow.evaluation.spread import MAX_FLIPS_RTOL, MAX_FLOAT32_RTOL, float32_rtols, rounding_rtol
from tvmflow.evaluation.verification import check_sample, widened
from tvmflow.ops.verified.building import Builder
from tvmflow.support import isolation
from tvmflow.support.errors import InputError, UnsupportedError
from tvmflow_runtime import files
from tvmflow_runtime.files import Sample, sha256_of
from tvmflow_runtime.machine import usable_cores
from tvmflow_runtime.manifest import SAMPLES, Manifest, OutputCheck, Verification
from tvmflow_runtime.verification import DEFAULT_RTOL, summarize

log = logging.getLogger(__name__)

# The share of the tolerance from which exact kernels' error raises the question whether the model is to blame.
_SUSPECT = 0.5


@dataclass(frozen=True, eq=False)
class Result:
    """Of one build on one sample."""

    sample: Sample
    is_quiet: bool
    outputs: Sequence[OutputCheck]
    pieces: Sequence[OutputCheck] = ()

    @property
    def passed(self) -> bool:
        return all(check.passed for check in self.outputs)

    @property
    def excess(self) -> float:
        """The error as a multiple of the tolerance. Flipped roundings say nothing of the kernels while they pass."""
        counted = self.pieces if self.pieces and (self.passed or self.is_quiet) else (*self.outputs, *self.pieces)
        return max((check.excess for check in counted), default=0.0)

    def excess_at(self, rtol: float) -> float:
        return max(widened(check, rtol).excess for check in self.outputs)


class Checker:
    def __init__(self, builder: Builder, rtol: float | None, atol: float | None) -> None:
        self.builder, self.rtol, self.atol = builder, rtol, atol
        self._original = builder.imported.original
        # Each with whether it is a quiet one.
        self._samples: list[tuple[Sample, bool]] = []
        # Above 0 for a model that float32 itself cannot compute to the usual tolerance.
        self.float32_rtol = 0.0
        self.pieces: Pieces | None = None
        with self._if_possible():
            self.pieces = Pieces(self._original, rtol, atol) if rounds(self._original) else None

    def check(self, config: PlanConfig, folder: Path, manifest: Manifest) -> list[Result]:
        """Of the build in `folder`, which was made under `config`."""
        samples = [pair for pair in self.samples(folder, manifest) if _takes(manifest, pair[0])]

        def run(place: places.Place) -> list[Result]:
            model = place.load(folder)
            check = partial(check_sample, model, rtol=self.rtol, atol=self.atol)
            with ThreadPoolExecutor(max(1, usable_cores() // model.threads)) as pool:
                each = map if self.builder.where.is_remote or manifest.hardware.gpu else pool.map
                found = list(each(check, [sample for sample, _ in samples]))
            return [Result(sample, is_quiet, checks) for (sample, is_quiet), checks in zip(samples, found, strict=True)]

        results = places.on_machine(self.builder.where, run)
        if self.pieces:
            with self._if_possible():
                results = self._in_pieces(self.pieces, results, config, folder, manifest)
        return self.still_counted(results)

    def samples(self, folder: Path, manifest: Manifest) -> list[tuple[Sample, bool]]:
        if not self._samples:
            usual = files.read_samples(folder, manifest)
            with isolation.building():
                quiet = quiet_samples(self._original, manifest, usual)
            self._samples = [*((sample, False) for sample in usual), *((sample, True) for sample in quiet)]
        return self._samples

    def drop_ill_conditioned(self, exact: Sequence[Result], above: float) -> None:
        """Forget the quiet samples on which exact kernels are off by `above` for no fault of theirs.

        If the other samples are ill-conditioned too, the default tolerance follows the reference's own spread.
        """
        unsure = [result for result in exact if not result.is_quiet and result.excess > _SUSPECT]
        if unsure and self.rtol is None and not self.pieces:
            with isolation.building(), suppress(InputError):
                self._follow_spread(unsure)
        if suspects := [result for result in exact if result.is_quiet and result.excess > above]:
            with isolation.building():
                found = doubts(self._original, [result.sample for result in suspects], self.rtol, self.atol)
            self._forget([r for r, doubt in zip(suspects, found, strict=True) if doubt >= min(r.excess, 1)])

    def _follow_spread(self, unsure: Sequence[Result]) -> None:
        imported, name = self.builder.imported, self.builder.name
        # From TensorFlow's outputs, the distance would include any fault of the conversion.
        known = [result.sample.expected for result in unsure if imported.reference != "tensorflow"]
        needed = float32_rtols(self._original, [result.sample.inputs for result in unsure], known)
        rtol = 0.0
        for result, own in zip(unsure, needed, strict=True):
            # A sample that we drew may lie where the model is chaotic, which says nothing of the user's inputs.
            if self._is_drawn(result.sample) and result.excess_at(own) <= 1 < result.excess_at(MAX_FLOAT32_RTOL):
                log.warning("%s: a sample drawn at another size is too ill-conditioned to keep (%.1e)", name, own)
                self._forget([result])
            else:
                rtol = max(rtol, min(own, MAX_FLOAT32_RTOL))
        if rtol > DEFAULT_RTOL:
            self.float32_rtol = max(self.float32_rtol, rtol)
            log.warning(
                "%s is ill-conditioned: the reference itself moves when inputs and weights change in their last "
                "bit, so its tolerance is %.1e. Set another with --rtol",
                name,
                self.float32_rtol,
            )

    def _is_drawn(self, sample: Sample) -> bool:
        imported = self.builder.imported
        given = imported.other_sample[0] if imported.other_sample else {}
        is_given = bool(given) and all(array.shape == sample.inputs[name].shape for name, array in given.items())
        return sample.bucket == len(imported.buckets) and not is_given

    def _forget(self, results: Sequence[Result]) -> None:
        dropped = {id(result.sample) for result in results}
        self._samples = [pair for pair in self._samples if id(pair[0]) not in dropped]

    def still_counted(self, results: Sequence[Result]) -> list[Result]:
        kept = {id(sample) for sample, _ in self._samples}
        counted = [result for result in results if id(result.sample) in kept]
        if not self.float32_rtol:
            return counted
        return [replace(r, outputs=[widened(check, self.float32_rtol) for check in r.outputs]) for r in counted]

    def build_pieces(self, config: PlanConfig, like: Manifest, folder: Path) -> Manifest:
        """With the same configuration for each layer as `like` has, although fewer nodes are fused into it."""
        words = {kernel.symbol: kernel.config for kernel in like.kernels}
        pinned = {(b, call.name): words[call.symbol] for b, bucket in enumerate(like.buckets) for call in bucket.calls}
        config = replace(config, pinned=pinned)
        if like.general:
            try:
                return self._tapped.build(config, folder)
            except UnsupportedError as error:
                log.warning("the general build of %s cannot be checked in pieces: %s", self.builder.name, error)
        return self._tapped.build(config, folder, general=False)

    @cached_property
    def rounding_rtol(self) -> float:
        with isolation.building():
            # How far a flip spreads differs from one sample to the next, tenfold in a language model.
            return rounding_rtol(self._original, [sample.inputs for sample, is_quiet in self._samples if not is_quiet])

    @cached_property
    def _tapped(self) -> Builder:
        assert self.pieces
        with isolation.building():
            return self.builder.of(self.pieces.tapped(self.builder.imported))

    def _in_pieces(
        self, pieces: Pieces, results: list[Result], config: PlanConfig, folder: Path, manifest: Manifest
    ) -> list[Result]:
        with scratch_folder() as scratch:
            if pieces.needs_own_build:
                manifest, folder = self.build_pieces(config, manifest, scratch), scratch
            covered = [result for result in results if _takes(manifest, result.sample)]
            feeds = [result.sample.inputs for result in covered]
            found = places.on_machine(self.builder.where, lambda place: pieces.check(place.load(folder), feeds))
        # The looser tolerance holds only where the pieces vouch for the build, and only if it is needed.
        needed = self.rtol is None and not all(result.passed or result.is_quiet for result in covered)
        rtol = self.rounding_rtol if needed else 0.0
        if rtol > MAX_FLIPS_RTOL:  # later checks of the bundle get no more room than it has needed
            rtol = min(rtol, max(MAX_FLIPS_RTOL, 2 * max(c.relative_error for r in covered for c in r.outputs)))
        checked = {
            result: replace(result, outputs=[widened(check, rtol) for check in result.outputs], pieces=checks)
            for result, checks in zip(covered, found, strict=True)
        }
        return [checked.get(result, result) for result in results]

    @contextmanager
    def _if_possible(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            self.pieces = None
            log.warning("%s cannot be checked in pieces, so the usual tolerance holds: %s", self.builder.name, error)


def record(results: Sequence[Result], folder: Path, manifest: Manifest) -> Manifest:
    """Write the samples and their verification into the bundle, but no quiet one that passed only in pieces."""
    kept = [result for result in results if result.passed or not (result.is_quiet and result.pieces)]
    verification: Verification = summarize([result.outputs for result in kept])
    manifest = with_samples([result.sample for result in kept], folder, manifest)
    manifest = replace(manifest, verification=verification)
    manifest.write(folder)
    return manifest


def with_samples(samples: list[Sample], folder: Path, manifest: Manifest) -> Manifest:
    files.write_samples(folder, samples)
    return replace(manifest, files=manifest.files | {SAMPLES: sha256_of(folder / SAMPLES)})


@contextmanager
def scratch_folder() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="tvmflow-") as folder:
        yield Path(folder)


def _takes(manifest: Manifest, sample: Sample) -> bool:
    return sample.bucket < len(manifest.buckets) or manifest.general is not None
