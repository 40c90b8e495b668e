"""Defaults for other vector units, judged by their assembly."""

import re

import pytest

from tvmflow import hardware, isolation, kernels
from tvmflow.kernels.conv import Conv

CACHES = {"l1_bytes": 32 << 10, "l2_bytes": 1 << 20, "l3_bytes": 32 << 20, "threads": 1}
AVX2 = ("sse4.2", "avx", "avx2", "fma")
# name: (triple, cpu, features, a full-width multiply-add, a vector moved to or from the stack)
TARGETS = {
    "avx2": ("x86_64-linux-gnu", "haswell", AVX2, r"vfmadd.*%ymm", r"%ymm.*\(%rsp\)|\(%rsp\).*%ymm"),
    "avx512": (
        "x86_64-linux-gnu",
        "skylake-avx512",
        (*AVX2, "avx512f"),
        r"vfmadd.*%zmm",
        r"%zmm.*\(%rsp\)|\(%rsp\).*%zmm",
    ),
    "neon": ("aarch64-linux-gnu", "neoverse-n1", ("neon",), r"fmla\s+v\d+\.4s", r"\sq\d+, .*\[sp"),
}
TASKS = [
    Conv(rank=0, size=(1, 120), channels=384, filters=768, compact=True),
    Conv(rank=2, size=(28, 28), channels=128, filters=128, window=(3, 3), pads_before=(1, 1), pads_after=(1, 1)),
]


def assembly(task, target):
    return str(kernels.build(task, kernels.default(task, target), target).inspect_source("asm"))


@pytest.mark.parametrize("task", TASKS, ids=lambda task: task.op)
@pytest.mark.parametrize("name", TARGETS)
def test_the_inner_loop_fills_the_vector_registers_without_spilling(name, task):
    triple, cpu, features, multiply_add, spill = TARGETS[name]
    target = hardware.Hardware(name=name, triple=triple, cpu=cpu, features=features, **CACHES)
    blocks = re.split(r"\n\.LBB\w+:", isolation.call(assembly, task, target))
    loops = [re.split(r"\n\s+(?:j\w+|b\.\w+|cbn?z)\s", block)[0] for block in blocks]
    products = [loop for loop in loops if re.search("prefetch|prfm", loop) and re.search(multiply_add, loop)]
    assert max(len(re.findall(multiply_add, loop)) for loop in products) >= 2 * target.registers
    assert not any(re.search(spill, loop) for loop in products)
