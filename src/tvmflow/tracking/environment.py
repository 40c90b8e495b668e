"""The files in which a stored model tells MLflow's tools what to install."""

import hashlib
import platform
from importlib import metadata
from pathlib import Path

import yaml

from tvmflow.support.files import replacing
from tvmflow.tracking import wheel

# The file that holds the bundle's address. Stored models name it.
POINTER = "bundle.json"
FILES = _VIRTUALENV, _CONDA, _REQUIREMENTS = "python_env.yaml", "conda.yaml", "requirements.txt"


def write(folder: Path) -> None:
    """tvmflow is named by the path of a wheel: a package of its name on an index would be a stranger's."""
    name, content = wheel.build()
    # MLflow reuses an environment while the requirements read the same.
    carried = f"wheels/{hashlib.sha256(content).hexdigest()[:16]}/{name}"
    with replacing(folder / carried) as partial:
        partial.write_bytes(content)
    python = platform.python_version()
    requirements = [needed for needed in metadata.requires("tvmflow") or () if "extra ==" not in needed]
    requirements.append(f"./{carried}")
    virtualenv = {"python": python, "build_dependencies": ["pip"], "dependencies": [f"-r {_REQUIREMENTS}"]}
    conda = {"channels": ["conda-forge"], "dependencies": [f"python={python}", "pip", {"pip": requirements}]}
    texts = {_VIRTUALENV: yaml.safe_dump(virtualenv), _CONDA: yaml.safe_dump(conda)}
    for name, text in (texts | {_REQUIREMENTS: "\n".join(requirements) + "\n"}).items():
        with replacing(folder / name) as partial:
            partial.write_text(text)


def mend(folder: Path) -> None:
    """Models that tvmflow 0.1.0 stored ask for that package."""
    file = folder / _REQUIREMENTS
    if (folder / POINTER).is_file() and file.is_file() and file.read_text().startswith("tvmflow=="):
        write(folder)
