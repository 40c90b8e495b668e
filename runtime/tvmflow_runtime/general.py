"""What a manifest says about its general build. Sizes are expressions over the dynamic dimensions."""

import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

# A number, a dimension's name, or (operator, expression, expression).
Expression = Any
LONGEST_AXIS = 2**31 - 1
OPERATORS: dict[str, Callable[[int, int], int]] = {"+": operator.add, "*": operator.mul, "min": min, "max": max}
OPERATORS["//"] = lambda a, b: a // b if b else 0


def evaluate(expression: Expression, dims: Mapping[str, int]) -> int:
    if isinstance(expression, int | str):
        return dims[expression] if isinstance(expression, str) else expression
    symbol, left, right = expression
    return int(OPERATORS[symbol](evaluate(left, dims), evaluate(right, dims)))


def evaluate_all(expressions: Sequence[Expression], dims: Mapping[str, int]) -> tuple[int, ...]:
    return tuple(evaluate(expression, dims) for expression in expressions)


def symbols_of(*expressions: Expression) -> set[str]:
    inner = (symbols_of(*part[1:]) for part in expressions if isinstance(part, tuple | list))
    return {part for part in expressions if isinstance(part, str)}.union(*inner)


def spell(expression: Expression) -> str:
    if not isinstance(expression, tuple | list):
        return str(expression)
    symbol, left, right = expression[0], spell(expression[1]), spell(expression[2])
    if symbol in ("min", "max"):
        return f"{symbol}({left}, {right})"
    if symbol != "+":
        left, right = (f"({part})" if " " in part else part for part in (left, right))
    return f"{left} {symbol} {right}".replace("+ -", "- ")


@dataclass(frozen=True, kw_only=True)
class Range:
    least: int
    most: int
    step: int = 1

    @property
    def sizes(self) -> range:
        return range(self.least, self.most + 1, self.step)

    def nearest(self, wanted: int) -> int:
        return self.sizes[max(0, min(len(self.sizes) - 1, round((wanted - self.least) / self.step)))]

    def __str__(self) -> str:
        end = "up" if self.most + self.step > LONGEST_AXIS else f"to {self.most}"
        return f"{self.least} {end}" + (f" in steps of {self.step}" if self.step > 1 else "")


@dataclass(frozen=True, kw_only=True)
class Output:
    # None stands for a size that depends on the inputs' values.
    shape: tuple[Expression, ...]
    # In format 1, for an output that no kernel writes: the number of the buffer that holds its values.
    copy_of: int | None = None


@dataclass(frozen=True, kw_only=True)
class Check:
    """A byte that is not zero if the run has failed."""

    text: str
    # The valid range, with which the message ends.
    bounds: tuple[Expression, ...] = ()
    copy_of: int | None = None


@dataclass(frozen=True, kw_only=True)
class Table:
    """A constant whose shape is dynamic. Its values are the leading corner of an array among the weights."""

    offset: int
    dtype: str
    # An axis of length one is repeated.
    stored_shape: tuple[int, ...]
    shape: tuple[Expression, ...]


@dataclass(frozen=True, kw_only=True)
class General:
    ranges: dict[str, Range]
    # The sizes that it was tuned for.
    typical: dict[str, int] = field(default_factory=dict)
    # Each input's shape. Every dimension stands alone on some axis.
    inputs: tuple[tuple[Expression, ...], ...]
    outputs: tuple[Output, ...]
    # Inclusive bounds of the inputs that are used as indices.
    index_ranges: dict[str, tuple[Expression, ...]] = field(default_factory=dict)
    # Pairs that the model needs to be equal.
    guards: tuple[tuple[Expression, Expression], ...] = ()
    # Of its least exact kernel.
    inexactness: float = 0.0

    # Format 1 alone has these four. Its buffers are the inputs, the outputs, the checks, the tables and the scratch.
    checks: tuple[Check, ...] = ()
    tables: tuple[Table, ...] = ()
    # For each scratch buffer, the bytes of the tensors that take turns in it.
    scratch: tuple[tuple[Expression, ...], ...] = ()
    # The integers that kernels take.
    sizes: tuple[Expression, ...] = ()

    def dims_of(self, shapes: Sequence[tuple[int, ...]]) -> dict[str, int] | None:
        """The dimensions' values for inputs of these shapes, or None if the build does not take them."""
        if list(map(len, shapes)) != list(map(len, self.inputs)):
            return None
        axes = [axis for pair in zip(self.inputs, shapes, strict=True) for axis in zip(*pair, strict=True)]
        dims = {name: size for name, size in axes if isinstance(name, str)}
        return dims if all(evaluate(wanted, dims) == size for wanted, size in axes) and self.takes(dims) else None

    def takes(self, dims: Mapping[str, int]) -> bool:
        inside = all(size in self.ranges[name].sizes for name, size in dims.items())
        return inside and all(evaluate(a, dims) == evaluate(b, dims) for a, b in self.guards)

    def spelled(self, names: Sequence[str]) -> str:
        """The shapes that it takes, for inputs of these names."""
        shapes = (f"{name}=({', '.join(map(spell, shape))})" for name, shape in zip(names, self.inputs, strict=False))
        ranges = ", ".join(f"{name} from {span}" for name, span in self.ranges.items())
        return " with ".join(filter(None, [" ".join(shapes), ranges])) + ", where the model allows" * bool(self.guards)


def calls_of(steps: Sequence[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    """Of a script in graph.json, in the order in which a profile has their times."""
    for step in steps:
        if step["op"] == "call":
            yield step
        for block in ("then", "otherwise", "body"):
            yield from calls_of(step.get(block, ()))
