"""The number formats that a float layer can be lowered to. None needs calibration."""

from tvmflow.kernels.conv import Conv
from tvmflow.kernels.task import Task

# The most exact first. The two float formats are of the weights alone.
FORMATS = ("int16", "float16", "bfloat16", "int8", "int4")
# With fewer channels, a pixel's scale costs more than its products.
_LEAST_CHANNELS = 16
# The bounds on integer sums hold up to here.
_MOST_DEPTH = 1 << 15


def suits_integers(task: Conv) -> bool:
    depth = task.channels * task.window[0] * task.window[1]
    return task.groups == 1 and not task.planar and task.channels >= _LEAST_CHANNELS and depth < _MOST_DEPTH


def formats_for(task: Task) -> tuple[str, ...]:
    """A layer that is quantised already takes none."""
    if (
        not isinstance(task, Conv)
        or task.is_plain_depthwise
        or task.grid
        or task.gathered
        or task.numbers == "blockwise"
    ):
        return ()
    usable = (name for name in FORMATS if "float" in name or suits_integers(task))
    return tuple(name for name in usable if name != "int4" or task.rank == 0)


def with_format(task: Task, name: str) -> Task:
    return task.model_copy(update={"numbers": name}) if isinstance(task, Conv) else task
