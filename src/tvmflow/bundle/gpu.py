"""A GPU's bundle: it needs TVM's runtime, and it takes and gives DLPack tensors on the device."""

import ctypes
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import tvm_ffi

from tvmflow.bundle.linked import LinkedModel
from tvmflow.support.errors import InputError, UnsupportedError
from tvmflow.targets import tvm_runtime
from tvmflow.targets.cuda import device, libraries
from tvmflow.targets.cuda.card import CUDA
from tvmflow_runtime.library import Library
from tvmflow_runtime.manifest import WEIGHTS
from tvmflow_runtime.session import Array, Session, Shapes

# DLPack's number for the stream that a bundle works on. A producer has it wait for the tensor's values.
_DEFAULT_STREAM = 1


class _DlTensor(ctypes.Structure):
    _fields_ = (("data", ctypes.c_uint64), ("description", ctypes.c_uint64 * 4), ("byte_offset", ctypes.c_uint64))


_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.POINTER(_DlTensor), ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class GpuModel(LinkedModel):
    def _load(self) -> Library:
        libraries.preload(code := self._code())
        return Library(code, self.folder / WEIGHTS, _attach)

    @property
    def replays(self) -> int:
        """How many calls have been one launch of a CUDA graph."""
        count = getattr(self._library.native, "tvmflow_replays", None)
        return int(count()) if count else 0

    def run(self, inputs: Mapping[str, Any], seed: int | None = None) -> dict[str, Any]:
        """If any input is a DLPack tensor on the GPU, so are all the outputs. They are complete when it returns."""
        items = inputs.items() if isinstance(inputs, Mapping) else ()
        if not (held := {name: _taken(name, value) for name, value in items if _is_on_a_gpu(value)}):
            return super().run(inputs, seed)
        if not hasattr(self._library.native, "tvmflow_replays"):
            raise UnsupportedError(f"{self.manifest.name} takes only tensors in main memory: compile it again")
        types, stand_ins = dict(self._types), {}
        for name, (tensor, _) in held.items():
            if name in types and str(tensor.dtype) != types[name].name:
                raise InputError(f"input {name!r} must be {types[name]}, not {tensor.dtype}")
            stand_ins[name] = np.broadcast_to(np.zeros((), types.get(name)), tuple(tensor.shape))
        addresses = {name: address for name, (_, address) in held.items()}
        return self._in_session(partial(_run_on_device, addresses), self._with_seed({**inputs, **stand_ins}, seed))


def _attach(path: str) -> object:
    """Has TVM load the library's device code. Not `load_module`, which wants a path that ends in .so."""
    return tvm_runtime.function("ffi.Module.load_from_file.so")(path, "so")


def _is_on_a_gpu(value: Any) -> bool:
    return (
        type(value) is not np.ndarray and hasattr(value, "__dlpack_device__") and value.__dlpack_device__()[0] == CUDA
    )


def _taken(name: str, value: Any) -> tuple[Any, int]:
    """The tensor, which keeps its memory alive, and its address."""
    if number := value.__dlpack_device__()[1]:
        raise InputError(f"input {name!r} is on GPU {number}, and the bundle runs on GPU 0")
    try:
        capsule = value.__dlpack__(stream=_DEFAULT_STREAM)
        described = _capsule_pointer(capsule, b"dltensor").contents
        address = described.data + described.byte_offset
        tensor = tvm_ffi.from_dlpack(capsule)
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        raise InputError(f"input {name!r} cannot be taken as a DLPack tensor: {error}") from error
    if not tensor.is_contiguous():
        raise InputError(f"input {name!r} is on the GPU, so it must be contiguous")
    return tensor, address


def _run_on_device(
    addresses: Mapping[str, int], session: Session, arrays: list[Array], shapes: Shapes
) -> dict[str, Any]:
    binding, manifest, native = session.bind(shapes), session.manifest, session.library.native
    tensors, destinations = type(binding.tensors).from_buffer_copy(binding.tensors), type(binding.destinations)()
    for number, port in enumerate(manifest.inputs):
        if port.name not in addresses:
            arrays[number] = np.ascontiguousarray(arrays[number])
        tensors[number].data = addresses.get(port.name, arrays[number].ctypes.data)
    known = {name: array.shape for name, array in binding.small} | {name: shape for _, name, shape, _ in binding.large}
    outputs = binding.in_order.copy()
    for number, port in enumerate(manifest.outputs):
        if port.name in known:
            outputs[port.name] = device.empty(known[port.name], port.dtype)
            destinations[number] = outputs[port.name].data_ptr()
    session.library.check(native.tvmflow_run(session.handle, tensors, destinations, session.error), session.error)
    # The session has brought those to main memory whose shapes only the run could tell.
    for number, name, dtype in binding.late:
        tensor = native.tvmflow_outputs(session.handle)[number]
        array = np.empty(tensor.shape[: tensor.rank], dtype)
        ctypes.memmove(array.ctypes.data, tensor.data, array.nbytes)
        outputs[name] = device.upload(array, array.shape)
    return outputs
