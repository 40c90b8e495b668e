"""What a bundle says about itself: all that the compiler and the runtime share."""

import hashlib
import json
import math
import re
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from tvmflow_runtime import schema
from tvmflow_runtime.errors import InputError, UnsupportedError
from tvmflow_runtime.general import General
from tvmflow_runtime.hardware import Hardware
from tvmflow_runtime.seeds import SEED
from tvmflow_runtime.state import Decoder, State

FORMAT_VERSION = 2

MANIFEST = "manifest.json"
LIBRARY = "lib.so"
HEADER = "tvmflow.h"
BYTECODE = "code.ro"
WEIGHTS = "weights.bin"
RECORDS = "records.jsonl"
SAMPLES = "samples.npz"
ORIGINAL = "original/model.onnx"
# The same, with a hash of the seed in place of each random operator.
SEEDED = "original/seeded.onnx"
GRAPH = "graph.json"
OBJECTS = "objects.zip"
# The folder of the user's own files.
INCLUDED = "included"
IN_EVERY_BUNDLE = (LIBRARY, BYTECODE, WEIGHTS)

MAX_MANIFEST_BYTES = 256 << 20
# The manifest's first key is the SHA-256 of all its bytes after that line.
_SEAL = b'{\n "sha256": "%b",\n'

# Each type of tensor, by its number in ONNX and in the C interface.
TYPE_NUMBERS = {"float32": 1, "uint8": 2, "int8": 3, "uint16": 4, "int16": 5, "int32": 6, "int64": 7, "bool": 9}
TYPE_NUMBERS |= {"float16": 10, "float64": 11, "uint32": 12, "uint64": 13}


def is_file_name(name: str) -> bool:
    """Whether it names a file inside the bundle."""
    parts = name.split("/")
    return name != MANIFEST and len(name) <= 255 and all(re.fullmatch(r"\w[\w .+()-]*", part) for part in parts)


def _require(holds: bool, problem: str) -> None:
    if not holds:
        raise ValueError(problem)


@dataclass(frozen=True, kw_only=True)
class Port:
    """An input or output, with its shape in each bucket."""

    name: str
    dtype: str
    shapes: tuple[tuple[int, ...], ...]
    # The source model's name for each axis, where it has one.
    axes: tuple[str | None, ...] = ()
    # Inclusive bounds of an input that is used as an index, if they are the same at all sizes.
    index_range: tuple[int, int] | None = None
    # The only values, flattened, of an input that decides a shape.
    fixed: tuple[int | float, ...] | None = None

    def __post_init__(self) -> None:
        _require(self.dtype in TYPE_NUMBERS, f"dtype: {self.dtype!r} is not a type of tensor")
        _require(all(size >= 0 for shape in self.shapes for size in shape), "shapes: a size is negative")


@dataclass(frozen=True, kw_only=True)
class Kernel:
    """A function of lib.so, and where its configuration came from."""

    symbol: str
    task_key: str
    op: str
    summary: str
    flops: int
    config: str
    inexactness: float = 0.0
    status: Literal["tuned", "reused", "default"]


@dataclass(frozen=True, kw_only=True)
class Call:
    name: str
    symbol: str
    # Of its inputs, packed weights and output.
    nbytes: int


@dataclass(frozen=True, kw_only=True)
class Schedule:
    """What one bucket runs, in order."""

    arena_bytes: int
    calls: tuple[Call, ...]
    # Those that are not the same at all sizes, by input.
    index_ranges: dict[str, tuple[int, int]] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class OutputCheck:
    """The worst sample of one output: it passes if `error <= allowed = atol + rtol * largest`."""

    name: str
    bucket: int
    error: float
    largest: float
    allowed: float
    rtol: float
    atol: float

    @property
    def passed(self) -> bool:
        return self.error <= self.allowed

    @property
    def relative_error(self) -> float:
        return self.error / self.largest if self.largest else self.error

    @property
    def excess(self) -> float:
        """The error as a multiple of what is allowed."""
        return self.error / self.allowed if self.allowed else math.inf if self.error else 0.0


@dataclass(frozen=True, kw_only=True)
class Verification:
    passed: bool
    samples: int
    outputs: tuple[OutputCheck, ...]
    # Set for a build with fewer bits, which passes if it measures at least the goal, whatever `outputs` say.
    goal: dict[str, float] = field(default_factory=dict)
    measured: dict[str, float] = field(default_factory=dict)

    @property
    def worst(self) -> OutputCheck:
        return max(self.outputs, key=lambda check: check.excess)

    @property
    def relative_error(self) -> float:
        """The largest error, relative to the largest value of its output."""
        return max(check.relative_error for check in self.outputs)


@dataclass(frozen=True, kw_only=True)
class Accuracy:
    """The goal that the job gave, and what came of it."""

    goal: dict[str, float]
    # Of the user's function, if the goal has a `metric`.
    metric_name: str | None = None
    measured: dict[str, float]
    samples: int
    # Whether the choice of formats never saw those samples.
    held_out: bool
    # By layer, leaving out those in float32.
    formats: dict[str, str] = field(default_factory=dict)
    # Why no layer is lowered, if none is.
    reason: str | None = None


@dataclass(frozen=True, kw_only=True)
class Manifest:
    format_version: int = FORMAT_VERSION
    name: str
    source_sha256: str
    # The source model's metadata_props.
    metadata: dict[str, str] = field(default_factory=dict)
    inputs: tuple[Port, ...]
    outputs: tuple[Port, ...]
    target: str
    # What the kernels were tuned for. If the job named that number, calls use no more by default.
    threads: int
    threads_named: bool = True
    hardware: Hardware
    # All that the processor must have, where `hardware.features` holds those that shape kernels.
    cpu_features: tuple[str, ...] = ()
    executor: Literal["vm", "graph"] = "vm"
    versions: dict[str, str]
    # What computed the outputs in samples.npz.
    reference: str
    # The SHA-256 of each. Loading checks `checksums` instead, which is several times as fast.
    files: dict[str, str]
    checksums: dict[str, int] = field(default_factory=dict)
    weights_bytes: int
    kernels: tuple[Kernel, ...]
    buckets: tuple[Schedule, ...]
    # For the sizes that no bucket has. Samples and checks number it as one more bucket.
    general: General | None = None
    # What a stream keeps between calls, and what it knows if that is a cache of tokens.
    state: tuple[State, ...] = ()
    decoder: Decoder | None = None
    # Of the buckets' kernels. Set where verification made some layers take more exact ones.
    max_inexactness: float | None = None
    verification: Verification | None = None
    accuracy: Accuracy | None = None
    # The tolerance that an unverified bundle is to be verified with, where it is not the default.
    rtol: float | None = None
    atol: float | None = None

    def __post_init__(self) -> None:
        for name, digest in self.files.items():
            _require(is_file_name(name), f"files: {name!r} is not the name of a file inside the bundle")
            _require(bool(re.fullmatch("[0-9a-f]{64}", digest)), f"files.{name}: it is not a SHA-256")
        missing = [name for name in IN_EVERY_BUNDLE if name not in self.files]
        _require(not missing, f"files: it lacks {', '.join(missing)}")
        _require(self.threads >= 1, "threads: there must be at least one")
        _require(bool(self.buckets), "buckets: there must be at least one")
        is_whole = all(len(port.shapes) == len(self.buckets) for port in (*self.inputs, *self.outputs))
        _require(is_whole, "every input and output must have one shape for each bucket")

    @property
    def task_counts(self) -> dict[str, int]:
        counts = Counter(kernel.status for kernel in self.kernels)
        return {"total": len(self.kernels)} | {s: counts[s] for s in ("tuned", "reused", "default")}

    @property
    def given_inputs(self) -> tuple[Port, ...]:
        """Those that a caller gives: all but the seed, which comes last."""
        return tuple(port for port in self.inputs if port.name != SEED)

    @property
    def step_inputs(self) -> tuple[Port, ...]:
        """Those that each step of a stream must be given."""
        others = {*(state.input for state in self.state), *(self.decoder.known if self.decoder else ())}
        return tuple(port for port in self.given_inputs if port.name not in others)

    @property
    def input_shapes(self) -> list[tuple[tuple[int, ...], ...]]:
        """For each bucket, the shape of each input."""
        return [tuple(port.shapes[bucket] for port in self.inputs) for bucket in range(len(self.buckets))]

    @property
    def accepted_shapes(self) -> str:
        """For messages."""
        names = [port.name for port in self.given_inputs]
        buckets = [" ".join(map("{}={}".format, names, shapes)) for shapes in self.input_shapes]
        return "; ".join([*buckets, *([self.general.spelled(names)] if self.general else [])])

    def sealed(self) -> bytes:
        return _sealed(json.dumps(schema.encode(self), indent=1).encode().removeprefix(b"{\n") + b"\n")

    def write(self, folder: Path) -> None:
        """Into a bundle that is still being made."""
        (folder / MANIFEST).write_bytes(self.sealed())

    @staticmethod
    def read(folder: Path) -> "Manifest":
        try:
            with (folder / MANIFEST).open("rb") as file:
                text = file.read(MAX_MANIFEST_BYTES + 1)
        except (FileNotFoundError, NotADirectoryError):
            raise InputError(f"{folder} is not a bundle: it has no {MANIFEST}") from None
        except OSError as error:
            raise InputError(f"cannot read {folder / MANIFEST}: {error.strerror}") from None
        return Manifest.parse(text, str(folder / MANIFEST))

    @staticmethod
    def parse(text: bytes, source: str = MANIFEST) -> "Manifest":
        """The version is read first and alone, since a later format may change everything else."""
        if len(text) > MAX_MANIFEST_BYTES:
            raise InputError(f"{source} is larger than the limit of {MAX_MANIFEST_BYTES >> 20} MiB")
        try:
            version = (document := json.loads(text))["format_version"]
        except (ValueError, KeyError, TypeError, RecursionError):
            version = None
        if type(version) is not int or version < 1:
            raise InputError(f"{source} is damaged, or not a bundle's manifest: it is not JSON with a format_version")
        if version > FORMAT_VERSION:
            raise UnsupportedError(
                f"{source} has bundle format {version}, and this tvmflow reads up to {FORMAT_VERSION}: upgrade tvmflow"
            )
        if text != _sealed(text.split(b"\n", 2)[-1]):
            raise InputError(f"{source} is damaged or was edited: its SHA-256 is not the one that it states")
        try:
            manifest: Manifest = schema.decode(Manifest, document)
        except (schema.SchemaError, RecursionError) as error:
            raise InputError(f"{source} is not a valid manifest: {error}") from None
        return manifest


def _sealed(rest: bytes) -> bytes:
    return _SEAL % hashlib.sha256(rest).hexdigest().encode() + rest
