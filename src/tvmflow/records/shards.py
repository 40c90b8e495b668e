"""Records in the store: immutable shards, filed by hardware and task so that a look-up reads nothing else."""

import hashlib
import io
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator

from tvmflow.hardware import Hardware
from tvmflow.kernels import Task
from tvmflow.records.log import parse
from tvmflow.records.record import Record
from tvmflow.store import Store


def to_store(store: Store, records: Iterable[Record]) -> list[str]:
    """Write one shard for each task and hardware, and return their URIs. Writing the same again adds nothing."""
    lines = defaultdict(list)
    for record in records:
        lines[_folder(record.hardware, record.task_key)].append(record.to_line())
    shards = {}
    for folder, texts in lines.items():
        data = "".join(texts).encode()
        shards[f"{folder}{hashlib.sha256(data).hexdigest()}.jsonl"] = data
    for key, data in shards.items():
        store.put(key, data)
    return [store.uri_of(key) for key in shards]


def from_store(
    store: Store, task_keys: Iterable[str] | None = None, hardware: Hardware | None = None
) -> Iterator[Record]:
    """Stream every record, failures and older versions too, of these tasks on this hardware (default: of all)."""
    if hardware is None:
        wanted = None if task_keys is None else set(task_keys)
        keys = (key for key in store.list("records/") if wanted is None or key.split("/")[-2] in wanted)
    elif task_keys is None:
        keys = (key for key in store.list(f"records/{hardware.fingerprint}/"))
    else:
        keys = (key for task in dict.fromkeys(task_keys) for key in store.list(_folder(hardware, task)))
    for key in keys:
        if key.endswith(".jsonl"):
            yield from parse(io.BytesIO(store.get(key)), store.uri_of(key))


def index_task(store: Store, task: Task, hardware: Hardware) -> None:
    """Let `similar_tasks` find a searched task. Its sizes are in the entry's name, so finding reads no object."""
    key = f"{_index(task, hardware)}{'_'.join(map(str, _sizes(task)))}_{task.key}"
    if not store.exists(key):
        store.put(key, b"")


def similar_tasks(store: Store, task: Task, hardware: Hardware, count: int) -> list[str]:
    """The keys of the searched tasks of the same operator that are nearest in size, nearest first."""
    own = _sizes(task)
    distances = {}
    for entry in store.list(_index(task, hardware)):
        *sizes, key = entry.rpartition("/")[2].split("_")
        if key != task.key and len(sizes) == len(own):
            distances[key] = sum(abs(math.log1p(int(a)) - math.log1p(b)) for a, b in zip(sizes, own, strict=True))
    return sorted(distances, key=distances.__getitem__)[:count]


def _sizes(task: Task) -> list[int]:
    return [abs(int(size)) for _, size in sorted(task.sizes.items())]


def _folder(hardware: Hardware, task_key: str) -> str:
    return f"records/{hardware.fingerprint}/{task_key}/"


def _index(task: Task, hardware: Hardware) -> str:
    return f"task-index/{hardware.fingerprint}/{task.op}/"
