"""The model registry: a version for each verified bundle, and an alias for each hardware's champion."""

import json
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

from mlflow.entities.model_registry import ModelVersion, RegisteredModel
from mlflow.exceptions import MlflowException
from pydantic import ValidationError

from tvmflow.ops.promotion.rule import BY_HAND, Decision, Version
from tvmflow.ops.report import words
from tvmflow.support.errors import InputError
from tvmflow.support.fields import Frozen
from tvmflow.tracking.client import MISSING, Link, RefusedError, code_of, pages
from tvmflow.tracking.exclusion import locked
from tvmflow.tracking.names import CHAMPION, alias_of, is_hardware_alias, registered_name
from tvmflow.tracking.places import bundle_now
from tvmflow_runtime import schema
from tvmflow_runtime.hardware import Hardware

# The history is one tag, and a registered model's tag has 5,000 characters.
_REMEMBERED = 30
# So has a description, and escaping may double it.
_DESCRIPTION_LENGTH = 2500


class ChampionHistory(Frozen):
    """The champions of one hardware, the current one last, each with its model key."""

    champions: tuple[tuple[int, str], ...] = ()
    # Model keys that a rollback rejected.
    held: tuple[str, ...] = ()

    @property
    def numbers(self) -> list[int]:
        return [number for number, _ in self.champions]

    def forward_to(self, version: Version) -> "ChampionHistory":
        earlier = [entry for entry in self.champions if entry[0] != version.number]
        return ChampionHistory(champions=(*earlier, (version.number, version.model_key))[-_REMEMBERED:], held=self.held)

    def back_to(self, number: int) -> "ChampionHistory":
        end = self.numbers.index(number) + 1
        held = dict.fromkeys([*self.held, *(key for _, key in self.champions[end:])])
        return ChampionHistory(champions=self.champions[:end], held=tuple(held)[-_REMEMBERED:])


class Standing(Frozen):
    """One hardware's champion and those before it."""

    champion: Version | None
    history: ChampionHistory


class Registry:
    def __init__(self, link: Link) -> None:
        self._client, self._explained = link.client, link.explained

    def champion(self, name: str, hardware: Hardware) -> Version | None:
        return self.standing(name, hardware).champion

    def standing(self, name: str, hardware: Hardware) -> Standing:
        with self._explained():
            return self._standing(self._model(name), alias_of(hardware))

    def champions(self, name: str) -> list[Version]:
        """One for each hardware and thread count."""
        return [self.version(name, number) for alias, number in self.aliases(name).items() if is_hardware_alias(alias)]

    def aliases(self, name: str) -> dict[str, int]:
        with self._explained():
            if (model := self._model(name)) is None:
                raise InputError(f"the registry has no model {name!r}")
            return self._aliases(model)

    def names(self) -> list[str]:
        with self._explained():
            return [model.name for model in pages(self._client.search_registered_models)]

    def version(self, name: str, number: int) -> Version:
        with self._explained():
            try:
                found = _parsed(self._client.get_model_version(registered_name(name), str(number)))
            except MlflowException as error:
                if code_of(error) != MISSING:
                    raise
                raise InputError(f"the registry has no version {number} of {name!r}") from None
        if found is None:
            raise InputError(f"version {number} of {name!r} is not a tvmflow bundle")
        return found

    def versions(self, name: str | None = None) -> list[Version]:
        """Those of one model or of all, the oldest first."""
        with self._explained():
            return list(self._search(name and f"name = '{registered_name(name)}'"))

    def register(self, draft: Version, source: str) -> Version:
        """Give the draft its number. A run has one version, however often it is delivered."""
        with self._explained():
            if model := self._model(draft.name):
                self._settle(model)
            else:
                try:
                    self._client.create_registered_model(draft.name)
                except MlflowException as error:
                    if code_of(error) != "RESOURCE_ALREADY_EXISTS":
                        raise
            of_run = f"name = '{draft.name}' AND run_id = '{draft.run_id}'"
            if not any(self._search(of_run)):
                self._client.create_model_version(draft.name, source, draft.run_id, _tags(draft))
            # A request that had timed out may have made one after all.
            first, *copies = self._search(of_run)
            for copy in copies:
                self._client.delete_model_version(copy.name, str(copy.number))
            return first

    def note(self, version: Version, decision: Decision) -> None:
        self.mark(version, "promotion", decision.cause)
        if decision.difference:
            figure = {"version": decision.champion_version, "relative_error": decision.difference.relative_error}
            self.mark(version, "difference", json.dumps(figure | decision.difference.measured))
        with self._explained():
            text = words.markdown(decision.verdict[:_DESCRIPTION_LENGTH])
            self._client.update_model_version(version.name, str(version.number), text)

    def proposal(self, version: Version) -> Decision:
        """Why a version that has been champion became one."""
        with self._explained():
            noted = self._client.get_model_version(version.name, str(version.number)).tags.get("proposal")
        return Decision.model_validate_json(noted) if noted else BY_HAND.model_copy(update={"version": version.number})

    def mark(self, version: Version, tag: str, value: str) -> None:
        with self._explained():
            self._client.set_model_version_tag(version.name, str(version.number), tag, value)

    def move(self, seen: Standing, version: Version, history: ChampionHistory) -> bool:
        """Make `version` the champion, unless the standing is no longer the one that the caller has seen."""
        client, name, alias = self._client, version.name, alias_of(version.hardware)
        with self._explained():
            with locked(client, name) as lock:
                before = client.get_registered_model(name)
                if self._standing(before, alias) != seen:
                    return False
                self._point(before, alias, version)
                if lock in client.get_registered_model(name).tags:
                    client.set_registered_model_tag(name, _history_tag(alias), history.model_dump_json())
                    return True
            # This process stalled until it was given up, so it may have overwritten a later move.
            with locked(client, name):
                model = client.get_registered_model(name)
                if (recorded := _recorded(model, alias)) == _recorded(before, alias):
                    client.set_registered_model_tag(name, _history_tag(alias), history.model_dump_json())
                    return True
                self._point(model, alias, self.version(name, recorded.numbers[-1]))
                return False

    def _aliases(self, model: RegisteredModel) -> dict[str, int]:
        """The plain alias and that of its version's hardware agree. If a person has moved one, the other follows."""
        aliases = {alias: int(number) for alias, number in sorted(model.aliases.items())}
        plain = aliases.get(CHAMPION)
        if plain is None or any(is_hardware_alias(alias) and aliases[alias] == plain for alias in aliases):
            return aliases
        holder = _parsed(self._client.get_model_version(model.name, str(plain)))
        if holder and (alias := alias_of(holder.hardware)) in aliases:
            unmoved = _recorded(model, alias).numbers[-1:] == [aliases[alias]]
            aliases[alias] = aliases[CHAMPION] = plain if unmoved else aliases[alias]
        return aliases

    def _settle(self, model: RegisteredModel) -> None:
        """Write down what follows from a person's move of an alias."""
        for alias, number in self._aliases(model).items():
            if number != int(model.aliases[alias]):
                champion = self.version(model.name, number)
                seen = self._standing(model, alias_of(champion.hardware))
                self.move(seen, champion, seen.history)

    def _point(self, model: RegisteredModel, alias: str, version: Version) -> None:
        """The plain alias follows the hardware that it is on."""
        plain = model.aliases.get(CHAMPION)
        holder = plain and _parsed(self._client.get_model_version(model.name, str(plain)))
        self._client.set_registered_model_alias(model.name, alias, str(version.number))
        if not plain or (holder and alias_of(holder.hardware) == alias):
            self._client.set_registered_model_alias(model.name, CHAMPION, str(version.number))

    def _standing(self, model: RegisteredModel | None, alias: str) -> Standing:
        history = _recorded(model, alias) if model else ChampionHistory()
        if model is None or alias not in model.aliases:
            return Standing(champion=None, history=history)
        # The alias is the truth: a person may have moved it, or a process died before it wrote the history.
        champion = self.version(model.name, self._aliases(model)[alias])
        if alias_of(champion.hardware) != alias:
            raise RefusedError(f"the alias {alias} of {model.name} is on a version for other hardware; remove it")
        known = champion.number in history.numbers
        history = history.back_to(champion.number) if known else history.forward_to(champion)
        return Standing(champion=champion, history=history)

    def _model(self, name: str) -> RegisteredModel | None:
        return _unless_missing(lambda: self._client.get_registered_model(registered_name(name)))

    def _search(self, condition: str | None) -> Iterator[Version]:
        # The default order is by the last change, which would shift the pages while others write.
        found = pages(self._client.search_model_versions, condition, order_by=["name ASC", "version_number ASC"])
        return filter(None, map(_parsed, found))


def _unless_missing(get: Callable[[], RegisteredModel]) -> RegisteredModel | None:
    try:
        return get()
    except MlflowException as error:
        if code_of(error) != MISSING:
            raise
        return None


def _history_tag(alias: str) -> str:
    return f"history.{alias}"


def _recorded(model: RegisteredModel, alias: str) -> ChampionHistory:
    with suppress(KeyError, ValidationError):
        return ChampionHistory.model_validate_json(model.tags[_history_tag(alias)])
    return ChampionHistory()


def _tags(version: Version) -> dict[str, str]:
    fields = version.model_dump(exclude={"name", "number", "run_id", "hardware", "pruned"}, exclude_none=True)
    return {key: str(value) for key, value in fields.items()} | {
        "hardware": json.dumps(schema.encode(version.hardware))
    }


def _parsed(version: ModelVersion) -> Version | None:
    """None for a version that something else has registered."""
    fields: dict[str, Any] = version.tags | {"name": version.name, "number": version.version, "run_id": version.run_id}
    try:
        fields["store_uri"] = bundle_now(fields["store_uri"])
        return Version.model_validate(fields | {"hardware": json.loads(fields["hardware"])})
    except (KeyError, ValidationError):
        return None
