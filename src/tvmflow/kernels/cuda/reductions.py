"""Reductions, softmax and norms: `lanes` threads share each run of values."""

from typing import TypeVar

from tvmflow.kernels.cuda.family import CudaFamily, gpu_of, group_cycles, lane_counts
from tvmflow.kernels.cuda.formulas import literal
from tvmflow.kernels.cuda.integers import Int, unravel
from tvmflow.kernels.cuda.source import Source
from tvmflow.kernels.family import Knobs, Space
from tvmflow.kernels.instance_norm import InstanceNorm
from tvmflow.kernels.normalize import Normalize
from tvmflow.kernels.reduce import Reduce
from tvmflow.kernels.task import Task
from tvmflow.kernels.tir import equals
from tvmflow_runtime.hardware import Hardware

Folded = TypeVar("Folded", bound=Reduce | Normalize | InstanceNorm)


def _axes(task: Reduce | Normalize | InstanceNorm) -> tuple[int, int, int]:
    """Its input, of which the middle axis is folded."""
    if isinstance(task, Reduce):
        return task.outer, task.extent, task.inner
    return (task.rows, task.size, 1) if isinstance(task, Normalize) else (task.batch, task.pixels, task.channels)


class _Folding(CudaFamily[Folded]):
    def space(self, task: Folded, hardware: Hardware) -> Space:
        (_, extent, inner), threads = _axes(task), gpu_of(hardware).max_threads_per_block
        return {"lanes": lane_counts(extent, threads if inner == 1 else threads // 8)}

    def estimate(self, task: Folded, knobs: Knobs, hardware: Hardware) -> float:
        (outer, extent, inner), lanes = _axes(task), knobs["lanes"]
        return group_cycles(outer * inner, extent, lanes, 32 / min(8, lanes) if inner == 1 else 4, hardware)

    def launch(self, source: Source, task: Folded, knobs: Knobs, body: str) -> None:
        """The body has `outer`, `inner` and `read(at)`."""
        outer, extent, inner = _axes(task)
        start = "int outer = {}, inner = {};\n".format(*unravel(Int("item"), (outer, inner)))
        start += f"auto read = [&](int at) {{ return input0[(outer * {extent} + at) * {inner} + inner]; }};\n"
        is_interleaved = not equals(inner, 1) and 8 * knobs["lanes"] <= source.gpu.max_threads_per_block
        source.groups(outer * inner, start + body, knobs["lanes"], is_interleaved)


class CudaReducing(_Folding[Reduce]):
    name = "cuda_reduce"

    def accepts(self, task: Task) -> bool:
        return isinstance(task, Reduce)

    def write(self, source: Source, task: Reduce, knobs: Knobs) -> None:
        source.fused_arguments(task)
        operation = {"max": "Max", "min": "Min"}.get(task.mode, "Sum")
        body = f"float x = group.fold({operation}(), {task.extent}, read);\n"
        body += f"x /= max({task.extent}, 1);\n" * (task.mode == "mean")
        self.launch(source, task, knobs, body + "if (group.leads()) finish(outer, inner, x);")


class CudaNorms(_Folding[Normalize | InstanceNorm]):
    name = "cuda_normalize"

    def accepts(self, task: Task) -> bool:
        return isinstance(task, Normalize | InstanceNorm)

    def write(self, source: Source, task: Normalize | InstanceNorm, knobs: Knobs) -> None:
        source.fused_arguments(task)
        size, mode = _axes(task)[1], task.mode if isinstance(task, Normalize) else "layer_norm"
        if mode == "softmax":
            lines = [
                f"float peak = group.fold(Max(), {size}, read);",
                "auto value = [&](int at) { return expf(read(at) - peak); };",
                f"float factor = 1 / group.fold(Sum(), {size}, value);",
            ]
        else:
            lines = [
                f"float mean = {f'group.fold(Sum(), {size}, read) / {size}' if mode == 'layer_norm' else 0};",
                "auto value = [&](int at) { return read(at) - mean; };",
                f"float squares = group.fold(Sum(), {size}, [&](int at) {{ return value(at) * value(at); }});",
                f"float factor = 1 / sqrtf(squares / {size} + {literal(task.epsilon)});",
            ]
        place = "outer, at" if isinstance(task, Normalize) else f"outer * {size} + at, inner"
        lines += [
            "#pragma unroll 4",
            f"for (int at = group.is_real ? group.lane : {size}; at < {size}; at += {knobs['lanes']})",
            f"  finish({place}, value(at) * factor);",
        ]
        self.launch(source, task, knobs, "\n".join(lines))
