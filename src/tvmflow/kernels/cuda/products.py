"""Convolutions, dense layers and batched products: in tiles, on tensor cores where the format has them, or as dots."""

import math
from collections.abc import Hashable, Sequence
from typing import NamedTuple, TypeGuard

from tvmflow.kernels.conv import Conv
from tvmflow.kernels.cuda import operands
from tvmflow.kernels.cuda.family import (
    BYTES_IN_A_CYCLE,
    LATENCY,
    LAUNCH,
    CudaFamily,
    chip_of,
    gpu_of,
    group_cycles,
    lane_counts,
)
from tvmflow.kernels.cuda.integers import Int, ceil_div, unravel
from tvmflow.kernels.cuda.operands import FORMATS, STEP, extents_of
from tvmflow.kernels.cuda.source import Source
from tvmflow.kernels.family import Knobs, Space
from tvmflow.kernels.matmul import Matmul
from tvmflow.kernels.task import Array, Task
from tvmflow_runtime.hardware import Gpu, Hardware

Product = Conv | Matmul
_SIDES = (16, 32, 64, 128)
_MOST_STAGES, _MOST_SHARED_BYTES = 4, 48 << 10
# Of a warp. With more, its registers would spill.
_MOST_SUMS = 2048


def is_product(task: Task) -> TypeGuard[Product]:
    return type(task) in (Conv, Matmul)


class _Tile(NamedTuple):
    rows: int
    columns: int
    warps_down: int
    warps_across: int
    stages: int
    stage_bytes: int

    @staticmethod
    def of(task: Product, knobs: Knobs, gpu: Gpu) -> "_Tile":
        """Warps halve the longer side, which keeps each one's part near a square."""
        rows, columns, down, across = knobs["rows"], knobs["columns"], 1, 1
        while down * across < knobs["warps"]:
            down, across = (2 * down, across) if rows // down >= columns // across else (down, 2 * across)
        nbytes = STEP * (4 * rows + (4 if FORMATS[task.numbers][1] == "float32" else 2) * columns)
        stages = min(_MOST_STAGES, min(gpu.max_shared_memory_per_block, _MOST_SHARED_BYTES) // nbytes)
        return _Tile(rows, columns, down, across, stages, nbytes)

    @property
    def warps(self) -> int:
        return self.warps_down * self.warps_across

    @property
    def shared_bytes(self) -> int:
        return max(self.stages * self.stage_bytes, 4 * self.rows * (self.columns + 8))


class Tiles(CudaFamily[Product]):
    """A block multiplies `rows` by `columns`. With `splits`, blocks share the depth, and a second launch adds up."""

    name = "cuda_tiles"
    formats = tuple(FORMATS)

    def accepts(self, task: Task) -> bool:
        """Fewer columns would leave most of a tile empty, which only tensor cores can afford."""
        return is_product(task) and (task.numbers != "float32" or extents_of(task).columns >= 4)

    def space(self, task: Product, hardware: Hardware) -> Space:
        _, rows, columns, depth = extents_of(task)
        return {
            "rows": tuple(side for side in _SIDES if side < max(2 * rows, 32)),
            "columns": tuple(side for side in _SIDES if side < max(2 * columns, 32)),
            "warps": (1, 2, 4, 8),
            "splits": tuple(
                count for count in (1, 2, 3, 4, 6, 8, 12, 16, 24) if count == 1 or depth >= 2 * STEP * count
            ),
        }

    def allows(self, task: Product, knobs: Knobs, hardware: Hardware) -> bool:
        gpu, splits = gpu_of(hardware), knobs["splits"]
        tile, steps = _Tile.of(task, knobs, gpu), math.ceil(extents_of(task).depth / STEP)
        is_needed = (splits - 1) * math.ceil(steps / splits) < steps and self._tiles(task, knobs) * splits <= 2048
        return (
            tile.stages > 1
            and tile.shared_bytes <= min(gpu.max_shared_memory_per_block, _MOST_SHARED_BYTES)
            and 32 * tile.warps <= gpu.max_threads_per_block
            and min(tile.rows // tile.warps_down, tile.columns // tile.warps_across) >= 16
            and tile.rows * tile.columns <= _MOST_SUMS * tile.warps
            # The places of a thread's pieces are in registers too.
            and tile.rows + tile.columns <= 48 * tile.warps
            and (splits == 1 or is_needed)
        )

    def _tiles(self, task: Product, knobs: Knobs) -> int:
        sections, rows, columns, _ = extents_of(task)
        return int(sections * math.ceil(rows / knobs["rows"]) * math.ceil(columns / knobs["columns"]))

    def estimate(self, task: Product, knobs: Knobs, hardware: Hardware) -> float:
        chip, tile, splits = chip_of(hardware), _Tile.of(task, knobs, gpu_of(hardware)), knobs["splits"]
        sections, rows, columns, depth = extents_of(task)
        blocks = math.ceil(self._tiles(task, knobs) * splits / chip.multiprocessors)
        height, width = tile.rows // tile.warps_down, tile.columns // tile.warps_across
        rate = {"float32": chip.float32, "tf32": chip.halves // 2}.get(task.numbers, chip.halves)
        # One step. A quarter of a multiprocessor runs a warp, and all of them share its memory.
        left, right = operands.sides_of(task)
        copying = 10 * (tile.rows * (1 if left.is_wide else 4) + tile.columns * (1 if right.is_wide else 4)) / 4
        own = 4 * height * width * STEP / rate + height + width + copying / tile.warps
        reading = tile.warps * ((4 * height + 2 * width) if task.numbers == "float32" else height + width)
        busy = max(own * math.ceil(blocks * tile.warps / 4), blocks * max(reading, tile.stage_bytes / BYTES_IN_A_CYCLE))
        step = max(busy, math.ceil(blocks / 4) * max(own + 100, LATENCY / (tile.stages - 1)))
        storing = LATENCY * height * width / 256 + blocks * 4 * tile.rows * tile.columns / BYTES_IN_A_CYCLE
        adding = group_cycles(sections * rows * columns, splits, 1, 4, hardware) if splits > 1 else 0
        return float(LAUNCH + LATENCY + math.ceil(depth / STEP / splits) * step + storing + adding)

    def pack(self, task: Product, knobs: Knobs, hardware: Hardware, weights: Sequence[Array]) -> list[Array]:
        return operands.pack(task, weights) if isinstance(task, Conv) else []

    def write(self, source: Source, task: Product, knobs: Knobs) -> None:
        tile, splits, (left, right) = _Tile.of(task, knobs, source.gpu), knobs["splits"], operands.sides_of(task)
        sections, rows, columns, depth = operands.declare(source, task)
        grid = splits, sections, ceil_div(rows, tile.rows), ceil_div(columns, tile.columns)
        split, section, down, across = unravel(Int("blockIdx.x"), grid)
        steps, results, numbers = ceil_div(depth, STEP), sections * rows * columns, FORMATS[task.numbers][0]
        keep = "store(section, row, column, x)"
        if splits > 1:
            source.scratch("parts", splits * results)
            keep = f"parts[((split * {sections} + section) * {rows} + row) * {columns} + column] = x"
        source.include("tiles.cuh")
        # Lines past the end repeat the last one, and their sums are dropped.
        body = f"""
            int split = {split}, section = {section}, top = {down * tile.rows}, first = {across * tile.columns};
            int share = {ceil_div(steps, splits)};
            typedef Operand<float, {tile.rows}, {int(left.is_wide)}, {int(left.is_across)}> Left;
            typedef Operand<{numbers}::Element, {tile.columns}, {int(right.is_wide)}, {int(right.is_across)}> Right;
            multiply_tile<{numbers}, {", ".join(map(str, tile[:5]))}, Left, Right>(
                {left.name}, [&](int line, int k) {{ return left(section, min(top + line, {rows - 1}), k); }},
                {"prologue" if isinstance(task, Conv) and task.prologue else "Unchanged()"},
                {right.name}, [&](int line, int k) {{ return right(section, min(first + line, {columns - 1}), k); }},
                split * share * STEP, min(share, {steps} - split * share), [&](int row, int column, float x) {{
                  row += top, column += first;
                  if (row < {rows} && column < {columns}) {keep};
                }});"""
        source.launch(math.prod(grid), 32 * tile.warps, body, tile.shared_bytes)
        if splits > 1:
            place = ", ".join(map(str, unravel(Int("item"), (sections, rows, columns))))
            body = f"""
                float x = group.fold(Sum(), {splits}, [&](int split) {{ return parts[split * {results} + item]; }});
                if (group.leads()) store({place}, x);"""
            source.groups(results, body)


class Dots(CudaFamily[Product]):
    """`lanes` threads sum each result: for depthwise layers, a few rows or a few filters."""

    name = "cuda_dots"

    def accepts(self, task: Task) -> bool:
        return is_product(task)

    def space(self, task: Product, hardware: Hardware) -> Space:
        return {"lanes": lane_counts(extents_of(task).depth, min(128, gpu_of(hardware).max_threads_per_block))}

    def estimate(self, task: Product, knobs: Knobs, hardware: Hardware) -> float:
        (sections, rows, columns, depth), lanes = extents_of(task), knobs["lanes"]
        # Neighbouring threads should read neighbours, or each takes a sector of 32 bytes.
        is_across = isinstance(task, Matmul) and operands.sides_of(task)[1].is_across
        is_scattered = (lanes > 1) == (is_across or (isinstance(task, Conv) and task.is_depthwise))
        is_scattered &= lanes > 1 or isinstance(task, Matmul) or sections * columns < 8
        return group_cycles(sections * rows * columns, depth, lanes, 40 if is_scattered else 16, hardware)

    def layout(self, knobs: Knobs) -> Hashable:
        return self.name if knobs["lanes"] == 1 else Tiles.name

    def pack(self, task: Product, knobs: Knobs, hardware: Hardware, weights: Sequence[Array]) -> list[Array]:
        return operands.pack(task, weights, depth_first=knobs["lanes"] == 1) if isinstance(task, Conv) else []

    def write(self, source: Source, task: Product, knobs: Knobs) -> None:
        sections, rows, columns, depth = operands.declare(source, task, depth_first=knobs["lanes"] == 1)
        row, section, column = unravel(Int("item"), (rows, sections, columns))
        body = f"""
            int row = {row}, section = {section}, column = {column};
            float x = group.fold(Sum(), {depth}, [&](int k) {{
              int place = left(section, row, k);
              float value = place < 0 ? 0 : prologue(input0[place]);
              return value * {operands.sides_of(task)[1].name}[right(section, column, k)];
            }});
            if (group.leads()) store(section, row, column, x);"""
        source.groups(sections * rows * columns, body, knobs["lanes"])
