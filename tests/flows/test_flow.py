"""The flow, on a real Prefect server and MLflow database."""

import json
import logging
import traceback
from pathlib import Path

import onnx
import pytest

import tvmflow
import tvmflow.tuning
from tests.flows import models
from tests.flows.api import Prefect, mlflow, mlflow_runs
from tests.flows.forks import wait_for
from tests.servers import free_ports
from tvmflow import records
from tvmflow.store import open_store

pytestmark = pytest.mark.usefixtures("servers")


def test_optimize_on_s3(command, model, s3_uri, prefect_url, monkeypatch):
    monkeypatch.setenv("TVMFLOW_STORE", s3_uri)
    onnx.helper.set_model_props(source := onnx.load(model), {"rate": "22050"})
    open_store().put("given/net.onnx", source.SerializeToString())
    Path("voice.json").write_text("{}")
    options = ["--threads", 1, "--trials", 10, "--trials-per-round", 4, "--strategy", "random"]
    options += ["--include", "voice.json"]
    status, out, err = command("optimize", f"{s3_uri}/given/net.onnx", *options, "--json", "--out", "built")
    assert status == 0, err
    summary = json.loads(out)
    assert summary["verified"] and summary["promoted"] and summary["trials"] == {"measured": 10, "failed": 0}
    race = summary["race"]
    assert summary["tasks"]["default" if race and race["winner"] == "untuned" else "tuned"] == summary["tasks"]["total"]
    assert summary["speedup_vs_onnxruntime"] == summary["latency_ms"]["onnxruntime"] / summary["latency_ms"]["tvmflow"]
    assert 0 < summary["seconds"]["tuning"] < summary["seconds"]["total"]
    assert err.startswith("tvmflow optimize net\n") and "ONNX Runtime" in err and summary["bundle"] in err

    stored = [key.rpartition("/")[2] for key in open_store(summary["store_uri"]).list()]
    assert summary["store_uri"].startswith(f"{s3_uri}/bundles/net/")
    assert {"lib.so", "code.ro", "records.jsonl", "manifest.json"} <= set(stored)
    manifest = tvmflow.load(summary["store_uri"]).manifest
    assert manifest == tvmflow.load("built").manifest
    assert manifest.metadata == {"rate": "22050"} and tvmflow.load("built").file("voice.json").read_text() == "{}"
    assert sum(not record.confirmed and not record.failure for record in records.from_store(open_store())) == 10

    prefect = Prefect(prefect_url)
    names = prefect.finished_tasks(summary["flow_run_id"], "publish-net")
    steps = ["import-net", "extract-net", "check-net", "pick_best", "compile-net", "verify-net", "benchmark-net"]
    assert [name for name in names[:-1] if not name.startswith("task-")] == steps
    assert sum(name.endswith("-round-1") for name in names) == summary["tasks"]["total"]
    assert any(name.endswith("-conv1d-round-2") for name in names)
    shown = prefect.artifacts(summary["flow_run_id"])
    assert shown["progress"]["data"] == 100 and shown["net-tasks"]["data"].count("conv1d") == 2
    assert summary["mlflow_run_id"] in shown["net-summary"]["data"] and "ONNX Runtime" in shown["net-summary"]["data"]
    assert "tune: 10 trials" in prefect.log(summary["flow_run_id"])

    run = mlflow().get_run(summary["mlflow_run_id"])
    params, metrics, tags = run.data.params, run.data.metrics, run.data.tags
    assert (run.info.status, mlflow().get_experiment(run.info.experiment_id).name) == ("FINISHED", "net")
    assert (params["strategy"], params["threads"], params["model_sha256"]) == ("random", "1", manifest.source_sha256)
    assert (params["hardware.cpu"], params["version.tvm"]) == (manifest.hardware.cpu, manifest.versions["tvm"])
    for name in ("speedup_vs_onnxruntime", "relative_error"):
        assert metrics[name] == summary[name]
    assert metrics["speedup_vs_untuned"] == pytest.approx(race["speedup"] if race else float("nan"), nan_ok=True)
    assert metrics["latency_ms.tvmflow.p99"] >= metrics["latency_ms.tvmflow"] == summary["latency_ms"]["tvmflow"]
    assert (tags["store_uri"], tags["flow_run_id"]) == (summary["store_uri"], summary["flow_run_id"])
    assert tags["flow_run_url"].endswith(summary["flow_run_id"])
    curve = mlflow().get_metric_history(run.info.run_id, "tuning.objective_ms")
    assert len(curve) > 1 and max(point.step for point in curve) == 10
    assert not Path("mlruns").exists()


@pytest.mark.slow
def test_models_share_their_tasks_under_a_custom_objective(model, tmp_path):
    other = models.vocoder(tmp_path / "other.onnx", channels=8)
    job = tvmflow.Job(
        models=[model, {"model": other, "weight": 100}], threads=1, trials=9, ops="conv1d", strategy="random"
    )
    first, second = tvmflow.optimize(job, objective=lambda seconds: seconds["small"])

    assert (first.name, second.name, first.flow_run_id) == ("small", "other", second.flow_run_id)
    assert first.mlflow_run_id != second.mlflow_run_id
    for summary in (first, second):
        assert summary.tasks["tuned"] == (0 if summary.race and summary.race.winner == "untuned" else 2)
    small_keys, other_keys = (
        {kernel.task_key for kernel in tvmflow.load(summary.bundle).manifest.kernels if kernel.op == "conv1d"}
        for summary in (first, second)
    )
    assert len(small_keys & other_keys) == 1
    # Despite its weight, what only the other model runs is timed once and never searched.
    assert len(list(records.from_store(open_store(), other_keys - small_keys))) == 1


@pytest.mark.slow
def test_a_failed_job_does_not_stop_the_others(command, model, tiny, prefect_url):
    Path("jobs.yaml").write_text(
        "threads: 1\n"
        "jobs:\n"
        "- {model: small.onnx, name: too-strict, rtol: 0, atol: 0, trials: 4}\n"
        "- {model: small.onnx, name: unrecorded, trials: 0, on_missing: error}\n"
        "- {model: tiny.onnx, name: '[<b>fine](x)', trials: 0}\n"
    )
    status, out, err = command("optimize", "--job", "jobs.yaml", "--json")
    assert status == 3 and "too-strict failed verification" in err and "no record for" in err
    (summary,) = json.loads(out)
    assert summary["name"] == "[<b>fine](x)" and summary["tasks"]["default"] == summary["tasks"]["total"]
    # The untuned build was checked first, so nothing was searched.
    assert not list(records.from_store(open_store()))
    (failed,) = mlflow_runs("too-strict")
    assert failed.info.status == "FAILED" and "failed verification" in failed.data.tags["error"]
    prefect = Prefect(prefect_url)
    (event,) = wait_for(lambda: prefect.events("tvmflow.", failed.data.tags["flow_run_id"]))
    assert (event["event"], event["resource"]["prefect.resource.id"]) == ("tvmflow.failure", "tvmflow.model.too-strict")
    assert "failed verification" in event["payload"]["text"]
    shown = prefect.artifacts(summary["flow_run_id"])["b-fine-x-summary"]["data"]
    assert "fine" in shown and "<b>" not in shown and "](x)" not in shown


@pytest.mark.slow
def test_a_slower_build_is_a_regression(command, model, prefect_url):
    """Stock lowering is several times slower than the families on this model."""
    options = [model, "--name=slower", "--threads=1", "--trials=0", "--json"]
    models.vocoder(model, length=4096)
    assert json.loads(command("optimize", *options).out)["promoted"]
    summary = json.loads(command("optimize", *options, "--kernels=stock").out)
    prefect = Prefect(prefect_url)
    assert "challenge-slower" in prefect.finished_tasks(summary["flow_run_id"], "publish-slower")
    events = wait_for(lambda: prefect.events("tvmflow.", summary["flow_run_id"]))
    assert [(event["event"], event["payload"]["reason"]) for event in events] == [
        ("tvmflow.regression", summary["promotion"]["reason"])
    ]


def test_credentials_reach_neither_prefect_nor_mlflow_nor_the_caller(tiny, prefect_url, monkeypatch):
    secret = "hunter2-hunter2"
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", secret)

    def careless_library(*arguments, **options):
        logging.getLogger("tvmflow").warning("trying https://me:other-password@files.invalid/?key=signature")
        raise RuntimeError(f"the key {secret} is refused") from ConnectionError("s3://me:other-password@bucket")

    monkeypatch.setattr(tvmflow.tuning, "records_for_compile", careless_library)
    with pytest.raises(RuntimeError, match=r"the key \*\*\* is refused") as raised:
        tvmflow.optimize(tvmflow.Job(model=tiny, name="secretive", trials=0, out=tiny.parent / secret))
    prefect = Prefect(prefect_url)
    (run,) = prefect.runs("secretive")
    events = wait_for(lambda: prefect.events("tvmflow.failure", run["id"]))
    tasks = wait_for(lambda: [task for task in prefect.tasks(run["id"]) if task["state_type"] == "FAILED"])
    log = prefect.log(run["id"])
    assert "trying https://files.invalid/" in log and "careless_library" in log
    seen = str([run, events, tasks, log, mlflow_runs("secretive"), traceback.format_exception(raised.value, limit=0)])
    assert not any(word in seen for word in (secret, "other-password", "signature"))


@pytest.mark.slow
def test_stock_records_go_to_metaschedule_and_back(command, model, monkeypatch, tmp_path):
    options = [model, "--threads", 1, "--kernels", "stock"]
    assert command("optimize", *options, "--tasks", 0, "--trials", 3, "--strategy", "random").status == 0
    exported = command("records", "export", "-o", "database")
    assert exported.status == 0 and Path("database/database_tuning_record.json").read_text()

    monkeypatch.setenv("TVMFLOW_STORE", str(tmp_path / "another"))
    assert command("records", "import", "database", "--threads", 1).status == 0
    tasks = json.loads(command("tasks", *options, "--json").out)
    assert [task["best"] is not None for task in tasks] == [True, False, False]


@pytest.mark.parametrize(("variable", "name"), [("PREFECT_API_URL", "Prefect"), ("MLFLOW_TRACKING_URI", "MLflow")])
def test_a_dead_server_is_found_before_the_search(cli, model, monkeypatch, variable, name):
    monkeypatch.setenv(variable, f"http://me:secret@127.0.0.1:{free_ports(1)[0]}/api")
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    status, out, err = cli("optimize", model)
    assert (status, out, err.count("\n")) == (1, "", 1)
    assert name in err and "127.0.0.1" in err and "secret" not in err
