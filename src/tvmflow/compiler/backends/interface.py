"""What the compiler and the search ask of a way to build tasks."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

from tvmflow.kernels import Array, Task
from tvmflow.records import Candidate
from tvmflow_runtime.hardware import Hardware


class Backend(ABC):
    # What a search can still gain falls with this power of its trials.
    convergence: int
    # Whether a task with a small share of the latency is worth trials.
    is_cheap_to_search: bool
    # Whether a build and a run work under a limit on their address space.
    bears_memory_limit = True
    # Whether this machine can check several candidates at once.
    checks_in_parallel = True

    @abstractmethod
    def default(self, task: Task, hardware: Hardware, max_inexactness: float) -> Candidate:
        """The candidate to use without a record."""

    @abstractmethod
    def candidates(self, task: Task, hardware: Hardware) -> Sequence[Candidate]:
        """The most promising first. Empty where the space can only be sampled."""

    @abstractmethod
    def pack(self, task: Task, candidate: Candidate, hardware: Hardware, weights: Sequence[Array]) -> list[Array]:
        """The constants that the built kernel takes after its inputs."""

    @abstractmethod
    def object_code(self, task: Task, candidate: Candidate, hardware: Hardware, symbol: str) -> bytes:
        """The code of `symbol(*inputs, *packed, output)`, for `objects`. Call it in a child: it runs native code."""

    def objects(self, codes: Sequence[bytes], hardware: Hardware, cc: str | None = None) -> list[bytes]:
        """The object files to link: one for each kernel's code, and then any that they share."""
        return list(codes)

    @abstractmethod
    def sources(self, task: Task, candidate: Candidate, hardware: Hardware, symbol: str) -> dict[str, str]:
        """The kernel's intermediate forms, by file suffix."""


def llvm_sources(function: Any, module: Any) -> dict[str, str]:
    return {
        "tir": str(function.script()),
        "ll": str(module.inspect_source("ll")),
        "s": str(module.inspect_source("asm")),
    }
