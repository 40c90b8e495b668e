"""Finding a champion, and replacing one by hand."""

import logging
import re
from collections.abc import Iterable, Sequence
from functools import partial

from tvmflow import store
from tvmflow.ops.promotion.rule import BY_HAND, Decision, Difference, Version
from tvmflow.ops.report import words
from tvmflow.support.errors import InputError, TvmflowError
from tvmflow.targets.machine import is_here
from tvmflow.tracking import outbox
from tvmflow.tracking.client import Connection
from tvmflow.tracking.names import CHAMPION, alias_of
from tvmflow.tracking.registry import ChampionHistory, Registry
from tvmflow_runtime.hardware import Hardware
from tvmflow_runtime.machine import usable_cores
from tvmflow_runtime.manifest import Manifest

log = logging.getLogger(__name__)


def resolve(uri: str) -> str:
    """The store URI of `models:/NAME@champion`, `models:/NAME@ALIAS` or `models:/NAME/VERSION`."""
    return find(Registry(Connection()), uri).store_uri


def find(registry: Registry, uri: str) -> Version:
    match = re.fullmatch(r"models:/(.+)(?:@([\w-]+)|/([0-9]{1,9}))", uri, re.DOTALL)
    if not match:
        raise InputError(f"{uri} names no bundle; write models:/NAME@champion or models:/NAME/VERSION")
    name, alias, number = match.groups()
    version = registry.version(name, int(number)) if number else _by_alias(registry, name, alias)
    if version.pruned:
        raise InputError(f"the bundle of {uri} has been pruned")
    return version


def outranked_by(registry: Registry, version: Version) -> Version | None:
    """The champion of another thread count or target that `@champion` would find no more, were `version` one too."""
    ours, champions = version.hardware, registry.champions(version.name)
    if is_here(ours):
        rivals, cores = [c for c in champions if is_here(c.hardware)], usable_cores()
    else:
        rivals = [c for c in champions if _machine(c.hardware) == _machine(ours)]
        cores = max(c.hardware.threads for c in (version, *rivals))
    found = max(rivals, key=partial(_fit, cores), default=None)
    return found if found and _fit(cores, found) < _fit(cores, version) else None


def rollback(name: str, alias: str = CHAMPION) -> Decision:
    """Restore the champion before the one that `models:/NAME@ALIAS` finds, and hold back builds like that one."""
    registry = Registry(Connection())
    champion = _by_alias(registry, name, alias)
    seen = registry.standing(name, champion.hardware)
    if seen.champion != champion:
        raise InputError(f"{alias} is on version {champion.number} of {name!r}, which is not a champion")
    for number in reversed(seen.history.numbers[:-1]):
        try:
            _check_usable(registry, previous := registry.version(name, number))
            break
        except (InputError, store.DamagedError) as error:
            log.warning("skipping version %d: %s", number, error)
    else:
        raise InputError(f"version {champion.number} of {name!r} has no earlier champion to go back to")
    if not registry.move(seen, previous, seen.history.back_to(previous.number)):
        raise InputError(f"a run has just replaced version {champion.number} of {name!r}, so nothing was rolled back")
    reason = f"restored in place of version {champion.number}, which was rolled back"
    decision = Decision(
        promoted=True, cause="rollback", reason=reason, version=previous.number, champion_version=champion.number
    )
    registry.note(previous, decision)
    registry.mark(champion, "rolled_back_to", str(previous.number))
    return decision


def promote(name: str, number: int) -> Decision:
    """Make a version the champion of its hardware, and end what rollbacks hold back there."""
    registry = Registry(Connection())
    _check_usable(registry, version := registry.version(name, number))
    while True:
        seen = registry.standing(name, version.hardware)
        if registry.move(seen, version, ChampionHistory(champions=seen.history.forward_to(version).champions)):
            break
    replaced = seen.champion and seen.champion.number
    apart = _difference(version, seen.champion)
    reason = f"{BY_HAND.reason}, with other weights than version {replaced}: {apart}" if apart else BY_HAND.reason
    update = {"version": number, "champion_version": replaced, "difference": apart, "reason": reason}
    decision = BY_HAND.model_copy(update=update)
    registry.note(version, decision)
    return decision


def bundle_roles() -> dict[str, str | None]:
    """The store URI of every bundle that MLflow knows or will know, with why it must stay, if it must."""
    registry = Registry(Connection())
    roles: dict[tuple[str, int], str] = {}
    waiting = {ending.result.summary.store_uri: "waiting for MLflow" for ending in outbox.endings() if ending.result}
    versions = {(version.name, version.number): version for version in registry.versions()}
    for name in {name for name, _ in versions}:
        roles |= {(name, number): alias for alias, number in registry.aliases(name).items()}
        for champion in registry.champions(name):
            earlier = registry.standing(name, champion.hardware).history.numbers[:-1]
            # An earlier champion may have been deleted from the registry.
            for number in [number for number in earlier if (name, number) in versions][-1:]:
                roles.setdefault((name, number), "previous champion")
            roles[name, champion.number] = CHAMPION
    kept = {versions[key].store_uri: role for key, role in roles.items() if key in versions}
    return dict.fromkeys(version.store_uri for version in versions.values()) | waiting | kept


def missing_champions() -> list[Version]:
    """This machine's champions whose bundle is not where MLflow has it."""
    registry = Registry(Connection())
    ours = [c for name in registry.names() for c in registry.champions(name) if is_here(c.hardware)]
    return [champion for champion in ours if not store.open_store(champion.store_uri).exists(store.MANIFEST)]


def mark_pruned(uris: Iterable[str], pruned: bool = True) -> None:
    if marked := set(uris):
        registry = Registry(Connection())
        for version in registry.versions():
            if version.store_uri in marked and version.pruned != pruned:
                registry.mark(version, "pruned", str(pruned).lower())


def _difference(version: Version, replaced: Version | None) -> Difference | None:
    if not replaced or replaced.model_key == version.model_key or not is_here(version.hardware):
        return None
    from tvmflow.ops.promotion.difference import difference_of_stored

    try:
        return difference_of_stored(version.store_uri, replaced.store_uri)
    except TvmflowError as error:  # a broken champion is a reason to promote by hand
        log.warning("its outputs are not compared with those of version %d: %s", replaced.number, error)
        return None


def _by_alias(registry: Registry, name: str, alias: str) -> Version:
    aliases = registry.aliases(name)
    if not (match := re.fullmatch(rf"{CHAMPION}(?:-([0-9]{{1,9}})t)?", alias, re.IGNORECASE)):
        if alias not in aliases:
            raise InputError(f"{name!r} has no alias {alias!r}; it has {', '.join(aliases) or 'none'}")
        return registry.version(name, aliases[alias])
    threads, champions = match[1] and int(match[1]), registry.champions(name)
    if fitting := [c for c in champions if is_here(c.hardware) and threads in (None, c.hardware.threads)]:
        return max(fitting, key=partial(_fit, usable_cores()))
    wanted = f" with {words.count(int(threads), 'thread')}" if match[1] else ""
    raise InputError(f"{name!r} has no champion for this machine{wanted}; {_listed(champions)}")


def _fit(cores: int, champion: Version) -> tuple[bool, bool, int, int, int]:
    """A GPU's, else the one with the most threads that the cores allow, else the one with the fewest."""
    hardware, spare = champion.hardware, cores - champion.hardware.threads
    return hardware.gpu is not None, spare >= 0, -abs(spare), len(hardware.features), champion.number


def _machine(hardware: Hardware) -> tuple[object, ...]:
    return hardware.architecture, hardware.name, hardware.l1_bytes, hardware.l2_bytes, hardware.l3_bytes


def _listed(champions: Sequence[Version]) -> str:
    found = ", ".join(f"{alias_of(c.hardware)} for {c.hardware.label}" for c in champions)
    return f"it has {found}" if found else "it has none yet"


def _check_usable(registry: Registry, version: Version) -> None:
    if not version.pruned and is_here(version.hardware):
        from tvmflow.bundle.opening import load

        load(version.store_uri)
    elif not version.pruned:
        Manifest.read(store.fetch_folder(version.store_uri))
    # Asked again, since loading leaves a prune the time to begin.
    if registry.version(version.name, version.number).pruned:
        raise InputError("its bundle has been pruned")
