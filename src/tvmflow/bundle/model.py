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
        ports = self.manifest.outputs
        outputs = [runtime.aligned(_nbytes(port, bucket)) for port in ports]
        try:
            session = self._idle.pop()
        except IndexError:
            session = self._new_session()
        call_with_threads(self.manifest.threads, session.run, bucket, arrays, outputs, tick)
        self._idle.append(session)
        return {p.name: out.view(p.dtype).reshape(p.shapes[bucket]) for p, out in zip(ports, outputs, strict=True)}

    def _new_session(self) -> "_Session":
        return _Session(self.manifest, self._executable, self._weights)


class _Session:
    """The machine and the memory of one call at a time."""

    def __init__(self, manifest: Manifest, executable: Any, weights: runtime.Bytes) -> None:
        buckets = range(len(manifest.buckets))
        machine = runtime.start_machine(executable)
        arena = runtime.long_lived(max(bucket.arena_bytes for bucket in manifest.buckets))
        self._invoke = machine["invoke_closure"]
        self._closures = [tuple(machine[f"bind_{b}"](runtime.tensor(arena), runtime.tensor(weights))) for b in buckets]
        self._staging = [runtime.aligned(max(_nbytes(port, b) for b in buckets)) for port in manifest.inputs]

    def run(
        self, bucket: int, inputs: list[NDArray[Any]], outputs: list[runtime.Bytes], tick: Callable[[], None] | None
    ) -> None:
        tensors = [runtime.tensor(memory) for memory in (*map(_as_bytes, inputs, self._staging), *outputs)]
        plain, traced = self._closures[bucket]
        if tick is None:
            self._invoke(plain, *tensors)
        else:
            self._invoke(traced, *tensors, tick)


def _as_bytes(array: NDArray[Any], staging: runtime.Bytes) -> runtime.Bytes:
    """The array's own memory where kernels can read it in place, else a copy."""
    if array.flags.c_contiguous and array.flags.writeable and array.ctypes.data % runtime.ALIGNMENT == 0:
        return array.reshape(-1).view(np.uint8)
    copy = staging[: array.nbytes]
    copy.view(array.dtype).reshape(array.shape)[...] = array
    return copy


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
