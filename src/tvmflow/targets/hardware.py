"""A `Hardware` as TVM's target."""

from collections.abc import Iterable
from dataclasses import asdict
from typing import Any

from tvmflow_runtime.hardware import Hardware
from tvmflow_runtime.machine import LINUX_NAMES

# The features that kernels are shaped by. A target always names each, as on or off.
VECTOR_FEATURES = {
    "x86_64": ("sse4.2", "avx", "avx2", "fma", "f16c", "avx512f", "avx512bw", "avx512vl", "avx512dq"),
    "aarch64": ("neon", "fullfp16", "dotprod", "sve"),
}


def cpu_target(hardware: Hardware, extensions: Iterable[str] = ()) -> Any:
    """Scheduled for the processor, with only its vector features, these extensions and what they imply.

    Kernels gain nothing from the others, and each would keep a bundle off the processors that lack it.
    """
    optional, vector = LINUX_NAMES[hardware.architecture], VECTOR_FEATURES[hardware.architecture]
    attributes = [f"-{feature}" for feature in optional] + [f"+{f}" for f in vector if f in hardware.features]
    attributes += [f"+{extension}" for extension in extensions]
    attributes += [attribute for attribute in hardware.attributes or () if attribute[1:] not in optional]
    return _llvm_target(hardware, attributes)


def tvm_target(hardware: Hardware) -> Any:
    """The processor's target, or the GPU's with the processor as its host."""
    return _with_gpu(hardware, cpu_target(hardware))


def target_name(hardware: Hardware) -> str:
    """The JSON that means this hardware to `--target`: with all of its features, also those that kernels leave out."""
    vector = [f"{'+' if name in hardware.features else '-'}{name}" for name in VECTOR_FEATURES[hardware.architecture]]
    return str(_with_gpu(hardware, _llvm_target(hardware, [*vector, *(hardware.attributes or ())])))


def _llvm_target(hardware: Hardware, attributes: list[str]) -> Any:
    import tvm

    options = {"mtriple": hardware.triple, "mcpu": hardware.cpu, "num-cores": hardware.threads, "mattr": attributes}
    return tvm.target.Target({"kind": "llvm", **options})


def _with_gpu(hardware: Hardware, host: Any) -> Any:
    import tvm

    if hardware.gpu is None:
        return host
    options = {"kind": "cuda", "max_num_threads": hardware.gpu.max_threads_per_block, **asdict(hardware.gpu)}
    return tvm.target.Target(options, host=host)
