"""The steps of a trial that run native code. Each is an isolated call, and they meet in a task's folder."""

import hashlib
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from tvmflow.compiler.backends import Backend, backend_for
from tvmflow.compiler.codegen.native import link_kernel
from tvmflow.kernels import Array, Task
from tvmflow.records import Candidate
from tvmflow.support import isolation
from tvmflow.support.timing import take_turns
from tvmflow.targets import tvm_runtime
from tvmflow.targets.rpc import Session
from tvmflow.tuning.binding import Bound, binder
from tvmflow.tuning.options import Options
from tvmflow_runtime.hardware import Hardware

# (samples taken, times slower than the best): beyond it a candidate is not timed further.
_HOPELESS = {1: 3.0, 2: 2.0, 3: 1.3}
# One sample may be this much too long because the process was descheduled.
_HICCUP_SECONDS = 0.02
# Wider than the machine's drift: else the one turn left could be that in which its speed changed.
_CALM = 1.8
# Where a kernel rounds its results, this share of them may be a few steps off. The whole build is checked in pieces.
_FLIPS, _LARGEST_FLIP = 1e-3, 0.1


@dataclass(frozen=True)
class Site:
    """A task on its hardware, and the folder that holds its sample and its libraries."""

    task: Task
    hardware: Hardware
    folder: Path

    @property
    def backend(self) -> Backend:
        return backend_for(self.task, self.hardware)

    def load(self, kind: str, count: int) -> list[Array]:
        return [np.load(self.folder / f"{kind}{index}.npy", mmap_mode="r") for index in range(count)]

    def library(self, candidate: Candidate) -> Path:
        return self.folder / f"{hashlib.sha256(repr(candidate).encode()).hexdigest()}.so"


@dataclass(frozen=True)
class Checked:
    """A built candidate that has run once."""

    candidate: Candidate
    binary_sha256: str
    # The largest deviation as a fraction of the largest output; None if the two cannot even be compared.
    error: float | None
    # Each packed constant: its size and type if any values will do for timing, else its values.
    packed: tuple[tuple[int, str] | Array, ...]


def prepare(site: Site, seed: int) -> None:
    """Draw the task's sample and compute its reference, once for all trials."""
    inputs, weights = site.task.sample(np.random.default_rng(seed))
    expected = np.asarray(site.task.reference(inputs, weights), site.task.output_type.dtype)
    for kind, arrays in {"input": inputs, "weight": weights, "expected": [expected]}.items():
        for index, array in enumerate(arrays):
            np.save(site.folder / f"{kind}{index}.npy", array)


def build(site: Site, candidate: Candidate, cc: str | None) -> str:
    """Leave the candidate's library in the folder, and return the digest of its machine code."""
    _limit_memory(site)
    code = site.backend.object_code(site.task, candidate, site.hardware, "kernel")
    objects = site.backend.objects([code], site.hardware, cc)
    link_kernel(objects, site.library(candidate), site.hardware, cc)
    return hashlib.sha256(b"".join(objects)).hexdigest()


def check(site: Site, candidate: Candidate, digest: str, run_timeout: float, session: Session | None = None) -> Checked:
    """Run the candidate once on the sample and compare it with the reference."""
    task = site.task
    _limit_memory(site, session)
    packed = site.backend.pack(task, candidate, site.hardware, site.load("weight", len(task.weight_types)))
    expected = site.load("expected", 1)[0].reshape(-1)
    # Wrong wherever the kernel must write, and zero in the part that belongs to other kernels.
    unwritten = np.where(np.isnan(expected), 0, np.nan) if expected.dtype.kind == "f" else ~expected
    output = _aligned(np.where(expected == 0, 0, unwritten).astype(expected.dtype))
    arrays = [*map(_aligned, [*site.load("input", len(task.input_types)), *packed]), output]
    kernel = binder(site.hardware, session)(site.library(candidate), arrays, ())
    with kernel.limit(run_timeout):
        kernel.run()
    stand_ins = tuple((a.size, a.dtype.name) if a.dtype.kind == "f" and a.size > 4096 else np.array(a) for a in packed)
    return Checked(candidate, digest, _error(kernel.output(), expected, task.has_steps), stand_ins)


def race(
    site: Site, entrants: Sequence[Checked], options: Options, flush: bool, final: bool, session: Session | None = None
) -> list[list[float]]:
    """Time the entrants in turns, and return each one's seconds per call for every turn that it took.

    The first entrant is the anchor and takes every turn; in a `final`, so do the others.
    """
    bind = binder(site.hardware, session)
    inputs = [_aligned(array) for array in site.load("input", len(site.task.input_types))]
    output = _aligned(site.load("expected", 1)[0])
    bound = [
        bind(site.library(entrant.candidate), [*inputs, *packed, output], packed if flush else [])
        for entrant, packed in zip(entrants, _shared_constants(entrants), strict=True)
    ]
    for kernel in bound:
        # The first call pays for page faults and for starting threads.
        with kernel.limit(options.run_timeout):
            kernel.run()
    samples: list[list[float]] = [[] for _ in entrants]
    running = {index: partial(_sample, kernel, options) for index, kernel in enumerate(bound)}
    for turn, seconds in enumerate(islice(take_turns(running), options.repeat * (3 if final else 1)), 1):
        for index, sample in seconds.items():
            samples[index].append(sample)
        if not final and (limit := _HOPELESS.get(turn)):
            limit = limit * min(min(samples[index]) for index in running) + _HICCUP_SECONDS * (turn == 1)
            for index in seconds:
                if index and min(samples[index]) > limit:
                    del running[index]
    return samples


def ratio(samples: Sequence[float], anchor: Sequence[float]) -> float:
    """How long an entrant takes relative to the anchor, from samples of the same turns."""
    own, other = np.array(samples), np.array(anchor[: len(samples)])
    # Other programs only ever add time, so the turns in which either took far longer than usual are dropped.
    calm = (own <= _CALM * own.min()) & (other <= _CALM * other.min())
    return float(np.median(own[calm] / other[calm]) if calm.any() else own.min() / other.min())


def _sample(kernel: Bound, options: Options) -> float:
    with kernel.limit(options.run_timeout * (options.number + kernel.extra_calls) + 2 * options.min_time):
        return kernel.sample(options)


def _shared_constants(entrants: Sequence[Checked]) -> list[list[Array]]:
    """Stand-ins for packed weights. Entrants share the memory, so a race needs no packing and one copy's room."""
    sizes: dict[tuple[int, str], int] = {}
    for entrant in entrants:
        for position, constant in enumerate(entrant.packed):
            if isinstance(constant, tuple):
                sizes[position, constant[1]] = max(constant[0], sizes.get((position, constant[1]), 0))
    pattern = np.random.default_rng(0).uniform(0.01, 0.1, 4096)
    pools = {}
    for (position, dtype), size in sizes.items():
        pool = pools[position, dtype] = _empty(-(-size // pattern.size) * pattern.size, dtype)
        pool.reshape(-1, pattern.size)[:] = pattern.astype(dtype)
    return [
        [pools[i, c[1]][: c[0]] if isinstance(c, tuple) else _aligned(c) for i, c in enumerate(entrant.packed)]
        for entrant in entrants
    ]


def _error(output: Array, expected: Array, has_steps: bool) -> float | None:
    if has_steps and expected.dtype == np.uint8:
        output, expected = output.astype(np.float32), expected.astype(np.float32)
    if expected.dtype.kind != "f":
        return 0.0 if np.array_equal(output, expected) else None
    finite = np.isfinite(expected)
    if not np.array_equal(output[~finite], expected[~finite], equal_nan=True):
        return None
    deviations = np.abs(output[finite] - expected[finite]) / (float(np.abs(expected[finite]).max(initial=0)) or 1)
    if not math.isfinite(worst := float(deviations.max(initial=0))):
        return None
    if has_steps and worst <= _LARGEST_FLIP and (flips := 1 + int(_FLIPS * deviations.size)) < deviations.size:
        return float(np.partition(deviations, -1 - flips)[-1 - flips])
    return worst


def _empty(size: int, dtype: Any) -> Array:
    """Memory of the kind that a loaded bundle uses."""
    return np.asarray(tvm_runtime.long_lived(size * np.dtype(dtype).itemsize).view(dtype))


def _aligned(array: Array) -> Array:
    copy = _empty(array.size, array.dtype)
    copy[:] = array.reshape(-1)
    return copy


def _limit_memory(site: Site, session: Session | None = None) -> None:
    if site.backend.bears_memory_limit:
        more_bytes = (1 << 30) + 32 * min(site.task.nbytes, 32 << 20) + 3 * site.task.nbytes
        isolation.limit_memory(more_bytes, site.hardware.threads)
        if session:
            session.limit_memory(more_bytes, site.hardware.threads)
