"""Stages rows as signed bytes, with a scale for each block.

A row is cut into steps. Each holds its bytes, then its block's scale and its bytes' sum, by which a zero point counts.
"""

import numpy as np

from tvmflow.kernels import tir
from tvmflow.kernels.blockwise_weights import INPUT_LEVELS, LEAST_BLOCK, LEAST_PEAK, Blocks
from tvmflow.kernels.code import Code, Pointer
from tvmflow.kernels.tir import Expr, Index
from tvmflow.kernels.vector_math import across

# So many products of a byte with a code of 4 bits can be added in x86's 16 bits: 16 * 15 * 127 in each half of a lane.
_LONGEST_STEP = 32
_MAGNITUDE = 0x7FFFFFFF


def step_of(blocks: Blocks) -> int:
    """The channels that a kernel multiplies at a time."""
    return LEAST_BLOCK if blocks.size % _LONGEST_STEP else _LONGEST_STEP


def whole(value: int, lanes: int) -> Expr:
    return tir.splat(tir.api().IntImm("int32", value), lanes)


class BlockwiseStaging:
    def __init__(self, channels: int, blocks: Blocks) -> None:
        self._channels, self._blocks, self._step = channels, blocks, step_of(blocks)
        self.words = self._step // 4
        self.step_pitch = self.words + 2
        self.pitch = tir.ceil_div(channels, self._step) * self.step_pitch

    def scale(self, step: Pointer) -> Expr:
        return tir.api().reinterpret("float32", step.read(self.words))

    def offset(self, step: Pointer) -> Expr:
        """Minus the sum as a float, if the weights have zero points. Else what their middle code adds to a product."""
        bits = step.read(self.words + 1)
        return tir.api().reinterpret("float32", bits) if self._blocks.zeros else bits

    def fill(self, code: Code, source: Pointer, copy: Pointer, first: Index, stop: Index, lowest_code: int) -> None:
        """The kernel multiplies by codes that count from `lowest_code`."""
        with code.once_for(first), code.outlined(), code.loop(stop, first) as row:
            values, target = code.pin(source + row * self._channels), code.pin(copy + (row - first) * self.pitch)

            def block(start: Index, count: int) -> None:
                steps = target + tir.div(start, self._step) * self.step_pitch
                self._block(code, values + start, count, steps, lowest_code)

            code.chunks(self._channels, self._blocks.size, block)

    def _block(self, code: Code, values: Pointer, count: int, target: Pointer, lowest_code: int) -> None:
        api, lanes, step = tir.api(), code.lanes, self._step
        # As integers, magnitudes keep their order, and NaN is above them all.
        top = code.variable(whole(int(np.float32(LEAST_PEAK).view(np.int32)), lanes))

        def measure(at: Index, width: int) -> None:
            value = code.let(tir.widen(values.read(at, width), step))
            for first in range(0, step, lanes):
                bits = api.reinterpret(f"int32x{lanes}", tir.pick([value], range(first, first + lanes)))
                top.set(api.Max(top.get(), bits & whole(_MAGNITUDE, lanes)))

        code.chunks(count, step, measure)
        peak, levels = (
            code.let(api.reinterpret("float32", across(code, top.get(), api.Max))),
            tir.splat(INPUT_LEVELS, 1),
        )
        inverse, scale = code.let(levels / peak), code.let(peak / levels)
        # A word of weights holds neighbouring codes in each byte, and a product takes one field of all four bytes.
        fields = 8 // self._blocks.bits
        order = np.arange(step).reshape(-1, 4, fields).swapaxes(1, 2).ravel().tolist()

        def store(at: Index, width: int) -> None:
            value = tir.widen(values.read(at, width), step) * tir.splat(inverse, step)
            rounded = code.let(api.call_llvm_pure_intrin(tir.dtype(value), "llvm.rint", value).astype(f"int32x{step}"))
            record, total = target + tir.div(at, step) * self.step_pitch, across(code, rounded, api.Add)
            record.store(api.reinterpret(f"int32x{self.words}", tir.pick([rounded.astype(f"int8x{step}")], order)))
            (record + self.words).store(api.reinterpret("int32", scale))
            if self._blocks.zeros:
                offset = api.reinterpret("int32", (-total).astype("float32"))
            else:
                offset = total * whole(-self._blocks.middle - lowest_code, 1)
            (record + (self.words + 1)).store(offset)

        code.chunks(count, step, store)
