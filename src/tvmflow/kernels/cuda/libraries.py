"""Layers on cuBLASLt and cuDNN, where those are installed. Our launches around the call do what they do not fuse."""

from abc import abstractmethod
from collections.abc import Sequence
from functools import lru_cache
from typing import ClassVar

from tvmflow.kernels.conv import Conv
from tvmflow.kernels.cuda import operands
from tvmflow.kernels.cuda.family import CudaFamily
from tvmflow.kernels.cuda.integers import Int, unravel
from tvmflow.kernels.cuda.operands import FORMATS
from tvmflow.kernels.cuda.products import Dots, Tiles
from tvmflow.kernels.cuda.source import Source
from tvmflow.kernels.family import Knobs, Space
from tvmflow.kernels.formula import Term
from tvmflow.kernels.task import Array, Task, TensorType
from tvmflow.targets.cuda import libraries
from tvmflow_runtime.hardware import Hardware

_BIAS = (Term("x"), Term("channel"), Term("add", (0, 1)))
_FUSED_WINOGRAD, _WINOGRAD = 6, 7


@lru_cache(maxsize=256)
def _own_cycles(task: Conv, hardware: Hardware) -> float:
    own = [family for family in (Tiles(), Dots()) if task.numbers in family.formats and family.accepts(task)]
    return min((f.estimate(task, c.knobs, hardware) for f in own for c in f.configs(task, hardware)), default=0.0)


class _Library(CudaFamily[Conv]):
    formats = tuple(FORMATS)
    takes_open_sizes = False
    library: ClassVar[libraries.Library]
    adds_bias: ClassVar[bool]
    # Whether its results are in the format of its operands.
    narrows: ClassVar[bool]

    @abstractmethod
    def fits(self, task: Conv) -> bool: ...

    @abstractmethod
    def layer(self, task: Conv, knobs: Knobs) -> str:
        """The fields of the header's `Layer`, after the library's name."""

    def accepts(self, task: Task) -> bool:
        return type(task) is Conv and not task.gathered and self.fits(task) and self.library.path is not None

    def estimate(self, task: Conv, knobs: Knobs, hardware: Hardware) -> float:
        """Just behind our best, so that a search tries it early and no build takes it without a trial."""
        return _own_cycles(task, hardware) * (1.11 + 0.002 * sum(knobs.values()))

    def write(self, source: Source, task: Conv, knobs: Knobs) -> None:
        numbers, dtype = FORMATS[task.numbers]
        source.fused_arguments(task, [TensorType(task.own_weights[0].shape, dtype)])
        given, result, is_half = "input0", "output", dtype == "uint16"
        if is_half or task.prologue or task.planar:
            pixels = task.size[0] * task.size[1]
            image, pixel, channel = unravel(Int("item"), (task.batch, pixels, task.channels))
            value = f"prologue(input0[{(image * task.channels + channel) * pixels + pixel if task.planar else 'item'}])"
            operands.define_prologue(source, task)
            source.scratch(given := "staged", count := task.own_inputs[0].size, dtype)
            value = f"narrow({numbers}(), {value})" if is_half else value
            source.groups(count, f"if (group.leads()) staged[item] = {value};")
        has_bias = self.adds_bias and task.epilogue == _BIAS and not task.placement
        is_narrow = is_half and self.narrows
        count = TensorType(task.result_shape).size
        if is_narrow or task.placement or (task.epilogue and not has_bias):
            source.scratch(result := "sums", count, dtype if is_narrow else "float32")
        layer = f'static const Layer layer = {{"{self.library.soname}", {self.layer(task, knobs)}}};'
        call = f"run_layer(&layer, {given}, weight0, {'weight1' if has_bias else 0}, {result})"
        source.call(f'#include "with_{self.name}.h"\n{layer}', call)
        if result != "output":
            row, channel = unravel(Int("item"), (count // task.filters, task.filters))
            value = f"widen({numbers}(), sums[item])" if is_narrow else "sums[item]"
            source.groups(count, f"if (group.leads()) finish({row}, {channel}, {value});")


class CublasLt(_Library):
    """Dense layers and 1x1 convolutions. `proposal` counts the algorithms that the library proposes."""

    name = "cublaslt"
    library, adds_bias, narrows = libraries.CUBLASLT, True, False

    def fits(self, task: Conv) -> bool:
        is_pointwise = task.window == task.strides == (1, 1) and task.pads_before == task.pads_after == (0, 0)
        return is_pointwise and task.groups == 1

    def space(self, task: Conv, hardware: Hardware) -> Space:
        return {"proposal": (0, 1, 2, 3)}

    def pack(self, task: Conv, knobs: Knobs, hardware: Hardware, weights: Sequence[Array]) -> list[Array]:
        return [operands.stored(weights[0], task.numbers), *weights[1:]]

    def layer(self, task: Conv, knobs: Knobs) -> str:
        kind = {"float16_mma": "16F", "bfloat16_mma": "16BF"}.get(task.numbers, "32F")
        arithmetic = "CUBLAS_COMPUTE_32F" + "_FAST_TF32" * (task.numbers == "tf32")
        rows = task.batch * task.size[0] * task.size[1]
        return f"CUDA_R_{kind}, {arithmetic}, {rows}, {task.channels}, {task.filters}, {knobs['proposal']}"


class Cudnn(_Library):
    """Convolutions with equal padding on both sides. `algorithm` is cuDNN's number for one whose result repeats."""

    name = "cudnn"
    library, adds_bias, narrows = libraries.CUDNN, False, True

    def fits(self, task: Conv) -> bool:
        """A transposed one may have any size from which the convolution that undoes it gives back its input's."""
        along = zip(task.pads_before, task.pads_after, task.strides, strict=True)
        is_even = all(a >= 0 and 0 <= a - b < (stride if task.transposed else 1) for a, b, stride in along)
        return task.rank > 0 and is_even

    def space(self, task: Conv, hardware: Hardware) -> Space:
        is_plain = task.window == (3, 3) and task.strides == task.dilations == (1, 1) and task.groups == 1
        transforms = is_plain and not task.compact and task.numbers == "float32"
        return {"algorithm": (1,) if task.transposed else (0, 1, *[_FUSED_WINOGRAD, _WINOGRAD] * transforms)}

    def inexactness(self, task: Conv, knobs: Knobs) -> float:
        return {_FUSED_WINOGRAD: 2e-6, _WINOGRAD: 1e-5}.get(knobs["algorithm"], 0.0)

    def pack(self, task: Conv, knobs: Knobs, hardware: Hardware, weights: Sequence[Array]) -> list[Array]:
        grouped = weights[0].reshape(task.groups, -1, *weights[0].shape[1:])
        order = (0, 2, 3, 4, 1) if task.transposed else (0, 1, 3, 4, 2)
        return [operands.stored(grouped.transpose(order), task.numbers), *weights[1:]]

    def layer(self, task: Conv, knobs: Knobs) -> str:
        kind = {"float16_mma": "HALF", "bfloat16_mma": "BFLOAT16"}.get(task.numbers, "FLOAT")
        # By default it would take TF32 for float32.
        arithmetic = "CUDNN_FMA_MATH" if task.numbers == "float32" else "CUDNN_TENSOR_OP_MATH"
        arrays = (task.channels, *task.size), (task.filters, *task.output_size), task.window, task.pads_before
        lists = (f"{{{', '.join(map(str, values))}}}" for values in (*arrays, task.strides, task.dilations))
        numbers = knobs["algorithm"], int(task.transposed), task.batch, task.groups
        return ", ".join(map(str, (f"CUDNN_DATA_{kind}", arithmetic, *numbers, *lists)))
