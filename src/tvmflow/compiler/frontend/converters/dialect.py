"""What converters must write differently for each kind of device. They find it at `bb.dialect`."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from tvm import tirx
from tvm.script.ir_builder import tirx as script

from tvmflow.compiler.frontend.converters.loops import when
from tvmflow.kernels.tir import index, unravel

# Writes the lines at these positions before the axis, with loops over some extents after it, at positions in the rest.
Lines = Callable[[Sequence[Any], Sequence[Any], Sequence[Any]], None]
# Below this many elements, waking the pool costs more than it saves.
_PARALLEL_SIZE = 1 << 15


class Dialect:
    """A processor's."""

    def rounded_product(self, a: Any, b: Any, dtype: str) -> Any:
        """One that is not contracted with the next sum."""
        return tirx.call_llvm_pure_intrin(dtype, "llvm.arithmetic.fence", a * b)

    def each_line(self, shape: Sequence[Any], axis: int, lines: Lines) -> None:
        """Share the lines along an axis among threads."""
        outer, (_, *inner) = shape[:axis], shape[axis:]
        if not outer:
            return lines((), inner, ())
        is_large, count = math.prod(shape) >= _PARALLEL_SIZE, math.prod(outer)
        for kind, holds in ((script.parallel, is_large), (script.serial, tirx.Not(is_large))):
            with when(holds), kind(index(0), count) as row:
                lines(list(map(index, unravel(row, outer))), inner, ())
