"""What a kernel family provides: one algorithm, with its knobs, packing and code."""

import itertools
from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, Generic, TypeVar

from tvmflow.kernels.microkernels import microkernel
from tvmflow.kernels.task import Array, Task
from tvmflow_runtime.hardware import Hardware

if TYPE_CHECKING:
    from tvmflow.kernels.code import Code

Knobs = Mapping[str, int]
Space = dict[str, tuple[int, ...]]
T = TypeVar("T", bound=Task)


@dataclass(frozen=True, order=True)
class Config:
    """One way to build a task: a family's name and a value for each of its knobs."""

    variant: str
    settings: tuple[tuple[str, int], ...] = ()

    @staticmethod
    def of(variant: str, knobs: Knobs) -> "Config":
        return Config(variant, tuple(sorted(knobs.items())))

    @property
    def knobs(self) -> dict[str, int]:
        return dict(self.settings)

    def __str__(self) -> str:
        return " ".join([self.variant, *(f"{name}={value}" for name, value in self.settings)])


class Family(ABC, Generic[T]):
    name: ClassVar[str]
    # Raise it when the same knobs give other code: older records then stop applying.
    version: ClassVar[int] = 1
    # The number formats of the tasks that it may accept.
    formats: ClassVar[tuple[str, ...]] = ("float32",)
    on_gpu: ClassVar[bool] = False

    @abstractmethod
    def accepts(self, task: Task) -> bool: ...

    def space(self, task: T, hardware: Hardware) -> Space:
        """Each knob's values, ascending."""
        return {}

    def allows(self, task: T, knobs: Knobs, hardware: Hardware) -> bool:
        """Whether a point of the space is worth building."""
        return True

    def estimate(self, task: T, knobs: Knobs, hardware: Hardware) -> float:
        """Modelled processor cycles. The lowest estimate is the task's default."""
        return task.flops / (4 * hardware.lanes) + task.nbytes / 16

    def inexactness(self, task: T, knobs: Knobs) -> float:
        """Expected rounding error beyond the textbook algorithm's, relative to the largest output."""
        return 0.0

    def extensions(self, task: T, knobs: Knobs, hardware: Hardware) -> tuple[str, ...]:
        """Those of `targets.extensions` that the kernel uses, and so its bundle needs."""
        is_whole = "bits" in knobs or "float" not in getattr(task, "numbers", "float32")
        return microkernel(hardware, 8).needs if is_whole else ()

    def layout(self, knobs: Knobs) -> Hashable:
        """Configurations with equal layouts pack a layer's weights alike, whatever the size of its input."""
        return None

    def pack(self, task: T, knobs: Knobs, hardware: Hardware, weights: Sequence[Array]) -> list[Array]:
        """The constants as the kernel reads them."""
        return list(weights)

    @abstractmethod
    def emit(self, code: "Code", task: T, knobs: Knobs) -> None:
        """Declare the arguments (inputs, packed constants, output) and write the body."""

    def configs(self, task: T, hardware: Hardware) -> Iterator[Config]:
        space = self.space(task, hardware)
        for values in itertools.product(*space.values()):
            knobs = dict(zip(space, values, strict=True))
            if self.allows(task, knobs, hardware):
                yield Config.of(self.name, knobs)
