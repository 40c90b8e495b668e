"""Tensors of a quantised model that pass between kernels as bytes. Kernels load and store their float32 values."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tvmflow.kernels import tir, words
from tvmflow.kernels.code import Code, Pointer
from tvmflow.kernels.task import Array, TensorType
from tvmflow.kernels.tir import Expr, Index


class Coding(NamedTuple):
    """A byte stands for `(byte - zero) * step`."""

    step: float
    zero: int


def stored(kind: TensorType, coding: Coding | None) -> TensorType:
    return kind._replace(dtype="uint8") if coding else kind


def encoded(values: Array, coding: Coding | None) -> Array:
    return (np.rint(values / coding.step) + coding.zero).clip(0, 255).astype(np.uint8) if coding else values


def decoded(array: Array, coding: Coding | None) -> Array:
    return (array.astype(np.float32) - coding.zero) * np.float32(coding.step) if coding else array


@dataclass(frozen=True, kw_only=True)
class CodedPointer(Pointer):
    coding: Coding

    def load_bytes(self, lanes: int) -> Expr:
        return super().load(lanes)

    def load(self, lanes: int = 1, stride: Index = 1) -> Expr:
        level = super().load(lanes, stride).astype(tir.vector_type("int32", lanes))
        level = level - words.whole(self.coding.zero, lanes) if self.coding.zero else level
        return tir.rounded(level.astype(tir.vector_type("float32", lanes)) * tir.splat(self.coding.step, lanes))


def argument(code: Code, kind: TensorType, coding: Coding | None) -> Pointer:
    plain = code.argument(kind.size, "uint8" if coding else "float32")
    return CodedPointer(code, plain.buffer, coding=coding) if coding else plain
