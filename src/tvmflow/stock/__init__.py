"""Stock TVM lowering, for what no kernel family accepts. Only the calls that need the compiler import it."""

import importlib
from typing import TYPE_CHECKING, Any

from tvmflow.stock.steps import StockCall, StockFunction, type_of
from tvmflow.stock.task import StockTask

if TYPE_CHECKING:
    from tvmflow.stock.compiling import build, build_callees
    from tvmflow.stock.lowering import lower, tasks

__all__ = ["StockCall", "StockFunction", "StockTask", "build", "build_callees", "lower", "tasks", "type_of"]

_HOMES = {"build": "compiling", "build_callees": "compiling", "lower": "lowering", "tasks": "lowering"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
