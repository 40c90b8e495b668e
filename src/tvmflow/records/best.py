"""Which record wins."""

import math
from bisect import bisect_right
from collections.abc import Hashable, Iterable
from itertools import chain
from operator import itemgetter
from pathlib import Path

from tvmflow.records.log import PathLike, read, write
from tvmflow.records.record import Candidate, Record, current_version

Score = tuple[float, float]
_NEWEST_KEPT = 7


def score(record: Record) -> Score:
    """Lower is better. A bare latency, which drifts with the machine, counts only where no ratio is known."""
    return (math.inf, math.inf) if record.failure else (record.relative or math.inf, record.latency)


class _Contest:
    """Finds the winner among comparable records, in any order and in little memory."""

    def __init__(self) -> None:
        self.confirmed: dict[Candidate, Record] = {}
        # Trials that no newer trial beats, best first: any of them may be the best since the last confirmation.
        self.trials: list[tuple[Score, float, Record]] = []
        # The fastest of those that were never compared with the default, such as imported ones.
        self.unscaled: Record | None = None

    def add(self, record: Record) -> None:
        if record.confirmed:
            if self.confirmed.setdefault(record.candidate, record).timestamp < record.timestamp:
                self.confirmed[record.candidate] = record
        elif record.failure:
            return
        elif record.relative is None:
            self.unscaled = min(self.unscaled or record, record, key=score)
        else:
            self._add_trial(score(record), record.timestamp, record)

    def _add_trial(self, value: Score, time: float, record: Record) -> None:
        # Going down the list, trials get slower and newer, so the ones that matter lie around this place.
        place = bisect_right(self.trials, value, key=itemgetter(0))
        if place and self.trials[place - 1][1] >= time:
            return
        first = place - (place > 0 and self.trials[place - 1][0] == value)
        self.trials[first : bisect_right(self.trials, time, key=itemgetter(1))] = [(value, time, record)]
        del self.trials[1:-_NEWEST_KEPT]

    def winner(self) -> Record | None:
        finalists = [record for record in self.confirmed.values() if not record.failure]
        since = max((record.timestamp for record in finalists), default=-math.inf)
        newer = [r for _, time, r in self.trials if time > since and r.candidate not in self.confirmed]
        best = min(finalists + newer, key=score, default=None)
        if not self.unscaled or self.unscaled.candidate in self.confirmed:
            return best
        only_default = best and best.relative == 1 and not best.confirmed and self.unscaled.latency < best.latency
        return self.unscaled if best is None or only_default else best


def pick_best(records: Iterable[Record]) -> list[Record]:
    """The best valid record for each task, hardware, thread count and version."""
    contests: dict[Hashable, _Contest] = {}
    for record in records:
        current = record.family_version == current_version(record.variant)
        version = None if current else (record.variant, record.family_version)
        # A model hashes and compares in Python, which is slow for a million records.
        key = (record.task_key, *vars(record.hardware).values(), record.tvm_version, version)
        if (contest := contests.get(key)) is None:
            contest = contests[key] = _Contest()
        contest.add(record)
    return [winner for contest in contests.values() if (winner := contest.winner())]


def contenders(records: Iterable[Record]) -> list[Record]:
    """Those of one task's records that can still win, best first: confirmations, and trials since the last final."""
    latest = list(standings(records).values())
    since = max((r.timestamp for r in latest if r.confirmed and not r.failure), default=-math.inf)
    return [r for r in latest if not r.failure and (r.confirmed or not r.relative or r.timestamp > since)]


def best_of(records: Iterable[Record]) -> Record | None:
    """One task's winner. Unlike a streaming contest, this remembers the runners-up of an overruled trial."""
    known = list(records)
    overruled = {r.candidate for r in known if r.confirmed}
    remaining = contenders(r for r in known if r.confirmed or (r.relative and r.candidate not in overruled))
    imported = [r for r in known if not r.relative and not r.confirmed and r.candidate not in overruled]
    return next(iter(pick_best([*remaining, *imported])), None)


def pick_best_into(inputs: Iterable[PathLike | Record], output: PathLike) -> list[Record]:
    """Write the winners among the inputs, and what `output` held, to `output`."""
    winners = pick_best(read(chain(inputs, [output] if Path(output).is_file() else [])))
    write(output, winners)
    return winners


def standings(records: Iterable[Record]) -> dict[Candidate, Record]:
    """For one task, what is known of each candidate: its last confirmation, else its last trial. Best first."""
    latest = {r.candidate: r for r in sorted(records, key=lambda r: (r.confirmed, r.timestamp))}
    return dict(sorted(latest.items(), key=lambda item: score(item[1])))
