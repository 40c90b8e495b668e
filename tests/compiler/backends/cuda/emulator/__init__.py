"""A stand-in for a GPU: a driver whose "device code" is the generated CUDA source, compiled for this processor.

TVM's real CUDA runtime library runs on top of it, so all of tvmflow's own device path is exercised, and so is the
arithmetic of each kernel. It says nothing about NVIDIA's compiler, driver, libraries or hardware, or about speed.
"""

import os
import subprocess
import sys
from pathlib import Path

from tvmflow.targets.cuda import libraries

HERE = Path(__file__).parent


def install(folder: Path) -> dict[str, str]:
    """Build it, and give the environment of a process that sees one sm_86 device."""
    (folder / "versions").write_text("libcudart.so.13 { global: *; };")

    def build(name: str, *arguments: object) -> None:
        command = ["g++", "-std=c++17", "-shared", "-fPIC", "-w", "-o", name, f"-Wl,-soname,{name}", *arguments]
        subprocess.run(list(map(str, command)), cwd=folder, check=True)

    build("libcudart.so.13", "-Wl,--version-script,versions", HERE / "driver.cc")
    build("libcuda.so.1", "-Wl,--no-as-needed", "libcudart.so.13")
    if libraries.CUBLASLT.path and libraries.CUDNN.path:
        includes = (f"-idirafter{path}" for path in libraries.include_folders())
        build(libraries.CUBLASLT.soname, "-O1", *includes, HERE / "libraries.cc", "libcudart.so.13")
        build(libraries.CUDNN.soname, "-Wl,--no-as-needed", libraries.CUBLASLT.soname)
    (folder / "nvcc").write_text(f"#!{sys.executable} -S\nHERE = {str(HERE)!r}\n{(HERE / 'nvcc.py').read_text()}")
    (folder / "nvcc").chmod(0o755)
    return {"LD_LIBRARY_PATH": str(folder), "PATH": f"{folder}{os.pathsep}{os.environ['PATH']}"}
