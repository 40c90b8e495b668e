"""What every store offers: whole objects under slash-separated keys."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from pathlib import Path

from tvmflow.errors import InputError, TvmflowError


class StoreError(TvmflowError):
    """The store cannot be reached, read or written."""


class NotFoundError(InputError):
    """The store holds no such object."""


class Store(ABC):
    """A reader sees all of an object or none of it. Stores may be shared among threads."""

    uri: str

    @abstractmethod
    def uri_of(self, key: str) -> str: ...

    @abstractmethod
    def put(self, key: str, data: bytes) -> None: ...

    @abstractmethod
    def get(self, key: str) -> bytes: ...

    @abstractmethod
    def put_file(self, key: str, path: Path) -> None: ...

    @abstractmethod
    def get_file(self, key: str, path: Path) -> None: ...

    @abstractmethod
    def exists(self, key: str) -> bool: ...

    @abstractmethod
    def list(self, prefix: str = "") -> Iterator[str]:
        """The keys that start with `prefix`, in ascending order."""

    @abstractmethod
    def delete(self, key: str) -> None:
        """Remove the object, if there is one."""

    def check(self) -> None:
        """Raise now if the store cannot be written."""
        self.put("tvmflow-store.json", b'{"format": 1}\n')


def checked_key(key: str) -> str:
    if any(part in ("", ".", "..") for part in key.split("/")) or "\0" in key:
        raise InputError(f"{key!r} is not a valid store key")
    return key
