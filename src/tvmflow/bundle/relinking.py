"""A bundle's kernels under today's host program: for format 1, whose library needs TVM, and for exports."""

import io
import json
import struct
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from tvmflow.compiler.codegen import host_program, library, native
from tvmflow.support.code_cache import cached_code
from tvmflow.support.errors import TvmflowError
from tvmflow_runtime import files
from tvmflow_runtime.general import General
from tvmflow_runtime.manifest import BYTECODE, FORMAT_VERSION, GRAPH, LIBRARY, OBJECTS, Manifest

# In the bytecode of format 1: the opcode of a call, and the bits below an argument's kind.
_CALL, _VALUE_BITS = 1, 56


def object_files(folder: Path, manifest: Manifest, cc: str | None, embed_weights: bool = False) -> dict[str, bytes]:
    kernels = library.read_kernels(folder, manifest)
    return library.library_objects(kernels, manifest, _graph(folder, manifest), cc, folder if embed_weights else None)


def current_library(folder: Path, manifest: Manifest, cc: str | None = None) -> bytes:
    """The bundle's lib.so as format 2 has it. A relinked one is kept in the home's cache, where that can be written."""
    if manifest.format_version == FORMAT_VERSION:
        return files.checked_bytes(folder, manifest, LIBRARY)
    source = host_program.host_source(manifest, _graph(folder, manifest))

    def relink() -> bytes:
        with tempfile.TemporaryDirectory(prefix="tvmflow-") as scratch:
            path = Path(scratch, LIBRARY)
            native.link_library(object_files(folder, manifest, cc).values(), path, manifest.hardware, cc)
            return path.read_bytes()

    return cached_code(f"{native.sources_digest()}{manifest.files[OBJECTS]}{source}", relink)


def _graph(folder: Path, manifest: Manifest) -> dict[str, Any]:
    graph: dict[str, Any] = json.loads(files.checked_bytes(folder, manifest, GRAPH))
    if manifest.general and "general" not in graph:
        graph["general"] = {"calls": _general_calls(files.checked_bytes(folder, manifest, BYTECODE), manifest.general)}
    return graph


def _general_calls(bytecode: bytes, general: General) -> list[dict[str, Any]]:
    """Format 1 has them only in its bytecode. No later TVM need read that, so this does."""
    functions = _functions(bytecode)
    views = [
        arguments[-1] for callee, arguments in functions["bind_general"] if callee == "runtime.TVMTensorCreateView"
    ]
    buffers = sum(map(len, (general.inputs, general.outputs, general.tables, general.scratch)))
    registers = [{"size": number} for number in range(len(general.sizes))]
    registers += [{"buffer": number} for number in range(buffers)] + [{"offset": offset} for offset in views]
    return [
        {"kernel": callee, "arguments": [registers[number] for number in arguments]}
        for callee, arguments in functions["run_general"]
        if not callee.startswith("vm.builtin.")
    ]


def _functions(bytecode: bytes) -> dict[str, list[tuple[str, list[int]]]]:
    """Each function's calls. An argument is the number of a register or a constant, or an immediate value."""
    stream = io.BytesIO(bytecode)

    def read(layout: str) -> Any:
        return struct.unpack(f"<{layout}", stream.read(struct.calcsize(f"<{layout}")))[-1]

    def text() -> str:
        return stream.read(read("Q")).decode()

    read("Q"), text()  # the magic number and the version
    names, spans = [], []
    for _ in range(read("Q")):
        read("i")  # its kind
        names.append(text())
        spans.append(range(read("q"), read("q")))
        read("qq")  # how many arguments and registers it has; the arguments' names follow
        for _ in range(read("Q")):
            text()
    # The constants follow. The file ends with two counted lists: where each instruction starts, and their words.
    count = max(span.stop for span in spans)
    for position in range(stream.tell(), len(bytecode) - 8 * (count + 2)):
        if bytecode.startswith(struct.pack("<qq", count, 0), position) and (len(bytecode) - position) % 8 == 0:
            tail = np.frombuffer(bytecode[position + 8 :], "<i8").tolist()
            starts, words = tail[:count], tail[count + 1 :]
            if tail[count] == len(words):
                break
    else:
        raise TvmflowError(f"{BYTECODE} is not the bytecode of a bundle of format 1")

    def call(start: int) -> tuple[str, list[int]]:
        callee, arguments = words[start + 2], words[start + 4 :][: words[start + 3]]
        return names[callee], [word % (1 << _VALUE_BITS) for word in arguments]

    return {
        name: [call(starts[number]) for number in span if words[starts[number]] == _CALL]
        for name, span in zip(names, spans, strict=True)
    }
