"""Runs a model step by step, and keeps its state inside the library."""

import threading
import weakref
from collections.abc import Mapping
from ctypes import byref, c_void_p
from typing import TYPE_CHECKING, Any

import numpy as np

from tvmflow_runtime.errors import InputError
from tvmflow_runtime.general import symbols_of
from tvmflow_runtime.library import Error, Library, Tensor
from tvmflow_runtime.manifest import Manifest
from tvmflow_runtime.seeds import SEED
from tvmflow_runtime.session import Array, Ports, Shapes, aligned, as_array, seed_words

if TYPE_CHECKING:
    from tvmflow_runtime.model import Model


class Stream:
    """One text or recording, or a batch of them. Calls from several threads take turns."""

    def __init__(self, model: "Model", library: Library) -> None:
        self.model, self._library, self._handle = model, library, c_void_p()
        library.check(library.native.tvmflow_stream_open(byref(self._handle), report := Error()), report)
        # Not at the interpreter's exit, when another thread may still be in a call.
        weakref.finalize(self, _close, library, self._handle).atexit = False
        self._lock, self._is_started = threading.Lock(), False
        self._is_random = model.manifest.given_inputs != model.manifest.inputs
        # By the names that a step is given.
        self._calls: dict[tuple[str, ...], tuple[Ports, list[tuple[str, np.dtype[Any]]]]] = {}

    def __repr__(self) -> str:
        return f"<tvmflow.Stream of {self.model.manifest.name!r}>"

    def run(self, inputs: Mapping[str, Any], seed: int | None = None) -> dict[str, Array]:
        """As `Model.run`, without the inputs and outputs that are state. A step that fails changes nothing."""
        if type(inputs) is not dict and not isinstance(inputs, Mapping):
            raise InputError(f"run() takes a dict of arrays, not {type(inputs).__name__}")
        if seed is not None or (self._is_random and SEED not in inputs):
            words = seed_words(seed)
            inputs = {**inputs, SEED: words} if self._is_random else inputs
        ports, types = self._calls.get(names := tuple(inputs)) or self._call_for(names)
        arrays: list[Array] = []
        shapes: Shapes = ()
        for name, dtype in types:
            array = inputs[name]
            if type(array) is not np.ndarray or array.dtype is not dtype:
                array = as_array(name, dtype, array)
            arrays.append(array)
            shapes += (array.shape,)
        with self._lock:
            session = self.model._borrow_session()
            try:
                outputs = session.step(self._handle, ports, arrays, shapes)
            finally:
                self.model._idle.append(session)
            self._is_started = True
        return outputs

    def reset(self) -> None:
        """Start again, and free the state's memory."""
        with self._lock:
            self._library.native.tvmflow_stream_reset(self._handle)
            self._is_started = False

    def state(self) -> dict[str, Array]:
        """Copies of what the next step will get, by the inputs' names. Empty before the first step."""
        manifest, read = self.model.manifest, self._library.native.tvmflow_stream_state
        held, found, tensor, report = {state.input for state in manifest.state}, {}, Tensor(), Error()
        with self._lock:
            for number, port in enumerate(manifest.inputs):
                if self._is_started and port.name in held:
                    self._library.check(read(self._handle, number, byref(tensor), None, report), report)
                    found[port.name] = array = aligned(tensor.shape[: tensor.rank], port.dtype)
                    read(self._handle, number, byref(tensor), c_void_p(array.ctypes.data), report)
        return found

    def _call_for(self, names: tuple[str, ...]) -> tuple[Ports, list[tuple[str, np.dtype[Any]]]]:
        manifest = self.model.manifest
        _check_names(manifest, names)
        given = {number: port for number, port in enumerate(manifest.inputs) if port.name in names}
        held = {state.output for state in manifest.state}
        outputs = tuple(number for number, port in enumerate(manifest.outputs) if port.name not in held)
        ports = Ports(tuple(given), outputs, tuple(n for n in outputs if _follows_state(manifest, n)))
        self._calls[names] = ports, [(port.name, np.dtype(port.dtype)) for port in given.values()]
        return self._calls[names]


def _check_names(manifest: Manifest, names: tuple[str, ...]) -> None:
    held, known = {state.input for state in manifest.state}, manifest.decoder.known if manifest.decoder else {}
    needed, every = [port.name for port in manifest.step_inputs], {port.name for port in manifest.inputs}
    faults = [f"missing input {name!r}" for name in needed if name not in names]
    faults += [f"unknown input {name!r}" for name in names if name not in every]
    faults += [f"input {name!r} is state, which the stream keeps" for name in names if name in held][:1]
    if faults:
        optional = f", and optionally {', '.join(map(repr, known))}" if known else ""
        raise InputError(f"{', '.join(faults)}; a step takes {', '.join(map(repr, needed)) or 'no input'}{optional}")


def _follows_state(manifest: Manifest, output: int) -> bool:
    """Whether its shape may differ between two steps on inputs of equal shapes."""
    if not (general := manifest.general):
        return len(set(manifest.outputs[output].shapes)) > 1
    shapes = (
        shape for port, shape in zip(manifest.inputs, general.inputs, strict=True) if port in manifest.step_inputs
    )
    given = {size for shape in shapes for size in shape if isinstance(size, str)}
    is_general = all(general.dims_of(shapes) is not None for shapes in manifest.input_shapes)
    return not is_general or not symbols_of(*general.outputs[output].shape) <= given


def _close(library: Library, handle: c_void_p) -> None:
    library.native.tvmflow_stream_close(handle)
