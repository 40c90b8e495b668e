"""One call at a time into a library, with as little Python as can be around it."""

import math
import operator
import os
from collections.abc import Sequence
from ctypes import byref, c_double, c_int32, c_int64, c_void_p, memmove
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tvmflow_runtime.errors import InputError
from tvmflow_runtime.library import Error, Library, Tensor
from tvmflow_runtime.manifest import TYPE_NUMBERS, Manifest

ALIGNMENT = 64
# Asking numpy for an array's address takes about as long as copying this many bytes.
_CHEAPER_TO_COPY = 16 << 10
_KEPT_BINDINGS = 32

Array = NDArray[Any]
Shapes = tuple[tuple[int, ...], ...]


def aligned(shape: Sequence[int], dtype: Any = np.uint8) -> Array:
    memory = np.empty(math.prod(shape) * np.dtype(dtype).itemsize + ALIGNMENT, np.uint8)
    return np.ndarray(shape, dtype, memory, -memory.ctypes.data % ALIGNMENT)


class Ports(NamedTuple):
    """By number, what a call is given, what it returns, and the outputs whose shapes the given ones do not settle."""

    inputs: tuple[int, ...]
    outputs: tuple[int, ...]
    unsettled: tuple[int, ...] = ()


class Binding:
    """What calls on inputs of the same shapes have in common. Small tensors pass through arrays of its own."""

    def __init__(self, session: "Session", ports: Ports, shapes: Shapes, stream: c_void_p | None) -> None:
        manifest, native = session.manifest, session.library.native
        self.tensors, self.destinations = (Tensor * len(manifest.inputs))(), (c_void_p * len(manifest.outputs))()
        given = [(self.tensors[n], manifest.inputs[n], shape) for n, shape in zip(ports.inputs, shapes, strict=True)]
        for tensor, port, shape in given:
            tensor.shape, tensor.rank, tensor.type = (
                (c_int64 * len(shape))(*shape),
                len(shape),
                TYPE_NUMBERS[port.dtype],
            )
        kernels = c_int32()
        if stream:
            status = native.tvmflow_stream_prepare(session.handle, stream, self.tensors, session.error)
        else:
            status = native.tvmflow_prepare(session.handle, self.tensors, None, byref(kernels), session.error)
        session.library.check(status, session.error)
        self.kernels = kernels.value

        self.inputs = [(_staging(shape, port.dtype), tensor) for tensor, port, shape in given]
        for staging, tensor in self.inputs:
            tensor.data = None if staging is None else staging.ctypes.data
        self.small: list[tuple[str, Array]] = []
        self.large: list[tuple[int, str, tuple[int, ...], str]] = []
        # Those whose shapes depend on the inputs' values.
        self.late: list[tuple[int, str, str]] = []
        described = native.tvmflow_outputs(session.handle)
        self.in_order: dict[str, Any] = dict.fromkeys(manifest.outputs[number].name for number in ports.outputs)
        for number in ports.outputs:
            port, shape = manifest.outputs[number], tuple(described[number].shape[: described[number].rank])
            if min(shape, default=0) < 0 or number in ports.unsettled:
                self.late.append((number, port.name, port.dtype))
            elif (staging := _staging(shape, port.dtype)) is None:
                self.large.append((number, port.name, shape, port.dtype))
            else:
                self.small.append((port.name, staging))
                self.destinations[number] = staging.ctypes.data


def _staging(shape: tuple[int, ...], dtype: str) -> Array | None:
    return aligned(shape, dtype) if math.prod(shape) * np.dtype(dtype).itemsize <= _CHEAPER_TO_COPY else None


class Session:
    def __init__(self, library: Library, manifest: Manifest, threads: int) -> None:
        self.library, self.manifest = library, manifest
        self.handle, self.error = library.open_session(threads), Error()
        self._run = library.native.tvmflow_run
        self._all = Ports(tuple(range(len(manifest.inputs))), tuple(range(len(manifest.outputs))))
        # Those of a stream's steps have their ports in their keys too.
        self._bindings: dict[object, Binding] = {}

    def bind(self, shapes: Shapes, ports: Ports | None = None, stream: c_void_p | None = None) -> Binding:
        if (key := (ports, shapes) if ports else shapes) not in self._bindings:
            if len(self._bindings) >= _KEPT_BINDINGS:
                del self._bindings[next(iter(self._bindings))]
            self._bindings[key] = Binding(self, ports or self._all, shapes, stream)
        return self._bindings[key]

    def run(self, arrays: list[Array], shapes: Shapes) -> dict[str, Array]:
        return self._call(self._bindings.get(shapes) or self.bind(shapes), arrays, None)

    def step(self, stream: c_void_p, ports: Ports, arrays: list[Array], shapes: Shapes) -> dict[str, Array]:
        return self._call(self.bind(shapes, ports, stream), arrays, stream)

    def _call(self, binding: Binding, arrays: list[Array], stream: c_void_p | None) -> dict[str, Array]:
        """The arrays have the model's types. The list is changed, to keep any copy of one alive."""
        outputs, number = binding.in_order.copy(), 0
        for staging, tensor in binding.inputs:
            if staging is None:
                arrays[number] = np.ascontiguousarray(arrays[number])
                tensor.data = arrays[number].ctypes.data
            else:
                staging[...] = arrays[number]
            number += 1  # noqa: SIM113 (enumerate costs a tenth of a small call)
        for number, name, shape, dtype in binding.large:
            outputs[name] = aligned(shape, dtype)
            binding.destinations[number] = outputs[name].ctypes.data
        if stream is None:
            status = self._run(self.handle, binding.tensors, binding.destinations, self.error)
        else:
            step = self.library.native.tvmflow_stream_run
            status = step(self.handle, stream, binding.tensors, binding.destinations, self.error)
        if status:
            self.library.check(status, self.error)
        for name, staging in binding.small:
            outputs[name] = staging.copy()
        for number, name, dtype in binding.late:
            tensor = self.library.native.tvmflow_outputs(self.handle)[number]
            outputs[name] = array = aligned(tensor.shape[: tensor.rank], dtype)
            memmove(array.ctypes.data, tensor.data, array.nbytes)
        return outputs

    def time_calls(self, arrays: list[Array], shapes: Shapes) -> list[float]:
        seconds = (c_double * self.bind(shapes).kernels)()
        self.library.native.tvmflow_profile(self.handle, seconds)
        try:
            self.run(arrays, shapes)
        finally:
            self.library.native.tvmflow_profile(self.handle, None)
        return list(seconds)

    def sizes(self, arrays: list[Array], shapes: Shapes, count: int) -> list[int]:
        self.run(arrays, shapes)
        return list(self.library.native.tvmflow_sizes(self.handle)[:count])


def as_array(name: str, dtype: np.dtype[Any], value: Any) -> Array:
    try:
        foreign = hasattr(value, "__dlpack__") and not isinstance(value, np.ndarray)
        array: Array = np.from_dlpack(value) if foreign else np.asarray(value)
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        raise InputError(f"input {name!r} is not an array in main memory: {error}") from error
    if array.dtype != dtype:
        raise InputError(f"input {name!r} must be {dtype}, not {array.dtype}")
    return array


def seed_words(seed: int | None) -> Array:
    """As the hidden input holds it: the low 32 bits and its high ones. None draws a fresh one, also after a fork."""
    if seed is None:
        return np.frombuffer(os.urandom(8), np.uint32)
    if isinstance(seed, bool) or not hasattr(seed, "__index__") or not 0 <= operator.index(seed) < 2**64:
        raise InputError(f"seed must be a whole number from 0 to 2**64 - 1, not {seed!r}")
    return np.array(divmod(operator.index(seed), 2**32)[::-1], np.uint32)
