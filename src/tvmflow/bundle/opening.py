"""Opens a bundle of any format and for any device, from a folder or a store."""

import os
import shutil
from contextlib import suppress
from pathlib import Path

from tvmflow import store
from tvmflow.support.errors import InputError, UnsupportedError
from tvmflow.support.settings import Settings
from tvmflow_runtime import files, verification
from tvmflow_runtime.manifest import FORMAT_VERSION, OBJECTS, SAMPLES, Manifest
from tvmflow_runtime.model import Model


def locate(uri: str | os.PathLike[str]) -> Path:
    """The local folder of a bundle that is named by a path or a store URI."""
    return store.fetch_folder(os.fspath(uri))


def load(uri: str | os.PathLike[str], threads: int | None = None) -> Model:
    folder = locate(uri)
    try:
        return open_folder(folder, threads)
    except InputError as error:
        # The damage may be only in this machine's copy of a stored bundle, which would else be reused for ever.
        is_copy = os.fspath(uri).startswith("s3://") and folder.parent == Settings().folder("cache/folders")
        if isinstance(error, UnsupportedError) or not is_copy:
            raise
    shutil.rmtree(folder, ignore_errors=True)
    return open_folder(locate(uri), threads)


def load_to_serve(uri: str | os.PathLike[str], threads: int | None = None) -> Model:
    """A GPU's bundle that was built without one has never run, so it must first give its samples' outputs."""
    manifest = (model := load(uri, threads)).manifest
    if manifest.hardware.gpu and manifest.verification is None and SAMPLES in manifest.files:
        verification.passed(manifest.name, verification.verify(model))
    return model


def open_folder(folder: Path, threads: int | None = None) -> Model:
    manifest = Manifest.read(folder)
    files.check_files(folder, manifest, files.original_names(manifest))  # the rest, as it loads
    if manifest.format_version == FORMAT_VERSION and not manifest.hardware.gpu:
        return Model(folder, threads)
    from tvmflow.bundle.format_1_vm import VmModel
    from tvmflow.bundle.gpu import GpuModel
    from tvmflow.bundle.linked import LinkedModel, NoCompilerError

    if manifest.format_version == FORMAT_VERSION or OBJECTS in manifest.files:
        with suppress(NoCompilerError):
            return (GpuModel if manifest.hardware.gpu else LinkedModel)(folder, threads)
    return VmModel(folder, threads)
