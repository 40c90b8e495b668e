"""Finds and loads a bundle by any of its names."""

import os
from pathlib import Path

from tvmflow.bundle import opening
from tvmflow_runtime.model import Model
from tvmflow_runtime.stream import Stream

__all__ = ["Model", "Stream", "load", "store_uri"]


def load(bundle: str | os.PathLike[str], threads: int | None = None) -> Model:
    """Load a bundle from a folder, a store URI or models:/NAME@champion."""
    return opening.load_to_serve(store_uri(bundle), threads)


def locate(bundle: str | os.PathLike[str]) -> Path:
    return opening.locate(store_uri(bundle))


def store_uri(bundle: str | os.PathLike[str]) -> str:
    if (uri := os.fspath(bundle)).startswith("models:/"):
        from tvmflow.tracking import resolve

        return resolve(uri)
    return uri
