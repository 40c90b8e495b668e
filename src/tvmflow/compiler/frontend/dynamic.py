"""Cleans a model for all its sizes: names the open axes of its inputs, and learns what the model demands of them."""

import bisect
import logging
from collections.abc import Collection, Mapping

import onnx

from tvmflow.compiler.frontend.buckets import declared_shape
from tvmflow.compiler.frontend.clean import OpenSizesError, clean
from tvmflow.compiler.frontend.cut import real_inputs, unknown_name
from tvmflow.compiler.frontend.graph import Graph
from tvmflow.compiler.frontend.observed import Observed
from tvmflow.compiler.frontend.values import Array
from tvmflow.compiler.sizes import (
    MAX,
    Dim,
    Shape,
    Size,
    Symbol,
    at_most,
    bounds,
    equal,
    exact_quotient,
    smaller,
    substitute,
    surely_at_most,
    symbol,
    symbols,
)
from tvmflow.support.errors import InputError

log = logging.getLogger(__name__)

# The least and the most size of a dimension, and the step between its sizes.
Span = tuple[int, int, int]
# Past these, demands stay what they are anyway: checks that run with the model.
_MAX_REFINEMENTS = 6
_MAX_STEP = 256


def clean_dynamic(model: onnx.ModelProto, sample: Mapping[str, Array], ranges: Mapping[str, Span] = {}) -> Graph:
    """The sample gives the typical sizes. Each symbol in the inputs' shapes is by itself the size of some axis."""
    axes, observed = _Axes(model, sample, ranges), Observed(model, sample)
    refinements, fixed = 0, dict[Symbol, str]()
    while True:
        try:
            graph = clean(model, axes.shapes, sample, observed=observed, demands=axes.asked)
        except OpenSizesError as error:
            if not (axes.learn(error.graph) or axes.exclude_zero(error.symbols)):
                fixed |= dict.fromkeys(error.symbols, str(error))
                axes.fix(error.symbols)
            continue
        refinements += 1
        if refinements > _MAX_REFINEMENTS or not axes.learn(graph):
            break
    for s in sorted(fixed, key=str):
        log.warning("The dimension %r can only be %d, as in the sample. %s", s.name, s.hint, fixed[s])
    _suggest_multiples(graph)
    return graph


def _suggest_multiples(graph: Graph) -> None:
    """A model that halves an image and doubles it again takes few sizes, so its refusals say which are safe."""
    demands = [node.attributes for node in graph.nodes if node.op == "Require"]
    for s in symbols(*(size for value in graph.inputs for size in value.shape)):
        own = [demand for demand in demands if symbols(demand["holds"]) == {s}]
        for step in range(2, _MAX_STEP + 1) if own else ():
            least = max(1, -(-s.low // step))
            if not all(substitute(demand["holds"], {s.name: step * least}) == 1 for demand in own):
                continue
            multiple = step * symbol(s.name, least, least, max(least, s.high // step))
            if all(substitute(demand["holds"], {s.name: multiple}) == 1 for demand in own):
                for demand in own:
                    demand["message"] += f". A multiple of {step} fits"
                break


class _Axes:
    def __init__(self, model: onnx.ModelProto, sample: Mapping[str, Array], ranges: Mapping[str, Span]) -> None:
        self._ranges = ranges
        # For each input, a size or a dimension's name along each axis.
        self._patterns: dict[str, list[int | str]] = {}
        typical: dict[str, int] = {}
        for value in real_inputs(model.graph):
            shape, pattern = sample[value.name].shape, self._patterns.setdefault(value.name, [])
            for axis, (size, name) in enumerate(zip(shape, declared_shape(value) or [""] * len(shape), strict=True)):
                if isinstance(name, str):
                    # Nothing makes a model's inputs agree on a name's size.
                    name = name if name and typical.get(name, size) == size else f"{value.name}[{axis}]"
                    typical[name] = size
                pattern.append(name)
        for name in ranges.keys() - typical.keys():
            raise unknown_name("symbolic dimension", name, typical)
        # What each dimension has turned out to be.
        self._sizes: dict[str, Dim] = {}
        for name, size in typical.items():
            least, most, step = ranges.get(name, (0, MAX, 1))
            most -= (most - least) % step
            nearest = max(least, min(size - (size - least) % step, most))
            self._sizes[name] = least if least == most else symbol(name, nearest, least, most)

    @property
    def shapes(self) -> dict[str, Shape]:
        return {
            name: tuple(self._sizes[size] if isinstance(size, str) else size for size in pattern)
            for name, pattern in self._patterns.items()
        }

    def asked(self, g: Graph) -> None:
        """Demands the ranges that the user gave."""
        for name, (least, most, step) in self._ranges.items():
            size, steps = self._sizes[name], f" in steps of {step}" * (step > 1)
            holds = smaller(smaller(at_most(least, size), at_most(size, most)), equal((size - least) % step, 0))
            if holds == 0:
                raise InputError(f"--dim-range {name}={least}:{most} holds no size that the model can take")
            g.require(holds, f"this build takes {name} from {least} to {most}{steps}, not {{}}", size)

    def learn(self, graph: Graph) -> bool:
        """Moves into the symbols what a run would be checked for. Tells whether there was any such thing."""
        before = dict(self._sizes)
        changes: list[dict[str, Dim]] = []

        def now(size: Dim) -> Dim:
            for change in changes:
                size = substitute(size, change)
            return size

        def replace(name: str, size: Dim) -> None:
            changes.append({name: size})
            self._replace(name, size)

        own = symbols(*before.values())
        for holds in graph.requirements:
            for name in self._names(symbols(now(holds)) if symbols(holds) <= own else ()):
                if (size := _narrowed(self._symbol(name), now(holds))) != self._sizes[name]:
                    replace(name, size)
        for a, b in graph.equalities:
            if symbols(a, b) <= own and (solution := self._solved(now(a) - now(b))):
                replace(*solution)
        return self._sizes != before

    def exclude_zero(self, touched: Collection[Symbol]) -> bool:
        """Often all that a rule needs to know is that a tensor is not empty."""
        found = [s for s in touched if s.low == 0 and s.hint > 0]
        for s in found:
            self._replace(s.name, symbol(s.name, s.hint, 1, s.high) if s.high > 1 else 1)
        return bool(found)

    def fix(self, touched: Collection[Symbol]) -> None:
        for s in touched:
            self._replace(s.name, s.hint)

    def _names(self, found: Collection[Symbol]) -> list[str]:
        """In the order of the inputs."""
        return [name for name in self._sizes if any(s.name == name for s in found)]

    def _symbol(self, name: str) -> Symbol:
        (found,) = symbols(self._sizes[name])
        return found

    def _replace(self, name: str, by: Dim) -> None:
        self._sizes = {key: substitute(size, {name: by}) for key, size in self._sizes.items()}

    def _solved(self, zero: Dim) -> tuple[str, Dim] | None:
        """A symbol, and what it must be for this to be 0. Not a difference, which could be negative."""
        names = self._names(symbols(zero))
        for name in sorted(names, key=lambda name: (name in self._ranges, -names.index(name))):
            size, rest = self._sizes[name], substitute(zero, {name: 0})
            factor = exact_quotient(zero - rest, size)
            if factor is None or self._symbol(name) in symbols(factor):
                continue
            solution = exact_quotient(-rest, factor)
            is_sure = surely_at_most(1, factor) or surely_at_most(factor, -1)
            if is_sure and solution is not None and surely_at_most(0, solution):
                return name, solution
        return None


def _narrowed(s: Symbol, holds: Dim) -> Dim:
    """Without the sizes at either end at which this surely fails."""

    def fails(low: int, high: int) -> bool:
        rest = substitute(holds, {s.name: low if low == high else symbol(s.name, low, low, high)})
        return (bounds(rest)[1] if isinstance(rest, Size) else rest) <= 0

    low, high = s.low, s.high
    if fails(low, low):
        low += bisect.bisect_left(range(low, high), True, key=lambda n: not fails(s.low, n))
    if fails(high, high):
        high = low + bisect.bisect_left(range(low + 1, high + 1), True, key=lambda n: fails(n, s.high))
    return low if low == high else symbol(s.name, max(low, min(s.hint, high)), low, high)
