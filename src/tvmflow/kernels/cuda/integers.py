"""Integers of C, on which a task's own arithmetic works as on its sizes."""

from collections.abc import Sequence
from typing import Any

from tvmflow.kernels.tir import Index, equals


class Int:
    """An expression. Only what is not negative may be divided."""

    def __init__(self, text: str) -> None:
        self._text = text

    def __str__(self) -> str:
        return self._text

    def __bool__(self) -> bool:
        raise TypeError(f"only a run knows {self}")

    def __add__(self, other: Index) -> Index:
        return self if equals(other, 0) else Int(f"({self} + {other})")

    def __sub__(self, other: Index) -> Index:
        return self if equals(other, 0) else Int(f"({self} - {other})")

    def __rsub__(self, other: Index) -> Index:
        return Int(f"({other} - {self})")

    def __mul__(self, other: Index) -> Index:
        return 0 if equals(other, 0) else self if equals(other, 1) else Int(f"({self} * {other})")

    def __floordiv__(self, other: Index) -> Index:
        return self if equals(other, 1) else Int(f"({self} / {other})")

    def __mod__(self, other: Index) -> Index:
        return 0 if equals(other, 1) else Int(f"({self} % {other})")

    __radd__, __rmul__ = __add__, __mul__


def named(names: str) -> list[Any]:
    return list(map(Int, names.split()))


def ceil_div(a: Index, b: Index) -> Index:
    return (a + (b - 1)) // b


def unravel(position: Index, extents: Sequence[Index]) -> list[Index]:
    """The coordinates of a position that lies inside the extents. Unsigned division takes fewer instructions."""
    coordinates: list[Index] = []
    for extent in reversed(extents[1:]):
        if equals(extent, 1) or equals(extent, 0) or equals(position, 0):
            coordinates.append(0)
        else:
            coordinates.append(Int(f"int(unsigned({position}) % {extent})"))
            position = Int(f"int(unsigned({position}) / {extent})")
    return [0 if equals(extents[0], 1) else position, *reversed(coordinates)]


def are_multiples(factor: int, *values: Index) -> bool:
    return all(isinstance(value, int) and value % factor == 0 for value in values)
