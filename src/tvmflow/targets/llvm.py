"""What LLVM knows of processors. TVM only logs a name that LLVM does not know, and then builds generic code."""

from collections.abc import Iterable
from functools import cache
from typing import Any

from tvmflow.support.errors import InputError
from tvmflow.targets.features import AVOIDED
from tvmflow.targets.hardware import VECTOR_FEATURES, cpu_target
from tvmflow.targets.parsing import suggestion
from tvmflow_runtime.hardware import Hardware
from tvmflow_runtime.machine import LINUX_NAMES

BASELINE_CPUS = {"x86_64": "x86-64", "aarch64": "generic"}
# Every build for the architecture rests on these.
_INDISPENSABLE = {"x86_64": {"64bit", "sse2"}, "aarch64": {"neon"}}


def system() -> tuple[str, str]:
    """This machine's triple and processor."""
    return str(_codegen().llvm_get_system_triple()), str(_codegen().llvm_get_system_cpu())


@cache
def known_cpus(architecture: str) -> tuple[str, ...]:
    return tuple(map(str, _codegen().llvm_get_cpu_archlist(_target(f"{architecture}-linux-gnu"))))


@cache
def enabled(triple: str, cpu: str, attributes: tuple[str, ...] = ()) -> frozenset[str]:
    """Every feature that is on, with those that others imply."""
    return frozenset(map(str, _codegen().llvm_get_cpu_features(_target(triple, mcpu=cpu, mattr=list(attributes)))))


def required_features(hardware: Hardware, extensions: Iterable[str] = ()) -> tuple[str, ...]:
    """All that a processor needs to run code built for `hardware`, whose kernels use these extensions."""
    on = enabled(hardware.triple, hardware.cpu, tuple(map(str, cpu_target(hardware, extensions).attrs["mattr"])))
    return tuple(feature for feature in LINUX_NAMES[hardware.architecture] if feature in on)


def describe(triple: str, cpu: str, attributes: tuple[str, ...]) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Check the names, and give `Hardware.features` and `.attributes`: equal for targets that mean the same."""
    architecture = triple.split("-")[0]
    _check_cpu(architecture, cpu)
    for attribute in attributes:
        _check_feature(triple, attribute[1:])
    wanted = enabled(triple, cpu, attributes)
    if missing := _INDISPENSABLE[architecture] - wanted:
        raise InputError(f"tvmflow cannot build for {cpu} without {', '.join(sorted(missing))}")
    vector = VECTOR_FEATURES[architecture]
    implied = enabled(triple, cpu, tuple(f"{'+' if f in wanted else '-'}{f}" for f in vector))
    wanted -= AVOIDED[architecture].keys()
    further = [f"+{f}" for f in sorted(wanted - implied)] + [f"-{f}" for f in sorted(implied - wanted)]
    return tuple(f for f in vector if f in wanted), tuple(further)


def _check_cpu(architecture: str, cpu: str) -> None:
    # The list lacks aliases, such as apple-m1.
    if cpu in known_cpus(architecture) or _codegen().llvm_is_valid_cpu(cpu, f"{architecture}-linux-gnu"):
        return
    for other in BASELINE_CPUS:
        if cpu in known_cpus(other):
            raise InputError(f"{cpu} is not an {architecture} processor: add -mtriple={other}-linux-gnu to the target")
    raise InputError(f"LLVM knows no {architecture} processor {cpu!r}{suggestion(cpu, known_cpus(architecture))}")


def _check_feature(triple: str, feature: str) -> None:
    architecture = triple.split("-")[0]
    usual = LINUX_NAMES[architecture]
    if feature in usual or feature in enabled(triple, BASELINE_CPUS[architecture], (f"+{feature}",)):
        return
    # People copy names from /proc/cpuinfo.
    meant = next((name for name, flag in usual.items() if flag == feature), None)
    hint = f"; did you mean {meant!r}?" if meant else suggestion(feature, usual)
    raise InputError(f"LLVM knows no {architecture} feature {feature!r}{hint}")


def _target(triple: str, **options: Any) -> Any:
    import tvm

    return tvm.target.Target({"kind": "llvm", "mtriple": triple, **options})


def _codegen() -> Any:
    import tvm

    return tvm.target.codegen
