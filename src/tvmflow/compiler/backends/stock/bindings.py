"""Follows the bindings of a Relax module's main function, in order."""

import itertools
from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any, Generic, TypeVar

import onnx
import tvm
from tvm import relax

# What stands for a tensor.
T = TypeVar("T")


class BindingReader(ABC, Generic[T]):
    def __init__(self, graph: onnx.GraphProto, module: Any) -> None:
        self.graph, self.module = graph, module
        # Each is a tensor or a tuple of values.
        self._values: dict[Any, Any] = {}
        # A step's outputs are unique in the plan, so names derived from one are too.
        self.names = (f"{graph.output[0].name}\0{number}" for number in itertools.count())

    @abstractmethod
    def constant(self, constant: Any) -> T: ...

    @abstractmethod
    def call(self, call: Any) -> tuple[T, ...]:
        """The results of a `call_tir`."""

    def other(self, operator: str, expression: Any) -> T:
        raise ValueError(f"{operator} is not a call of a kernel")

    def outputs(self, inputs: Iterable[T]) -> dict[str, T]:
        """By their names in the graph."""
        main = self.module["main"]
        self._values.update(zip(main.params, inputs, strict=True))
        for binding in (binding for block in main.body.blocks for binding in block.bindings):
            self._values[binding.var] = self._evaluate(binding.value)
        result = self._evaluate(main.body.body)
        fields = result if isinstance(result, tuple) else (result,)
        return {value.name: self._single(field) for value, field in zip(self.graph.output, fields, strict=True)}

    def tensor(self, expression: Any) -> T:
        return self._single(self._evaluate(expression))

    def _single(self, value: T | tuple[Any, ...]) -> T:
        if isinstance(value, tuple):
            raise ValueError("a tuple stands where a tensor must")
        return value

    def _evaluate(self, expression: Any) -> Any:
        if isinstance(expression, relax.Var):
            return self._values[expression]
        if isinstance(expression, relax.Tuple):
            return tuple(map(self._evaluate, expression.fields))
        if isinstance(expression, relax.TupleGetItem):
            return self._evaluate(expression.tuple_value)[int(expression.index)]
        if isinstance(getattr(expression, "value", None), tvm.runtime.Tensor):
            if expression not in self._values:
                self._values[expression] = self.constant(expression)
            return self._values[expression]
        operator = getattr(getattr(expression, "op", None), "name", type(expression).__name__)
        if operator != "relax.call_tir":
            return self.other(operator, expression)
        results = self.call(expression)
        return results if isinstance(expression.ty, relax.TupleType) else results[0]


def result_types(call: Any) -> list[Any]:
    return list(call.ty.fields) if isinstance(call.ty, relax.TupleType) else [call.ty]
