"""Stages a block's pixels as whole numbers. Each is followed by its scale and its offset, as float32."""

from collections.abc import Callable

from tvmflow.kernels import formula, tir
from tvmflow.kernels.code import Code, Pointer
from tvmflow.kernels.geometry import Geometry
from tvmflow.kernels.quantising import LEAST_SPAN, PIXEL_LENGTH, STEP_CHANNELS
from tvmflow.kernels.staging import Staging
from tvmflow.kernels.tir import Expr, Index


class IntegerStaging(Staging):
    def __init__(self, shape: Geometry, bits: int, lanes: int, lowest_byte: int) -> None:
        super().__init__(shape, always_copies=True)
        task, self._bits, self._lowest = shape.task, bits, lowest_byte * (bits == 8)
        # A grid that is the same for all pixels needs no scales, and its sums run on from tap to tap.
        self.is_uniform = task.grid is not None and (bits == 16 or task.grid.zero >= 0)
        self.zero = task.grid.zero + self._lowest if task.grid and self.is_uniform and bits == 8 else 0
        self.words = tir.round_up(task.channels, STEP_CHANNELS) * bits // 32
        self._written = tir.round_up(task.channels, max(lanes, STEP_CHANNELS)) * bits // 32
        self.pitch = self._written + 2

    def scale_and_offset(self, pixel: Pointer) -> tuple[Expr, Expr]:
        scale, offset = (tir.api().reinterpret("float32", pixel.read(self._written + n)) for n in range(2))
        return scale, offset

    def _clear(self, code: Code, row: Pointer, begin: Index, end: Index) -> None:
        word = tir.api().IntImm("int32", int.from_bytes(bytes([self.zero % 256] * 4), "little", signed=True))
        with code.loop(end, begin) as x:
            code.vectors(self.pitch, lambda at, lanes: (row + x * self.pitch + at).store(tir.splat(word, lanes)))

    def _copy(self, code: Code, source: Pointer, image: Index, pixel: Index, target: Pointer) -> None:
        task, api = self._shape.task, tir.api()
        start = code.pin(source + (image * (task.size[0] * task.size[1]) + pixel) * task.channels)

        def read(channel: Index, lanes: int) -> Expr:
            return code.let(formula.emit(code, task.prologue, (start + channel).load(lanes)))

        if self.is_uniform:
            assert task.grid
            low, inverse = None, tir.splat(1 / task.grid.step, 1)
        else:
            low, inverse, scale = self._measure(code, read)
            offset = tir.splat(0, 1) if low is None else low - scale * tir.splat(self._lowest, 1)
            for number, value in enumerate((scale, offset)):
                (target + (self._written + number)).store(api.reinterpret("int32", value))
        shift = self.zero if self.is_uniform else self._lowest

        def store(channel: Index, lanes: int) -> None:
            value = tir.widen(read(channel, lanes), width := code.lanes)
            value = (value if low is None else value - tir.splat(low, width)) * tir.splat(inverse, width)
            whole = api.call_llvm_pure_intrin(tir.dtype(value), "llvm.rint", value).astype(f"int32x{width}")
            narrow = (whole + tir.splat(api.IntImm("int32", shift), width)).astype(f"int{self._bits}x{width}")
            words = api.reinterpret(tir.vector_type("int32", width * self._bits // 32), narrow)
            (target + tir.div(channel * self._bits, 32)).store(words)

        code.vectors(task.channels, store)

    def _measure(self, code: Code, read: Callable[[Index, int], Expr]) -> tuple[Expr | None, Expr, Expr]:
        """The pixel's lowest value if it counts from there, its scale's inverse, and its scale: NaN if any value is."""
        task, api, lanes = self._shape.task, tir.api(), code.lanes
        low, high, total = (code.variable(tir.splat(value, lanes)) for value in (float("inf"), float("-inf"), 0))

        def take(channel: Index, count: int) -> None:
            value = read(channel, count)
            if self._bits == 16:
                total.set(tir.fma(value := code.let(tir.widen(value, lanes)), value, total.get()))
                return
            value = code.let(
                tir.pick([tir.widen(value, lanes)], [min(lane, count - 1) for lane in range(lanes)])
                if count > 1
                else tir.splat(value, lanes)
            )
            low.set(api.Min(low.get(), value))
            if not task.grid:
                high.set(api.Max(high.get(), value))
                total.set(tir.fma(value, 0, total.get()))

        code.vectors(task.channels, take)
        if task.grid:
            return across(code, api.Min, low.get()), tir.splat(1 / task.grid.step, 1), tir.splat(task.grid.step, 1)
        summed = across(code, api.Add, total.get())
        if self._bits == 16:
            lowest, levels, span = None, PIXEL_LENGTH, api.call_llvm_pure_intrin("float32", "llvm.sqrt", summed)
        else:
            lowest, levels = across(code, api.Min, low.get()), 255
            span = across(code, api.Max, high.get()) - lowest + summed
        span = code.let(api.Max(tir.splat(LEAST_SPAN, 1), span))
        return lowest, code.let(tir.splat(levels, 1) / span), code.let(span * tir.splat(1 / levels, 1))


def across(code: Code, combine: Callable[[Expr, Expr], Expr], value: Expr) -> Expr:
    while (half := tir.lanes(value := code.let(value)) // 2) >= 1:
        value = combine(tir.pick([value], range(half)), tir.pick([value], range(half, 2 * half)))
    return value
