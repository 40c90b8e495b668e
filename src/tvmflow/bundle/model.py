"""Loads a bundle and runs it."""

import math
import os
import platform
import time
from collections.abc import Callable, Mapping
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tvmflow import store
from tvmflow.bundle import files, runtime
from tvmflow.bundle.inputs import Signature
from tvmflow.bundle.manifest import BYTECODE, LIBRARY, RECORDS, Manifest, Port
from tvmflow.bundle.threads import call_with_threads
from tvmflow.errors import UnsupportedError
from tvmflow.hardware import host_features

# Wrapping an array as a tensor takes about as long as copying this many bytes.
_CHEAPER_TO_COPY = 32 << 10


def load(bundle: str | os.PathLike[str]) -> "Model":
    """Load a bundle from a folder or a store URI."""
    return Model(store.fetch_folder(str(bundle)))


class Model:
    """A loaded bundle. It may be called from several threads at once."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.manifest = manifest = Manifest.read(folder)
        _check_machine(manifest)
        if (folder / RECORDS).exists():
            files.checked_path(folder, manifest, RECORDS)
        bytecode, library = (files.checked_path(folder, manifest, name) for name in (BYTECODE, LIBRARY))
        self._weights = files.read_weights(folder, manifest)
        self._executable = runtime.load_executable(bytecode, library.read_bytes())
        self._signature = Signature(manifest.inputs)
        self._idle = [self._new_session()]

    def __repr__(self) -> str:
        return f"<tvmflow.Model {self.manifest.name!r}, threads={self.manifest.threads}>"

    def run(self, inputs: Mapping[str, Any]) -> dict[str, NDArray[Any]]:
        """New arrays by name, in the model's output order. Inputs are numpy arrays or DLPack tensors."""
        return self._run(inputs, None)

    def time_calls(self, inputs: Mapping[str, Any]) -> list[float]:
        """Run once, and give the seconds that each call of the bucket's schedule took."""
        stamps: list[float] = []
        self._run(inputs, lambda: stamps.append(time.perf_counter()))
        return [end - start for start, end in pairwise(stamps)]

    def samples(self) -> list[files.Sample]:
        """The inputs that the bundle was verified on, with the original model's outputs."""
        return files.read_samples(self.folder, self.manifest)

    def original(self) -> Path:
        """The ONNX model that the bundle was built from."""
        return files.original_path(self.folder, self.manifest)

    def bucket_of(self, inputs: Mapping[str, Any]) -> int:
        return self._signature.accept(inputs)[0]

    def _run(self, inputs: Mapping[str, Any], tick: Callable[[], None] | None) -> dict[str, NDArray[Any]]:
        bucket, arrays = self._signature.accept(inputs)
        try:
            session = self._idle.pop()
        except IndexError:
            session = self._new_session()
        outputs = call_with_threads(self.manifest.threads, session[bucket].run, arrays, tick)
        self._idle.append(session)
        return outputs

    def _new_session(self) -> list["_Runner"]:
        """The machine and the memory of one call at a time, with a runner for each bucket."""
        manifest, buckets = self.manifest, range(len(self.manifest.buckets))
        machine = runtime.start_machine(self._executable)
        arena = runtime.long_lived(max(bucket.arena_bytes for bucket in manifest.buckets))
        staging = [runtime.aligned(max(_nbytes(port, b) for b in buckets)) for port in manifest.inputs]
        return [_Runner(manifest, b, machine, arena, self._weights, staging) for b in buckets]


class _Runner:
    def __init__(
        self,
        manifest: Manifest,
        bucket: int,
        machine: Any,
        arena: runtime.Bytes,
        weights: runtime.Bytes,
        staging: list[runtime.Bytes],
    ) -> None:
        self._machine, self._invoke = machine, machine["invoke_closure"]
        self._plain, self._traced = machine[f"bind_{bucket}"](runtime.tensor(arena), runtime.tensor(weights))
        self._staging = [
            (np.ndarray(port.shapes[bucket], port.dtype, memory), runtime.tensor(memory))
            for port, memory in zip(manifest.inputs, staging, strict=True)
        ]
        self._outputs = [(p.name, p.shapes[bucket], np.dtype(p.dtype), _nbytes(p, bucket)) for p in manifest.outputs]

    def run(self, inputs: list[NDArray[Any]], tick: Callable[[], None] | None) -> dict[str, NDArray[Any]]:
        tensors, outputs = [], {}
        for array, (copy, tensor) in zip(inputs, self._staging, strict=True):
            if _usable_in_place(array):
                tensors.append(runtime.tensor(array.reshape(-1).view(np.uint8)))
            else:
                copy[...] = array
                tensors.append(tensor)
        for name, shape, dtype, nbytes in self._outputs:
            memory = runtime.aligned(nbytes)
            tensors.append(runtime.tensor(memory))
            outputs[name] = np.ndarray(shape, dtype, memory)
        if tick is None:
            self._invoke(self._plain, *tensors)
        else:
            self._invoke(self._traced, *tensors, tick)
        return outputs


def _usable_in_place(array: NDArray[Any]) -> bool:
    if array.nbytes < _CHEAPER_TO_COPY or not (array.flags.c_contiguous and array.flags.writeable):
        return False
    return array.ctypes.data % runtime.ALIGNMENT == 0


def _nbytes(port: Port, bucket: int) -> int:
    return math.prod(port.shapes[bucket]) * np.dtype(port.dtype).itemsize


def _check_machine(manifest: Manifest) -> None:
    name, hardware, installed = manifest.name, manifest.hardware, runtime.versions()["tvm"]
    if (built_with := manifest.versions.get("tvm")) != installed:
        raise UnsupportedError(
            f"{name} was built with TVM {built_with}, but {installed} is installed: compile it again"
        )
    if (architecture := hardware.triple.split("-")[0]) != platform.machine():
        raise UnsupportedError(f"{name} was built for {architecture}, but this machine is {platform.machine()}")
    if missing := sorted(set(hardware.features) - set(host_features())):
        raise UnsupportedError(f"{name} was built for {hardware.cpu}, and this processor lacks {', '.join(missing)}")
