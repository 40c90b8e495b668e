"""Reads a target as TVM's JSON, as a tag, or in the form that older TVMs took. Needs no compiler."""

import difflib
import json
import re
import shlex
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

_SHARED = ("host", "keys", "device", "model", "tag", "from_device", "target_device_type")
# They only describe the device, or repeat what its name implies.
_DESCRIPTIVE = (*_SHARED[1:], "mfloat-abi", "mabi", "thread_warp_size", "registers_per_block", "l2_cache_size_bytes")
# They would change the build, but tvmflow decides these things itself.
_OVERRULED = ("libs", "system-lib", "link-params", "runtime", "executor", "opt-level", "cl-opt", "jit", "vector-width")
_USED = {
    "llvm": ("mtriple", "mcpu", "mattr", "num-cores"),
    "cuda": ("arch", "mcpu", "max_threads_per_block", "max_num_threads", "max_shared_memory_per_block"),
}
_OLDER_NAMES = {"target": "mtriple", "num_cores": "num-cores"}
_ARCHITECTURES = {"x86_64": "x86_64", "amd64": "x86_64", "aarch64": "aarch64", "arm64": "aarch64"}
_NAME = r"[A-Za-z0-9][\w.-]*"


@dataclass(frozen=True)
class Spec:
    """What a target's text says. None stands for what it leaves open."""

    kind: str
    triple: str | None = None
    cpu: str | None = None
    attributes: tuple[str, ...] = ()
    cores: int | None = None
    arch: str | None = None
    max_threads_per_block: int | None = None
    max_shared_memory_per_block: int | None = None
    host: "Spec | Tag | None" = None
    ignored: tuple[str, ...] = ()


@dataclass(frozen=True)
class Tag:
    """A name in TVM's list of targets, such as nvidia/nvidia-a100."""

    name: str


HOST = Spec("llvm", cpu="native")


def parse(target: Any) -> Spec | Tag:
    """From a text or from decoded JSON. Raises ValueError."""
    if isinstance(target, Mapping):
        return _spec(dict(target))
    if not isinstance(target, str) or not (text := target.strip()):
        raise ValueError(f"{target!r} is not a target such as host or 'llvm -mcpu=core-avx2'")
    if text.lower() == "host":
        return HOST
    if text.startswith("{"):
        try:
            return _spec(json.loads(text))
        except (json.JSONDecodeError, RecursionError) as error:
            raise ValueError(f"the target is not valid JSON: {error}") from None
    if re.fullmatch(rf"{_NAME}(/{_NAME})+", text):
        return Tag(text.lower())
    kind, *words = shlex.split(text)
    options: dict[str, Any] = {"kind": kind}
    while words:
        if not (word := words.pop(0)).startswith("-"):
            raise ValueError(f"{word!r} in the target is not an option such as -mcpu=NAME")
        name, equals, value = word.lstrip("-").partition("=")
        if not equals and words and not words[0].startswith("-"):
            value = words.pop(0)
        if name in options and name != "mattr":
            raise ValueError(f"the target gives -{name} twice")
        options[name] = f"{options[name]},{value}" if name in options else value
    return _spec(options)


def suggestion(word: str, known: Iterable[str]) -> str:
    """The end of an error message, if `word` looks like a slip for one of `known`."""
    close = difflib.get_close_matches(word.lower(), list(known), n=3)
    return f"; did you mean {' or '.join(map(repr, close))}?" if close else ""


def _spec(given: dict[Any, Any]) -> Spec:
    options = {_OLDER_NAMES.get(name := str(key).lower(), name): value for key, value in given.items()}
    kind = str(options.pop("kind", "")).lower()
    if kind not in _USED:
        hint = suggestion(kind, ["host", *_USED]) or "; tvmflow builds for host, llvm and cuda"
        raise ValueError(f"unknown or unsupported kind of target {kind!r}{hint}")
    ignored = [name for name in options if name in _OVERRULED or name.startswith("fast-math")]
    known = {*_USED[kind], *_SHARED, *_DESCRIPTIVE, *ignored}
    if unknown := [name for name in options if name not in known and not name.startswith("feature.")]:
        raise ValueError(f"a {kind} target has no option {unknown[0]!r}{suggestion(unknown[0], sorted(known))}")
    host = None if options.get("host") is None else parse(options["host"])
    if kind == "cuda":
        arch = _name(options, "arch") or _name(options, "mcpu")
        if arch and not re.fullmatch(r"sm_[1-9]\d{1,2}[af]?", arch):
            raise ValueError(f"{arch!r} is not a CUDA architecture such as sm_80")
        return Spec(
            kind,
            arch=arch,
            max_threads_per_block=_count(options, "max_threads_per_block") or _count(options, "max_num_threads"),
            max_shared_memory_per_block=_count(options, "max_shared_memory_per_block", 1 << 30),
            host=host,
            ignored=tuple(ignored),
        )
    return Spec(
        kind,
        triple=_triple(_name(options, "mtriple")),
        cpu=_name(options, "mcpu"),
        attributes=_attributes(options.get("mattr", ())),
        cores=_count(options, "num-cores"),
        ignored=tuple(ignored),
    )


def _name(options: dict[str, Any], key: str) -> str | None:
    if (value := options.get(key)) is None:
        return None
    if not isinstance(value, str) or not re.fullmatch(_NAME, value, re.ASCII):
        raise ValueError(f"the target's {key} must be a name, not {value!r}")
    return value.lower()


def _count(options: dict[str, Any], key: str, most: int = 1024) -> int | None:
    if (value := options.get(key)) is None:
        return None
    if not re.fullmatch(r"[0-9]{1,10}", str(value)) or not 1 <= int(value) <= most:
        raise ValueError(f"the target's {key} must be a number from 1 to {most}, not {value!r}")
    return int(value)


def _triple(triple: str | None) -> str | None:
    if triple is None:
        return None
    architecture, _, system = triple.partition("-")
    if architecture not in _ARCHITECTURES or "linux" not in system.split("-"):
        raise ValueError(f"tvmflow builds for x86_64-linux-gnu and aarch64-linux-gnu, not for {triple!r}")
    return f"{_ARCHITECTURES[architecture]}-{system}"


def _attributes(value: Any) -> tuple[str, ...]:
    items = value if isinstance(value, list | tuple) else [value]
    attributes = [part.strip().lower() for item in items for part in str(item).split(",") if part.strip()]
    for attribute in attributes:
        if not re.fullmatch(rf"[+-]{_NAME}", attribute, re.ASCII):
            raise ValueError(f"{attribute!r} in the target's mattr is not a feature with a sign, such as +neon")
    return tuple(attributes)
