"""NVIDIA's compiler."""

import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

from tvmflow.support.errors import TvmflowError, UnsupportedError
from tvmflow_runtime.hardware import Gpu


def find_nvcc() -> str | None:
    return shutil.which("nvcc") or shutil.which(Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"), "bin/nvcc"))


def check_compiler(gpu: Gpu) -> None:
    """Raises UnsupportedError unless nvcc is installed and can build for the device."""
    known = re.findall(r"sm_\d+", _run("--list-gpu-code"))
    if gpu.arch.rstrip("af") not in known:
        raise UnsupportedError(f"this nvcc cannot build for {gpu.arch}; it knows {', '.join(known)}")


def make_cubin(source: str, gpu: Gpu, headers: Path | None = None) -> bytes:
    """Not through TVM's own call of nvcc, which turns on fast math and so gives up accuracy."""
    with tempfile.TemporaryDirectory(prefix="tvmflow-") as folder:
        Path(folder, "kernels.cu").write_text(source)
        options = ["-std=c++17", f"-I{headers}"] if headers else []
        try:
            _run("--cubin", f"-arch={gpu.arch}", *options, "-w", "-o", "kernels.cubin", "kernels.cu", folder=folder)
        except TvmflowError:
            check_compiler(gpu)
            raise
        return Path(folder, "kernels.cubin").read_bytes()


def _run(*arguments: str, folder: str | None = None) -> str:
    if (nvcc := find_nvcc()) is None:
        raise UnsupportedError("a CUDA target needs nvcc: install the CUDA toolkit, and add it to PATH or CUDA_HOME")
    done = subprocess.run([nvcc, *arguments], cwd=folder, capture_output=True, text=True, errors="replace")
    if done.returncode:
        raise TvmflowError(f"nvcc failed: {(done.stderr or done.stdout).strip()[:500]}")
    return done.stdout
