import random
from dataclasses import asdict

import numpy as np
import pytest

from tests.kernels.random_tasks import conv, dense
from tests.kernels.running import run_kernel, run_open_kernel
from tests.kernels.test_families import SEEDS, OtherVectors
from tvmflow import kernels, targets
from tvmflow.kernels import OpenTask, Task
from tvmflow.kernels.conv import Conv
from tvmflow.kernels.formats import FORMATS, formats_for, with_format
from tvmflow.kernels.quantising import Grid

DENSE = Conv(rank=0, size=(1, 11), channels=200, filters=40)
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
    task = with_format(dense(rng, 3) if numbers == "int4" else _layer(rng), numbers)
    assert Task.from_json(task.to_json()) == task
    config = rng.choice(kernels.candidates(task, hardware))
    # The order of a sum decides an int16 scale's last bit, and so a few roundings.
    assert _error(task, config, hardware, *task.sample(np.random.default_rng(seed))) < (
        5e-5 if numbers == "int16" else 5e-6
    )


@pytest.mark.parametrize("numbers", FORMATS)
def test_a_format_is_near_float32(numbers):
    assert numbers in formats_for(DENSE)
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
