"""The search and the lowered build, on real kernels. The layers' times are made up, since tests assert no speed."""

from dataclasses import replace

import numpy as np
import pytest

import tvmflow
from tests.models import normal
from tests.ops.accuracy import nets
from tvmflow import evaluation, kernels, targets
from tvmflow.evaluation.audit import audit
from tvmflow.evaluation.race_result import judge
from tvmflow.kernels.conv import Conv
from tvmflow.ops.accuracy import choice, lowering, offers, probe
from tvmflow.records import Lookup, Record
from tvmflow.store import open_store
from tvmflow.tuning import trial
from tvmflow_runtime import verification

SHARES = {"float32": 1.0, "int16": 0.7, "int8": 0.5}


@pytest.fixture(autouse=True)
def made_up_times(monkeypatch):
    measured = probe.Probe.layer_seconds

    def layer_seconds(self, example):
        return {layer: {name: SHARES[name] for name in own} for layer, own in measured(self, example).items()}

    monkeypatch.setattr(probe.Probe, "layer_seconds", layer_seconds)
    monkeypatch.setattr(offers, "formats_for", lambda task, _: ("int16", "int8") if isinstance(task, Conv) else ())
    monkeypatch.setattr(offers, "_MODEL_DOUBT", 100)


@pytest.mark.parametrize("lengths", [[48] * 5, pytest.param([48, 48, 56, 41, 48], marks=pytest.mark.slow)])
def test_each_layer_gets_what_it_can_bear_and_the_choice_is_repeated(lengths, tmp_path, monkeypatch):
    data = nets.samples(tmp_path / "data", lengths)
    options = {"threads": 1, "accuracy": "snr=25", "data": data, "general": len(set(lengths)) > 1}
    model = tvmflow.compile(nets.uneven(), **options)
    record = model.manifest.accuracy
    assert record.formats == {"first": "int8", "touchy": "int16", "last": "int8"}
    assert (record.goal, record.samples, record.held_out) == ({"snr": 25}, 3, True) and record.measured["snr"] > 25

    checked = evaluation.verify(model)
    assert checked == verification.verify(model) and checked.passed and checked.measured == record.measured
    fresh = audit("m", model, {"x": normal(1, 2 * lengths[2] - 48, 256, seed=5)}, tvmflow.load).verification
    assert fresh.passed and 25 < fresh.measured["snr"] < 60
    model.manifest = replace(model.manifest, verification=replace(checked, goal={"snr": 70}))
    with pytest.raises(tvmflow.VerificationError, match=r"for a goal of snr 70.0 dB"):
        audit("m", model, None, tvmflow.load)

    # A stored choice is taken with no search, but checked like any other.
    [key] = open_store().list(choice.FOLDER)
    too_rough = choice.FormatChoice(formats=dict.fromkeys(record.formats, "int8"), fallbacks=(record.formats,))
    too_rough.save(open_store(), key)
    monkeypatch.delattr(probe, "build")
    assert tvmflow.compile(nets.uneven(), **options).manifest.accuracy == record


@pytest.fixture
def fixed(tmp_path):
    return {"threads": 1, "general": False, "data": nets.samples(tmp_path / "data", [48] * 4)}


def test_a_goal_that_cannot_be_met_gives_the_float_build(fixed, caplog):
    model = tvmflow.compile(nets.uneven(), accuracy="snr=105", **fixed)
    assert not model.manifest.accuracy.formats and "cannot be met" in model.manifest.accuracy.reason
    assert "stays in float32" in caplog.text
    assert evaluation.verify(model).passed and not model.manifest.verification.goal


def test_a_metric_of_the_users_own(fixed):
    def closeness(outputs, expected, names):
        assert len(names) == len(outputs) and names[0].endswith(".npz")
        return -max(np.abs(got["y"] - wanted["y"]).max() for got, wanted in zip(outputs, expected, strict=True))

    manifest = tvmflow.compile(nets.uneven(), accuracy="metric=-0.5", metric=closeness, **fixed).manifest
    assert manifest.accuracy.formats and manifest.accuracy.metric_name == "closeness"
    assert -0.5 <= manifest.accuracy.measured["metric"] < 0
    assert manifest.verification.goal["snr"] == pytest.approx(manifest.accuracy.measured["snr"] - 1, abs=0.1)


def test_the_untuned_build_may_win(fixed, monkeypatch):
    def other_than_default(self, task, *_):
        hardware = targets.host(1)
        if getattr(task, "numbers", None) == "int8":
            return Record.of(task, hardware, kernels.candidates(task, hardware)[1], seconds=[1e-3], relative=0.5)

    monkeypatch.setattr(Lookup, "best", other_than_default)
    monkeypatch.setattr(lowering, "race", lambda *_: judge([(2, 1)]))
    model = tvmflow.compile(nets.uneven(), accuracy="snr=25", **fixed)
    assert model.manifest.accuracy.formats and model.manifest.task_counts["reused"] == 0
    assert (model.folder / "records.jsonl").read_text() and evaluation.verify(model).passed


def _wrong(site, candidate, digest, *_):
    return trial.Checked(candidate, digest, 0.01, ())


def test_a_kernel_that_misses_its_own_arithmetic_fails_the_build(fixed, monkeypatch):
    monkeypatch.setattr(trial, "check", _wrong)
    with pytest.raises(tvmflow.VerificationError, match="does not match its own arithmetic"):
        tvmflow.compile(nets.uneven(), accuracy="snr=10", **fixed)
