"""The servers and scheduled retuning."""

from collections.abc import Callable

COMMANDS: dict[str, Callable[..., None]] = {}
