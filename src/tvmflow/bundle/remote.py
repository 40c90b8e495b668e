"""A bundle that runs on an RPC device."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NoReturn

import numpy as np

from tvmflow.bundle.relinking import current_library
from tvmflow.support import isolation
from tvmflow.support.errors import InputError, UnsupportedError
from tvmflow.support.files import replacing
from tvmflow.targets.rpc import Session
from tvmflow_runtime import files
from tvmflow_runtime.manifest import LIBRARY, WEIGHTS
from tvmflow_runtime.model import Model
from tvmflow_runtime.session import Array

_RUN_SECONDS = 600.0


class RemoteModel(Model):
    """For one thread, and for as long as its session is open."""

    has_streams = False

    def __init__(self, folder: Path, session: Session) -> None:
        self._session = session
        super().__init__(folder)

    def _open(self) -> None:
        manifest, session = self.manifest, self._session
        files.check_files(self.folder, manifest, manifest.files)
        session.prepare(manifest.hardware, manifest.name)
        self.threads = manifest.threads
        with replacing(path := isolation.scratch() / f"{manifest.files[LIBRARY]}.so") as partial:
            partial.write_bytes(current_library(self.folder, manifest, session.cc))
        self._module = session.load_library(path)
        self._weights = session.tensor(np.fromfile(self.folder / WEIGHTS, np.uint8))

    def run(self, inputs: Mapping[str, Any], seed: int | None = None) -> dict[str, Array]:
        ports, session, arguments = self.manifest.outputs, self._session, self._send(self._with_seed(inputs, seed))
        with session.time_limit(_RUN_SECONDS), _refusals():
            result = self._module["run"](*arguments)
            tensors = (
                [session.function("ffi.ArrayGetItem")(result, n) for n in range(len(ports))] if ports[1:] else [result]
            )
        return {port.name: session.read(tensor) for port, tensor in zip(ports, tensors, strict=True)}

    def time_runs(self, inputs: Mapping[str, Any], count: int) -> list[float]:
        """The seconds of each of `count` runs, by the device's clock and without the network."""
        arguments = self._send(inputs)
        with self._session.time_limit(2 * _RUN_SECONDS), _refusals():
            return self._session.time(self._module, "run_for_timing", arguments, 1, count, flush=False)

    def time_calls(self, inputs: Mapping[str, Any]) -> NoReturn:
        raise UnsupportedError("kernels cannot be profiled over RPC: run `tvmflow bench --profile` on the device")

    def _send(self, inputs: Mapping[str, Any]) -> list[Any]:
        return [self._weights, *map(self._session.host_tensor, self._accept(inputs)[0])]


@contextmanager
def _refusals() -> Iterator[None]:
    """The library raises ValueError for a bad input, and RPC passes on only the text."""
    try:
        yield
    except Exception as error:  # a remote error may arrive as any builtin type
        _, found, message = str(error).rpartition("ValueError: ")
        if found:
            raise InputError(message.strip()) from None
        raise
