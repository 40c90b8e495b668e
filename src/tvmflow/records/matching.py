"""The records that apply to given tasks on given hardware, and why others do not."""

import logging
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from functools import lru_cache
from itertools import chain

from tvmflow import kernels
from tvmflow.kernels import Task
from tvmflow.records.best import best_of
from tvmflow.records.kin import lends_to, stored_by_kin
from tvmflow.records.record import STOCK, Record, current_version, inexactness, tvm_version
from tvmflow.records.shards import from_store
from tvmflow.store import Store
from tvmflow_runtime.hardware import Hardware

log = logging.getLogger(__name__)
_spaces = lru_cache(maxsize=256)(kernels.spaces)


@dataclass(frozen=True)
class Lookup:
    # Task key -> every record that applies, runners-up and failures too.
    records: dict[str, list[Record]]
    # Those of the given records that apply.
    given: list[Record]
    # Why the other given records do not, and how many for each reason.
    ignored: Counter[str]
    # For tasks with no winner of their own: records that they can use, made for a twin task or on kindred hardware.
    borrowed: dict[str, list[Record]] = field(default_factory=dict)
    # Those of the given records that are borrowed, as they were given.
    lent: list[Record] = field(default_factory=list)

    def of(self, task: Task) -> list[Record]:
        """The records that a build chooses among."""
        return self.borrowed.get(task.key) or self.records.get(task.key, [])

    def best(self, task: Task, max_inexactness: float | None = None) -> Record | None:
        """A task's winner, among the candidates that are at least as exact as asked."""
        records = self.of(task)
        if max_inexactness is not None:
            records = [r for r in records if inexactness(task, r.candidate) <= max_inexactness]
        return best_of(records)

    @property
    def winners(self) -> dict[str, Record]:
        """Task key -> winner, for the tasks that have one."""
        return {key: best for key, records in (self.records | self.borrowed).items() if (best := best_of(records))}

    @property
    def all(self) -> list[Record]:
        return [record for records in self.records.values() for record in records]

    @property
    def mismatch(self) -> str | None:
        """If records were given and none applies, a sentence that says why."""
        if self.given or self.borrowed or not self.ignored:
            return None
        reasons = "; ".join(f"{count} for {reason}" for reason, count in self.ignored.most_common(5))
        return f"none of the given records applies: {reasons}"


def lookup(
    tasks: Iterable[Task],
    hardware: Hardware,
    store: Store | None = None,
    given: Iterable[Record] = (),
    rtol: float | None = None,
    *,
    borrow: bool = True,
) -> Lookup:
    """Gather from the store and from `given`, leaving out timings whose error exceeds `rtol`.

    Logs a warning if `given` has records and none applies.
    """
    by_key = {task.key: task for task in tasks}
    found = Lookup({key: [] for key in by_key}, [], Counter())
    given = list(given)
    for record in given:
        if reason := _obstacle(record, by_key.get(record.task_key), hardware, rtol):
            found.ignored[reason] += 1
        else:
            found.given.append(record)
            found.records[record.task_key].append(record)
    for record in from_store(store, by_key, hardware) if store else ():
        if not _obstacle(record, by_key.get(record.task_key), hardware, rtol):
            found.records[record.task_key].append(record)
    if borrow:
        lacking = [task for key, task in by_key.items() if not best_of(found.records[key])]
        _borrow(found, lacking, hardware, store, given, rtol)
    if found.mismatch:
        log.warning("%s", found.mismatch)
    return found


def _borrow(
    found: Lookup, tasks: list[Task], hardware: Hardware, store: Store | None, given: list[Record], rtol: float | None
) -> None:
    takers = defaultdict(list)
    for task in tasks:
        for key in {task.key, task.unrestricted.key}:
            takers[key].append(task)
    twins = [key for key, those in takers.items() if any(task.key != key for task in those)]
    stored = (
        chain(from_store(store, twins, hardware) if twins else (), stored_by_kin(store, takers, hardware))
        if store
        else ()
    )
    failed = {(task.key, record.candidate) for task in tasks for record in found.records[task.key] if record.failure}
    offers: dict[str, dict[Hardware, list[Record]]] = defaultdict(lambda: defaultdict(list))
    for number, record in enumerate(chain(given, stored)):
        for task in takers.get(record.task_key, ()):
            is_kin = record.hardware == hardware or lends_to(record.hardware, hardware)
            if is_kin and not _misfit(record, task, hardware, rtol) and (task.key, record.candidate) not in failed:
                # It keeps its hardware, so that no later search takes its timing for this target's own.
                own = record.model_copy(update={"task_key": task.key, "task": task.to_json()})
                offers[task.key][record.hardware].append(own)
                if number < len(given):
                    found.lent.append(record)
    for key, offered in offers.items():
        # Timings compete only on one hardware: the task's own, or else the one with the longest search.
        usable = [
            (lender == hardware, len(rs), lender.fingerprint, rs) for lender, rs in offered.items() if best_of(rs)
        ]
        if usable:
            found.borrowed[key] = max(usable)[-1]


def allowed_error(task: Task, rtol: float) -> float:
    """The job's tolerance, but no less than what the task's own arithmetic costs."""
    return max(rtol, task.least_error)


def _obstacle(record: Record, task: Task | None, hardware: Hardware, rtol: float | None) -> str | None:
    if task is None:
        return f"other shapes or operators ({record.op})"
    if record.hardware != hardware:
        theirs, ours = asdict(record.hardware), asdict(hardware)
        field = next(name for name in ours if theirs[name] != ours[name])
        if field == "threads":
            return f"another thread count ({theirs[field]}, not {ours[field]})"
        return f"other hardware ({field} {theirs[field]}, not {ours[field]})"
    return _misfit(record, task, hardware, rtol)


def _misfit(record: Record, task: Task, hardware: Hardware, rtol: float | None) -> str | None:
    if record.tvm_version != tvm_version():
        return f"another version of TVM ({record.tvm_version}, not {tvm_version()})"
    if (version := current_version(record.variant)) != record.family_version:
        instead = f"not {version}" if version else "which this tvmflow lacks"
        return f"another version of the {record.variant} kernels ({record.family_version}, {instead})"
    if record.variant != STOCK and not _is_valid(task, record, hardware):
        return f"knob values that the {record.variant} kernels do not offer"
    if rtol is not None and not record.failure and (record.error or 0) > allowed_error(task, rtol):
        return f"a looser tolerance than {rtol:g}"
    return None


def _is_valid(task: Task, record: Record, hardware: Hardware) -> bool:
    family, knobs = kernels.FAMILIES[record.variant], record.knobs or {}
    if (space := _spaces(task, hardware).get(record.variant)) is None:
        return False
    in_space = knobs.keys() == space.keys() and all(value in space[name] for name, value in knobs.items())
    return in_space and family.allows(task, knobs, hardware)
