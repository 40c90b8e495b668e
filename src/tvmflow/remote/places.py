"""Where a job's bundles run, behind one interface: on this machine, or on an RPC device."""

import math
import os
import time
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext

from tvmflow import bundle, evaluation, isolation
from tvmflow.bundle import Model, files
from tvmflow.evaluation.peers import Inputs
from tvmflow.evaluation.timing import OURS, Benchmark, Timing, timing_inputs
from tvmflow.remote.model import RemoteModel
from tvmflow.remote.session import Session

_TURNS = 8
_MAX_RUNS_PER_TURN = 10_000


class Place:
    """This machine."""

    def load(self, location: str | os.PathLike[str]) -> Model:
        return bundle.load(location)

    def exclusive_timing(self) -> AbstractContextManager[None]:
        return isolation.exclusive_timing()

    def seconds(self, model: Model, inputs: Inputs) -> float:
        """How long one run takes."""
        start = time.perf_counter()
        model.run(inputs)
        return time.perf_counter() - start

    def benchmark(
        self, model: Model, against: Sequence[str], inputs: Inputs | None, bucket: int, seconds: float
    ) -> Benchmark:
        return evaluation.benchmark(model, against, inputs=inputs, bucket=bucket, seconds=seconds)


class RemotePlace(Place):
    def __init__(self, session: Session) -> None:
        self.session = session

    def load(self, location: str | os.PathLike[str]) -> RemoteModel:
        return RemoteModel(files.locate(location), self.session)

    def exclusive_timing(self) -> AbstractContextManager[None]:
        """The session has the device alone already."""
        return nullcontext()

    def seconds(self, model: Model, inputs: Inputs) -> float:
        assert isinstance(model, RemoteModel)
        return model.time_runs(inputs, 1)[0]

    def benchmark(
        self, model: Model, against: Sequence[str], inputs: Inputs | None, bucket: int, seconds: float
    ) -> Benchmark:
        assert isinstance(model, RemoteModel)
        inputs = timing_inputs(model, inputs, bucket)
        usual = self.seconds(model, inputs)
        runs = min(math.ceil(seconds / _TURNS / usual), _MAX_RUNS_PER_TURN)
        turns = [model.time_runs(inputs, runs) for _ in range(max(3, min(_TURNS, int(seconds / usual))))]
        return Benchmark(
            threads=model.manifest.threads,
            shapes={name: array.shape for name, array in inputs.items()},
            timings={OURS: Timing.of(turns)},
            skipped=dict.fromkeys(against, "an RPC server runs only TVM; compare with `tvmflow bench` on the device"),
        )
