"""What a version's promotion would do to those who load `models:/NAME@champion`."""

import hashlib
import json
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import cast

import onnx

from tvmflow import store
from tvmflow.ops.promotion.accuracy import shortfall
from tvmflow.ops.promotion.architecture import computed_otherwise
from tvmflow.ops.promotion.interface import lacking
from tvmflow.ops.promotion.rule import Change, Version
from tvmflow.support.errors import InputError
from tvmflow.tracking.champions import outranked_by
from tvmflow.tracking.client import Link, RefusedError
from tvmflow.tracking.registry import Registry
from tvmflow_runtime import schema
from tvmflow_runtime.manifest import MANIFEST, ORIGINAL, Manifest


def change(link: Link, challenger: Version, manifest: Manifest, champion: Version | None) -> Change | None:
    """None if it takes over no callers, or if nothing says any more what they can rely on."""
    rival = champion or outranked_by(Registry(link), challenger)
    if rival is None or (theirs := _manifest(link, rival)) is None:
        return None
    is_other_source = rival.source_sha256 != challenger.source_sha256
    old, new = (_graph(rival, theirs), _graph(challenger, manifest)) if is_other_source else (None, None)
    return Change(
        version=rival.number,
        lost=lacking(theirs, manifest),
        gained=lacking(manifest, theirs),
        computed_otherwise=computed_otherwise(old, new) if old and new else (),
        shortfall=shortfall(theirs, manifest),
    )


def _graph(version: Version, manifest: Manifest) -> onnx.ModelProto | None:
    """The source model without its weights. None if the bundle has lost it, and so is damaged."""
    with suppress(InputError, store.DamagedError):
        content = store.read(f"{version.store_uri}/{ORIGINAL}")
        if hashlib.sha256(content).hexdigest() == manifest.files.get(ORIGINAL):
            return onnx.load_from_string(content)
    return None


def _manifest(link: Link, version: Version) -> Manifest | None:
    """The bundle's, or if that is damaged or out of this machine's sight, the copy in its run."""
    with suppress(InputError, store.DamagedError):
        return Manifest.parse(store.read(f"{version.store_uri}/{MANIFEST}"))
    return logged_manifest(link, version)


def logged_manifest(link: Link, version: Version) -> Manifest | None:
    """The copy in its run, which takes no access to the store."""
    with suppress(RefusedError), link.explained(), tempfile.TemporaryDirectory() as folder:
        if any(file.path == MANIFEST for file in link.client.list_artifacts(version.run_id)):
            text = Path(link.client.download_artifacts(version.run_id, MANIFEST, folder)).read_bytes()
            with suppress(ValueError):
                return cast(Manifest, schema.decode(Manifest, json.loads(text)))
    return None
