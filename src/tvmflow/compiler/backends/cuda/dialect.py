"""What converters write for a GPU."""

import math
from collections.abc import Sequence
from typing import Any

from tvm import te, tirx
from tvm.script.ir_builder import tirx as script

from tvmflow.compiler.frontend.converters.dialect import Dialect, Lines
from tvmflow.compiler.frontend.converters.loops import when
from tvmflow.kernels.tir import INDEX, ceil_div, index, unravel

_THREADS = 128


class CudaDialect(Dialect):
    def rounded_product(self, a: Any, b: Any, dtype: str) -> Any:
        return tirx.call_pure_extern(dtype, "__fmul_rn" if dtype == "float32" else "__dmul_rn", a, b)

    def each_line(self, shape: Sequence[Any], axis: int, lines: Lines) -> None:
        others = [*shape[:axis], *shape[axis:][1:]]
        block, thread, count = te.thread_axis("blockIdx.x"), te.thread_axis("threadIdx.x"), math.prod(others)
        position = block.var.astype(INDEX) * _THREADS + thread.var.astype(INDEX)
        with (
            script.attr(block, "thread_extent", index(ceil_div(count, _THREADS)).astype("int32")),
            script.attr(thread, "thread_extent", _THREADS),
            when(position < count),
        ):
            at = list(map(index, unravel(position, [1, *others])[1:]))
            lines(at[:axis], (), at[axis:])
