"""Inexact kernels must leave a margin, also on quiet samples, and only the layers at fault give way."""

import contextlib

import numpy as np
import pytest

import tvmflow
from tests import models
from tvmflow import VerificationError, evaluation, kernels, targets
from tvmflow.compiler import frontend
from tvmflow.compiler.options import DEFAULT_OPTIONS
from tvmflow.compiler.planning.choices import PlanConfig, choose
from tvmflow.compiler.planning.program import extract_tasks, make_programs
from tvmflow.ops.verified.margin import MARGIN
from tvmflow.ops.verified.step_back import StepBack
from tvmflow.records import Record, lookup
from tvmflow.targets import host

CONV = models.parse(
    "g(float[1, 32, 24, 24] x) => (float[1, 32, 24, 24] y) { y = Conv<pads = [1, 1, 1, 1]>(x, w) }", w=(32, 32, 3, 3)
)


def _by_layer(manifest):
    levels = {kernel.symbol: kernel.inexactness for kernel in manifest.kernels}
    return {call.name: levels[call.symbol] for call in manifest.buckets[0].calls}


@pytest.mark.parametrize("runs_here", [True, False])
def test_a_build_that_only_just_passes_steps_back(monkeypatch, runs_here):
    loose = tvmflow.compile(CONV, threads=1, rtol=1e-2).manifest
    assert loose.max_inexactness is None
    rtol = 1.5 * loose.verification.relative_error
    if not runs_here:
        monkeypatch.setattr(targets, "obstacle", lambda hardware, where: "built for another machine")
    tight = tvmflow.compile(CONV, threads=1, rtol=rtol, atol=0)
    exact = tvmflow.compile(CONV, threads=1, rtol=rtol, atol=0, opt_level=2)
    floor = evaluation.verify(exact).worst.excess
    assert evaluation.verify(tight).worst.excess <= floor + MARGIN * (1 - floor) < 1 / 1.5
    assert sum(_by_layer(tight.manifest).values()) < sum(_by_layer(loose).values())


@pytest.mark.parametrize("factor", [0.2, 1e-4])
def test_only_the_layer_that_makes_the_error_gives_way(factor):
    widths = [64, 72, 80, 88, 96]
    layers = " ".join(f"[c{n}] x{n + 1} = Conv<pads = [1, 1, 1, 1]>(x{n}, w{n})" for n in range(4))
    weights = {f"w{n}": (widths[n + 1], widths[n], 3, 3) for n in range(4)}
    model = models.parse(f"g(float[1, 64, 24, 24] x0) => (float[1, 96, 24, 24] x4) {{ {layers} }}", **weights)
    hardware = host(1)
    programs = make_programs(frontend.import_model(model), hardware, DEFAULT_OPTIONS)

    def levels(config):
        choices = config.choices(programs, hardware)
        return {step.name: choices[step.task].inexactness for step in programs[0].instructions}

    before = levels(PlanConfig())
    stricter = StepBack(hardware, lambda config: levels(config)["c2"] ** 2).stricter(PlanConfig(), programs, factor)
    after = levels(stricter)
    assert all(before[f"c{n}"] for n in range(4))
    assert after.pop("c2") <= factor * before.pop("c2")
    assert after == before


def test_under_a_bound_a_poor_record_gives_way_to_a_promising_default():
    hardware = host(1)
    task = next(t for t in extract_tasks(frontend.import_model(CONV), hardware) if t.op == "conv2d")
    fastest, exact = kernels.default(task, hardware), kernels.default(task, hardware, 0)
    bound = kernels.inexactness(task, fastest) / 1.1

    def chosen(relative):
        given = [Record.of(task, hardware, c, seconds=[r], relative=r) for c, r in ((fastest, 1), (exact, relative))]
        return choose(task, hardware, lookup([task], hardware, given=given), bound).candidate

    assert chosen(1.01) == exact
    assert chosen(9) == kernels.default(task, hardware, bound) != exact


def test_quiet_samples_are_made_from_the_users_own():
    x = np.random.default_rng(0).uniform(1, 2, (1, 40, 30)).astype(np.float32)
    model = models.parse("g(float[1, 40, 30] x) => (float[1, 40, 30] y) { y = Neg(x) }")
    own, faded, rows, columns = (s.inputs["x"] for s in tvmflow.compile(model, threads=1, sample={"x": x}).samples())
    assert np.array_equal(own, x)
    assert faded[0, 0, 0] == x[0, 0, 0] and 0 < faded[0, -1, -1] < 1e-5
    assert np.array_equal(rows[:, :20], x[:, :20]) and not rows[:, -10:].any()
    assert np.array_equal(columns[..., :15], x[..., :15]) and not columns[..., -8:].any()


def test_a_fault_that_shows_only_in_silence_is_caught(monkeypatch):
    run = tvmflow.Model.run

    def wrong_at_zero(self, inputs):
        return {name: np.where(array == 0, np.float32(0.01), array) for name, array in run(self, inputs).items()}

    monkeypatch.setattr(tvmflow.Model, "run", wrong_at_zero)
    with pytest.raises(VerificationError, match="silence, padding or a fade"):
        tvmflow.compile(models.parse("g(float[40, 30] x) => (float[40, 30] y) { y = Neg(x) }"), threads=1)


@pytest.mark.parametrize("runs_here", [True, False])
@pytest.mark.parametrize(
    "nodes",
    [
        "size = Abs(x) y = Div(x, size)",
        # In silence, this normalises nothing but the rounding of a mean.
        """a = Add(x, c) mean = ReduceMean(a, last) d = Sub(a, mean) size = Abs(d) most = ReduceMax(size, last)
           safe = Add(most, tiny) y = Div(d, safe)""",
    ],
    ids=["undefined", "ill-conditioned"],
)
def test_silence_that_has_no_right_answer_fails_no_build(monkeypatch, nodes, runs_here):
    if not runs_here:
        monkeypatch.setattr(targets, "obstacle", lambda hardware, where: "built for another machine")
    weights = {"c": models.normal(40, 1), "last": np.array([1]), "tiny": np.float32(1e-12)}
    model = models.parse(f"g(float[40, 301] x) => (float[40, 301] y) {{ {nodes} }}", **weights)
    compiled = tvmflow.compile(model, threads=1)
    assert evaluation.verify(compiled).passed
    assert all(sample.inputs["x"].any(axis=1).all() for sample in compiled.samples())


@pytest.mark.parametrize("op", ["Div", "Mod"])
def test_silence_that_divides_an_integer_by_zero_fails_no_build(op):
    graph = f"g(float[40] x) => (int64[40] y) {{ i = Cast<to = 7>(x) y = {op}(c, i) }}"
    sample = {"x": np.arange(1, 41, dtype=np.float32)}
    assert len(tvmflow.compile(models.parse(graph, c=np.array([100])), threads=1, sample=sample).samples()) == 1


def _magnifier(gain, length="64"):
    """Its sine turns the last bit of the product into an error of about 1e-7 times the gain."""
    graph = f"g(float[{length}] x) => (float[{length}] y) {{ a = Mul(x, gain) y = Sin(a) }}"
    return models.parse(graph, gain=np.float32(gain + 0.5))


def _off_by(monkeypatch, error_at):
    run = tvmflow.Model.run

    def wrong(self, inputs):
        return {name: array + np.float32(error_at(array.size)) for name, array in run(self, inputs).items()}

    monkeypatch.setattr(tvmflow.Model, "run", wrong)


@pytest.mark.parametrize(("gain", "error", "passes"), [(10, 5e-4, False), (1e5, 5e-4, True), (1e5, 2e-3, False)])
def test_the_tolerance_follows_the_references_spread_up_to_a_ceiling(monkeypatch, gain, error, passes):
    _off_by(monkeypatch, lambda size: error)
    with contextlib.nullcontext() if passes else pytest.raises(VerificationError):
        compiled = tvmflow.compile(_magnifier(gain), threads=1, sample={"x": models.normal(64)})
        assert evaluation.verify(compiled).worst.rtol == 1e-3


def test_a_drawn_sample_where_the_model_is_chaotic_fails_no_build(monkeypatch):
    _off_by(monkeypatch, lambda size: 2e-3 * (size > 64))
    compiled = tvmflow.compile(_magnifier(1e5, "n"), threads=1, sample={"x": models.normal(64)}, general=True)
    assert max(sample.inputs["x"].size for sample in compiled.samples()) == 64
    assert evaluation.verify(compiled).worst.rtol == 1e-4
