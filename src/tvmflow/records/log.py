"""Logs: files with one record a line."""

import json
import logging
import os
import uuid
from collections.abc import Iterable, Iterator
from pathlib import Path

from pydantic import ValidationError

from tvmflow.errors import InputError
from tvmflow.records.record import FORMAT_VERSION, Record

log = logging.getLogger(__name__)
PathLike = str | os.PathLike[str]
_GONE = "its schedules are for {}, which TVM has removed, so they cannot be applied; tune again with `tvmflow optimize`"


def read(sources: PathLike | Iterable[PathLike | Record]) -> Iterator[Record]:
    """Stream the records of logs. A folder stands for every `.jsonl` file below it, and a record for itself."""
    for source in [sources] if isinstance(sources, str | os.PathLike) else sources:
        if isinstance(source, Record):
            yield source
            continue
        path = Path(source)
        if (path / "database_workload.json").exists():
            raise InputError(f"{path} is a MetaSchedule database: convert it with `tvmflow records import`")
        for file in sorted(path.rglob("*.jsonl")) if path.is_dir() else [path]:
            try:
                with file.open("rb") as lines:
                    yield from parse(lines, str(file))
            except OSError as error:
                raise InputError(f"cannot read the log {file}: {error.strerror}") from error


def parse(lines: Iterable[bytes], name: str) -> Iterator[Record]:
    torn = None
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        if torn:
            raise InputError(f"{name}, line {torn}: not valid JSON")
        try:
            yield Record.model_validate_json(line)
        except ValidationError as error:
            if error.errors()[0]["type"] != "json_invalid":
                raise InputError(f"{name}, line {number}: {_refusal(line, error)}") from None
            if number == 1 and not line.startswith(b"{"):
                raise InputError(f"{name} is not a tvmflow log: it does not start with a JSON record") from None
            torn = number
    if torn:
        log.warning("%s: skipped line %d, the last one, which is torn", name, torn)


def _refusal(line: bytes, error: ValidationError) -> str:
    match json.loads(line):
        case {"input": _, "config": _, "result": _} | {"i": [_, _, _, _, *_], "r": _}:
            return "this is an AutoTVM log; " + _GONE.format("AutoTVM's templates")
        case {"i": _, "r": _}:
            return "this is an Ansor (auto_scheduler) log; " + _GONE.format("the auto-scheduler")
        case [int(), list()] | [str(), str()]:
            return "this is part of a MetaSchedule database: convert its folder with `tvmflow records import`"
        case {"format_version": int(version)} if version > FORMAT_VERSION:
            return f"record format version {version} is newer than this tvmflow reads ({FORMAT_VERSION}); upgrade it"
    first = error.errors()[0]
    return f"not a tvmflow record ({'.'.join(map(str, first['loc'])) or 'line'}: {first['msg']})"


def write(path: PathLike, records: Iterable[Record]) -> None:
    """Replace a log atomically; `records` may be streaming from that same file."""
    path = Path(path)
    draft = path.parent / f".{path.name}.{uuid.uuid4().hex}"
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with draft.open("w", encoding="utf-8") as file:
                file.writelines(record.to_line() for record in records)
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"cannot write the log {path}: {error.strerror}") from error
