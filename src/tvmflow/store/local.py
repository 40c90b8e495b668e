"""A store in a folder."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tvmflow.store.base import NotFoundError, Store, StoreError, checked_key
from tvmflow.store.files import PARTIAL_SUFFIX, replacing


class LocalStore(Store):
    def __init__(self, root: Path) -> None:
        self.root = root.expanduser().absolute()
        self.uri = self.root.as_uri()

    def uri_of(self, key: str) -> str:
        return self._path(key).as_uri()

    def put(self, key: str, data: bytes) -> None:
        path = self._path(key)
        with _explained("write", path), replacing(path) as partial:
            partial.write_bytes(data)

    def get(self, key: str) -> bytes:
        path = self._existing(key)
        with _explained("read", path):
            return path.read_bytes()

    def put_file(self, key: str, path: Path) -> None:
        _copy(path, self._path(key))

    def get_file(self, key: str, path: Path) -> None:
        _copy(self._existing(key), path)

    def exists(self, key: str) -> bool:
        return self._path(key).is_file()

    def list(self, prefix: str = "") -> Iterator[str]:
        folder, _, start = prefix.rpartition("/")
        return iter(sorted(self._keys(folder, start)))

    def delete(self, key: str) -> None:
        path = self._path(key)
        with _explained("delete", path):
            path.unlink(missing_ok=True)

    def _keys(self, folder: str, start: str = "") -> Iterator[str]:
        path = self._path(folder) if folder else self.root
        if not path.is_dir():
            return
        with _explained("list", path), os.scandir(path) as entries:
            for entry in entries:
                if entry.name.startswith(start) and not entry.name.endswith(PARTIAL_SUFFIX):
                    key = f"{folder}/{entry.name}" if folder else entry.name
                    yield from self._keys(key) if entry.is_dir() else [key]

    def _path(self, key: str) -> Path:
        return self.root / checked_key(key)

    def _existing(self, key: str) -> Path:
        if not self.exists(key):
            raise NotFoundError(f"{self._path(key)} does not exist")
        return self._path(key)


def _copy(source: Path, destination: Path) -> None:
    with _explained(f"copy {source} to", destination), replacing(destination) as partial:
        shutil.copyfile(source, partial)


@contextmanager
def _explained(action: str, path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise StoreError(f"cannot {action} {path}: {error.strerror}") from error
