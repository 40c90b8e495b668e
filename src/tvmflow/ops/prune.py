"""Frees the store and the home: merges record shards, and removes old bundles, imports, reports and caches."""

import logging
import math
import re
import shutil
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple, Protocol

from pydantic import BaseModel

from tvmflow.records import shards
from tvmflow.records.log import parse
from tvmflow.store import MANIFEST, Store, leases, open_store
from tvmflow.store.base import Entry
from tvmflow.store.local import LocalStore
from tvmflow.support.errors import InputError
from tvmflow.support.files import PARTIAL_SUFFIX
from tvmflow.support.settings import Settings

log = logging.getLogger(__name__)
Kind = Literal["records", "bundle", "model", "leftover", "cache", "report", "failure"]
# Stores give times in whole seconds, and a lease's renewal takes a while to arrive.
_CLOCK_SLACK_SECONDS = 60.0
# A run imports its model before it takes its lease.
_IMPORT_SECONDS = 3600.0
# A store may be in a folder or bucket that holds other things too. Only keys of our own form are touched.
_DIGEST, _SIGNAL = re.compile(r"[0-9a-f]{64}"), re.compile(r"searches/[0-9a-f]{32}(/stop)?")
_IN_THE_HOME: tuple[tuple[Kind, str, str], ...] = (
    ("cache", "an unused local copy", "cache/folders/*"),
    ("cache", "unused machine code", "cache/libraries/*"),
    ("cache", "a model that was downloaded from S3", "downloads/**/*"),
    ("report", "a copy of a run's report", f"reports/{'[0-9a-f]' * 32}.html"),
    ("failure", "a model that reproduces a failed verification", f"failures/{'[0-9a-f]' * 16}"),
)


class Registry(Protocol):
    def bundle_roles(self) -> Mapping[str, str | None]:
        """Each registered bundle's URI, and why it must stay, if it must."""

    def mark_pruned(self, uris: Iterable[str], pruned: bool = True) -> None: ...


class Item(BaseModel):
    kind: Kind
    action: Literal["merge", "remove", "keep"]
    uri: str
    objects: int
    bytes: int
    reason: str


class _Action(NamedTuple):
    item: Item
    # Gives False if it had to leave things as they are.
    carry_out: Callable[[], bool | None] = lambda: None


def prune(store: Store, days: float, registry: Callable[[], Registry], apply: bool = False) -> list[Item]:
    """What is, or without `apply` would be, done. The registry is asked only if there are old bundles."""
    store.check_format()
    with ExitStack() as stack:
        own = None
        if apply:
            stack.enter_context(leases.lock(store, "prune", lambda: log.warning("waiting for another prune")))
            own = stack.enter_context(leases.lease(store))
        holders = leases.holders(store, leases.RUNS, own)
        now = next((holder.since for holder in holders if holder.key == own), time.time())
        live = [holder.since - _CLOCK_SLACK_SECONDS for holder in holders if holder.live and holder.key != own]
        settled = min(live, default=math.inf)
        old = min(settled, now - days * 86400)
        actions = [
            *_shards(store, settled),
            *_bundles(store, old, registry),
            *_models(store, min(old, min(settled, now) - _IMPORT_SECONDS)),
            *_leftovers(store, old, {holder.key for holder in holders if not holder.live}),
            *_local_files(store, min(old, time.time() - _IMPORT_SECONDS)),
        ]
        return _carry_out(actions, registry) if apply else [action.item for action in actions]


def _carry_out(actions: list[_Action], registry: Callable[[], Registry]) -> list[Item]:
    doomed = [a.item.uri for a in actions if a.item.kind == "bundle" and a.item.action == "remove"]
    if not doomed:
        return [action.item for action in actions if action.carry_out() is not False]
    try:
        # First, so that nobody can choose a bundle that is half gone. One may have been chosen since the plan.
        registry().mark_pruned(doomed)
        chosen = _needed(registry().bundle_roles()).keys() & map(_digest, doomed)
        return [a.item for a in actions if _digest(a.item.uri) not in chosen and a.carry_out() is not False]
    finally:
        registry().mark_pruned([uri for uri in doomed if open_store(uri).exists(MANIFEST)], False)


def _digest(uri: str) -> str:
    return uri.rsplit("/", 1)[-1]


def _needed(roles: Mapping[str, str | None]) -> dict[str, str]:
    """By digest alone: one store may be known under several URIs."""
    return {_digest(uri): role for uri, role in roles.items() if role}


def _shards(store: Store, settled: float) -> Iterator[_Action]:
    sizes = {entry.key: entry.size for entry in store.entries(shards.RECORDS) if entry.modified < settled}
    for folder, keys in shards.by_folder(sizes).items():
        if len(keys) > 1:
            uri, size = store.uri_of(folder[:-1]), sum(sizes[key] for key in keys)
            item = Item(
                kind="records", action="merge", uri=uri, objects=len(keys), bytes=size, reason="one task's shards"
            )
            yield _Action(item, partial(_merge, store, folder, keys))


def _merge(store: Store, folder: str, keys: list[str]) -> bool:
    """Lines are copied as they are, with any fields that a later release added. The new shard is written first."""
    lines: dict[bytes, None] = {}
    for key in keys:
        own = [line for line in store.get(key).splitlines() if line.strip()]
        try:
            whole = sum(1 for _ in parse((line.decode(errors="replace") for line in own), store.uri_of(key))) == len(
                own
            )
        except InputError as error:
            whole = False
            log.warning("%s", error)
        if not whole:
            log.warning("left the shards of %s as they are", store.uri_of(folder[:-1]))
            return False
        lines |= dict.fromkeys(own)
    data = b"".join(line + b"\n" for line in lines)
    store.put(merged := shards.shard_key(folder, data), data)
    for key in keys:
        if key != merged:
            store.delete(key)
    return True


def _bundles(store: Store, old: float, registry: Callable[[], Registry]) -> Iterator[_Action]:
    folders = _old_folders(store, "bundles/", 3, old)
    whole = {prefix for prefix, entries in folders.items() if any(e.key == f"{prefix}/{MANIFEST}" for e in entries)}
    roles = registry().bundle_roles() if folders else {}
    needed = _needed(roles)
    for prefix, entries in folders.items():
        if role := needed.get(_digest(prefix)):
            yield _Action(_item(store, "bundle", "keep", prefix, entries, role))
        elif prefix not in whole:
            yield _removal(store, "leftover", prefix, entries, "an unfinished bundle")
        elif store.uri_of(prefix) in roles:
            yield _removal(store, "bundle", prefix, entries, "superseded")
        else:
            # With the wrong MLFLOW_TRACKING_URI, every champion would look like this.
            yield _Action(_item(store, "bundle", "keep", prefix, entries, "unknown to this MLflow registry"))


def _models(store: Store, old: float) -> Iterator[_Action]:
    for prefix, entries in _old_folders(store, "models/", 2, old).items():
        yield _removal(store, "model", prefix, entries, "an import that no recent run used")


def _leftovers(store: Store, old: float, dead_leases: set[str]) -> Iterator[_Action]:
    signals = (entry for entry in store.entries("searches/") if entry.modified < old and _SIGNAL.fullmatch(entry.key))
    for entry in (*signals, *(entry for entry in store.entries(leases.RUNS) if entry.key in dead_leases)):
        item = _item(store, "leftover", "remove", entry.key, [entry], "of a run that has ended")
        yield _Action(item, partial(store.delete, entry.key))


def _local_files(store: Store, old: float) -> Iterator[_Action]:
    unfinished = store.root.rglob(f".*{PARTIAL_SUFFIX}") if isinstance(store, LocalStore) else ()
    found: list[tuple[Kind, str, Path]] = [("leftover", "an unfinished write", path) for path in unfinished]
    home = Settings().home
    for kind, reason, pattern in _IN_THE_HOME:
        found += [(kind, reason, path) for path in sorted(home.glob(pattern)) if "**" not in pattern or path.is_file()]
    for kind, reason, path in found:
        with suppress(FileNotFoundError):
            if all(part.stat().st_mtime < old for part in (path, *path.rglob("*"))):
                sizes = [file.stat().st_size for file in (path, *path.rglob("*")) if file.is_file()]
                item = Item(
                    kind=kind, action="remove", uri=path.as_uri(), objects=len(sizes), bytes=sum(sizes), reason=reason
                )
                yield _Action(item, partial(_remove_local, path))


def _remove_local(path: Path) -> None:
    if path.is_dir():
        # Out of sight first: a copy that is there counts as whole.
        shutil.rmtree(path.rename(path.with_name(f".{path.name}")))
    path.unlink(missing_ok=True)


def _old_folders(store: Store, parent: str, depth: int, old: float) -> dict[str, list[Entry]]:
    folders = defaultdict(list)
    for entry in store.entries(parent):
        if len(parts := entry.key.split("/")) > depth and _DIGEST.fullmatch(parts[depth - 1]):
            folders["/".join(parts[:depth])].append(entry)
    return {prefix: entries for prefix, entries in folders.items() if all(entry.modified < old for entry in entries)}


def _removal(store: Store, kind: Kind, prefix: str, entries: list[Entry], reason: str) -> _Action:
    def remove() -> bool:
        # A run that has built the same again since the plan was made has rewritten its manifest.
        if list(store.entries(f"{prefix}/")) != entries:
            return False
        # The manifest goes first: a folder that has one is whole.
        for entry in sorted(entries, key=lambda entry: entry.key != f"{prefix}/{MANIFEST}"):
            store.delete(entry.key)
        if isinstance(store, LocalStore):
            for folder in sorted([store.root / prefix, *(store.root / prefix).rglob("*")], reverse=True):
                with suppress(OSError):
                    folder.rmdir()
        return True

    return _Action(_item(store, kind, "remove", prefix, entries, reason), remove)


def _item(
    store: Store, kind: Kind, action: Literal["remove", "keep"], key: str, entries: list[Entry], reason: str
) -> Item:
    size = sum(entry.size for entry in entries)
    return Item(kind=kind, action=action, uri=store.uri_of(key), objects=len(entries), bytes=size, reason=reason)
