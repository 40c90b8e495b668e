"""The `graph` executor: each bucket as one C function that calls its kernels in order.

`graph_N(arena, weights, *inputs, *outputs)` takes byte tensors, and optionally a function to call between kernels.

Relax's compiled mode would still go through the VM: it keeps operands in the VM's registers and finds each kernel in
its function table. Memory is planned here already, so the linker can resolve every call and no VM is needed.
"""

import subprocess
import tempfile
from collections.abc import Sequence
from importlib import resources
from pathlib import Path

import tvm_ffi
import tvm_ffi.libinfo

from tvmflow.bundle.layout import Layout, Operand
from tvmflow.errors import TvmflowError
from tvmflow.targets.linking import linker

GRAPH_SOURCE = "graph.c"
_SPACES = {"arena": 0, "weights": 1}


def graph_source(layouts: Sequence[Layout]) -> str:
    """No name from the model is in it."""
    symbols = dict.fromkeys(call.symbol for layout in layouts for call in layout.calls)
    lines = [prelude(), *(f"PACKED({symbol});" for symbol in symbols)]
    for bucket, layout in enumerate(layouts):
        sizes = [0] * (len(_SPACES) + layout.ports)
        for operand in layout.operands:
            index = _argument(operand)
            sizes[index] = max(sizes[index], operand.place.offset + operand.type.nbytes)
        lines += [
            f"\nPACKED(graph_{bucket}) {{",
            f"  BEGIN({', '.join(map(str, sizes))});",
            *(f"  KERNEL({call.symbol}, {_operands(call.arguments)});" for call in layout.calls),
            *(f"  COPY({_operands(pair)});" for pair in layout.copies),
            "  return 0;\n}",
        ]
    return "\n".join(lines) + "\n"


def prelude() -> str:
    return resources.files(__package__).joinpath("graph.h").read_text()


def c_dtype(name: str) -> str:
    """The initialiser of a DLDataType."""
    dtype = tvm_ffi.dtype(name)
    return f"{{{int(dtype.type_code)}, {dtype.bits}, 1}}"


def compile_c(source: str, architecture: str, cc: str | None, folder: Path | None = None) -> bytes:
    """Object code. The source may embed files of `folder` by their relative names."""
    includes = {tvm_ffi.libinfo.find_include_path(), tvm_ffi.libinfo.find_dlpack_include_path()}
    compiler = linker(architecture, cc)
    with tempfile.TemporaryDirectory(prefix="tvmflow-") as scratch:
        path = Path(scratch, "graph.o")
        options = ["-x", "c", "-c", "-O1", "-fPIC", "-w", *(f"-I{include}" for include in includes), "-o", str(path)]
        done = subprocess.run([*compiler, *options, "-"], input=source.encode(), cwd=folder, capture_output=True)
        if done.returncode:
            raise TvmflowError(f"{compiler[0]} could not compile C: {done.stderr.decode(errors='replace')[-500:]}")
        return path.read_bytes()


def _argument(operand: Operand) -> int:
    space = operand.place.space
    return _SPACES[space] if isinstance(space, str) else len(_SPACES) + space


def _operands(operands: Sequence[Operand]) -> str:
    return ", ".join(f"{{{_argument(o)}, {o.place.offset}, {o.type.size}, {c_dtype(o.type.dtype)}}}" for o in operands)
