"""A machine that could run a build, this one or an RPC server's, with its GPU."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

from tvmflow import cuda
from tvmflow.hardware import Hardware
from tvmflow.targets import llvm
from tvmflow.targets.machine import Machine, this_machine

# TVM's numbers for a device's type and attributes.
CPU, CUDA = 1, 2
_EXISTS, _COMPUTE_VERSION, _NAME = 0, 4, 5


@dataclass(frozen=True)
class Device:
    machine: Machine
    triple: str
    # LLVM's name for the processor, if the machine has an LLVM to ask.
    cpu: str | None
    gpu_name: str | None = None
    gpu_arch: str | None = None

    def obstacle(self, hardware: Hardware) -> str | None:
        """Why code for `hardware` cannot run here, if it cannot, to follow "was" or "is"."""
        if hardware.gpu and not self.gpu_arch:
            return f"built for CUDA ({hardware.gpu.arch}), and {self.machine.title} has no CUDA device"
        if hardware.gpu and self.gpu_arch and not cuda.runs(self.gpu_arch, hardware.gpu.arch):
            return f"built for {hardware.gpu.arch}, but the GPU of {self.machine.title} is {self.gpu_arch}"
        return self.machine.obstacle(hardware, llvm.required_features(hardware))


@cache
def local_device(with_gpu: bool) -> Device:
    return Device(this_machine(), *llvm.system(), *(cuda.local_gpu() or () if with_gpu else ()))


def find_gpu(function: Callable[[str], Any]) -> tuple[str | None, str | None]:
    """The first GPU's name and architecture, asked of a remote runtime whose global functions `function` gives."""
    attribute = function("runtime.GetDeviceAttr")
    if not attribute(CUDA, 0, _EXISTS):
        return None, None
    return str(attribute(CUDA, 0, _NAME)), "sm_" + str(attribute(CUDA, 0, _COMPUTE_VERSION)).replace(".", "")
