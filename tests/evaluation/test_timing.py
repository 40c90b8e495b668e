import copy
from itertools import groupby

import numpy as np
import onnx
import pytest

import tvmflow
from tests import models
from tvmflow import InputError, evaluation
from tvmflow.evaluation.timing import Timing, interleave


@pytest.fixture(scope="module")
def encoder():
    return tvmflow.compile(models.encoder(), dims={"n": [4, 9]}, threads=2)


def test_statistics():
    timing = Timing.of([[ms / 1e3 for ms in range(1, 51)], [ms / 1e3 for ms in range(51, 102)]])
    figures = timing.runs, timing.mean_ms, timing.std_ms, timing.p50_ms, timing.p90_ms, timing.p99_ms
    assert figures == pytest.approx((101, 51, 29.3002, 51, 91, 100), abs=1e-3)
    assert timing.turns_ms == pytest.approx((25.5, 76))


def test_contestants_take_turns_and_warm_up_runs_do_not_count():
    calls = []
    timings = interleave({name: lambda name=name: calls.append(name) for name in "abc"}, seconds=0)
    assert "".join(name for name, _ in groupby(calls)) == "abc" + "abc" + "bca" + "cab"
    assert all(timing.runs == 3 < calls.count(name) for name, timing in timings.items())


def test_a_benchmark_needs_only_the_bundle(encoder):
    result = evaluation.benchmark(tvmflow.load(encoder.folder), rivals={"champion": encoder}, bucket=1, seconds=0.03)
    assert set(result.timings) == {"tvmflow", "champion", "onnxruntime"}
    assert (result.threads, result.shapes["ids"], result.skipped) == (2, (1, 9), {})
    assert result.speedup("onnxruntime") == result.timings["onnxruntime"].p50_ms / result.timings["tvmflow"].p50_ms


@pytest.mark.parametrize("peer", evaluation.PEERS)
def test_a_peer_runs_the_same_model(encoder, peer):
    pytest.importorskip(peer)
    inputs = models.encoder_inputs(9)
    outputs = evaluation.PEERS[peer](encoder.original(), inputs, 2)()
    models.assert_matches({"y": outputs[0], "hidden": outputs[1]}, models.encoder(), inputs)


def test_unknown_peers_and_buckets_are_refused(encoder):
    with pytest.raises(InputError, match="unknown peer 'torch'; the peers are onnxruntime, openvino"):
        evaluation.benchmark(encoder, ["torch"])
    with pytest.raises(InputError, match="no bucket 2"):
        evaluation.profile(encoder, bucket=2)


def test_the_profile_accounts_for_every_call(encoder):
    profile = evaluation.profile(encoder, bucket=1, seconds=0.03)
    assert sum(kernel.calls for kernel in profile.kernels) == len(encoder.manifest.buckets[1].calls)
    assert sum(kernel.share for kernel in profile.kernels) == pytest.approx(1)
    assert sum(kernel.ms for kernel in profile.kernels) == pytest.approx(profile.total_ms)
    largest = max(profile.kernels, key=lambda kernel: kernel.gflops * kernel.ms)
    assert largest.gflops * largest.ms * 1e6 == pytest.approx(2 * 9 * 32 * 48, rel=0.1)
    assert largest.fraction_of_peak == pytest.approx(largest.gflops / profile.peak_gflops)
    assert largest.summary in str(profile)


def test_onnx_runtime_takes_unequal_axes_of_one_name(tmp_path):
    """As in PaddleOCR's direction classifier. The weights are in a file of their own."""
    model = models.parse("net(float[1, 3, n, n] x) => (float[1, 4, a, b] y) { y = Conv(x, w) }", w=(4, 3, 1, 1))
    inputs, whole = {"x": models.normal(1, 3, 4, 9)}, copy.deepcopy(model)
    onnx.save(model, tmp_path / "model.onnx", save_as_external_data=True, size_threshold=0)
    (y,) = evaluation.PEERS["onnxruntime"](tmp_path / "model.onnx", inputs, 1)()
    models.assert_matches({"y": y}, whole, inputs)


def test_onnx_runtime_takes_sizes_that_suit_only_the_branch_taken(tmp_path):
    """As in Silero, which has a network for each sampling rate."""
    model = models.parse(
        """net(float[1, n] x, bool short) => (float[1, 2] y) {
            y = If(short) <then_branch = a() => (float[1, 2] p) { p = MatMul(x, w) },
                           else_branch = b() => (float[1, 2] q) { q = MatMul(x, v) }>
        }""",
        w=(3, 2),
        v=(5, 2),
    )
    inputs = {"x": models.normal(1, 3), "short": np.array(True)}
    onnx.save(model, tmp_path / "model.onnx")
    models.assert_matches(
        {"y": evaluation.PEERS["onnxruntime"](tmp_path / "model.onnx", inputs, 1)()[0]}, model, inputs
    )
