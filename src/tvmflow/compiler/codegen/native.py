"""Compiles the runtime's C sources, and links libraries with them."""

import hashlib
import shutil
import tempfile
from collections.abc import Iterable, Sequence
from functools import cache, partial
from importlib import resources
from pathlib import Path

from tvmflow.compiler.backends import lowering_for
from tvmflow.support import isolation
from tvmflow.support.code_cache import cached_code
from tvmflow.targets.linking import link, linker, run_compiler
from tvmflow_runtime.hardware import Hardware

SOURCES = Path(str(resources.files("tvmflow_runtime") / "native"))
_OPTIONS = ("-O1", "-fPIC", "-fvisibility=hidden", "-D_GNU_SOURCE", "-w", f"-I{SOURCES}", "-r", "-nostdlib")
# -Bsymbolic: every bundle has the same names. -z now: a worker must never wait for the loader's lock.
_LINK_OPTIONS = ("-Wl,-Bsymbolic,-z,now,-z,noexecstack,--as-needed", "-pthread", "-ldl")


def runtime_objects(hardware: Hardware, cc: str | None, host: bool = True) -> dict[str, bytes]:
    """What kernels need around them, and with `host` what a host program does."""
    backend = lowering_for(hardware)
    groups = {"kernel_support.o": backend.kernel_sources + (() if host else backend.trial_sources)}
    if host:
        groups["host.o"] = ("host.c", "steps.c", "stream.c", "tokens.c", "tvm_entry.c", *backend.host_sources)
    compiler = tuple(linker(hardware.architecture, cc))
    return {name: _compiled(compiler, sources) for name, sources in groups.items() if sources}


def compile_program(source: str, hardware: Hardware, cc: str | None, folder: Path | None = None) -> bytes:
    """The source may embed files of `folder` by their relative names."""
    return _compile(linker(hardware.architecture, cc), ["-O0", "-x", "c", "-"], source, folder)


def link_library(objects: Iterable[bytes], path: Path, hardware: Hardware, cc: str | None) -> None:
    link(objects, path, hardware.architecture, cc, [*_LINK_OPTIONS, *lowering_for(hardware).link_options])


def link_kernel(objects: Iterable[bytes], path: Path, hardware: Hardware, cc: str | None) -> None:
    """A library of kernels alone, which run on the same pool as a bundle's."""
    link_library([*objects, *runtime_objects(hardware, cc, host=False).values()], path, hardware, cc)


@cache
def sources_digest() -> str:
    return hashlib.sha256(b"".join(path.read_bytes() for path in sorted(SOURCES.glob("*.[ch]")))).hexdigest()


@cache
def _compiled(compiler: tuple[str, ...], sources: tuple[str, ...]) -> bytes:
    arguments = [str(SOURCES / name) for name in sources]
    installed = Path(shutil.which(compiler[0]) or compiler[0]).stat()
    key = f"{sources_digest()}{sources}{compiler}{_OPTIONS}{installed.st_size} {installed.st_mtime_ns}"
    compile_ = partial(cached_code, key, partial(_compile, compiler, arguments))
    # Each trial is a process of its own, and the home may be read-only.
    return isolation.remembered(key, compile_) if isolation.client.current else compile_()


def _compile(compiler: Sequence[str], arguments: Sequence[str], source: str = "", folder: Path | None = None) -> bytes:
    with tempfile.TemporaryDirectory(prefix="tvmflow-") as scratch:
        path = Path(scratch, "code.o")
        run_compiler([*compiler, *_OPTIONS, "-o", str(path), *arguments], "compile C", path, folder, source)
        return path.read_bytes()
