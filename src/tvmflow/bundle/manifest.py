"""What a bundle says about itself."""

import json
from collections import Counter
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict, ValidationError

from tvmflow.errors import InputError, UnsupportedError
from tvmflow.hardware import Hardware

FORMAT_VERSION = 1
MANIFEST = "manifest.json"
LIBRARY = "lib.so"
BYTECODE = "code.ro"
WEIGHTS = "weights.bin"
RECORDS = "records.jsonl"
SAMPLES = "samples.npz"
ORIGINAL = "original/model.onnx"

Status = Literal["tuned", "reused", "default"]


class Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, ser_json_inf_nan="strings")


class Port(Frozen):
    """An input or output, with its shape in each bucket."""

    name: str
    dtype: str
    shapes: tuple[tuple[int, ...], ...]
    # Inclusive bounds of an input that is used as an index.
    index_range: tuple[int, int] | None = None
    # The only values, flattened, of an input that decides a shape.
    fixed: tuple[int | float, ...] | None = None


class Kernel(Frozen):
    """A function of lib.so, and where its configuration came from."""

    symbol: str
    task_key: str
    op: str
    summary: str
    flops: int
    config: str
    inexactness: float = 0.0
    status: Status


class Call(Frozen):
    name: str
    symbol: str
    # Of its inputs, packed weights and output.
    nbytes: int


class Schedule(Frozen):
    """What one bucket runs, in order."""

    arena_bytes: int
    calls: tuple[Call, ...]


class OutputCheck(Frozen):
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
        return self.error / self.allowed if self.allowed else float("inf") if self.error else 0.0


class Verification(Frozen):
    passed: bool
    samples: int
    outputs: tuple[OutputCheck, ...]

    @property
    def worst(self) -> OutputCheck:
        return max(self.outputs, key=lambda check: check.excess)

    @property
    def relative_error(self) -> float:
        """The largest error, relative to the largest value of its output."""
        return max(check.relative_error for check in self.outputs)


class Manifest(Frozen):
    format_version: int = FORMAT_VERSION
    name: str
    source_sha256: str
    inputs: tuple[Port, ...]
    outputs: tuple[Port, ...]
    target: str
    threads: int
    hardware: Hardware
    versions: dict[str, str]
    # What computed the outputs in samples.npz.
    reference: str
    files: dict[str, str]
    weights_bytes: int
    kernels: tuple[Kernel, ...]
    buckets: tuple[Schedule, ...]
    # Set where verification made the build give up its least exact kernels.
    max_inexactness: float | None = None
    verification: Verification | None = None

    @property
    def task_counts(self) -> dict[str, int]:
        counts = Counter(kernel.status for kernel in self.kernels)
        return {"total": len(self.kernels)} | {s: counts[s] for s in ("tuned", "reused", "default")}

    def write(self, folder: Path) -> None:
        partial = folder / f".{MANIFEST}"
        partial.write_text(self.model_dump_json(indent=1) + "\n")
        partial.replace(folder / MANIFEST)

    @staticmethod
    def read(folder: Path) -> "Manifest":
        path = folder / MANIFEST
        try:
            text = path.read_bytes()
            version = int(json.loads(text)["format_version"])
            if version <= FORMAT_VERSION:
                return Manifest.model_validate_json(text)
        except (FileNotFoundError, NotADirectoryError):
            raise InputError(f"{folder} is not a bundle: it has no {MANIFEST}") from None
        except ValidationError as error:
            first = error.errors()[0]
            raise InputError(f"{path} is damaged: {'.'.join(map(str, first['loc']))}: {first['msg']}") from None
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise InputError(f"{path} is not a bundle's manifest: {error!r}") from None
        raise UnsupportedError(
            f"{folder} has bundle format {version}, and this tvmflow reads up to {FORMAT_VERSION}: upgrade tvmflow"
        )
