"""A task with some of its integers left open: its kernel takes them as arguments."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, cast

from tvmflow.kernels.task import Task

# A field's name, then positions in nested tuples.
Path = tuple[str | int, ...]


@dataclass(frozen=True)
class OpenTask:
    # At usual sizes, which steer prefetching but never the result.
    task: Task
    # For each argument, the places that hold its value.
    holes: tuple[tuple[Path, ...], ...]

    @property
    def usual_sizes(self) -> list[int]:
        values = dict(leaves(self.task))
        return [values[places[0]] for places in self.holes]

    def at(self, sizes: Sequence[Any]) -> Task:
        """The task with these values in its holes: integers, or expressions."""
        changes = {place: size for places, size in zip(self.holes, sizes, strict=True) for place in places}
        return cast(Task, filled(self.task, changes))


def leaves(value: Any, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    """Every plain value of a task, with its place."""
    if isinstance(value, Task | tuple):
        for key, part in value if isinstance(value, Task) else enumerate(value):
            yield from leaves(part, (*path, key))
    else:
        yield path, value


def filled(value: Any, changes: Mapping[Path, Any], path: Path = ()) -> Any:
    """A copy with other values in some places, which are not validated."""
    if isinstance(value, Task):
        return value.model_copy(update={key: filled(part, changes, (*path, key)) for key, part in value})
    if isinstance(value, tuple):
        parts = [filled(part, changes, (*path, key)) for key, part in enumerate(value)]
        return tuple.__new__(type(value), parts)
    return changes.get(path, value)
