"""The last stage of a kernel: a fused formula, then a store into the rows of the output."""

import math
from abc import abstractmethod
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from tvmflow.kernels import formula, tir
from tvmflow.kernels.code import Code, Pointer
from tvmflow.kernels.coding import Coding, argument, decoded, encoded, stored
from tvmflow.kernels.formula import Formula
from tvmflow.kernels.task import Array, Task, TensorType
from tvmflow.kernels.tir import Expr, Index

LINE = 16  # float32 values in a cache line
_TOGETHER = 4


class FusedTask(Task):
    """A task whose result, with channels last, passes through an epilogue.

    The epilogue's tensors follow the task's own inputs, and its channel constants the task's own weights.
    """

    epilogue: Formula = ()
    # For a part of a concat: the channels of the whole, and the first that this task fills.
    placement: tuple[int, int] | None = None
    # Of each input and then of the output, if any of them is stored as bytes.
    codings: tuple[Coding | None, ...] = ()

    def coding(self, number: int) -> Coding | None:
        return self.codings[number] if self.codings else None

    @property
    @abstractmethod
    def result_shape(self) -> tuple[int, ...]: ...

    @property
    @abstractmethod
    def own_inputs(self) -> tuple[TensorType, ...]: ...

    @property
    def own_weights(self) -> tuple[TensorType, ...]:
        return ()

    @abstractmethod
    def compute(self, inputs: Sequence[Array], weights: Sequence[Array]) -> Array:
        """The result before the epilogue, by numpy."""

    @property
    def input_types(self) -> tuple[TensorType, ...]:
        kinds = self.own_inputs + (TensorType(self.result_shape),) * formula.operands(self.epilogue, "tensor")
        return tuple(map(stored, kinds, self.codings)) if self.codings else kinds

    @property
    def weight_types(self) -> tuple[TensorType, ...]:
        return self.own_weights + (TensorType(self.result_shape[-1:]),) * formula.operands(self.epilogue, "channel")

    @property
    def output_type(self) -> TensorType:
        shape = (*self.result_shape[:-1], self.placement[0]) if self.placement else self.result_shape
        return stored(TensorType(shape), self.coding(-1))

    @property
    def has_steps(self) -> bool:
        return any(term.op == "round" for term in self.epilogue)

    @property
    def computation(self) -> str:
        return "\n".join(filter(None, [f"x = {self.op} {self.summary}", formula.text(self.epilogue)]))

    def reference(self, inputs: Sequence[Array], weights: Sequence[Array]) -> Array:
        inputs = [array.reshape(kind.shape) for array, kind in zip(inputs, self.input_types, strict=True)]
        inputs = [decoded(array, self.coding(number)) for number, array in enumerate(inputs)]
        result = self.compute(inputs, weights).reshape(self.result_shape)
        output = np.zeros(self.output_type.shape, np.float32)
        first = self.placement[1] if self.placement else 0
        output[..., first : first + self.result_shape[-1]] = formula.evaluate(
            self.epilogue, result, inputs[len(self.own_inputs) :], weights[len(self.own_weights) :]
        )
        return encoded(output, self.coding(-1))


class Arguments:
    """Declares a fused task's arguments, and finishes its results."""

    def __init__(self, code: Code, task: FusedTask, packed: Sequence[TensorType] = ()) -> None:
        self._code, self._formula = code, task.epilogue
        inputs = [argument(code, kind, task.coding(number)) for number, kind in enumerate(task.input_types)]
        self.inputs, self._tensors = inputs[: len(task.own_inputs)], inputs[len(task.own_inputs) :]
        self.packed = [code.argument(kind.size, kind.dtype) for kind in packed]
        self._channels = [code.argument(kind.size) for kind in task.weight_types[len(task.own_weights) :]]
        self._width = task.result_shape[-1]
        self._pitch, first = task.placement or (self._width, 0)
        self._output = code.argument(task.output_type.size, task.output_type.dtype) + first
        self._quantiser = formula.last_quantiser(task.epilogue) if task.coding(-1) else None
        self.is_long = formula.instructions(task.epilogue) > 8
        # Vectors that pass through a long formula side by side. A quantiser's is one slow chain, in few registers.
        is_chain = task.has_steps and not any(term.op in formula.APPROXIMATED for term in task.epilogue)
        self.together = _TOGETHER * (1 + is_chain)
        self._is_large = code.usual(math.prod(task.result_shape)) * 4 > code.hardware.l2_bytes // 4

    def finish(self, row: Index, channel: Index, value: Expr) -> None:
        operand = partial(self._operand, row, channel, value)
        (self._output + row * self._pitch + channel).store(self._emit(value, operand))

    def finish_all(self, results: Sequence[tuple[Index, Index, Expr]]) -> None:
        """Like `finish` on each, but a few at a time as one wide vector, so that their long chains overlap."""
        while results:
            # LLVM would put any other number of vectors together through memory.
            count = min(self.together, 1 << len(results).bit_length() - 1)
            group, results = results[:count], results[count:]

            def operand(leaf: str, number: int, group: Sequence[tuple[Index, Index, Expr]] = group) -> Expr:
                return tir.joined([self._operand(*result, leaf, number) for result in group])

            wide = tir.joined([self._code.let(value) for _, _, value in group])
            wide, at = self._code.let(self._emit(wide, operand)), 0
            for row, channel, value in group:
                part = tir.pick([wide], range(at, at := at + tir.lanes(value))) if len(group) > 1 else wide
                (self._output + row * self._pitch + channel).store(part)

    def _emit(self, value: Expr, operand: Callable[[str, int], Expr]) -> Expr:
        if last := self._quantiser:
            return last.quantiser.emit_bytes(self._code, formula.emit(self._code, last.before, value, operand))
        return formula.emit(self._code, self._formula, value, operand)

    def _operand(self, row: Index, channel: Index, value: Expr, leaf: str, number: int) -> Expr:
        start = self._channels[number] if leaf == "channel" else self._tensors[number] + row * self._width
        return (start + channel).load(tir.lanes(value))

    @property
    def row_tensors(self) -> list[tuple[Pointer, int]]:
        """Each tensor that `finish` touches, with the values in one of its rows."""
        return [(self._output, self._pitch), *((tensor, self._width) for tensor in self._tensors)]

    def prefetch(self, row: Index, channel: Index, count: int) -> None:
        """Fetch what `finish` will touch, while the arithmetic runs."""
        if self._is_large:
            for tensor, pitch in self.row_tensors:
                for offset in range(0, count, LINE * (4 if tensor.buffer.dtype == "uint8" else 1)):
                    (tensor + row * pitch + channel + offset).prefetch()
