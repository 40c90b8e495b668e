"""TVM's runtime and aligned memory, without the compiler.

`import tvm` loads the compiler, or else locks it out for the rest of the process. So this module loads the
runtime's libraries itself and talks to them through tvm_ffi.
"""

import ctypes
import importlib.metadata
import importlib.util
import mmap
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import tvm_ffi
from numpy.typing import NDArray

from tvmflow.errors import TvmflowError

ALIGNMENT = 64
_HUGE_PAGE = 2 << 20
_POOLED_ALLOCATOR = 2

Bytes = NDArray[np.uint8]


@cache
def library() -> ctypes.CDLL:
    runtime = ctypes.CDLL(str(_folder() / "libtvm_runtime.so"), ctypes.RTLD_GLOBAL)
    ctypes.CDLL(str(_folder() / "libtvm_runtime_extra.so"), ctypes.RTLD_LOCAL)  # sort and top-k
    return runtime


def load_part(name: str) -> None:
    """Load a further library of the runtime, which registers its functions."""
    library()
    ctypes.CDLL(str(_folder() / name), ctypes.RTLD_LOCAL)


def _folder() -> Path:
    spec = importlib.util.find_spec("tvm")
    if spec is None or spec.origin is None:
        raise TvmflowError("TVM's runtime is missing: pip install apache-tvm")
    return Path(spec.origin).parent / "lib"


@cache
def versions() -> dict[str, str]:
    packages = {"tvmflow": "tvmflow", "tvm": "apache-tvm", "tvm_ffi": "apache-tvm-ffi"}
    return {name: importlib.metadata.version(package) for name, package in packages.items()}


def function(name: str) -> Any:
    library()
    return tvm_ffi.get_global_func(name)


def load_executable(bytecode: Path, kernels: bytes) -> Any:
    executable = function("relax.ExecutableLoadFromFile")(str(bytecode))
    # Under a path of its own: given a path that it has seen, dlopen returns the old library even after a rebuild.
    try:
        with tempfile.TemporaryDirectory(prefix="tvmflow-") as folder:
            path = Path(folder, "lib.so")
            path.write_bytes(kernels)
            executable.import_module(tvm_ffi.load_module(str(path)))
    except (OSError, RuntimeError) as error:
        raise TvmflowError(
            f"cannot load the kernels of {bytecode.parent}: {error}. They are loaded from a copy in the temporary "
            "folder (TMPDIR), which must have room and allow execution"
        ) from error
    return executable


def start_machine(executable: Any) -> Any:
    machine = executable["vm_load_executable"]()
    machine["vm_initialization"](int(tvm_ffi.DLDeviceType.kDLCPU), 0, _POOLED_ALLOCATOR)
    return machine


def tensor(array: NDArray[Any]) -> Any:
    """A TVM tensor over the same memory."""
    return tvm_ffi.from_dlpack(array)


def aligned(nbytes: int, alignment: int = ALIGNMENT) -> Bytes:
    return _align(np.empty(nbytes + alignment, np.uint8), nbytes, alignment)


def long_lived(nbytes: int) -> Bytes:
    """Aligned memory on huge pages where the system has them, which spares kernels most TLB misses."""
    if nbytes < _HUGE_PAGE // 2:
        return aligned(nbytes)
    pages = mmap.mmap(-1, nbytes + 2 * _HUGE_PAGE, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS)
    with suppress(OSError):
        pages.madvise(mmap.MADV_HUGEPAGE)
    return _align(np.frombuffer(pages, np.uint8), nbytes, _HUGE_PAGE)


def _align(memory: Bytes, nbytes: int, alignment: int) -> Bytes:
    start = -memory.ctypes.data % alignment
    return memory[start : start + nbytes]
