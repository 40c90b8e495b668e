"""Holds a bundle's timings to limits, for CI. A limit holds at every shape, and one that was not measured is missed."""

from collections.abc import Sequence
from typing import Literal

from pydantic import computed_field

from tvmflow.evaluation.timing import OURS, Benchmark
from tvmflow.ops.head_to_head import HeadToHead
from tvmflow.ops.report import words
from tvmflow.ops.report.summary import PEER_NAMES
from tvmflow.support.errors import TvmflowError
from tvmflow.support.fields import Frozen

Shapes = dict[str, tuple[int, ...]]


class LimitMissed(TvmflowError):
    exit_status = 4


class Check(Frozen):
    limit: Literal["max_latency_ms", "min_speedup"]
    shapes: Shapes
    # The peer or bundle of a speedup.
    against: str | None = None
    wanted: float
    measured: float | None
    passed: bool
    reason: str


class Gate(Frozen):
    checks: tuple[Check, ...]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def passed(self) -> bool:
        return all(check.passed for check in self.checks)

    def enforce(self) -> None:
        if not self.passed:
            raise LimitMissed("; ".join(check.reason for check in self.checks if not check.passed))


def judge(
    benchmarks: Sequence[Benchmark],
    peers: Sequence[str],
    rival: HeadToHead | None,
    max_latency: float | None,
    min_speedup: float | None,
) -> Gate | None:
    """None without a limit. `max_latency` is in seconds."""
    checks = []
    if max_latency is not None:
        checks += [_latency(benchmark, max_latency) for benchmark in benchmarks]
    if min_speedup is not None:
        for peer, b in ((peer, benchmark) for peer in peers for benchmark in benchmarks):
            checks.append(
                _speedup(b.shapes, peer, b.skipped[peer] if peer in b.skipped else b.speedup(peer), min_speedup)
            )
        if rival:
            checks += [_speedup(heat.shapes, rival.other, heat.speedup.median, min_speedup) for heat in rival.races]
    return Gate(checks=tuple(checks)) if checks else None


def _latency(benchmark: Benchmark, most: float) -> Check:
    median = benchmark.timings[OURS].p50_ms
    passed, at = median <= most * 1e3, words.shapes(benchmark.shapes)
    reason = f"at {at} the median is {words.duration(median / 1e3)}, {'within' if passed else 'over'} the limit of "
    return Check(
        limit="max_latency_ms",
        shapes=benchmark.shapes,
        wanted=most * 1e3,
        measured=median,
        passed=passed,
        reason=reason + words.duration(most),
    )


def _speedup(shapes: Shapes, against: str, outcome: float | str, least: float) -> Check:
    """`outcome` is the speedup, or why there is none."""
    other, measured = PEER_NAMES.get(against, against), None if isinstance(outcome, str) else outcome
    passed = measured is not None and measured >= least
    if measured is None:
        reason = f"there is no speedup to hold to {least:g}x, since {other} cannot run the model: {outcome}"
    else:
        reason = f"the speedup over {other} is {measured:.3f}x, {'at least' if passed else 'under'} {least:g}x"
    return Check(
        limit="min_speedup",
        shapes=shapes,
        against=against,
        wanted=least,
        measured=measured,
        passed=passed,
        reason=f"at {words.shapes(shapes)} {reason}",
    )
