"""A model's program for all sizes, worked out from its programs at a few.

The model is imported and planned as a bucket would be, at several sizes. The programs must differ only in their
integers, each of which is then explained by an expression, and in constants that are corners of one table.
The ranges end where a program is no longer the one that those expressions predict.
"""

import logging
import random
from collections.abc import Mapping
from contextlib import suppress

from tvmflow.bundle.program import Program, make_program
from tvmflow.controls import Controls
from tvmflow.errors import InputError, UnsupportedError
from tvmflow.frontend import Imported
from tvmflow.frontend.export import to_model
from tvmflow.frontend.samples import index_ranges
from tvmflow.general.description import Expression, Range, evaluate, evaluate_all, names_in
from tvmflow.general.dimensions import Dimensions
from tvmflow.general.fitting import Fitter, Values
from tvmflow.general.probes import Probe, arrays_of, same_values, take_apart, without_repeats
from tvmflow.general.running import corner
from tvmflow.hardware import Hardware
from tvmflow.kernels import Array
from tvmflow.kernels.conv import Conv
from tvmflow.kernels.open_task import Path
from tvmflow.kernels.pool import Pool

log = logging.getLogger(__name__)
_PROBES = 7
_ADVICE = "Narrow it with --dim-range NAME=LEAST:MOST:STEP, or use buckets"


class Outline:
    def __init__(self, imported: Imported, bucket: int, hardware: Hardware, controls: Controls) -> None:
        self._imported, self._hardware, self._controls = imported, hardware, controls
        self.dimensions = Dimensions(imported, bucket, controls.dim_range)
        points = _spread(self.dimensions)
        # At these sizes, which are typical of large inputs.
        self.dims = points[0]
        try:
            self.program = self._plan(self.dims)
            self._probes = [take_apart(self.program, self.dims, None), *map(self._probe, points[1:])]
        except InputError as error:
            raise UnsupportedError(f"no general build: {error}. {_ADVICE}") from error
        self._fitter = Fitter(points)
        # For each integer that varies.
        self.expressions = self._fit()
        self.ranges = {name: self._range(name, span) for name, span in self.dimensions.ranges.items()}
        self.guards = tuple(guard for guard in self._fitter.guards if not self._always_equal(*guard))
        self.tables = self._find_tables()
        for name, asked in self.dimensions.asked.items():
            if len(asked.sizes) > 1 and (found := self.ranges.get(name, "only its bucket's size")) != asked:
                log.warning("The general build takes %s: %s, not %s", name, found, asked)

    def expression(self, place: Path) -> Expression:
        return self.expressions.get(place, self._probes[0].integers[place])

    def shape(self, place: Path, rank: int) -> tuple[Expression, ...]:
        return tuple(self.expression((*place, axis)) for axis in range(rank))

    def _plan(self, dims: Mapping[str, int]) -> Program:
        try:
            graph = self.dimensions.cleaned(dims)
        except InputError as error:
            raise UnsupportedError(f"the model does not take {_spelled(dims)} ({error})") from error
        for name, (_, highest) in index_ranges(graph).items():
            if name not in self._imported.index_ranges or highest < self._imported.index_ranges[name][1]:
                raise UnsupportedError(f"the valid indices in {name!r} depend on the sizes")
        return make_program(to_model(graph), self._hardware, self._controls)

    def _probe(self, dims: Mapping[str, int]) -> Probe:
        return take_apart(self._plan(dims), dims, self.program)

    def _refusal(self, place: Path, problem: str) -> UnsupportedError:
        steps = self.program.instructions
        name = steps[min(place[0], len(steps) - 1)].name if isinstance(place[0], int) else place[1]
        return UnsupportedError(f"no general build: {name!r} {problem}. {_ADVICE}")

    def _fit(self) -> dict[Path, Expression]:
        first = self._probes[0]
        for probe in self._probes[1:]:
            if (place := _first_difference(first, probe)) is not None:
                raise self._refusal(
                    place,
                    f"is computed in one way for {_spelled(first.dims)} and in another for {_spelled(probe.dims)}",
                )
        varying = {place: values for place in first.integers if len(set(values := self._values(place))) > 1}
        # Small ones first: they are the factors of the others.
        open_values, count = sorted(set(varying.values()), key=sum), 0
        while len(open_values) != count:
            count = len(open_values)
            self._learn_windows()
            open_values = [values for values in open_values if not self._fitter.fit(values)]
        expressions = {}
        for place, values in varying.items():
            if not (size := self._fitter.fit(values)):
                raise self._refusal(place, "has an extent or a padding that follows the sizes irregularly")
            expressions[place] = size.expression
        return expressions

    def _values(self, place: Path) -> Values:
        return tuple(probe.integers[place] for probe in self._probes)

    def _learn_windows(self) -> None:
        for number, step in enumerate(self.program.instructions):
            task = step.task
            if not (isinstance(task, Pool) or (isinstance(task, Conv) and not task.transposed)):
                continue
            for axis, stride in enumerate(task.strides):
                sizes, *pads = (
                    self._values((number, "task", key, axis)) for key in ("size", "pads_before", "pads_after")
                )
                spares = {
                    a + b - (task.window[axis] - 1) * task.dilations[axis] - 1 for a, b in zip(*pads, strict=True)
                }
                if stride > 1 and len(spares) == 1 < len(set(sizes)) and (length := self._fitter.fit(sizes)):
                    (spare,) = spares
                    counts = tuple((size + spare) // stride + 1 for size in sizes)
                    if isinstance(task, Pool):
                        counts = self._values((number, "task", "output_size", axis))
                    self._fitter.count_windows(length, spare, stride, counts)

    def _predicts(self, dims: Mapping[str, int]) -> bool:
        try:
            probe = self._probe(dims)
        except InputError:
            return False
        if _first_difference(self._probes[0], probe) is not None:
            return False
        if any(evaluate(self.expression(place), dims) != value for place, value in probe.integers.items()):
            return False
        self._probes.append(probe)
        return True

    def _range(self, name: str, span: Range) -> Range:
        # Plans leave out axes of length one, so that size is left to the verification of the outputs.
        proper = span.model_copy(update={"least": 1 + span.step}) if span.least == 1 else span
        # The other dimensions are small, which keeps constants so.
        smallest = {key: min(probe.dims[key] for probe in self._probes[:_PROBES]) for key in self.dims}
        found = Dimensions.narrowed(name, proper, smallest, self._predicts)
        return found.model_copy(update={"least": span.least}) if found.least == proper.least else found

    def _always_equal(self, a: Expression, b: Expression) -> bool:
        """Tried at every size, if they depend on just one dimension."""
        name, *others = names_in(a) | names_in(b)
        return not others and all(evaluate(a, {name: n}) == evaluate(b, {name: n}) for n in self.ranges[name].sizes)

    def _find_tables(self) -> dict[Path, Array]:
        arrays, tables = dict(arrays_of(self.program)), {}
        largest = {name: span.most for name, span in self.ranges.items()}
        for place in dict.fromkeys(place for probe in self._probes for place in probe.arrays):
            shape = self.shape(place, arrays[place].ndim)
            if (table := self._table(place, arrays[place], largest)) is None:
                # No probe has had two dimensions at their ends.
                used = set().union(*map(names_in, shape))
                if len(used) > 1 and self._table(place, arrays[place], None) is not None:
                    with suppress(MemoryError):
                        self._predicts(self.dims | {name: largest[name] for name in used})
                    table = self._table(place, arrays[place], largest)
            step = self.program.instructions[place[0]] if isinstance(place[0], int) else None
            if table is None or (step and isinstance(step.task, Conv) and place[2] == 0):
                raise self._refusal(place, "has a constant whose values change with the sizes")
            tables[place] = table
        return tables

    def _table(self, place: Path, first: Array, dims: Mapping[str, int] | None) -> Array | None:
        """A probe's array that has those of the others as corners, and reaches to `dims`. None: as far as it goes."""
        shape, first = self.shape(place, first.ndim), without_repeats(first)
        seen = [(probe.arrays.get(place, first), evaluate_all(shape, probe.dims)) for probe in self._probes]
        for table, own_shape in seen:
            needed = evaluate_all(shape, dims) if dims else own_shape
            parts = ((array, tuple(map(min, size, needed))) for array, size in seen)
            if all(stored == 1 or stored >= size for stored, size in zip(table.shape, needed, strict=True)) and all(
                same_values(corner(array, size), corner(table, size)) for array, size in parts
            ):
                return table
        return None


def _spread(dimensions: Dimensions) -> list[dict[str, int]]:
    """Sizes around the usual ones, the largest first. Neighbours among them tell exact divisions from rounded ones."""
    rng, columns = random.Random(0), {}
    for name, span in dimensions.ranges.items():
        usual = dimensions.usual[name]
        sizes = range(span.least + span.step * (span.least == 1), span.most + 1, span.step)
        if len(sizes) < 3:
            raise InputError(f"{name} takes only {span}: give each of these sizes a bucket, or fix it with --dim-range")
        reach = max(usual // 2 // span.step, 12)
        middle = min(max(usual - sizes.start, 0) // span.step, len(sizes) - 1)
        *near, largest = sizes[max(0, middle - reach) : middle + 2 * reach]
        start = rng.randrange(len(near) - 1)
        others = [*near[start : start + 2], *rng.choices(near, k=_PROBES - 3)]
        columns[name] = [largest, *rng.sample(others, len(others))]
    return [dict(zip(columns, point, strict=True)) for point in zip(*columns.values(), strict=True)]


def _first_difference(a: Probe, b: Probe) -> Path | None:
    if a.structure == b.structure and a.integers.keys() == b.integers.keys():
        return None
    these, those = (dict.fromkeys(probe.integers, 0) | probe.structure for probe in (a, b))
    places = [p for p in (*these, *those) if p not in these or p not in those or these[p] != those[p]]
    return min(places, key=lambda place: place[0] if isinstance(place[0], int) else len(these))


def _spelled(dims: Mapping[str, int]) -> str:
    return ", ".join(f"{name}={size}" for name, size in dims.items())
