"""Writes the Relax VM's bytecode.

For bucket N, `bind_N(arena, weights)` makes every view of those two byte tensors once, and returns closures of
`run_N` and `trace_N` over them. Both take the inputs and outputs as byte tensors, and do little but call kernels.
`trace_N` also takes a function, which it calls between kernels.

With the `graph` executor both only hand over to the compiled `graph_N`, for callers that know nothing but the VM.
"""

import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import tvm
from tvm import relax

from tvmflow.bundle.layout import Layout, Operand
from tvmflow.general.building import GeneralBuild


def write_bytecode(
    path: Path, layouts: Sequence[Layout], compiled: bool = False, general: GeneralBuild | None = None
) -> None:
    builder = relax.ExecBuilder()
    if general:
        general.emit(builder)
    for bucket, layout in enumerate(layouts):
        bound = [o for o in dict.fromkeys(layout.operands) if isinstance(o.place.space, str)]
        for name, traced in ((f"run_{bucket}", False), (f"trace_{bucket}", True)):
            if compiled:
                _emit_handover(builder, name, f"graph_{bucket}", layout.ports + traced)
            else:
                _emit_run(builder, name, layout, bound, traced)
        _emit_bind(builder, bucket, None if compiled else bound)
    builder.get().mod.write_to_file(str(path), "ro")


class _Emitter:
    def __init__(self, builder: Any, parameters: int) -> None:
        self._builder = builder
        self._registers = itertools.count(parameters)

    def call(self, name: str, *arguments: Any) -> Any:
        result = self._builder.r(next(self._registers))
        self._builder.emit_call(name, list(arguments), result)
        return result

    def view(self, register: int, operand: Operand) -> Any:
        shape, dtype = operand.type
        base, offset = self._builder.r(register), self._builder.imm(operand.place.offset)
        view = self.call("runtime.TVMTensorCreateView", base, shape, tvm.DataType(dtype), offset)
        return self.call("vm.builtin.ensure_zero_offset", view) if operand.place.offset else view


def _emit_bind(builder: Any, bucket: int, bound: Sequence[Operand] | None) -> None:
    with builder.function(f"bind_{bucket}", 2, ["arena", "weights"]):
        code = _Emitter(builder, 2)
        if bound is None:
            views = [builder.r(0), builder.r(1)]
        else:
            views = [code.view(int(operand.place.space == "weights"), operand) for operand in bound]
        closures = [code.call("vm.builtin.make_closure", builder.f(f"{f}_{bucket}"), *views) for f in ("run", "trace")]
        builder.emit_ret(code.call("vm.builtin.make_tuple", *closures))


def _emit_handover(builder: Any, name: str, graph: str, passed: int) -> None:
    with builder.function(name, passed + 2):
        registers = [builder.r(index) for index in (passed, passed + 1, *range(passed))]
        builder.emit_ret(_Emitter(builder, passed + 2).call(graph, *registers))


def _emit_run(builder: Any, name: str, layout: Layout, bound: Sequence[Operand], traced: bool) -> None:
    passed = layout.ports + traced
    registers = {operand: builder.r(index) for index, operand in enumerate(bound, passed)}
    code = _Emitter(builder, passed + len(bound))

    def register(operand: Operand) -> Any:
        if operand not in registers:
            registers[operand] = code.view(int(operand.place.space), operand)
        return registers[operand]

    def tick() -> None:
        if traced:
            builder.emit_call("vm.builtin.invoke_closure", [builder.vm_state(), builder.r(layout.ports)])

    with builder.function(name, passed + len(bound)):
        tick()
        for call in layout.calls:
            builder.emit_call(call.symbol, [register(operand) for operand in call.arguments])
            tick()
        for source, destination in layout.copies:
            builder.emit_call("runtime.TVMTensorCopyFromTo", [register(source), register(destination)])
        builder.emit_ret(code.call("vm.builtin.null_value"))
