"""Reads a bundle's files, each against its digest."""

import hashlib
import threading
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tvmflow_runtime.errors import InputError
from tvmflow_runtime.manifest import ORIGINAL, SAMPLES, WEIGHTS, Manifest

_PIECE_BYTES = 256 << 10
_READERS = 4
_LEAST_PART_BYTES = 8 << 20


class Sample(NamedTuple):
    bucket: int
    inputs: dict[str, NDArray[Any]]
    expected: dict[str, NDArray[Any]]
    # For a sample that a stream reaches: what each of its steps is given. `inputs` are all those of the last.
    steps: tuple[dict[str, NDArray[Any]], ...] = ()


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def checksum_of(path: Path, sha256: str) -> int:
    """The CRC-32 of the digest and then of each part's CRC-32, so that it vouches for that digest alone."""
    size = path.stat().st_size
    part_bytes = max(_LEAST_PART_BYTES, -(-size // _READERS))
    parts: dict[int, int | None] = dict.fromkeys(range(0, size, part_bytes))

    def read(start: int) -> None:
        checksum, piece, left = 0, memoryview(bytearray(_PIECE_BYTES)), part_bytes
        # A part that cannot be read stays None. The SHA-256 is then tried, and reports the cause.
        with suppress(OSError), path.open("rb", buffering=0) as file:
            file.seek(start)
            while count := file.readinto(piece[:left]):
                checksum, left = zlib.crc32(piece[:count], checksum), left - count
            parts[start] = checksum

    _together([partial(read, start) for start in parts])
    return zlib.crc32(f"{sha256}{size}{list(parts.values())}".encode())


def _together(jobs: Sequence[Callable[[], None]]) -> None:
    """Not concurrent.futures, whose import takes longer than checking a small bundle."""
    others = [threading.Thread(target=job) for job in jobs[1:]]
    for thread in others:
        thread.start()
    for job in jobs[:1]:
        job()
    for thread in others:
        thread.join()


def check(folder: Path) -> Manifest:
    """The manifest of a bundle whose every file is as it was written. Loads no code of it."""
    manifest = Manifest.read(folder)
    check_files(folder, manifest, manifest.files)
    return manifest


def check_files(folder: Path, manifest: Manifest, names: Iterable[str]) -> None:
    waiting = dict.fromkeys(sorted(names, key=lambda name: not name.endswith(WEIGHTS)))  # the largest first
    unclaimed = iter(list(waiting))

    def read() -> None:
        for name in unclaimed:
            with suppress(InputError):
                checked_path(folder, manifest, name)
                del waiting[name]

    _together([read] * min(_READERS, len(waiting)))
    for name in waiting:
        checked_path(folder, manifest, name)


def checked_path(folder: Path, manifest: Manifest, name: str) -> Path:
    with _reading(folder, manifest, name) as path:
        digest, checksum = manifest.files[name], manifest.checksums.get(name)
        if checksum is None or checksum != checksum_of(path, digest):
            _compare(path, sha256_of(path), digest)
    return path


def checked_bytes(folder: Path, manifest: Manifest, name: str) -> bytes:
    with _reading(folder, manifest, name) as path:
        content = path.read_bytes()
    _compare(path, hashlib.sha256(content).hexdigest(), manifest.files[name])
    return content


def original_names(manifest: Manifest) -> set[str]:
    return {name for name in manifest.files if Path(name).parent == Path(ORIGINAL).parent}


def original_path(folder: Path, manifest: Manifest) -> Path:
    """The model that the bundle was built from, with its external data checked too."""
    check_files(folder, manifest, {ORIGINAL, *original_names(manifest)})
    return folder / ORIGINAL


def write_samples(folder: Path, samples: Iterable[Sample]) -> None:
    arrays: dict[str, Any] = {
        f"{number}/{sample.bucket}/{role}/{name}": array
        for number, sample in enumerate(samples)
        for role, tensors in (("input", sample.inputs), ("expected", sample.expected), *enumerate(sample.steps))
        for name, array in tensors.items()
    }
    np.savez(folder / SAMPLES, **arrays)


def read_samples(folder: Path, manifest: Manifest) -> list[Sample]:
    samples: dict[str, Sample] = {}
    with np.load(checked_path(folder, manifest, SAMPLES)) as arrays:
        for key in arrays.files:
            number, bucket, role, name = key.split("/", 3)
            sample = samples.setdefault(number, Sample(int(bucket), {}, {}))
            if role == str(len(sample.steps)):
                sample = samples[number] = sample._replace(steps=(*sample.steps, {}))
            roles = {"input": sample.inputs, "expected": sample.expected}
            (roles[role] if role in roles else sample.steps[-1])[name] = arrays[key]
    return list(samples.values())


@contextmanager
def _reading(folder: Path, manifest: Manifest, name: str) -> Iterator[Path]:
    if name not in manifest.files:
        raise InputError(f"{folder} is a slim bundle, without {name}: use the one that it was exported from")
    try:
        if not (folder / name).is_file():
            raise InputError(f"the bundle {folder} lacks {name}")
        yield folder / name
    except OSError as error:
        raise InputError(f"cannot read {folder / name}: {error.strerror}") from error


def _compare(path: Path, digest: str, expected: str) -> None:
    if digest != expected:
        raise InputError(f"{path} is damaged: its SHA-256 is not the manifest's")
