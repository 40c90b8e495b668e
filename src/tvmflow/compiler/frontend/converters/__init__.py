"""Converters that replace TVM's where those are wrong, unsafe or incomplete."""

from tvmflow.compiler.frontend.converters import (
    arithmetic,
    blockwise,
    extremes,
    floats,
    indexing,
    movement,
    resize,
    scans,
    scattering,
    searching,
    sums,
    windows,
)
from tvmflow.compiler.frontend.converters.registry import CONVERTERS

__all__ = [
    "CONVERTERS",
    "arithmetic",
    "blockwise",
    "extremes",
    "floats",
    "indexing",
    "movement",
    "resize",
    "scans",
    "scattering",
    "searching",
    "sums",
    "windows",
]
