"""One kernel, built at usual sizes, is right at any others."""

import os
import random

import numpy as np
import pytest

from tests.kernels.random_tasks import KINDS, allowed_error, resized
from tests.kernels.running import run_open_kernel
from tests.kernels.test_families import machine
from tvmflow import kernels
from tvmflow.kernels.open_task import OpenTask, leaves


@pytest.mark.parametrize("seed", range(int(os.environ.get("KERNEL_TEST_SEEDS", "1"))))
@pytest.mark.parametrize("kind", KINDS)
def test_open_kernel_matches_the_reference_at_other_sizes(kind, seed):
    (variant, draw), rng = KINDS[kind], random.Random(f"open{kind}{seed}")
    target = machine(kind, seed)
    usual = next(task for task in (draw(rng) for _ in range(100)) if variant in kernels.spaces(task, target))
    other_pads = rng.random() < 0.4 and variant != "strassen"
    tasks = [usual, *(resized(rng, usual, longest, other_pads) for longest in (1, 1, 2, 5, 9, 20, 40))]
    # The sizes that a kernel is chosen at may be the smallest.
    usual = rng.choice(
        [task for task in tasks[:4] if task.flops and variant in kernels.spaces(task, target)] or [usual]
    )
    config = rng.choice([c for c in kernels.candidates(usual, target) if c.variant == variant])
    values = [dict(leaves(task)) for task in tasks]
    places = [place for place in values[0] if len({value[place] for value in values}) > 1]
    assert places

    samples = [task.sample(np.random.default_rng(0)) for task in tasks]
    calls = [([value[place] for place in places], *sample) for value, sample in zip(values, samples, strict=True)]
    outputs = run_open_kernel(OpenTask(usual, tuple((place,) for place in places)), config, target, calls)
    for task, sample, output in zip(tasks, samples, outputs, strict=True):
        expected = task.reference(*sample)
        allowed = allowed_error(usual, config) * max(1, np.abs(expected).max())
        assert np.abs(output - expected).max() <= allowed, f"{task!r} {config}"
