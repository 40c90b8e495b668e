"""Results that a process and all its isolated calls share. They last as long as the worker."""

import hashlib
import pickle
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar, cast

from tvmflow.support.isolation.client import scratch

R = TypeVar("R")


def remembered(key: object, compute: Callable[[], R]) -> R:
    """What `compute` gives, or gave before for a key with the same `repr`."""
    if (path := _path(key)).exists():
        with path.open("rb") as file:
            return cast(R, pickle.load(file))
    result, partial = compute(), path.with_name(uuid.uuid4().hex)
    with partial.open("wb") as file:
        pickle.dump(result, file, pickle.HIGHEST_PROTOCOL)
    partial.replace(path)
    return result


def is_remembered(key: object) -> bool:
    return _path(key).exists()


def _path(key: object) -> Path:
    return scratch() / f"{hashlib.sha256(repr(key).encode()).hexdigest()}.memo"
