"""The bundle: a model's kernels, bytecode and weights in one folder. Loading one imports no compiler."""

import importlib
from typing import TYPE_CHECKING, Any

from tvmflow.bundle.manifest import Manifest, Verification

if TYPE_CHECKING:
    from tvmflow.bundle.builder import build
    from tvmflow.bundle.files import locate
    from tvmflow.bundle.model import Model, load
    from tvmflow.bundle.program import extract_tasks

__all__ = ["Manifest", "Model", "Verification", "build", "extract_tasks", "load", "locate"]

_HOMES = {"build": "builder", "extract_tasks": "program", "Model": "model", "load": "model", "locate": "files"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
