"""Times a bundle beside its peers."""

import time
from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from pydantic import Field

from tvmflow.evaluation import gpu_peer
from tvmflow.evaluation.peers import PEERS, Inputs, Run, check_peers
from tvmflow.support import isolation
from tvmflow.support.errors import InputError, UnsupportedError
from tvmflow.support.fields import Frozen
from tvmflow.support.timing import repeat, seconds_of, take_turns
from tvmflow_runtime.seeds import without_seed

if TYPE_CHECKING:
    from tvmflow_runtime.model import Model

OURS = "tvmflow"
_TURN_SECONDS = 0.25
_REWARM_SECONDS = 0.03
_MIN_ROUNDS = 3
_MAX_PAUSE_SECONDS = 1.0


class Timing(Frozen):
    runs: int
    mean_ms: float
    std_ms: float
    p50_ms: float
    p90_ms: float
    p99_ms: float
    # The median of each turn. Equal positions of two contestants were measured next to each other.
    turns_ms: tuple[float, ...]

    @staticmethod
    def of(turns: Sequence[Sequence[float]]) -> "Timing":
        """From the seconds of each run of each turn."""
        times = np.concatenate(turns) * 1e3
        p50, p90, p99 = np.percentile(times, [50, 90, 99]).tolist()
        return Timing(
            runs=len(times),
            mean_ms=float(times.mean()),
            std_ms=float(times.std(ddof=1)),
            p50_ms=p50,
            p90_ms=p90,
            p99_ms=p99,
            turns_ms=tuple(float(np.median(turn)) * 1e3 for turn in turns),
        )


class Benchmark(Frozen):
    threads: int
    shapes: dict[str, tuple[int, ...]]
    timings: dict[str, Timing]
    # Peers that cannot run the model, each with its reason.
    skipped: dict[str, str]
    # By symbol, all of a run's calls of each kernel. Empty where the executor cannot time them.
    kernels_ms: dict[str, float] = Field(default_factory=dict)
    # "small" or "large", for one of the general build's sizes; "typical" for the bucket that it was tuned at.
    size: str | None = None

    @property
    def is_of_a_bucket(self) -> bool:
        return self.size in (None, "typical")

    def speedup(self, other: str) -> float:
        """How many times as fast as another contestant the bundle is, by their medians."""
        return self.timings[other].p50_ms / self.timings[OURS].p50_ms


def benchmark(
    model: "Model",
    against: Sequence[str] = ("onnxruntime",),
    *,
    rivals: "Mapping[str, Model] | None" = None,
    inputs: Inputs | None = None,
    bucket: int = 0,
    seconds: float = 2.0,
) -> Benchmark:
    """Time for about `seconds` each: the bundle, the peers at its thread count, and any rival bundles."""
    check_peers(against)
    inputs = timing_inputs(model, inputs, bucket)
    contestants: dict[str, Run] = {n: partial(m.run, inputs) for n, m in {OURS: model, **(rivals or {})}.items()}
    original = model.original() if against else None
    skipped = {}
    for name in against:
        assert original is not None
        try:
            if model.manifest.hardware.gpu:
                is_lowered = bool(model.manifest.accuracy and model.manifest.accuracy.formats)
                run = gpu_peer.on_gpu(name, original, inputs, tf32=is_lowered)
            else:
                run = PEERS[name](original, inputs, model.threads)
            run()
            contestants[name] = run
        except Exception as error:  # a peer's errors share no base class
            skipped[name] = " ".join(str(error).split())[:300] or type(error).__name__
    with isolation.exclusive_timing():
        timings = interleave(contestants, seconds)
        kernels_ms = _time_kernels(model, inputs, seconds / 20)
    shapes = {name: np.shape(array) for name, array in inputs.items()}
    threads = model.threads
    return Benchmark(threads=threads, shapes=shapes, timings=timings, skipped=skipped, kernels_ms=kernels_ms)


def timing_inputs(model: "Model", inputs: Inputs | None, bucket: int) -> Inputs:
    """The given inputs, checked, or else a bucket's first sample. Peers draw their own noise, so no seed."""
    if inputs is not None:
        model.bucket_of(inputs)
        return without_seed(inputs)
    if not 0 <= bucket < len(model.manifest.buckets):
        raise InputError(f"there is no bucket {bucket}: they are numbered 0 to {len(model.manifest.buckets) - 1}")
    return next(without_seed(sample.inputs) for sample in model.samples() if sample.bucket == bucket)


def interleave(contestants: Mapping[str, Run], seconds: float) -> dict[str, Timing]:
    turn_seconds = min(_TURN_SECONDS, seconds / _MIN_ROUNDS)

    def turn(run: Run) -> list[float]:
        wait_until_idle()
        repeat(run, _REWARM_SECONDS)
        return repeat(partial(seconds_of, run), turn_seconds)

    for run in contestants.values():
        repeat(run, turn_seconds)
    rounds, spent = [], 0.0
    for turns in take_turns({name: partial(turn, run) for name, run in contestants.items()}):
        rounds.append(turns)
        spent += sum(map(sum, turns.values()))
        if len(rounds) >= _MIN_ROUNDS and spent >= seconds * len(contestants):
            break
    return {name: Timing.of([turns[name] for turns in rounds]) for name in contestants}


def call_seconds(model: "Model", inputs: Inputs, seconds: float) -> list[float]:
    """The median time of each call of a bucket, inside whole runs."""
    medians: list[float] = np.median(repeat(partial(model.time_calls, inputs), seconds, _MIN_ROUNDS), axis=0).tolist()
    return medians


def _time_kernels(model: "Model", inputs: Inputs, seconds: float) -> dict[str, float]:
    if model.bucket_of(inputs) == len(model.manifest.buckets):
        return {}
    try:
        medians = call_seconds(model, inputs, seconds)
    except UnsupportedError:
        return {}
    spent: dict[str, float] = {}
    for call, median in zip(model.manifest.buckets[model.bucket_of(inputs)].calls, medians, strict=True):
        spent[call.symbol] = spent.get(call.symbol, 0.0) + median * 1e3
    return spent


def wait_until_idle() -> None:
    """Every runtime's workers spin for a while after a run, on the cores that the next one needs."""
    step = 0.01
    for _ in range(round(_MAX_PAUSE_SECONDS / step)):
        before = time.process_time()
        time.sleep(step)
        if time.process_time() - before < step / 10:
            return
