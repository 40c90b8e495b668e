"""The store: the only state that runs and machines share. A local folder or an S3 prefix."""

import hashlib
import shutil
import uuid
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

from tvmflow.errors import InputError
from tvmflow.settings import Settings
from tvmflow.store.base import DamagedError, NotFoundError, Store, StoreError, UnavailableError
from tvmflow.store.files import sha256_of
from tvmflow.store.local import LocalStore

__all__ = [
    "MANIFEST",
    "DamagedError",
    "NotFoundError",
    "Store",
    "StoreError",
    "UnavailableError",
    "download",
    "fetch_folder",
    "folder_digest",
    "open_store",
    "put_folder",
    "put_once",
    "read",
]

MANIFEST = "manifest.json"


def open_store(uri: str | None = None) -> Store:
    """The store at a path, a file:// URI or an s3:// URI; by default the one of the settings."""
    uri = uri or Settings().store_uri
    scheme, separator, rest = uri.partition("://")
    uri = scheme.lower() + separator + rest if separator else uri
    if uri.startswith("s3://"):
        from tvmflow.store.s3 import S3Store

        return S3Store(uri)
    if uri.startswith("file://"):
        return LocalStore(Path(url2pathname(urlsplit(uri).path)))
    if "://" in uri:
        raise InputError(f"a store is a folder or s3://bucket/prefix, not {uri.partition('://')[0]}://")
    return LocalStore(Path(uri))


def read(uri: str) -> bytes:
    """The object at a URI that `Store.uri_of` gave."""
    store, key = _locate(uri)
    return store.get(key)


def download(uri: str, path: Path) -> None:
    """Copy the object at a URI to a local file."""
    store, key = _locate(uri)
    store.get_file(key, path)


def folder_digest(folder: Path) -> str:
    """SHA-256 over the names and contents of a folder's files."""
    listing = "".join(f"{sha256_of(folder / name)}  {name}\n" for name in _files(folder))
    return hashlib.sha256(listing.encode()).hexdigest()


def put_folder(store: Store, prefix: str, folder: Path) -> str:
    """Copy a folder into the store and return its URI. The manifest goes last: a folder that has one is whole."""
    prefix = prefix.rstrip("/")
    names = sorted(_files(folder), key=lambda name: name == MANIFEST)
    store.put_files({f"{prefix}/{name}": folder / name for name in names})
    return store.uri_of(prefix)


def put_once(store: Store, parent: str, folder: Path) -> str:
    """Store a folder under its digest. If it is there and whole, only its manifest is renewed, for prune."""
    prefix = f"{parent}/{(digest := folder_digest(folder))}"
    if store.exists(f"{prefix}/{MANIFEST}"):
        store.put_file(f"{prefix}/{MANIFEST}", folder / MANIFEST)
        if [key.removeprefix(f"{prefix}/") for key in store.list(f"{prefix}/")] == _files(folder):
            with suppress(DamagedError):
                if folder_digest(fetch_folder(store.uri_of(prefix))) == digest:
                    return store.uri_of(prefix)
    return put_folder(store, prefix, folder)


def fetch_folder(uri: str) -> Path:
    """A stored folder on this machine, to be read only: the folder itself if it is local, else a copy in the home."""
    store = open_store(uri)
    if isinstance(store, LocalStore):
        if not store.root.is_dir():
            raise NotFoundError(f"{store.root} is not a folder")
        return store.root
    names = list(store.list())
    if not names:
        raise NotFoundError(f"{uri} holds nothing")
    # A copy is reused only while the stored manifest, which describes the other files, stays the same.
    version = store.get(MANIFEST) if MANIFEST in names else "\n".join(names).encode()
    cache = Settings().folder("cache/folders")
    copy = cache / hashlib.sha256(store.uri.encode() + b"\n" + version).hexdigest()
    if not copy.is_dir():
        partial = cache / f".{uuid.uuid4().hex}"
        try:
            for name in names:
                store.get_file(name, partial / name)
            partial.rename(copy)
        except OSError as error:
            if not copy.is_dir():  # else another process has just made the same copy
                raise StoreError(f"cannot write {copy}: {error.strerror}") from error
        finally:
            shutil.rmtree(partial, ignore_errors=True)
    with suppress(OSError):
        copy.touch()  # prune goes by the last use
    return copy


def _locate(uri: str) -> tuple[Store, str]:
    store = open_store(uri)
    if isinstance(store, LocalStore):
        return LocalStore(store.root.parent), store.root.name
    bucket, _, key = uri.partition("://")[2].partition("/")
    if not key:
        raise InputError(f"{uri} names no object; write s3://bucket/key")
    return open_store(f"s3://{bucket}"), key


def _files(folder: Path) -> list[str]:
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())
