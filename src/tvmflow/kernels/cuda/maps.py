"""Kernels with one thread for each result: element-wise chains, pools and resizes."""

import math

from tvmflow.kernels.cuda import formulas
from tvmflow.kernels.cuda.family import CudaFamily
from tvmflow.kernels.cuda.integers import Int, unravel
from tvmflow.kernels.cuda.source import Source
from tvmflow.kernels.elementwise import Elementwise
from tvmflow.kernels.family import Knobs
from tvmflow.kernels.pool import Pool
from tvmflow.kernels.resize import Resize
from tvmflow.kernels.task import Task


class CudaChain(CudaFamily[Elementwise]):
    name = "cuda_elementwise"

    def accepts(self, task: Task) -> bool:
        return isinstance(task, Elementwise)

    def write(self, source: Source, task: Elementwise, knobs: Knobs) -> None:
        source.arguments(task.input_types, task.weight_types, task.output_type)
        at = unravel(Int("item"), task.shape)

        def operand(leaf: str, number: int) -> str:
            if leaf == "channel":
                return f"weight{number}[{task.constants[number].at(at)}]"
            return f"input{number + 1}[{task.tensors[number + 1].at(at)}]"

        lines = [
            f"float x = {operand('tensor', -1) if task.tensors else 0};",
            formulas.statements(task.steps, operand),
            f"if (group.leads()) output[{task.target.at(at)}] = x;",
        ]
        source.groups(math.prod(task.shape), "\n".join(lines))


def _each_pixel(source: Source, task: Pool | Resize, lines: list[str]) -> None:
    """The lines compute `x` from `out0`, `out1` and `read(y, x)`."""
    source.fused_arguments(task, task.own_weights)
    (height, width), channels = task.size, task.channels
    start = [
        "int image = {}, out0 = {}, out1 = {}, channel = {};".format(*unravel(Int("item"), task.result_shape)),
        "auto read = [&](int y, int x) {",
        f"  return input0[((image * {height} + y) * {width} + x) * {channels} + channel];",
        "};",
    ]
    end = f"if (group.leads()) finish(item / {channels}, channel, x);"
    source.groups(math.prod(task.result_shape), "\n".join([*start, *lines, end]))


class CudaPooling(CudaFamily[Pool]):
    name = "cuda_pool"

    def accepts(self, task: Task) -> bool:
        return isinstance(task, Pool)

    def write(self, source: Source, task: Pool, knobs: Knobs) -> None:
        operation, taps = "Max" if task.mode == "max" else "Sum", unravel(Int("tap"), task.window)
        y, x = (Int(f"out{i}") * task.strides[i] + taps[i] * task.dilations[i] - task.pads_before[i] for i in (0, 1))
        (top, bottom), (left, right) = task.counted(0), task.counted(1)
        lines = [
            "int count = 0;",
            f"float x = group.fold({operation}(), {math.prod(task.window)}, [&](int tap) {{",
            f"  int y = {y}, x = {x};",
            f"  count += y >= {top} && y < {bottom} && x >= {left} && x < {right};",
            f"  return within(y, {task.size[0]}) && within(x, {task.size[1]}) ? read(y, x) : {operation}::neutral();",
            "});",
            *["x /= count;"] * (task.mode == "average"),
        ]
        _each_pixel(source, task, lines)


class CudaResizing(CudaFamily[Resize]):
    name = "cuda_resize"

    def accepts(self, task: Task) -> bool:
        return isinstance(task, Resize)

    def write(self, source: Source, task: Resize, knobs: Knobs) -> None:
        tables = iter(f"input{n + 1}" if task.computed else f"weight{n}" for n in range(4))
        lines, factors = ["float x = 0;"], ""
        for axis in (0, 1):
            if task.repeats[axis]:
                lines.append(f"{{ int at{axis} = out{axis} / {task.repeats[axis]};")
                continue
            tap, taps = f"tap{axis}", task.taps[axis]
            lines.append(f"for (int {tap} = out{axis} * {taps}; {tap} < (out{axis} + 1) * {taps}; {tap}++) {{")
            lines.append(f"int at{axis} = min(max(int({next(tables)}[{tap}]), 0), {task.size[axis] - 1});")
            factors += f" * {next(tables)}[{tap}]"
        _each_pixel(source, task, [*lines, f"x += read(at0, at1){factors};", "}}"])
