"""Fused attention in float32: a block takes some queries of one head through all its keys."""

import math

from tvmflow.kernels.attention import Attention
from tvmflow.kernels.cuda.family import BYTES_IN_A_CYCLE, LATENCY, LAUNCH, CudaFamily, chip_of, gpu_of
from tvmflow.kernels.cuda.formulas import literal
from tvmflow.kernels.cuda.integers import Int, ceil_div, named, unravel
from tvmflow.kernels.cuda.source import Source, block_size
from tvmflow.kernels.family import Knobs, Space
from tvmflow.kernels.task import Task
from tvmflow.kernels.tir import equals
from tvmflow_runtime.hardware import Gpu, Hardware


def _vectors(task: Attention) -> int:
    """The features that a lane sums. Further ones take other blocks, which score the keys again."""
    return min(4, max(1, math.ceil(task.features / 32)))


def _shared_bytes(task: Attention, knobs: Knobs, gpu: Gpu) -> int:
    queries, keys = block_size(gpu) // 32 * knobs["rows"], 32 * knobs["keys"]
    return 4 * (queries * (32 + keys) + keys * (36 + 32 * _vectors(task)))


class CudaAttention(CudaFamily[Attention]):
    """A warp has `rows` queries, and each of its lanes scores `keys` keys at a time."""

    name = "cuda_attention"

    def accepts(self, task: Task) -> bool:
        return isinstance(task, Attention)

    def space(self, task: Attention, hardware: Hardware) -> Space:
        return {
            "rows": tuple(rows for rows in (1, 2, 4, 8) if rows == 1 or 2 * rows < task.rows),
            "keys": tuple(keys for keys in (1, 2, 4) if keys == 1 or 16 * keys < task.columns),
        }

    def allows(self, task: Attention, knobs: Knobs, hardware: Hardware) -> bool:
        """The smallest stays, so that a build can say what the device lacks."""
        gpu = gpu_of(hardware)
        fits = _shared_bytes(task, knobs, gpu) <= min(gpu.max_shared_memory_per_block, 48 << 10)
        return fits or knobs["rows"] == knobs["keys"] == 1

    def estimate(self, task: Attention, knobs: Knobs, hardware: Hardware) -> float:
        rows, keys, warps, vectors = knobs["rows"], knobs["keys"], block_size(gpu_of(hardware)) // 32, _vectors(task)
        blocks = math.prod(task.batch) * math.ceil(task.rows / rows / warps) * math.ceil(task.features / 32 / vectors)
        blocks, chunks = math.ceil(blocks / chip_of(hardware).multiprocessors), math.ceil(task.depth / 32)
        work = (chunks + vectors) * keys * (48 * rows + 64 + 32 * 32 * 4 / BYTES_IN_A_CYCLE) + 100 * rows
        turn = blocks * work + math.ceil(blocks / 4) * LATENCY * (chunks + 1)
        return LAUNCH + math.ceil(task.columns / 32 / keys) * turn

    def write(self, source: Source, task: Attention, knobs: Knobs) -> None:
        assert isinstance(source.usual, Attention)
        source.arguments(task.input_types, (), task.output_type)
        source.include("attention.cuh")
        warps, vectors = block_size(source.gpu) // 32, _vectors(source.usual)
        grid = math.prod(task.batch), ceil_div(task.rows, warps * knobs["rows"]), ceil_div(task.features, 32 * vectors)
        head, down, across = unravel(Int("blockIdx.x"), grid)
        batch, (row, key, k, feature) = unravel(Int("head"), task.batch), named("row key k feature")
        keys_across = equals(task.right.strides[-1], 1) and not equals(task.right.strides[-2], 1)
        shape = warps, knobs["rows"], knobs["keys"], vectors, int(keys_across), int(task.drops_nan)
        mask = f" + input3[{task.mask.at([*batch, row, key])}]" if task.mask else ""
        # Queries past the end repeat the last one.
        body = f"""
            int head = {head}, top = {down * (warps * knobs["rows"])}, first = {across * (32 * vectors)};
            attend<{", ".join(map(str, shape))}>(
                {task.depth}, {task.columns},
                [&](int row, int k) {{
                  row = min(top + row, {task.rows - 1});
                  return k < {task.depth} ? input0[{task.left.at([*batch, row, k])}] : 0;
                }},
                [&](int key, int k) {{
                  return key < {task.columns} && k < {task.depth} ? input1[{task.right.at([*batch, k, key])}] : 0;
                }},
                [&](int key, int feature) {{
                  feature += first;
                  bool exists = key < {task.columns} && feature < {task.features};
                  return exists ? input2[{task.values.at([*batch, key, feature])}] : 0;
                }},
                [&](int row, int key, float product) {{
                  row = min(top + row, {task.rows - 1});
                  return key < {task.columns} ? product * {literal(task.scale)}{mask} : -INFINITE;
                }},
                [&](int row, int feature, float x) {{
                  row += top, feature += first;
                  if (row < {task.rows} && feature < {task.features})
                    output[{task.target.at([*batch, row, feature])}] = x;
                }});"""
        source.launch(math.prod(grid), 32 * warps, body, _shared_bytes(source.usual, knobs, source.gpu))
