"""Lays out a program with symbolic sizes, branches or loops, as a script of host steps. graph.json holds it.

A size is an integer, a symbol's name, or [operator, size, size] with +, *, //, min or max. Buffers are numbered: the
inputs, the outputs, then working memory. A place is a `buffer`, or an `offset` in the weights. A script has the shapes
of its `inputs` and `outputs`, the ranges of their `dimensions`, all `symbols` in the order of `tvmflow_sizes`, the
number of `buffers`, and `steps`, by `op`:

    call         runs `kernel` on its `arguments`: sizes, then places
    reserve      gives a buffer `bytes`, and `keeps` what it holds or not
    copy, write  fills a buffer from a `source`, or with `values` as int64
    extend       gives a buffer the `past` rows of the cache `source`, with room for `length` and its spare rows
    read, set    gives `symbols` the elements of a `source`, or `values`
    require      fails with `message` if `holds` is 0
    if, while    runs `then` or `otherwise`, or repeats `body`, by whether `condition` is 0
"""

import itertools
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from tvmflow import kernels
from tvmflow.compiler import sizes
from tvmflow.compiler.codegen.memory import WeightsWriter
from tvmflow.compiler.passes import KernelStep
from tvmflow.compiler.planning.choices import Choice
from tvmflow.compiler.planning.dispatch import Case
from tvmflow.compiler.planning.program import HostCall, Instruction, Program
from tvmflow.compiler.sizes import Dim, Size, expression
from tvmflow.kernels import Array, OpenTask, TensorType
from tvmflow_runtime.hardware import Hardware

Step = dict[str, Any]
_ANY_INTEGER = (-(2**63), 2**63 - 1)


@dataclass(eq=False)
class _Tensor:
    """Memory that a run writes. It shares its buffer with others that live at other times."""

    typical_bytes: int
    first: int = sys.maxsize
    last: int = -1
    buffer: int | None = None


@dataclass(frozen=True)
class _Operand:
    # A number is an offset in the weights.
    place: _Tensor | int
    type: TensorType


class _Scope:
    """The tensors of one program: the model's, a branch's or a body's."""

    def __init__(self, program: Program, inputs: Sequence[_Operand], store: Callable[[str, Array], _Operand]) -> None:
        self.program, self._store = program, store
        self.places = {name: operand.place for name, operand in zip(program.inputs, inputs, strict=True)}

    def __getitem__(self, name: str) -> _Operand:
        program, owner = self.program, self.program.owner(name)
        if owner not in self.places:
            is_constant = owner in program.constants
            self.places[owner] = (
                self._store(owner, program.constants[owner]).place if is_constant else _new(program.types[owner])
            )
        return _Operand(self.places[owner], program.types.get(name) or program.types[owner])

    @property
    def outputs(self) -> list[_Operand]:
        return [_Operand(self[name].place, kind) for name, kind in self.program.outputs.items()]


def _new(kind: TensorType) -> _Tensor:
    return _Tensor(sizes.hint(kind.nbytes))


def write_script(
    program: Program, cases: Callable[[Instruction], Sequence[Case]], hardware: Hardware, weights: WeightsWriter
) -> dict[str, Any]:
    """Its buffers are numbered from the first input: the inputs, the outputs, then working memory."""
    return _Writer(cases, hardware, weights).write(program)


class _Writer:
    def __init__(self, cases: Callable[[Instruction], Sequence[Case]], hardware: Hardware, weights: WeightsWriter):
        self._cases, self._hardware, self._weights = cases, hardware, weights
        self._steps: list[Step] = []
        self._tensors: dict[_Tensor, None] = {}
        self._clock = 0
        self._known: set[sizes.Symbol] = set()
        self._numbers = itertools.count()
        self._loops = 0
        self._parameters: dict[tuple[int, int, str], str] = {}

    def write(self, program: Program) -> dict[str, Any]:
        self._known = given = sizes.symbols(*(size for kind in program.inputs.values() for size in kind.shape))
        inputs = [_Operand(_Tensor(0, buffer=n), kind) for n, kind in enumerate(program.inputs.values())]
        scope = _Scope(program, inputs, self._store)
        ports = [_Tensor(0, buffer=len(inputs) + number) for number in range(len(program.outputs))]
        written = {name for step in program.steps if not isinstance(step, HostCall) for name in _writes(step)}
        # What the caller has sized already is never reserved.
        self._sized = {
            p for p, kind in zip(ports, program.outputs.values(), strict=True) if sizes.symbols(*kind.shape) <= given
        }
        for (name, kind), port in zip(program.outputs.items(), ports, strict=True):
            # A size of another spelling may be checked against the caller's only after the kernel has run.
            if (owner := program.owner(name)) in written and (
                port not in self._sized or program.types[owner].nbytes == kind.nbytes
            ):
                scope.places.setdefault(owner, port)
        self._known = set(given)
        self._run(scope)
        for port, output in zip(ports, scope.outputs, strict=True):
            if output.place is not port:
                self._copy(output, port)
        return {
            "dimensions": {symbol.name: [symbol.low, symbol.high] for symbol in sorted(given, key=str)},
            "symbols": list(dict.fromkeys([*sorted(map(str, given)), *changed_symbols(self._steps)])),
            "inputs": [list(map(expression, kind.shape)) for kind in program.inputs.values()],
            "outputs": [list(map(expression, kind.shape)) for kind in program.outputs.values()],
            "buffers": self._share_buffers(len(inputs) + len(ports)),
            "steps": _numbered(self._steps),
            "parameters": [(name, *place) for place, name in self._parameters.items()],
        }

    def _add(self, op: str, **fields: Any) -> None:
        self._steps.append({"op": op, **fields})

    def _use(self, place: _Tensor | int) -> dict[str, Any]:
        if isinstance(place, int):
            return {"offset": place}
        place.first, place.last = min(place.first, self._clock), self._clock
        self._tensors[place] = None
        return {"buffer": place}

    @contextmanager
    def _block(self, steps: list[Step]) -> Iterator[None]:
        outer, known = self._steps, set(self._known)
        self._steps = steps
        yield
        self._steps, self._known = outer, known

    def _either(self, condition: Dim, yes: Callable[[], None], no: Callable[[], None] = lambda: None) -> None:
        if not isinstance(condition, Size) or sizes.surely_at_most(1, condition):
            (yes if condition else no)()
            return
        blocks: dict[str, list[Step]] = {"then": [], "otherwise": []}
        self._add("if", condition=expression(condition), **blocks)
        for steps, write in zip(blocks.values(), (yes, no), strict=True):
            with self._block(steps):
                write()

    def _run(self, scope: _Scope) -> None:
        for step in scope.program.steps:
            self._clock += 1
            if isinstance(step, HostCall):
                self._host(step, scope)
            else:
                self._call(step, scope)
        self._clock += 1

    def _reserve(self, place: _Tensor | int, nbytes: Dim, keeps: bool = False) -> None:
        if place not in self._sized:
            self._add("reserve", **self._use(place), bytes=expression(nbytes), keeps=keeps)

    def _copy(self, source: _Operand, target: _Tensor | int, at: Dim | None = None) -> None:
        """With `at`, behind that many bytes which the target holds already."""
        nbytes = source.type.nbytes
        self._reserve(target, (at or 0) + nbytes, keeps=at is not None)
        self._add(
            "copy",
            source=self._use(source.place),
            **self._use(target),
            at=expression(at or 0),
            bytes=expression(nbytes),
        )

    def _write(self, target: _Tensor | int, values: Sequence[Dim]) -> None:
        self._reserve(target, 8 * len(values))
        self._add("write", **self._use(target), values=list(map(expression, values)))

    def _read(self, source: _Operand, symbols: Sequence[Size] = ()) -> Size:
        symbols = symbols or [self._counter(*_ANY_INTEGER)]
        self._add("read", source=self._use(source.place), dtype=source.type.dtype, symbols=list(map(str, symbols)))
        self._known |= sizes.symbols(*symbols)
        return symbols[0]

    def _counter(self, low: int, high: int) -> Size:
        return sizes.symbol(f"#host{next(self._numbers)}", 1, low, high)

    def _set(self, values: dict[Size, Dim]) -> None:
        if values:
            self._add("set", symbols=list(map(str, values)), values=list(map(expression, values.values())))
            self._known |= sizes.symbols(*values)

    def _unknown(self, declared: Sequence[TensorType], actual: Sequence[TensorType]) -> dict[Size, Dim]:
        """The symbols among these shapes that have no value yet, with those that they take from the others."""
        pairs = (pair for a, b in zip(declared, actual, strict=True) for pair in zip(a.shape, b.shape, strict=False))
        return {a: b for a, b in pairs if isinstance(a, Size) and a.symbol and a.symbol not in self._known}

    def _require(self, holds: Dim, message: str, values: Sequence[Dim]) -> None:
        if holds != 1:
            self._add("require", holds=expression(holds), message=message, values=list(map(expression, values)))

    def _call(self, step: Instruction, scope: _Scope) -> None:
        outputs = [scope[scope.program.owner(name)] for name in _writes(step)]
        for output in outputs:
            if output.place not in self._tensors:
                self._reserve(output.place, output.type.nbytes)

        layouts: dict[object, list[_Operand]] = {}

        def call(choice: Choice) -> None:
            packed = self._packed(step, choice, layouts) if isinstance(step, KernelStep) else []
            places = [operand.place for operand in (*map(scope.__getitem__, step.inputs), *packed)]
            arguments = [{"size": expression(size)} for size in step.sizes]
            arguments += map(self._use, [*places, *(output.place for output in outputs)])
            # How often a loop's body runs, no size tells.
            flops, nbytes = (0, 0) if self._loops else _work(step, [*map(scope.__getitem__, step.inputs), *outputs])
            nbytes += sum(operand.type.nbytes for operand in packed) * (not self._loops)
            self._add(
                "call",
                name=step.name,
                kernel=choice.symbol,
                arguments=arguments,
                flops=expression(flops),
                bytes=expression(nbytes),
            )

        def first_of(cases: Sequence[Case]) -> None:
            self._either(cases[0].condition, lambda: call(cases[0].choice), lambda: first_of(cases[1:]))

        extent = step.extent if isinstance(step, KernelStep) else sum(output.type.size for output in outputs)
        self._either(extent, lambda: first_of(self._cases(step)))

    def _packed(self, step: KernelStep, choice: Choice, layouts: dict[object, list[_Operand]]) -> list[_Operand]:
        """Most of a step's kernels read the same packing."""
        if (layout := kernels.layout(choice.config)) not in layouts:
            arrays = kernels.pack(choice.task, choice.config, self._hardware, step.weights)
            layouts[layout] = [self._store(f"{step.name}/packed{n}", array) for n, array in enumerate(arrays)]
        return layouts[layout]

    def _store(self, name: str, array: Array) -> _Operand:
        offset = self._weights.add(array)
        self._parameters.setdefault((offset, array.size, array.dtype.name), name.replace("\0", "#"))
        return _Operand(offset, TensorType(array.shape, array.dtype.name))

    def _host(self, call: HostCall, scope: _Scope) -> None:
        step, attributes = call.step, call.step.attributes
        inputs, outputs = ([scope[name] for name in side if name] for side in (step.inputs, step.outputs))
        captured = inputs[len(inputs) - attributes.get("captured", 0) :]
        if step.op == "Sizes":
            self._write(outputs[0].place, attributes["values"])
        elif step.op == "Require":
            self._require(attributes["holds"], attributes["message"].decode(), attributes.get("values", []))
        elif step.op == "ReadSizes":
            self._read(inputs[0], attributes["symbols"])
            for size in attributes["symbols"]:
                if (bounds := (size.symbol.low, size.symbol.high)) != _ANY_INTEGER:
                    unchecked = sizes.symbol(str(size), 1, *_ANY_INTEGER)
                    holds = sizes.at_most(bounds[0], unchecked) * sizes.at_most(unchecked, bounds[1])
                    self._require(holds, attributes["message"].decode(), [size])
        elif step.op == "Extend":
            self._extend(inputs[0], outputs[0], attributes)
        elif step.op == "Loop":
            count, condition = (scope[name] if name else None for name in step.inputs[:2])
            states = inputs[bool(count) + bool(condition) : len(inputs) - len(captured)]
            self._loop(call, count, condition, states, captured, outputs)
        else:

            def branch(name: str) -> Callable[[], None]:
                return lambda: self._branch(_Scope(call.regions[name], captured, self._store), outputs)

            if step.op == "If":
                self._either(self._read(inputs[0]), branch("then_branch"), branch("else_branch"))
            else:
                branch("fallback")()
            self._known |= sizes.symbols(*(size for output in outputs for size in output.type.shape))

    def _extend(self, past: _Operand, present: _Operand, attributes: dict[str, Any]) -> None:
        axis, spare = attributes["axis"], attributes["spare"]
        extents = {name: attributes[name] for name in ("runs", "row_bytes", "kept")}
        extents |= {"past": past.type.shape[axis], "length": present.type.shape[axis]}
        self._add(
            "extend",
            source=self._use(past.place),
            **self._use(present.place),
            **{name: expression(size) for name, size in extents.items()},
            reserves=int(present.place not in self._sized),
            symbols=[str(spare)],
        )
        self._known |= sizes.symbols(spare)

    def _branch(self, inner: _Scope, outputs: Sequence[_Operand]) -> None:
        found = self._unknown([output.type for output in outputs], list(inner.program.outputs.values()))
        self._run(inner)
        for source, output in zip(inner.outputs, outputs, strict=True):
            self._copy(source, output.place)
        self._set(found)

    def _loop(
        self,
        call: HostCall,
        count: _Operand | None,
        condition: _Operand | None,
        initial: Sequence[_Operand],
        captured: Sequence[_Operand],
        outputs: Sequence[_Operand],
    ) -> None:
        """The states live in the loop's outputs."""
        body, states, scans = call.regions["body"], outputs[: len(initial)], outputs[len(initial) :]
        formal = list(body.inputs.values())
        state_types = formal[2 : 2 + len(states)]
        trip, going, limit = self._counter(0, 2**62), self._counter(0, 1), self._read(count) if count else None
        open_sizes = self._unknown(state_types, [state.type for state in initial])
        next_sizes = self._unknown(state_types, list(body.outputs.values())[1 : 1 + len(states)])
        for source, state in zip(initial, states, strict=True):
            self._copy(source, state.place)
        # After no trip, the sizes that only the body finds out are 0.
        rows = [TensorType(scan.type.shape[1:]) for scan in scans]
        row_sizes = self._unknown(rows, list(body.outputs.values())[1 + len(states) :])
        self._set(
            {trip: 0, going: self._read(condition) if condition else 1} | dict.fromkeys(row_sizes, 0) | open_sizes
        )
        for scan in scans:
            self._reserve(scan.place, 0)

        holds = going * (1 if limit is None else sizes.at_most(trip + 1, limit))
        steps: list[Step] = []
        self._add("while", condition=expression(holds), body=steps)
        start = self._clock = self._clock + 1
        self._loops += 1
        with self._block(steps):
            number = _Operand(_new(formal[0]), formal[0])
            true = _Operand(self._weights.add(np.ones(1, bool)), formal[1])
            self._write(number.place, [trip])
            self._run(inner := _Scope(body, [number, true, *states, *captured], self._store))
            goes_on, *results = inner.outputs
            for result, scan in zip(results[len(states) :], scans, strict=True):
                for size, actual in zip(scan.type.shape[1:], result.type.shape, strict=True):
                    if size in row_sizes and size != actual:
                        message = f"the Loop node {call.step.name!r} stacks results of the sizes {{}} and {{}}"
                        self._require(
                            sizes.larger(sizes.equal(trip, 0), sizes.equal(size, actual)), message, [size, actual]
                        )
                self._copy(result, scan.place, trip * result.type.nbytes)
            flag = self._read(goes_on) if condition else 1
            self._carry(results[: len(states)], states)
            self._set({trip: trip + 1, going: flag} | next_sizes | row_sizes)
        self._loops -= 1
        for tensor in self._tensors:
            if tensor.first < start <= tensor.last:
                tensor.last = self._clock
        final = [*state_types, *(TensorType(cast(Any, (trip,))) for _ in scans)]
        self._set(self._unknown([output.type for output in outputs], final))

    def _carry(self, results: Sequence[_Operand], states: Sequence[_Operand]) -> None:
        """All at once: a result that is another state is put aside first."""
        moves, old = [], {state.place for state in states}
        for result, state in zip(results, states, strict=True):
            if result.place is not state.place:
                if result.place in old:
                    self._copy(result, aside := _new(result.type))
                    result = _Operand(aside, result.type)
                moves.append((result, state.place))
        for source, target in moves:
            self._copy(source, target)

    def _share_buffers(self, first: int) -> int:
        """Each tensor takes the free buffer that is nearest in size. Gives the number of all buffers."""
        busy_until: list[int] = []
        capacity: list[int] = []
        for tensor in sorted((t for t in self._tensors if t.buffer is None), key=lambda tensor: tensor.first):
            if not (free := [slot for slot, end in enumerate(busy_until) if end < tensor.first]):
                free, busy_until, capacity = [len(capacity)], [*busy_until, 0], [*capacity, 0]
            slot = min(free, key=lambda slot: abs(capacity[slot] - tensor.typical_bytes))
            busy_until[slot], capacity[slot] = tensor.last, max(capacity[slot], tensor.typical_bytes)
            tensor.buffer = first + slot
        return first + len(capacity)


def _writes(step: Instruction) -> tuple[str, ...]:
    return (step.output,) if isinstance(step, KernelStep) else step.outputs


def _work(step: Instruction, operands: Sequence[_Operand]) -> tuple[Dim, Dim]:
    """A call's floating-point operations and bytes. A gather or a slice skips most of its input."""
    written: Dim = step.extent if isinstance(step, KernelStep) else operands[-1].type.size
    if isinstance(step, KernelStep):
        flops: Dim = OpenTask(step.task, step.holes).at(step.sizes).flops
    else:
        flops = written * step.task.flops // max(1, sizes.hint_at_least(written, 1))
    most = sizes.hint(flops + written)
    counts = ((o.type.size if sizes.hint(o.type.size) <= most else written, o.type.dtype) for o in operands)
    return flops, sum(count * np.dtype(dtype).itemsize for count, dtype in counts)


def _numbered(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _numbered(part) for key, part in value.items()}
    if isinstance(value, list):
        return list(map(_numbered, value))
    return value.buffer if isinstance(value, _Tensor) else value


def changed_symbols(steps: Sequence[Step]) -> Iterator[str]:
    for step in steps:
        yield from step.get("symbols", ())
        for block in ("then", "otherwise", "body"):
            yield from changed_symbols(step.get(block, ()))
