"""What kernels are built for, and what makes two timings comparable."""

import hashlib
import os
import platform
from functools import cache
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict

_FEATURES = {
    "x86_64": ("sse4.2", "avx", "avx2", "fma", "f16c", "avx512f", "avx512bw", "avx512vl", "avx512dq"),
    "aarch64": ("neon", "fullfp16", "dotprod", "sve"),
}
# Assumed where the system does not report a cache level.
_USUAL_CACHE_BYTES = {1: 32 << 10, 2: 512 << 10, 3: 8 << 20}


class Hardware(BaseModel):
    """A processor and the number of threads to use on it."""

    model_config = ConfigDict(frozen=True)

    name: str
    triple: str
    cpu: str
    features: tuple[str, ...]
    l1_bytes: int
    l2_bytes: int
    l3_bytes: int
    threads: int

    @property
    def lanes(self) -> int:
        """float32 values in one vector register."""
        return 16 if "avx512f" in self.features else 8 if "avx" in self.features else 4

    @property
    def registers(self) -> int:
        return 32 if {"avx512f", "neon"} & set(self.features) else 16

    @property
    def fingerprint(self) -> str:
        return hashlib.sha256(self.model_dump_json().encode()).hexdigest()

    def tvm_target(self) -> Any:
        import tvm

        return tvm.target.Target(
            {"kind": "llvm", "mtriple": self.triple, "mcpu": self.cpu, "num-cores": self.threads}
            # A virtual machine may hide features that its processor's name implies.
            | {"mattr": [f"{'+' if f in self.features else '-'}{f}" for f in _FEATURES[self.triple.split("-")[0]]]}
        )


def usable_cores() -> int:
    return len(os.sched_getaffinity(0))


@cache
def host(threads: int | None = None) -> Hardware:
    """This machine, with `threads` threads (default: every core that this process may use)."""
    import tvm

    codegen = tvm.target.codegen
    cpu, triple = str(codegen.llvm_get_system_cpu()), str(codegen.llvm_get_system_triple())
    target = tvm.target.Target({"kind": "llvm", "mtriple": triple, "mcpu": cpu})
    present = host_features()
    caches = _USUAL_CACHE_BYTES | _data_cache_bytes()
    return Hardware(
        name=_cpuinfo("model name") or cpu,
        triple=triple,
        cpu=cpu,
        features=tuple(f for f in present if codegen.target_has_features(f, target)),
        l1_bytes=caches[1],
        l2_bytes=caches[2],
        l3_bytes=caches[3],
        threads=threads or usable_cores(),
    )


def host_features() -> tuple[str, ...]:
    """The vector features that this machine runs, in LLVM's spelling. Needs no compiler."""
    linux_names = {"sse4.2": "sse4_2", "neon": "asimd", "fullfp16": "asimdhp", "dotprod": "asimddp"}
    flags = (_cpuinfo("flags") or _cpuinfo("Features")).split()
    return tuple(f for f in _FEATURES.get(platform.machine(), ()) if linux_names.get(f, f) in flags)


def _cpuinfo(field: str) -> str:
    for line in Path("/proc/cpuinfo").read_text().splitlines():
        name, _, value = line.partition(":")
        if name.strip() == field:
            return value.strip()
    return ""


def _data_cache_bytes() -> dict[int, int]:
    sizes = {}
    for index in Path("/sys/devices/system/cpu/cpu0/cache").glob("index*"):
        if (index / "size").exists() and (index / "type").read_text().strip() != "Instruction":
            size = (index / "size").read_text().strip()
            sizes[int((index / "level").read_text())] = int(size[:-1]) << {"K": 10, "M": 20}[size[-1]]
    return sizes
