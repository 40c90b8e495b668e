"""The installed tvmflow as a wheel again, which a stored model carries because no package index has it."""

import base64
import hashlib
import io
import os
import zipfile
from functools import cache
from importlib import metadata, resources
from pathlib import Path

_WHEEL = b"Wheel-Version: 1.0\nGenerator: tvmflow\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
_SUFFIXES = (".py", ".typed", ".j2", ".c", ".h", ".cuh")


@cache
def build() -> tuple[str, bytes]:
    """Its file name and content. Equal installations give equal bytes."""
    installed = metadata.distribution("tvmflow")
    stem = f"tvmflow-{installed.version}"
    files = _sources() | {f"{stem}.dist-info/WHEEL": _WHEEL}
    for name in ("METADATA", "entry_points.txt"):
        files[f"{stem}.dist-info/{name}"] = (installed.read_text(name) or "").encode()
    record = f"{stem}.dist-info/RECORD"
    lines = [f"{name},sha256={_digest(content)},{len(content)}\n" for name, content in files.items()]
    files[record] = "".join([*lines, f"{record},,\n"]).encode()
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, content in files.items():
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
    return f"{stem}-py3-none-any.whl", buffer.getvalue()


def _sources() -> dict[str, bytes]:
    found = {}
    for root in (Path(str(resources.files(package))) for package in ("tvmflow", "tvmflow_runtime")):
        for folder, _, names in os.walk(root, followlinks=True):  # in a checkout, some parts are links
            for path in (Path(folder, name) for name in names if name.endswith(_SUFFIXES) and name[0] != "."):
                found[path.relative_to(root.parent).as_posix()] = path.read_bytes()
    return dict(sorted(found.items()))


def _digest(content: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(content).digest()).decode().rstrip("=")
