"""Input shapes, symbolic dimensions and state, in the forms that people write."""

import re
from collections.abc import Callable
from typing import Annotated, Any, TypeVar

from pydantic import BeforeValidator

from tvmflow.support.fields import Metavar
from tvmflow.support.named_values import pairs

T = TypeVar("T")
Shape = tuple[int, ...]


def parse_shapes(value: Any) -> dict[str, tuple[Shape, ...]]:
    """Each input's shapes, from `x=1,3,8`, `{x: 1x3x8}`, `{x: [[1, 3, 8], [2, 3, 8]]}` or a list of such."""
    return _by_name(value, _shapes, "NAME=1,3,224,224")


def parse_dims(value: Any) -> dict[str, tuple[int, ...]]:
    """Each dimension's values, from `n=64,128`, `{n: [64, 128]}` or a list of such."""
    return _by_name(value, lambda values: list(_extents(values, separator=r"\s*,\s*|\s+")), "NAME=64,128")


def parse_state(value: Any) -> dict[str, str]:
    """The input that each output feeds, from `stateN=state`, `{stateN: state}` or a list of such."""
    fed = _by_name(value, lambda name: [str(name).strip()], "OUTPUT=INPUT")
    if repeated := next((output for output, names in fed.items() if len(set(names)) > 1), None):
        raise ValueError(f"the output {repeated!r} is given more than one input")
    return {output: names[0] for output, names in fed.items()}


StatePairs = Annotated[dict[str, str], BeforeValidator(parse_state), Metavar("OUTPUT=INPUT")]
Shapes = Annotated[dict[str, tuple[Shape, ...]], BeforeValidator(parse_shapes), Metavar("NAME=SHAPE")]
Dims = Annotated[dict[str, tuple[int, ...]], BeforeValidator(parse_dims), Metavar("NAME=SIZES")]


def _by_name(value: Any, parse: Callable[[Any], list[T]], example: str) -> dict[str, tuple[T, ...]]:
    named: dict[str, tuple[T, ...]] = {}
    for name, values in pairs(value, example):
        named[name] = (*named.get(name, ()), *parse(values))
    return named


def _shapes(value: Any) -> list[Shape]:
    # A list of plain numbers is one shape.
    several = isinstance(value, list | tuple) and any(re.search(r"[\[(]|\d\D+\d", _number_text(item)) for item in value)
    return [_extents(shape) for shape in (value if several else [value])]


def _extents(value: Any, separator: str = r"\s*[,xX\u00d7]\s*|\s+") -> tuple[int, ...]:
    if isinstance(value, list | tuple):
        parts = [_number_text(part) for part in value]
    else:
        text = re.sub(r"^[\[(]\s*|,?\s*[\])]$", "", str(value).strip())
        parts = re.split(separator, text) if text or str(value).strip() == "" else []
    if not all(part.isdecimal() for part in parts):
        raise ValueError(f"{value!r} is not a list of whole numbers from 0 up")
    return tuple(map(int, parts))


def _number_text(value: Any) -> str:
    """Some JSON writers give whole numbers a point."""
    return str(value).strip().removesuffix(".0")
