"""What kernels are built for, and what makes two timings comparable."""

import hashlib
import os
from functools import cache
from typing import Any

from pydantic import BaseModel, ConfigDict

# The features that kernels are shaped by. A target always names each, as on or off.
VECTOR_FEATURES = {
    "x86_64": ("sse4.2", "avx", "avx2", "fma", "f16c", "avx512f", "avx512bw", "avx512vl", "avx512dq"),
    "aarch64": ("neon", "fullfp16", "dotprod", "sve"),
}


class Gpu(BaseModel):
    """A CUDA device's architecture, and the limits that its kernels keep to."""

    model_config = ConfigDict(frozen=True)

    arch: str
    max_threads_per_block: int = 1024
    max_shared_memory_per_block: int = 48 << 10


class Hardware(BaseModel):
    """A processor and the number of threads to use on it; with `gpu`, the processor only launches kernels."""

    model_config = ConfigDict(frozen=True)

    # The maker's name for the processor or GPU. Where no such machine is at hand, `cpu` or the GPU's architecture.
    name: str
    triple: str
    cpu: str
    features: tuple[str, ...]
    l1_bytes: int
    l2_bytes: int
    l3_bytes: int
    threads: int
    # Further differences from what `cpu` implies, such as -bmi2 or +avx512vnni.
    attributes: tuple[str, ...] | None = None
    gpu: Gpu | None = None

    @property
    def architecture(self) -> str:
        return self.triple.split("-")[0]

    @property
    def lanes(self) -> int:
        """float32 values in one vector register."""
        return 16 if "avx512f" in self.features else 8 if "avx" in self.features else 4

    @property
    def registers(self) -> int:
        return 32 if {"avx512f", "neon"} & set(self.features) else 16

    @property
    def fingerprint(self) -> str:
        return hashlib.sha256(self.model_dump_json(exclude_none=True).encode()).hexdigest()

    @property
    def label(self) -> str:
        """For people: `AMD EPYC (znver3)`, `NVIDIA H100 (sm_90)`, `cortex-a72 (aarch64)`."""
        model = self.gpu.arch if self.gpu else self.cpu
        return f"{self.name} ({model if model != self.name else 'CUDA' if self.gpu else self.architecture})"

    def cpu_target(self) -> Any:
        import tvm

        # A virtual machine may hide features that its processor's name implies.
        mattr = [f"{'+' if f in self.features else '-'}{f}" for f in VECTOR_FEATURES[self.architecture]]
        return tvm.target.Target(
            {"kind": "llvm", "mtriple": self.triple, "mcpu": self.cpu, "num-cores": self.threads}
            | {"mattr": [*mattr, *(self.attributes or ())]}
        )

    def tvm_target(self) -> Any:
        """The processor's target, or the GPU's with the processor as its host."""
        import tvm

        if self.gpu is None:
            return self.cpu_target()
        options = {"kind": "cuda", "max_num_threads": self.gpu.max_threads_per_block, **self.gpu.model_dump()}
        return tvm.target.Target(options, host=self.cpu_target())


def usable_cores() -> int:
    return len(os.sched_getaffinity(0))


@cache
def host(threads: int | None = None) -> Hardware:
    """This machine, with `threads` threads (default: every core that this process may use)."""
    from tvmflow.targets import TargetOptions, hardware_for

    return hardware_for(TargetOptions(threads=threads))
