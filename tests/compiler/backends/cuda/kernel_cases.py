"""Random tasks for each of the GPU's families, and a run of them on the device: python -m ... FOLDER 0:4 [KIND...]"""

import random
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import tvm_ffi

from tests.kernels import random_tasks as draw
from tvmflow import kernels, targets
from tvmflow.compiler.backends import backend_for
from tvmflow.compiler.codegen import native
from tvmflow.kernels.formats import with_format
from tvmflow.kernels.open_task import OpenTask, leaves
from tvmflow.kernels.quantising import OPERANDS
from tvmflow.kernels.task import Access
from tvmflow.targets.cuda import device, libraries
from tvmflow_runtime.machine import usable_cores


def aligned_conv(rng, **options):
    """Its channels can be copied four at a time."""
    return draw.conv(
        rng, depth=(rng.choice([4, 16, 36]),) * 2, columns=(4, 70), groups=(1, 1, 2), plain=True, **options
    )


def aligned_matmul(rng):
    task = draw.matmul(rng)
    count, rows, depth, columns = task.batch[-1], task.rows, 4 * task.depth, task.columns
    left, right = Access(count * rows * depth, (rows * depth, depth, 1)), Access(depth * columns, (0, 1, depth))
    changes = {"batch": (count,), "depth": depth, "left": left, "right": right}
    return task.model_copy(update=changes | {"target": draw.access(rng, (count, rows, columns))})


def layer(rng):
    transposed = rng.random() < 0.3
    return (
        rng.choice([draw.conv, aligned_conv])(rng, transposed=transposed) if rng.random() < 0.8 else draw.dense(rng, 4)
    )


def evenly_padded(rng):
    task = layer(rng)
    task = task.model_copy(update={"pads_after": task.pads_before})
    return task if min(task.output_size) > 0 else evenly_padded(rng)


def wide_attention(rng):
    task = draw.attention(rng, columns=rng.randint(1, 300))
    batch, depth, features = task.batch, rng.randint(33, 80), rng.randint(33, 170)
    shapes = {"left": (task.rows, depth), "right": (depth, task.columns), "values": (task.columns, features)}
    changes = {name: draw.access(rng, (*batch, *shape)) for name, shape in shapes.items()}
    changes["target"] = draw.access(rng, (*batch, task.rows, features))
    return task.model_copy(update=changes | {"depth": depth, "features": features, "scale": 0.1})


def in_format(name, draw_task):
    return lambda rng: with_format(draw_task(rng), name)


def biased(rng):
    return draw.dense(rng).model_copy(update={"epilogue": draw.BIAS, "placement": None})


# name: (the variant under test, how to draw a task)
KINDS = {
    "tiles": ("cuda_tiles", draw.conv),
    "tiles-aligned": ("cuda_tiles", aligned_conv),
    "tiles-transposed": ("cuda_tiles", lambda rng: aligned_conv(rng, transposed=True, max_stride=4)),
    "tiles-dense": ("cuda_tiles", lambda rng: draw.dense(rng, 8, least=16)),
    "tiles-matmul": ("cuda_tiles", draw.matmul),
    "tiles-aligned-matmul": ("cuda_tiles", aligned_matmul),
    **{f"tiles-{name}": ("cuda_tiles", in_format(name, layer)) for name in OPERANDS},
    "dots": ("cuda_dots", layer),
    "dots-depthwise": ("cuda_dots", lambda rng: draw.depthwise(rng, transposed=rng.random() < 0.3)),
    "dots-matmul": ("cuda_dots", draw.matmul),
    "attention": ("cuda_attention", draw.attention),
    "attention-wide": ("cuda_attention", wide_attention),
    "normalize": ("cuda_normalize", draw.normalize),
    "instance_norm": ("cuda_normalize", draw.instance_norm),
    "reduce": ("cuda_reduce", draw.reduce),
    "pool": ("cuda_pool", draw.pool),
    "resize": ("cuda_resize", draw.resize),
    "elementwise": ("cuda_elementwise", draw.elementwise),
}
LIBRARY_KINDS = {
    "cublaslt-bias": ("cublaslt", biased),
    **{f"cublaslt-{name}": ("cublaslt", in_format(name, draw.dense)) for name in ("float32", *OPERANDS)},
    **{f"cudnn-{name}": ("cudnn", in_format(name, evenly_padded)) for name in ("float32", *OPERANDS)},
}


def case(kind, seed, hardware):
    """What to build, its configuration, and each call's sizes and task. Odd seeds leave sizes open."""
    (variant, draw_task), rng = (KINDS | LIBRARY_KINDS)[kind], random.Random(f"{kind}{seed}")
    usual = next(task for task in (draw_task(rng) for _ in range(200)) if variant in kernels.spaces(task, hardware))
    config = rng.choice([c for c in kernels.candidates(usual, hardware) if c.variant == variant])
    if seed % 2 == 0 or kind in LIBRARY_KINDS:
        return usual, config, [((), usual)]
    other_pads = rng.random() < 0.4
    tasks = [usual, *(draw.resized(rng, usual, longest, other_pads) for longest in (1, 1, 2, 5, 9, 20))]
    values = [dict(leaves(task)) for task in tasks]
    places = [place for place in values[0] if len({value[place] for value in values}) > 1]
    calls = [([value[place] for place in places], task) for value, task in zip(values, tasks, strict=True)]
    return OpenTask(usual, tuple((place,) for place in places)), config, calls


def build(task, config, hardware, path):
    backend = backend_for(task, hardware)
    native.link_kernel(
        backend.objects([backend.object_code(task, config, hardware, "kernel")], hardware), path, hardware, None
    )
    return path


def run(path, sizes, task, config, hardware, inputs, weights):
    libraries.preload(path.read_bytes())
    arrays = [*inputs, *kernels.pack(task, config, hardware, weights), np.zeros(task.output_type.size, np.float32)]
    tensors = [device.upload(array) for array in arrays]
    _loaded.append(tvm_ffi.load_module(str(path)))
    _loaded[-1]["kernel"](*sizes, *tensors)
    return device.download(tensors[-1]).reshape(task.output_type.shape)


# A library of kernels alone is never told to release them.
_loaded = []


def check(folder, kinds, seeds):
    hardware = targets.hardware_for(targets.TargetOptions(target="cuda"))
    cases = {folder / f"{kind}{seed}.so": case(kind, seed, hardware) for kind in kinds for seed in seeds}
    with ThreadPoolExecutor(usable_cores()) as pool:
        list(pool.map(lambda path: build(*cases[path][:2], hardware, path), cases))
    for path, (_, config, calls) in cases.items():
        for sizes, task in calls:
            sample = task.sample(np.random.default_rng(0))
            expected = task.reference(*sample)
            try:
                output = run(path, sizes, task, config, hardware, *sample)
            except RuntimeError as error:
                if "NOT_SUPPORTED" in str(error):  # the real cuDNN has not every algorithm for every layer
                    continue
                raise
            # Tensor cores truncate their sums.
            own = 2e-5 if getattr(task, "numbers", "") in OPERANDS else 4e-6
            allowed = (task.least_error if "cuda_" not in config.variant else own) + kernels.inexactness(task, config)
            error = np.abs(output - expected).max() / max(1, np.abs(expected).max())
            assert error <= allowed, f"{path.stem} is off by {error}: {task!r} {config}"
    return len(cases)


if __name__ == "__main__":
    first, stop = map(int, sys.argv[2].split(":"))
    print(check(Path(sys.argv[1]), sys.argv[3:] or KINDS, range(first, stop)), "kernels are right")
