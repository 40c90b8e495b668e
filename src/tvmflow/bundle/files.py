"""Reads a bundle's files, each against its digest."""

import hashlib
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tvmflow.bundle import runtime
from tvmflow.bundle.manifest import ORIGINAL, SAMPLES, WEIGHTS, Manifest
from tvmflow.errors import InputError
from tvmflow.store.files import sha256_of


class Sample(NamedTuple):
    bucket: int
    inputs: dict[str, NDArray[Any]]
    expected: dict[str, NDArray[Any]]


def checked_path(folder: Path, manifest: Manifest, name: str) -> Path:
    path = _existing(folder, name)
    _compare(path, sha256_of(path), manifest.files.get(name))
    return path


def read_weights(folder: Path, manifest: Manifest) -> runtime.Bytes:
    """Straight into their final place, so that loading needs no more memory than running."""
    path = _existing(folder, WEIGHTS)
    if path.stat().st_size != manifest.weights_bytes:
        raise InputError(f"{path} is damaged: it has {path.stat().st_size} bytes, not {manifest.weights_bytes}")
    weights = runtime.long_lived(manifest.weights_bytes)
    with path.open("rb") as file:
        file.readinto(weights.data)
    _compare(path, hashlib.sha256(weights.data).hexdigest(), manifest.files.get(WEIGHTS))
    return weights


def original_path(folder: Path, manifest: Manifest) -> Path:
    """The model that the bundle was built from, with its external data checked too."""
    for name in manifest.files:
        if Path(name).parent == Path(ORIGINAL).parent:
            checked_path(folder, manifest, name)
    return _existing(folder, ORIGINAL)


def write_samples(folder: Path, samples: list[Sample]) -> None:
    arrays: dict[str, Any] = {
        f"{number}/{sample.bucket}/{role}/{name}": array
        for number, sample in enumerate(samples)
        for role, tensors in (("input", sample.inputs), ("expected", sample.expected))
        for name, array in tensors.items()
    }
    np.savez(folder / SAMPLES, allow_pickle=False, **arrays)


def read_samples(folder: Path, manifest: Manifest) -> list[Sample]:
    samples: dict[str, Sample] = {}
    with np.load(checked_path(folder, manifest, SAMPLES)) as arrays:
        for key in arrays.files:
            number, bucket, role, name = key.split("/", 3)
            sample = samples.setdefault(number, Sample(int(bucket), {}, {}))
            (sample.inputs if role == "input" else sample.expected)[name] = arrays[key]
    return list(samples.values())


def _existing(folder: Path, name: str) -> Path:
    if not (folder / name).is_file():
        raise InputError(f"the bundle {folder} lacks {name}")
    return folder / name


def _compare(path: Path, digest: str, expected: str | None) -> None:
    if digest != expected:
        raise InputError(f"{path} is damaged: its SHA-256 is not the manifest's")
