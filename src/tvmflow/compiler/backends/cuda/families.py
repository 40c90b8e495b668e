"""The kernel families of a GPU, as a backend."""

import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib import resources
from pathlib import Path

from tvmflow import kernels
from tvmflow.compiler.backends.families import Families
from tvmflow.kernels import Config, OpenTask, Task
from tvmflow.kernels.cuda.family import CudaFamily, gpu_of
from tvmflow.kernels.cuda.source import HEADERS, Source
from tvmflow.records import Candidate
from tvmflow.support import isolation
from tvmflow.targets.cuda import libraries, nvcc
from tvmflow.targets.linking import linker, run_compiler
from tvmflow_runtime.hardware import Hardware
from tvmflow_runtime.machine import usable_cores

_START = b"static const char cubin[] __attribute__((aligned(64))) = "
_OCTAL = [b"\\%o" % value for value in range(256)]


class CudaFamilies(Families):
    """A kernel's code is the C source of its launches, with the device's machine code inside."""

    # CUDA's driver and compiler reserve far more than they use.
    bears_memory_limit = False
    # Each check makes a CUDA context, of hundreds of megabytes on the device.
    checks_in_parallel = False

    def object_code(self, task: Task, candidate: Candidate, hardware: Hardware, symbol: str) -> bytes:
        source = write(task, candidate, hardware, symbol)
        with isolation.building():
            cubin = nvcc.make_cubin(text, source.gpu, HEADERS) if (text := source.device_text) else b""
        return b'%s"%s";\n%s' % (_START, b"".join(map(_OCTAL.__getitem__, cubin)), source.host_text.encode())

    def objects(self, codes: Sequence[bytes], hardware: Hardware, cc: str | None = None) -> list[bytes]:
        with ThreadPoolExecutor(usable_cores()) as pool:
            return list(pool.map(partial(_compile, linker(hardware.architecture, cc)), codes))

    def sources(self, task: Task, candidate: Candidate, hardware: Hardware, symbol: str) -> dict[str, str]:
        source = write(task, candidate, hardware, symbol)
        return {"cu": source.device_text, "c": source.host_text}


def is_of_a_family(code: bytes) -> bool:
    return code.startswith(_START)


def write(task: Task | OpenTask, config: Candidate, hardware: Hardware, symbol: str = "kernel") -> Source:
    assert isinstance(config, Config)
    family = kernels.FAMILIES[config.variant]
    assert isinstance(family, CudaFamily)
    sized = task if isinstance(task, OpenTask) else OpenTask(task, ())
    source = Source(gpu_of(hardware), sized.task, len(sized.holes), symbol)
    family.write(source, sized.at(source.sizes), config.knobs)
    return source


def _compile(compiler: Sequence[str], code: bytes) -> bytes:
    folders = [resources.files("tvmflow_runtime") / "native", HEADERS]
    options = ["-c", "-O1", "-fPIC", "-fvisibility=hidden", "-w", *(f"-I{folder}" for folder in folders)]
    # Last, since one may be this machine's /usr/include, which is not a cross compiler's.
    options += (f"-idirafter{folder}" for folder in libraries.include_folders())
    with tempfile.TemporaryDirectory(prefix="tvmflow-") as scratch:
        path = Path(scratch, "code.o")
        run_compiler([*compiler, *options, "-o", str(path), "-x", "c", "-"], "compile C", path, None, code.decode())
        return path.read_bytes()
