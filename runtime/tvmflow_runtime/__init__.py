"""Runs the bundles that tvmflow compiles. Each name is imported when it is first used."""

import importlib
from typing import TYPE_CHECKING, Any

from tvmflow_runtime.errors import DeviceError, InputError, TvmflowError, UnsupportedError, VerificationError

if TYPE_CHECKING:
    from tvmflow_runtime.inference_session import (
        ExecutionMode,
        GraphOptimizationLevel,
        InferenceSession,
        SessionOptions,
        get_available_providers,
    )
    from tvmflow_runtime.model import Model, load
    from tvmflow_runtime.stream import Stream

__all__ = [
    "DeviceError",
    "ExecutionMode",
    "GraphOptimizationLevel",
    "InferenceSession",
    "InputError",
    "Model",
    "SessionOptions",
    "Stream",
    "TvmflowError",
    "UnsupportedError",
    "VerificationError",
    "get_available_providers",
    "load",
]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    home = {"Model": "model", "load": "model", "Stream": "stream"}.get(name, "inference_session")
    return getattr(importlib.import_module(f"{__name__}.{home}"), name)
