"""Weights of 16-bit floats, which become float32 as they are loaded."""

from tvmflow.kernels import tir
from tvmflow.kernels.code import Pointer
from tvmflow.kernels.conv import Conv
from tvmflow.kernels.quantising import Numbers
from tvmflow.kernels.tir import Expr, Index


class _Bfloat16(Pointer):
    def load(self, lanes: int = 1, stride: Index = 1) -> Expr:
        bits = super().load(lanes, stride).astype(tir.vector_type("uint32", lanes))
        return tir.api().reinterpret(tir.vector_type("float32", lanes), bits << _each(16, lanes))


class _Float16(Pointer):
    def load(self, lanes: int = 1, stride: Index = 1) -> Expr:
        api, bits, real = tir.api(), super().load(lanes, stride), tir.vector_type("float32", lanes)
        if {"f16c", "neon"} & set(self.code.hardware.features):
            return api.reinterpret(tir.vector_type("float16", lanes), bits).astype(real)
        # With the bits in float32's places, only the exponent's bias is wrong.
        wide = bits.astype(tir.vector_type("uint32", lanes)) << _each(13, lanes)
        moved = (wide & _each(0x7FFF << 13, lanes)) | ((wide << _each(3, lanes)) & _each(1 << 31, lanes))
        return api.reinterpret(real, moved) * tir.splat(2.0**112, lanes)


def _each(value: int, lanes: int) -> Expr:
    return tir.splat(tir.api().IntImm("uint32", value), lanes)


def to_bfloat16(value: Expr) -> Expr:
    """The bits of the nearest, as `quantising.as_halves` gives them. A NaN stays one."""
    api, lanes = tir.api(), tir.lanes(value)
    bits = api.reinterpret(tir.vector_type("uint32", lanes), value)
    nearest = (bits + _each(0x7FFF, lanes) + ((bits >> _each(16, lanes)) & _each(1, lanes))) >> _each(16, lanes)
    is_nan = (bits & _each(0x7FFFFFFF, lanes)) > _each(0x7F800000, lanes)
    return api.Select(is_nan, _each(0x7FC0, lanes), nearest).astype(tir.vector_type("uint16", lanes))


def widening(weights: Pointer, numbers: Numbers) -> Pointer:
    kind = {"float16": _Float16, "bfloat16": _Bfloat16}.get(numbers, Pointer)
    return kind(weights.code, weights.buffer, weights.offset)


def weight_width(task: Conv) -> int:
    return 4 if task.numbers == "float32" else 2
