"""NVIDIA GPUs: schedules, device code and the device itself. Only the calls that need the compiler import it."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tvmflow.cuda.compiling import compile_kernel, objects
    from tvmflow.cuda.device import allocate, bind, from_host, local_gpu, upload
    from tvmflow.cuda.nvcc import check_compiler

__all__ = [
    "allocate",
    "bind",
    "check_compiler",
    "compile_kernel",
    "from_host",
    "local_gpu",
    "objects",
    "upload",
]

_HOMES = {"check_compiler": "nvcc", "compile_kernel": "compiling", "objects": "compiling"}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES.get(name, 'device')}"), name)
