"""A machine that could run a build, this one or an RPC server's, with its GPU."""

from dataclasses import dataclass, field
from functools import cache

from tvmflow.targets import cuda, llvm
from tvmflow.targets.cuda.card import Card
from tvmflow.targets.extensions import extensions
from tvmflow_runtime.hardware import Hardware
from tvmflow_runtime.machine import Machine, this_machine


@dataclass(frozen=True)
class Device:
    machine: Machine
    triple: str
    # LLVM's name for the processor, if the machine has an LLVM to ask.
    cpu: str | None
    gpu: Card = field(default_factory=Card)

    def obstacle(self, hardware: Hardware) -> str | None:
        """Why code for `hardware` cannot run here, if it cannot, to follow "was" or "is"."""
        if hardware.gpu and (obstacle := self.gpu.obstacle(hardware.gpu, self.machine.title)):
            return obstacle
        return self.machine.obstacle(hardware, llvm.required_features(hardware, extensions(hardware)))


@cache
def local_device(with_gpu: bool) -> Device:
    return Device(this_machine(), *llvm.system(), cuda.local_gpu() if with_gpu else Card())
