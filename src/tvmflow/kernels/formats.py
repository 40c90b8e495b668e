"""The number formats that a float layer can be lowered to. None needs calibration."""

import math

from tvmflow.kernels.attention import Attention
from tvmflow.kernels.conv import Conv
from tvmflow.kernels.cuda.family import capability
from tvmflow.kernels.matmul import Matmul
from tvmflow.kernels.microkernels import microkernel, microkernels
from tvmflow.kernels.quantising import OPERANDS
from tvmflow.kernels.task import Task
from tvmflow.kernels.winograd import Winograd
from tvmflow_runtime.hardware import Hardware

# The most exact first. `float16` and `bfloat16` are of the weights alone.
FORMATS = ("int16", "float16", "winograd16", "bfloat16", "bfloat16_dot", "int8", "int4")
# With fewer channels, a pixel's scale costs more than its products.
_LEAST_CHANNELS = 16
# The bounds on integer sums hold up to here.
_MOST_DEPTH, _MOST_DEPTHWISE_TAPS = 1 << 15, 1000


def suits_integers(task: Conv) -> bool:
    depth = task.channels * task.window[0] * task.window[1]
    return task.groups == 1 and not task.planar and task.channels >= _LEAST_CHANNELS and depth < _MOST_DEPTH


def suits_integer_depthwise(task: Conv) -> bool:
    return task.is_plain_depthwise and task.window[1] > 1 and math.prod(task.window) <= _MOST_DEPTHWISE_TAPS


def formats_for(task: Task, hardware: Hardware | None = None) -> tuple[str, ...]:
    """A layer that is quantised already takes none. Without `hardware`, those of a processor."""
    if hardware and hardware.gpu:
        is_layer = type(task) is Conv and not task.is_depthwise
        return tuple(OPERANDS) * (is_layer and capability(hardware.gpu) >= 80)
    if type(task) in (Matmul, Attention):
        return ("int16",)
    if type(task) is not Conv or task.grid or task.gathered:
        return ()
    if task.is_plain_depthwise:
        return ("int16",) * suits_integer_depthwise(task)
    if not suits_integers(task):
        return ("float16", "bfloat16")
    takes = {"int4": task.rank == 0, "winograd16": Winograd().accepts(task)}
    return tuple(name for name in FORMATS if takes.get(name, True))


def is_native(name: str, hardware: Hardware) -> bool:
    """Any format runs anywhere, but this one gains nothing without its instruction."""
    return name != "bfloat16_dot" or bool(microkernels(hardware)["bfloat16"].needs)


def with_format(task: Task, name: str, hardware: Hardware | None = None) -> Task:
    """Without `hardware`, in the form that suits any."""
    if isinstance(task, Matmul):
        return task.model_copy(update={"numbers": name})
    full_bytes = name == "int8" and hardware is not None and not microkernel(hardware, 8).saturates
    return task.model_copy(update={"numbers": name, "full_bytes": full_bytes}) if isinstance(task, Conv) else task
