"""Commands that check and tidy an installation."""

from collections.abc import Callable

COMMANDS: dict[str, Callable[..., None]] = {}
