"""The number formats that a float layer can be lowered to. None needs calibration."""

from tvmflow.kernels.conv import Conv
from tvmflow.kernels.microkernels import microkernel, microkernels
from tvmflow.kernels.task import Task
from tvmflow_runtime.hardware import Hardware

# The most exact first. `float16` and `bfloat16` are of the weights alone.
FORMATS = ("int16", "float16", "bfloat16", "bfloat16_dot", "int8", "int4")
# With fewer channels, a pixel's scale costs more than its products.
_LEAST_CHANNELS = 16
# The bounds on integer sums hold up to here.
_MOST_DEPTH = 1 << 15


def suits_integers(task: Conv) -> bool:
    depth = task.channels * task.window[0] * task.window[1]
    return task.groups == 1 and not task.planar and task.channels >= _LEAST_CHANNELS and depth < _MOST_DEPTH


def formats_for(task: Task) -> tuple[str, ...]:
    """A layer that is quantised already takes none."""
    if type(task) is not Conv or task.is_plain_depthwise or task.grid or task.gathered:
        return ()
    usable = (name for name in FORMATS if name in ("float16", "bfloat16") or suits_integers(task))
    return tuple(name for name in usable if name != "int4" or task.rank == 0)


def is_native(name: str, hardware: Hardware) -> bool:
    """Any format runs anywhere, but this one gains nothing without its instruction."""
    return name != "bfloat16_dot" or bool(microkernels(hardware)["bfloat16"].needs)


def with_format(task: Task, name: str, hardware: Hardware | None = None) -> Task:
    """Without `hardware`, in the form that suits any."""
    full_bytes = name == "int8" and hardware is not None and not microkernel(hardware, 8).saturates
    return task.model_copy(update={"numbers": name, "full_bytes": full_bytes}) if isinstance(task, Conv) else task
