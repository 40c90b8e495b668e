"""The result of optimizing one model. Its fields are the keys of `tvmflow optimize --json`."""

import statistics
from collections.abc import Sequence

from pydantic import Field, computed_field

from tvmflow.evaluation import Benchmark
from tvmflow.evaluation.race_result import Race
from tvmflow.evaluation.timing import OURS
from tvmflow.ops.accuracy.choice import Tried
from tvmflow.ops.promotion.rule import Decision
from tvmflow.ops.report import words
from tvmflow.support.fields import Frozen
from tvmflow_runtime.manifest import Accuracy

PEER_NAMES = {"onnxruntime": "ONNX Runtime", "openvino": "OpenVINO"}


class Summary(Frozen):
    name: str
    # The folder given as `out`, else the bundle's place in the store.
    bundle: str
    store_uri: str
    mlflow_run_id: str
    flow_run_id: str
    verified: bool
    promoted: bool = False
    promotion: Decision | None = None
    # The HTML report's copy in the home.
    report: str | None = None
    mlflow_run_url: str | None = None
    # The largest error, as a fraction of its output's largest value. None if the bundle has not been run.
    relative_error: float | None
    # total, tuned, reused, default
    tasks: dict[str, int]
    # measured, failed: of the job's whole search, which its models share.
    trials: dict[str, int]
    # total, tuning
    seconds: dict[str, float]
    stop_reason: str
    # Of the tuned build against the untuned one. None if they were the same, or nothing could run them.
    race: Race | None = None
    # With an accuracy goal: what came of it, and the assignments of formats that the search ran.
    accuracy: Accuracy | None = None
    formats_tried: tuple[Tried, ...] = ()
    # One for each bucket.
    benchmarks: tuple[Benchmark, ...]
    # With a general build: at "small", "typical" and "large" sizes.
    sizes: dict[str, Benchmark] = Field(default_factory=dict)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def latency_ms(self) -> dict[str, float | None]:
        """The median latency, averaged over the buckets. None if ONNX Runtime cannot run the model."""
        return {name: mean_latency(self.benchmarks, name) for name in (OURS, "onnxruntime")}

    @computed_field  # type: ignore[prop-decorator]
    @property
    def speedup_vs_onnxruntime(self) -> float | None:
        return speedup(self.benchmarks, "onnxruntime")

    @computed_field  # type: ignore[prop-decorator]
    @property
    def peer_failures(self) -> dict[str, str]:
        others = [benchmark for benchmark in self.sizes.values() if not benchmark.is_of_a_bucket]
        return peer_failures([*self.benchmarks, *others])


def peer_failures(benchmarks: Sequence[Benchmark]) -> dict[str, str]:
    """Each peer that could not run, with its first reason. Names the shapes if it ran at others."""
    failures: dict[str, str] = {}
    for benchmark in benchmarks:
        for peer, reason in benchmark.skipped.items():
            ran_elsewhere = any(peer in other.timings for other in benchmarks)
            failures.setdefault(peer, f"at {words.shapes(benchmark.shapes)}, {reason}" if ran_elsewhere else reason)
    return failures


def mean_latency(benchmarks: Sequence[Benchmark], name: str) -> float | None:
    if not benchmarks or any(name not in benchmark.timings for benchmark in benchmarks):
        return None
    return statistics.fmean(benchmark.timings[name].p50_ms for benchmark in benchmarks)


def speedup(benchmarks: Sequence[Benchmark], peer: str) -> float | None:
    ours, theirs = mean_latency(benchmarks, OURS), mean_latency(benchmarks, peer)
    return theirs / ours if ours and theirs else None
