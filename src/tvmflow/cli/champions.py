"""Commands on the model registry."""

from collections.abc import Callable

COMMANDS: dict[str, Callable[..., None]] = {}
