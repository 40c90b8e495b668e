"""Where a block of windows reads its input: in place, or from a padded copy with the prologue applied."""

from functools import cached_property

from tvmflow.kernels import formula, tir
from tvmflow.kernels.blocking import Blocking
from tvmflow.kernels.code import Code, Pointer
from tvmflow.kernels.geometry import Geometry
from tvmflow.kernels.tir import Expr, Index

Span = tuple[Index, Index]


class Staging:
    """Numbers the pixels of the padded images in row-major order. A block needs one range of them."""

    def __init__(self, shape: Geometry, always_copies: bool = False) -> None:
        self._shape, task = shape, shape.task
        self.pitch = task.channels
        changes = task.planar or bool(task.prologue or task.coding(0))
        self.copies = always_copies or shape.y.is_padded or shape.x.is_padded or changes
        self.height, self.width = (shape.y.reach, shape.x.reach) if self.copies else task.size
        self.window_pixels = (shape.y.span - 1) * self.width + shape.x.span

    @cached_property
    def is_linear(self) -> bool:
        """Whether consecutive grid points are always the same number of pixels apart."""
        shape = self._shape
        rows_join = shape.y.grid == 1 or tir.surely_equal(shape.y.stride * self.width, shape.x.grid * shape.x.stride)
        pixels = shape.y.grid * shape.x.grid * shape.x.stride
        return bool(rows_join and (shape.task.batch == 1 or tir.surely_equal(self.height * self.width, pixels)))

    def pixel(self, point: Index) -> Index:
        """The first pixel of a grid point's window."""
        shape = self._shape
        if self.is_linear:
            return point * shape.x.stride
        image, y, x = tir.unravel(point, (shape.task.batch, shape.y.grid, shape.x.grid))
        return (image * self.height + y * shape.y.stride) * self.width + x * shape.x.stride

    def pixels(self, first_point: Index, stop_point: Index) -> Index:
        return self.pixel(stop_point - 1) - self.pixel(first_point) + self.window_pixels

    def most_pixels(self, blocking: Blocking) -> Index:
        """That any block needs."""
        if tir.known(blocking.count):
            return max(self.pixels(*rows) for rows in blocking.row_ranges())
        shape, points = self._shape, blocking.most_rows
        rows, images = tir.ceil_div(points, shape.x.grid), tir.ceil_div(points, shape.x.grid * shape.y.grid)
        skipped = (rows * shape.y.stride + images * shape.y.span) * self.width
        return points * shape.x.stride + skipped + self.window_pixels

    def fill(self, code: Code, source: Pointer, copy: Pointer, first_point: Index, stop_point: Index) -> Pointer:
        """Copy what these grid points read. Returns where pixel 0 would be."""
        shape, task = self._shape, self._shape.task
        first = code.let(self.pixel(first_point))
        stop = code.let(self.pixel(stop_point - 1) + self.window_pixels)
        origin = code.pin(copy + first * -self.pitch)
        with code.once_for(first_point), code.outlined(), code.runs(first, stop, self.width) as (row, begin, end):
            image, padded_y = tir.unravel(row, (task.batch, self.height))
            y = code.let(padded_y - shape.y.pad)
            data_begin, data_end = (
                code.let(tir.select(tir.within(y, shape.y.size), tir.least(tir.most(edge, begin), end), end))
                for edge in (shape.x.pad, shape.x.pad + shape.x.size)
            )
            target = code.pin(origin + row * (self.width * self.pitch))
            self._clear(code, target, begin, data_begin)
            self._copy_row(code, source, image, y, (data_begin, data_end), target)
            self._clear(code, target, data_end, end)
        return origin

    def is_read(self, y: Index, x: Index) -> Expr:
        """False for a padded pixel that is not worth copying, because the windows step over it."""
        return True

    def _clear(self, code: Code, row: Pointer, begin: Index, end: Index) -> None:
        with code.loop(end, begin) as x:
            code.vectors(self.pitch, lambda at, lanes: (row + x * self.pitch + at).store(tir.splat(0, lanes)))

    def _copy_row(self, code: Code, source: Pointer, image: Index, y: Index, xs: Span, target: Pointer) -> None:
        """`y` counts the image's rows, and `xs` the padded columns."""
        shape = self._shape
        with code.loop(xs[1], xs[0]) as x, code.when(self.is_read(y + shape.y.pad, x)):
            self._copy(code, source, image, y * shape.x.size + x - shape.x.pad, target + x * self.pitch)

    def _locate(self, source: Pointer, image: Index, pixel: Index) -> tuple[Pointer, Index, Index]:
        """Where a pixel starts, and the steps to the next pixel and to the next channel."""
        task = self._shape.task
        area = task.size[0] * task.size[1]
        pixel_step, channel_step = (1, area) if task.planar else (task.channels, 1)
        return source + image * (area * task.channels) + pixel * pixel_step, pixel_step, channel_step

    def _copy(self, code: Code, source: Pointer, image: Index, pixel: Index, target: Pointer) -> None:
        task, (start, _, channel_step) = self._shape.task, self._locate(source, image, pixel)

        def copy(channel: Index, lanes: int) -> None:
            value = (start + channel * channel_step).load(lanes, channel_step)
            (target + channel).store(formula.emit(code, task.prologue, value))

        code.vectors(task.channels, copy)
