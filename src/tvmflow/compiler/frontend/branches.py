"""Builds a choice between two computations: an If node where both are valid, and else one of them with a check."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from tvmflow.compiler import sizes
from tvmflow.compiler.frontend.graph import Graph
from tvmflow.compiler.frontend.values import MISFITS, Demand, Region, Value
from tvmflow.compiler.sizes import Dim, Size
from tvmflow.support.errors import UnsupportedError

# Adds nodes to the graph, and returns tensors, sequences or optionals.
Arm = Callable[[], Sequence[Any]]
# A flag where the sizes decide, and else a tensor of one bool.
Condition = Dim | Value

# Each fork that is valid both ways doubles what follows it.
_MAX_FORKS = 3


class ForkError(UnsupportedError):
    """The branches' results differ in rank. Whoever catches this cleans the rest of its graph for each branch."""

    def __init__(self, condition: Condition) -> None:
        cause = "sizes"
        if isinstance(condition, Value):
            cause = f"the value of {condition.name!r}" if condition.name else "a computed condition"
        super().__init__(f"the rank or type of a result depends on {cause}")
        self.condition = condition

    def is_decided_by(self, values: Sequence[Any]) -> bool:
        tensors = [value for value in values if isinstance(value, Value)]
        if isinstance(self.condition, Value):
            return self.condition in tensors
        dims = [n for value in tensors for n in (*value.shape, *(() if value.entries is None else value.entries.flat))]
        return sizes.symbols(self.condition) <= sizes.symbols(*dims)


class _Tried(NamedTuple):
    region: Region
    results: Sequence[Any]
    misfit: Exception | None = None


def condition_of(g: Graph, value: Value) -> Condition:
    """0 or 1 if it is constant, or settled by a branch around this one."""
    if value.size != 1:
        raise ValueError(f"its condition has the shape {list(value.shape)}")
    if value.is_constant:
        return int(bool(value.array.item()))
    if value.entries is None:
        return g.assumed.get(value, value)
    flag: Dim = value.entries.item()
    return 1 - g.assumed[1 - flag] if 1 - flag in g.assumed else g.assumed.get(flag, flag)


def branch(g: Graph, condition: Condition, yes: Arm, no: Arm) -> list[Any]:
    if not isinstance(condition, Value | Size):
        return list((yes if condition else no)())
    return _join(g, condition, [_try(g, condition, truth, arm) for truth, arm in enumerate((no, yes))])


def fork(g: Graph, condition: Condition, rest: Arm, is_last: bool) -> list[Any]:
    """Cleans `rest` once for each value of the condition. `is_last` says that nothing follows to settle a rank."""
    typical = 1 if isinstance(condition, Value) else int(bool(sizes.hint(condition)))
    if g.forks >= _MAX_FORKS:
        tried = {typical: _try(g, condition, typical, rest)}
        if not tried[typical].misfit:
            return _insist(g, condition, typical, tried[typical], "too many ranks depend on branches")
        tried[1 - typical] = _try(g, condition, 1 - typical, rest)
        return _join(g, condition, [tried[0], tried[1]])
    # Mostly the other way is invalid, and then this one doubles nothing.
    tried = {1 - typical: _try(g, condition, 1 - typical, rest, 1)}
    tried[typical] = _try(g, condition, typical, rest, not tried[1 - typical].misfit)
    try:
        return _join(g, condition, [tried[0], tried[1]])
    except ForkError:
        if not is_last or isinstance(condition, Value):
            raise
        return _insist(g, condition, typical, tried[typical], "an output would have another rank")


def _try(g: Graph, condition: Condition, truth: int, arm: Arm, forks: int = 0) -> _Tried:
    outer = g.assumed, g.forks
    g.assumed, g.forks = {**g.assumed, condition: truth}, g.forks + forks
    try:
        with g.region() as region:
            return _Tried(region, arm())
    except MISFITS as error:
        return _Tried(Region(), (), error)
    finally:
        g.assumed, g.forks = outer


def _join(g: Graph, condition: Condition, arms: Sequence[_Tried]) -> list[Any]:
    no, yes = arms
    if no.misfit and yes.misfit:
        raise yes.misfit
    if no.misfit or yes.misfit:
        truth = int(not yes.misfit)
        return _insist(g, condition, truth, arms[truth], str(no.misfit or yes.misfit))
    if _form(list(no.results)) != _form(list(yes.results)):
        raise ForkError(condition)
    pairs = list(zip(_tensors(yes.results), _tensors(no.results), strict=True))
    differing = [(a, b) for a, b in dict.fromkeys(pairs) if not _is_same(a, b)]
    yes.region.outputs, no.region.outputs = [a for a, _ in differing], [b for _, b in differing]
    types = [(a.dtype, _either_shape(g, condition, a, b)) for a, b in differing]
    tensor = condition if isinstance(condition, Value) else g.sizes(condition, np.bool_)
    results = g.add("If", [tensor], {"then_branch": yes.region, "else_branch": no.region}, types)
    for result, (a, b) in zip(results, differing, strict=True):
        result.entries = _either_entries(condition, a, b, yes.region.symbols | no.region.symbols)
    made = dict(zip(differing, results, strict=True))
    joined = (made.get(pair, pair[0]) for pair in pairs)
    return _rebuilt(list(yes.results), lambda: next(joined))  # type: ignore[no-any-return]


def _insist(g: Graph, condition: Condition, truth: int, arm: _Tried, why: str) -> list[Any]:
    """Only this arm, with a check that the run takes it."""
    message = f"{g.source} takes its {'else' if truth else 'then'} branch, which does not fit these sizes ({why})"
    message = message.replace("{}", "?")
    if isinstance(condition, Value):
        g.demands.append(Demand(condition, (truth, truth), g.origin, message))
    else:
        g.require(condition if truth else 1 - condition, message)
    g.adopt(arm.region)
    return list(arm.results)


def _either_shape(g: Graph, condition: Condition, yes: Value, no: Value) -> list[Dim]:
    is_typical = isinstance(condition, Value) or sizes.hint(condition)

    def either(a: Dim, b: Dim) -> Dim:
        lows, highs = zip(sizes.bounds(a), sizes.bounds(b), strict=True)
        return g.new_symbol(max(sizes.hint(a if is_typical else b), 0), max(min(lows), 0), min(max(highs), sizes.MAX))

    # Equal sizes hold no symbol that only one of the branches binds.
    return [a if a == b else either(a, b) for a, b in zip(yes.shape, no.shape, strict=True)]


def _either_entries(condition: Condition, yes: Value, no: Value, inner: set[sizes.Symbol]) -> Any:
    if isinstance(condition, Value) or yes.shape != no.shape or yes.dtype.kind not in "ib":
        return None
    if not all(value.entries is not None or (value.is_constant and value.size <= 8) for value in (yes, no)):
        return None
    if inner & sizes.symbols(*yes.dims, *no.dims):
        return None
    chosen = [sizes.choose(condition, a, b) for a, b in zip(yes.dims, no.dims, strict=True)]
    return np.array(chosen, object).reshape(yes.shape)


def _is_same(a: Value, b: Value) -> bool:
    if a.is_constant and b.is_constant and a.shape == b.shape:
        return a.array.tobytes() == b.array.tobytes()
    return a is b


def _form(item: Any) -> Any:
    if isinstance(item, list):
        return list(map(_form, item))
    return (item.dtype, item.rank) if isinstance(item, Value) else item


def _tensors(items: Sequence[Any]) -> list[Value]:
    nested = (_tensors(item) if isinstance(item, list) else [item] * isinstance(item, Value) for item in items)
    return [value for values in nested for value in values]


def _rebuilt(item: Any, take: Callable[[], Value]) -> Any:
    if isinstance(item, list):
        return [_rebuilt(part, take) for part in item]
    return take() if isinstance(item, Value) else item
