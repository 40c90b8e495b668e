"""Dense layers whose weights are quantised in blocks: in whole numbers, or in float32 from the same small weights.

A panel is one vector of filters: (word, filter), where a word holds 32 bits of neighbouring codes. A tile reads as many
panels as it is wide, so every configuration takes the same packing, for one row or for many. They lie far apart, since
memory serves several long streams about half again as fast as one.
"""

from collections.abc import Hashable, Sequence

import numpy as np

from tvmflow.kernels import formula, quantising, tir
from tvmflow.kernels.blocking import MEMORY_SPEED, STREAMS_GAIN, Blocking, block_sizes
from tvmflow.kernels.blockwise_kernels import Expanding, InIntegers, InRegisters, blocks_of, panel_words
from tvmflow.kernels.blockwise_staging import step_of
from tvmflow.kernels.blockwise_task import BlockwiseDense
from tvmflow.kernels.blockwise_weights import BlockMatrix, in_blocks
from tvmflow.kernels.code import Code
from tvmflow.kernels.conv import Conv
from tvmflow.kernels.family import Family, Knobs, Space
from tvmflow.kernels.microkernels import microkernel
from tvmflow.kernels.product import RowTiles, fits_registers, row_tiles
from tvmflow.kernels.task import Array, Task
from tvmflow_runtime.hardware import Hardware

_MOST_ROWS, _MOST_VECTORS = 6, 4


class Blockwise(Family[Conv]):
    name = "blockwise"
    formats = ("blockwise", "int4")

    def accepts(self, task: Task) -> bool:
        return isinstance(task, Conv) and task.rank == 0 and not task.gathered

    def space(self, task: Conv, hardware: Hardware) -> Space:
        return {
            "rows": tuple(range(1, min(_rows(task), _MOST_ROWS) + 1)),
            "vectors": tuple(range(1, min(tir.ceil_div(task.filters, hardware.lanes), _MOST_VECTORS) + 1)),
            "block": block_sizes(_rows(task)),
        }

    def allows(self, task: Conv, knobs: Knobs, hardware: Hardware) -> bool:
        blocks, rows, vectors = blocks_of(task), knobs["rows"], knobs["vectors"]
        # A step's words of the shorter side stay in registers.
        held = rows * vectors + min(rows, vectors) * step_of(blocks) // 4 + 2
        return (
            (held <= hardware.registers if blocks.rounds_input else fits_registers(rows, vectors, hardware))
            and RowTiles(_rows(task), rows).tall == rows
            and 2 * rows > min(_rows(task), _MOST_ROWS)
            and _blocking(task, knobs, hardware.lanes).is_distinct()
        )

    def estimate(self, task: Conv, knobs: Knobs, hardware: Hardware) -> float:
        blocks, lanes, blocking = blocks_of(task), hardware.lanes, _blocking(task, knobs, hardware.lanes)
        panels, tiles, step = tir.ceil_div(task.filters, lanes), blocking.tiles, step_of(blocks)
        rows, wide = _rows(task) / tiles.count, knobs["vectors"]
        row_bytes, staged = 4.0 * task.channels, 0.0
        if blocks.rounds_input:
            # Per channel. A sum that is widened once a step takes two thirds of the table's time.
            micro = microkernel(hardware, 8)
            product = micro.cycles / 4 * (0.67 * max(1, blocks.bits // 4) if micro.saturates else 1) + 1.2 / step
            tile = max(rows * wide * product + 0.1 * wide, 0.16 * rows) + 0.02 * rows + 1 / step
            row_bytes, staged = 1.3 * task.channels, _rows(task) * task.channels * (0.4 + 10 / blocks.size)
            strip = tiles.count * tile
        elif knobs["rows"] == 1:
            strip = tiles.count * max(1.4 * wide, 4)
        else:
            strip = tiles.step_cycles(wide) + blocking.count * 1.6 * wide
        weight_bytes = int(task.filters * task.channels * (blocks.bits / 8 + 4 / blocks.size))
        cycles = blocking.strips * (strip * task.channels + 20 * tiles.count)
        cycles = blocking.with_weights(cycles, weight_bytes, int(row_bytes * blocking.most_rows), hardware)
        cycles *= 1 + 0.1 * (row_bytes * blocking.most_rows > hardware.l2_bytes / 2)
        cycles -= (1 - 1 / STREAMS_GAIN) * (1 - 1 / wide) * weight_bytes / MEMORY_SPEED * (tiles.count == 1)
        cycles += _rows(task) * panels * (2 + formula.instructions(task.epilogue) / 2)
        return blocking.on_threads(staged, cycles, hardware)

    def extensions(self, task: Conv, knobs: Knobs, hardware: Hardware) -> tuple[str, ...]:
        return microkernel(hardware, 8).needs if blocks_of(task).rounds_input else ()

    def layout(self, knobs: Knobs) -> Hashable:
        return self.name

    def pack(self, task: Conv, knobs: Knobs, hardware: Hardware, weights: Sequence[Array]) -> list[Array]:
        blocks = blocks_of(task)
        if isinstance(task, BlockwiseDense):
            matrix = task.matrix(weights)
        else:
            matrix = BlockMatrix.rounded(weights[0][:, :, 0, 0], blocks)
        words = np.ascontiguousarray(matrix.codes).view(np.int32)[:, : panel_words(task)]
        scales = matrix.scales if blocks.scales == "float32" else quantising.as_halves(matrix.scales, blocks.scales)
        panels = [in_blocks(array.T, hardware.lanes).swapaxes(0, 1) for array in (words, scales, *matrix.arrays[2:])]
        return [*panels, *weights[len(task.own_weights) :]]

    def emit(self, code: Code, task: Conv, knobs: Knobs) -> None:
        kind = InIntegers if blocks_of(task).rounds_input else InRegisters if knobs["rows"] == 1 else Expanding
        kind(code, task, _blocking(task, knobs, code.lanes, code), knobs["vectors"]).emit()


def _rows(task: Conv) -> int:
    return task.batch * task.size[1]


def _blocking(task: Conv, knobs: Knobs, lanes: int, code: Code | None = None) -> Blocking:
    strips = tir.ceil_div(task.filters, knobs["vectors"] * lanes)
    return Blocking(row_tiles(_rows(task), knobs["rows"], code), knobs["block"], strips)
