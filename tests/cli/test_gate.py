"""`tvmflow bench` as a gate for CI, and the promotion of the bundle that has passed it."""

import json
import shlex
import shutil
from dataclasses import replace

import numpy as np
import onnx
import pytest

import tvmflow
from tests import models
from tests.tracking.conftest import Build, database, empty_tracking_database, name, publish, tracker  # noqa: F401
from tvmflow import evaluation
from tvmflow.evaluation import peers, timing
from tvmflow.ops.promotion import comparison
from tvmflow.ops.promotion.difference import difference

# ruff: noqa: F811
QUICK = "--seconds=0.01"


@pytest.fixture(autouse=True)
def _short_turns(monkeypatch):
    monkeypatch.setattr(comparison, "_TURN_SECONDS", 0.0005)
    monkeypatch.setattr(timing, "_REWARM_SECONDS", 0)


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    """The outputs of the second are 1% larger."""

    def build(scale):
        model = models.parse("net(float[n, 16] x) => (float[n, 8] y) { y = MatMul(x, w) }", w=(16, 8))
        (weights,) = model.graph.initializer
        weights.CopyFrom(onnx.numpy_helper.from_array(onnx.numpy_helper.to_array(weights) * np.float32(scale), "w"))
        out = tmp_path_factory.mktemp("bundle")
        return tvmflow.compile(model, dims={"n": [2, 5]}, threads=1, general=False, out=out)

    return build(1), build(1.01)


def test_a_missed_limit_is_status_4_and_the_json_says_why(cli, pair):
    bundle = pair[0].folder
    status, out, _ = cli("bench", bundle, QUICK, "--max-latency=10s", "--min-speedup=0.0001x")
    assert status == 0 and out.count("met: ") == 4

    status, out, err = cli("bench", bundle, QUICK, "--max-latency=10s", "--min-speedup=100000", "--json")
    result = json.loads(out)
    checks = result["gate"]["checks"]
    assert (status, result["gate"]["passed"], result["verified"]) == (4, False, True)
    assert [(c["limit"], c["shapes"]["x"][0], c["wanted"], c["passed"]) for c in checks] == [
        *(("max_latency_ms", n, 10_000, True) for n in (2, 5)),
        *(("min_speedup", n, 100_000, False) for n in (2, 5)),
    ]
    times = result["benchmarks"][1]["timings"]
    assert checks[3]["measured"] == times["onnxruntime"]["p50_ms"] / times["tvmflow"]["p50_ms"]
    assert checks[3]["reason"] in err and "median" not in err

    status, _, err = cli("bench", bundle, QUICK, "--against=none", "--max-latency=0.000001ms")
    assert status == 4 and "at x=5x16 the median is" in err and "over the limit" in err


def test_a_peer_that_fails_at_any_size_is_reported_and_passes_no_gate(cli, pair, monkeypatch):
    def choosy(path, inputs, threads):
        if len(inputs["x"]) == 5:
            raise RuntimeError("five is\nunlucky")
        return peers.onnxruntime(path, inputs, threads)

    monkeypatch.setitem(peers.PEERS, "onnxruntime", choosy)
    status, out, err = cli("bench", pair[0].folder, QUICK, "--min-speedup=0.0001", "--json")
    result = json.loads(out)
    assert (status, result["peer_failures"]) == (4, {"onnxruntime": "at x=5x16, five is unlucky"})
    assert [check["passed"] for check in result["gate"]["checks"]] == [True, False]
    assert "warning: onnxruntime cannot run this model: at x=5x16, five is unlucky" in err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--max-latency 20", "with its unit"),
        ("--max-latency 0ms", "with its unit"),
        ("--max-latency soon", "with its unit"),
        ("--min-speedup nan", "a factor above 0"),
        ("--min-speedup 0", "a factor above 0"),
        ("--min-speedup 2 --against none", "needs a peer"),
        ("--against ./absent", "absent"),
        ("--against a/ --against b/", "one other bundle"),
    ],
)
def test_a_gate_that_could_not_fail_is_refused(cli, pair, options, message):
    status, out, err = cli("bench", pair[0].folder, *shlex.split(options))
    assert (status, out) == (2, "") and message in err


def test_two_bundles_race(cli, pair, encoder):
    old, new = (model.folder for model in pair)
    status, out, _ = cli("bench", new, "--against", old, QUICK, "--min-speedup=1000", "--json")
    result = json.loads(out)
    against = result["against"]
    assert status == 4 and list(result["latency_ms"]) == ["tvmflow"]
    assert [race["shapes"]["x"] for race in against["races"]] == [[2, 16], [5, 16]]
    assert [(c["against"], c["measured"]) for c in result["gate"]["checks"]] == [
        (str(old), race["speedup"]["median"]) for race in against["races"]
    ]
    assert against["difference"]["relative_error"] == pytest.approx(0.01, rel=1e-3)
    assert against["difference"]["measured"] == pytest.approx({"snr": 40, "cosine": 1, "top1": 1}, rel=1e-3)

    np.savez("x.npz", x=models.normal(5, 16))
    status, out, _ = cli("bench", old, "--against", old, "--against=onnxruntime", "--inputs=x.npz", QUICK)
    assert status == 0 and "the outputs are equal on 1 sample" in out and "ONNX Runtime" in out
    status, _, err = cli("bench", old, "--against", encoder.folder, QUICK)
    assert status == 2 and "no bucket suits both" in err


def test_outputs_that_cannot_be_compared_are_named(pair):
    inputs = [{"x": np.full((2, 16), np.nan, np.float32)}]
    assert difference(*pair, inputs).relative_error == 0

    class Zeros:
        manifest = pair[0].manifest

        def run(self, inputs, seed):
            return {"y": np.zeros((2, 8), np.float32)}

    found = difference(pair[0], Zeros(), inputs)
    assert found.relative_error is None and "the output 'y' differs" in str(found)


def test_a_bundle_from_ci_is_promoted(cli, pair, tracker, name, home, tmp_path):
    old, new = pair
    ours = publish(tracker, name, Build(old.folder.as_uri(), old.manifest, (evaluation.benchmark(old, seconds=0),)))
    (shutil.copytree(new.folder, tmp_path / "built") / "secrets.env").write_text("not the bundle's")
    status, out, err = cli("promote", name, "built", "--json")
    assert status == 0, err
    decision = json.loads(out)
    assert (decision["cause"], decision["version"], decision["champion_version"]) == ("manual", 2, 1)
    assert decision["difference"]["relative_error"] == pytest.approx(0.01, rel=1e-3)
    assert json.loads(cli("promote", name, "built", "--json").out)["version"] == 2

    shutil.rmtree("built")
    champion = tvmflow.load(f"models:/{name}@champion")
    assert champion.manifest == new.manifest and champion.folder.is_relative_to(home)
    assert not (champion.folder / "secrets.env").exists()
    (listed,) = json.loads(cli("champions", name, "--json").out)
    assert (listed["buckets"], listed["general"]) == ([{"x": [2, 16]}, {"x": [5, 16]}], None) and listed["latency_ms"]
    assert "x=2x16; x=5x16" in cli("champions", name).out
    first, run = (tracker.client.get_run(run_id) for run_id in (ours.mlflow_run_id, listed["mlflow_run_id"]))
    assert (run.data.params.keys(), run.data.metrics.keys()) == (first.data.params.keys(), first.data.metrics.keys())
    assert run.info.status == "FINISHED" and tracker.summary(run.info.run_id).promoted

    # A run's promotion of new weights has the figure too.
    rebuilt = Build(old.folder.as_uri(), old.manifest, ours.benchmarks)
    summary = publish(tracker, name, rebuilt, lambda uri: comparison.compare_bundles(rebuilt.uri, uri, 100))
    assert summary.promotion.cause == "changed_model" and "differ by up to 9.9e-03" in summary.promotion.reason
    recorded = tracker.client.get_run(summary.mlflow_run_id).data.metrics["difference_vs_champion"]
    tag = json.loads(tracker.client.get_model_version(name, "3").tags["difference"])
    assert recorded == tag["relative_error"] == pytest.approx(0.01 / 1.01, rel=1e-3) and tag["version"] == 2


def test_only_a_whole_and_verified_bundle_is_promoted(cli, pair, tracker, name, tmp_path):
    manifest, folder = pair[0].manifest, shutil.copytree(pair[0].folder, tmp_path / "built")
    foreign = replace(manifest, hardware=replace(manifest.hardware, name="another processor"))
    replace(foreign, verification=None).write(folder)
    status, _, err = cli("promote", name, "built")
    assert status == 2 and "has never been verified" in err
    manifest.write(folder)
    weights = (folder / "weights.bin").read_bytes()
    (folder / "weights.bin").write_bytes(bytes(len(weights)))
    status, _, err = cli("promote", name, "built")
    assert status == 2 and "weights.bin" in err and "no model" in cli("champions", name).err

    (folder / "weights.bin").write_bytes(weights)
    foreign.write(folder)
    status, out, err = cli("promote", name, "built")
    assert status == 0 and "is version 1" in out and "which this machine is not" in err
