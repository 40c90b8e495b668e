"""Sizes that only a run knows, as polynomials over symbols, quotients, minima and maxima.

The form is canonical as far as is cheap, so `==` means "known to be equal". A constant is always a plain int.
"""

from __future__ import annotations

import json
import math
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, TypeAlias

import numpy as np

from tvmflow_runtime.general import LONGEST_AXIS, Expression

# The longest axis that a symbol stands for, unless it says otherwise.
MAX = LONGEST_AXIS
_MAX_CASE_SPLITS = 3


class UndecidedError(TypeError):
    """The answer depends on a size that only a run knows."""

    def __init__(self, *sizes: Dim) -> None:
        super().__init__(f"it depends on {' and '.join(map(str, sizes))}, which only a run knows")
        self.symbols = symbols(*sizes)


@dataclass(frozen=True)
class Symbol:
    name: str
    # Its typical value, which may steer speed but never a result.
    hint: int
    low: int = 0
    high: int = MAX

    def __str__(self) -> str:
        return self.name


@dataclass(frozen=True)
class _Operation:
    operator: str  # "//", "min" or "max"
    left: Dim
    right: Dim

    @cached_property
    def _text(self) -> str:
        if self.operator != "//":
            return f"{self.operator}({self.left}, {self.right})"
        return "({} // {})".format(*(f"({s})" if " " in str(s) else s for s in (self.left, self.right)))

    def __str__(self) -> str:
        return self._text


_Atom: TypeAlias = Symbol | _Operation
_Monomial: TypeAlias = tuple[_Atom, ...]


class Size:
    def __init__(self, terms: tuple[tuple[_Monomial, int], ...]) -> None:
        self.terms, self._hash = terms, hash(terms)

    def __reduce__(self) -> tuple[Any, ...]:
        return Size, (self.terms,)  # the hash of a name differs between processes

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return self is other or (isinstance(other, Size) and self._hash == other._hash and self.terms == other.terms)

    def __repr__(self) -> str:
        parts = [" * ".join(map(str, [*[n] * (abs(n) != 1 or not m), *m])).lstrip("-") for m, n in self.terms]
        signed = " ".join(f"{'-' if n < 0 else '+'} {part}" for part, (_, n) in zip(parts, self.terms, strict=True))
        return signed.removeprefix("+ ")

    @property
    def symbol(self) -> Symbol | None:
        """The symbol, if the size is no more than that."""
        atom = _only_atom(self)
        return atom if isinstance(atom, Symbol) else None

    def __add__(self, other: Any) -> Any:
        return _added(self, _dim(other)) if _is_dim(other) else NotImplemented

    def __mul__(self, other: Any) -> Any:
        return _multiplied(self, _dim(other)) if _is_dim(other) else NotImplemented

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> Any:
        return self * -1

    def __abs__(self) -> Any:
        return larger(self, -self)

    def __sub__(self, other: Any) -> Any:
        return self + _dim(other) * -1 if _is_dim(other) else NotImplemented

    def __rsub__(self, other: Any) -> Any:
        return -self + other

    def __floordiv__(self, other: Any) -> Any:
        return _quotient(self, _dim(other)) if _is_dim(other) else NotImplemented

    def __rfloordiv__(self, other: Any) -> Any:
        return _quotient(_dim(other), self) if _is_dim(other) else NotImplemented

    def __mod__(self, other: Any) -> Any:
        return self - self // other * other

    def __rmod__(self, other: Any) -> Any:
        return other - other // self * self

    def __le__(self, other: Any) -> bool:
        return _decided(self, other)

    def __lt__(self, other: Any) -> bool:
        return _decided(self + 1, other)

    def __ge__(self, other: Any) -> bool:
        return _decided(other, self)

    def __gt__(self, other: Any) -> bool:
        return _decided(other, self - 1)

    def __index__(self) -> int:
        raise UndecidedError(self)


Dim: TypeAlias = int | Size
Shape: TypeAlias = tuple[Dim, ...]


def symbol(name: str, hint: int, low: int = 0, high: int = MAX) -> Size:
    return _of(Symbol(name, int(hint), int(low), int(high)))


def is_static(*sizes: object) -> bool:
    return not any(isinstance(size, Size) for size in sizes)


def symbols(*sizes: object) -> set[Symbol]:
    found: set[Symbol] = set()
    for atom in {atom for size in sizes if isinstance(size, Size) for monomial, _ in size.terms for atom in monomial}:
        found |= {atom} if isinstance(atom, Symbol) else symbols(atom.left, atom.right)
    return found


@lru_cache(maxsize=1 << 14)
def hint(size: Dim) -> int:
    return int(_rebuilt(size, lambda atom: atom.hint))


@lru_cache(maxsize=1 << 14)
def hint_at_least(size: Dim, least: int) -> int:
    """As `hint`, with each symbol raised as far as it can be, since sizes of 0 or 1 say little about the others."""
    if not isinstance(size, Size):
        return size
    return int(_rebuilt(size, lambda atom: max(atom.hint, min(least, atom.high)) if atom.hint >= 0 else atom.hint))


def substitute(size: Dim, values: Mapping[str, Dim]) -> Dim:
    """With other sizes in the place of the symbols of these names."""
    return _rebuilt(size, lambda atom: values.get(atom.name, _of(atom)))


def smaller(a: Dim, b: Dim) -> Dim:
    return a if surely_at_most(a, b) else b if surely_at_most(b, a) else _extreme("min", a, b)


def larger(a: Dim, b: Dim) -> Dim:
    return b if surely_at_most(a, b) else a if surely_at_most(b, a) else _extreme("max", a, b)


def ceil_div(a: Dim, b: Dim) -> Dim:
    return -(-a // b)


def at_most(a: Dim, b: Dim) -> Dim:
    """1 where a <= b, and else 0."""
    return larger(smaller(b - a + 1, 1), 0)


def equal(a: Dim, b: Dim) -> Dim:
    """1 where they are equal, and else 0."""
    return smaller(at_most(a, b), at_most(b, a))


def choose(flag: Dim, yes: Dim, no: Dim) -> Dim:
    """For a flag that is 0 or 1."""
    return no + flag * (yes - no)


def surely_at_most(a: Dim, b: Dim) -> bool:
    return _lowest(b - a, _MAX_CASE_SPLITS) >= 0


def bounds(size: Dim) -> tuple[int, int]:
    """Inclusive, and perhaps wider than need be."""
    return _lowest(size, _MAX_CASE_SPLITS), -_lowest(-size, _MAX_CASE_SPLITS)


def exact_quotient(a: Dim, b: Dim) -> Dim | None:
    """a / b, if that is known to leave no remainder."""
    if b == 0:
        return None
    quotient: Dim = 0
    (divisor, factor), *_ = _terms(b)
    while a != 0:
        (monomial, number), *_ = _terms(a)
        rest = Counter(monomial)
        rest.subtract(divisor)
        if number % factor or min(rest.values(), default=0) < 0:
            return None
        term = _sum([(tuple(rest.elements()), number // factor)])
        quotient, a = quotient + term, a - term * b
    return quotient


def common_divisor(a: Dim, b: Dim) -> Dim:
    """The greatest that is known."""
    for one, other in ((a, b), (b, a)):
        if exact_quotient(other, one) is not None:
            return one
    terms = [*_terms(a), *_terms(b)]
    shared = Counter(terms[0][0])
    for monomial, _ in terms:
        shared &= Counter(monomial)
    return _sum([(tuple(shared.elements()), math.gcd(*(number for _, number in terms)))])


def expression(size: Dim, spell: Callable[[Symbol], Any] = str) -> Expression:
    """As a bundle stores it."""

    def of(atom: _Atom) -> Expression:
        if isinstance(atom, Symbol):
            return spell(atom)
        return atom.operator, expression(atom.left, spell), expression(atom.right, spell)

    def folded(operator: str, parts: list[Expression]) -> Expression:
        half = len(parts) // 2
        return (operator, folded(operator, parts[:half]), folded(operator, parts[half:])) if half else parts[0]

    if not isinstance(size, Size):
        return int(size)
    return folded("+", [folded("*", [*map(of, m), *[n] * (n != 1 or not m)]) for m, n in size.terms])


@lru_cache(maxsize=1 << 14)
def encode(size: Dim) -> str:
    return json.dumps(expression(size, vars), separators=(",", ":"))


@lru_cache(maxsize=1 << 14)
def decode(text: str) -> Dim:
    def of(part: Any) -> Dim:
        if isinstance(part, int | dict):
            return part if isinstance(part, int) else symbol(**part)
        operator, left, right = part[0], of(part[1]), of(part[2])
        if operator in "+*":
            return left + right if operator == "+" else left * right
        return _of(_Operation(operator, left, right))

    return of(json.loads(text))


def _is_dim(value: object) -> bool:
    return isinstance(value, Size | int | np.integer | np.bool_)


def _dim(value: Any) -> Dim:
    return value if isinstance(value, Size) else int(value)


def _terms(size: Any) -> tuple[tuple[_Monomial, int], ...]:
    """The highest degree first, so the constant comes last."""
    return size.terms if isinstance(size, Size) else (((), int(size)),) if size else ()


def _of(atom: _Atom) -> Size:
    return Size((((atom,), 1),))


def _only_atom(size: Dim) -> _Atom | None:
    terms = _terms(size)
    return terms[0][0][0] if len(terms) == 1 and len(terms[0][0]) == 1 and terms[0][1] == 1 else None


@lru_cache(maxsize=1 << 14)
def _added(x: Size, y: Dim) -> Dim:
    return _sum([*x.terms, *_terms(y)])


@lru_cache(maxsize=1 << 14)
def _multiplied(x: Size, y: Dim) -> Dim:
    return _sum((tuple(sorted(a + b, key=str)), m * n) for a, m in x.terms for b, n in _terms(y))


def _sum(terms: Iterable[tuple[_Monomial, int]]) -> Dim:
    total: Counter[_Monomial] = Counter()
    for monomial, number in terms:
        total[monomial] += number
    kept = sorted(((m, n) for m, n in total.items() if n), key=lambda term: (-len(term[0]), *map(str, term[0])))
    return Size(tuple(kept)) if kept and kept[0][0] else total[()]


def _rebuilt(size: Dim, value_of: Callable[[Symbol], Dim]) -> Dim:
    def of(atom: _Atom) -> Dim:
        if isinstance(atom, Symbol):
            return value_of(atom)
        operation = {"//": _quotient, "min": smaller, "max": larger}[atom.operator]
        return operation(_rebuilt(atom.left, value_of), _rebuilt(atom.right, value_of))

    total: Dim = 0
    for monomial, number in _terms(size):
        total += math.prod(map(of, monomial), start=number)
    return total


def _decided(a: Dim, b: Dim) -> bool:
    if surely_at_most(a, b) or surely_at_most(b + 1, a):
        return surely_at_most(a, b)
    raise UndecidedError(*(size for size in (a, b) if isinstance(size, Size)))


def _extreme(operator: str, a: Dim, b: Dim) -> Dim:
    return _of(_Operation(operator, *sorted((_dim(a), _dim(b)), key=str)))


def _quotient(a: Dim, b: Dim) -> Dim:
    """Rounded down. By zero it is zero, as in the host program: a guard or an empty tensor makes it moot."""
    if isinstance(b, Size):
        exact = exact_quotient(a, b)
        return _of(_Operation("//", a, b)) if exact is None else exact
    if b <= 0 or not isinstance(a, Size):
        return 0 if b == 0 else _quotient(-a, -b) if b < 0 else a // b
    whole = _sum((monomial, number // b) for monomial, number in a.terms if not monomial or number % b == 0)
    rest = a - whole * b
    if not isinstance(rest, Size):
        return whole
    if rest.terms[0][1] < 0:
        return whole - _quotient(b - 1 - rest, b)
    if (factor := math.gcd(b, *(number for monomial, number in rest.terms if monomial))) > 1:
        return whole + _quotient(_sum((monomial, number // factor) for monomial, number in rest.terms), b // factor)
    for monomial, number in rest.terms:
        inner = monomial[0] if len(monomial) == number == 1 else None
        if isinstance(inner, _Operation) and inner.operator == "//" and isinstance(inner.right, int):
            return whole + _quotient(inner.left + (rest - _of(inner)) * inner.right, b * inner.right)
    low, high = bounds(rest)
    return whole + (low // b if low // b == high // b else _of(_Operation("//", rest, b)))


@lru_cache(maxsize=1 << 14)
def _range(atom: _Atom) -> tuple[int, int]:
    if isinstance(atom, Symbol):
        return atom.low, atom.high
    (low, high), (other_low, other_high) = bounds(atom.left), bounds(atom.right)
    if atom.operator != "//":
        pick = min if atom.operator == "min" else max
        return pick(low, other_low), pick(high, other_high)
    if other_low > 0:
        return min(low // other_low, low // other_high), max(high // other_low, high // other_high)
    return (0, high) if min(low, other_low) >= 0 else (-max(-low, high), max(-low, high))


@lru_cache(maxsize=1 << 16)
def _lowest(size: Dim, splits: int) -> int:
    """A lower bound."""
    if not isinstance(size, Size):
        return int(size)
    # With each atom counted from its own lowest value, (n - 1) * (m - 1) is seen to be no less than 0.
    shifted: Dim = 0
    for monomial, number in size.terms:
        shifted += math.prod((_of(atom) + _range(atom)[0] for atom in monomial), start=number)
    best = sum(
        number * math.prod(_range(atom)[1] - _range(atom)[0] for atom in monomial)
        for monomial, number in _terms(shifted)
        if number < 0 or not monomial
    )
    for monomial, number in size.terms if splits else ():
        if len(monomial) != 1 or not isinstance(atom := monomial[0], _Operation):
            continue
        rest = size - number * _of(atom)
        if atom.operator != "//":
            cases = [_lowest(rest + number * side, splits - 1) for side in (atom.left, atom.right)]
            return max(best, max(cases) if (atom.operator == "max") == (number > 0) else min(cases))
        if isinstance(atom.right, int):
            scaled = rest * atom.right + number * (atom.left - (atom.right - 1) * (number > 0))
            return max(best, -(-_lowest(scaled, splits - 1) // atom.right))
    return best
