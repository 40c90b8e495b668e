"""A convolution or a batched product as matrices: for each section, rows by depth times columns by depth."""

from collections.abc import Sequence
from dataclasses import replace
from math import prod
from typing import NamedTuple

import numpy as np

from tvmflow.kernels import quantising
from tvmflow.kernels.conv import Conv
from tvmflow.kernels.cuda import formulas
from tvmflow.kernels.cuda.integers import Int, are_multiples, ceil_div, named, unravel
from tvmflow.kernels.cuda.source import Source
from tvmflow.kernels.geometry import Axis, Geometry, geometry
from tvmflow.kernels.matmul import Matmul
from tvmflow.kernels.task import Access, Array, TensorType
from tvmflow.kernels.tir import Index, equals, round_up

STEP = 32
# By number format: its name in C++, and the type of its packed weights.
FORMATS = {
    "float32": ("Float32", "float32"),
    "tf32": ("Tf32", "float32"),
    "float16_mma": ("Float16", "uint16"),
    "bfloat16_mma": ("Bfloat16", "uint16"),
}


class Extents(NamedTuple):
    sections: Index
    rows: Index
    columns: Index
    depth: Index


class Side(NamedTuple):
    """An operand's memory."""

    name: str
    # Whether its depth can be read 16 bytes at a time; else whether its lines are the neighbours in memory.
    is_wide: bool
    is_across: bool


def extents_of(task: Conv | Matmul) -> Extents:
    if isinstance(task, Matmul):
        return Extents(prod(task.batch), task.rows, task.columns, task.depth)
    shape = geometry(task)
    return Extents(shape.sections, shape.points, shape.columns, shape.taps * shape.depth)


def sides_of(task: Conv | Matmul) -> tuple[Side, Side]:
    if isinstance(task, Conv):
        is_wide = not (task.planar or task.gathered) and are_multiples(4, task.channels // task.groups)
        return Side("input0", is_wide, task.planar), Side("weight0", True, False)

    def side(name: str, access: Access, lines: Index, along: Index) -> Side:
        is_wide = equals(along, 1) and are_multiples(4, task.depth, lines, access.offset, *access.strides[:-2])
        return Side(name, is_wide, equals(lines, 1) and not equals(along, 1))

    return side("input0", task.left, *task.left.strides[-2:]), side("input1", task.right, *task.right.strides[:-3:-1])


def stored(weights: Array, numbers: quantising.Numbers) -> Array:
    """As a format keeps them in memory."""
    if FORMATS[numbers][1] == "uint16":
        return quantising.as_halves(weights, quantising.OPERANDS[numbers])
    return quantising.rounded_weights(weights, numbers, False)


def pack(task: Conv, weights: Sequence[Array], depth_first: bool = False) -> list[Array]:
    """(section, column, depth) with zeros up to a whole step, or (depth, section, column)."""
    shape, (sections, _, columns, depth) = geometry(task), extents_of(task)
    matrices = np.zeros((sections, columns, depth if depth_first else round_up(depth, STEP)), np.float32)
    for number, matrix in enumerate(matrices):
        matrix[:, :depth] = shape.section_weights(weights[0], number, slice(None)).reshape(depth, columns).T
    return [stored(matrices.transpose(2, 0, 1) if depth_first else matrices, task.numbers), *weights[1:]]


def declare(source: Source, task: Conv | Matmul, depth_first: bool = False) -> Extents:
    """The arguments, and these functions.

    `left(section, row, k)` and `right(section, column, k)` give a value's place, or -1 for a zero. The caller keeps
    to the rows and columns. `prologue` changes a left value, and `store(section, row, column, x)` takes a result.
    """
    return _declare_product(source, task) if isinstance(task, Matmul) else _declare_layer(source, task, depth_first)


def define_prologue(source: Source, task: Conv) -> None:
    source.define(f"auto prologue = [](float x) {{\n{formulas.statements(task.prologue)}\nreturn x;\n}};")


def _declare_product(source: Source, task: Matmul) -> Extents:
    source.arguments(task.input_types, (), task.output_type)
    section, row, column, k = named("section row column k")
    batch = unravel(section, task.batch)
    source.define(f"""
        auto left = [&](int section, int row, int k) {{
          return k < {task.depth} ? {task.left.at([*batch, row, k])} : -1;
        }};
        auto right = [&](int section, int column, int k) {{
          return k < {task.depth} ? {task.right.at([*batch, k, column])} : -1;
        }};
        auto prologue = [](float x) {{ return x; }};
        auto store = [&](int section, int row, int column, float x) {{
          output[{task.target.at([*batch, row, column])}] = x;
        }};""")
    return extents_of(task)


def _declare_layer(source: Source, task: Conv, depth_first: bool) -> Extents:
    assert isinstance(source.usual, Conv)
    usual, (sections, _, columns, depth) = geometry(source.usual), extents_of(source.usual)
    y, x = (_at_any_size(task, number, axis) for number, axis in enumerate((usual.y, usual.x)))
    pitch = depth if depth_first else round_up(depth, STEP)
    weights = TensorType((sections, columns, pitch), FORMATS[task.numbers][1])
    source.fused_arguments(task, [weights, *task.own_weights[1:]])
    define_prologue(source, task)

    section, row, k = named("section row k")
    group, phase_y, phase_x = unravel(section, (task.groups, y.phases, x.phases))
    image, grid_y, grid_x = unravel(row, (task.batch, y.grid, x.grid))
    tap_y, tap_x, channel = unravel(k, (y.taps, x.taps, usual.depth))
    channel = group * usual.depth + channel
    channel = Int(f"weight1[{channel}]") if task.gathered else channel
    at_y, at_x = named("y x")
    pixel = (image * y.size + at_y) * x.size + at_x
    inside = f"k < {depth} && within(y, {y.size}) && within(x, {x.size})"
    if usual.taps == 1 and task.strides == (1, 1) and all(equals(n, 0) for n in (*task.pads_before, *task.pads_after)):
        pixel, inside = row, f"k < {depth}"
    planar = ((image * task.channels + channel) * y.size + at_y) * x.size + at_x
    line = section * columns + Int("column")
    source.define(f"""
        auto left = [&](int section, int row, int k) {{
          int y = {grid_y * y.stride + tap_y * y.dilation - y.pad};
          int x = {grid_x * x.stride + tap_x * x.dilation - x.pad};
          return {inside} ? {planar if task.planar else pixel * task.channels + channel} : -1;
        }};
        auto right = [&](int section, int column, int k) {{
          return {k * (sections * columns) + line if depth_first else line * pitch + k};
        }};""")
    place = f"finish(row, {group * columns} + column, value);"
    if y.phases * x.phases > 1:
        place = f"""int y = {y.output(grid_y, phase_y)}, x = {x.output(grid_x, phase_x)};
          if (within(y, {y.outputs}) && within(x, {x.outputs}))
            finish({(image * y.outputs + at_y) * x.outputs + at_x}, {group * columns} + column, value);"""
    source.define(f"""
        auto store = [&](int section, int row, int column, float value) {{
          {place}
        }};""")
    return Extents(sections, Geometry(task, y, x).points, columns, depth)


def _at_any_size(task: Conv, number: int, usual: Axis) -> Axis:
    size, outputs, pad = task.size[number], task.output_size[number], task.pads_before[number]
    if not task.transposed:
        return replace(usual, size=size, outputs=outputs, grid=outputs, pad=pad)
    shift, pad = pad % usual.phases, usual.span - 1 - pad // usual.phases
    return replace(
        usual, size=size, outputs=outputs, grid=ceil_div(outputs + shift, usual.phases), pad=pad, shift=shift
    )
