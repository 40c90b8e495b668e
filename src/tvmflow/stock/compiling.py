"""Compiles stock functions, scheduled by a record's trace or by the fallback."""

from typing import Any

import tvm

from tvmflow.hardware import Hardware
from tvmflow.stock.fallback import schedule
from tvmflow.stock.task import StockTask


def build(task: StockTask, hardware: Hardware, trace: Any = None, symbol: str = "kernel") -> Any:
    """An LLVM module with `symbol(*inputs, output)`, which takes its tensors flat or shaped."""
    if trace is None:
        return compile_function(schedule(task.prim_func(), hardware), hardware, symbol)
    scheduled = tvm.s_tir.Schedule(task.prim_func())
    tvm.s_tir.schedule.Trace.apply_json_to_schedule(trace, scheduled)
    return compile_function(scheduled.mod["main"], hardware, symbol)


def compile_function(function: Any, hardware: Hardware, symbol: str) -> Any:
    module = tvm.IRModule({symbol: function.with_attr("global_symbol", symbol)})
    # Shapes are static and the bundle has checked them, so the function need not.
    with tvm.transform.PassContext(config={"tirx.disable_assert": True}):
        return tvm.tirx.build(module, hardware.tvm_target())
