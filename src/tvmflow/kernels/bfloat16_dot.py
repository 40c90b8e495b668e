"""Convolutions and dense layers whose pixels and weights are both rounded to bfloat16. Sums are float32.

Two neighbouring channels make one word, so this is `direct` on half as many channels.
"""

from collections.abc import Hashable, Sequence

import numpy as np

from tvmflow.kernels import formula, tir
from tvmflow.kernels.code import Code, Pointer
from tvmflow.kernels.conv import Conv
from tvmflow.kernels.direct import Direct, WindowKernel
from tvmflow.kernels.family import Knobs
from tvmflow.kernels.formats import suits_integers
from tvmflow.kernels.geometry import Geometry, geometry
from tvmflow.kernels.halves import to_bfloat16
from tvmflow.kernels.microkernels import microkernels
from tvmflow.kernels.product import Tile
from tvmflow.kernels.quantising import as_halves
from tvmflow.kernels.staging import Staging
from tvmflow.kernels.task import Array, Task
from tvmflow.kernels.tir import Expr, Index
from tvmflow_runtime.hardware import Hardware

_STAGING_CYCLES = 4  # for a vector of channels


class Bfloat16Dot(Direct):
    name = "bfloat16_dot"
    formats = ("bfloat16_dot",)

    def accepts(self, task: Task) -> bool:
        return isinstance(task, Conv) and suits_integers(task) and not task.gathered

    def estimate(self, task: Conv, knobs: Knobs, hardware: Hardware) -> float:
        products = super().estimate(_in_words(task), knobs, hardware) * microkernels(hardware)["bfloat16"].cycles / 0.5
        return products + _STAGING_CYCLES * task.own_inputs[0].size / hardware.lanes / hardware.threads

    def extensions(self, task: Conv, knobs: Knobs, hardware: Hardware) -> tuple[str, ...]:
        return microkernels(hardware)["bfloat16"].needs

    def layout(self, knobs: Knobs) -> Hashable:
        return self.name, knobs["vectors"]

    def pack(self, task: Conv, knobs: Knobs, hardware: Hardware, weights: Sequence[Array]) -> list[Array]:
        halves = np.pad(as_halves(weights[0], "bfloat16"), [(0, 0), (0, task.channels % 2), (0, 0), (0, 0)])
        words = (halves[:, 1::2].astype(np.uint32) << 16 | halves[:, ::2]).view(np.float32)
        return super().pack(_in_words(task), knobs, hardware, [words, *weights[1:]])

    def emit(self, code: Code, task: Conv, knobs: Knobs) -> None:
        code.define(microkernels(code.hardware)["bfloat16"].definition)
        blocking, staging = self.blocking(task, knobs, code.lanes, code), _WordStaging(geometry(task))
        _Kernel(code, task, blocking, knobs["vectors"] * code.lanes, code.lanes, (_in_words(task), staging)).emit()


def _in_words(task: Conv) -> Conv:
    """A word passes for a float32 until it is multiplied."""
    return task.model_copy(update={"channels": tir.ceil_div(task.channels, 2), "numbers": "float32"})


class _WordStaging(Staging):
    def __init__(self, shape: Geometry) -> None:
        super().__init__(shape, always_copies=True)
        self.pitch = tir.ceil_div(shape.task.channels, 2)

    def _copy(self, code: Code, source: Pointer, image: Index, pixel: Index, target: Pointer) -> None:
        task = self._shape.task
        start = code.pin(source + (image * (task.size[0] * task.size[1]) + pixel) * task.channels)

        def store(channel: Index, lanes: int) -> None:
            value = code.let(formula.emit(code, task.prologue, (start + channel).load(lanes)))
            halves = to_bfloat16(code.let(tir.widen(value, code.lanes)))
            words = tir.api().reinterpret(tir.vector_type("float32", code.lanes // 2), halves)
            (target + tir.div(channel, 2)).store(tir.narrow(words, tir.ceil_div(lanes, 2)))

        code.vectors(task.channels, store)


class _WordTile(Tile):
    def multiply_add(self, left: Expr, right: Expr, total: Expr) -> Expr:
        return microkernels(self._code.hardware)["bfloat16"].dot(total, [(left, right)])


class _Kernel(WindowKernel):
    def tile(self, rows: int, columns: int) -> Tile:
        return _WordTile(self.code, rows, columns)
