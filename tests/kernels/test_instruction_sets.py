"""Every number format on x86 with AVX-512 or dot products: natively where this machine can, and else emulated."""

import os
import platform
import random
from functools import cache

import numpy as np
import pytest

from tests.kernels.random_tasks import KINDS, LOWERED, lowered_case
from tests.kernels.running import run_kernel
from tests.kernels.test_families import check
from tvmflow import kernels, targets
from tvmflow.kernels.conv import Conv
from tvmflow.kernels.formats import with_format
from tvmflow.kernels.quantising import Grid

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="runs code for x86_64")
SEEDS = int(os.environ.get("KERNEL_TEST_SEEDS", "1"))
DENSE = Conv(rank=0, size=(1, 3), channels=200, filters=20)
# Each with the cases for which it has code of its own.
PROCESSORS = {
    "skylake-avx512": ("int8", "int16", "float16", "bfloat16", "grid8", "stem"),
    "cooperlake": ("int8", "int16", "bfloat16_dot", "int4", "blocks8", "grid8", "bytes"),
    "alderlake": ("int8", "int16", "grid8-at-run-time"),
}


@cache
def processor(cpu):
    return targets.hardware_for(targets.TargetOptions(target=f"llvm -mcpu={cpu}", threads=2))


@pytest.mark.parametrize("seed", range(SEEDS))
@pytest.mark.parametrize(
    ("cpu", "case"),
    [
        pytest.param(cpu, case, marks=() if case in own else pytest.mark.slow)
        for cpu, own in PROCESSORS.items()
        for case in LOWERED
    ],
)
def test_a_format_follows_its_own_arithmetic(cpu, case, seed):
    task, config, allowed = lowered_case(random.Random(f"{cpu}{case}{seed}"), case, processor(cpu))
    sample = task.sample(np.random.default_rng(seed))
    expected = task.reference(*sample)
    error = np.abs(run_kernel(task, config, processor(cpu), *sample) - expected).max()
    assert error <= allowed * max(1, np.abs(expected).max()), f"{task!r} {config}"


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(SEEDS))
@pytest.mark.parametrize("kind", KINDS)
def test_every_float_family_on_avx512(kind, seed):
    (variant, draw), rng, hardware = KINDS[kind], random.Random(f"avx512{kind}{seed}"), processor("cooperlake")
    task = next(task for task in (draw(rng) for _ in range(100)) if variant in kernels.spaces(task, hardware))
    check(task, rng.choice([c for c in kernels.candidates(task, hardware) if c.variant == variant]), hardware)


@pytest.mark.parametrize("cpu", PROCESSORS)
def test_the_largest_bytes_and_weights_beyond_a_byte_are_exact(cpu):
    task, hardware = DENSE.model_copy(update={"grid": Grid(1, 0, True)}), processor(cpu)
    inputs = [np.full((3, 200), 255, np.float32)]
    weights = [np.resize([127, -127, -128, 128, 255, -255], 20)[:, None, None, None] * np.ones((20, 200, 1, 1), "f4")]
    config = next(c for c in kernels.candidates(task, hardware) if c.knobs.get("bits") == 8)
    np.testing.assert_array_equal(run_kernel(task, config, hardware, inputs, weights), task.reference(inputs, weights))


def test_weights_get_all_eight_bits_where_nothing_saturates():
    sample = DENSE.sample(np.random.default_rng(0))
    noise = {
        cpu: np.square(with_format(DENSE, "int8", processor(cpu)).reference(*sample) - DENSE.reference(*sample)).sum()
        for cpu in PROCESSORS
    }
    assert noise["cooperlake"] == noise["alderlake"] < 0.6 * noise["skylake-avx512"]
    wide = DENSE.model_copy(update={"grid": Grid(1, 0, False)})
    assert [kernels.spaces(wide, processor(cpu))["integer"]["bits"] for cpu in PROCESSORS] == [(16,), (8, 16), (8, 16)]


def test_bfloat16_pixels_keep_nan_and_infinity_to_their_rows():
    task, hardware = with_format(DENSE, "bfloat16_dot"), processor("cooperlake")
    (x,), weights = task.sample(np.random.default_rng(0))
    x.reshape(3, 200)[:2, 7] = np.uint32(0xFFFFFFFF).view(np.float32), np.inf
    y = run_kernel(task, kernels.default(task, hardware), hardware, [x], weights)[0, 0]
    assert np.isnan(y[0]).all() and np.isinf(y[1]).all() and np.isfinite(y[2]).all()
