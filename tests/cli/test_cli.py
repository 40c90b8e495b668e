"""The commands that need no server."""

import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import typer

from tests import CHECKOUT
from tests.flows import models
from tvmflow import records
from tvmflow.cli.app import app
from tvmflow.ops.job import Job
from tvmflow.ops.report import words
from tvmflow.ops.spelling import flag
from tvmflow.support import credentials


def test_help_and_refusals_load_nothing_heavy():
    code = (
        "import sys; from tvmflow.cli.app import run\n"
        "assert (run(['optimize', '--help']), run(['optimize', 'absent.onnx'])) == (0, 2)\n"
        "assert not {'numpy', 'onnx', 'tvm', 'prefect', 'mlflow', 'boto3'} & set(sys.modules)"
    )
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert "--budget" in result.stdout


@pytest.mark.slow
def test_a_flows_own_process_does_without_tvm():
    code = "import sys, tvmflow.flows.launch, tvmflow.flows.retune; assert not {'tvm', 'xgboost'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_every_job_key_is_a_flag_and_is_documented():
    commands = typer.main.get_command(app).commands
    optimize, retune = ({name for option in commands[c].params for name in option.opts} for c in ("optimize", "retune"))
    keys = [name for name in Job.model_fields if name not in ("model", "models", "schedule")]
    assert {flag(key) for key in keys} <= retune and retune - optimize == {"--patience"}
    docs = "".join(page.read_text() for page in (CHECKOUT / "docs").rglob("*.md"))
    assert [flag(key) for key in keys if not re.search(f"`--(no-)?{flag(key)[2:]}[ `]", docs)] == []


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("optimize", "give a MODEL or --job FILE"),
        ("optimize absent.onnx", "no such model: absent.onnx"),
        ("optimize --job absent.yaml", "cannot read the job file absent.yaml"),
        ("optimize --job small.onnx", "is not a job file"),
        ("optimize small.onnx --budgte 5", "--budget"),
        ("optimize small.onnx --budget soon", "--budget: 'soon' is not a duration"),
        ("optimize small.onnx --strategy magic", "xgb, ga, random, grid"),
        ("optimize small.onnx --threads 0", "--threads: should be greater than or equal to 1"),
        ("retune", "give a MODEL or --job FILE"),
        ("retune small.onnx --patience 0", "--patience"),
        ("up --job absent.yaml", "cannot read the job file"),
        ("up --prefect-port 70000", "--prefect-port"),
        ("optimize small.onnx --shape 1,16,64", "--shape: '1,16,64' has no name"),
        ("optimize small.onnx --records absent.jsonl", "no such log"),
        ("optimize small.onnx --out small.onnx/bundle", "is not a writable folder"),
        ("optimize small.onnx --weight 1 --weight 2", "one --weight for each MODEL"),
        ("tasks small.onnx --input-name nowhere", "nowhere"),
        ("tasks small.onnx --tasks 99", "99"),
        ("run . --inputs small.onnx", "is not an .npz file"),
        ("run .", "--inputs"),
        ("bench .", "is not a bundle"),
        ("bench . --against tensorrt", "unknown peer"),
        ("records list small.onnx", "small.onnx"),
        ("records import absent", "absent"),
        ("optimise", "optimize"),
    ],
)
def test_bad_input_gets_one_line_and_status_2(cli, model, home, command, message):
    status, out, err = cli(*shlex.split(command))
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert err.startswith("error: ") and message in err
    assert not (home / "prefect").exists()


def test_tasks_are_distinct_and_weighted(cli, model, tmp_path):
    one = json.loads(cli("tasks", model, "--ops", "conv1d", "--json").out)
    assert [(task["weight"], task["flops"], task["best"]) for task in one] == [
        (3, 2 * 64 * 16 * 16 * 3, None),
        (1, 2 * 64 * 16 * 16 * 5, None),
    ]
    other = models.vocoder(tmp_path / "other.onnx", channels=8)
    both = json.loads(cli("tasks", model, other, "--ops", "conv1d", "--json").out)
    assert [task["weight"] for task in both] == [6, 1, 1]
    shown = cli("tasks", model, "--tasks", one[1]["index"], "--show").out
    assert one[1]["summary"] in shown and one[0]["summary"] not in shown and f"Task {one[1]['index']}" in shown


def test_compile_run_and_bench(cli, tmp_path, home):
    model = models.vocoder(tmp_path / "mon modèle.onnx", length="n")
    status, out, _ = cli("compile", model, "--dim", "n=20,33", "--name", "../[red]x", "--out", "built", "--json")
    result = json.loads(out)
    assert status == 0 and result["verified"] and result["bundle"] == str(tmp_path / "built")
    assert result["tasks"]["default"] == result["tasks"]["total"] > 0
    assert result["store_uri"].startswith(f"{home.as_uri()}/store/bundles/red-x/")

    inputs = {"x": np.random.default_rng(1).standard_normal((1, 16, 33), np.float32)}
    np.savez("x.npz", **inputs)
    assert cli("run", result["store_uri"], "--inputs", "x.npz", "--outputs", "y.npz").status == 0
    (expected,) = onnxruntime.InferenceSession(model).run(None, inputs)
    assert np.abs(np.load("y.npz")["y"] - expected).max() <= 1e-4 * np.abs(expected).max()

    timed = json.loads(cli("bench", "built", "--seconds", "0.02", "--json").out)
    assert [benchmark["shapes"]["x"] for benchmark in timed["benchmarks"]] == [[1, 16, 20], [1, 16, 33]]
    assert timed["speedup_vs_onnxruntime"] == timed["latency_ms"]["onnxruntime"] / timed["latency_ms"]["tvmflow"]
    shown = cli("bench", "built", "--seconds", "0.02", "--inputs", "x.npz", "--profile").out
    assert "../[red]x is " in shown and "p99" in shown and "conv1d" in shown


def test_failed_verification_is_status_3(cli, model, home):
    status, _, err = cli("compile", model, "--rtol", "0", "--atol", "0", "--out", "built")
    assert status == 3 and "failed verification" in err
    assert not Path("built").exists() and not (home / "store/bundles").exists()


@pytest.mark.slow
def test_records_travel_between_stores(cli, model, monkeypatch, tmp_path):
    status, _, err = cli("compile", model, "--threads", 1, "--on-missing", "error")
    assert status == 2 and "no record for" in err and "conv1d" in err
    counts = json.loads(cli("compile", model, "--threads", 1, "--on-missing", "sample", "--json").out)["tasks"]
    assert counts["default"] == 0
    assert all(task["best_ms"] > 0 for task in json.loads(cli("tasks", model, "--threads", 1, "--json").out))
    best = json.loads(cli("records", "list", "--json").out)
    assert len(json.loads(cli("records", "list", "--all", "--json").out)) > len(best) == counts["total"]
    assert cli("records", "pick-best", "-o", "best.jsonl").status == 0

    monkeypatch.setenv("TVMFLOW_STORE", str(tmp_path / "another"))
    first, *others = records.read("best.jsonl")
    records.write("first.jsonl", [first])
    records.write("merged.jsonl", others)
    assert cli("records", "pick-best", "first.jsonl", "-o", "merged.jsonl").status == 0
    assert f"{len(best)} records, 0 failed" in cli("records", "list", "merged.jsonl").out
    reused = cli("compile", model, "--threads", 1, "--records", "merged.jsonl", "--on-missing", "error", "--json")
    built = json.loads(reused.out)
    lost = built["race"] and built["race"]["winner"] == "untuned"
    assert built["tasks"]["default" if lost else "reused"] == len(best)
    status, _, err = cli("compile", model, "--threads", 2, "--records", "merged.jsonl")
    assert status == 0 and "none of the given records applies" in err and "another thread count (1, not 2)" in err


@pytest.mark.parametrize(
    ("speedup", "verdict"),
    [(1.94, "1.9x faster than X"), (0.25, "4.0x slower than X"), (0.98, "about as fast as X (0.98x)")],
)
def test_the_verdict_is_plain(speedup, verdict):
    assert words.comparison(speedup, "X") == verdict


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("postgresql://me:p@ss@db:5432/x?password=y", "postgresql://db:5432/x"),
        ("at 'https://a:b@host/x' and s3://bucket/me@home", "at 'https://host/x' and s3://bucket/me@home"),
        ("(http://h/#/runs/1?workflowType=machine_learning)", "(http://h/#/runs/1?workflowType=machine_learning)"),
        ("http://h/?workflowType=machine_learning&key=k", "http://h/"),
        ("models:/net@champion", "models:/net@champion"),
        ("wrong key test-secret for test", "wrong key *** for test"),
        ("password open sesame! is refused", "password *** is refused"),
    ],
)
def test_credentials_are_not_shown(text, shown, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "postgresql://me:open%20sesame!@db/x")
    assert credentials.scrub(text) == shown
