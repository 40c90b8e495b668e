"""Finds a bundle and reads its files, each against its digest."""

import hashlib
import os
import shutil
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tvmflow import store
from tvmflow.bundle import runtime
from tvmflow.bundle.manifest import OBJECTS, ORIGINAL, SAMPLES, WEIGHTS, Manifest
from tvmflow.errors import InputError
from tvmflow.settings import Settings
from tvmflow.store.files import sha256_of


class Sample(NamedTuple):
    bucket: int
    inputs: dict[str, NDArray[Any]]
    expected: dict[str, NDArray[Any]]


def locate(bundle: str | os.PathLike[str]) -> Path:
    """The local folder of a bundle that is named by a path, a store URI or models:/NAME@champion."""
    uri = os.fspath(bundle)
    if uri.startswith("models:/"):
        from tvmflow.tracking import resolve

        uri = resolve(uri)
    return store.fetch_folder(uri)


def discard_if_downloaded(folder: Path, bundle: str | os.PathLike[str]) -> bool:
    """Remove what `locate` gave for `bundle`, if that is a copy in the home's cache. Says whether it was."""
    if not os.fspath(bundle).startswith(("s3://", "models:/")) or folder.parent != Settings().folder("cache/folders"):
        return False
    shutil.rmtree(folder, ignore_errors=True)
    return True


def check(folder: Path) -> Manifest:
    """The manifest of a bundle whose every file is as it was written. Loads no code of it."""
    manifest = Manifest.read(folder)
    check_files(folder, manifest, manifest.files)
    return manifest


def check_files(folder: Path, manifest: Manifest, names: Iterable[str]) -> None:
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda name: checked_path(folder, manifest, name), names))


def checked_path(folder: Path, manifest: Manifest, name: str) -> Path:
    with _reading(folder, manifest, name) as path:
        _compare(path, sha256_of(path), manifest.files[name])
    return path


def checked_bytes(folder: Path, manifest: Manifest, name: str) -> bytes:
    with _reading(folder, manifest, name) as path:
        content = path.read_bytes()
    _compare(path, hashlib.sha256(content).hexdigest(), manifest.files[name])
    return content


def read_weights(folder: Path, manifest: Manifest) -> runtime.Bytes:
    """Straight into their final place, so that loading needs no more memory than running."""
    with _reading(folder, manifest, WEIGHTS) as path, path.open("rb") as file:
        if path.stat().st_size != manifest.weights_bytes:
            raise InputError(f"{path} is damaged: it has {path.stat().st_size} bytes, not {manifest.weights_bytes}")
        weights = runtime.long_lived(manifest.weights_bytes)
        file.readinto(weights.data)
    _compare(path, hashlib.sha256(weights.data).hexdigest(), manifest.files[WEIGHTS])
    return weights


def original_path(folder: Path, manifest: Manifest) -> Path:
    """The model that the bundle was built from, with its external data checked too."""
    check_files(folder, manifest, {ORIGINAL, *(n for n in manifest.files if Path(n).parent == Path(ORIGINAL).parent)})
    return folder / ORIGINAL


def write_objects(folder: Path, members: Mapping[str, bytes]) -> None:
    """With no dates, so that equal builds give equal bundles."""
    with zipfile.ZipFile(folder / OBJECTS, "w") as archive:
        for name, content in members.items():
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)


def read_objects(folder: Path, manifest: Manifest) -> dict[str, bytes]:
    with zipfile.ZipFile(checked_path(folder, manifest, OBJECTS)) as archive:
        return {Path(name).name: archive.read(name) for name in archive.namelist()}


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
