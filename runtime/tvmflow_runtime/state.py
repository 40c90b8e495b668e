"""What a manifest says about the state that a stream keeps between calls."""

from dataclasses import dataclass, field
from typing import Literal

# In the order of native/program.h.
Meaning = Literal["mask", "positions", "cache_positions", "last_positions", "total_length", "has_past"]


@dataclass(frozen=True, kw_only=True)
class Extent:
    """`factor` times the size of an axis of an input, if it names one."""

    factor: int
    input: str | None = None
    axis: int = 0


@dataclass(frozen=True, kw_only=True)
class State:
    """An output, and the input that it feeds in the next step."""

    output: str
    input: str
    # The shape of the zeros that a first step gets.
    start: tuple[Extent, ...]
    # For a cache that grows in place, the axis along which it does.
    cache_axis: int | None = None


@dataclass(frozen=True, kw_only=True)
class Decoder:
    # The input of shape (batch, new tokens, ...).
    tokens: str
    # An input of state, and its axis that counts the past tokens.
    cache: str
    cache_axis: int
    # The inputs that a stream makes itself, unless they are given.
    known: dict[str, Meaning] = field(default_factory=dict)
