"""Tune, compile, verify and benchmark models with Apache TVM. Each name is imported when it is first used."""

import importlib
from typing import TYPE_CHECKING, Any

from tvmflow.errors import InputError, TvmflowError, UnsupportedError, VerificationError

if TYPE_CHECKING:
    from tvmflow.api import compile
    from tvmflow.bundle.model import Model, load
    from tvmflow.flows.launch import optimize
    from tvmflow.job import Job

__all__ = [
    "InputError",
    "Job",
    "Model",
    "TvmflowError",
    "UnsupportedError",
    "VerificationError",
    "compile",
    "load",
    "optimize",
]

_HOMES = {"compile": "api", "load": "bundle.model", "Model": "bundle.model", "optimize": "flows.launch", "Job": "job"}


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return importlib.import_module("importlib.metadata").version(__name__)
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
