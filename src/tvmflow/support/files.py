"""Atomic writes, locks and text of local files."""

import io
import json
import os
import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import lock_descriptor

# Written last, so a folder that has one is whole.
MANIFEST = "manifest.json"
PARTIAL_SUFFIX = ".tvmflow-partial"


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path that takes the place of `path` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid.uuid4().hex}{PARTIAL_SUFFIX}")
    try:
        yield partial
        with partial.open("rb") as file:
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Take turns with other threads and processes, without leaving a file in the folder."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        with suppress(OSError):  # NFS locks no folders
            lock_descriptor(descriptor, poll_interval=0.005)
        yield
    finally:
        os.close(descriptor)


def as_text(data: io.BufferedReader, errors: str = "strict") -> io.TextIOWrapper:
    """Despite its home, the call tells the UTF-8, UTF-16 and UTF-32 forms of any text apart."""
    return io.TextIOWrapper(data, json.detect_encoding(data.peek(4)[:4]), errors)


def files_under(folder: Path) -> dict[str, Path]:
    """By their names relative to it, in order."""
    return dict(sorted((path.relative_to(folder).as_posix(), path) for path in folder.rglob("*") if path.is_file()))


def manifest_last(folder: Path) -> list[str]:
    """The names of a folder's files, in the order in which to write them."""
    return sorted(files_under(folder), key=lambda name: name == MANIFEST)


def slug(name: str) -> str:
    """A name as one harmless part of a path or store key."""
    return re.sub(r"[^A-Za-z0-9._-]+", "-", name).strip(".-")[:100] or "model"
