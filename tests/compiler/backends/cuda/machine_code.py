"""Reads kernels' machine code. For every candidate of some layers: python -m ... ARCH [TASK...]"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from tests.kernels.random_tasks import EPILOGUES, PROLOGUES
from tvmflow import kernels, targets
from tvmflow.compiler.backends.cuda.families import write
from tvmflow.kernels.attention import Attention
from tvmflow.kernels.conv import Conv
from tvmflow.kernels.cuda.source import HEADERS
from tvmflow.kernels.formats import formats_for, with_format
from tvmflow.kernels.matmul import Matmul
from tvmflow.kernels.task import Access
from tvmflow.targets.cuda import nvcc
from tvmflow_runtime.hardware import Gpu
from tvmflow_runtime.machine import usable_cores

TENSOR_CORES = {"tf32": "HMMA.1688.F32.TF32", "float16_mma": "HMMA.16816.F32", "bfloat16_mma": "HMMA.16816.F32.BF16"}
_HEADS = Access(128 * 384, (32, 384, 1))
_PRODUCT = {"batch": (12,), "rows": 128, "depth": 32, "columns": 128, "left": _HEADS}
_PRODUCT |= {"right": _HEADS._replace(strides=(32, 1, 384))}
# One of each way to read operands, at the sizes of ResNet-50, MiniLM and HiFi-GAN.
TASKS = {
    "3x3": Conv(
        rank=2, size=(14, 14), channels=256, filters=256, window=(3, 3), pads_before=(1, 1), pads_after=(1, 1)
    ).model_copy(update={"epilogue": EPILOGUES[2]}),
    "stem": Conv(
        rank=2, size=(224, 224), channels=3, filters=128, window=(7, 7), strides=(2, 2), pads_before=(3, 3), planar=True
    ),
    "transposed": Conv(
        rank=1, size=(1, 512), channels=128, filters=128, window=(1, 16), strides=(1, 8), transposed=True
    ).model_copy(update={"prologue": PROLOGUES[2], "pads_before": (0, 4), "pads_after": (0, 4)}),
    "dense": Conv(rank=0, size=(1, 128), channels=384, filters=1536, epilogue=EPILOGUES[3]),
    "matmul": Matmul(**_PRODUCT, target=Access(12 * 128 * 128, (128 * 128, 128, 1))),
    "attention": Attention(
        **_PRODUCT, scale=0.2, features=32, values=_HEADS, mask=Access(128, (0, 0, 1)), target=_HEADS
    ),
}


def gpu_hardware(arch="sm_80", **limits):
    return replace(targets.host(1), gpu=Gpu(arch=arch, **limits))


def find_nvdisasm():
    wheels = (str(Path(folder, "nvidia/cu13/bin")) for folder in sys.path)
    return shutil.which("nvdisasm", path=os.pathsep.join([os.environ["PATH"], *wheels]))


def instructions(cases, hardware):
    """For each (task, configuration), how often its launches have each instruction."""
    text = "".join(write(task, config, hardware, f"k{n}").device_text for n, (task, config) in enumerate(cases))
    with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
        Path(file.name).write_bytes(nvcc.make_cubin(text, hardware.gpu, HEADERS))
        listing = subprocess.run([find_nvdisasm(), "-c", file.name], capture_output=True, text=True, check=True).stdout
    assert re.search(rf"\.target\s+{hardware.gpu.arch}\b", listing)
    counts = [Counter() for _ in cases]
    for number, body in re.findall(
        r"^\.text\.k(\d+)_kernel\w*:(.*?)(?=^\.text\.|\Z)", listing, re.DOTALL | re.MULTILINE
    ):
        counts[int(number)].update(re.findall(r"\*/\s+(?:@!?U?P\w+ )?([A-Z][\w.]*)", body))
    return counts


def faults(cases, hardware):
    """Tensor cores must be in just the kernels whose format has them, and no kernel may keep values in local memory."""
    for (task, config), found in zip(cases, instructions(cases, hardware), strict=True):
        wanted = TENSOR_CORES.get(getattr(task, "numbers", "")) if config.variant == "cuda_tiles" else None
        if (used := {name for name in found if "MMA" in name and not name.startswith("HFMA2")}) != {wanted} - {None}:
            yield f"{task.op} {task.summary} with {config} has {used or 'no tensor-core instruction'}"
        if spills := sum(count for name, count in found.items() if name.split(".")[0] in ("LDL", "STL")):
            yield f"{task.op} {task.summary} with {config} has {spills} accesses of local memory"
        if config.variant == "cuda_tiles" and not any(name.startswith("LDGSTS") for name in found):
            yield f"{task.op} {task.summary} with {config} has no asynchronous copy"


def in_every_format(task, hardware):
    return [task, *(with_format(task, name) for name in formats_for(task, hardware))]


def every_candidate(task, hardware):
    """Those that differ only in `splits` share their loop, so each tile comes whole and with its most splits."""
    for lowered in in_every_format(task, hardware):
        distinct = {}
        for config in sorted(kernels.candidates(lowered, hardware)):
            if config.variant.startswith("cuda_"):
                distinct[config.variant, *{**config.knobs, "splits": config.knobs.get("splits", 1) > 1}.items()] = (
                    config
                )
        yield from ((lowered, config) for config in distinct.values())


def check(cases, hardware):
    with ThreadPoolExecutor(usable_cores()) as pool:
        batches = pool.map(lambda at: list(faults(cases[at : at + 24], hardware)), range(0, len(cases), 24))
        return [fault for batch in batches for fault in batch]


if __name__ == "__main__":
    target = gpu_hardware(sys.argv[1])
    every = [case for name in sys.argv[2:] or TASKS for case in every_candidate(TASKS[name], target)]
    problems = check(every, target)
    print(*problems, f"{len(every)} candidates for {sys.argv[1]}, {len(problems)} faults", sep="\n")
    sys.exit(bool(problems))
