"""What the GPU's families have in common, and the rough model of a GPU by which they order their candidates."""

import math
from abc import abstractmethod
from typing import Any, NamedTuple

from tvmflow.kernels.cuda.source import Source, block_size
from tvmflow.kernels.family import Family, Knobs, T
from tvmflow_runtime.hardware import Gpu, Hardware

# In cycles: a launch inside a graph, and a read that misses the first cache.
LAUNCH, LATENCY = 3000, 500
# What one multiprocessor reads from the shared cache in a cycle.
BYTES_IN_A_CYCLE = 32
LANES = (1, 4, 8, 32, 128, 256)


class Chip(NamedTuple):
    """The usual one of an architecture. These figures are from data sheets, and only a search corrects them."""

    multiprocessors: int
    # Multiply-adds of one of them in a cycle: in float32, and on its tensor cores in 16 bits.
    float32: int
    halves: int


def capability(gpu: Gpu) -> int:
    return int(gpu.arch.removeprefix("sm_").rstrip("af"))


def gpu_of(hardware: Hardware) -> Gpu:
    assert hardware.gpu
    return hardware.gpu


def chip_of(hardware: Hardware) -> Chip:
    number = capability(gpu_of(hardware))
    return (
        Chip(108, 64, 1024) if number == 80 else Chip(132, 128, 1024) if number // 10 in (9, 10) else Chip(64, 128, 256)
    )


def group_cycles(items: int, terms: int, lanes: int, bytes_of_a_term: float, hardware: Hardware) -> float:
    """Of `Source.groups`, where each item folds so many terms."""
    threads, multiprocessors = block_size(gpu_of(hardware), lanes), chip_of(hardware).multiprocessors
    blocks = math.ceil(math.ceil(items * lanes / threads) / multiprocessors)
    own = math.ceil(terms / lanes)
    waiting = math.ceil(blocks * threads / 1024) * (LATENCY * (1 + own / 4) + 40 * math.log2(lanes))
    return LAUNCH + max(
        waiting, blocks * threads * (own * bytes_of_a_term + 4 + math.log2(lanes)) / BYTES_IN_A_CYCLE / 2
    )


def lane_counts(terms: int, most: int) -> tuple[int, ...]:
    return tuple(lanes for lanes in LANES if lanes <= most and (lanes == 1 or lanes < 4 * terms))


class CudaFamily(Family[T]):
    on_gpu = True
    # Whether its kernels take sizes as arguments.
    takes_open_sizes = True

    def estimate(self, task: T, knobs: Knobs, hardware: Hardware) -> float:
        return LAUNCH + task.nbytes / BYTES_IN_A_CYCLE / chip_of(hardware).multiprocessors

    def extensions(self, task: T, knobs: Knobs, hardware: Hardware) -> tuple[str, ...]:
        return ()

    def layout(self, knobs: Knobs) -> Any:
        return self.name

    def emit(self, code: Any, task: T, knobs: Knobs) -> None:
        raise TypeError(f"{self.name} writes no code for a processor")

    @abstractmethod
    def write(self, source: Source, task: T, knobs: Knobs) -> None:
        """Declare the arguments and write the launches. The task's open sizes are `Int`s."""
