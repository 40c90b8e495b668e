"""Which record wins."""

import math
import sqlite3
import statistics
import struct
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from contextlib import closing
from itertools import chain, islice
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple

from pydantic_core import from_json, to_json

from tvmflow.records.log import PathLike, read, write
from tvmflow.records.record import STOCK, Candidate, Record, current_version
from tvmflow.support.errors import InputError, TvmflowError

# All but what a contest's records have in common.
_OWN_FIELDS = tuple(name for name in Record.model_fields if name not in ("task_key", "task", "hardware"))
_own_values = itemgetter(*_OWN_FIELDS)
_CACHE_KILOBYTES, _BATCH = 32 << 10, 64
_PACKED = struct.Struct("??dddq")


class _Entry(NamedTuple):
    """What decides between records. Of one candidate's entries, the greatest counts."""

    confirmed: bool
    # Timed beside the default. A bare latency, such as an imported one, drifts with the machine.
    scaled: bool
    timestamp: float
    # Both are infinite for a failure.
    relative: float
    latency: float
    candidate: int
    place: int


def pick_best(records: Iterable[Record]) -> list[Record]:
    """The best valid record for each task, hardware, thread count and version.

    The order of the records, and repeats among them, change nothing. Any trial may win in the end, once those before
    it are overruled, so all are remembered, in a temporary database that spills to disk.
    """
    contests: dict[Hashable, tuple[int, Record]] = {}
    try:
        with closing(sqlite3.connect("")) as database:
            database.executescript(
                f"PRAGMA journal_mode = OFF; PRAGMA cache_size = -{_CACHE_KILOBYTES};"
                "CREATE TABLE batches (contest, standings, fields); CREATE INDEX by_contest ON batches (contest)"
            )
            database.executemany("INSERT INTO batches VALUES (?, ?, ?)", _batches(records, contests))
            return [winner for contest in contests.values() if (winner := _winner(database, *contest))]
    except sqlite3.OperationalError as error:
        raise TvmflowError(f"cannot write to the temporary folder: {error}; set TMPDIR") from error


def _batches(
    records: Iterable[Record], contests: dict[Hashable, tuple[int, Record]]
) -> Iterator[tuple[int, bytes, bytes]]:
    """Rows of several records, since one for each takes twice as long. Notes each contest's number and first record."""
    counting = filter(_counts, records)
    while True:
        rows: dict[int, list[tuple[bytes, Any]]] = defaultdict(list)
        for record in islice(counting, _BATCH):
            current = record.family_version == current_version(record.variant)
            version = None if current else (record.variant, record.family_version)
            # A dataclass hashes and compares in Python, which is slow for a million records.
            key = (record.task_key, *vars(record.hardware).values(), record.tvm_version, version)
            number, _ = contests.setdefault(key, (len(contests), record))
            rows[number].append((_PACKED.pack(*_standing(record), _identity(record)), _own_values(vars(record))))
        if not rows:
            return
        for number, row in rows.items():
            packed, fields = zip(*row, strict=True)
            yield number, b"".join(packed), to_json(fields)


def _winner(database: sqlite3.Connection, contest: int, first: Record) -> Record | None:
    def restored(entry: _Entry) -> Record:
        row, index = divmod(entry.place, _BATCH)
        (fields,) = database.execute("SELECT fields FROM batches WHERE rowid = ?", [row]).fetchone()
        return Record.model_validate(vars(first) | dict(zip(_OWN_FIELDS, from_json(fields)[index], strict=True)))

    entries = (
        _Entry._make((*numbers, place))
        for row, packed in database.execute("SELECT rowid, standings FROM batches WHERE contest = ?", [contest])
        for place, numbers in enumerate(_PACKED.iter_unpack(packed), row * _BATCH)
    )
    return min(map(restored, _winners(entries)), key=Record.to_line, default=None)


def _counts(record: Record) -> bool:
    return record.confirmed or not record.failure


def _identity(record: Record) -> int:
    """Of the record's candidate, which takes several times as long to make."""
    return hash(
        record.candidate if record.variant == STOCK else (record.variant, *sorted((record.knobs or {}).items()))
    )


def _standing(record: Record) -> tuple[bool, bool, float, float, float]:
    if record.failure:
        return record.confirmed, record.confirmed, record.timestamp, math.inf, math.inf
    scaled = record.confirmed or record.relative is not None
    return record.confirmed, scaled, record.timestamp, record.relative or math.inf, statistics.median(record.seconds)


def _winners(entries: Iterable[_Entry]) -> list[_Entry]:
    """The rule. It gives several entries only if they tie in every respect."""
    ordered = sorted(entries)
    latest = {entry.candidate: entry for entry in ordered}
    working = [entry for entry in latest.values() if entry.latency < math.inf]
    # A final has judged the trials before it, by closer timings than theirs.
    final = max((entry.timestamp for entry in working if entry.confirmed), default=-math.inf)
    contending = [entry for entry in working if entry.confirmed or not entry.scaled or entry.timestamp > final]
    if not contending:
        return []
    best = min(contending, key=_merit)
    if best.relative == 1 and not best.confirmed:  # nothing has beaten the default, but an imported timing may
        best = min([best, *(entry for entry in contending if not entry.scaled)], key=lambda e: (e.latency, _merit(e)))
    return [e for e in ordered if e.latency == best.latency and e[:5] == best[:5] == latest[e.candidate][:5]]


def _merit(entry: _Entry) -> tuple[float, ...]:
    return entry.relative, entry.latency, not entry.confirmed, -entry.timestamp


def best_of(records: Iterable[Record]) -> Record | None:
    """The winner among one task's comparable records."""
    known = list(filter(_counts, records))
    entries = (_Entry(*_standing(record), _identity(record), place) for place, record in enumerate(known))
    return min((known[entry.place] for entry in _winners(entries)), key=Record.to_line, default=None)


def pick_best_into(inputs: Iterable[PathLike | Record], output: PathLike) -> list[Record]:
    """Write the winners among the inputs, and what `output` held, to `output`, which must be such a result."""
    path = Path(output)
    held = pick_best(read(path)) if path.is_file() else []
    if path.is_file() and next(islice(read(path), len(held), None), None):
        raise InputError(
            f"{path} is a log that pick-best did not write, and all but its winners would be lost: "
            "give it as an input, and write somewhere else"
        )
    winners = pick_best(read(chain(inputs, held)))
    write(path, winners)
    return winners


def standings(records: Iterable[Record]) -> dict[Candidate, Record]:
    """For one task, what is known of each candidate: its last confirmation, else its last trial. Best first."""
    latest = {r.candidate: r for r in sorted(records, key=lambda r: (r.confirmed, r.timestamp))}
    return dict(sorted(latest.items(), key=lambda item: _standing(item[1])[3:]))


def contenders(records: Iterable[Record]) -> list[Record]:
    """Those of one task's records that a final may time again, best first: confirmations, and trials since the last."""
    latest = list(standings(records).values())
    since = max((r.timestamp for r in latest if r.confirmed and not r.failure), default=-math.inf)
    return [r for r in latest if not r.failure and (r.confirmed or not r.relative or r.timestamp > since)]
