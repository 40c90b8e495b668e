import os
import random
from dataclasses import asdict, dataclass

import numpy as np
import pytest

from tests.kernels.random_tasks import BIAS, KINDS, allowed_error
from tests.kernels.running import run_kernel
from tvmflow import kernels, targets
from tvmflow.kernels import Task
from tvmflow.kernels.attention import Attention
from tvmflow.kernels.conv import Conv
from tvmflow.kernels.pool import Pool
from tvmflow.kernels.task import Access
from tvmflow_runtime.hardware import Hardware

SEEDS = int(os.environ.get("KERNEL_TEST_SEEDS", "3"))


@dataclass(frozen=True, kw_only=True)
class OtherVectors(Hardware):
    """Kernels laid out for another vector unit. LLVM splits the vectors to fit this one."""

    width: int

    @property
    def lanes(self):
        return self.width

    @property
    def registers(self):
        return 32


def machine(kind, seed):
    seed += list(KINDS).index(kind)
    host = targets.host([1, 2, 3][seed // 2 % 3])
    return OtherVectors(width=[4, 16][seed // 3 % 2], **asdict(host)) if seed % 3 == 2 else host


def check(task, config, target):
    inputs, weights = task.sample(np.random.default_rng(0))
    expected = task.reference(inputs, weights)
    error = np.abs(run_kernel(task, config, target, inputs, weights) - expected).max()
    assert error <= allowed_error(task, config) * max(1, np.abs(expected).max()), f"{task!r} {config}"


@pytest.mark.parametrize("seed", range(SEEDS))
@pytest.mark.parametrize("kind", KINDS)
def test_random_configuration_matches_the_reference(kind, seed):
    (variant, draw), rng, target = KINDS[kind], random.Random(f"{kind}{seed}"), machine(kind, seed)
    task = next(task for task in (draw(rng) for _ in range(100)) if variant in kernels.spaces(task, target))
    assert Task.from_json(task.to_json()) == task
    assert kernels.inexactness(task, kernels.default(task, target, 0)) == 0
    check(task, rng.choice([c for c in kernels.candidates(task, target) if c.variant == variant]), target)


def test_every_family_is_drawn():
    # Other tests register toy families.
    shipped = {name for name, f in kernels.FAMILIES.items() if f.__module__.startswith("tvmflow.") and not f.on_gpu}
    assert {variant for variant, _ in KINDS.values()} == shipped - {"integer", "bfloat16_dot"}  # see test_integer.py


IMAGE = Conv(rank=2, size=(13, 17), channels=9, filters=19, window=(3, 3), pads_before=(1, 1), pads_after=(1, 1))
SIGNAL = Conv(rank=1, size=(1, 101), channels=9, filters=19, window=(1, 3), dilations=(1, 2), pads_before=(0, 2))
DENSE = Conv(rank=0, size=(1, 57), channels=132, filters=140, epilogue=BIAS)


@pytest.mark.parametrize(
    ("task", "tile"),
    [(task, tile) for task, tiles in ((IMAGE, range(2, 7)), (SIGNAL, range(2, 11)), (DENSE, (1, 2))) for tile in tiles],
    ids=lambda value: getattr(value, "op", value),
)
def test_every_transform_size(task, tile):
    host = targets.host(1)
    check(task, next(c for c in kernels.candidates(task, host) if c.knobs.get("tile") == tile), host)


@pytest.mark.parametrize("task", [IMAGE, SIGNAL, DENSE], ids=lambda task: task.op)
def test_compact_tasks_only_pad_their_weights(task):
    compact, host = task.model_copy(update={"compact": True}), targets.host(1)
    assert set(kernels.spaces(compact, host)) == {"direct"}
    assert compact.key != task.key


@pytest.mark.parametrize(
    "task",
    [
        Pool(mode="average", size=(1, 90), output_size=(1, 31), channels=11, window=(1, 70), pads_before=(0, 10)),
        Pool(mode="max", size=(9, 20), output_size=(5, 16), channels=5, window=(3, 3), dilations=(2, 2)),
        Conv(
            rank=1,
            size=(1, 80),
            channels=9,
            filters=9,
            groups=9,
            window=(1, 51),
            pads_before=(0, 25),
            pads_after=(0, 25),
        ),
    ],
    ids=lambda task: task.op,
)
def test_wide_and_dilated_windows(task):
    check(task, kernels.default(task, targets.host(2)), targets.host(2))


def test_a_dilated_transposed_convolution_stores_no_zero_taps():
    task = Conv(rank=1, size=(1, 99), channels=16, filters=16, window=(1, 3), dilations=(1, 27), transposed=True)
    host, weights = targets.host(1), task.sample(np.random.default_rng(0))[1]
    assert kernels.pack(task, kernels.default(task, host, 0), host, weights)[0].size == weights[0].size


@pytest.mark.parametrize("drops_nan", [False, True])
def test_attention_over_a_row_that_is_masked_whole(drops_nan):
    square, host = Access(81, (0, 9, 1)), targets.host(1)
    operands = dict.fromkeys(("left", "right", "values", "mask", "target"), square)
    task = Attention(batch=(1,), rows=9, depth=9, columns=9, features=9, scale=1, drops_nan=drops_nan, **operands)
    inputs, _ = task.sample(np.random.default_rng(0))
    inputs[3][9:22] = -np.inf
    output = run_kernel(task, kernels.default(task, host), host, inputs)
    np.testing.assert_array_equal(output[9:18], 0 if drops_nan else np.nan)
    with np.errstate(invalid="ignore"):
        np.testing.assert_allclose(output, task.reference(inputs, []), atol=1e-5)


def test_a_search_does_not_triple_heavy_weights():
    heavy = DENSE.model_copy(update={"size": (1, 18)})
    assert {c.knobs["tile"] for c in kernels.candidates(heavy, targets.host(1)) if c.variant == "strassen"} == {1}
