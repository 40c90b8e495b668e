"""Which dimensions of a model's inputs are open, and the sizes at which the model imports."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence

from tvmflow.controls import parse_range
from tvmflow.errors import InputError, UnsupportedError
from tvmflow.frontend import Imported
from tvmflow.frontend.buckets import declared_shape
from tvmflow.frontend.clean import clean
from tvmflow.frontend.cut import real_inputs, unknown_name
from tvmflow.frontend.values import Graph
from tvmflow.general.description import Range

# Unless told otherwise, a dimension reaches this many times its size in the largest bucket.
REACH = 64


class Dimensions:
    def __init__(self, imported: Imported, bucket: int, given: Sequence[str]) -> None:
        self._model, self._sample = imported.original, imported.buckets[bucket].samples[0]
        # For each input, a size or a dimension's name along each axis.
        self.patterns: dict[str, list[int | str]] = {}
        self.usual: dict[str, int] = {}
        self._name_axes()
        self.ranges: dict[str, Range] = {}
        for name, least, most, step in map(parse_range, given):
            if name not in self.usual:
                raise unknown_name("symbolic dimension", name, self.usual)
            self.ranges[name] = Range(least=least, most=most - (most - least) % step, step=step)
            self.usual[name] = min(self.ranges[name].sizes, key=lambda size: abs(size - self.usual[name]))
        self.asked = dict(self.ranges)
        self._tie([name for name in self.usual if name not in self.ranges and not self._can_vary(name)])
        for name, size in list(self.usual.items()):
            span = self.ranges.get(name) or Range(least=1, most=REACH * size)
            self.ranges[name] = self.narrowed(name, span, self.usual, self.imports)
            if len(self.ranges[name].sizes) == 1:
                self._replace(name, size)
        if not self.ranges:
            raise UnsupportedError("a general build needs an input with a symbolic dimension, and none can vary")

    def _name_axes(self) -> None:
        """Unnamed axes of one position and size count as one dimension, named after the first of them."""
        unnamed: dict[tuple[int, int], str] = {}
        for value in real_inputs(self._model.graph):
            shape, pattern = self._sample[value.name].shape, self.patterns.setdefault(value.name, [])
            for axis, (size, declared) in enumerate(
                zip(shape, declared_shape(value) or [""] * len(shape), strict=True)
            ):
                if isinstance(declared, str):
                    declared = declared or unnamed.setdefault((axis, size), f"{value.name}[{axis}]")
                    # Nothing makes a model's inputs agree on a name's size.
                    declared = declared if self.usual.setdefault(declared, size) == size else size
                pattern.append(declared)

    def _can_vary(self, name: str) -> bool:
        size = self.usual[name]
        return any(n > 1 and self.imports(self.usual | {name: n}) for n in (size + 1, size - 1, 2 * size))

    def _tie(self, stuck: Sequence[str]) -> None:
        """Dimensions that cannot vary alone may vary together."""
        by_size = defaultdict(list)
        for name in stuck:
            by_size[self.usual[name]].append(name)
        for size, (first, *others) in by_size.items():
            for name in others:
                self._replace(name, first)
            if not (others and self._can_vary(first)):
                self._replace(first, size)

    def _replace(self, name: str, by: int | str) -> None:
        del self.usual[name]
        self.ranges.pop(name, None)
        self.patterns = {key: [by if s == name else s for s in pattern] for key, pattern in self.patterns.items()}

    def cleaned(self, dims: Mapping[str, int]) -> Graph:
        shapes = {name: tuple(dims[s] if isinstance(s, str) else s for s in p) for name, p in self.patterns.items()}
        return clean(self._model, shapes, self._sample)

    def imports(self, dims: Mapping[str, int]) -> bool:
        try:
            self.cleaned(dims)
        except InputError:
            return False
        return True

    @staticmethod
    def narrowed(name: str, span: Range, inside: dict[str, int], holds: Callable[[dict[str, int]], bool]) -> Range:
        """The part of a range, around a point where `holds` is true, up to where it turns false."""

        def last(sizes: range) -> int:
            good, bad = 0, len(sizes)
            middle = bad - 1
            while middle > good:
                good, bad = (middle, bad) if holds(inside | {name: sizes[middle]}) else (good, middle)
                middle = (good + bad) // 2
            return sizes[good]

        start = span.sizes.index(inside[name])
        return Range(least=last(span.sizes[start::-1]), most=last(span.sizes[start:]), step=span.step)
