"""A dense layer of a program with a cache runs once on a prompt, and then on one token at a time."""

from typing import NamedTuple

from tvmflow.compiler.passes import KernelStep
from tvmflow.compiler.planning.variants import at_points
from tvmflow.kernels import OpenTask
from tvmflow.kernels.conv import Conv

# The tokens of a typical prompt, and those that are generated after it.
PROMPT, REPLY = 64, 64


class Phases(NamedTuple):
    token: OpenTask
    prompt: OpenTask


def phases(step: object) -> Phases | None:
    """None unless it is a dense layer that takes any number of rows."""
    if not (isinstance(step, KernelStep) and isinstance(step.task, Conv) and step.task.rank == 0):
        return None
    task = OpenTask(step.task.model_copy(update={"compact": True}), step.holes)
    token, prompt = at_points(task, 1), at_points(task, PROMPT)
    return Phases(token, prompt) if token and prompt else None
