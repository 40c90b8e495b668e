"""Importing TVM, MLflow or Prefect takes seconds. This puts it off, and shortens it."""

import gc
import importlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any


def lazy_names(package: str, homes: Mapping[str, str]) -> Callable[[str], Any]:
    """The package's `__getattr__`. `homes` has, for each of its modules, names with spaces between them."""
    modules = {name: module for module, names in homes.items() for name in names.split()}

    def find(name: str) -> Any:
        if name not in modules:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f"{package}.{modules[name]}"), name)

    return find


@contextmanager
def long_lived() -> Iterator[None]:
    """Keep the garbage collector off all that exists after the block. Only for processes that are tvmflow's own.

    It would spend a fifth of an import on walking modules, and in a fork copy every page that holds an object.
    """
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
