"""Finds NVIDIA's optional libraries and their headers: in the CUDA toolkit, the system's folders or NVIDIA's wheels."""

import ctypes
import os
import platform
import sys
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

from tvmflow.targets.cuda.nvcc import find_nvcc

_SYSTEM = f"{platform.machine()}-linux-gnu"


class Library(NamedTuple):
    soname: str
    header: str

    @property
    def path(self) -> Path | None:
        """None unless kernels can be built with it and run."""
        return _library(self.soname) if _header(self.header) and _header("crt/host_defines.h") else None


CUBLASLT, CUDNN = Library("libcublasLt.so.13", "cublasLt.h"), Library("libcudnn.so.9", "cudnn.h")


def include_folders() -> list[Path]:
    """Those of the installed libraries, and the toolkit's."""
    headers = ["crt/host_defines.h", "cuda_runtime_api.h", CUBLASLT.header, CUDNN.header]
    return list(dict.fromkeys(filter(None, map(_header, headers))))


def preload(code: bytes) -> None:
    """Loads those that a library of kernels names, since the loader does not search a wheel. It reports the rest."""
    if CUDNN.soname.encode() in code:  # cuDNN opens cuBLASLt itself
        code += CUBLASLT.soname.encode()
    for soname in (CUBLASLT.soname, CUDNN.soname):
        if soname.encode() in code and (path := _library(soname)):
            with suppress(OSError):
                ctypes.CDLL(str(path))


def _roots() -> list[Path]:
    wheels = [Path(folder, "nvidia", name) for folder in sys.path for name in ("cu13", "cudnn")]
    beside_nvcc = [Path(nvcc).resolve().parent.parent] if (nvcc := find_nvcc()) else []
    return [Path(os.environ.get("CUDA_HOME", "/usr/local/cuda")), *beside_nvcc, *wheels, Path(sys.prefix), Path("/usr")]


@cache
def _header(name: str) -> Path | None:
    """Its folder."""
    return _first_with(name, (root / part for root in _roots() for part in ("include", f"include/{_SYSTEM}")))


@cache
def _library(name: str) -> Path | None:
    named = map(Path, filter(None, os.environ.get("LD_LIBRARY_PATH", "").split(os.pathsep)))
    usual = (root / part for root in _roots() for part in ("lib64", "lib", f"lib/{_SYSTEM}"))
    folder = _first_with(name, (*named, *usual))
    return folder and folder / name


def _first_with(name: str, folders: Iterable[Path]) -> Path | None:
    return next((folder.absolute() for folder in folders if os.access(folder / name, os.R_OK)), None)
