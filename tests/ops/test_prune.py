import json
import os
import time

import pytest

from tests.flows.conftest import cli  # noqa: F401
from tests.records.samples import TASK, record
from tests.store.conftest import store  # noqa: F401
from tests.tuning.toys import PAPER_CPU
from tvmflow import records
from tvmflow.ops.prune import prune
from tvmflow.store import leases, open_store, put_once
from tvmflow.support.errors import TvmflowError

UNFINISHED, SIGNAL = f"bundles/m/{'0' * 64}/lib.so", f"searches/{'1' * 32}/stop"


class Registry:
    def __init__(self, roles, on_mark=lambda: None):
        self.roles, self.on_mark, self.pruned = roles, on_mark, []

    def __call__(self):
        return self

    def bundle_roles(self):
        return self.roles

    def mark_pruned(self, uris, pruned=True):
        self.pruned = [uri for uri in self.pruned if uri not in uris] + list(uris) * pruned
        if pruned:
            self.on_mark()


@pytest.fixture
def local(tmp_path, monkeypatch):
    monkeypatch.setenv("TVMFLOW_STORE", str(tmp_path / "store"))
    return open_store()


@pytest.fixture
def put(local, tmp_path):
    def put_folder(text, parent="bundles/m"):
        (folder := tmp_path / text).mkdir(exist_ok=True)
        for name in ("lib.so", "manifest.json"):
            (folder / name).write_text(text)
        return put_once(local, parent, folder)

    return put_folder


def age(*folders, days=40):
    for path in (path for folder in folders for path in folder.rglob("*")):
        os.utime(path, (0, time.time() - days * 86400))


def whole(uri):
    return list(open_store(uri).list()) == ["lib.so", "manifest.json"]


def test_only_old_and_superseded_bundles_go(local, put):
    uris = {name: put(name) for name in ("champion", "previous", "superseded", "stranger", "reused")}
    local.put(UNFINISHED, b"half")
    age(local.root)
    uris |= {name: put(name) for name in ("reused", "recent")}
    roles = dict.fromkeys(uris[name] for name in ("superseded", "reused", "recent", "previous"))
    # One store under two URIs.
    roles |= {uris["champion"]: "champion", uris["previous"].replace("/store/", "/link/"): "previous champion"}
    registry, before = Registry(roles), list(local.entries())

    planned = prune(local, 30, registry)
    assert list(local.entries()) == before and not registry.pruned
    assert prune(local, 30, registry, apply=True) == planned
    assert sorted((item.action, item.reason) for item in planned) == [
        ("keep", "champion"),
        ("keep", "previous champion"),
        ("keep", "unknown to this MLflow registry"),
        ("remove", "an unfinished bundle"),
        ("remove", "superseded"),
    ]
    assert registry.pruned == [uris["superseded"]] and [name for name in uris if not whole(uris[name])] == [
        "superseded"
    ]
    assert len(list((local.root / "bundles/m").iterdir())) == 5


def test_what_a_live_run_writes_stays(local, put):
    earlier = put("earlier")
    age(local.root, days=1)
    with leases.lease(local):
        current, model = put("current"), put("model", "models")
        local.put(UNFINISHED, b"half")
        local.put(SIGNAL, b"")
        for way in range(2):
            records.to_store(local, [record(way)])
        done = prune(local, 0, Registry(dict.fromkeys([earlier, current])), apply=True)
    assert [item.uri for item in done] == [earlier] and whole(current) and whole(model)
    assert len(list(local.list())) == 8


@pytest.mark.parametrize("rebuilt", [True, False])
def test_a_bundle_that_is_built_again_or_promoted_during_the_prune_stays(local, put, rebuilt):
    uri = put("again")
    age(local.root)
    registry = Registry({uri: None}, lambda: put("again") if rebuilt else registry.roles.update({uri: "champion"}))
    assert prune(local, 30, registry, apply=True) == [] and whole(uri) and not registry.pruned


def test_a_bundle_that_may_not_be_deleted_is_not_left_marked(local, put, monkeypatch):
    registry = Registry({put("kept"): None})
    age(local.root)
    delete = local.delete

    def refuse(key):
        if key.startswith("bundles/"):
            raise TvmflowError("access denied")
        delete(key)

    monkeypatch.setattr(local, "delete", refuse)
    with pytest.raises(TvmflowError, match="denied"):
        prune(local, 30, registry, apply=True)
    assert not registry.pruned


def test_other_peoples_files_in_the_same_folder_stay(local):
    for key in ("models/resnet/model.onnx", "bundles/app/v1/lib.so", "searches/notes.txt"):
        local.put(key, b"mine")
    age(local.root)
    assert prune(local, 30, Registry({}), apply=True) == []


def test_nothing_goes_while_the_registry_is_down(local, put):
    def down():
        raise TvmflowError("MLflow is down")

    uris = [put("bundle"), put("model", "models")]
    age(local.root)
    with pytest.raises(TvmflowError, match="MLflow is down"):
        prune(local, 0, down, apply=True)
    assert all(map(whole, uris))


def test_shards_are_merged_with_every_line_kept(store):  # noqa: F811
    entries = [record(0), record(1, 0.5), record(2, failure="run_error")]
    for shard in (entries[:2], entries[1:], entries[2:]):
        records.to_store(store, shard)
    later = record(3).to_line().replace("{", '{"from_a_later_release":1,', 1).encode()
    store.put(f"{next(store.list('records/')).rpartition('/')[0]}/later.jsonl", later)
    [item] = prune(store, 30, Registry({}), apply=True)
    [key] = store.list("records/")
    assert item.objects == 4 and later in store.get(key) and store.get(key).count(b"\n") == 4
    assert sorted(records.from_store(store), key=lambda r: r.knobs["way"]) == [*entries, record(3)]
    # The merged shard already holds all of this one, and so keeps its name.
    store.put(key.replace(".jsonl", "~.jsonl"), later)
    prune(store, 30, Registry({}), apply=True)
    assert list(store.list("records/")) == [key]


@pytest.mark.parametrize("content", [b'{"format_version":2}\n', b'{"torn'])
def test_a_folder_with_an_unreadable_shard_is_left_alone(local, content, caplog):
    records.to_store(local, [record()])
    local.put(next(local.list()).replace(".jsonl", "x.jsonl"), content)
    assert prune(local, 30, Registry({}), apply=True) == [] and len(list(local.list())) == 2
    assert "left the shards" in caplog.text


def test_a_reader_whose_shards_are_merged_under_it_misses_nothing(local, monkeypatch):
    for way in range(3):
        records.to_store(local, [record(way)])
    reader, get = open_store(), local.get

    def get_after_a_prune(key):
        if key.startswith("records/"):
            prune(local, 30, Registry({}), apply=True)
        return get(key)

    monkeypatch.setattr(reader, "get", get_after_a_prune)
    assert len(records.lookup([TASK], PAPER_CPU, reader).all) == 3 and len(list(local.list("records/"))) == 1


def test_the_command_is_a_dry_run_by_default(cli, local, put, home):  # noqa: F811
    put("model", "models")
    for key in (SIGNAL, "leases/runs/killed", "retunes/state.json", "task-index/entry"):
        local.put(key, b"{}")
    (local.root / "models/.1.tvmflow-partial").write_text("half")
    (home / "cache/folders/copy").mkdir(parents=True)
    (home / "cache/folders/copy/lib.so").write_text("copy")
    age(local.root, home)
    assert "With --apply, this would merge 0 shards into 0 and free 22 bytes." in cli("prune").out
    assert json.loads(cli("prune", "--days", "50", "--json").out)["freed_bytes"] == 2
    report = json.loads(cli("prune", "--apply", "--json").out)
    assert report["applied"] and report["freed_bytes"] == 22 and not list(home.glob("cache/folders/*"))
    left = [path.relative_to(local.root).as_posix() for path in local.root.rglob("*") if path.is_file()]
    assert sorted(left) == ["retunes/state.json", "task-index/entry"]
    assert cli("prune", "--days", "-1").status == cli("prune", "--days", "nan").status == 2


def test_old_reports_failures_and_caches_go(local, home):
    def write(*names):
        for path in (home / name for name in names):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text("x")
        return set(names)

    failure, again = (f"failures/{digit * 16}" for digit in "01")
    write(f"reports/{'a' * 32}.html", f"{failure}/model.onnx", f"{failure}/sample.npz", f"{again}/model.onnx")
    write("cache/libraries/old", "downloads/bucket/nets/old.onnx")
    kept = write("reports/my notes.html", "failures/mine/model.onnx", "outbox/a/records/b", "mlflow/outbox/a/b.refused")
    age(home)
    kept |= write(f"reports/{'b' * 32}.html", f"{again}/model.onnx", "downloads/bucket/nets/new.onnx")
    planned = prune(local, 30, Registry({}))
    assert sorted((item.kind, item.bytes) for item in planned) == [*[("cache", 1)] * 2, ("failure", 2), ("report", 1)]
    assert prune(local, 30, Registry({}), apply=True) == planned
    assert {path.relative_to(home).as_posix() for path in home.rglob("*") if path.is_file()} == kept
