"""Loads a bundle and runs it."""

import operator
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from tvmflow_runtime import files
from tvmflow_runtime.errors import InputError, UnsupportedError
from tvmflow_runtime.library import Library
from tvmflow_runtime.machine import this_machine, usable_cores
from tvmflow_runtime.manifest import FORMAT_VERSION, INCLUDED, LIBRARY, WEIGHTS, Manifest
from tvmflow_runtime.seeds import SEED
from tvmflow_runtime.session import Array, Session, Shapes, as_array, seed_words
from tvmflow_runtime.stream import Stream

MAX_THREADS = 1024
R = TypeVar("R")


def load(bundle: str | os.PathLike[str], threads: int | None = None) -> "Model":
    """Load a processor's bundle from its folder."""
    if "://" in (name := os.fspath(bundle)) or name.startswith("models:/"):
        raise InputError("tvmflow_runtime loads a bundle from a folder; tvmflow.load takes URIs too")
    return Model(Path(bundle).expanduser(), threads)


class Model:
    """A loaded bundle. It may be called from several threads at once, pickled, and used after a fork."""

    # False where the library is out of this process's reach.
    has_streams = True

    def __init__(self, folder: Path, threads: int | None = None) -> None:
        self.folder = folder.absolute()
        self.manifest = manifest = Manifest.read(folder)
        self.threads, self._asked_threads = _threads(manifest, threads), threads
        self._types = [(port.name, np.dtype(port.dtype)) for port in manifest.inputs]
        self._is_random = manifest.given_inputs != manifest.inputs
        self._idle: list[Session] = []
        self._open()

    def _open(self) -> None:
        self._check()
        self._library = self._load()

    def _check(self) -> None:
        manifest = self.manifest
        if obstacle := this_machine().obstacle(manifest.hardware, manifest.cpu_features):
            raise UnsupportedError(f"{manifest.name} was {obstacle}")
        # The original model is as large as the weights, and `original()` checks it when it is wanted.
        files.check_files(self.folder, manifest, manifest.files.keys() - files.original_names(manifest))

    def _load(self) -> Library:
        if self.manifest.hardware.gpu:
            raise UnsupportedError(f"{self.manifest.name} was built for a GPU, which needs TVM: use tvmflow.load")
        if self.manifest.format_version < FORMAT_VERSION:
            raise UnsupportedError(
                f"{self.folder} has bundle format {self.manifest.format_version}: use tvmflow.load, or convert it "
                "with `tvmflow export --format slim`"
            )
        return Library(files.checked_bytes(self.folder, self.manifest, LIBRARY), self.folder / WEIGHTS)

    def __repr__(self) -> str:
        return f"<tvmflow.Model {self.manifest.name!r}, threads={self.threads}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.folder, self._asked_threads)

    def run(self, inputs: Mapping[str, Any], seed: int | None = None) -> dict[str, Array]:
        """New arrays by name, in the model's output order. Inputs are numpy arrays or DLPack tensors.

        The same `seed` gives random operators the same noise. Without one, each call draws fresh noise.
        """
        return self._in_session(Session.run, inputs if seed is None else self._with_seed(inputs, seed))

    def stream(self) -> Stream:
        """A new stream, whose state starts empty or at zero. Streams are independent of each other and of `run`."""
        if not self.manifest.state:
            raise InputError(f"{self.manifest.name} has no state: compile it with --state OUTPUT=INPUT")
        if not self.has_streams:
            raise UnsupportedError(f"a stream of {self.manifest.name} can only run on the bundle's own device")
        return Stream(self, self._library)

    def time_calls(self, inputs: Mapping[str, Any]) -> list[float]:
        """Run once, and give the seconds that each call of a kernel took."""
        return self._in_session(Session.time_calls, inputs)

    def sizes_in(self, inputs: Mapping[str, Any], symbols: Sequence[str]) -> dict[str, int]:
        """Run once, and give the last value of each of the `symbols` that graph.json lists for a script."""
        values = self._in_session(lambda session, *call: session.sizes(*call, len(symbols)), inputs)
        return dict(zip(symbols, values, strict=True))

    def bucket_of(self, inputs: Mapping[str, Any]) -> int:
        """The general build counts as one more bucket."""
        shapes, manifest = self._accept(inputs)[1], self.manifest
        if shapes in (buckets := manifest.input_shapes):
            return buckets.index(shapes)
        if manifest.general and manifest.general.dims_of(shapes) is not None:
            return len(buckets)
        given = " ".join(f"{port.name}={shape}" for port, shape in zip(manifest.given_inputs, shapes, strict=False))
        raise InputError(f"the bundle has no bucket for {given}; it was built for {manifest.accepted_shapes}")

    def samples(self) -> list[files.Sample]:
        """The inputs that the bundle was verified on, any seed among them, with the original model's outputs."""
        return files.read_samples(self.folder, self.manifest)

    def original(self) -> Path:
        """The ONNX model that the bundle was built from."""
        return files.original_path(self.folder, self.manifest)

    @property
    def metadata(self) -> dict[str, str]:
        """The source model's metadata_props."""
        return dict(self.manifest.metadata)

    def file(self, name: str) -> Path:
        """A file that was given to `--include`."""
        if f"{INCLUDED}/{name}" not in self.manifest.files:
            names = [key.partition("/")[2] for key in self.manifest.files if key.startswith(f"{INCLUDED}/")]
            raise InputError(f"the bundle includes {', '.join(names) or 'no files'}, and not {name!r}")
        return self.folder / INCLUDED / name

    def _in_session(self, call: Callable[[Session, list[Array], Shapes], R], inputs: Mapping[str, Any]) -> R:
        arrays, shapes = self._accept(inputs)
        session = self._borrow_session()
        try:
            return call(session, arrays, shapes)
        finally:
            self._idle.append(session)

    def _borrow_session(self) -> Session:
        try:
            return self._idle.pop()
        except IndexError:
            return Session(self._library, self.manifest, self.threads)

    def _with_seed(self, inputs: Mapping[str, Any], seed: int | None) -> Mapping[str, Any]:
        words = seed_words(seed)
        return {**inputs, SEED: words} if self._is_random and isinstance(inputs, Mapping) else inputs

    def _accept(self, inputs: Mapping[str, Any]) -> tuple[list[Array], Shapes]:
        """The inputs as arrays in the model's order, and their shapes. The library checks all but names and types."""
        if self._is_random and isinstance(inputs, Mapping) and SEED not in inputs:  # a stored sample has its own
            inputs = self._with_seed(inputs, None)
        if (type(inputs) is not dict and not isinstance(inputs, Mapping)) or len(inputs) != len(self._types):
            raise self._wrong_names(inputs)
        arrays: list[Array] = []
        shapes: Shapes = ()
        for name, dtype in self._types:
            if name not in inputs:
                raise self._wrong_names(inputs)
            array = inputs[name]
            if type(array) is not np.ndarray or array.dtype is not dtype:
                array = as_array(name, dtype, array)
            arrays.append(array)
            shapes += (array.shape,)
        return arrays, shapes

    def _wrong_names(self, inputs: object) -> InputError:
        names = [port.name for port in self.manifest.given_inputs]
        listed = ", ".join(map(repr, names)) or "no input"
        if not isinstance(inputs, Mapping):
            return InputError(f"run() takes a dict with the keys {listed}, not {type(inputs).__name__}")
        missing = [f"missing input {name!r}" for name in names if name not in inputs]
        unknown = [f"unknown input {name!r}" for name in inputs if name not in dict(self._types)]
        return InputError(f"{', '.join(missing + unknown)}; the model takes {listed}")


def _threads(manifest: Manifest, asked: int | None) -> int:
    if asked is None:
        is_capped = manifest.threads_named or manifest.hardware.gpu
        return min(manifest.threads, usable_cores(physical=False)) if is_capped else usable_cores()
    if isinstance(asked, bool) or not hasattr(asked, "__index__") or not 1 <= asked <= MAX_THREADS:
        raise InputError(f"threads must be a whole number from 1 to {MAX_THREADS}, not {asked!r}")
    return operator.index(asked)
