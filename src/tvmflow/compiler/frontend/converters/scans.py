"""Converters for running sums and products, which take their terms in order, as ONNX Runtime does."""

import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from tvmflow.compiler.frontend.converters.loops import loops, procedure, store
from tvmflow.compiler.frontend.converters.registry import Shape, converter, dtype_of, number
from tvmflow.kernels.tir import index


def _scan(
    name: str,
    combine: Callable[[Any, Any], Any],
    neutral: int,
    bb: Any,
    shape: Shape,
    x: Any,
    axis: Any,
    *,
    exclusive: int,
    reverse: int,
) -> Any:
    along = int(axis.value.numpy().item())

    def body(data: Any, totals: Any) -> None:
        length = data.shape[along]

        def line(before: Sequence[Any], extents: Sequence[Any], after: Sequence[Any]) -> None:
            def place(step: Any, rest: Sequence[Any]) -> tuple[Any, ...]:
                return (*before, length - 1 - step if reverse else index(step), *rest, *after)

            with loops(*extents) as rest:
                store(totals, place(0, rest), number(neutral, x) if exclusive else data[place(0, rest)])
            with loops(length - 1, *extents) as (step, *rest):
                term = data[place(step if exclusive else step + 1, rest)]
                store(totals, place(step + 1, rest), combine(totals[place(step, rest)], term))

        bb.dialect.each_line(data.shape, along, line)

    return procedure(bb, name, [(shape, dtype_of(x))], body, x)


converter("CumSum")(partial(_scan, "cumsum", operator.add, 0))
converter("CumProd")(partial(_scan, "cumprod", operator.mul, 1))
