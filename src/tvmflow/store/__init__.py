"""The store: the only state that runs and machines share. A local folder or an S3 prefix."""

import hashlib
import logging
import re
import shutil
import uuid
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

from tvmflow.store import outbox
from tvmflow.store.base import DamagedError, NotFoundError, Store, StoreError, UnavailableError
from tvmflow.store.local import LocalStore
from tvmflow.support.errors import InputError, TvmflowError
from tvmflow.support.files import MANIFEST, files_under, manifest_last
from tvmflow.support.settings import Settings
from tvmflow_runtime.files import sha256_of

__all__ = [
    "MANIFEST",
    "DamagedError",
    "NotFoundError",
    "Store",
    "StoreError",
    "UnavailableError",
    "deliver_kept",
    "download",
    "fetch_folder",
    "folder_digest",
    "is_kept",
    "open_store",
    "put_bundle",
    "put_folder",
    "put_once",
    "read",
]

log = logging.getLogger(__name__)
_DIGEST = re.compile(r"[0-9a-f]{64}")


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
    store.put_files({f"{prefix}/{name}": folder / name for name in manifest_last(folder)})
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


def put_bundle(store: Store, name: str, folder: Path) -> str:
    """Store a bundle or else keep it for a later run. Raises, after keeping it, where waiting will not mend the store.

    Either way `fetch_folder` gives it on this machine from now on, whether the store answers or not.
    """
    parent = outbox.BUNDLES + name
    try:
        fetch_folder(uri := put_once(store, parent, folder))
    except StoreError as error:
        uri = store.uri_of(prefix := f"{parent}/{folder_digest(folder)}")
        try:
            kept = outbox.keep_folder(store, prefix, folder)
        except (StoreError, OSError):
            raise error from None
        message = f"{error}; the bundle is kept in {kept}, and the next run delivers it to the store"
        if not isinstance(error, UnavailableError):
            raise StoreError(message) from None
        log.warning("%s", message)
        fetch_folder(uri)
    return uri


def is_kept(uri: str) -> bool:
    """Whether the bundle of this URI still waits in the home."""
    return _kept(uri) is not None


def deliver_kept(uri: str) -> None:
    """Make sure that the bundle of this URI no longer waits in the home, or raise."""
    if kept := _kept(uri):
        try:
            outbox.deliver(kept[0].impatient())
        except TvmflowError as error:
            kind = UnavailableError if isinstance(error, UnavailableError) else StoreError
            raise kind(f"the store has not taken the bundle, which waits in {kept[1]} ({error})") from None


def fetch_folder(uri: str) -> Path:
    """A stored folder on this machine, to be read only: the folder itself if it is local, else a copy in the home."""
    store = open_store(uri)
    if isinstance(store, LocalStore):
        if not store.root.is_dir():
            raise NotFoundError(f"{store.root} is not a folder")
        return store.root
    cache, place = Settings().folder("cache/folders"), hashlib.sha256(store.uri.encode()).hexdigest()[:32]
    # A folder that is named by its digest never changes, so in an outage any copy of it will do.
    copies = cache.glob(f"{place}-*/{MANIFEST}") if _DIGEST.fullmatch(store.uri.rpartition("/")[2]) else ()
    earlier = max((manifest.parent for manifest in copies), key=lambda copy: len(files_under(copy)), default=None)
    if kept := _kept(store.uri):
        return earlier or _copied(LocalStore(kept[1]), cache, place)
    try:
        return _copied(store.impatient() if earlier else store, cache, place)
    except UnavailableError:
        if earlier:
            return earlier
        raise


def _kept(uri: str) -> tuple[Store, Path] | None:
    """The store that a waiting bundle is for, and its folder in the outbox."""
    if parts := re.fullmatch(rf"(.+://.+)/({outbox.BUNDLES}[^/]+/{_DIGEST.pattern})", uri):
        store = open_store(parts[1])
        if (box := outbox.of(store)).exists(f"{parts[2]}/{MANIFEST}"):
            return store, box.root / parts[2]
    return None


def _copied(store: Store, cache: Path, place: str) -> Path:
    entries = list(store.entries())
    if not (names := [entry.key for entry in entries]):
        raise NotFoundError(f"{store.uri} holds nothing")
    # A copy must not hide what has happened to the stored files since. The manifest is renewed without a change.
    version = repr([entry for entry in entries if entry.key != MANIFEST]).encode()
    version += store.get(MANIFEST) if MANIFEST in names else b""
    copy = cache / f"{place}-{hashlib.sha256(version).hexdigest()[:32]}"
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
    return sorted(manifest_last(folder))
