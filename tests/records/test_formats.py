"""What the first release wrote. Every later one must open these files, so never write them again."""

import json
from pathlib import Path

from tvmflow import records
from tvmflow.records.shards import index_task, similar_tasks
from tvmflow.store import open_store

SAMPLES = Path(__file__).with_name("format-1")


def test_records_of_format_1_open_and_keep_every_field():
    for path in SAMPLES.rglob("*.jsonl"):
        for line, record in zip(path.read_text().splitlines(), records.read(path), strict=True):
            assert json.loads(line).items() <= json.loads(record.to_line()).items()
            assert records.load_task(record.task).key == record.task_key
    default, searched, failed = records.read(SAMPLES / "stock.jsonl")
    assert default.candidate == records.Trace() != searched.candidate and failed.failure == "run_timeout"


def test_a_store_of_format_1_opens_and_new_objects_get_the_same_keys(tmp_path):
    store, rewritten = open_store(str(SAMPLES / "store")), open_store(str(tmp_path))
    [winner] = records.pick_best(records.from_store(store))
    task, hardware = records.load_task(winner.task), winner.hardware
    assert str(winner.candidate) == "winograd block=6 panels=4 rows=6 tile=9 vectors=2" and winner.confirmed
    assert len(list(records.from_store(store, [task.key], hardware))) == 9
    assert similar_tasks(store, task.model_copy(update={"filters": 32}), hardware, 1) == [task.key]

    rewritten.check()
    index_task(rewritten, task, hardware)
    for key in store.list("records/"):
        records.to_store(rewritten, records.read(store.root / key))
    assert list(rewritten.list()) == list(store.list())
