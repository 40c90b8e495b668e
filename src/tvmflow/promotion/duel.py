"""Times a challenger beside the champion, and says how far noise leaves the result open."""

import math
import statistics
import time
from collections.abc import Callable, Sequence

from tvmflow import bundle, isolation
from tvmflow.bundle import Model
from tvmflow.errors import InputError
from tvmflow.evaluation.peers import Inputs
from tvmflow.promotion.rule import Duel, Speedup
from tvmflow.report import words
from tvmflow.targets.options import HERE, TargetOptions

# Where a load happens to put weights and code shifts all of its timings alike, so each bout loads both anew.
_BOUTS = 3
_PAIRS = 16
_TURN_SECONDS = 0.015
# The chance that noise alone puts the true speedup below the stated range, or above it.
_RISK = 0.001
_SHAPES_NAMED = 3


def duel(challenger_uri: str, champion_uri: str, margin: float, where: TargetOptions = HERE) -> Duel:
    """Native code runs in a child process, so a champion that crashes is a finding like any other."""
    try:
        return isolation.call(_duel, challenger_uri, champion_uri, margin, where.where)
    except isolation.Crashed:
        try:
            isolation.call(_run_alone, champion_uri, where.where)
        except isolation.Crashed as error:
            return Duel(problem=str(error))
        raise


def estimate(bouts: Sequence[Sequence[float]]) -> Speedup:
    """From each pair's ratio. The range is the sign test's for the median, widened to hold every bout's median."""
    ratios = sorted(ratio for bout in bouts for ratio in bout)
    count, medians = len(ratios), [statistics.median(bout) for bout in bouts]
    rank = 0
    while sum(math.comb(count, below) for below in range(rank + 2)) <= _RISK * 2**count:
        rank += 1
    low, high = min(ratios[rank], *medians), max(ratios[-1 - rank], *medians)
    return Speedup(median=statistics.median(ratios), low=low, high=high, pairs=count)


def compare(bout: Callable[[int], Sequence[float]], margin: float) -> Speedup:
    """Further bouts only while each has the same side ahead by the margin: after one that has not, none can win."""
    bouts: list[Sequence[float]] = []
    for number in range(_BOUTS):
        bouts.append(bout(number))
        medians = [statistics.median(ratios) for ratios in bouts]
        if min(medians) <= 1 + margin and max(medians) >= 1 / (1 + margin):
            break
    return estimate(bouts)


def _duel(challenger_uri: str, champion_uri: str, margin: float, where: TargetOptions) -> Duel:
    try:
        champion = _open(champion_uri, where)
    except InputError as error:  # not a StoreError: an outage says nothing about the champion
        return Duel(problem=str(error))
    challenger = _open(challenger_uri, where)
    shared, gained = _split(challenger, champion)
    _, lost = _split(champion, challenger)
    loaded = {challenger_uri: challenger}, {champion_uri: champion}
    del challenger, champion

    def bout(number: int) -> list[float]:
        ours, theirs = (
            models.pop(uri, None) or _open(uri, where)
            for models, uri in zip(loaded, (challenger_uri, champion_uri), strict=True)
        )
        with isolation.exclusive_timing():
            return _ratios(ours, theirs, shared)

    return Duel(speedup=compare(bout, margin) if shared else None, gained=gained, lost=lost)


def _ratios(challenger: Model, champion: Model, inputs: Sequence[Inputs]) -> list[float]:
    def turn(model: Model) -> float:
        times: list[float] = []
        while sum(times) < _TURN_SECONDS:
            start = time.perf_counter()
            for arrays in inputs:
                model.run(arrays)
            times.append(time.perf_counter() - start)
        return statistics.median(times)

    turn(challenger), turn(champion)
    ratios = []
    for pair in range(_PAIRS):
        # Each goes first in every other pair, so that a drift favours neither.
        if pair % 2:
            ours, theirs = turn(challenger), turn(champion)
        else:
            theirs, ours = turn(champion), turn(challenger)
        ratios.append(theirs / ours)
    return ratios


def _split(model: Model, other: Model) -> tuple[list[Inputs], tuple[str, ...]]:
    """One sample of each of the model's buckets that the other takes too, and the shapes of the rest."""
    shared, own = [], []
    for inputs in {sample.bucket: sample.inputs for sample in model.samples()}.values():
        try:
            other.bucket_of(inputs)
            shared.append(inputs)
        except InputError:
            own.append(words.shapes({name: array.shape for name, array in inputs.items()}))
    more = [f"{len(own) - _SHAPES_NAMED} more"] if len(own) > _SHAPES_NAMED else []
    return list(shared), (*own[:_SHAPES_NAMED], *more)


def _run_alone(uri: str, where: TargetOptions) -> None:
    model = _open(uri, where)
    for sample in model.samples():
        model.run(sample.inputs)


def _open(uri: str, where: TargetOptions) -> Model:
    return bundle.load(uri)
