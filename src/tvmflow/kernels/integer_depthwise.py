"""Depthwise convolution in 16-bit integers. A word holds two neighbouring taps of one channel.

Each channel of each sample is scaled by its largest value, or by a quantised model's own step.
"""

from collections.abc import Sequence

import numpy as np

from tvmflow.kernels import formula, quantising, tir, words
from tvmflow.kernels.code import Code, Pointer
from tvmflow.kernels.conv import Conv
from tvmflow.kernels.epilogue import Arguments
from tvmflow.kernels.family import Family, Knobs, Space
from tvmflow.kernels.formats import suits_integer_depthwise
from tvmflow.kernels.geometry import geometry
from tvmflow.kernels.integer_product import real
from tvmflow.kernels.microkernels import lanewise_pairs, microkernel
from tvmflow.kernels.quantising import LEAST_SPAN, PIXEL_LENGTH
from tvmflow.kernels.task import Array, Task, TensorType
from tvmflow.kernels.tir import Expr, Index
from tvmflow_runtime.hardware import Hardware


class IntegerDepthwise(Family[Conv]):
    name = "integer_depthwise"
    formats = ("float32", "int16")

    def accepts(self, task: Task) -> bool:
        return isinstance(task, Conv) and (task.numbers == "int16" or bool(task.grid)) and suits_integer_depthwise(task)

    def space(self, task: Conv, hardware: Hardware) -> Space:
        most = min(task.output_size[1], hardware.registers - 2 - microkernel(hardware, 16).spare)
        return {"pixels": tuple(n for n in (1, 2, 4, 7, 8, 10, 14) if n <= most)}

    def estimate(self, task: Conv, knobs: Knobs, hardware: Hardware) -> float:
        shape, pixels, steps = geometry(task), knobs["pixels"], task.window[0] * tir.ceil_div(task.window[1], 2)
        tile = steps * (max(pixels * microkernel(hardware, 16).cycles, 2) + 1) + 3 * pixels + 8
        area = shape.y.reach * shape.x.reach
        # A plane is read and written one vector to a pixel, so a large one uses its cache lines in part.
        staging = area * (4 + (not task.grid) + 8 * (128 * area > hardware.l2_bytes))
        planes = tir.ceil_div(task.batch * tir.ceil_div(task.channels, hardware.lanes), hardware.threads)
        return planes * (staging + shape.y.grid * tir.ceil_div(shape.x.grid, pixels) * tile)

    def layout(self, knobs: Knobs) -> str:
        return self.name

    def pack(self, task: Conv, knobs: Knobs, hardware: Hardware, weights: Sequence[Array]) -> list[Array]:
        """(vector, tap y, word, lane), and the channels' scales."""
        scales = quantising.grid_scales(weights[0]) if task.grid else quantising.depthwise_scales(weights[0])
        assert scales is not None
        padding = [(0, -task.channels % hardware.lanes), (0, 0), (0, task.window[1] % 2)]
        whole = np.pad(quantising.whole_weights(weights[0], scales)[:, 0], padding).astype(np.int16).view(np.int32)
        return [np.moveaxis(whole.reshape(-1, hardware.lanes, *whole.shape[1:]), 1, -1), scales, *weights[1:]]

    def emit(self, code: Code, task: Conv, knobs: Knobs) -> None:
        _Kernel(code, task, knobs["pixels"]).emit()


class _Kernel:
    def __init__(self, code: Code, task: Conv, pixels: int) -> None:
        self.code, self.task, self.pixels, self.y, self.x = code, task, pixels, geometry(task).y, geometry(task).x
        self.vectors, self.words = tir.ceil_div(task.channels, code.lanes), tir.ceil_div(self.x.taps, 2)
        taps = TensorType((self.vectors * self.y.taps * self.words * code.lanes,), "int32")
        self.arguments = Arguments(code, task, [taps, TensorType((task.channels,))])

    def emit(self) -> None:
        code, task = self.code, self.task
        with code.share(task.batch * self.vectors) as (first, stop):
            # The last words of a row take their upper halves from the next.
            plane = code.scratch((self.y.reach * self.x.reach + self.x.dilation) * code.lanes, "int32")
            with code.loop(stop, first) as item:
                image, vector = map(code.let, tir.unravel(item, (task.batch, self.vectors)))

                def with_channels(count: int) -> None:
                    with code.outlined():
                        scale = self._stage(image, vector * code.lanes, count, plane)
                        self._slide(image, vector, count, plane, scale)

                code.chunk(vector, task.channels, code.lanes, with_channels)

    def _stage(self, image: Index, channel: Index, count: int, plane: Pointer) -> Expr:
        """Gives the channels' scales."""
        code, task, lanes, y, x, api = self.code, self.task, self.code.lanes, self.y, self.x, tir.api()
        source = code.pin(self.arguments.inputs[0] + image * (y.size * x.size * task.channels) + channel)

        def read(pixel: Index) -> Expr:
            return tir.widen(
                code.let(formula.emit(code, task.prologue, source.read(pixel * task.channels, count))), lanes
            )

        if task.grid:
            factor, scale = tir.splat(1 / task.grid.step, lanes), tir.splat(task.grid.step, lanes)
        else:
            # As integers, so that NaN is the largest.
            peak = code.variable(words.as_bits(tir.splat(LEAST_SPAN, lanes)))
            with code.loop(y.size * x.size) as pixel:
                peak.set(api.Max(peak.get(), words.as_bits(read(pixel)) & words.whole((1 << 31) - 1, lanes)))
            factor = code.let(tir.splat(PIXEL_LENGTH, lanes) / words.as_real(peak.get()))
            scale = code.let(words.as_real(peak.get()) * tir.splat(1 / PIXEL_LENGTH, lanes))

        area = y.reach * x.reach
        with code.loop(area + x.dilation) as place:
            (plane + place * lanes).store(words.whole(0, lanes))
        with code.loop(tir.least(y.size, y.reach - y.pad)) as row:
            target = code.pin(plane + ((row + y.pad) * x.reach + x.pad) * lanes)
            with code.loop(tir.least(x.size, x.reach - x.pad)) as column:
                (target + column * lanes).store(words.rounded_bits(read(row * x.size + column), factor))
        with code.loop(area) as place:
            (plane + place * lanes).store(
                words.joined([plane.read((place + n) * lanes, lanes) for n in (0, x.dilation)])
            )
        return code.let(tir.narrow(scale, count) * self.arguments.packed[1].read(channel, count))

    def _slide(self, image: Index, vector: Index, count: int, plane: Pointer, scale: Expr) -> None:
        code, lanes, y, x = self.code, self.code.lanes, self.y, self.x
        taps = self.arguments.packed[0] + vector * (y.taps * self.words * lanes)
        dot = lanewise_pairs(code.hardware)
        with code.loop(y.grid) as row:

            def tile(first: Index, pixels: int) -> None:
                sums = [code.variable(words.whole(0, lanes)) for _ in range(pixels)]
                with code.loop(y.taps) as tap, code.loop(self.words) as word:
                    start = (row * y.stride + tap * y.dilation) * x.reach + first * x.stride + 2 * word * x.dilation
                    window = code.pin(plane + start * lanes)
                    weights = code.let(taps.read((tap * self.words + word) * lanes, lanes))
                    for pixel, total in enumerate(sums):
                        pair = window.read(pixel * x.stride * lanes, lanes), weights
                        total.set(code.in_order(dot(total.get(), [pair])))
                for pixel, total in enumerate(sums):
                    value = tir.rounded(real(tir.narrow(total.get(), count)) * scale)
                    self.arguments.finish((image * y.grid + row) * x.grid + first + pixel, vector * lanes, value)

            code.chunks(x.grid, self.pixels, tile)
