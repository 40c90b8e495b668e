import random
from dataclasses import asdict

import numpy as np
import pytest

from tests.kernels.random_tasks import conv, depthwise, lowered_case
from tests.kernels.running import run_kernel, run_open_kernel
from tests.kernels.test_families import SEEDS, OtherVectors
from tvmflow import kernels, targets
from tvmflow.compiler.passes.chains import Chain
from tvmflow.kernels import OpenTask, Task, exact_winograd
from tvmflow.kernels.coding import Coding
from tvmflow.kernels.conv import Conv
from tvmflow.kernels.elementwise import Elementwise
from tvmflow.kernels.formats import FORMATS, formats_for, with_format
from tvmflow.kernels.quantising import Grid
from tvmflow.kernels.task import Access

DENSE = Conv(rank=0, size=(1, 11), channels=200, filters=40)
IMAGE = Conv(rank=2, size=(21, 20), channels=40, filters=24, window=(3, 3), pads_before=(1, 1), pads_after=(1, 1))
# The least signal-to-noise ratio of a layer on normal values, in dB.
LEAST_SNR = {"int16": 70, "float16": 70, "bfloat16": 50, "bfloat16_dot": 48, "int8": 35, "int4": 20}


def _layer(rng):
    task = conv(rng, depth=(16, 45), groups=(1,), transposed=rng.random() < 0.25)
    return task.model_copy(update={"planar": False, "gathered": False})


def _machine(seed):
    host = targets.host(1 + seed % 2)
    return OtherVectors(width=[4, 16][seed // 3 % 2], **asdict(host)) if seed % 3 == 2 else host


def _error(task, config, hardware, inputs, weights):
    expected = task.reference(inputs, weights)
    return np.abs(run_kernel(task, config, hardware, inputs, weights) - expected).max() / max(1, np.abs(expected).max())


@pytest.mark.parametrize("seed", range(SEEDS))
@pytest.mark.parametrize("numbers", FORMATS)
def test_a_format_follows_its_own_arithmetic(numbers, seed):
    rng, hardware = random.Random(f"{numbers}{seed}"), _machine(seed)
    task, config, allowed = lowered_case(rng, numbers, hardware)
    assert Task.from_json(task.to_json()) == task
    assert _error(task, config, hardware, *task.sample(np.random.default_rng(seed))) < allowed


@pytest.mark.parametrize("numbers", formats_for(DENSE))
def test_a_format_is_near_float32(numbers):
    sample = DENSE.sample(np.random.default_rng(0))
    exact, lowered = DENSE.reference(*sample), with_format(DENSE, numbers).reference(*sample)
    assert LEAST_SNR[numbers] < 10 * np.log10(np.square(exact).sum() / np.square(exact - lowered).sum()) < 100


@pytest.mark.parametrize("seed", range(SEEDS))
@pytest.mark.parametrize(("bits", "zero"), [(8, 131), (8, -1), (16, -1)])
def test_a_quantised_layer_gives_the_float_result(bits, zero, seed):
    rng, hardware = random.Random(f"{bits}{zero}{seed}"), _machine(seed)
    task = _layer(rng).model_copy(update={"grid": Grid(0.037, zero, True), "prologue": ()})
    config = rng.choice([c for c in kernels.candidates(task, hardware) if c.knobs.get("bits") == bits])
    assert _error(task, config, hardware, *task.sample(np.random.default_rng(seed))) < 5e-6


@pytest.mark.parametrize("seed", range(SEEDS))
def test_a_quantised_stem_gives_the_float_result(seed):
    task, config, allowed = lowered_case(random.Random(seed), "stem", hardware := _machine(seed))
    assert _error(task, config, hardware, *task.sample(np.random.default_rng(seed))) < allowed


def test_a_quantised_stem_takes_any_size():
    task, host = (
        IMAGE.model_copy(update={"grid": Grid(0.037, 114, False), "channels": 3, "planar": True}),
        targets.host(2),
    )
    open_task = OpenTask(task, ((("size", 0),), (("size", 1),)))
    config = next(c for c in kernels.candidates(task, host) if c.variant == "integer")
    calls = [(sizes, *open_task.at(sizes).sample(np.random.default_rng(0))) for sizes in ([1, 1], [5, 37], [40, 9])]
    for (sizes, *sample), y in zip(calls, run_open_kernel(open_task, config, host, calls), strict=True):
        np.testing.assert_allclose(y, open_task.at(sizes).reference(*sample), atol=1e-5)


@pytest.mark.parametrize(("zero", "low", "high"), [(0, 0, 255), (131, 0, 255), (-3, -128, 127), (40000, 0, 65535)])
@pytest.mark.parametrize("step", [0.1, 0.0186584, 3.0, 1.0, 1e-7])
def test_a_fused_quantiser_gives_the_bits_of_the_division(step, zero, low, high):
    chain, step = Chain(), np.float32(step)
    level = chain.term("round", chain.term("div", chain.term("x"), chain.const(step)))
    level = chain.clamped(chain.term("add", level, chain.const(zero)), low, high)
    steps = chain.formula(chain.term("sub", level, chain.const(zero)))
    ties = ((np.arange(low - zero - 2, high - zero + 2) + 0.5) * step).astype(np.float32)
    near = (ties.view(np.int32)[:, None] + np.arange(-12, 13, dtype=np.int32)).view(np.float32)
    x = np.concatenate([near.ravel(), np.array([0, -0.0, -1e-45, 3e38, -3e38, np.inf, -np.inf, np.nan], np.float32)])
    whole, host = Access(x.size, (1,)), targets.host(1)
    task = Elementwise(shape=x.shape, tensors=(whole,), target=whole, steps=steps)
    y = run_kernel(task, kernels.default(task, host), host, [x])
    with np.errstate(over="ignore"):
        expected = (np.rint(x / step) + zero).clip(low, high) - zero
    assert y[:-1].tobytes() == expected[:-1].tobytes() and np.isnan(y[-1])


@pytest.mark.parametrize("seed", range(SEEDS))
def test_every_family_reads_and_writes_bytes(seed):
    rng, hardware, chain = random.Random(seed), _machine(seed), Chain()
    level = chain.term(
        "round", chain.term("div", chain.term("add", chain.term("x"), chain.term("tensor")), chain.const(0.03))
    )
    level = chain.term("sub", chain.clamped(chain.term("add", level, chain.const(-9)), -128, 127), chain.const(-9))
    fields = {"grid": Grid(0.037, 131, True, True), "prologue": (), "placement": None}
    fields |= {
        "epilogue": chain.formula(chain.scaled(level, 0.03)),
        "codings": (Coding(0.037, 131), Coding(0.01, 77), Coding(0.03, 119)),
    }
    task = [IMAGE, DENSE.model_copy(update={"size": (1, 2), "filters": 64}), _layer(rng)][min(seed, 2)].model_copy(
        update=fields
    )
    assert Task.from_json(task.to_json()) == task
    sample, configs = task.sample(np.random.default_rng(seed)), list(kernels.candidates(task, hardware))
    for config in {(c.variant, c.knobs.get("bits")): c for c in reversed(configs)}.values():
        flips = np.abs(run_kernel(task, config, hardware, *sample).astype(int) - task.reference(*sample))
        assert flips.max() <= 1 and flips.mean() < 0.01, config


def test_the_largest_bytes_do_not_saturate():
    task, host = DENSE.model_copy(update={"grid": Grid(1, 0, True)}), targets.host(1)
    inputs = [np.full((11, 200), 255, np.float32)]
    weights = [np.where(np.arange(40) % 2, 127, -127)[:, None, None, None] * np.ones((40, 200, 1, 1), np.float32)]
    config = next(c for c in kernels.candidates(task, host) if c.knobs.get("bits") == 8)
    np.testing.assert_array_equal(run_kernel(task, config, host, inputs, weights), task.reference(inputs, weights))


@pytest.mark.parametrize("numbers", ["int4", "int8", "int16"])
def test_rows_stay_apart_at_any_count(numbers):
    task, host = with_format(DENSE, numbers), targets.host(2)
    (x,), weights = task.sample(np.random.default_rng(0))
    x = x.reshape(11, 200)
    x[1, 7], x[2], x[3] = np.nan, 0, x[3] * 1e12
    open_task, calls = OpenTask(task, ((("size", 1),),)), [([rows], [x[:rows]], weights) for rows in (1, 5, 11)]
    one, five, all_rows = (y[0, 0] for y in run_open_kernel(open_task, kernels.default(task, host), host, calls))
    np.testing.assert_array_equal(all_rows[:5], five)
    np.testing.assert_array_equal(all_rows[:1], one)
    assert np.isnan(five[1]).all() and not five[2].any() and np.isfinite(np.delete(all_rows, 1, 0)).all()


def test_winograd_in_int16_is_near_float32_and_keeps_samples_apart():
    task, host = with_format(IMAGE.model_copy(update={"batch": 3}), "winograd16"), targets.host(2)
    assert len({config.knobs["tile"] for config in kernels.candidates(task, host)}) == 1
    (x,), weights = task.sample(np.random.default_rng(0))
    x[0, 3, 3, 3], x[2] = np.nan, x[2] * 1e12
    y, exact = run_kernel(task, kernels.default(task, host), host, [x], weights), task.reference([x], weights)
    assert np.isnan(y[0, 3, 3]).all()
    for sample in (1, 2):
        assert np.linalg.norm((y - exact)[sample].astype(float)) < 3e-3 * np.linalg.norm(exact[sample].astype(float))
    assert "winograd16" not in formats_for(IMAGE.model_copy(update={"compact": True}))


def test_exact_winograd_is_exact_where_its_transforms_overflow():
    task, host = IMAGE.model_copy(update={"grid": Grid(1, 0, False, True), "channels": 64}), targets.host(1)
    rng = np.random.default_rng(0)
    x = np.where(rng.random((1, 21, 20, 1)) < 0.8, 255, 0) * np.ones(64, np.float32)
    weight = rng.choice([227, -227, 226], (24, 1, 3, 3)) * np.ones((64, 1, 1))
    weight[0], weight[1] = 227, -227
    assert exact_winograd.has_small_sums(weight) and not exact_winograd.has_small_sums(np.tile(weight, (1, 2, 1, 1)))
    config = next(c for c in kernels.candidates(task, host) if c.variant == "exact_winograd")
    y = run_kernel(task, config, host, [x.astype(np.float32)], [weight.astype(np.float32)])
    np.testing.assert_array_equal(y, task.reference([x], [weight]))
    assert np.abs(y).max() * 24**2 > 2**32


def test_a_quantised_depthwise_layer_gives_the_float_result():
    rng, host = random.Random(0), targets.host(2)
    tasks = (depthwise(rng).model_copy(update={"grid": Grid(0.037, 131, True), "prologue": ()}) for _ in range(100))
    task = next(task for task in tasks if "integer_depthwise" in kernels.spaces(task, host))
    config = next(c for c in kernels.candidates(task, host) if c.variant == "integer_depthwise")
    assert _error(task, config, host, *task.sample(np.random.default_rng(0))) < 5e-6
