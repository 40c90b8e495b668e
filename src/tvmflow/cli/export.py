"""Other forms of a bundle."""

from collections.abc import Callable

COMMANDS: dict[str, Callable[..., None]] = {}
