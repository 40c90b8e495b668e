"""An imported model, and its form as a folder.

That holds original.onnx, bucketN.onnx with its samples in bucketN.npz, weights.bin with the external data of them all,
included/ and manifest.json.
"""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np
import onnx

from tvmflow.compiler.frontend.clean import clean
from tvmflow.compiler.frontend.export import to_model
from tvmflow.compiler.frontend.values import Array
from tvmflow.compiler.frontend.weights import save_models
from tvmflow.support.errors import InputError
from tvmflow.support.files import files_under
from tvmflow_runtime.manifest import INCLUDED

FORMAT_VERSION = 2
_INDEX = "manifest.json"
_UNSEEDED = "unseeded.onnx"
_OTHER = "other_sample.npz"
_FIELDS = ("source_sha256", "index_ranges", "fixed_inputs", "reference")


@dataclass(frozen=True)
class Bucket:
    """The cleaned model for one set of input shapes, with inputs and the outputs that they must give."""

    model: onnx.ModelProto = field(repr=False)
    samples: list[dict[str, Array]]
    expected: list[dict[str, Array]]


@dataclass(frozen=True)
class Imported:
    source_sha256: str
    # After the cut, and with a seed for any random operators: what the reference runs.
    original: onnx.ModelProto = field(repr=False)
    buckets: list[Bucket]
    # Inclusive bounds within which the inputs that are used as indices suit every bucket and branch.
    index_ranges: dict[str, tuple[int, int]]
    # Inputs that decide a shape, with the flattened values that the buckets are built for. No others may be run.
    fixed_inputs: dict[str, list[float]] = field(default_factory=dict)
    # What computed the expected outputs.
    reference: str = "onnxruntime"
    # The user's files that go into the bundle, by name.
    included: dict[str, bytes] = field(default_factory=dict, repr=False)
    # With the random operators as they were, if there are any: what the peers then run.
    unseeded: onnx.ModelProto | None = field(default=None, repr=False)
    # The user's sample and its outputs, if no bucket has its shapes: it verifies the general build.
    other_sample: tuple[dict[str, Array], dict[str, Array]] | None = field(default=None, repr=False)
    # The input that each output of state feeds.
    state: dict[str, str] = field(default_factory=dict)
    # Kept for the next build of the same model: those drawn at other sizes, by their shapes.
    drawn: dict[str, list[Any]] = field(default_factory=dict, init=False, repr=False, compare=False)

    def save_included(self, folder: Path) -> list[str]:
        """Returns their names in the folder."""
        for name, content in self.included.items():
            (folder / INCLUDED / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / INCLUDED / name).write_bytes(content)
        return [f"{INCLUDED}/{name}" for name in self.included]

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.save_included(folder)
        models = {f"bucket{index}.onnx": bucket.model for index, bucket in enumerate(self.buckets)}
        models |= {_UNSEEDED: self.unseeded} if self.unseeded else {}
        save_models({"original.onnx": self.original, **models}, folder)
        for index, bucket in enumerate(self.buckets):
            # By position, since a tensor's name need not be a valid member name.
            arrays = [array for tensors in (*bucket.samples, *bucket.expected) for array in tensors.values()]
            np.savez(folder / f"bucket{index}.npz", *arrays, allow_pickle=False)
        names = [{"samples": [*map(list, b.samples)], "expected": [*map(list, b.expected)]} for b in self.buckets]
        fields = {name: getattr(self, name) for name in _FIELDS} | ({"state": self.state} if self.state else {})
        if self.other_sample:
            np.savez(
                folder / _OTHER, *(a for tensors in self.other_sample for a in tensors.values()), allow_pickle=False
            )
            fields["other_sample"] = list(map(list, self.other_sample))
        (folder / _INDEX).write_text(json.dumps({"format_version": FORMAT_VERSION, **fields, "buckets": names}))

    @classmethod
    def load(cls, folder: Path) -> Self:
        saved = json.loads((folder / _INDEX).read_text())
        if (version := saved["format_version"]) > FORMAT_VERSION:
            raise InputError(f"{folder} has import format {version}; this tvmflow reads up to {FORMAT_VERSION}")
        buckets, original = [], onnx.load(folder / "original.onnx")
        for index, parts in enumerate(saved["buckets"]):
            with np.load(folder / f"bucket{index}.npz") as archive:
                arrays = iter(archive.values())
                tensors = {part: [{n: next(arrays) for n in names} for names in parts[part]] for part in parts}
            if version == 1:  # its cleaned models have no checks
                sample = tensors["samples"][0]
                model = to_model(clean(original, {name: array.shape for name, array in sample.items()}, sample))
            else:
                model = onnx.load(folder / f"bucket{index}.onnx")
            buckets.append(Bucket(model, **tensors))
        saved["index_ranges"] = {name: tuple(bounds) for name, bounds in saved["index_ranges"].items()}
        included = {name: path.read_bytes() for name, path in files_under(folder / INCLUDED).items()}
        unseeded = onnx.load(folder / _UNSEEDED) if (folder / _UNSEEDED).exists() else None
        fields = {name: saved[name] for name in _FIELDS} | {"state": saved.get("state", {})}
        if "other_sample" in saved:
            with np.load(folder / _OTHER) as archive:
                arrays = iter(archive.values())
                fields["other_sample"] = tuple({n: next(arrays) for n in names} for names in saved["other_sample"])
        return cls(original=original, unseeded=unseeded, included=included, buckets=buckets, **fields)
