"""Stock TVM lowering, for what no kernel family accepts. Only the calls that need the compiler import it."""

import importlib
from typing import TYPE_CHECKING, Any

from tvmflow.stock.steps import StockCall, type_of
from tvmflow.stock.task import StockTask

if TYPE_CHECKING:
    from tvmflow.stock.compiling import build
    from tvmflow.stock.lowering import lower

__all__ = ["StockCall", "StockTask", "build", "lower", "type_of"]

_HOMES = {
    "build": "compiling",
    "lower": "lowering",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
