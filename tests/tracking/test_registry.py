"""Publishing, champions and faults, with real bundles on a real MLflow database and server."""

import json
import math
import os
import re
import shutil
import subprocess
import sys
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from html.parser import HTMLParser
from pathlib import Path
from unittest.mock import Mock
from urllib.parse import urlsplit

import httpx
import numpy as np
import pytest

import tvmflow
from tests import models
from tests.tracking import faults
from tests.tracking.conftest import INPUT, OUTPUT, Build, build, by, network, publish, served
from tests.tracking.serving import scoring_server, tracking_server, wait_for
from tvmflow import InputError, evaluation, tracking
from tvmflow.ops.promotion import comparison
from tvmflow.ops.report.search_log import SearchLog, TaskLog
from tvmflow.store import UnavailableError
from tvmflow.support import isolation, processes
from tvmflow.tracking import Registry, Tracker, TrackingError, exclusion, outbox, runs
from tvmflow.tracking.client import pages
from tvmflow.tracking.names import alias_of, registered_name


def champion(tracker, name, built):
    found = Registry(tracker).champion(name, built.manifest.hardware)
    return found and found.number


def really(built):
    """With this margin one round decides."""
    return lambda champion_uri: comparison.compare_bundles(built.uri, champion_uri, 100)


def copy_of(built, folder):
    return built.at(shutil.copytree(urlsplit(built.uri).path, folder).as_uri())


def test_a_models_life(tracker, name, fast, cli, tmp_path):
    slow, uri = build(tmp_path / "slow", [24], kernels="compact"), f"models:/{name}@champion"
    assert publish(tracker, name, slow).promotion.cause == "first"
    assert tvmflow.load(uri).manifest == slow.manifest

    won = publish(tracker, name, fast, really(fast)).promotion
    assert (won.cause, won.version, won.champion_version) == ("new_shapes", 2, 1) and "1x64x4x24" in won.reason
    assert won.speedup.pairs == 16 and tvmflow.load(uri).manifest == fast.manifest
    lost = publish(tracker, name, slow, really(slow)).promotion
    assert (lost.promoted, lost.cause) == (False, "lost_shapes")
    # The very same bundle is timed like any other.
    again = publish(tracker, name, fast, really(fast), promotion_margin=1).promotion
    assert again.cause == "not_faster" and again.speedup.low < again.speedup.high
    assert tracker.client.get_model_version(name, "4").description.startswith("not promoted")
    assert int(tracker.client.get_model_version_by_alias(name, "champion").version) == 2

    np.savez("inputs.npz", **{INPUT: models.normal(1, 64, 4, 24)})
    assert cli("run", uri, "--inputs", "inputs.npz").status == 0
    status, out, _ = cli("rollback", name, "--json")
    assert (status, json.loads(out)["version"]) == (0, 1) and tvmflow.load(uri).manifest == slow.manifest
    assert "no earlier champion" in cli("rollback", name).err
    assert publish(tracker, name, fast, by(2)).promotion.cause == "held"
    (listed,) = json.loads(cli("champions", name, "--json").out)
    assert (listed["version"], listed["held"], listed["store_uri"]) == (1, True, slow.uri)
    assert cli("promote", name, 1).status == 0 and listed["alias"] in cli("champions").out
    assert publish(tracker, name, fast, by(2)).promotion.cause == "new_shapes" and champion(tracker, name, fast) == 6
    assert tracking.resolve(f"models:/{name}/3") == slow.uri


def test_changed_weights_and_their_rollback(tracker, name, fast):
    publish(tracker, name, fast)
    bad, good = fast.like(source_sha256="bad"), fast.like(source_sha256="good")
    assert publish(tracker, name, bad, by(1)).promotion.cause == "changed_model"
    # As a person would in MLflow's UI.
    tracker.client.set_registered_model_alias(name, alias_of(fast.manifest.hardware), "1")
    assert [publish(tracker, name, b, by(1.5)).promoted for b in (good, bad)] == [True, False]

    def overtaken(champion_uri):
        if champion(tracker, name, fast) == 3:
            publish(tracker, name, fast.like(source_sha256="newest"), by(1))
        return by(2)(champion_uri)

    assert publish(tracker, name, good, overtaken).promotion.cause == "superseded"


def test_new_weights_replace_a_champion_and_an_unrelated_model_does_not(tracker, name, tmp_path):
    def built(operator, seed):
        text = f"net(float[1, 8] x) => (float[1, 8] y) {{ h = MatMul(x, w) y = {operator}(h) }}"
        model = tvmflow.compile(models.parse(text, w=models.normal(8, 8, seed=seed)), out=tmp_path / str(seed))
        return Build(model.folder.as_uri(), model.manifest, (evaluation.benchmark(model, seconds=0.003),))

    publish(tracker, name, first := built("Relu", 0))
    assert publish(tracker, name, built("Relu", 1), by(1)).promotion.cause == "changed_model"
    unrelated = publish(tracker, name, built("Abs", 2), by(2)).promotion
    assert (unrelated.promoted, unrelated.cause, champion(tracker, name, first)) == (False, "other_architecture", 2)
    assert "'y'" in unrelated.reason and f"promote {name} 3" in unrelated.reason


def test_only_a_person_takes_anything_from_the_callers(tracker, name, fast, tmp_path, monkeypatch):
    def first_bucket(ports):
        return tuple(replace(port, shapes=port.shapes[:1]) for port in ports)

    whole = fast.manifest
    sides = {"inputs": first_bucket(whole.inputs), "outputs": first_bucket(whole.outputs)}
    narrow = fast.like(source_sha256="new", buckets=whole.buckets[:1], **sides)._replace(benchmarks=fast.benchmarks[:1])
    publish(tracker, name, copy_of(fast, tmp_path / "old"))
    lost = publish(tracker, name, narrow, by(2)).promotion
    assert lost.cause == "lost_shapes" and "1x64x4x24" in lost.reason and f"promote {name} 2" in lost.reason
    # It would be the first for two threads, and `@champion` would prefer it.
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(2))
    assert publish(tracker, name, narrow.on(threads=2)).promotion.cause == "lost_shapes"
    assert publish(tracker, name, fast.on(name="another processor")).promotion.cause == "first"
    assert publish(tracker, name, narrow.on(name="another processor", threads=2)).promotion.cause == "lost_shapes"
    assert publish(tracker, name, narrow.on(name="a third", threads=2)).promotion.cause == "first"
    # Other machines may still have the bundle.
    shutil.rmtree(tmp_path / "old")
    assert (
        publish(tracker, name, narrow, lambda uri: comparison.Comparison(problem="gone")).promotion.cause
        == "lost_shapes"
    )
    assert champion(tracker, name, fast) == 1
    assert tracking.promote(name, 2).promoted and champion(tracker, name, fast) == 2


def test_a_champion_that_no_longer_runs_is_replaced(tracker, name, fast, tmp_path, monkeypatch):
    publish(tracker, name, copy_of(fast, tmp_path / "old"))
    (tmp_path / "old/lib.so").write_bytes(b"damaged")
    decision = publish(tracker, name, fast, really(fast)).promotion
    assert decision.cause == "champion_broken" and "lib.so" in decision.reason
    with pytest.raises(InputError, match="no earlier champion"):
        tracking.rollback(name)
    assert "not a folder" in comparison.compare_bundles(fast.uri, (tmp_path / "gone").as_uri(), 0.02).problem

    # This machine may be the one that is behind.
    copy_of(fast, tmp_path / "new")
    replace(fast.manifest, format_version=99).write(tmp_path / "new")
    assert comparison.compare_bundles(fast.uri, (tmp_path / "new").as_uri(), 0.02) is None

    # A store that is down says nothing about the champion.
    summary = publish(tracker, name, fast, Mock(side_effect=UnavailableError("S3 is down")))
    assert summary.promotion.cause == "pending" and len(Registry(tracker).versions(name)) == 2


def test_a_crash_counts_only_against_a_champion_that_crashes_alone(fast, monkeypatch):
    monkeypatch.setattr(comparison, "_compare_here", faults.crash)
    with pytest.raises(isolation.Crashed):
        comparison.compare_bundles(fast.uri, fast.uri, 0.02)
    monkeypatch.setattr(comparison, "_run_alone", faults.crash)
    assert "SIGKILL" in comparison.compare_bundles(fast.uri, fast.uri, 0.02).problem


def test_each_machine_finds_its_own_champion(tracker, name, fast, monkeypatch, tmp_path):
    builds = {"elsewhere": fast.on(name="another processor"), "one": fast, "many": fast.on(threads=64)}
    assert publish(tracker, name, builds["elsewhere"].at("file:///elsewhere")).promoted
    with pytest.raises(InputError, match=r"no champion for this machine; it has champion-1t-\w+ for another processor"):
        tvmflow.load(f"models:/{name}@champion")
    assert all(publish(tracker, name, builds[key].at(f"file:///{key}")).promoted for key in ("many", "one"))
    for cores, alias, expected in [(63, "", "one"), (64, "", "many"), (64, "-1t", "one")]:
        monkeypatch.setattr("os.sched_getaffinity", lambda _, cores=cores: range(cores))
        assert tracking.resolve(f"models:/{name}@champion{alias}") == f"file:///{expected}"
    assert tracking.resolve(f"models:/{name}@{alias_of(builds['elsewhere'].manifest.hardware)}") == "file:///elsewhere"
    assert int(tracker.client.get_model_version_by_alias(name, "champion").version) == 1
    for uri, message in {
        f"{name}@champion-3t": "for this machine with 3 threads",
        f"{name}@best": "has no alias 'best'",
        f"{name}/9": "no version 9",
        "nobody@champion": "no model 'nobody'",
        name: "names no bundle",
    }.items():
        with pytest.raises(InputError, match=message):
            tvmflow.load(f"models:/{uri}")

    for key, factor in [("second", 2), ("third", 2), ("aliased", 1)]:
        publish(tracker, name, fast.at(f"file:///{key}"), by(factor))
    tracker.client.set_registered_model_alias(name, "canary", "6")
    roles = tracking.bundle_roles()
    expected = {"one": None, "second": "previous champion", "third": "champion", "aliased": "canary"}
    assert {key: roles[f"file:///{key}"] for key in expected} == expected and roles["file:///elsewhere"] == "champion"
    tracking.mark_pruned(["file:///one"])
    with pytest.raises(InputError, match="pruned"):
        tvmflow.load(f"models:/{name}/3")
    assert len(list(pages(tracker.client.search_model_versions, f"name = '{name}'", max_results=4))) == 6


def test_every_run_has_the_same_names(tracker, name, fast):
    kernel = fast.manifest.kernels[0]
    # More points than one request takes.
    curve = tuple((trials / 10, trials, 1 / trials) for trials in range(1, 521))
    search = SearchLog(curve=curve, tasks={kernel.task_key: TaskLog(trials=7, default_seconds=2, best_seconds=1)})
    unverified = publish(tracker, name, fast.like(verification=None)._replace(benchmarks=()), target="llvm")
    assert (unverified.promoted, unverified.promotion.cause) == (False, "unverified")
    assert name not in Registry(tracker).names()
    summaries = [unverified, publish(tracker, name, fast), publish(tracker, name, fast, by(2), search, trials=520)]

    first, *others = (tracker.client.get_run(summary.mlflow_run_id) for summary in summaries)
    for run in others:
        assert run.info.experiment_id == first.info.experiment_id and run.info.status == "FINISHED"
        for group in ("params", "metrics", "tags"):
            assert getattr(run.data, group).keys() == getattr(first.data, group).keys()
    last = others[-1]
    assert math.isnan(first.data.metrics["latency_ms.tvmflow"]) and last.data.metrics["speedup_vs_champion"] == 2
    assert last.data.tags["promotion.reason"] == summaries[-1].promotion.reason
    assert len(tracker.client.get_metric_history(last.info.run_id, "tuning.objective_ms")) == 520
    assert tracker.summary(last.info.run_id) == summaries[-1]
    table = tracker.client.load_table(last.info.experiment_id, "tasks.json", [last.info.run_id]).set_index("task_key")
    assert len(table) == len(fast.manifest.kernels) and (table.ms_in_model > 0).all()
    assert table.loc[kernel.task_key, ["trials", "best_ms", "config"]].tolist() == [7, 1000, kernel.config]


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.attributes, self.text = set(), {}, ""
        self.feed(Path(path).read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        for key, value in attributes:
            self.attributes.setdefault(key, set()).add(value)

    def handle_data(self, text):
        self.text += text


def test_names_stay_text_and_secrets_stay_out(tracker, fast, monkeypatch, tmp_path, home):
    hostile = "../<script>a</script>' OR 'x'='x: {{7*7}} @ 100% é?#"
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HF_TOKEN", "hf_hunter2_token")
    publish(tracker, hostile, fast)
    problem = f"{INPUT} at https://me:hunter2@127.0.0.1/x?signature=hunter2 with hf_hunter2_token"
    search = SearchLog(
        curve=((0, 1, 2), (1, 2, 1)), tasks={fast.manifest.kernels[0].task_key: TaskLog(problem=problem)}
    )
    model = "s3://me:hunter2@bucket/net.onnx"
    summary = publish(tracker, hostile, fast, lambda uri: comparison.Comparison(problem=problem), search, model=model)
    with pytest.raises(OSError), tracker.run("Default", hostile, {"file": "\udcff\0" + "x" * 7000}, {}) as failed:
        raise OSError(problem)

    assert failed.artifact_uri.startswith(home.as_uri())
    for spelling in (hostile, registered_name(hostile)):
        assert tracking.resolve(f"models:/{spelling}@champion") == fast.uri
    assert registered_name("a/b") != registered_name("a:b") and not list(tmp_path.iterdir())
    page = Page(summary.report)
    assert all(text in page.text for text in (hostile, INPUT, OUTPUT, "ONNX Runtime", "Promoted"))
    assert not page.tags & {"script", "img", "link", "a"} and not page.attributes.keys() & {"src", "href"}
    assert page.attributes["id"] == {"verdict", "latency", "curve", "coverage", "kernels", "accuracy"}
    run, version = tracker.client.get_run(summary.mlflow_run_id), Registry(tracker).versions(hostile)[-1]
    stored = tracker.client.get_model_version(version.name, str(version.number))
    assert all(r"\<img src\=x\>\|\[a\]" in text for text in (stored.description, run.data.tags["mlflow.note.content"]))
    written = [file.read_text() for file in home.rglob("*") if file.is_file() and file.suffix != ".whl"]
    written += [str(run), str(stored), str(tracker.client.get_run(failed.id)), summary.model_dump_json()]
    assert len(written) > 10 and not [text for text in written if "hunter2" in text]


def test_an_outage_at_each_step_loses_nothing(tracker, name, fast, monkeypatch):
    monkeypatch.setattr(comparison.isolation, "call", lambda function, *args, timeout: by(2)(None))
    publish(tracker, name, fast)
    broken = Tracker()
    steps = [
        ("create_model_version", 1, "pending"),
        ("set_registered_model_tag", 1, "pending"),  # the lock
        ("set_registered_model_alias", 1, "pending"),  # the hardware's, but not yet the plain one
        ("set_registered_model_tag", 2, "pending"),  # the history
        ("log_batch", 2, "faster"),  # the metrics
    ]
    for number, (method, count, cause) in enumerate(steps, 2):
        broken.client = faults.Flaky(tracker.client, method, count)
        summary = publish(broken, name, fast, by(2))
        assert (summary.promotion.cause, outbox.waiting()) == (cause, 1) and Path(summary.report).exists()
        tracking.recover(tracker)
        run = tracker.client.get_run(summary.mlflow_run_id)
        assert (run.info.status, run.data.tags["promotion.cause"], outbox.waiting()) == ("FINISHED", "faster", 0)
        assert run.data.tags["model_version"] == str(number) and run.data.metrics["promoted"] == 1
        assert set(Registry(tracker).aliases(name).values()) == {number}
        assert len(tracker.client.get_metric_history(run.info.run_id, "promoted")) == 1
    history = Registry(tracker).standing(name, fast.manifest.hardware).history
    assert history.numbers == [version.number for version in Registry(tracker).versions(name)] == [1, 2, 3, 4, 5, 6]


def test_what_cannot_be_delivered_is_kept_and_blocks_nothing(tracker, name, fast, home, caplog):
    def down(method):
        broken = Tracker()
        broken.client = faults.Flaky(broken.client, method)
        return broken

    deleted = publish(down("log_artifacts"), name, fast.at("file:///waiting"))
    assert tracking.bundle_roles()["file:///waiting"] == "waiting for MLflow"
    tracker.client.delete_run(deleted.mlflow_run_id)
    with pytest.raises(ValueError), down("get_run").run(name, name, {}, {}) as failed:
        with pytest.raises(TrackingError):
            failed.tracker.reopen(failed.id)
        raise ValueError("no good")
    (folder,) = (home / "mlflow/outbox").iterdir()
    (folder / "newer.json").write_text('{"format_version": 2}')
    (folder / "cut.json").write_text('{"format_ver')
    tracking.recover(tracker)
    run = tracker.client.get_run(failed.id)
    assert (run.info.status, run.data.tags["error"]) == ("FAILED", "no good")
    assert {file.name for file in folder.iterdir()} == {"newer.json", "cut.json", f"{deleted.mlflow_run_id}.refused"}
    assert "it has format 2" in caplog.text and "has been deleted" in caplog.text

    publish(tracker, name, fast)
    with pytest.raises(KeyboardInterrupt):
        publish(tracker, name, fast, Mock(side_effect=KeyboardInterrupt))
    assert tracking.recover(tracker) == [] and len(Registry(tracker).versions(name)) == 1
    assert tracker.client.search_runs([run.info.experiment_id])[0].info.status == "KILLED"

    tracker.client.create_experiment(f"{name}-blocked", (folder / "cut.json").as_uri())
    with pytest.raises(TrackingError, match=r"cut\.json"), tracker.run(f"{name}-blocked", name, {}, {}):
        pytest.fail("the search must not start")
    tracker.client.delete_experiment(run.info.experiment_id)
    with pytest.raises(TrackingError, match="mlflow experiments restore"):
        publish(tracker, name, fast)


def test_killed_runs_are_closed_and_their_locks_broken(tracker, name, fast, monkeypatch):
    script = "from tvmflow.support import processes; print(processes.identity(), flush=True); input()"
    monkeypatch.setattr(runs, "_HEARTBEAT_SECONDS", 0.05)
    publish(tracker, name, fast)
    with (
        subprocess.Popen([sys.executable, "-c", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child,
        tracker.run(name, name, {}, {}) as ours,
    ):
        identity, now = child.stdout.readline().decode().strip(), runs.now()
        tags = {
            "child": {"process": identity, "heartbeat": now - 10**7},
            "remote": {"process": "elsewhere/1/1", "heartbeat": now},
            "silent": {"process": "elsewhere/1/1", "heartbeat": now - 10**7},
            "foreign": {},
        }
        ids = {key: tracker.client.create_run(ours.experiment_id, tags=tags[key]).info.run_id for key in tags}

        def killed():
            tracking.recover(tracker)
            statuses = {key: tracker.client.get_run(id).info.status for key, id in (ids | {"ours": ours.id}).items()}
            return {key for key, status in statuses.items() if status != "RUNNING"}

        assert killed() == {"silent"}
        child.kill()
        os.waitid(os.P_PID, child.pid, os.WEXITED | os.WNOWAIT)  # a zombie counts as dead
        assert killed() == {"silent", "child"} and tracker.client.get_run(ids["child"]).info.status == "KILLED"
        wait_for(lambda: int(tracker.client.get_run(ours.id).data.tags["heartbeat"]) > now)
    assert processes.is_alive(processes.identity()) and processes.is_alive(identity) is False

    monkeypatch.setattr(exclusion, "ABANDONED_SECONDS", math.inf)
    tracker.client.set_registered_model_tag(name, "lock.left", identity)
    assert publish(tracker, name, fast, by(2)).promoted
    assert not [key for key in tracker.client.get_registered_model(name).tags if key.startswith("lock.")]


def test_a_stalled_run_does_not_overwrite_a_faster_champion(tracker, name, fast, monkeypatch):
    monkeypatch.setattr(exclusion, "ABANDONED_SECONDS", 0.1)
    publish(tracker, name, fast.at("file:///1"))
    stalled = Tracker()

    def late(*args):
        del stalled.client.set_registered_model_alias
        assert publish(tracker, name, fast.at("file:///4"), speed(4)).promoted
        stalled.client.set_registered_model_alias(*args)

    stalled.client.set_registered_model_alias = late
    assert publish(stalled, name, fast.at("file:///2"), speed(2)).promotion.cause == "slower"
    assert set(Registry(tracker).aliases(name).values()) == {3}


def speed(ours):
    """The comparison of bundles whose URI is their speed."""
    return lambda champion_uri: by(ours / int(champion_uri.rpartition("/")[2]))(champion_uri)


@pytest.fixture(scope="module")
def server(database, tmp_path_factory):
    with tracking_server(database, tmp_path_factory.mktemp("artifacts")) as server:
        yield server


def test_racing_runs_leave_the_fastest(server, name, fast, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", server.url)
    monkeypatch.setattr(processes, "is_alive", lambda identity: None)  # as between machines
    monkeypatch.setattr(exclusion, "ABANDONED_SECONDS", math.inf)
    slow, quick, writing, go_on = Tracker(), Tracker(), threading.Event(), threading.Event()
    point, step_back = slow.client.set_registered_model_alias, quick.client.delete_registered_model_tag
    # The worst order: the slower run has checked, and its write arrives as late as the faster run lets it.
    slow.client.set_registered_model_alias = lambda *args: (writing.set(), go_on.wait(300), point(*args))
    quick.client.delete_registered_model_tag = lambda *args: (step_back(*args), go_on.set())
    with ThreadPoolExecutor(1) as pool:
        slower = pool.submit(publish, slow, name, fast.at("file:///1"), speed(1))
        assert writing.wait(300)
        faster = publish(quick, name, fast.at("file:///3"), speed(3))
        go_on.set()
    assert (slower.result().promotion.cause, faster.promotion.cause) == ("first", "faster")
    assert faster.promoted and tracking.resolve(f"models:/{name}@champion") == "file:///3"
    assert set(Registry(Tracker()).aliases(name).values()) == {faster.promotion.version}


def test_a_server_that_fails_and_returns(server, name, fast, monkeypatch, caplog):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", server.url.replace("://", "://me:p4ss@"))
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR", "0")
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_BACKOFF_JITTER", "0")
    tracker, server.unlucky = Tracker(), {"runs/create", "model-versions/create", "runs/log-batch"}
    first = publish(tracker, name, fast)
    assert first.promoted and not server.unlucky and len(Registry(tracker).versions(name)) == 1
    assert len(tracker.client.search_runs([tracker.reopen(first.mlflow_run_id).experiment_id])) == 1

    with monkeypatch.context() as outage:

        def compare_with(champion_uri):
            outage.setattr(server, "down", True)
            return by(3)(champion_uri)

        kept = publish(tracker, name, fast, compare_with, promotion_margin=1)
        assert (kept.promoted, kept.promotion.cause, outbox.waiting()) == (False, "pending", 1)
        with pytest.raises(TrackingError, match="503") as refusal:
            Tracker()
        assert tracking.recover(tracker) == []
    (delivered,) = tracking.recover(tracker)
    assert tracker.summary(kept.mlflow_run_id) == delivered
    # Timed anew, since the champion may have changed.
    assert delivered.promotion.cause == "not_faster" and delivered.promotion.speedup.pairs == 16
    assert not outbox.waiting() and refusal.value.__cause__ is None and first.mlflow_run_url.startswith("http://127")
    assert "p4ss" not in caplog.text + str(refusal.value) + kept.model_dump_json() + Path(kept.report).read_text()


def test_the_champion_serves_as_a_pyfunc_model(server, name, fast, monkeypatch, tmp_path):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", server.url)
    tracker = Tracker()
    summary = publish(tracker, name, fast)
    folder = Path(tracker.client.download_artifacts(summary.mlflow_run_id, "model", tmp_path))
    (wheel,) = folder.rglob("*.whl")
    assert sum(file.stat().st_size for file in folder.iterdir() if file.is_file()) < 5000
    for file in ("requirements.txt", "conda.yaml"):
        assert "apache-tvm==" in (text := (folder / file).read_text())
        assert re.findall(r"\S*tvmflow\S*", text) == [f"./{wheel.relative_to(folder)}"]
    carried = {"tvmflow/tracking/pyfunc.py", "tvmflow/flows/up.py", "tvmflow_runtime/native/tvmflow.h"}
    assert carried <= set(zipfile.ZipFile(wheel).namelist())
    signature = tracking.pyfunc.Description.load(folder).signature
    assert [(spec.name, spec.shape) for spec in signature.outputs] == [(OUTPUT, (1, 64, -1, 24))]

    inputs = {INPUT: models.normal(1, 64, 4, 24)}
    with scoring_server(f"models:/{name}@champion") as url:
        answer, refusal = (
            httpx.post(f"{url}/invocations", json={"inputs": {INPUT: array.tolist()}}, timeout=300)
            for array in (inputs[INPUT], models.normal(1, 64, 5, 24))
        )
    outputs = {key: np.array(value, np.float32) for key, value in answer.json()["predictions"].items()}
    models.assert_matches(outputs, network(), inputs)
    assert refusal.status_code == 400 and "no bucket" in refusal.text


def test_mlflow_serves_what_tvmflow_loads(tracker, name, fast, tmp_path):
    uri, alias = f"models:/{name}@champion", alias_of(fast.manifest.hardware)
    publish(tracker, name, fast.on(name="another processor").at("file:///elsewhere"))
    with pytest.raises(InputError, match="no champion for this machine"):
        served(uri)
    for number in "23":
        publish(tracker, name, copy_of(fast, tmp_path / number).like(source_sha256=number), by(1))
    assert served(uri).name == "3"
    # As a person would in MLflow's UI: with the plain alias, and then with the hardware's.
    for moved, number in [("champion", "2"), ("champion", "3"), (alias, "2")]:
        tracker.client.set_registered_model_alias(name, moved, number)
        assert served(uri).name == tvmflow.load(uri).folder.name == number
    assert (served(f"models:/{name}/3").name, served(f"{uri}-1t").name) == ("3", "2")
    assert publish(tracker, name, fast.like(source_sha256="3"), by(2)).promotion.cause == "held"
    assert int(tracker.client.get_model_version_by_alias(name, "champion").version) == 2

    # A model that is not tvmflow's is left to MLflow.
    tracker.client.create_registered_model(other := f"{name}-other")
    stored = tracker.client.get_model_version(name, "3")
    tracker.client.create_model_version(other, stored.source, stored.run_id)
    tracker.client.set_registered_model_alias(other, "champion", "1")
    assert served(f"models:/{other}@champion").name == "3"
