"""Tune, compile, verify and benchmark models with Apache TVM. Each name is imported when it is first used."""

import os
from typing import TYPE_CHECKING, Any

from tvmflow.support.errors import InputError, TvmflowError, UnsupportedError, VerificationError
from tvmflow.support.lazy import lazy_names

if TYPE_CHECKING:
    from tvmflow.api.compiling import compile
    from tvmflow.api.loading import load
    from tvmflow.flows.launch import optimize
    from tvmflow.ops.job import Job
    from tvmflow_runtime.model import Model
    from tvmflow_runtime.stream import Stream

__all__ = [
    "InputError",
    "Job",
    "Model",
    "Stream",
    "TvmflowError",
    "UnsupportedError",
    "VerificationError",
    "compile",
    "load",
    "optimize",
]

# ONNX Runtime reads this once, as it is imported; its API cannot end the uploads. Child processes inherit it.
os.environ["ORT_DISABLE_TELEMETRY"] = os.environ.get("ORT_DISABLE_TELEMETRY") or "1"

_find = lazy_names(
    __name__,
    {"api.compiling": "compile", "api.loading": "load Model Stream", "flows.launch": "optimize", "ops.job": "Job"},
)


def __getattr__(name: str) -> Any:
    if name == "__version__":
        from importlib.metadata import version

        return version(__name__)
    return _find(name)
