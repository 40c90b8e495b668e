"""The promotion rule: from two versions and their comparison to a decision with its reason."""

import shlex
from collections.abc import Collection
from typing import Literal

from pydantic import computed_field

from tvmflow.ops.promotion.options import PromotionOptions
from tvmflow.ops.report import words
from tvmflow.support.credentials import scrub
from tvmflow.support.fields import Frozen
from tvmflow_runtime.hardware import Hardware

Cause = Literal[
    # Promoted.
    "first",
    "faster",
    "changed_model",
    "new_shapes",
    "more_accurate",
    "champion_broken",
    "manual",
    "rollback",
    # Not promoted.
    "not_faster",
    "slower",
    "lost_shapes",
    "other_architecture",
    "held",
    "superseded",
    "untimed",
    "disabled",
    "unverified",
    "pending",
]


class Version(Frozen):
    """A verified bundle in the registry."""

    name: str
    number: int
    run_id: str
    store_uri: str
    source_sha256: str
    # Equal for builds that compute the same function: the same source, cut at the same tensors.
    model_key: str
    hardware: Hardware
    tvm_version: str
    # When its run began, in milliseconds since the epoch.
    started: int
    latency_ms: float | None = None
    pruned: bool = False


class Speedup(Frozen):
    """The champion's time divided by the challenger's. Noise leaves it somewhere from `low` to `high`."""

    median: float
    low: float
    high: float
    pairs: int

    def __str__(self) -> str:
        return f"{self.median:.3f}x the speed ({self.low:.3f} to {self.high:.3f}, {self.pairs} pairs of turns)"


class Difference(Frozen):
    """How far a bundle's outputs are from another's, on the same inputs."""

    samples: int
    # For each output of both, the largest difference as a fraction of the other bundle's largest value.
    # None if they differ in shape or type, or in where NaN and infinity are.
    outputs: dict[str, float | None]
    # As for an accuracy goal: snr, cosine and top1.
    measured: dict[str, float]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def relative_error(self) -> float | None:
        """That of the worst output."""
        errors = [error for error in self.outputs.values() if error is not None]
        return max(errors) if len(errors) == len(self.outputs) else None

    def __str__(self) -> str:
        samples = words.count(self.samples, "sample")
        if (error := self.relative_error) is None:
            name = next(name for name, error in self.outputs.items() if error is None)
            return f"the output {name!r} differs in shape or type, or in where NaN and infinity are"
        if not error:
            return f"the outputs are equal on {samples}"
        measured = f"snr {self.measured['snr']:.1f} dB"
        return f"the outputs differ by up to {error:.1e} of their largest value on {samples} ({measured})"


class Comparison(Frozen):
    """What came of running a challenger beside the champion."""

    # Over the shapes that both run. None if there are none.
    speedup: Speedup | None = None
    difference: Difference | None = None
    # Why the champion does not run.
    problem: str | None = None


class Change(Frozen):
    """What the callers of a version would lose to a challenger and gain from it: shapes, inputs and outputs."""

    version: int
    lost: tuple[str, ...] = ()
    gained: tuple[str, ...] = ()
    # The outputs that the challenger computes with another architecture.
    computed_otherwise: tuple[str, ...] = ()
    # How the version falls short of the accuracy that the challenger's job asks for.
    shortfall: str | None = None


class Decision(Frozen):
    promoted: bool
    cause: Cause
    reason: str
    # Slower than the champion, beyond noise and the margin.
    regression: bool = False
    version: int | None = None
    # The champion that it was judged against.
    champion_version: int | None = None
    speedup: Speedup | None = None
    difference: Difference | None = None

    @property
    def verdict(self) -> str:
        return f"{'promoted' if self.promoted else 'not promoted'}: {self.reason}"


BY_HAND = Decision(promoted=True, cause="manual", reason="chosen by hand")
UNVERIFIED = Decision(promoted=False, cause="unverified", reason="the bundle is not verified")


def decide(
    challenger: Version,
    champion: Version | None,
    comparison: Comparison | None,
    change: Change | None,
    held: Collection[str],
    options: PromotionOptions,
) -> Decision:
    """`comparison` is None if the two could not be timed here, and `change` if the champion's manifest cannot be read.

    `held` has the model keys that a rollback rejected.
    """
    speedup, bar = comparison.speedup if comparison else None, 1 + options.promotion_margin
    difference = comparison.difference if comparison else None
    slower = speedup is not None and speedup.high < 1 / bar

    def verdict(promoted: bool, cause: Cause, reason: str) -> Decision:
        return Decision(
            promoted=promoted,
            cause=cause,
            reason=scrub(reason),
            regression=slower,
            version=challenger.number,
            champion_version=champion.number if champion else None,
            speedup=speedup,
            difference=difference,
        )

    if not options.promote:
        return verdict(False, "disabled", "promotion is turned off for this job")
    by_hand = f"`tvmflow promote {shlex.quote(challenger.name)} {challenger.number}` overrides this"
    if change and change.lost:
        lost = f"version {change.version} serves {'; '.join(change.lost)}"
        return verdict(False, "lost_shapes", f"{lost}, and this build does not; {by_hand}")
    if change and change.computed_otherwise:
        other = f"version {change.version} computes {change.computed_otherwise[0]!r} with other layers"
        return verdict(False, "other_architecture", f"{other}, so this may be an unrelated model; {by_hand}")
    if champion is None:
        return verdict(True, "first", "the first verified build for this hardware and thread count")
    rival, same_model = f"version {champion.number}", challenger.model_key == champion.model_key
    if same_model and comparison and comparison.problem:
        return verdict(True, "champion_broken", f"{rival} no longer runs: {comparison.problem}")
    if challenger.model_key in held:
        return verdict(False, "held", f"a build of these weights was rolled back; {by_hand}")
    if not same_model:
        if champion.started > challenger.started:
            return verdict(False, "superseded", f"{rival} has other weights, and its run began later")
        if change or comparison:  # else a newer tvmflow built it, and what its callers rely on is unknown
            changed = f"the model's weights or outputs differ from those of {rival}"
            return verdict(True, "changed_model", f"{changed}: {difference}" if difference else changed)
    if change and change.shortfall:
        return verdict(True, "more_accurate", f"{rival} has {change.shortfall}")
    if comparison is None:
        return verdict(False, "untimed", f"it could not be timed beside {rival} on this machine")
    if slower:
        return verdict(False, "slower", f"slower than {rival}: {speedup}")
    if change and change.gained:
        return verdict(True, "new_shapes", f"it adds {'; '.join(change.gained)} and is no slower than {rival}")
    margin = f"beyond noise and the margin of {100 * options.promotion_margin:g}%"
    if speedup and speedup.low > bar:
        return verdict(True, "faster", f"faster than {rival} {margin}: {speedup}")
    return verdict(False, "not_faster", f"not faster than {rival} {margin}: {speedup}")
