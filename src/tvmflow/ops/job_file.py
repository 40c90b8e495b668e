"""Job files: YAML, TOML or JSON, with one job or a list."""

import io
import json
import tomllib
from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, ClassVar

import yaml

from tvmflow.ops.job import Job, ModelOptions, field_name
from tvmflow.ops.spelling import Spelling
from tvmflow.support.errors import InputError
from tvmflow.support.fields import is_path
from tvmflow.support.files import as_text, slug

MAX_BYTES = 1 << 20
MAX_VALUES = 100_000
MAX_NESTING = 32
_LOCATIONS = ("models", *(name for name, field in Job.model_fields.items() if is_path(field)))


def load_jobs(path: str | Path, overrides: Mapping[str, Any] | None = None) -> list[Job]:
    """The jobs of a file, with `overrides` in place of the file's values."""
    path, overrides = Path(path), overrides or {}
    _check_extent(document := _read(path), path)
    entries = _entries(document, path)
    jobs = []
    for number, entry in enumerate(entries, 1):
        where = f"{path}, job {number}" if len(entries) > 1 else str(path)
        if not isinstance(entry, dict):
            raise InputError(f"{where}: a job is a set of keys and values, such as 'model: net.onnx'")
        replaced = {*overrides, *(("model", "models") if {"model", "models"} & set(overrides) else ())}
        kept = {key: value for key, value in entry.items() if field_name(key) not in replaced}
        job = Job.parse(
            _anchored(kept, path.absolute().parent) | dict(overrides), where, Spelling("keys", frozenset(overrides))
        )
        if "models" not in overrides:
            reset = {name: field.default for name, field in ModelOptions.model_fields.items() if name in overrides}
            reset.pop("name", None)
            job = job.model_copy(update={"models": tuple(spec.model_copy(update=reset) for spec in job.models)})
        jobs.append(job)
    return _with_own_folders(jobs, path)


def _check_extent(document: Any, path: Path) -> None:
    """YAML's aliases let a short file hold a huge or endless document."""
    level, count = [document], 0
    for _ in range(MAX_NESTING):
        groups = [item.values() if isinstance(item, dict) else item for item in level if isinstance(item, dict | list)]
        if (count := count + sum(map(len, groups))) > MAX_VALUES:
            raise InputError(f"{path} holds more than the limit of {MAX_VALUES:,} values")
        level = [item for group in groups for item in group]
    if level:
        raise InputError(f"{path} nests deeper than the limit of {MAX_NESTING}")


def _with_own_folders(jobs: list[Job], path: Path) -> list[Job]:
    """Jobs that share an `out` each get a folder in it."""
    shared = Counter(job.out for job in jobs)
    jobs = [
        job.model_copy(update={"out": str(Path(job.out) / slug(job.label))}) if job.out and shared[job.out] > 1 else job
        for job in jobs
    ]
    for folder, count in Counter(spec.out for job in jobs for spec in job.specs if spec.out).items():
        if count > 1:
            raise InputError(f"{path}: {count} bundles would be copied to {folder}; give each its own name or out")
    return jobs


def _entries(document: Any, path: Path) -> list[Any]:
    if isinstance(document, dict) and (key := next((k for k in document if field_name(k) == "jobs"), None)):
        # TOML has no list at its top level. Keys beside `jobs` are each job's defaults.
        defaults = {field_name(name): value for name, value in document.items() if name != key}
        return [_with_defaults(entry, defaults) for entry in _entries(document[key], path)]
    if not document:
        raise InputError(f"{path} holds no job")
    return document if isinstance(document, list) else [document]


def _with_defaults(entry: Any, defaults: dict[str, Any]) -> Any:
    if not isinstance(entry, dict):
        return entry
    return {name: value for name, value in defaults.items() if name not in map(field_name, entry)} | entry


def _anchored(entry: dict[str, Any], folder: Path) -> dict[str, Any]:
    """The entry with its relative paths starting at the job file's folder."""

    def anchor(value: Any) -> Any:
        if isinstance(value, list):
            return [anchor(item) for item in value]
        if isinstance(value, dict):
            return _anchored(value, folder)
        if isinstance(value, str) and value.strip() and "://" not in value:
            return str(folder / Path(value.strip()).expanduser())
        return value

    return {key: anchor(value) if field_name(key) in _LOCATIONS else value for key, value in entry.items()}


def _read(path: Path) -> Any:
    kind = path.suffix.lower()
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
        if len(data) > MAX_BYTES or kind == ".onnx":
            raise InputError(f"{path} is not a job file: one is YAML, TOML or JSON, and at most {MAX_BYTES >> 20} MiB")
        text = as_text(io.BufferedReader(io.BytesIO(data))).read()
        if kind == ".toml":
            return tomllib.loads(text)
        if kind == ".json":
            return json.loads(text, object_pairs_hook=_without_repeats)
        return yaml.load(text, _TextLoader)
    except OSError as error:
        raise InputError(f"cannot read the job file {path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is neither UTF-8 nor UTF-16 text; save it as UTF-8") from error
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        hint = "; it holds no-break spaces, as pasted text often does" if "\xa0" in text else ""
        raise InputError(f"{path}{line}: not valid YAML: {error.problem}{hint}") from error
    except (ValueError, yaml.YAMLError, RecursionError) as error:
        raise InputError(f"{path} cannot be parsed: {error}") from error


def _without_repeats(pairs: Iterable[tuple[Any, Any]]) -> dict[Any, Any]:
    mapping = {}
    for key, value in pairs:
        if key in mapping:
            raise ValueError(f"the key {key!r} is given twice")
        mapping[key] = value
    return mapping


class _TextLoader(yaml.SafeLoader):
    """Leaves values as text for the job's fields to convert: YAML would read the names `010` and `on` as 8 and True."""

    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {  # type: ignore[misc]
        first: [(tag, pattern) for tag, pattern in resolvers if tag.endswith((":null", ":merge"))]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node = super().compose_mapping_node(anchor)
        _without_repeats((str(key.value), None) for key, _ in node.value)
        return node
