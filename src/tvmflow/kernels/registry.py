"""Every kernel family, by the name that records store."""

from typing import Any

from tvmflow.kernels.family import Family

FAMILIES: dict[str, Family[Any]] = {}
