"""Kernel families, and the calls that tuning and compiling make on them."""

from collections.abc import Hashable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from tvmflow.kernels.code import Code
from tvmflow.kernels.family import Config, Family, Space
from tvmflow.kernels.open_task import OpenTask
from tvmflow.kernels.registry import FAMILIES
from tvmflow.kernels.task import Array, Task, TensorType
from tvmflow_runtime.hardware import Hardware

__all__ = ["FAMILIES", "Array", "Config", "Family", "OpenTask", "Space", "Task", "TensorType"]

# Defaults are not checked against real data one by one, so they keep clear of the usual tolerance.
DEFAULT_INEXACTNESS = 2e-5
# Less work is done before another core could have fetched it.
LEAST_THREADED_CYCLES = 5000


def _takers(task: Task, hardware: Hardware) -> list[Family[Any]]:
    numbers, on_gpu = getattr(task, "numbers", "float32"), hardware.gpu is not None
    return [f for f in FAMILIES.values() if f.on_gpu == on_gpu and numbers in f.formats and f.accepts(task)]


def spaces(task: Task, hardware: Hardware) -> dict[str, Space]:
    """The knob values of every variant that accepts the task."""
    return {family.name: family.space(task, hardware) for family in _takers(task, hardware)}


@lru_cache(maxsize=512)
def candidates(task: Task, hardware: Hardware) -> tuple[Config, ...]:
    """Every valid configuration, the most promising first."""
    configs = [c for family in _takers(task, hardware) for c in family.configs(task, hardware)]
    return tuple(sorted(configs, key=lambda config: estimate(task, config, hardware)))


def default(task: Task, hardware: Hardware, max_inexactness: float = DEFAULT_INEXACTNESS) -> Config:
    """The configuration to use without a record. Every task has an exact one."""
    return next(c for c in candidates(task, hardware) if inexactness(task, c) <= max_inexactness)


def estimate(task: Task, config: Config, hardware: Hardware) -> float:
    """Modelled processor cycles."""
    return FAMILIES[config.variant].estimate(task, config.knobs, hardware)


def inexactness(task: Task, config: Config) -> float:
    """Expected extra rounding error, relative to the largest output; 0 for textbook arithmetic."""
    return FAMILIES[config.variant].inexactness(task, config.knobs)


def extensions(task: Task, config: Config, hardware: Hardware) -> tuple[str, ...]:
    """What the kernel needs of the processor beyond `hardware.features`."""
    return FAMILIES[config.variant].extensions(task, config.knobs, hardware)


def layout(config: Config) -> Hashable:
    """Equal for the configurations that can share a layer's packed weights."""
    return FAMILIES[config.variant].layout(config.knobs)


def pack(task: Task, config: Config, hardware: Hardware, weights: Sequence[Array]) -> list[Array]:
    """The constants that the built kernel takes, flat."""
    packed = FAMILIES[config.variant].pack(task, config.knobs, hardware, weights)
    return [np.ascontiguousarray(array).reshape(-1) for array in packed]


def build(task: Task | OpenTask, config: Config, hardware: Hardware, symbol: str = "kernel") -> Any:
    """Compile to a TVM LLVM module with `symbol(*inputs, *packed, output)`, all of them flat tensors.

    An open task's kernel takes its sizes before those.
    """
    return write(task, config, hardware).compile(symbol)


def write(task: Task | OpenTask, config: Config, hardware: Hardware) -> Code:
    code = Code(hardware, task.usual_sizes if isinstance(task, OpenTask) else ())
    task = task.at(code.sizes) if isinstance(task, OpenTask) else task
    code.is_threaded = 4 * task.flops + hardware.lanes * task.nbytes >= 16 * hardware.lanes * LEAST_THREADED_CYCLES
    FAMILIES[config.variant].emit(code, task, config.knobs)
    return code
