"""One kernel's text: CUDA C++ for the device, and the C function that launches it."""

from collections.abc import Sequence
from pathlib import Path
from textwrap import dedent
from typing import Any

from tvmflow.kernels.cuda import formulas
from tvmflow.kernels.cuda.integers import Int, ceil_div
from tvmflow.kernels.epilogue import FusedTask
from tvmflow.kernels.task import Task, TensorType
from tvmflow.kernels.tir import Index
from tvmflow.support.errors import UnsupportedError
from tvmflow_runtime.hardware import Gpu

HEADERS = Path(__file__).parent
_TYPES = {"float32": "float", "uint16": "unsigned short", "int32": "int"}
# Kernels count in 32 bits, with room for a last tile that reaches past the end.
_MOST_ELEMENTS = 2**31 - 2**24
_THREADS = 128


def block_size(gpu: Gpu, lanes: int = 1) -> int:
    """For `Source.groups`."""
    return max(lanes, 32, min(_THREADS, 1 << gpu.max_threads_per_block.bit_length() - 1))


class Source:
    """Every launch of a kernel takes all its sizes, arguments and scratch memory, under the same names as the host."""

    def __init__(self, gpu: Gpu, usual: Task, size_count: int, symbol: str) -> None:
        # `usual` is the task at its usual sizes, which may choose code but never a result.
        self.gpu, self.usual, self.symbol = gpu, usual, symbol
        self.sizes = [Int(f"size{number}") for number in range(size_count)]
        self._arguments: dict[str, str] = {}
        self._scratch: dict[str, TensorType] = {}
        self._counts: list[Index] = list(self.sizes)
        self._headers, self._host_lines = ["common.cuh"], ['#include "gpu.h"']
        self._shared: list[str] = []
        self._bodies: list[tuple[int, str]] = []
        self._calls: list[str] = []

    def arguments(self, inputs: Sequence[TensorType], packed: Sequence[TensorType], output: TensorType) -> None:
        """They are named `input0`, `weight0` and `output`."""
        for stem, kinds in (("input", inputs), ("weight", packed)):
            self._arguments |= {f"{stem}{n}": f"const {_TYPES[kind.dtype]}" for n, kind in enumerate(kinds)}
        self._arguments["output"] = "float"
        self._counts += (kind.size for kind in (*inputs, *packed, output))

    def fused_arguments(self, task: FusedTask, packed: Sequence[TensorType] = ()) -> None:
        """Also defines `finish(row, channel, x)`, which applies the epilogue and stores."""
        self.arguments(task.input_types, [*packed, *task.weight_types[len(task.own_weights) :]], task.output_type)
        width = task.result_shape[-1]
        pitch, first = task.placement or (width, 0)

        def operand(leaf: str, number: int) -> str:
            if leaf == "channel":
                return f"weight{len(packed) + number}[channel]"
            return f"input{len(task.own_inputs) + number}[row * {width} + channel]"

        self.define(f"""
            auto finish = [&](int row, int channel, float x) {{
              {_indented(formulas.statements(task.epilogue, operand), 14)}
              output[row * {pitch} + {first} + channel] = x;
            }};""")

    def scratch(self, name: str, count: Index, dtype: str = "float32") -> None:
        self._scratch[name] = TensorType((count,), dtype)
        self._counts.append(count)

    def include(self, header: str) -> None:
        self._headers.append(header)

    def define(self, text: str) -> None:
        """For the start of every launch."""
        self._shared.append(dedent(text).strip())

    def launch(self, blocks: Index, threads: int, body: str, shared_bytes: int = 0) -> None:
        if threads > self.gpu.max_threads_per_block or shared_bytes > self.gpu.max_shared_memory_per_block:
            raise UnsupportedError("a block needs more threads or memory than the device has")
        self._counts.append(blocks)
        self._calls.append(f"gpu_launch(&code, {len(self._bodies)}, {blocks}, {threads}, values)")
        self._bodies.append((threads, dedent(body).strip()))

    def groups(self, count: Index, body: str, lanes: int = 1, interleaved: bool = False) -> None:
        """A launch in which `lanes` threads, the `group`, share each `item`."""
        threads = block_size(self.gpu, lanes * 8 if interleaved else lanes)
        start = f"Group<{threads}, {lanes}, {int(interleaved)}> group({count});\nint item = group.item;\n"
        self._counts.append(count)
        self.launch(ceil_div(count, threads // lanes), threads, start + dedent(body).strip(), 4 * threads)

    def call(self, definitions: str, call: str) -> None:
        """A step of the host between launches. It gives 0 unless it has raised an error."""
        self._host_lines.append(dedent(definitions).strip())
        self._calls.append(call)

    @property
    def device_text(self) -> str:
        """Empty if there is no launch."""
        pointers = self._arguments | {name: _TYPES[kind.dtype] for name, kind in self._scratch.items()}
        parameters = [f"int {size}" for size in self.sizes] + [f"{t}* __restrict__ {n}" for n, t in pointers.items()]
        kernels = [
            f'extern "C" __global__ void {_bounds(threads)} {name}({", ".join(parameters)}) {{\n  '
            + _indented("\n".join([*self._shared, body]), 2)
            + "\n}\n"
            for name, (threads, body) in zip(self._names, self._bodies, strict=True)
        ]
        return "\n".join([*(f"#include <{header}>" for header in self._headers), *kernels]) if kernels else ""

    @property
    def host_text(self) -> str:
        """It expects the device's machine code as `cubin`."""
        values = [f"&(int){{{size}}}" for size in self.sizes] + [f"&{n}" for n in (*self._arguments, *self._scratch)]
        takes = [f"gpu_take(&{n}, (int64_t){kind.nbytes})" for n, kind in self._scratch.items()]
        too_large = " || ".join(dict.fromkeys(f"{count} > {_MOST_ELEMENTS}" for count in self._counts))
        message = f"a tensor of {self.usual.op} has over {_MOST_ELEMENTS} elements: build with --kernels stock"
        lines = [
            f"static DeviceCode code = {{.cubin = cubin, .names = {{{', '.join(map(_quoted, self._names)) or 0}}}}};",
            *(f"int64_t {size} = arguments[{n}].integer;" for n, size in enumerate(self.sizes)),
            *(
                f"void* {name} = data_of(tensor_of(arguments + {n}));"
                for n, name in enumerate(self._arguments, len(self.sizes))
            ),
            *(f"void* {name} = 0;" for name in self._scratch),
            f"void* values[] = {{{', '.join(values)}}};",
            f"if ({too_large}) return gpu_fail({_quoted(message)});",
            f"int failed = {' || '.join(['gpu_enter()', *takes, *self._calls])};",
            *(f"gpu_give_back({name});" for name in self._scratch),
            "return -failed;",
        ]
        return "\n".join([*self._host_lines, f"PACKED({self.symbol}) {{", *(f"  {line}" for line in lines), "}\n"])

    @property
    def _names(self) -> list[str]:
        return [f"{self.symbol}_kernel{f'_{n}' if n else ''}" for n in range(len(self._bodies))]


def _bounds(threads: int) -> str:
    """Left to itself, ptxas spills a few registers to fit one more block. This leaves it what two blocks can have."""
    return f"__launch_bounds__({threads}, {2 if threads <= 256 else 1})"


def _indented(text: str, spaces: int) -> str:
    return text.replace("\n", "\n" + " " * spaces)


def _quoted(text: Any) -> str:
    return f'"{text}"'
