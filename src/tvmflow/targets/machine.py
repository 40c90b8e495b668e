"""What a machine is, from what Linux says of it, and whether it can run a build. Needs no compiler."""

import platform
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from tvmflow import cuda
from tvmflow.errors import UnsupportedError
from tvmflow.hardware import Hardware, usable_cores
from tvmflow.targets import features

if TYPE_CHECKING:
    from tvmflow.bundle.manifest import Manifest

# Assumed where the system does not report a cache level.
USUAL_CACHE_BYTES = {1: 32 << 10, 2: 512 << 10, 3: 8 << 20}
_CACHES = "/sys/devices/system/cpu/cpu0/cache"


@dataclass(frozen=True)
class Machine:
    # How messages call it.
    title: str
    architecture: str
    name: str
    features: tuple[str, ...]
    cache_bytes: dict[int, int]
    cores: int

    @staticmethod
    def read(title: str, architecture: str, cores: int, text_of: Callable[[str], str]) -> "Machine":
        """`text_of` gives one of the machine's files, or "" if there is none."""
        lines = [line.partition(":") for line in text_of("/proc/cpuinfo").splitlines()]
        info = {name.strip(): value.strip() for name, _, value in reversed(lines)}
        caches = dict(USUAL_CACHE_BYTES)
        for index in range(8):
            size = re.fullmatch(r"(\d+)([KM])", text_of(f"{_CACHES}/index{index}/size").strip())
            if size and text_of(f"{_CACHES}/index{index}/type").strip() != "Instruction":
                caches[int(text_of(f"{_CACHES}/index{index}/level"))] = int(size[1]) << {"K": 10, "M": 20}[size[2]]
        flags = (info.get("flags") or info.get("Features", "")).split()
        present = features.from_flags(architecture, flags)
        return Machine(title, architecture, info.get("model name", ""), present, caches, cores)

    def obstacle(self, hardware: Hardware, required: Iterable[str]) -> str | None:
        """Why this machine's processor cannot run code that may use the `required` features, if it cannot."""
        if hardware.architecture != self.architecture:
            return f"built for {hardware.architecture}, but {self.title} is {self.architecture}"
        if missing := sorted({*hardware.features, *required} - set(self.features)):
            return f"built for {hardware.cpu}, and the processor of {self.title} lacks {', '.join(missing)}"
        return None


@cache
def this_machine() -> Machine:
    def text_of(path: str) -> str:
        try:
            return Path(path).read_text()
        except OSError:
            return ""

    return Machine.read("this machine", platform.machine(), usable_cores(), text_of)


def is_here(hardware: Hardware) -> bool:
    """Whether these are this machine's processor, or its GPU, whatever the threads."""
    machine = this_machine()
    if machine.obstacle(hardware, ()):
        return False
    if hardware.gpu:
        return not cuda.local_gpu().obstacle(hardware.gpu) and hardware.name == cuda.local_gpu().name
    caches = {1: hardware.l1_bytes, 2: hardware.l2_bytes, 3: hardware.l3_bytes}
    return hardware.name == (machine.name or hardware.cpu) and caches.items() <= machine.cache_bytes.items()


def check_version(manifest: "Manifest", installed_tvm: str) -> None:
    built_with = manifest.versions.get("tvm", "unknown")
    # A post-release changes the packaging, not the runtime.
    if built_with.partition(".post")[0] != installed_tvm.partition(".post")[0]:
        raise UnsupportedError(
            f"{manifest.name} was built with TVM {built_with}, but {installed_tvm} is installed: compile it again"
        )


def check_loadable(manifest: "Manifest", installed_tvm: str) -> None:
    """Refuse a bundle that would fail here with an illegal instruction or inside TVM's runtime."""
    check_version(manifest, installed_tvm)
    if obstacle := this_machine().obstacle(manifest.hardware, manifest.cpu_features):
        raise UnsupportedError(f"{manifest.name} was {obstacle}")
