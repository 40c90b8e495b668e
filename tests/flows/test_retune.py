"""What a retune notices, and when it rests."""

import json
import time
from collections import Counter
from dataclasses import replace
from importlib import metadata
from pathlib import Path
from types import SimpleNamespace

import onnx
import pytest

from tests.flows import models
from tests.flows.api import Prefect, mlflow_runs, trials
from tests.ops.accuracy import nets
from tvmflow.ops.accuracy import choice
from tvmflow.ops.job import Job
from tvmflow.ops.promotion.rule import Decision
from tvmflow.ops.retuning.history import RetuneHistory
from tvmflow.ops.stages import StoredModel
from tvmflow.records import Lookup
from tvmflow.store import open_store
from tvmflow.support.errors import UnsupportedError
from tvmflow_runtime.hardware import Hardware

CACHES = {"l1_bytes": 1 << 15, "l2_bytes": 1 << 19, "l3_bytes": 1 << 23}
HARDWARE = Hardware(name="A", triple="x86_64-pc-linux-gnu", cpu="haswell", features=("avx2",), threads=1, **CACHES)
NO_RECORDS = Lookup({}, [], Counter())


def test_a_job_is_retuned_until_nothing_is_gained_and_again_for_new_weights(command, tiny, servers, prefect_url):
    # No challenger can win by this margin.
    job = (
        "{model: tiny.onnx, name: patient, threads: 1, trials: 2, strategy: random, promotion_margin: 0.99, out: built}"
    )
    Path("job.yaml").write_text(job)

    def retune():
        status, out, err = command("retune", "--job", "job.yaml", "--patience=1", "--json")
        assert status == 0, err
        return json.loads(out)

    first = retune()
    tried = len(trials())
    second = retune()
    assert (first["promoted"], second["promoted"], second["retune"]["action"]) == (True, False, "search")
    assert Path("built/manifest.json").read_bytes() == open_store(first["store_uri"]).get("manifest.json")
    assert len({(record.task_key, record.candidate) for record in trials()}) == len(trials()) > tried

    tried, rested = len(trials()), retune()
    assert (rested["retune"]["action"], rested["promoted"], rested["trials"]["measured"]) == ("rest", False, 0)
    assert rested["store_uri"] == first["store_uri"] and len(mlflow_runs("patient")) == 2 and len(trials()) == tried
    assert Path("built/lib.so").read_bytes() == open_store(first["store_uri"]).get("lib.so")
    prefect = Prefect(prefect_url)
    assert prefect.finished_tasks(rested["flow_run_id"], "extract-patient") == ["import-patient", "extract-patient"]
    assert "nothing has changed" in prefect.artifacts(rested["flow_run_id"])["patient-summary"]["data"]

    models.dense(tiny, seed=1)
    changed = retune()
    assert changed["retune"]["changes"] == ["model"] and changed["promoted"]


@pytest.mark.slow
def test_a_retune_goes_on_from_the_stored_number_formats(command, servers, tmp_path):
    onnx.save(nets.uneven(), "net.onnx")
    nets.samples(tmp_path / "data", [48] * 4)
    job = {"model": "net.onnx", "name": "rough", "threads": 1, "trials": 2, "data": "data", "accuracy": "snr=25"}
    Path("job.yaml").write_text(json.dumps(job | {"general": False}))
    records = []
    for _ in range(2):
        status, out, err = command("retune", "--job", "job.yaml", "--json")
        assert status == 0, err
        records.append(json.loads(out)["accuracy"])
    assert all(record["formats"] and record["measured"]["snr"] >= 25 for record in records)
    assert len(list(open_store().list(choice.FOLDER))) == 1


def test_a_slower_build_of_new_weights_is_both_a_promotion_and_a_regression(monkeypatch):
    from tvmflow.tasks import events

    emitted = []
    monkeypatch.setattr(events, "_emit", lambda event, *_: emitted.append(event))
    decision = Decision(promoted=True, regression=True, cause="changed_model", reason="")
    events.decided(SimpleNamespace(promotion=decision, name="net", flow_run_id="", mlflow_run_id=""))
    assert emitted == ["tvmflow.promotion", "tvmflow.regression"]


def test_a_run_of_another_container_is_closed_once_it_has_gone_silent(prefect_url):
    from tvmflow.flows import client, recovery

    prefect = Prefect(prefect_url)
    flow = prefect.post("/flows/", name="retune")["id"]
    labels = [{recovery.PROCESS: "0.elsewhere.1.0/7/7", recovery.HEARTBEAT: int(time.time()) - age} for age in (0, 999)]
    runs = [prefect.post("/flow_runs/", flow_id=flow, labels=own, state={"type": "RUNNING"})["id"] for own in labels]
    with client.connected(prefect_url) as connection:
        recovery.close_dead_runs(connection)
    assert list(map(prefect.state, runs)) == ["RUNNING", "CRASHED"]
    prefect.post(f"/flow_runs/{runs[0]}/set_state", state={"type": "COMPLETED"})


def retune(hardware=HARDWARE, weights="a", found=NO_RECORDS, champion=True, outcome=None, **keys):
    """The plan of a retune, which is then recorded as carried out."""
    job = Job(**{"model": "net.onnx", "patience": 2} | keys)
    model = StoredModel(spec=job.specs[0], uri="", source_sha256=weights, buckets=({"x": (1,)},))
    history = RetuneHistory(open_store(), job, [model], hardware)
    plan = history.plan(found, champion)
    summary = {"promoted": False, "promotion": None, "stop_reason": "the budget is spent"} | (outcome or {})
    if plan.action != "rest":
        history.record(plan, found, [SimpleNamespace(**summary)])
    return plan.action, *plan.changes


def test_patience_counts_only_whole_searches_in_a_row():
    pending = {"promotion": SimpleNamespace(cause="pending")}
    outcomes = [None, {"promoted": True}, None, {"stop_reason": "interrupted"}, pending, None, None]
    assert [retune(outcome=outcome) for outcome in outcomes] == [("search",)] * 6 + [("rest",)]
    assert retune(schedule="1h", out="elsewhere", model="moved/net.onnx") == ("rest",)
    assert retune(patience=3) == ("search",)


@pytest.mark.parametrize(("keys", "then"), [({}, "rest"), ({"trials_per_task": 4}, "search")])
def test_an_exhausted_search_rests_at_once(keys, then):
    retune(outcome={"stop_reason": "nothing is left to try"}, **keys)
    assert retune(**keys) == (then,)


def test_each_change_wakes_a_resting_job(monkeypatch):
    def until_rest(**change):
        return [retune(**change) for _ in range(3)]

    def woken(change):
        return [("search", change), ("search",), ("rest",)]

    until_rest()
    assert until_rest(hardware=replace(HARDWARE, name="B")) == woken("hardware")
    assert retune() == ("rest",)
    assert retune(champion=False) == ("build", "champion")
    better = SimpleNamespace(winners={"task": SimpleNamespace(candidate="winograd")})
    assert [retune(found=better), retune(found=better)] == [("build", "records"), ("rest",)]
    assert until_rest(weights="b") == woken("model")
    assert until_rest(weights="b", budget="1h") == woken("job")
    version = metadata.version
    monkeypatch.setattr(metadata, "version", lambda name: "0.28" if name == "apache-tvm" else version(name))
    assert until_rest(weights="b", budget="1h") == woken("tvm")


def test_a_damaged_history_is_replaced_and_a_newer_one_refused():
    retune(trials=0)
    (key,) = open_store().list("retunes/")
    assert set(json.loads(open_store().get(key))) == {"format", "basis", "fruitless", "exhausted"}
    open_store().put(key, b"[")
    assert [retune(trials=0), retune(trials=0)] == [("search",), ("rest",)]
    open_store().put(key, b'{"format": 2}')
    with pytest.raises(UnsupportedError, match="format 2"):
        retune()
