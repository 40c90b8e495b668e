"""A task: one fused operator, described without layer names or weight values."""

import hashlib
import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict

Array = NDArray[Any]


class TensorType(NamedTuple):
    shape: tuple[int, ...]
    dtype: str = "float32"

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * np.dtype(self.dtype).itemsize


class Access(NamedTuple):
    """Where the elements of a strided float32 array lie in a flat buffer of `size` values."""

    size: int
    strides: tuple[int, ...]
    offset: int = 0

    def view(self, buffer: Array, shape: Sequence[int]) -> Array:
        flat = buffer.reshape(-1)[self.offset :]
        return np.lib.stride_tricks.as_strided(flat, shape, [stride * flat.itemsize for stride in self.strides])

    def at(self, coordinates: Sequence[Any]) -> Any:
        """The position of an element, from its leading coordinates."""
        return sum(
            (c * stride for c, stride in zip(coordinates, self.strides, strict=False) if stride != 0), self.offset
        )


class Task(BaseModel, ABC):
    """Subclasses are plain data, registered by class name so that `from_json` finds them."""

    model_config = ConfigDict(frozen=True, extra="forbid")
    _kinds: ClassVar[dict[str, type["Task"]]] = {}

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        Task._kinds[cls.__name__] = cls

    def to_json(self) -> dict[str, Any]:
        # Defaults are left out, so that a new optional field changes no existing key.
        return {"kind": type(self).__name__, **self.model_dump(mode="json", exclude_defaults=True)}

    @staticmethod
    def from_json(data: dict[str, Any]) -> "Task":
        return Task._kinds[data["kind"]].model_validate({k: v for k, v in data.items() if k != "kind"})

    @property
    def key(self) -> str:
        return hashlib.sha256(
            f"{type(self).__name__}{self.model_dump_json(exclude_defaults=True)}".encode()
        ).hexdigest()

    @property
    @abstractmethod
    def op(self) -> str:
        """The operator's name, as `--ops` spells it."""

    @property
    @abstractmethod
    def summary(self) -> str:
        """Shapes and attributes on one short line."""

    @property
    @abstractmethod
    def flops(self) -> int:
        """Floating-point operations of the textbook algorithm."""

    @property
    @abstractmethod
    def input_types(self) -> tuple[TensorType, ...]:
        """Tensors that arrive at run time, in their memory order."""

    @property
    def weight_types(self) -> tuple[TensorType, ...]:
        """Constants, before a family packs them."""
        return ()

    @property
    @abstractmethod
    def output_type(self) -> TensorType: ...

    @abstractmethod
    def reference(self, inputs: Sequence[Array], weights: Sequence[Array]) -> Array:
        """The right output, by numpy. Where a task fills part of a larger tensor, the rest is zero."""

    @property
    def least_error(self) -> float:
        """How far a right kernel may be from the reference, as a fraction of the largest output."""
        return 1e-2 if self.output_type.dtype == "float16" else 1e-5

    @property
    def has_steps(self) -> bool:
        """Whether it rounds results, so that a last bit can move a few of them by a whole step."""
        return False

    @property
    def unrestricted(self) -> "Task":
        """The same arithmetic, open to every algorithm."""
        return self

    @property
    def computation(self) -> str:
        """What the task computes, for people."""
        return f"{self.op} {self.summary}"

    @property
    def sizes(self) -> dict[str, int]:
        """Named extents, by which tasks of one operator are more or less alike."""
        return {"flops": self.flops, "output": self.output_type.size}

    @property
    def nbytes(self) -> int:
        return sum(t.nbytes for t in (*self.input_types, *self.weight_types, self.output_type))

    def sample(self, rng: np.random.Generator) -> tuple[list[Array], list[Array]]:
        """Valid inputs and weights. Tasks with index arguments override this."""

        def draw(types: Sequence[TensorType]) -> list[Array]:
            return [rng.standard_normal(t.shape, np.float32).astype(t.dtype, copy=False) for t in types]

        return draw(self.input_types), draw(self.weight_types)
