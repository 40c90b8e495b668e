"""What a strategy may ask of a task's candidates, for kernel families' knobs and for MetaSchedule's traces."""

import math
import zlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from functools import cached_property, lru_cache, partial
from itertools import takewhile
from typing import Any, Generic, TypeVar

from numpy.random import Generator

from tvmflow import kernels
from tvmflow.compiler.backends import backend_for
from tvmflow.compiler.backends.families import Families
from tvmflow.kernels import Config, Task
from tvmflow.records import Trace
from tvmflow_runtime.hardware import Hardware

C = TypeVar("C", Config, Trace)


class Space(ABC, Generic[C]):
    # Whether it does its work in isolated calls, which wait for their own turn.
    is_isolated = False

    def __init__(self, task: Task, hardware: Hardware) -> None:
        self.task, self.hardware = task, hardware

    @property
    @abstractmethod
    def default(self) -> C: ...

    @abstractmethod
    def grid(self, start: int) -> Sequence[C]:
        """Candidates in a fixed order. An unbounded space gives a stretch of them from `start` on."""

    @abstractmethod
    def pool(self, rng: Generator, count: int) -> Sequence[C]:
        """Every candidate, the most promising first, or about `count` random ones of an unbounded space."""

    @abstractmethod
    def neighbours(self, candidate: C, rng: Generator) -> Sequence[C]:
        """Candidates that differ in one decision, the smallest steps first."""

    @abstractmethod
    def breed(self, couples: Sequence[tuple[C, C]], rng: Generator) -> Sequence[C]:
        """Children that mix two parents' decisions, some with a mutation."""

    @abstractmethod
    def adapt(self, foreign: Sequence[C]) -> Sequence[C]:
        """What comes nearest to candidates of other tasks."""

    @abstractmethod
    def decisions(self, candidate: C) -> dict[str, float]: ...

    @abstractmethod
    def algorithm(self, candidate: C) -> Hashable:
        """Candidates of one algorithm differ only in how their loops are tiled."""

    def prior(self, candidate: C) -> float:
        """The logarithm of the modelled time, relative to the default's."""
        return 0.0


class KnobSpace(Space[Config]):
    @cached_property
    def default(self) -> Config:
        return kernels.default(self.task, self.hardware)

    @cached_property
    def _priors(self) -> dict[Config, float]:
        cycles = {c: kernels.estimate(self.task, c, self.hardware) + 1 for c in self.pool()}
        return {config: math.log(value / cycles[self.default]) for config, value in cycles.items()}

    def prior(self, candidate: Config) -> float:
        return self._priors[candidate]

    def grid(self, start: int) -> list[Config]:
        return sorted(self.pool())

    def pool(self, rng: Generator | None = None, count: int = 0) -> Sequence[Config]:
        return kernels.candidates(self.task, self.hardware)

    def neighbours(self, candidate: Config, rng: Generator) -> list[Config]:
        own = set(candidate.settings)
        near = [c for c in self.pool() if c.variant == candidate.variant and len(own.difference(c.settings)) == 1]
        near.sort(key=lambda config: _distance(config, candidate.knobs))
        # The algorithm is a coordinate too: a step along it lands on another's most promising candidate.
        leaders = {self.algorithm(config): config for config in reversed(self.pool())}
        leaders.pop(self.algorithm(candidate))
        return [*sorted(leaders.values(), key=self.prior), *near]

    def breed(self, couples: Sequence[tuple[Config, Config]], rng: Generator) -> list[Config]:
        values = kernels.spaces(self.task, self.hardware)
        children = []
        for mother, father in couples:
            knobs = {k: father.knobs.get(k, v) if rng.random() < 0.5 else v for k, v in mother.settings}
            variant = str(rng.choice(list(values))) if rng.random() < 0.1 else mother.variant
            for name, choices in values[variant].items():
                if rng.random() < 1 / len(values[variant]):
                    knobs[name] = int(rng.choice(choices))
            children.append(Config.of(variant, knobs))
        return self.adapt(children)

    def adapt(self, foreign: Sequence[Config]) -> list[Config]:
        adapted = []
        for config in foreign:
            if config in self._priors:
                adapted.append(config)
            elif kin := [c for c in self.pool() if c.variant == config.variant]:
                adapted.append(min(kin, key=partial(_distance, knobs=config.knobs)))
        return adapted

    def decisions(self, candidate: Config) -> dict[str, float]:
        return {**candidate.knobs, f"is {candidate.variant}": 1}

    def algorithm(self, candidate: Config) -> Hashable:
        return candidate.variant, candidate.knobs.get("tile")


class TraceSpace(Space[Trace]):
    """MetaSchedule's own space. Making a candidate runs TVM, so it goes through `call`."""

    default = Trace()
    is_isolated = True

    def __init__(self, task: Task, hardware: Hardware, call: Callable[..., Any]) -> None:
        super().__init__(task, hardware)
        self._call = call

    def grid(self, start: int) -> list[Trace]:
        return self._make([(None, False)] * 8, start)

    def pool(self, rng: Generator, count: int) -> list[Trace]:
        return self._make([(None, False)] * count, int(rng.integers(1 << 30)))

    def neighbours(self, candidate: Trace, rng: Generator) -> list[Trace]:
        return self._make([(candidate.json, True)] * 12, int(rng.integers(1 << 30)))

    def breed(self, couples: Sequence[tuple[Trace, Trace]], rng: Generator) -> list[Trace]:
        children = []
        for mother, father in couples:
            child = mother.json
            if child and self.algorithm(mother) == self.algorithm(father):
                theirs = dict(father.json[1])
                child[1] = [[at, theirs.get(at, own) if rng.random() < 0.5 else own] for at, own in child[1]]
            children.append((child, True))
        return self._make(children, int(rng.integers(1 << 30)))

    def adapt(self, foreign: Sequence[Trace]) -> list[Trace]:
        return self._make([(trace.json, False) for trace in foreign if trace != self.default], 0)

    def decisions(self, candidate: Trace) -> dict[str, float]:
        # Counted from the end, the innermost loops' tiles keep their names from one sketch to the next.
        chosen = [value for _, value in (candidate.json or [[], []])[1]]
        tiles = [value for value in reversed(chosen) if isinstance(value, list)]
        found = {f"choice {at}": value for at, value in enumerate(v for v in chosen if not isinstance(v, list))}
        for at, tile in enumerate(tiles):
            found |= {f"tile {at}.{level}": size for level, size in enumerate(reversed(tile))}
        for depth in (1, 2):
            found[f"inner volume {depth}"] = math.prod(math.prod(tile[-depth:]) for tile in tiles if len(tile) > 2)
        return found | {f"is {self.algorithm(candidate)}": 1}

    def algorithm(self, candidate: Trace) -> Hashable:
        steps = takewhile(lambda step: step[0] != "EnterPostproc", (candidate.json or [[]])[0])
        return zlib.crc32(repr([step[:2] if step[0].endswith("ComputeAt") else step[0] for step in steps]).encode())

    def _make(self, requests: list[tuple[Any, bool]], seed: int) -> list[Trace]:
        made = self._call(_make_traces, self.task, self.hardware, requests, seed) if requests else []
        return [Trace.of(trace) for trace in made]


def space_of(task: Task, hardware: Hardware, call: Callable[..., Any]) -> Space[Any]:
    has_knobs = isinstance(backend_for(task, hardware), Families)
    return _knob_space(task, hardware) if has_knobs else TraceSpace(task, hardware, call)


_knob_space = lru_cache(maxsize=256)(KnobSpace)


def _make_traces(*args: Any) -> list[Any]:
    from tvmflow.compiler.backends.stock.search import make_traces

    return make_traces(*args)


def _distance(config: Config, knobs: dict[str, int]) -> float:
    return sum(abs(math.asinh(value) - math.asinh(knobs.get(name, value))) for name, value in config.settings)
