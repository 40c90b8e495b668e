"""`tvmflow bench A --against B`: two bundles timed as for a promotion, shape by shape, and their outputs compared."""

import statistics

from tvmflow import evaluation
from tvmflow.evaluation.peers import Inputs
from tvmflow.evaluation.places import Place
from tvmflow.ops.promotion import comparison
from tvmflow.ops.promotion.difference import difference
from tvmflow.ops.promotion.rule import Difference, Speedup
from tvmflow.support.errors import InputError
from tvmflow.support.fields import Frozen
from tvmflow_runtime.seeds import without_seed


class Heat(Frozen):
    """The race at one set of shapes."""

    shapes: dict[str, tuple[int, ...]]
    # Medians of each turn's quickest run.
    latency_ms: float
    other_latency_ms: float
    speedup: Speedup


class HeadToHead(Frozen):
    # As the user named it.
    other: str
    threads: int
    other_threads: int
    races: tuple[Heat, ...]
    # None if they have no output in common.
    difference: Difference | None


def race(place: Place, our_uri: str, their_uri: str, other: str, inputs: Inputs | None) -> HeadToHead:
    """On the given inputs, or else at each bucket of either that both take."""
    ours, theirs = place.load(our_uri), place.load(their_uri)
    evaluation.passed(other, evaluation.verify(theirs))
    if inputs is not None:
        try:
            theirs.bucket_of(inputs)
        except InputError as error:
            raise InputError(f"{other}: {error}") from None
    shared = comparison.shared_inputs(ours, theirs) if inputs is None else [without_seed(inputs)]
    if not shared:
        raise InputError(
            f"no bucket suits both bundles: this one takes {ours.manifest.accepted_shapes}, and {other} takes "
            f"{theirs.manifest.accepted_shapes}"
        )

    def heat(arrays: Inputs) -> Heat:
        pairs: list[tuple[float, float]] = []

        def time_round(_: int) -> list[float]:
            loaded = place.load(our_uri), place.load(their_uri)
            with place.exclusive_timing():
                pairs.extend(timed := comparison.timed_pairs(place, *loaded, [arrays]))
            return [other_seconds / seconds for seconds, other_seconds in timed]

        speedup = comparison.compare(time_round, margin=0)
        own_ms, other_ms = (1e3 * statistics.median(seconds) for seconds in zip(*pairs, strict=True))
        shapes = {name: array.shape for name, array in arrays.items()}
        return Heat(shapes=shapes, latency_ms=own_ms, other_latency_ms=other_ms, speedup=speedup)

    return HeadToHead(
        other=other,
        threads=ours.threads,
        other_threads=theirs.threads,
        difference=difference(ours, theirs, None if inputs is None else [inputs]),
        races=tuple(map(heat, shared)),
    )
