"""The first visible GPU, through TVM's runtime and without the compiler. All work goes to the default stream."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import tvm_ffi
from numpy.typing import NDArray

from tvmflow.support.errors import DeviceError
from tvmflow.targets import tvm_runtime
from tvmflow.targets.cuda import libraries
from tvmflow.targets.cuda.card import Card
from tvmflow_runtime.session import aligned

_DEVICE = tvm_ffi.device("cuda:0")


@cache
def local_gpu() -> Card:
    """Initialises CUDA, which a process that is forked afterwards cannot use."""
    try:
        tvm_runtime.load_part("libtvm_runtime_cuda.so")
    except OSError as error:
        return Card(absence=f"no NVIDIA driver or no CUDA 13 runtime ({error})")
    card = Card.find(tvm_runtime.function)
    return card if card.arch else Card(absence="no CUDA device, or its driver is too old for CUDA 13")


@contextmanager
def _named_faults() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        raise DeviceError(f"the GPU failed: {' '.join(str(error).split())[:300]}") from error


@_named_faults()
def upload(array: NDArray[Any], shape: tuple[int, ...] | None = None) -> Any:
    """A copy on the device, flat unless it is given a shape."""
    flat = np.array(array, order="C", copy=None if array.flags.writeable else True).reshape(-1)
    tensor = _empty(flat.shape if shape is None else shape, tvm_ffi.dtype(flat.dtype.name))
    _copy(tvm_runtime.tensor(flat.view(np.uint8)), tensor)
    synchronize()
    return tensor


@_named_faults()
def empty(shape: Sequence[int], dtype: str) -> Any:
    return _empty(tuple(shape), tvm_ffi.dtype(dtype))


def download(tensor: Any) -> NDArray[Any]:
    """A flat copy in main memory."""
    dtype = np.dtype(str(tensor.dtype))
    memory = aligned([math.prod(tensor.shape) * dtype.itemsize])
    _copy(tensor, tvm_runtime.tensor(memory))
    synchronize()
    return memory.view(dtype)


def synchronize() -> None:
    """Wait for all queued work. A kernel's fault surfaces here."""
    tvm_runtime.function("runtime.Device_StreamSync")(_DEVICE, 0)


class BoundKernel:
    """A library's `kernel`, with copies of its arguments on the device."""

    def __init__(self, library: Path, arrays: Sequence[NDArray[Any]]) -> None:
        # Until the kernel is called, a fault is the device's and says nothing about the candidate.
        if not local_gpu().arch:
            raise DeviceError(f"this machine has {local_gpu().absence}")
        self._tensors = [upload(array) for array in arrays]
        libraries.preload(library.read_bytes())
        self._module = tvm_ffi.load_module(str(library))

    def __call__(self) -> None:
        self._module["kernel"](*self._tensors)
        synchronize()

    def seconds(self, number: int) -> float:
        """Per call, over at least `number` calls inside graphs, as a bucket's are. It has been called before."""
        return 1e-12 * int(self._module["picoseconds"](number, *self._tensors))

    def output(self) -> NDArray[Any]:
        """The last argument, flat."""
        return download(self._tensors[-1])


def _empty(shape: tuple[int, ...], dtype: Any) -> Any:
    return tvm_runtime.function("runtime.TVMTensorAllocWithScope")(tvm_ffi.Shape(shape), dtype, _DEVICE, None)


def _copy(source: Any, destination: Any) -> None:
    tvm_runtime.function("runtime.TVMTensorCopyFromTo")(source, destination)
