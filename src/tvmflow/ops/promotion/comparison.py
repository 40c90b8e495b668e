"""Times a challenger beside the champion, and says how far noise leaves the result open."""

import math
import statistics
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice

from packaging.version import Version

from tvmflow.bundle.opening import locate
from tvmflow.evaluation.peers import Inputs
from tvmflow.evaluation.places import Place, machine, on_machine
from tvmflow.ops.promotion.difference import difference
from tvmflow.ops.promotion.rule import Comparison, Speedup
from tvmflow.ops.report import words
from tvmflow.store import DamagedError
from tvmflow.support import isolation
from tvmflow.support.errors import InputError, UnsupportedError
from tvmflow.support.timing import take_turns
from tvmflow.targets import tvm_runtime
from tvmflow.targets.options import HERE, TargetOptions
from tvmflow_runtime.manifest import Manifest
from tvmflow_runtime.model import Model
from tvmflow_runtime.seeds import without_seed

# Where a load happens to put weights and code shifts all of its timings alike, so each round loads both anew.
_ROUNDS = 3
_PAIRS = 16
_TURN_SECONDS = 0.015
# More runs in a turn find no quicker one.
_ENOUGH_RUNS = 50
# Beside a run as long as this, filling the caches does not count.
_LONG_RUN_SECONDS = 0.25
# The chance that noise alone puts the true speedup below the stated range, or above it.
_RISK = 0.001
# Running a bundle never takes this long, even with the wait for other flows' timings.
HUNG_SECONDS = 2 * 3600.0


def compare_bundles(
    challenger_uri: str, champion_uri: str, margin: float, where: TargetOptions = HERE
) -> Comparison | None:
    """None if the champion is too new to run here. One that crashes or hangs is a finding like any other."""
    try:
        return isolation.call(_compare_here, challenger_uri, champion_uri, margin, where.where, timeout=HUNG_SECONDS)
    except (isolation.Crashed, isolation.TimedOut):
        try:
            isolation.call(_run_alone, champion_uri, where.where, timeout=HUNG_SECONDS)
        except (isolation.Crashed, isolation.TimedOut) as error:
            return Comparison(problem=str(error))
        raise


def estimate(rounds: Sequence[Sequence[float]]) -> Speedup:
    """From each pair's ratio. The range is the sign test's for the median, widened to hold every round's median."""
    ratios = sorted(ratio for one in rounds for ratio in one)
    count, medians = len(ratios), [statistics.median(one) for one in rounds]
    rank = 0
    while sum(math.comb(count, below) for below in range(rank + 2)) <= _RISK * 2**count:
        rank += 1
    low, high = min(ratios[rank], *medians), max(ratios[-1 - rank], *medians)
    return Speedup(median=statistics.median(ratios), low=low, high=high, pairs=count)


def compare(time_round: Callable[[int], Sequence[float]], margin: float) -> Speedup:
    """Further rounds only while each has the same side ahead by the margin: after one that has not, none can win."""
    rounds: list[Sequence[float]] = []
    for number in range(_ROUNDS):
        rounds.append(time_round(number))
        medians = [statistics.median(ratios) for ratios in rounds]
        if min(medians) <= 1 + margin and max(medians) >= 1 / (1 + margin):
            break
    return estimate(rounds)


def _compare_here(challenger_uri: str, champion_uri: str, margin: float, where: TargetOptions) -> Comparison | None:
    def on(place: Place) -> Comparison | None:
        try:
            models = {"champion": place.load(champion_uri)}
        except (InputError, DamagedError) as error:  # an outage says nothing about the champion
            return (
                None
                if isinstance(error, UnsupportedError) and _is_newer(champion_uri)
                else Comparison(problem=str(error))
            )
        models["challenger"] = place.load(challenger_uri)
        shared = shared_inputs(models["champion"], models["challenger"])
        apart = difference(models["challenger"], models["champion"])

        def time_round(number: int) -> list[float]:
            challenger = models.pop("challenger", None) or place.load(challenger_uri)
            champion = models.pop("champion", None) or place.load(champion_uri)
            with place.exclusive_timing():
                return [theirs / ours for ours, theirs in timed_pairs(place, challenger, champion, shared)]

        return Comparison(speedup=compare(time_round, margin) if shared else None, difference=apart)

    return on_machine(where, on)


def _is_newer(uri: str) -> bool:
    """Whether a later tvmflow or TVM built it. Then this machine is behind, and the champion is not at fault."""
    try:
        built_with = Manifest.read(locate(uri)).versions["tvm"]
    except UnsupportedError:
        return True
    return Version(built_with) > Version(tvm_runtime.versions()["tvm"])


def timed_pairs(
    place: Place, challenger: Model, champion: Model, inputs: Sequence[Inputs]
) -> list[tuple[float, float]]:
    """One round: the seconds of each, in turns that lie next to each other."""

    def turn(model: Model) -> float:
        if (first := place.turn(model, inputs, 0)) > _LONG_RUN_SECONDS:
            return first
        seconds = min(_TURN_SECONDS - first, _ENOUGH_RUNS * first)
        return min(first, place.turn(model, inputs, seconds, 1 if first > _TURN_SECONDS else 4))

    turns = take_turns({"ours": partial(turn, challenger), "theirs": partial(turn, champion)})
    # The first pair warms up.
    return [(seconds["ours"], seconds["theirs"]) for seconds in islice(turns, 1, 1 + _PAIRS)]


def shared_inputs(one: Model, other: Model) -> list[Inputs]:
    """A sample of each bucket of either model that both take."""
    shared: dict[str, Inputs] = {}
    for model, rival in ((one, other), (other, one)):
        samples = [s for s in model.samples() if s.bucket < len(model.manifest.buckets)]
        for inputs in map(without_seed, {s.bucket: s.inputs for s in samples}.values()):
            with suppress(InputError):
                rival.bucket_of(inputs)
                shared[words.shapes({name: inputs[name].shape for name in sorted(inputs)})] = inputs
    return list(shared.values())


def _run_alone(uri: str, where: TargetOptions) -> None:
    with machine(where) as place:
        model = place.load(uri)
        for sample in model.samples():
            model.run(sample.inputs)
