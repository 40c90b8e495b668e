"""Element-wise chains over strided operands. Broadcasts, transposes, slices and copies are cases of it."""

import math
from collections.abc import Sequence

import numpy as np

from tvmflow.kernels import formula, tir
from tvmflow.kernels.code import Code
from tvmflow.kernels.epilogue import LINE
from tvmflow.kernels.family import Family, Knobs
from tvmflow.kernels.formula import Formula
from tvmflow.kernels.task import Access, Array, Task, TensorType
from tvmflow.kernels.tir import Expr, Index

_STRIP = 2048
_TOO_SHORT = 3  # to be worth a vector


class Elementwise(Task):
    """The formula's x is the first tensor; its "tensor" leaves are the others, its "channel" leaves the constants."""

    shape: tuple[int, ...]
    tensors: tuple[Access, ...]
    constants: tuple[Access, ...] = ()
    target: Access
    steps: Formula = ()

    @property
    def op(self) -> str:
        return "elementwise" if any(term.args for term in self.steps) else "copy"

    @property
    def summary(self) -> str:
        return " ".join(["x".join(map(str, self.shape)), *dict.fromkeys(term.op for term in self.steps if term.args)])

    @property
    def computation(self) -> str:
        return "\n".join(filter(None, [super().computation, formula.text(self.steps)]))

    @property
    def flops(self) -> int:
        return math.prod(self.shape) * sum(bool(term.args) for term in self.steps)

    @property
    def nbytes(self) -> int:
        """A view may be a small part of its buffer, as the new rows of a cache are."""
        accesses = (*self.tensors, *self.constants, self.target)
        return sum(4 * tir.least(access.size, math.prod(self.shape)) for access in accesses)

    @property
    def input_types(self) -> tuple[TensorType, ...]:
        return tuple(TensorType((access.size,)) for access in self.tensors)

    @property
    def weight_types(self) -> tuple[TensorType, ...]:
        return tuple(TensorType((access.size,)) for access in self.constants)

    @property
    def output_type(self) -> TensorType:
        return TensorType((self.target.size,))

    def reference(self, inputs: Sequence[Array], weights: Sequence[Array]) -> Array:
        tensors = [access.view(array, self.shape) for access, array in zip(self.tensors, inputs, strict=True)]
        constants = [access.view(array, self.shape) for access, array in zip(self.constants, weights, strict=True)]
        output = np.zeros(self.target.size, np.float32)
        x = tensors[0] if tensors else output[:0]
        self.target.view(output, self.shape)[...] = formula.evaluate(self.steps, x, tensors[1:], constants)
        return output


class Chain(Family[Elementwise]):
    name = "elementwise"

    def accepts(self, task: Task) -> bool:
        return isinstance(task, Elementwise)

    def emit(self, code: Code, task: Elementwise, knobs: Knobs) -> None:
        accesses = (*task.tensors, *task.constants, task.target)
        buffers = [code.argument(access.size) for access in accesses]
        along, across = _inner_axes(task)
        width = _STRIP if across is None else 4 * LINE
        outer = [axis for axis in range(len(task.shape)) if axis not in (along, across)]
        extents = [*(task.shape[axis] for axis in outer), tir.ceil_div(task.shape[along], width)]
        with code.share(math.prod(extents)) as (first, stop), code.loop(stop, first) as item:
            *place, strip = map(code.let, tir.unravel(item, extents))

            def vector(line: Index, offset: Index, lanes: int) -> None:
                at: dict[int | None, Index] = dict(zip(outer, place, strict=True))
                at |= {across: line, along: strip * width + offset}
                starts = [
                    buffer + access.at([at[axis] for axis in range(len(task.shape))])
                    for buffer, access in zip(buffers, accesses, strict=True)
                ]

                def load(number: int) -> Expr:
                    return starts[number].load(lanes, accesses[number].strides[along])

                def operand(leaf: str, number: int) -> Expr:
                    return load(number + (1 if leaf == "tensor" else len(task.tensors)))

                starts[-1].store(formula.emit(code, task.steps, load(0), operand), task.target.strides[along])

            def run(count: int) -> None:
                with code.loop(1 if across is None else task.shape[across]) as line:
                    code.vectors(count, lambda offset, lanes: vector(line, offset, lanes))

            code.chunk(strip, task.shape[along], width, run)


def _inner_axes(task: Elementwise) -> tuple[int, int | None]:
    """The axis that vectors run along, and one to loop over just outside it, so that a transpose reuses its lines."""
    last = len(task.shape) - 1
    is_short = [tir.surely_at_most(size, _TOO_SHORT) for size in task.shape]
    if last and is_short[last] and not is_short[last - 1]:
        return last - 1, last
    for access in (*task.tensors, *task.constants):
        if not tir.surely_at_most(access.strides[last], 1) and 1 in access.strides:
            return last, access.strides.index(1)
    return last, None
